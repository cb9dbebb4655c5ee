// Content keys (XXH3, 128 bits). Not for security.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t low, high;
} ane_hash;

// Folds the bytes into `so_far`, which starts as {0}.
ane_hash ane_hash_bytes(ane_hash so_far, const void *bytes, size_t size);
