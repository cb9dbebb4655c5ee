// What the ops_*.c files share. Each file holds a family of ops. An op has a builder, which checks
// the operands and computes the result's shape, and may have a gradient rule, which its row in
// ops.c names.
#pragma once

#include "ane_train/base/memory.h"
#include "ane_train/graph/graph.h"

enum { ANE_MAX_PADDING = 1 << 12 };

// Builds the gradient of the operand numbered `operand`, given g, the gradient of the node's
// result. Returns NULL if that operand gets no gradient, or on a failure, which the graph records.
typedef ane_value *ane_gradient_rule(ane_value *node, int operand, ane_value *g);

// Returns NULL for an op that passes no gradient to its operands.
ane_gradient_rule *ane_op_gradient(ane_op op);

ane_gradient_rule ane_identity_gradient, ane_add_gradient, ane_sub_gradient, ane_mul_gradient,
    ane_div_gradient, ane_maximum_gradient, ane_unary_gradient, ane_matmul_gradient,
    ane_reshape_gradient, ane_permute_gradient, ane_slice_gradient, ane_unslice_gradient,
    ane_concat_gradient, ane_broadcast_gradient, ane_sum_to_gradient, ane_row_max_gradient,
    ane_softmax_gradient, ane_normalize_gradient, ane_batch_norm_gradient, ane_conv_gradient,
    ane_transposed_conv_gradient, ane_max_pool_gradient, ane_avg_pool_gradient, ane_lookup_gradient,
    ane_cross_entropy_gradient, ane_binary_cross_entropy_gradient;

// These return whether a builder can go on, and otherwise record the reason in the graph.
// ane_graph_accepts() refuses a tensor of indices, which ane_graph_accepts_any() allows.
bool ane_graph_accepts(ane_graph *graph, const char *op, const ane_value *x);
bool ane_graph_accepts_any(ane_graph *graph, const char *op, const ane_value *x);
bool ane_graph_accepts_shape(ane_graph *graph, const char *what, ane_shape shape);
bool ane_graph_accepts_broadcast(ane_graph *graph, const char *op, const ane_value *a,
                                 const ane_value *b);
bool ane_graph_accepts_images(ane_graph *graph, const char *op, const ane_value *x);
// This one accepts only indices, and only those that cannot be ANE_IGNORED_LABEL.
bool ane_graph_accepts_indices(ane_graph *graph, const char *op, const ane_value *indices);
// Copies a user's options, which may be NULL, over the defaults in `full`.
bool ane_graph_read_options(ane_graph *graph, const void *given, void *full, size_t size,
                            const char *type);
ane_value *ane_graph_fail_memory(ane_graph *graph);
// Records "OP: REASON: [a] and [b]".
ane_value *ane_graph_fail_shapes(ane_graph *graph, const char *op, const char *reason, ane_shape a,
                                 ane_shape b);
// Returns `axis`, with a negative one counted from the end. If x has no such axis, it records the
// failure and returns -1. The first refuses indices, and the second allows them.
int ane_graph_axis(ane_graph *graph, const char *op, const ane_value *x, int axis);
int ane_graph_axis_any(ane_graph *graph, const char *op, const ane_value *x, int axis);
// Registers `entry` under a copy of `name`, and returns its value.
ane_value *ane_graph_add_name(ane_graph *graph, const char *name, ane_graph_name entry);

#define ANE_NO_ATTRIBUTES ((ane_attributes){0})
#define ANE_OPERANDS(...) \
    (ane_value *const[]){__VA_ARGS__}, (int)ANE_LENGTH(((ane_value *const[]){__VA_ARGS__}))

// Sets the batch axis of `node`, unless it is NULL, and returns it.
static inline ane_value *ane_batched(ane_value *node, int batch_axis) {
    if (node) node->batch_axis = batch_axis;
    return node;
}

// Marks `node`, unless it is NULL, as holding the same kind of indices as x does, and returns it.
static inline ane_value *ane_with_elements_of(ane_value *node, const ane_value *x) {
    if (!node) return NULL;
    node->classes = x->classes;
    node->ignorable = x->ignorable;
    return node;
}

static inline int ane_last_dim(const ane_value *x) {
    return x->shape.rank ? x->shape.dims[x->shape.rank - 1] : 1;
}

// Returns whether the two shapes broadcast, and if so writes the result's shape.
bool ane_shape_broadcast(ane_shape a, ane_shape b, ane_shape *out);

// Builders that only the library uses. Like the public ones, they accept NULL.

ane_value *ane_constant(ane_graph *graph, ane_shape shape, float value);
// Like ane_constant_tensor(), but it takes over `values`, which come from ane_alloc(), even if it
// fails. NULL values mean that the allocation failed.
ane_value *ane_constant_tensor_taking(ane_graph *graph, ane_shape shape, float *values);
// Appends an op of ANE_CLASS_BINARY. Unlike the public builders, it reads indices as numbers.
ane_value *ane_binary(ane_graph *graph, ane_op op, ane_value *a, ane_value *b);
// These two give x + amount and 1 - x.
ane_value *ane_shift(ane_graph *graph, ane_value *x, float amount);
ane_value *ane_complement(ane_graph *graph, ane_value *x);
// Gives 1 where x is not 0, and 0 elsewhere, with no gradient.
ane_value *ane_nonzero(ane_graph *graph, ane_value *x);
ane_value *ane_row_mask(ane_graph *graph);
ane_value *ane_scale(ane_graph *graph, ane_value *x, float factor);
ane_value *ane_mode_select(ane_graph *graph, ane_value *training, ane_value *evaluating);
// Like ane_mode_select(), but it gives `evaluating` in training too if either of the two parameters
// is frozen when the pass is built. A batch norm uses it to keep to its stored statistics.
ane_value *ane_mode_select_statistics(ane_graph *graph, ane_value *training, ane_value *evaluating,
                                      ane_value *running_mean, ane_value *running_var);
ane_value *ane_broadcast(ane_graph *graph, ane_value *x, ane_shape shape);
// Unlike the public sums, this counts a short batch's padding too.
ane_value *ane_sum_to(ane_graph *graph, ane_value *x, ane_shape shape);
// Appends a MATMUL. The caller has checked that the shapes fit.
ane_value *ane_append_matmul(ane_graph *graph, ane_value *a, bool transpose_a, ane_value *b,
                             bool transpose_b);
// Multiplies x [..., K] by `weight` [K, N], which is [N, K] if `transposed`.
ane_value *ane_project(ane_graph *graph, const char *op, ane_value *x, ane_value *weight,
                       bool transposed);
// Like ane_one_hot(), with a last axis of `classes`.
ane_value *ane_one_hot_of(ane_graph *graph, ane_value *indices, int classes);
// Rotates each head of x [batch, time, width]. A head with the halves a and b becomes
//     [a, b] cosines + [b, a] signed_sines.
// For the angles t, those are [cos t, cos t] and [-sin t, sin t]. They
// broadcast to [batch, time, heads, width / heads]. The caller has checked x's shape.
ane_value *ane_rotate_heads(ane_graph *graph, ane_value *x, int heads, ane_value *cosines,
                            ane_value *signed_sines);
ane_value *ane_softmax_rows(ane_graph *graph, ane_value *x, bool causal);
ane_value *ane_normalize(ane_graph *graph, ane_value *x, bool centered, float epsilon);
// Normalises axis 1 by the batch's statistics, which *stats receives as [2, channels].
ane_value *ane_normalize_batch(ane_graph *graph, ane_value *x, float epsilon, ane_value **stats);
