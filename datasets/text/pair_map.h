// A hash table from pairs of numbers to numbers. None of them is negative.
#pragma once

#include "ane_train/base/memory.h"

typedef struct {
    uint64_t key;
    int32_t value;
    bool used;
} ane_pair_entry;

typedef struct {
    ane_pair_entry *entries;
    int bits;  // There are 2^bits entries.
} ane_pair_map;

// Makes a table that has room for `most` pairs. The caller frees `out->entries`.
static inline ane_status ane_pair_map_create(size_t most, ane_pair_map *out) {
    out->bits = 1;
    while (((size_t)1 << out->bits) <= 2 * most) out->bits++;
    out->entries = ane_alloc((size_t)1 << out->bits, sizeof *out->entries);
    return out->entries ? ANE_OK : ANE_E_MEMORY;
}

// Returns the entry that holds the key, or the unused one where it belongs.
static inline ane_pair_entry *ane_pair_map_entry(const ane_pair_map *map, uint64_t key) {
    size_t mask = ((size_t)1 << map->bits) - 1;
    size_t at = (size_t)((key * 0x9E3779B97F4A7C15u) >> (64 - map->bits));
    while (map->entries[at].used && map->entries[at].key != key) at = (at + 1) & mask;
    return &map->entries[at];
}

static inline void ane_pair_map_set(ane_pair_map *map, int32_t a, int32_t b, int32_t value) {
    uint64_t key = (uint64_t)a << 32 | (uint64_t)b;
    *ane_pair_map_entry(map, key) = (ane_pair_entry){key, value, true};
}

// Returns the pair's value, or -1.
static inline int32_t ane_pair_map_get(const ane_pair_map *map, int32_t a, int32_t b) {
    const ane_pair_entry *entry = ane_pair_map_entry(map, (uint64_t)a << 32 | (uint64_t)b);
    return entry->used ? entry->value : -1;
}
