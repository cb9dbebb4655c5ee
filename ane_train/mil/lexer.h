// Splits MIL text into tokens.
#pragma once

#include "ane_train/mil/tree.h"

typedef enum {
    MIL_TOKEN_END,
    MIL_TOKEN_WORD,
    MIL_TOKEN_NUMBER,
    MIL_TOKEN_STRING,  // The token includes its quotes.
    MIL_TOKEN_MARK,    // Punctuation: one character, or "->".
    MIL_TOKEN_BAD,
} mil_token_kind;

typedef struct {
    mil_token_kind kind;
    const char *start;
    size_t length;
    mil_place place;
} mil_token;

typedef struct {
    const char *at, *end;
    mil_place place;
    mil_place first_comment;  // Its line is 0 until a comment has been skipped.
} mil_lexer;

mil_token ane_mil_next_token(mil_lexer *lexer);
