// The "added_tokens" of a tokenizer.json, such as <|endoftext|>. They are found in the text before
// it is split, and each is one token.
#pragma once

#include "datasets/names.h"
#include "datasets/text/normalizer.h"
#include "datasets/text/pair_map.h"

typedef struct {
    int32_t id;
    bool single_word;     // It does not count next to a letter or a digit.
    bool lstrip, rstrip;  // It takes in the white space on that side.
    bool normalized;      // It is looked for in the normalized text, rather than the original.
} ane_added_token;

typedef struct {
    ane_names contents;
    ane_added_token *tokens;  // There is one for each of `contents`.
    // These are the positions in `tokens` of those that the vocabulary lacks. Their ids follow on
    // from the vocabulary's.
    int32_t *new_tokens;
    size_t new_count;
    // This is a trie, which maps a node and a byte to the next node. Node 0 is the root for the
    // original text, and node 1 the root for the normalized text.
    ane_pair_map trie;
} ane_added_tokens;

// `json` may be NULL. The caller frees *out, even after a failure.
ane_status ane_added_tokens_read(const cJSON *json, const ane_names *vocabulary,
                                 const ane_normalizer *normalizer, ane_added_tokens *out);
void ane_added_tokens_free(ane_added_tokens *added);

typedef struct {
    size_t start, end;
    int32_t id;
} ane_added_match;

// Finds the leftmost, longest added token in some valid UTF-8, from `from` onwards. If there is
// none, the match is empty, lies at the end of the text, and has the id -1.
ane_added_match ane_added_tokens_find(const ane_added_tokens *added, bool normalized,
                                      const char *text, size_t length, size_t from);
