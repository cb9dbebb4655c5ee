// Hashes that identify content (XXH3, 128 bits). They are not meant for security.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t low, high;
} ane_hash;

// Gives the hash of `so_far` followed by the bytes. Start from {0}.
ane_hash ane_hash_bytes(ane_hash so_far, const void *bytes, size_t size);
