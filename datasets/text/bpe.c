// A word starts as one symbol for each byte. Of the pairs of neighbours that have a merge, the one
// with the lowest rank is joined, the leftmost first, until there is none. The symbols are a linked
// list, and the pairs wait in a min-heap as (rank << 32 | position of the left symbol).
#include "datasets/text/bpe.h"

#include <string.h>

#include "ane_train/base/unicode.h"
#include "datasets/text/byte_alphabet.h"

typedef struct ane_bpe_symbol {
    int32_t id;
    int32_t previous, next;  // These are positions, or -1 at the ends of the word.
    int32_t rank;            // This is the rank of the merge with the next symbol, or -1.
} ane_bpe_symbol;

void ane_bpe_scratch_free(ane_bpe_scratch *scratch) {
    free(scratch->symbols);
    free(scratch->heap);
}

static void heap_push(ane_bpe_scratch *scratch, uint64_t pair) {
    uint64_t *heap = scratch->heap;
    size_t at = scratch->heap_count++;
    for (; at && heap[(at - 1) / 2] > pair; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = pair;
}

static uint64_t heap_pop(ane_bpe_scratch *scratch) {
    uint64_t *heap = scratch->heap;
    size_t count = --scratch->heap_count, at = 0;
    uint64_t lowest = heap[0], last = heap[count];
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= last) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return lowest;
}

// Looks up the merge of the symbol at `position` with the next one, and queues it if there is one.
static void queue_pair(const ane_bpe *bpe, ane_bpe_scratch *scratch, int32_t position) {
    ane_bpe_symbol *left = &scratch->symbols[position];
    left->rank = left->next < 0
                     ? -1
                     : ane_pair_map_get(&bpe->ranks, left->id, scratch->symbols[left->next].id);
    if (left->rank >= 0) heap_push(scratch, (uint64_t)left->rank << 32 | (uint64_t)position);
}

static void merge_symbols(const ane_bpe *bpe, ane_bpe_scratch *scratch, int32_t count) {
    for (int32_t i = 0; i < count; i++) queue_pair(bpe, scratch, i);
    while (scratch->heap_count) {
        uint64_t pair = heap_pop(scratch);
        int32_t rank = (int32_t)(pair >> 32), position = (int32_t)(pair & UINT32_MAX);
        ane_bpe_symbol *left = &scratch->symbols[position];
        if (left->rank != rank) continue;  // One of the pair has been merged since it was queued.
        ane_bpe_symbol *right = &scratch->symbols[left->next];
        left->id = bpe->merged_ids[rank];
        left->next = right->next;
        right->rank = -1;
        if (left->next >= 0) scratch->symbols[left->next].previous = position;
        if (left->previous >= 0) queue_pair(bpe, scratch, left->previous);
        queue_pair(bpe, scratch, position);
    }
}

// Makes a symbol for each byte that the word spells, and returns their number.
static int32_t split_into_bytes(const ane_bpe *bpe, const char *word, size_t length,
                                ane_bpe_symbol *symbols, size_t *unknown_bytes) {
    int32_t count = 0;
    bool after_unknown = false;
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t code = (uint8_t)word[at];
        size = code < 0x80 ? 1 : ane_utf8_decode(word + at, length - at, &code);
        int32_t id = bpe->byte_ids[(uint8_t)ane_bpe_byte_of_character(code)];
        bool unknown = id < 0;
        if (unknown && !(after_unknown && bpe->fuse_unknown)) id = bpe->unknown;
        after_unknown = unknown;
        *unknown_bytes += unknown;
        if (id < 0) continue;
        symbols[count] = (ane_bpe_symbol){.id = id, .previous = count - 1, .next = count + 1};
        count++;
    }
    if (count) symbols[count - 1].next = -1;
    return count;
}

ane_status ane_bpe_encode_word(const ane_bpe *bpe, const char *word, size_t length,
                               ane_bpe_scratch *scratch, ane_tokens *out) {
    int32_t whole = bpe->prefer_whole_words ? ane_names_find(&bpe->vocabulary, word, length) : -1;
    if (whole >= 0) return ane_tokens_append(out, whole);
    if (length > INT32_MAX) return ane_fail(ANE_E_FORMAT, "a word is over the limit of 2 GB");
    // The heap starts with fewer than `length` pairs, and each merge takes one and adds up to two.
    ANE_TRY(ane_reserve(&scratch->heap, &scratch->heap_capacity, 2 * length, sizeof(uint64_t)));
    ANE_TRY(
        ane_reserve(&scratch->symbols, &scratch->symbol_capacity, length, sizeof(ane_bpe_symbol)));
    int32_t count = split_into_bytes(bpe, word, length, scratch->symbols, &out->unknown_bytes);
    merge_symbols(bpe, scratch, count);
    for (int32_t at = count ? 0 : -1; at >= 0; at = scratch->symbols[at].next)
        ANE_TRY(ane_tokens_append(out, scratch->symbols[at].id));
    return ANE_OK;
}

void ane_bpe_decode(const ane_bpe *bpe, int32_t id, ane_text *out) {
    const char *token = bpe->vocabulary.items[id];
    size_t length = strlen(token), start = out->length;
    for (size_t at = 0; at < length;) {
        uint32_t code;
        at += ane_utf8_decode(token + at, length - at, &code);
        int byte = ane_bpe_byte_of_character(code);
        if (byte < 0) {
            // A token that is not spelled in the alphabet, such as a special one, is plain text.
            out->length = start;
            ane_text_append(out, token, length);
            return;
        }
        ane_text_append(out, &(uint8_t){(uint8_t)byte}, 1);
    }
}
