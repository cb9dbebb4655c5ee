// Byte-pair encoding: the vocabulary and the merges that turn one word into tokens. Words and the
// vocabulary are spelled in the alphabet of byte_alphabet.h.
#pragma once

#include "datasets/text/json_files.h"
#include "datasets/text/pair_map.h"
#include "datasets/text/tokenizer.h"

typedef struct {
    ane_names vocabulary;     // A token's id is its position.
    int32_t byte_ids[256];    // This is each byte's token, or -1.
    ane_pair_map ranks;       // This gives the position of a pair of tokens in the list of merges.
    int32_t *merged_ids;      // This is the token that each merge makes.
    int32_t unknown;          // This token stands for a byte that has none. It may be -1.
    bool fuse_unknown;        // A run of such bytes becomes one token.
    bool prefer_whole_words;  // A word that is in the vocabulary is one token, whatever the merges.
} ane_bpe;

// Memory that is reused from word to word. Start it as {0}.
typedef struct {
    struct ane_bpe_symbol *symbols;
    uint64_t *heap;
    size_t symbol_capacity, heap_capacity, heap_count;
} ane_bpe_scratch;

// Reads the "model" of a tokenizer.json. The caller frees *out, even after a failure.
ane_status ane_bpe_read(const cJSON *model, ane_bpe *out);
void ane_bpe_free(ane_bpe *bpe);
void ane_bpe_scratch_free(ane_bpe_scratch *scratch);

// Appends the tokens of one word of n bytes, in O(n log n) time.
ane_status ane_bpe_encode_word(const ane_bpe *bpe, const char *word, size_t length,
                               ane_bpe_scratch *scratch, ane_tokens *out);
// Appends the bytes that a token of the vocabulary stands for.
void ane_bpe_decode(const ane_bpe *bpe, int32_t id, ane_text *out);
