// What the planner hands to the kernels. A plan is a list of steps, and a step is one kernel call
// for each of its parts. Parts write apart from each other, so they may run in any order.
#pragma once

#include "ane_train/base/isa.h"
#include "ane_train/base/memory.h"
#include "ane_train/graph/executor.h"

typedef struct ane_cpu_step ane_cpu_step;

typedef struct {
    size_t index, count;  // Which part of the step this is.
    float *scratch;       // The part's own, of the size that the step asked for.
    const ane_run *run;
} ane_part;

typedef void ane_kernel(const ane_cpu_step *step, const ane_part *part);

// A loop over a shape, with the strides of up to three tensors. Axes that can be are merged.
typedef struct {
    size_t dims[ANE_MAX_RANK];
    size_t strides[3][ANE_MAX_RANK];
} ane_walk;

enum { ANE_STEP_INPUTS = 4, ANE_GEMM_SCRATCH = 256 * 64 };

struct ane_cpu_step {
    ane_kernel *kernel;
    const ane_value *node;
    const float *in[ANE_STEP_INPUTS];
    float *out;
    size_t count;           // Of the node's elements.
    ane_walk walk;          // For ops that broadcast or move axes.
    ane_stored *parameter;  // That the step reads or delivers a gradient to.
    int parts;
    bool delivers;
};

typedef struct {
    ane_kernel *of_op[ANE_OPS];
    ane_kernel *copy, *deliver;
} ane_kernel_table;

ANE_ISA_DECLARE(ane_kernel_table, ane_kernels);

typedef struct {
    size_t begin, end;
} ane_range;

// This part's share of `count` items, cut at multiples of `grain`.
static inline ane_range ane_share(const ane_part *part, size_t count, size_t grain) {
    if (part->count == 1) return (ane_range){0, count};
    size_t grains = (count + grain - 1) / grain;
    size_t begin = grains * part->index / part->count * grain;
    size_t end = grains * (part->index + 1) / part->count * grain;
    return (ane_range){ANE_MIN(begin, count), ANE_MIN(end, count)};
}

static inline size_t ane_dim(const ane_value *value, int axis) {
    return (size_t)value->shape.dims[axis < 0 ? value->shape.rank + axis : axis];
}

// The product of the dimensions from `axis` on.
static inline size_t ane_dims_from(const ane_value *value, int axis) {
    size_t count = 1;
    for (int i = axis; i < value->shape.rank; i++) count *= ane_dim(value, i);
    return count;
}
