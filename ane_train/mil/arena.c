#include "ane_train/mil/arena.h"

#include <string.h>

#include "ane_train/base/memory.h"

enum { CHUNK_BYTES = 64 << 10 };

typedef struct mil_chunk {
    struct mil_chunk *next;
    size_t used, size;
    uint64_t data[];
} mil_chunk;

void *ane_mil_arena_alloc(mil_arena *arena, size_t bytes) {
    bytes = ane_round_up(bytes, sizeof(uint64_t));
    mil_chunk *chunk = arena->chunks;
    if (!chunk || bytes > chunk->size - chunk->used) {
        size_t size = ANE_MAX(bytes, CHUNK_BYTES);
        chunk = ane_alloc(sizeof *chunk + size, 1);
        if (!chunk) return NULL;
        chunk->size = size;
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->bytes += size;
    }
    void *memory = (char *)chunk->data + chunk->used;
    chunk->used += bytes;
    return memory;
}

char *ane_mil_arena_strndup(mil_arena *arena, const char *text, size_t length) {
    char *copy = ane_mil_arena_alloc(arena, length + 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

void ane_mil_arena_free(mil_arena *arena) {
    while (arena->chunks) {
        mil_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    arena->bytes = 0;
}
