// The "pre_tokenizer" of a tokenizer.json, which cuts text into the words that BPE works on. It is
// a list of steps, each of which works on every piece that the step before it gives.
#pragma once

#include "ane_train/base/text.h"
#include "datasets/text/json_files.h"
#include "datasets/text/pattern.h"

enum { ANE_MOST_PRE_TOKENIZER_STEPS = 16 };

typedef enum {
    ANE_STEP_SPLIT,
    ANE_STEP_PREFIX_SPACE,  // A piece that does not start with a space is given one.
    ANE_STEP_SPELL_BYTES,   // The piece's bytes are spelled in the alphabet of byte_alphabet.h.
} ane_pre_tokenizer_action;

// This says what becomes of a pattern's matches. The text between matches is always kept.
typedef enum {
    ANE_MATCHES_ISOLATED,
    ANE_MATCHES_REMOVED,
    ANE_MATCHES_CONTIGUOUS,  // Matches that touch are one piece.
    ANE_MATCHES_WITH_PREVIOUS,
    ANE_MATCHES_WITH_NEXT,
} ane_split_behavior;

typedef struct {
    ane_pre_tokenizer_action action;
    pcre2_code *pattern;
    ane_split_behavior behavior;
    bool invert;  // The matches and the text between them swap roles.
} ane_pre_tokenizer_step;

typedef struct {
    ane_pre_tokenizer_step steps[ANE_MOST_PRE_TOKENIZER_STEPS];
    size_t count;
} ane_pre_tokenizer;

// The caller frees *out, even after a failure.
ane_status ane_pre_tokenizer_read(const cJSON *json, ane_pre_tokenizer *out);
void ane_pre_tokenizer_free(ane_pre_tokenizer *pre_tokenizer);

typedef ane_status (*ane_word_visitor)(void *context, const char *word, size_t length);
// Calls `visit` with each word of some valid UTF-8, spelled in the alphabet of byte_alphabet.h.
ane_status ane_pre_tokenizer_run(const ane_pre_tokenizer *pre_tokenizer, const char *text,
                                 size_t length, ane_word_visitor visit, void *context);
