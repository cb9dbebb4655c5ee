// The planner. A pass is lowered to a step for each node, steps are fused, and then the tensors
// that are left get places in one arena.
#pragma once

#include "ane_train/cpu/balance.h"
#include "ane_train/cpu/blas.h"
#include "ane_train/cpu/cpu.h"
#include "ane_train/cpu/sharing.h"

typedef struct {
    size_t size;                       // In floats.
    const ane_store_entry *parameter;  // Not NULL: the tensor is this one's values, in the store.
    size_t producer;                   // The step that writes it, unless it is in the store.
    size_t readers;                    // Steps and results.
    size_t last_read, offset;
} ane_cpu_tensor;

typedef struct {
    const ane_pass *pass;
    ane_store *store;
    ane_cpu_options options;
    size_t threads;
    ane_status status;  // The first failure. Later additions then do nothing.

    // Steps that deliver gradients come last, so that no other step sees a changed weight.
    ane_cpu_step *steps;
    size_t step_count, step_capacity, first_delivery;
    ane_cpu_tensor *tensors;  // Number 0 stands for none.
    size_t tensor_count, tensor_capacity;
    size_t *results;  // The tensor of each result that can be read.

    float *arena, *scratch;
    size_t scratch_size;  // Of each thread.
    ane_sharing sharing;
    ane_balance balance;
} ane_cpu_plan;

// plan.c

// Sets *plan's steps and arena from its first four fields. Release it even after a failure.
ane_status ane_plan_build(ane_cpu_plan *plan);
void ane_plan_release(ane_cpu_plan *plan);
float *ane_plan_data(const ane_cpu_plan *plan, size_t number);

// These two return a new tensor: an empty one, or the step's result.
size_t ane_plan_add_tensor(ane_cpu_plan *plan, size_t size);
size_t ane_plan_add_step(ane_cpu_plan *plan, ane_cpu_step step);
// Drops the steps whose results nothing reads, and counts the readers of each tensor.
void ane_plan_prune(ane_cpu_plan *plan);
// The threads that work of about this many cycles is worth.
int ane_plan_parts(const ane_cpu_plan *plan, double cycles);

static inline bool ane_step_delivers(const ane_cpu_step *step) {
    return step->parameter && step->kind != ANE_KERNEL_PARAMETER;
}

// lower.c, lower_images.c and walk.c

// A node's tensors. Channels last moves axis 1 to the end.
typedef enum { ANE_PLAIN, ANE_CHANNELS_LAST, ANE_FORMATS } ane_format_kind;

typedef struct {
    size_t tensors[ANE_FORMATS];
    bool channels_last;  // That is the format that it was computed in.
} ane_lowered;

typedef struct {
    ane_cpu_plan *plan;
    ane_lowered *nodes;
} ane_lowering;

void ane_plan_lower(ane_cpu_plan *plan);
// Adds a conversion if the node is not yet in this format.
size_t ane_lowered_tensor(ane_lowering *lowering, const ane_value *node, ane_format_kind format);
// Adds the steps that compute a node, and returns the tensor that holds its value.
typedef size_t ane_cpu_lower_fn(ane_lowering *lowering, const ane_value *node);
ane_cpu_lower_fn ane_cpu_lower_conv, ane_cpu_lower_conv_grad_input, ane_cpu_lower_conv_grad_weight,
    ane_cpu_lower_max_pool, ane_cpu_lower_max_pool_grad, ane_cpu_lower_avg_pool,
    ane_cpu_lower_avg_pool_grad, ane_cpu_lower_batch_stats, ane_cpu_lower_batch_norm,
    ane_cpu_lower_batch_norm_grad;
// For an op that broadcasts, permutes or sums, with all of its tensors in `format`.
ane_walk ane_walk_of(const ane_value *node, ane_format_kind format);
// For summing the rows of a matrix.
ane_walk ane_walk_over_rows(size_t rows, size_t columns);

// fuse.c

void ane_plan_fuse(ane_cpu_plan *plan);

// products.c

ane_cpu_step ane_product_step(const ane_cpu_plan *plan, const ane_value *node);
// Sets the parts, their grid and the scratch, once the product has its final form.
void ane_product_divide(const ane_cpu_plan *plan, ane_cpu_step *step);
// The view of a parameter that ane_cpu_choose_layouts() laid out. False for any other layout.
bool ane_arranged_view(const ane_store_entry *parameter, ane_cpu_view *out);
