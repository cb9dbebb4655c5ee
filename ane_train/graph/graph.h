// The computation graph. A node is computed once and never changes. Nodes are kept in the order in
// which they were made, so operands come before their users. Tensors are dense, row-major and fp32,
// and indices are held as floats with whole values.
#pragma once

#include "ane_train/base/error.h"

enum { ANE_MAX_RANK = 4, ANE_MAX_OPERANDS = 4 };

// The comment on an op lists its operands in parentheses, and names in backquotes the fields of
// ane_attributes that it uses. g is the gradient of the forward op's result.
typedef enum {
    ANE_OP_INPUT,            // The feed numbered `index`.
    ANE_OP_PARAMETER,        // The store's parameter numbered `index`.
    ANE_OP_CONSTANT,         // `scalar` in every element.
    ANE_OP_CONSTANT_TENSOR,  // `values`.
    ANE_OP_ROW_MASK,         // [batch]: 1 for each row that was given, then 0.
    ANE_OP_LOSS_SCALE,       // A scalar: the loss scale. Every gradient is linear in it.
    ANE_OP_DROPOUT_MASK,   // Element i is 0 if ane_random_uniform(ane_random(run key, index), i) is
                           // under `scalar`, else 1 / (1 - scalar).
    ANE_OP_UNIFORM_NOISE,  // Element i is ane_random_uniform(ane_random(run key, index), i).
    ANE_OP_NORMAL_NOISE,   // The same, with ane_random_normal().

    // The next three ops are removed while a pass is built, so no backend sees them.
    ANE_OP_MODE_SELECT,
    ANE_OP_STOP_GRADIENT,
    ANE_OP_IDENTITY,

    ANE_OP_ADD,  // (a, b): this op and the next five broadcast as NumPy does.
    ANE_OP_SUB,
    ANE_OP_MUL,
    ANE_OP_DIV,
    ANE_OP_MAXIMUM,     // Where a equals b, a gets the share 0.5 + `scalar` of the gradient.
    ANE_OP_EQUAL,       // 1 or 0. It compares indices, so it must not be computed in fp16.
    ANE_OP_UNARY,       // (x): `function` of each element.
    ANE_OP_UNARY_GRAD,  // (y or x, g): g times the derivative. See ane_unary_grad_reads_result().

    ANE_OP_MATMUL,  // (a, b) of one rank and the same leading dimensions; `transpose_a` and
                    // `transpose_b` swap an operand's last two axes first.

    ANE_OP_RESHAPE,    // (x)
    ANE_OP_PERMUTE,    // (x): axis i of the result is axis order[i] of x.
    ANE_OP_SLICE,      // (x): the range of `axis` from `start` that has the result's length.
    ANE_OP_UNSLICE,    // (x): zeros, with x put at `start` on `axis`.
    ANE_OP_CONCAT,     // (a, b) on `axis`.
    ANE_OP_BROADCAST,  // (x) to the result's shape.
    ANE_OP_SUM_TO,     // (x): sums the axes that broadcasting the result to x's shape would grow.

    ANE_OP_ROW_MAX,  // (x) -> [..., 1]: the maximum over the last axis.
    ANE_OP_ARGMAX,   // (x) -> [..., 1]: the index of the first such maximum.

    ANE_OP_SOFTMAX,       // (x) over the last axis. If `causal`, row r of each square matrix covers
                          // columns 0 to r and is 0 after them.
    ANE_OP_SOFTMAX_GRAD,  // (y, g): y (g - sum(y g)).
    ANE_OP_NORMALIZE,     // (x) over the last axis: c r, with r = (mean(c c) + scalar)^-0.5 and
                          // c = x - mean(x) if `centered`, else x.
    ANE_OP_NORMALIZE_GRAD,  // (x, g): r (g - mean(g) - n mean(g n)), with n the forward result.
                            // The term mean(g) is there only if `centered`.

    // Channels are on axis 1. Statistics are over all other axes, in the rows that `mask` keeps.
    ANE_OP_BATCH_STATS,      // (x, mask) -> [2, channels]: the mean and the biased variance.
    ANE_OP_BATCH_NORM,       // (x, stats, mask): (x - mean) r, with r = (variance + scalar)^-0.5.
    ANE_OP_BATCH_NORM_GRAD,  // (n, stats, mask, g): mask r (g - mean(g) - n mean(g n)).

    // Images are [batch, channels, height, width]. These use `kernel_*`, `stride` and `padding`.
    ANE_OP_CONV,              // (x, weight [out, channels, kernel_height, kernel_width])
    ANE_OP_CONV_GRAD_INPUT,   // (g, weight)
    ANE_OP_CONV_GRAD_WEIGHT,  // (x, g)
    ANE_OP_MAX_POOL,          // (x). Pools drop incomplete windows. A maximum skips the padding.
    ANE_OP_MAX_POOL_GRAD,     // (x, g): g goes to the first largest pixel of each window.
    ANE_OP_AVG_POOL,          // (x). The padding counts as zeros.
    ANE_OP_AVG_POOL_GRAD,     // (g)

    ANE_OP_LOOKUP,       // (table [classes, width], indices) -> indices' shape and then [width].
    ANE_OP_LOOKUP_GRAD,  // (indices, g) -> [classes, width]

    // In the next two ops, the target is t = one_hot(label) (1 - scalar) + scalar / classes.
    // (logits [rows, classes], labels [rows]) -> [rows]: -sum(t log(softmax(logits))).
    ANE_OP_CROSS_ENTROPY,
    ANE_OP_CROSS_ENTROPY_GRAD,    // (logits, labels, g [rows]): (softmax - t) g.
    ANE_OP_BINARY_CROSS_ENTROPY,  // (z, t), elementwise: max(z, 0) - z t + log(1 + exp(-|z|)).

    ANE_OPS
} ane_op;

typedef enum {
    ANE_UNARY_RELU,
    ANE_UNARY_GELU,  // This is the approximation that uses tanh.
    ANE_UNARY_TANH,
    ANE_UNARY_SIGMOID,
    ANE_UNARY_SILU,
    ANE_UNARY_EXP,
    ANE_UNARY_LOG,
    ANE_UNARY_SQRT,
    ANE_UNARY_ABS,
    ANE_UNARY_SIGN,      // -1, 0 or 1.
    ANE_UNARY_SOFTPLUS,  // log(1 + exp(x)).
    ANE_UNARY_SIN,
    ANE_UNARY_COS,
    ANE_UNARIES
} ane_unary;

// The families of ops. Each op's row in ops.c names its class.
typedef enum {
    ANE_CLASS_SOURCE,       // Has no operands.
    ANE_CLASS_ALIAS,        // Gives an operand unchanged. A pass has none of these.
    ANE_CLASS_BINARY,       // Combines two operands element by element, broadcasting them.
    ANE_CLASS_ELEMENTWISE,  // Works element by element on operands that have the result's shape.
    ANE_CLASS_MATMUL,
    ANE_CLASS_MOVEMENT,    // Moves, repeats or drops elements, and computes nothing.
    ANE_CLASS_REDUCTION,   // Sums over some axes.
    ANE_CLASS_ROWWISE,     // Treats each row along the last axis by itself.
    ANE_CLASS_BATCH_NORM,  // This and the next three include the ops of the backward pass.
    ANE_CLASS_CONV,
    ANE_CLASS_POOL,
    ANE_CLASS_LOOKUP,
} ane_op_class;

// These read the two tables in ops.c. A name is in lower case, such as "max_pool" or "gelu".
const char *ane_op_name(ane_op op);
ane_op_class ane_op_class_of(ane_op op);
// Whether the op's class is ANE_CLASS_BINARY or ANE_CLASS_ELEMENTWISE.
bool ane_op_is_elementwise(ane_op op);
// Whether swapping the op's two operands leaves its result the same.
bool ane_op_is_commutative(ane_op op);
const char *ane_unary_name(ane_unary function);
// Whether the first operand of UNARY_GRAD is the forward result y = f(x). Otherwise it is x.
bool ane_unary_grad_reads_result(ane_unary function);

// The settings of a node. An op uses those that its comment names, and the rest are zero.
typedef struct {
    // The user's graph owns these numbers. Constant tensors with equal elements share them.
    const float *values;
    int index;
    float scalar;
    ane_unary function;
    int axis, start;
    int order[ANE_MAX_RANK];
    int kernel_height, kernel_width, stride, padding;
    bool transpose_a, transpose_b, causal, centered;
} ane_attributes;

struct ane_value {
    ane_graph *graph;
    int id;  // The node's position in graph->nodes.
    ane_op op;
    int operand_count;
    ane_value *operands[ANE_MAX_OPERANDS];
    ane_attributes attributes;
    ane_shape shape;
    int classes;     // If this is not 0, the elements are indices below it.
    bool ignorable;  // An index may also be ANE_IGNORED_LABEL.
    // The block of the model that the node belongs to, counted from 1, or 0 for none. A node of the
    // backward pass has the block of the forward node whose gradient rule made it.
    int block;
    // The axis that runs over the batch, or -1. If a reshape merged the batch with other axes, the
    // batch is the outermost of them. Only forward nodes keep it up to date, so in a pass it is
    // reliable only for inputs.
    int batch_axis;
};

typedef struct {
    char *name;
    ane_value *value;
    ane_tensor_kind kind;
    bool output;  // Every pass keeps this tensor for reading.
    // The remaining fields apply only to parameters.
    ane_init init;
    float init_scale;
    bool frozen;
    ane_value *next_state;  // A running statistic takes this value after a training step.
} ane_graph_name;

static inline bool ane_named_is_trainable(const ane_graph_name *entry) {
    return entry->kind == ANE_TENSOR_PARAMETER && !entry->frozen && !entry->next_state;
}

static inline ane_tensor_info ane_named_info(const ane_graph_name *entry) {
    ane_shape shape = entry->value->shape;
    return (ane_tensor_info){entry->name, entry->kind, shape, ane_shape_count(shape),
                             ane_named_is_trainable(entry)};
}

typedef struct {
    float *values;
    size_t count;
} ane_graph_constant;

// Gives the result of the linear layer called `name`, from its input x [rows, inputs] and its own
// result y [rows, outputs].
typedef ane_value *ane_linear_hook(void *context, ane_graph *graph, const char *name, ane_value *x,
                                   ane_value *y);

struct ane_graph {
    int batch;
    ane_value **nodes;
    size_t node_count, node_capacity;
    ane_graph_name *names;
    size_t name_count, name_capacity;
    ane_graph_constant *constants;  // The elements of the constant tensors.
    size_t constant_count, constant_capacity;
    int input_count, parameter_count;
    int random_count;        // Dropout masks and noise are numbered together.
    int block, block_count;  // New nodes belong to `block`.
    // If this is set, ane_linear() passes its result through it, which is how adapters are added.
    ane_linear_hook *after_linear;
    void *after_linear_context;
    ane_value *loss;
    size_t edits;  // Counts the calls that freeze, thaw or set the loss, which make passes stale.
    size_t longest_mean;  // The most elements that any call of ane_mean() averages.
    // The name of an op that would mix a short batch's padding into its real rows, or NULL.
    const char *mixes_rows;
    ane_status status;  // The first failure of a builder. `error` is its message.
    char error[ANE_ERROR_CAPACITY];
};

// Appends a node with `count` operands. It checks the size of `shape`, but not that the operands
// fit the op. Returns NULL on failure, which includes a graph that has failed and an operand that
// is NULL.
ane_value *ane_graph_append(ane_graph *graph, ane_op op, ane_value *const *operands, int count,
                            ane_shape shape, ane_attributes attributes);
// Appends a copy of `node`, which may belong to another graph, with these operands.
ane_value *ane_graph_copy_node(ane_graph *graph, const ane_value *node, ane_value *const *operands);
// The nodes that are appended between these calls form one block of the model, such as a
// transformer's layer. The compiler may cut programs at blocks. Blocks do not nest.
void ane_graph_begin_block(ane_graph *graph);
void ane_graph_end_block(ane_graph *graph);
// Returns the entry for `name`, or NULL. The pointer is valid until a name is added.
ane_graph_name *ane_graph_named(const ane_graph *graph, const char *name);
// Records the graph's first failure. Returns NULL.
ane_value *ane_graph_fail(ane_graph *graph, ane_status status, const char *format, ...)
    ANE_PRINTF(3, 4);

// Counts the multiply-adds of a matmul or a convolution. Returns 0 for other ops.
double ane_value_multiply_adds(const ane_value *value);

bool ane_shape_equal(ane_shape a, ane_shape b);

typedef struct {
    char text[96];
} ane_shape_text;

// Formats a shape as "[128, 784]". Use it as ane_shape_print(shape).text within one expression.
ane_shape_text ane_shape_print(ane_shape shape);
