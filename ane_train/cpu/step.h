// What the planner hands to the kernels. A plan is a list of steps. A step is divided into parts,
// at most one for each thread, and its kernel is called once for each part. The parts of a step
// write different elements, so they may run in any order.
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
// fuse_attention.c defines the three kernels of attention.
#define ANE_CPU_KERNEL_LIST(X)                        \
    X(INPUT, input)                                   \
    X(PARAMETER, parameter)                           \
    X(CONSTANT, constant)                             \
    X(ROW_MASK, row_mask)                             \
    X(LOSS_SCALE, loss_scale)                         \
    X(DROPOUT_MASK, dropout_mask)                     \
    X(UNIFORM_NOISE, uniform_noise)                   \
    X(NORMAL_NOISE, normal_noise)                     \
    X(APPLY_GRADIENT, apply_gradient)                 \
    X(BINARY, binary)                                 \
    X(UNARY, unary)                                   \
    X(UNARY_GRAD, unary_grad)                         \
    X(BINARY_CROSS_ENTROPY, binary_cross_entropy)     \
    X(COPY, copy)                                     \
    X(GATHER, gather)                                 \
    X(SLICE, slice)                                   \
    X(UNSLICE, unslice)                               \
    X(CONCAT, concat)                                 \
    X(TRANSPOSE, transpose)                           \
    X(SUM_TO, sum_to)                                 \
    X(LOOKUP, lookup)                                 \
    X(LOOKUP_GRAD, lookup_grad)                       \
    X(ROW_MAX, row_max)                               \
    X(ARGMAX, argmax)                                 \
    X(SOFTMAX, softmax)                               \
    X(SOFTMAX_GRAD, softmax_grad)                     \
    X(NORMALIZE, normalize)                           \
    X(NORMALIZE_GRAD, normalize_grad)                 \
    X(CROSS_ENTROPY, cross_entropy)                   \
    X(CROSS_ENTROPY_GRAD, cross_entropy_grad)         \
    X(BATCH_SUMS, batch_sums)                         \
    X(BATCH_MEANS, batch_means)                       \
    X(BATCH_NORM, batch_norm)                         \
    X(BATCH_NORM_GRAD, batch_norm_grad)               \
    X(MATMUL, matmul)                                 \
    X(ATTENTION_WEIGHTS, attention_weights)           \
    X(ATTENTION_WEIGHTS_GRAD, attention_weights_grad) \
    X(ATTENTION_SUM, attention_sum)                   \
    X(PACK_FILTERS, pack_filters)                     \
    X(SUM_FILTERS, sum_filters)                       \
    X(CONV, conv)                                     \
    X(CONV_GRAD_INPUT, conv_grad_input)               \
    X(CONV_GRAD_WEIGHT, conv_grad_weight)             \
    X(MAX_POOL, max_pool)                             \
    X(AVG_POOL, avg_pool)                             \
    X(UNPOOL, unpool)

#define ANE_CPU_KERNEL_ENUMERATOR(upper, lower) ANE_CPU_KERNEL_##upper,
typedef enum {
    ANE_CPU_KERNEL_BLAS,  // A matmul by the system's BLAS, which serves every instruction set.
    ANE_CPU_KERNEL_LIST(ANE_CPU_KERNEL_ENUMERATOR) ANE_CPU_KERNEL_KINDS
} ane_cpu_kernel_kind;

enum {
    ANE_CPU_LINE = 16,         // The floats in a cache line. Every vector's length divides it.
    ANE_CPU_PANEL = 64,        // The most columns of a matmul that are computed together.
    ANE_CPU_DEPTH = 128,       // The most terms of a matmul's sums that are added in one pass.
    ANE_CPU_ROW_BLOCK = 264,   // The rows of A that are packed together.
    ANE_CPU_PANEL_GROUP = 8,   // The panels whose partial sums are kept at one time.
    ANE_CPU_BAND_PIXELS = 96,  // A panel of filters is applied to at least about this many pixels.
    ANE_CPU_BAND_FLOATS =
        4096  // A convolution applies its epilogue to about this many sums at a time.
};

// A nest of four loops, with the strides of the result (0) and of two operands (1 and 2). A stride
// of 0 repeats an element. For [8, 3] + [3], `dims` is {1, 1, 8, 3}, the result and the first
// operand have the strides {0, 0, 3, 1}, and the second has {0, 0, 0, 1}.
typedef struct {
    size_t dims[ANE_MAX_RANK];
    size_t strides[3][ANE_MAX_RANK];
} ane_cpu_loop_nest;

// How a matrix lies in memory. The stored element (r, c) is at r * row_stride + c or, if `block` is
// not 0, at r * row_stride + (c / block) * block_stride + c % block.
typedef struct {
    size_t row_stride, block, block_stride;
    bool transposed;         // The operand is the transpose of what is stored.
    const ane_value *input;  // If set, the rows are read from this input's feed, not from a tensor.
} ane_cpu_view;

static inline size_t ane_cpu_view_offset(const ane_cpu_view *view, size_t row, size_t column) {
    size_t block = view->block;
    return row * view->row_stride +
           (block ? column / block * view->block_stride + column % block : column);
}

// The matmul C [m, n] = A [m, k] B [k, n], for each of a stack of matrices. A panel is a group of
// neighbouring columns of B and C.
typedef struct {
    size_t matrices, m, n, k;
    ane_cpu_view a, b, c;
    ane_cpu_view other;  // This is the view of the epilogue's operand, which has C's shape.
    size_t width;        // The width of a panel, which is a multiple of ANE_CPU_LINE.
    // The parts cut C into a grid with this many rows. If it is 0, each part takes whole matrices
    // of the stack.
    size_t row_parts;
    size_t floats_per_part;  // This is a part's share of one A, B and C together.
} ane_cpu_matmul;

// Where a stack of matrices [rows, size] lies in a tensor [batch, rows, row_stride]. Each row of
// the tensor holds one row of `heads` matrices, side by side from `offset`. A row-major stack has
// one head, and a row stride of `size`.
typedef struct {
    size_t offset, heads, row_stride;
} ane_cpu_head_view;

// Attention's weights are a stack of matrices [queries, keys]. Each `group` neighbouring matrices
// share their keys and values, which are [keys, size].
typedef struct {
    size_t matrices, group, queries, keys, size;
    bool causal;      // Query t sees only the keys up to t.
    bool transposed;  // The sum is taken over the queries, and has a row for each key.
    float scale;
    ane_cpu_head_view in[2], out;  // The weights themselves are always row-major.
} ane_cpu_attention;

// The sizes of a convolution or a pool.
typedef struct {
    size_t images, height, width, channels;
    size_t out_height, out_width, out_channels;
    size_t kernel_height, kernel_width, stride, padding;
    size_t panel;  // A forward convolution's filters are packed in panels of this many.
} ane_cpu_window;

// The epilogue is what a matmul or a convolution does to each sum s while it is still in the cache,
// after multiplying by the scale and adding the bias, where it has them. `other` is the operand
// ANE_CPU_IN_OTHER.
typedef enum {
    ANE_CPU_EPILOGUE_NONE,
    ANE_CPU_EPILOGUE_UNARY,
    ANE_CPU_EPILOGUE_UNARY_GRAD,  // It stores s * f'(other).
    ANE_CPU_EPILOGUE_ADD,         // It stores s + other.
    ANE_CPU_EPILOGUE_ADD_RELU,    // It stores relu(s + other).
} ane_cpu_epilogue;

// The positions of the operands that fusion adds to a matmul or a convolution.
enum {
    ANE_CPU_IN_BIAS = 2,
    ANE_CPU_IN_SCALE,
    ANE_CPU_IN_OTHER,
    ANE_CPU_IN_ARGMAX,
    ANE_CPU_STEP_INPUTS
};

typedef struct {
    ane_cpu_kernel_kind kind;
    int parts;
    const float *in[ANE_CPU_STEP_INPUTS];
    float *out, *argmax;
    size_t count;           // The number of elements in the result.
    const ane_value *node;  // The node that the step was made for, before any fusion.
    // The parameter that the step copies, or whose gradient it applies.
    ane_store_entry *parameter;
    // For a step that adds up the results of an earlier step's parts, the number of those parts.
    size_t partials;
    size_t panel;  // A step that packs filters puts this many in each panel.
    ane_cpu_epilogue epilogue;
    ane_unary function;
    union {
        ane_cpu_loop_nest loops;
        ane_cpu_matmul matmul;
        ane_cpu_attention attention;
        // If a convolution's `pool` has a stride, a max pool is fused with it. The step then gives
        // the pooled result, or takes the pooled gradient.
        struct {
            ane_cpu_window conv, pool;
        };
    };
    // The planner refers to tensors by these numbers, where 0 is none. It sets `in`, `out` and
    // `argmax` from them at the end.
    size_t reads[ANE_CPU_STEP_INPUTS], result, result_argmax;
    // The floats of scratch memory that each part needs.
    size_t scratch;
} ane_cpu_step;

// A portion of a step's work, from the fraction begin / whole to the fraction end / whole.
typedef struct {
    size_t begin, end, whole;
} ane_cpu_portion;

typedef struct {
    size_t index;  // Which part of the step this is.
    ane_cpu_portion portion;
    float *scratch;
    const ane_executor_run *run;
} ane_cpu_part;

typedef void ane_cpu_kernel(const ane_cpu_step *step, const ane_cpu_part *part);

typedef struct {
    ane_cpu_kernel *of_kind[ANE_CPU_KERNEL_KINDS];
} ane_cpu_kernel_table;

ANE_ISA_DECLARE(ane_cpu_kernel_table, ane_cpu_kernels);

typedef struct {
    size_t begin, end;
} ane_cpu_range;

static inline size_t ane_cpu_divide_up(size_t count, size_t size) {
    return (count + size - 1) / size;
}

// Returns the range of `count` items that a portion covers, cut at multiples of `grain`. The second
// half of 100 items, with a grain of 16, is from 48 to 100.
static inline ane_cpu_range ane_cpu_cut(ane_cpu_portion portion, size_t count, size_t grain) {
    if (portion.whole <= 1) return (ane_cpu_range){0, count};
    size_t grains = ane_cpu_divide_up(count, grain);
    size_t begin = grains * portion.begin / portion.whole * grain;
    size_t end = grains * portion.end / portion.whole * grain;
    return (ane_cpu_range){ANE_MIN(begin, count), ANE_MIN(end, count)};
}

static inline ane_cpu_portion ane_cpu_equal_portion(size_t index, size_t count) {
    return (ane_cpu_portion){index, index + 1, count};
}

static inline ane_cpu_range ane_cpu_share(const ane_cpu_part *part, size_t count, size_t grain) {
    return ane_cpu_cut(part->portion, count, grain);
}

// Returns the length of an axis. A negative axis counts from the end.
static inline size_t ane_cpu_dim(const ane_value *value, int axis) {
    return (size_t)value->shape.dims[axis < 0 ? value->shape.rank + axis : axis];
}

// Multiplies the dimensions from `axis` on. From axis 0, that is the number of elements.
static inline size_t ane_cpu_dims_from(const ane_value *value, int axis) {
    size_t count = 1;
    for (int i = axis; i < value->shape.rank; i++) count *= ane_cpu_dim(value, i);
    return count;
}

// Returns the width of the fewest equal panels that cover `columns`. For example, 70 columns need
// two panels of 35, which is rounded up to 48.
static inline size_t ane_cpu_panel_width(size_t columns) {
    return ane_round_up(ane_cpu_divide_up(columns, ane_cpu_divide_up(columns, ANE_CPU_PANEL)),
                        ANE_CPU_LINE);
}
