// Rewrites ops that the device lacks as simpler ops that it has.
#include <math.h>

#include "ane_train/compiler/image.h"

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

// Returns the mean of values of any size. The device's sums overflow at 32,768, so the values are
// first scaled by a power of two, which keeps a row's sum within 128 times their mean.
static ane_compiler_operand wide_mean(ane_compiler_graph_builder *e, ane_compiler_operand x,
                                      ane_compiler_operand mask) {
    float shrink = exp2f(floorf(log2f(fminf(1, 128 / (float)x.shape.dims[2]))));
    return channel_mean(e, ane_compiler_add_scale(e, x, shrink), mask, 1 / shrink);
}

// Returns the mean of c squared. In a pretrained network that runs from near 0 to many thousands,
// and no fixed scale fits the squares of both into fp16. So with each channel's own spread
// s = mean(|c|) + 0.001, this computes mean((c / s)^2) s^2.
static ane_compiler_operand mean_square(ane_compiler_graph_builder *e, ane_compiler_operand c,
                                        ane_compiler_operand mask) {
    if (c.shape.dims[2] == 1)
        return channel_mean(e, ane_compiler_add_arithmetic(e, ANE_OP_MUL, c, c), mask, 1);
    ane_compiler_operand sizes = ane_compiler_add_unary(
        e, ANE_OP_UNARY, c, c.shape, (ane_attributes){.function = ANE_UNARY_ABS});
    ane_compiler_operand least = ane_compiler_add_node(
        e, (ane_compiler_node){.op = ANE_OP_CONSTANT, .attributes.scalar = 1e-3f});
    ane_compiler_operand spread =
        ane_compiler_add_arithmetic(e, ANE_OP_ADD, wide_mean(e, sizes, mask), least);
    ane_compiler_operand unit = ane_compiler_add_arithmetic(e, ANE_OP_DIV, c, spread);
    ane_compiler_operand ratio =
        wide_mean(e, ane_compiler_add_arithmetic(e, ANE_OP_MUL, unit, unit), mask);
    return ane_compiler_add_arithmetic(
        e, ANE_OP_MUL, ane_compiler_add_arithmetic(e, ANE_OP_MUL, ratio, spread), spread);
}

ane_compiler_operand ane_compiler_decompose_batch_stats(ane_compiler_graph_builder *e,
                                                        const ane_compiler_node *node) {
    ane_compiler_operand x = as_positions(node->operands[0]), mask = node->operands[1];
    ane_compiler_operand mean = wide_mean(e, x, mask);
    ane_compiler_operand variance =
        mean_square(e, ane_compiler_add_arithmetic(e, ANE_OP_SUB, x, mean), mask);
    ane_shape row = ANE_SHAPE(1, x.shape.dims[1]);
    return ane_compiler_add_concat(e, ane_compiler_operand_as(mean, row),
                                   ane_compiler_operand_as(variance, row), 0);
}

// Takes the mean (0) or the variance (1) out of `both`, which is [2, channels].
static ane_compiler_operand statistic(ane_compiler_graph_builder *e, ane_compiler_operand both,
                                      int which) {
    return ane_compiler_operand_as(ane_compiler_add_slice(e, both, 0, which, 1),
                                   ANE_SHAPE(both.shape.dims[1], 1));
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

// Computes (softmax(logits) - one_hot(labels)) g. If the softmax must run on the host, the op stays
// whole, since the host then needs one pass over the logits and not four.
ane_compiler_operand ane_compiler_decompose_cross_entropy_grad(ane_compiler_graph_builder *e,
                                                               const ane_compiler_node *node) {
    if (e->graph->rung & ANE_RUNG_HOST_SOFTMAX || node->shape.dims[1] > ANE_MIL_MAX_AXIS)
        return ane_compiler_add_node(e, *node);
    ane_compiler_operand probabilities = ane_compiler_add_unary(
        e, ANE_OP_SOFTMAX, node->operands[0], node->shape, ANE_NO_ATTRIBUTES);
    ane_compiler_operand target =
        ane_compiler_add_unary(e, ANE_OP_ONE_HOT, node->operands[1], node->shape, node->attributes);
    ane_compiler_operand weights =
        ane_compiler_operand_as(node->operands[2], ANE_SHAPE(node->shape.dims[0], 1));
    return ane_compiler_add_arithmetic(
        e, ANE_OP_MUL, ane_compiler_add_arithmetic(e, ANE_OP_SUB, probabilities, target), weights);
}

// Whether a tensor of shape `small` is repeated along this axis of `shape`.
static bool is_repeated(ane_shape shape, ane_shape small, int axis) {
    return shape.dims[axis] > 1 && ane_compiler_dim_from_end(small, shape.rank - axis) == 1;
}

// Returns an axis along which an operand must be repeated in advance, or -1. A layout has only
// three axes, so it cannot broadcast and keep four axes in turn, as for [time, 1, width] against
// [batch, time, heads, width]. Nor can it keep its matrices and broadcast over only some of its
// groups, as for a mask [batch, 1, time, time].
static int axis_to_repeat(ane_shape shape, ane_shape small) {
    if (shape.rank < 4) return -1;
    unsigned repeated = 0;
    for (int axis = 0; axis < 4; axis++) {
        if (axis > 0 && shape.dims[axis] == 1) return -1;
        repeated |= (unsigned)is_repeated(shape, small, axis) << axis;
    }
    // A batch of one has a layout that keeps its axes, but the few heads would be padded to 32.
    if (shape.dims[0] == 1) return repeated == 1 << 2 ? 2 : -1;
    if (repeated == (1 << 0 | 1 << 2)) return 2;
    return repeated == 1 << 1 || repeated == (1 << 1 | 1 << 3) ? 1 : -1;
}

// MIL broadcasts only one operand. If both are smaller than the result, as a column and a row are,
// the one that was computed later is expanded in advance, provided that the model computed it.
static void expand_one_operand(ane_compiler_graph_builder *e, ane_compiler_node *binary) {
    ane_compiler_operand *x = binary->operands, *later = &x[x[1].node > x[0].node];
    size_t count = ane_shape_count(binary->shape);
    const ane_compiler_node *source = &e->graph->nodes[later->node];
    if (ane_shape_count(x[0].shape) < count && ane_shape_count(x[1].shape) < count &&
        source->depends & ANE_DEPENDS_ON_WEIGHTS && !ane_compiler_node_is_weight(source))
        *later =
            ane_compiler_add_unary(e, ANE_OP_BROADCAST, *later, binary->shape, ANE_NO_ATTRIBUTES);
}

ane_compiler_operand ane_compiler_decompose_binary(ane_compiler_graph_builder *e,
                                                   const ane_compiler_node *node) {
    ane_compiler_operand folded;
    if (ane_compiler_fold_into_conv(e, node, &folded)) return folded;
    ane_compiler_node binary = *node;
    expand_one_operand(e, &binary);
    for (int i = 0; i < 2; i++) {
        ane_compiler_operand *x = &binary.operands[i];
        int axis = axis_to_repeat(node->shape, x->shape);
        if (axis < 0) continue;
        ane_shape shape = x->shape;
        shape.dims[axis - (node->shape.rank - shape.rank)] = node->shape.dims[axis];
        *x = ane_compiler_add_unary(e, ANE_OP_BROADCAST, *x, shape, ANE_NO_ATTRIBUTES);
    }
    return ane_compiler_add_node(e, binary);
}

// Dividing by a constant is multiplying by its reciprocal, which every rung can do.
ane_compiler_operand ane_compiler_decompose_div(ane_compiler_graph_builder *e,
                                                const ane_compiler_node *node) {
    const ane_compiler_node *divisor = ane_compiler_operand_node(e->graph, node, 1);
    if (divisor->op != ANE_OP_CONSTANT || !isnormal(1 / divisor->attributes.scalar) ||
        !ane_shape_equal(node->operands[0].shape, node->shape))
        return ane_compiler_decompose_binary(e, node);
    return ane_compiler_add_scale(e, node->operands[0], 1 / divisor->attributes.scalar);
}

static ane_compiler_operand apply(ane_compiler_graph_builder *e, ane_unary function,
                                  ane_compiler_operand x) {
    return ane_compiler_add_unary(e, ANE_OP_UNARY, x, x.shape,
                                  (ane_attributes){.function = function});
}

static ane_shape without_last_axis(ane_shape shape) {
    shape.dims[shape.rank - 1] = 1;
    return shape;
}

// Computes log(softmax(x)) as s - log(sum(exp(s))), with s = x - max(x), because fp16 cannot hold a
// small probability.
ane_compiler_operand ane_compiler_decompose_unary(ane_compiler_graph_builder *e,
                                                  const ane_compiler_node *node) {
    const ane_compiler_node *softmax = ane_compiler_operand_node(e->graph, node, 0);
    if (node->attributes.function != ANE_UNARY_LOG || softmax->op != ANE_OP_SOFTMAX ||
        softmax->attributes.causal)
        return ane_compiler_add_node(e, *node);
    ane_compiler_operand x = softmax->operands[0];
    ane_shape rows = without_last_axis(x.shape);
    x = ane_compiler_add_arithmetic(
        e, ANE_OP_SUB, x, ane_compiler_add_unary(e, ANE_OP_ROW_MAX, x, rows, ANE_NO_ATTRIBUTES));
    ane_compiler_operand total = ane_compiler_add_sum_to(e, apply(e, ANE_UNARY_EXP, x), rows);
    return ane_compiler_add_arithmetic(e, ANE_OP_SUB, x, apply(e, ANE_UNARY_LOG, total));
}

// The gradients of log and sqrt are g / x and g / (2 y). A slope such as 1 / x could overflow where
// the quotient does not.
ane_compiler_operand ane_compiler_decompose_unary_grad(ane_compiler_graph_builder *e,
                                                       const ane_compiler_node *node) {
    ane_unary function = node->attributes.function;
    if (function != ANE_UNARY_LOG && function != ANE_UNARY_SQRT)
        return ane_compiler_add_node(e, *node);
    ane_compiler_operand g =
        ane_compiler_add_scale(e, node->operands[1], function == ANE_UNARY_SQRT ? 0.5f : 1);
    return ane_compiler_add_arithmetic(e, ANE_OP_DIV, g, node->operands[0]);
}

// The gradient of log(softmax(x)) comes here as softmax_grad(y, g / y). That equals g - y sum(g),
// which does not divide by probabilities that may be too small for fp16.
ane_compiler_operand ane_compiler_decompose_softmax_grad(ane_compiler_graph_builder *e,
                                                         const ane_compiler_node *node) {
    ane_compiler_operand y = node->operands[0];
    const ane_compiler_node *quotient = ane_compiler_operand_node(e->graph, node, 1);
    size_t count = ane_shape_count(node->shape);
    if (quotient->op != ANE_OP_DIV || quotient->operands[1].node != y.node ||
        ane_shape_count(quotient->operands[0].shape) != count)
        return ane_compiler_add_node(e, *node);
    ane_compiler_operand g = ane_compiler_operand_as(quotient->operands[0], node->shape);
    ane_compiler_operand total = ane_compiler_add_sum_to(e, g, without_last_axis(g.shape));
    return ane_compiler_add_arithmetic(e, ANE_OP_SUB, g,
                                       ane_compiler_add_arithmetic(e, ANE_OP_MUL, y, total));
}
