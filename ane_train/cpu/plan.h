// The planner, which turns a pass into a list of kernel calls once, so that a run allocates
// nothing. It works in six stages:
//
//   1. lower.c makes steps for each node. They refer to tensors by number.
//   2. fuse.c rewrites steps to do the work of earlier ones, which are then pruned.
//   3. plan_weights.c finds the steps that need to run only when a weight has changed.
//   4. plan_panels.c chooses the results of matmuls that are stored in panels.
//   5. plan_matmul.c divides each matmul among the threads.
//   6. plan.c gives each tensor an offset in one arena, and sets the steps' pointers.
//
// Take h = relu(x W1^T + b1) and y = h W2^T, with x [128, 784], W1 [256, 784] and W2 [10, 256], and
// both weights stored in panels. Lowering gives seven steps, and fusion leaves two:
//
//     t1 = input x
//     t2 = parameter W1
//     t3 = matmul(t1, t2)
//     t4 = binary(t3, b1)
//     t5 = unary(t4)         t5 [128, 256] = matmul(fed rows, W1), with bias b1 and relu
//     t6 = parameter W2
//     t7 = matmul(t5, t6)    t7 [128, 10]  = matmul(t5, W2)
//
// Only t5 and t7 need room in the arena: t5 at offset 0, and t7 at 32,768. A tensor that is written
// after the last read of t5 could have offset 0 again.
#pragma once

#include "ane_train/cpu/balance.h"
#include "ane_train/cpu/blas.h"
#include "ane_train/cpu/cpu.h"

typedef struct {
    size_t size;  // The number of floats.
    // If set, the tensor is this parameter's values in the store.
    const ane_store_entry *parameter;
    const float *constant;  // If set, the tensor is these values of the graph.
    size_t producer;        // The step that writes it, if it is in the arena.
    size_t readers;         // How many steps and results of the pass read it.
    size_t last_read, offset;
} ane_cpu_tensor;

typedef struct {
    const ane_pass *pass;
    ane_store *store;
    ane_cpu_options options;
    size_t threads;
    ane_status status;  // After a failure, adding a step or a tensor does nothing.

    // The steps that apply gradients come last, from `first_gradient_step`, so that no other step
    // reads a weight that has been updated.
    ane_cpu_step *steps;
    size_t step_count, step_capacity, first_gradient_step;
    // This many steps at the start prepare weights. They last ran when
    // ane_cpu_plan_weights_version() gave `weights_version`, which is 0 before the first run.
    size_t weight_steps;
    uint64_t weights_version;
    ane_cpu_tensor *tensors;  // Number 0 stands for none.
    size_t tensor_count, tensor_capacity;
    size_t *results;  // The tensor of each result that can be read.

    float *arena, *scratch;
    size_t scratch_size;  // The floats of scratch memory that each thread has.
    ane_cpu_balance balance;
} ane_cpu_plan;

// plan.c

// Builds the plan from its `pass`, `store`, `options` and `threads`, which the caller has set.
// Release it even after a failure.
ane_status ane_cpu_plan_build(ane_cpu_plan *plan);
void ane_cpu_plan_release(ane_cpu_plan *plan);
const float *ane_cpu_plan_data(const ane_cpu_plan *plan, size_t number);

// These two return the number of a new tensor, or 0 after a failure. The second gives the step's
// result, which is also 0 for a step that applies a gradient.
size_t ane_cpu_plan_add_tensor(ane_cpu_plan *plan, size_t size);
size_t ane_cpu_plan_add_step(ane_cpu_plan *plan, ane_cpu_step step);
// Drops the steps whose results nothing reads, and counts the readers of each tensor.
void ane_cpu_plan_prune(ane_cpu_plan *plan);
// Returns how many threads it is worth using for work of about this many cycles.
int ane_cpu_plan_parts(const ane_cpu_plan *plan, double cycles);

static inline bool ane_cpu_step_applies_gradient(const ane_cpu_step *step) {
    return step->parameter && step->kind != ANE_CPU_KERNEL_PARAMETER;
}

// lower.c, lower_affine.c, lower_images.c and loop_nest.c

// The orders in which a tensor's elements can lie. Channels last moves axis 1 to the end, so that
// [batch, channels, height, width] lies as [batch, height, width, channels].
typedef enum { ANE_CPU_ROW_MAJOR, ANE_CPU_CHANNELS_LAST, ANE_CPU_FORMATS } ane_cpu_format;

typedef struct {
    // The node's tensor in each format, or 0 if no step has needed that format yet.
    size_t tensors[ANE_CPU_FORMATS];
    bool channels_last;  // Whether the node was computed channels last.
    size_t users;        // This many operands and results of the pass are the node.
} ane_cpu_lowered;

typedef struct {
    ane_cpu_plan *plan;
    ane_cpu_lowered *nodes;
} ane_cpu_lowering;

void ane_cpu_plan_lower(ane_cpu_plan *plan);
// Returns the node's tensor in this format, and adds a step to convert it if necessary.
size_t ane_cpu_lowered_tensor(ane_cpu_lowering *lowering, const ane_value *node,
                              ane_cpu_format format);
// Adds the steps that compute a node, and returns the tensor that holds its value.
typedef size_t ane_cpu_lower_fn(ane_cpu_lowering *lowering, const ane_value *node);
ane_cpu_lower_fn ane_cpu_lower_conv, ane_cpu_lower_conv_grad_input, ane_cpu_lower_conv_grad_weight,
    ane_cpu_lower_max_pool, ane_cpu_lower_max_pool_grad, ane_cpu_lower_avg_pool,
    ane_cpu_lower_avg_pool_grad, ane_cpu_lower_batch_stats, ane_cpu_lower_batch_norm,
    ane_cpu_lower_batch_norm_grad;
// If the node only scales or shifts each channel of a convolution's result, adds a convolution that
// does that too, and returns its tensor, which is channels last. Otherwise it returns 0.
ane_cpu_lower_fn ane_cpu_lower_into_conv;
// Sets a convolution's parts and its scratch size. Call it after fusion.
void ane_cpu_conv_divide(const ane_cpu_plan *plan, ane_cpu_step *step);
// Returns the loops of an op that broadcasts, permutes or sums, with all its tensors in `format`.
ane_cpu_loop_nest ane_cpu_loop_nest_of(const ane_value *node, ane_cpu_format format);
// Returns the loops that sum a matrix [rows, columns] to [columns].
ane_cpu_loop_nest ane_cpu_loop_nest_over_rows(size_t rows, size_t columns);
// Returns whether the loops sum a matrix with this many columns to one row.
bool ane_cpu_loop_nest_sums_rows(const ane_cpu_loop_nest *loops, size_t columns);

// fuse.c

void ane_cpu_plan_fuse(ane_cpu_plan *plan);

// plan_weights.c

// Moves the steps that prepare weights to the start, and sets `weight_steps`. Call it after fusion.
ane_status ane_cpu_plan_keep_weights(ane_cpu_plan *plan);
// Returns a number above 0 that grows whenever a parameter that those steps read changes.
uint64_t ane_cpu_plan_weights_version(const ane_cpu_plan *plan);

// plan_panels.c

// Changes the views of the steps that write and read such results. Call it after fusion.
ane_status ane_cpu_plan_panels(ane_cpu_plan *plan);

// plan_matmul.c

ane_cpu_step ane_cpu_matmul_step(const ane_cpu_plan *plan, const ane_value *node);
// Sets a matmul's parts, their grid and its scratch size. Call it after fusion.
void ane_cpu_matmul_divide(const ane_cpu_plan *plan, ane_cpu_step *step);
// Writes the view of a parameter that is stored in panels. Returns false for any other layout.
bool ane_cpu_panel_view(const ane_store_entry *parameter, ane_cpu_view *out);
