#include "ane_train/mil/lexer.h"

#include <string.h>

// The classes of <ctype.h> follow the locale, so they are spelled out.
#define DIGITS "0123456789"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static char peek(const mil_lexer *lexer) {
    return lexer->at < lexer->end ? *lexer->at : '\0';
}

static void step(mil_lexer *lexer) {
    if (*lexer->at++ == '\n')
        lexer->place = (mil_place){lexer->place.line + 1, 1};
    else
        lexer->place.column++;
}

static bool take_one(mil_lexer *lexer, const char *set) {
    char c = peek(lexer);
    if (!c || !strchr(set, c)) return false;
    step(lexer);
    return true;
}

static bool take_run(mil_lexer *lexer, const char *set) {
    const char *start = lexer->at;
    while (take_one(lexer, set)) continue;
    return lexer->at != start;
}

static bool take_text(mil_lexer *lexer, const char *text) {
    size_t length = strlen(text);
    if ((size_t)(lexer->end - lexer->at) < length || memcmp(lexer->at, text, length) != 0)
        return false;
    while (length--) step(lexer);
    return true;
}

static bool take_word(mil_lexer *lexer) {
    const char *start = lexer->at;
    while (is_letter(peek(lexer)) || is_digit(peek(lexer))) step(lexer);
    return lexer->at != start;
}

static bool take_number(mil_lexer *lexer) {
    take_one(lexer, "-");
    if (take_text(lexer, "inf") || take_text(lexer, "nan")) return true;
    bool hex = take_text(lexer, "0x");
    const char *digits = hex ? DIGITS "abcdefABCDEF" : DIGITS;
    if (!take_run(lexer, digits)) return false;
    if (take_one(lexer, ".") && !take_run(lexer, digits)) return false;
    if (!take_one(lexer, hex ? "p" : "eE")) return !hex;
    take_one(lexer, "+-");
    return take_run(lexer, DIGITS);
}

static mil_token_kind take_token(mil_lexer *lexer) {
    if (lexer->at == lexer->end) return MIL_TOKEN_END;
    char first = peek(lexer);
    if (is_letter(first) && take_word(lexer)) return MIL_TOKEN_WORD;
    if (take_one(lexer, "()[]{}<>,;=?") || take_text(lexer, "->")) return MIL_TOKEN_MARK;
    if (is_digit(first) || first == '-') {
        bool whole = take_number(lexer);
        return !take_word(lexer) && whole ? MIL_TOKEN_NUMBER : MIL_TOKEN_BAD;
    }
    step(lexer);
    if (first != '"') return MIL_TOKEN_BAD;
    while (peek(lexer) && peek(lexer) != '"') step(lexer);
    return take_one(lexer, "\"") ? MIL_TOKEN_STRING : MIL_TOKEN_BAD;
}

// Skips white space, and comments that run from // to the end of their line.
static void skip_space(mil_lexer *lexer) {
    for (;;) {
        take_run(lexer, " \t\r\n");
        mil_place place = lexer->place;
        if (!take_text(lexer, "//")) return;
        if (!lexer->first_comment.line) lexer->first_comment = place;
        while (peek(lexer) && peek(lexer) != '\n') step(lexer);
    }
}

mil_token ane_mil_next_token(mil_lexer *lexer) {
    skip_space(lexer);
    mil_token token = {.start = lexer->at, .place = lexer->place};
    token.kind = take_token(lexer);
    token.length = (size_t)(lexer->at - token.start);
    return token;
}
