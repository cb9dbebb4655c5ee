// An allocator for many small objects that are all freed together, such as a syntax tree's nodes.
#pragma once

#include "ane_train/base/error.h"

// Start from {0}.
typedef struct {
    struct mil_chunk *chunks;
    size_t bytes;  // The total size of the chunks.
} mil_arena;

// Gives zeroed memory. A failure gives NULL and records "out of memory".
void *ane_mil_arena_alloc(mil_arena *arena, size_t bytes);
char *ane_mil_arena_strndup(mil_arena *arena, const char *text, size_t length);
void ane_mil_arena_free(mil_arena *arena);
