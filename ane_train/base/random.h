// Counter-based random numbers (SplitMix64). A draw depends on a key and an index alone, so there
// is no state to save and threads need no order. Stored runs rely on these exact values.
#pragma once

#include <stdint.h>

// Gives draw number `index` under `key`. The result can also serve as the key of a sub-stream.
static inline uint64_t ane_random(uint64_t key, uint64_t index) {
    uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    return z ^ (z >> 31);
}

// Gives a uniform value in [0, 1).
static inline float ane_random_uniform(uint64_t key, uint64_t index) {
    return (float)(ane_random(key, index) >> 40) * 0x1p-24f;
}

float ane_random_normal(uint64_t key, uint64_t index);

// The uses of a user's seed: each takes ane_random(seed, stream) as its key.
enum {
    ANE_STREAM_WEIGHTS,
    ANE_STREAM_DROPOUT,
    ANE_STREAM_ORDER,
    ANE_STREAM_AUGMENT,
    ANE_STREAM_SPLIT,
    ANE_STREAM_SAMPLE,
};
