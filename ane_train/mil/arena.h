// Memory for many small things that are freed together.
#pragma once

#include "ane_train/base/error.h"

// Starts as {0}.
typedef struct {
    struct mil_chunk *chunks;
    size_t bytes;  // In all chunks.
} mil_arena;

// Zeroed. A failure gives NULL and records "out of memory".
void *ane_mil_arena_alloc(mil_arena *arena, size_t bytes);
char *ane_mil_arena_strndup(mil_arena *arena, const char *text, size_t length);
void ane_mil_arena_free(mil_arena *arena);
