// Losses. Those on logits are single ops, so that no exponential is taken of a large value.
#include "ane_train/graph/ops.h"

ane_value *ane_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *labels,
                             float label_smoothing) {
    const char *op = "cross_entropy";
    if (ane_graph_axis(graph, op, logits, -1) < 0 || !ane_graph_accepts_any(graph, op, labels))
        return NULL;
    if (!labels->classes)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: labels must be from ane_index_input", op);
    ane_shape leading = logits->shape;
    int classes = leading.dims[--leading.rank];
    if (!ane_shape_equal(leading, labels->shape))
        return ane_graph_fail_shapes(graph, op, "needs one row of logits for each label",
                                     logits->shape, labels->shape);
    if (classes < labels->classes)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: logits of %s cannot cover %d classes", op,
                              ane_shape_print(logits->shape).text, labels->classes);
    if (!(label_smoothing >= 0 && label_smoothing <= 1))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: label smoothing must be from 0 to 1", op);
    int rows = (int)ane_shape_count(leading);
    logits = ane_reshape(graph, logits, ANE_SHAPE(rows, classes));
    labels = ane_reshape(graph, labels, ANE_SHAPE(rows));
    ane_value *each =
        ane_graph_append(graph, ANE_OP_CROSS_ENTROPY, ANE_OPERANDS(logits, labels), ANE_SHAPE(rows),
                         (ane_attributes){.scalar = label_smoothing});
    if (!each) return NULL;
    if (logits->batch_axis == 1) graph->mixes_rows = op;
    bool batched = logits->batch_axis == 0 || labels->batch_axis == 0;
    return ane_mean(graph, ane_batched(each, batched ? 0 : -1));
}

ane_value *ane_cross_entropy_gradient(ane_value *node, int operand, ane_value *g) {
    ane_value *logits = node->operands[operand];
    return ane_graph_append(node->graph, ANE_OP_CROSS_ENTROPY_GRAD,
                            ANE_OPERANDS(logits, node->operands[1], g), logits->shape,
                            node->attributes);
}

// The target must have the prediction's shape. Broadcasting [n, 1] against [n] would give [n, n],
// and the model would silently train on the wrong loss.
static bool accepts_pair(ane_graph *graph, const char *op, ane_value *a, ane_value *target) {
    if (!ane_graph_accepts(graph, op, a) || !ane_graph_accepts(graph, op, target)) return false;
    if (!ane_shape_equal(a->shape, target->shape))
        ane_graph_fail_shapes(graph, op, "the shapes differ", a->shape, target->shape);
    return !graph->status;
}

ane_value *ane_mse(ane_graph *graph, ane_value *prediction, ane_value *target) {
    if (!accepts_pair(graph, "mse", prediction, target)) return NULL;
    ane_value *error = ane_sub(graph, prediction, target);
    return ane_mean(graph, ane_mul(graph, error, error));
}

ane_value *ane_binary_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *target) {
    if (!accepts_pair(graph, "binary_cross_entropy", logits, target)) return NULL;
    ane_value *each =
        ane_graph_append(graph, ANE_OP_BINARY_CROSS_ENTROPY, ANE_OPERANDS(logits, target),
                         logits->shape, ANE_NO_ATTRIBUTES);
    return ane_mean(graph, ane_batched(each, ANE_MAX(logits->batch_axis, target->batch_axis)));
}

ane_value *ane_binary_cross_entropy_gradient(ane_value *node, int operand, ane_value *g) {
    ane_graph *graph = node->graph;
    ane_value *logits = node->operands[0], *target = node->operands[1];
    ane_value *slope = operand == 0 ? ane_sub(graph, ane_sigmoid(graph, logits), target)
                                    : ane_scale(graph, logits, -1);
    return ane_mul(graph, slope, g);
}

// The op CROSS_ENTROPY_GRAD computes (softmax - one_hot) g. With equal logits and g = -1 that is
// one_hot - 1 / classes, so adding 1 / classes gives the one-hot rows without a new op.
ane_value *ane_one_hot(ane_graph *graph, ane_value *labels) {
    if (!ane_graph_accepts_any(graph, "one_hot", labels)) return NULL;
    ane_shape shape = ANE_SHAPE(labels->shape.dims[0], labels->classes);
    ane_value *logits = ane_constant(graph, shape, 0), *g = ane_constant(graph, labels->shape, -1);
    ane_value *lowered =
        ane_graph_append(graph, ANE_OP_CROSS_ENTROPY_GRAD, ANE_OPERANDS(logits, labels, g), shape,
                         ANE_NO_ATTRIBUTES);
    ane_value *share = ane_scalar(graph, 1 / (float)labels->classes);
    return ane_add(graph, ane_batched(lowered, labels->batch_axis), share);
}
