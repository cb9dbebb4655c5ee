// What the planner hands to the kernels. A plan is a list of steps, and a step is one kernel call
// for each of its parts. Parts write apart from each other, so they may run in any order.
#pragma once

#include "ane_train/base/isa.h"
#include "ane_train/base/memory.h"
#include "ane_train/graph/executor.h"

// The kernels that are built for each instruction set. A kernel that is named after an op computes
// what graph.h says of that op, except that images are [batch, height, width, channels]. The
// others:
//
//   parameter       copies a parameter out of a layout that is not row-major.
//   apply_gradient  stores a parameter's gradient, or updates the parameter with it.
//   binary          computes the ops of binary_ops.h.
//   copy            copies a tensor.
//   gather          computes PERMUTE and BROADCAST, by reading its operand with strides.
//   transpose       converts between row-major and channels last.
//   batch_sums      takes (a, mask, optional b), and gives each part's statistics of each channel.
//   batch_means     combines those statistics to [2, channels].
//   pack_filters    rearranges a convolution's filters as its kernel reads them.
//   sum_filters     adds up the parts' gradients of packed filters, and unpacks the sum.
//   max_pool        also gives the argmax of each window, if a later step reads it.
//   unpool          takes (g, argmax) for a max pool's gradient, or (g) for an average pool's.
//
// batch_norm_grad has a fifth operand, [2, channels], which holds mean(g) and mean(g n).
#define ANE_KERNEL_LIST(X)                        \
    X(INPUT, input)                               \
    X(PARAMETER, parameter)                       \
    X(CONSTANT, constant)                         \
    X(ROW_MASK, row_mask)                         \
    X(LOSS_SCALE, loss_scale)                     \
    X(DROPOUT_MASK, dropout_mask)                 \
    X(APPLY_GRADIENT, apply_gradient)             \
    X(BINARY, binary)                             \
    X(UNARY, unary)                               \
    X(UNARY_GRAD, unary_grad)                     \
    X(BINARY_CROSS_ENTROPY, binary_cross_entropy) \
    X(COPY, copy)                                 \
    X(GATHER, gather)                             \
    X(SLICE, slice)                               \
    X(UNSLICE, unslice)                           \
    X(CONCAT, concat)                             \
    X(TRANSPOSE, transpose)                       \
    X(SUM_TO, sum_to)                             \
    X(LOOKUP, lookup)                             \
    X(LOOKUP_GRAD, lookup_grad)                   \
    X(SOFTMAX, softmax)                           \
    X(SOFTMAX_GRAD, softmax_grad)                 \
    X(NORMALIZE, normalize)                       \
    X(NORMALIZE_GRAD, normalize_grad)             \
    X(CROSS_ENTROPY, cross_entropy)               \
    X(CROSS_ENTROPY_GRAD, cross_entropy_grad)     \
    X(BATCH_SUMS, batch_sums)                     \
    X(BATCH_MEANS, batch_means)                   \
    X(BATCH_NORM, batch_norm)                     \
    X(BATCH_NORM_GRAD, batch_norm_grad)           \
    X(MATMUL, matmul)                             \
    X(PACK_FILTERS, pack_filters)                 \
    X(SUM_FILTERS, sum_filters)                   \
    X(CONV, conv)                                 \
    X(CONV_GRAD_INPUT, conv_grad_input)           \
    X(CONV_GRAD_WEIGHT, conv_grad_weight)         \
    X(MAX_POOL, max_pool)                         \
    X(AVG_POOL, avg_pool)                         \
    X(UNPOOL, unpool)

#define ANE_KERNEL_ENUMERATOR(upper, lower) ANE_KERNEL_##upper,
typedef enum {
    ANE_KERNEL_BLAS,  // A matmul by the system's BLAS, which serves every instruction set.
    ANE_KERNEL_LIST(ANE_KERNEL_ENUMERATOR) ANE_KERNEL_KINDS
} ane_kernel_kind;

enum {
    ANE_LINE = 16,          // Floats in a cache line. Every vector's length divides it.
    ANE_PANEL = 64,         // The most columns of a product that are computed together.
    ANE_DEPTH = 128,        // The terms of a product that are added in one go.
    ANE_ROW_BLOCK = 264,    // The rows of A that are packed together.
    ANE_PANEL_GROUP = 8,    // The panels whose unfinished sums are kept together.
    ANE_BAND_FLOATS = 4096  // A convolution's results are finished in bands of about this size.
};

// A loop over a shape, with the strides of the result and two operands.
typedef struct {
    size_t dims[ANE_MAX_RANK];
    size_t strides[3][ANE_MAX_RANK];
} ane_walk;

// How a matrix lies in memory. Stored element (r, c) is at r row_stride + c, or, if `block` is not
// 0, at r row_stride + (c / block) block_stride + c % block.
typedef struct {
    size_t row_stride, block, block_stride;
    bool transposed;         // The operand is the transpose of what is stored.
    const ane_value *input;  // Not NULL: the stored rows are this input's, wherever they were fed.
} ane_cpu_view;

// C [m, n] = A [m, k] B [k, n], for a stack of matrices.
typedef struct {
    size_t matrices, m, n, k;
    ane_cpu_view a, b, c;
    size_t width;      // Of a panel: a multiple of ANE_LINE.
    size_t row_parts;  // The parts form a grid with this many rows. 0: they divide the stack.
    bool streams;      // The weights are too large to stay in a core's cache.
} ane_product;

// A convolution or a pool.
typedef struct {
    size_t images, height, width, channels;
    size_t out_height, out_width, out_channels;
    size_t kernel_height, kernel_width, stride, padding;
} ane_cpu_window;

// What a product or a convolution does to its sums, after adding the bias if it has one.
typedef enum {
    ANE_FINISH_NONE,
    ANE_FINISH_UNARY,
    ANE_FINISH_UNARY_GRAD,  // At the operand ANE_IN_OTHER.
    ANE_FINISH_ADD,         // The operand ANE_IN_OTHER.
} ane_finish;

// The operands that fusion adds to a product or a convolution.
enum { ANE_IN_BIAS = 2, ANE_IN_OTHER, ANE_IN_CHOICES, ANE_STEP_INPUTS };

typedef struct {
    ane_kernel_kind kind;
    int parts;
    const float *in[ANE_STEP_INPUTS];
    float *out, *choices;
    size_t count;                // Of the result's elements.
    const ane_value *node;       // That the step was first made for.
    ane_store_entry *parameter;  // That it copies, or that it delivers its result to.
    size_t partials;             // Of a step that joins the results of another's parts: how many.
    ane_finish finish;
    ane_unary function;
    union {
        ane_walk walk;
        ane_product product;
        // In a convolution, a pool with a stride follows it: its result or its gradient is pooled.
        struct {
            ane_cpu_window conv, pool;
        };
    };
    // For the planner: tensors by number, where 0 is none, and the floats that a part needs.
    size_t reads[ANE_STEP_INPUTS], result, result_choices;
    size_t scratch;
} ane_cpu_step;

// From begin / whole to end / whole of a step's work.
typedef struct {
    size_t begin, end, whole;
} ane_portion;

typedef struct {
    size_t index;  // Which part of the step this is.
    ane_portion portion;
    float *scratch;
    const ane_executor_run *run;
} ane_cpu_part;

typedef void ane_kernel(const ane_cpu_step *step, const ane_cpu_part *part);

typedef struct {
    ane_kernel *of_kind[ANE_KERNEL_KINDS];
} ane_kernel_table;

ANE_ISA_DECLARE(ane_kernel_table, ane_kernels);

typedef struct {
    size_t begin, end;
} ane_cpu_range;

static inline size_t ane_divide_up(size_t count, size_t size) {
    return (count + size - 1) / size;
}

// A portion of `count` items, cut at multiples of `grain`.
static inline ane_cpu_range ane_cut(ane_portion portion, size_t count, size_t grain) {
    if (portion.whole <= 1) return (ane_cpu_range){0, count};
    size_t grains = ane_divide_up(count, grain);
    size_t begin = grains * portion.begin / portion.whole * grain;
    size_t end = grains * portion.end / portion.whole * grain;
    return (ane_cpu_range){ANE_MIN(begin, count), ANE_MIN(end, count)};
}

static inline ane_portion ane_equal_portion(size_t index, size_t count) {
    return (ane_portion){index, index + 1, count};
}

static inline ane_cpu_range ane_cpu_share(const ane_cpu_part *part, size_t count, size_t grain) {
    return ane_cut(part->portion, count, grain);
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

// The width of the fewest equal panels that cover `columns`.
static inline size_t ane_panel_width(size_t columns) {
    return ane_round_up(ane_divide_up(columns, ane_divide_up(columns, ANE_PANEL)), ANE_LINE);
}
