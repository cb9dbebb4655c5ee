// Plans where tensors lie in one block of memory, the arena, so that two tensors share space only
// if no step needs both. The planner computes offsets, in any unit; the caller allocates the block.
#pragma once

#include "ane_train/base/error.h"

typedef struct {
    size_t begin, end, last_step;
} ane_arena_span;

// Start from {.alignment = N}, and call ane_arena_plan_free() at the end.
typedef struct {
    size_t alignment;      // Every offset, and the size, is a multiple of this.
    size_t size;           // The arena must be this large to hold the tensors added so far.
    ane_arena_span *live;  // The spans that were in use at the latest first step, by rising offset.
    size_t live_count, live_capacity;
} ane_arena_plan;

// Gives a tensor the lowest offset at which it overlaps no tensor that is in use (first fit). The
// tensor is in use from `first_step` to `last_step`, both included. Add tensors in order of their
// first steps.
ane_status ane_arena_plan_add(ane_arena_plan *plan, size_t size, size_t first_step,
                              size_t last_step, size_t *offset);
void ane_arena_plan_free(ane_arena_plan *plan);
