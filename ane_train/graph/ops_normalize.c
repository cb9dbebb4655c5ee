// Ops that rescale a group of elements together: softmax and the norms.
#include "ane_train/graph/ops.h"

static ane_value *over_last_axis(ane_graph *graph, ane_op op, ane_value *x,
                                 ane_attributes attributes) {
    int axis = ane_graph_axis(graph, ane_op_name(op), x, -1);
    if (axis < 0) return NULL;
    if (axis == x->batch_axis) graph->mixes_rows = ane_op_name(op);
    return ane_batched(ane_graph_append(graph, op, &x, 1, x->shape, attributes), x->batch_axis);
}

ane_value *ane_softmax_rows(ane_graph *graph, ane_value *x, bool causal) {
    return over_last_axis(graph, ANE_OP_SOFTMAX, x, (ane_attributes){.causal = causal});
}

ane_value *ane_softmax(ane_graph *graph, ane_value *x) {
    return ane_softmax_rows(graph, x, false);
}

ane_value *ane_softmax_gradient(ane_value *node, int operand, ane_value *g) {
    (void)operand;
    return ane_graph_append(node->graph, ANE_OP_SOFTMAX_GRAD, ANE_OPERANDS(node, g), node->shape,
                            ANE_NO_ATTRIBUTES);
}

ane_value *ane_normalize(ane_graph *graph, ane_value *x, bool centered, float epsilon) {
    ane_attributes attributes = {.centered = centered, .scalar = epsilon};
    return over_last_axis(graph, ANE_OP_NORMALIZE, x, attributes);
}

// The gradient is a single op, because the chain rule through r = (variance + epsilon)^-0.5 would
// compute r^3, which overflows fp16.
ane_value *ane_normalize_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_graph_append(node->graph, ANE_OP_NORMALIZE_GRAD,
                            ANE_OPERANDS(node->operands[operand], g), node->shape,
                            node->attributes);
}

ane_value *ane_normalize_batch(ane_graph *graph, ane_value *x, float epsilon, ane_value **stats) {
    *stats = NULL;
    if (ane_graph_axis(graph, "batch_norm", x, 1) < 0) return NULL;
    if (x->batch_axis != 0 || x->shape.dims[0] != graph->batch)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "batch_norm: axis 0 of %s is not ANE_BATCH",
                              ane_shape_print(x->shape).text);
    ane_value *mask = ane_row_mask(graph);
    *stats = ane_graph_append(graph, ANE_OP_BATCH_STATS, ANE_OPERANDS(x, mask),
                              ANE_SHAPE(2, x->shape.dims[1]), ANE_NO_ATTRIBUTES);
    return ane_batched(ane_graph_append(graph, ANE_OP_BATCH_NORM, ANE_OPERANDS(x, *stats, mask),
                                        x->shape, (ane_attributes){.scalar = epsilon}),
                       0);
}

// The op BATCH_NORM_GRAD includes the gradient that flows through the mean and the variance, so
// BATCH_STATS has no gradient rule.
ane_value *ane_batch_norm_gradient(ane_value *node, int operand, ane_value *g) {
    if (operand != 0) return NULL;
    return ane_graph_append(node->graph, ANE_OP_BATCH_NORM_GRAD,
                            ANE_OPERANDS(node, node->operands[1], node->operands[2], g),
                            node->shape, node->attributes);
}
