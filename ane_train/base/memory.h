// Allocation. A failure gives NULL and records "out of memory". Release all of it with free().
#pragma once

#include <stdlib.h>

#include "ane_train/base/error.h"

#define ANE_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define ANE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define ANE_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline size_t ane_round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

// Gives zeroed memory, and checks count * size for overflow. A count of 0 still gives a pointer.
void *ane_alloc(size_t count, size_t size);
// Does the same, and starts the memory on a cache line.
void *ane_alloc_aligned(size_t count, size_t size);
char *ane_strdup(const char *text);
char *ane_strndup(const char *text, size_t length);
// Makes room for `needed` items in the array that `items` points at (a T **). New room is not
// zeroed. A failure leaves the array as it was.
ane_status ane_reserve(void *items, size_t *capacity, size_t needed, size_t size);

typedef struct {
    uint8_t *data;
    size_t size;
} ane_bytes;

void ane_bytes_free(ane_bytes *bytes);
