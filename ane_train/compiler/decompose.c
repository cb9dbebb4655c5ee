// Rewrites ops that the device lacks as simpler ops that it has.
#include <math.h>

#include "ane_train/compiler/rewrite.h"

// Batch norm sees x as [batch, channels, positions], and a statistic as [channels, 1].

static ane_compiler_operand as_positions(ane_compiler_operand x) {
    const int *dims = x.shape.dims;
    int positions = 1;
    for (int axis = 2; axis < x.shape.rank; axis++) positions *= dims[axis];
    return ane_compiler_operand_as(x, ANE_SHAPE(dims[0], dims[1], positions));
}

static ane_compiler_operand by_row(ane_compiler_operand mask) {
    return ane_compiler_operand_as(mask, ANE_SHAPE(mask.shape.dims[0], 1, 1));
}

// Returns `factor` times each channel's mean over the rows that `mask` keeps. It sums over the
// positions and then averages over the batch, because fp16 can hold neither the whole sum nor one
// over the whole count.
static ane_compiler_operand channel_mean(ane_compiler_graph_builder *e, ane_compiler_operand x,
                                         ane_compiler_operand mask, float factor) {
    const int *dims = x.shape.dims;
    ane_compiler_operand shares = ane_compiler_add_arithmetic(
        e, ANE_OP_DIV, mask, ane_compiler_add_sum_to(e, mask, (ane_shape){0}));
    ane_compiler_operand rows = ane_compiler_add_sum_to(e, x, ANE_SHAPE(dims[0], dims[1], 1));
    rows = ane_compiler_add_arithmetic(e, ANE_OP_MUL, rows, by_row(shares));
    return ane_compiler_add_scale(e, ane_compiler_add_sum_to(e, rows, ANE_SHAPE(dims[1], 1)),
                                  factor / (float)dims[2]);
}

ane_compiler_operand ane_compiler_decompose_batch_stats(ane_compiler_graph_builder *e,
                                                        const ane_compiler_node *node) {
    ane_compiler_operand x = as_positions(node->operands[0]), mask = node->operands[1];
    ane_compiler_operand mean = channel_mean(e, x, mask, 1);
    // Scaling by a power of two keeps a row's sum of squares within 16 times their mean.
    float shrink = exp2f(floorf(log2f(fminf(1, 16 / (float)x.shape.dims[2])) / 2));
    ane_compiler_operand centered =
        ane_compiler_add_scale(e, ane_compiler_add_arithmetic(e, ANE_OP_SUB, x, mean), shrink);
    ane_compiler_operand squares = ane_compiler_add_arithmetic(e, ANE_OP_MUL, centered, centered);
    ane_compiler_operand variance = channel_mean(e, squares, mask, 1 / (shrink * shrink));
    ane_shape row = ANE_SHAPE(1, x.shape.dims[1]);
    return ane_compiler_add_concat(e, ane_compiler_operand_as(mean, row),
                                   ane_compiler_operand_as(variance, row), 0);
}

// Takes the mean (0) or the variance (1) out of `both`, which is [2, channels].
static ane_compiler_operand statistic(ane_compiler_graph_builder *e, ane_compiler_operand both,
                                      int which) {
    int channels = both.shape.dims[1];
    const ane_compiler_node *node = &e->graph->nodes[both.node];
    bool joined = node->op == ANE_OP_CONCAT && node->attributes.axis == 0 &&
                  ane_shape_count(node->operands[0].shape) == (size_t)channels;
    ane_compiler_operand row =
        joined ? node->operands[which] : ane_compiler_add_slice(e, both, 0, which, 1);
    return ane_compiler_operand_as(row, ANE_SHAPE(channels, 1));
}

static ane_compiler_operand inverse_deviation(ane_compiler_graph_builder *e,
                                              const ane_compiler_node *node) {
    ane_compiler_operand variance = statistic(e, node->operands[1], 1);
    ane_attributes epsilon = {.scalar = node->attributes.scalar};
    return ane_compiler_add_unary(e, ANE_OP_RSQRT, variance, variance.shape, epsilon);
}

ane_compiler_operand ane_compiler_decompose_batch_norm(ane_compiler_graph_builder *e,
                                                       const ane_compiler_node *node) {
    ane_compiler_operand mean = statistic(e, node->operands[1], 0);
    ane_compiler_operand centered =
        ane_compiler_add_arithmetic(e, ANE_OP_SUB, as_positions(node->operands[0]), mean);
    return ane_compiler_add_arithmetic(e, ANE_OP_MUL, centered, inverse_deviation(e, node));
}

ane_compiler_operand ane_compiler_decompose_batch_norm_grad(ane_compiler_graph_builder *e,
                                                            const ane_compiler_node *node) {
    ane_compiler_operand n = as_positions(node->operands[0]), g = as_positions(node->operands[3]);
    ane_compiler_operand mask = node->operands[2];
    ane_compiler_operand along =
        channel_mean(e, ane_compiler_add_arithmetic(e, ANE_OP_MUL, g, n), mask, 1);
    ane_compiler_operand rest =
        ane_compiler_add_arithmetic(e, ANE_OP_SUB, g, channel_mean(e, g, mask, 1));
    rest = ane_compiler_add_arithmetic(e, ANE_OP_SUB, rest,
                                       ane_compiler_add_arithmetic(e, ANE_OP_MUL, n, along));
    rest = ane_compiler_add_arithmetic(e, ANE_OP_MUL, rest, inverse_deviation(e, node));
    return ane_compiler_add_arithmetic(e, ANE_OP_MUL, rest, by_row(mask));
}

// Other ops

// Computes (softmax(logits) - one_hot(labels)) g.
ane_compiler_operand ane_compiler_decompose_cross_entropy_grad(ane_compiler_graph_builder *e,
                                                               const ane_compiler_node *node) {
    if (e->graph->rung & ANE_RUNG_HOST_SOFTMAX) return ane_compiler_add_node(e, *node);
    ane_compiler_operand probabilities = ane_compiler_add_unary(
        e, ANE_OP_SOFTMAX, node->operands[0], node->shape, ANE_NO_ATTRIBUTES);
    ane_compiler_operand target =
        ane_compiler_add_unary(e, ANE_OP_ONE_HOT, node->operands[1], node->shape, node->attributes);
    ane_compiler_operand weights =
        ane_compiler_operand_as(node->operands[2], ANE_SHAPE(node->shape.dims[0], 1));
    return ane_compiler_add_arithmetic(
        e, ANE_OP_MUL, ane_compiler_add_arithmetic(e, ANE_OP_SUB, probabilities, target), weights);
}

// The device has no division, but it can multiply by the reciprocal of a constant.
ane_compiler_operand ane_compiler_decompose_div(ane_compiler_graph_builder *e,
                                                const ane_compiler_node *node) {
    const ane_compiler_node *divisor = ane_compiler_operand_node(e->graph, node, 1);
    if (divisor->op != ANE_OP_CONSTANT || !isnormal(1 / divisor->attributes.scalar) ||
        !ane_shape_equal(node->operands[0].shape, node->shape))
        return ane_compiler_add_node(e, *node);
    return ane_compiler_add_scale(e, node->operands[0], 1 / divisor->attributes.scalar);
}
