// Ops that treat each element alone: arithmetic, activations and dropout.
#include "ane_train/graph/ops.h"

bool ane_shape_broadcast(ane_shape a, ane_shape b, ane_shape *out) {
    ane_shape longer = a.rank >= b.rank ? a : b, shorter = a.rank >= b.rank ? b : a;
    for (int i = 0; i < shorter.rank; i++) {
        int *dim = &longer.dims[longer.rank - shorter.rank + i];
        if (*dim == 1) *dim = shorter.dims[i];
        if (shorter.dims[i] != 1 && shorter.dims[i] != *dim) return false;
    }
    *out = longer;
    return true;
}

static int batch_axis_in(const ane_value *x, ane_shape result) {
    return x->batch_axis < 0 ? -1 : x->batch_axis + result.rank - x->shape.rank;
}

bool ane_graph_accepts_broadcast(ane_graph *graph, const char *op, const ane_value *a,
                                 const ane_value *b) {
    if (!ane_graph_accepts_any(graph, op, a) || !ane_graph_accepts_any(graph, op, b)) return false;
    ane_shape shape;
    if (ane_shape_broadcast(a->shape, b->shape, &shape)) return true;
    ane_graph_fail_shapes(graph, op, "the shapes do not broadcast", a->shape, b->shape);
    return false;
}

ane_value *ane_binary(ane_graph *graph, ane_op op, ane_value *a, ane_value *b) {
    const char *name = ane_op_name(op);
    if (!ane_graph_accepts_broadcast(graph, name, a, b)) return NULL;
    ane_shape shape = {0};
    ane_shape_broadcast(a->shape, b->shape, &shape);
    int axis_a = batch_axis_in(a, shape), axis_b = batch_axis_in(b, shape);
    if (axis_a >= 0 && axis_b >= 0 && axis_a != axis_b) graph->mixes_rows = name;
    return ane_batched(ane_graph_append(graph, op, ANE_OPERANDS(a, b), shape, ANE_NO_ATTRIBUTES),
                       ANE_MAX(axis_a, axis_b));
}

static ane_value *binary(ane_graph *graph, ane_op op, ane_value *a, ane_value *b) {
    const char *name = ane_op_name(op);
    if (!ane_graph_accepts(graph, name, a) || !ane_graph_accepts(graph, name, b)) return NULL;
    return ane_binary(graph, op, a, b);
}

ane_value *ane_add(ane_graph *graph, ane_value *a, ane_value *b) {
    return binary(graph, ANE_OP_ADD, a, b);
}

ane_value *ane_add_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_sum_to(node->graph, g, node->operands[operand]->shape);
}

ane_value *ane_sub(ane_graph *graph, ane_value *a, ane_value *b) {
    return binary(graph, ANE_OP_SUB, a, b);
}

ane_value *ane_sub_gradient(ane_value *node, int operand, ane_value *g) {
    ane_value *sum = ane_add_gradient(node, operand, g);
    return operand == 0 ? sum : ane_scale(node->graph, sum, -1);
}

ane_value *ane_mul(ane_graph *graph, ane_value *a, ane_value *b) {
    return binary(graph, ANE_OP_MUL, a, b);
}

ane_value *ane_mul_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_add_gradient(node, operand, ane_mul(node->graph, g, node->operands[1 - operand]));
}

ane_value *ane_div(ane_graph *graph, ane_value *a, ane_value *b) {
    return binary(graph, ANE_OP_DIV, a, b);
}

ane_value *ane_div_gradient(ane_value *node, int operand, ane_value *g) {
    ane_value *share = ane_div(node->graph, g, node->operands[1]);
    return ane_sub_gradient(node, operand, operand ? ane_mul(node->graph, share, node) : share);
}

ane_value *ane_scale(ane_graph *graph, ane_value *x, float factor) {
    return ane_mul(graph, x, ane_scalar(graph, factor));
}

ane_value *ane_shift(ane_graph *graph, ane_value *x, float amount) {
    return ane_add(graph, x, ane_scalar(graph, amount));
}

ane_value *ane_complement(ane_graph *graph, ane_value *x) {
    return ane_sub(graph, ane_scalar(graph, 1), x);
}

static ane_value *unary(ane_graph *graph, ane_unary function, ane_value *x) {
    const char *name = ane_unary_name(function);
    if (!name)
        return ane_graph_fail(graph, ANE_E_UNAVAILABLE, "unary function %d has no row in its table",
                              function);
    if (!ane_graph_accepts(graph, name, x)) return NULL;
    ane_attributes attributes = {.function = function};
    return ane_batched(ane_graph_append(graph, ANE_OP_UNARY, &x, 1, x->shape, attributes),
                       x->batch_axis);
}

ane_value *ane_unary_gradient(ane_value *node, int operand, ane_value *g) {
    bool reads_result = ane_unary_grad_reads_result(node->attributes.function);
    ane_value *saved = reads_result ? node : node->operands[operand];
    return ane_graph_append(node->graph, ANE_OP_UNARY_GRAD, ANE_OPERANDS(saved, g), node->shape,
                            node->attributes);
}

ane_value *ane_relu(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_RELU, x);
}

ane_value *ane_gelu(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_GELU, x);
}

ane_value *ane_tanh(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_TANH, x);
}

ane_value *ane_sigmoid(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_SIGMOID, x);
}

ane_value *ane_silu(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_SILU, x);
}

ane_value *ane_exp(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_EXP, x);
}

ane_value *ane_log(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_LOG, x);
}

ane_value *ane_sqrt(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_SQRT, x);
}

ane_value *ane_abs(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_ABS, x);
}

ane_value *ane_sign(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_SIGN, x);
}

ane_value *ane_softplus(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_SOFTPLUS, x);
}

ane_value *ane_sin(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_SIN, x);
}

ane_value *ane_cos(ane_graph *graph, ane_value *x) {
    return unary(graph, ANE_UNARY_COS, x);
}

ane_value *ane_maximum(ane_graph *graph, ane_value *a, ane_value *b) {
    return binary(graph, ANE_OP_MAXIMUM, a, b);
}

// With s = sign(a - b), a gets the share (1 + s) / 2 + scalar (1 - s s) of g, and b gets the rest.
// The second term is 0 except at a tie.
ane_value *ane_maximum_gradient(ane_value *node, int operand, ane_value *g) {
    ane_graph *graph = node->graph;
    float side = operand == 0 ? 1 : -1;
    ane_value *sign = ane_sign(graph, ane_sub(graph, node->operands[0], node->operands[1]));
    ane_value *share = ane_shift(graph, ane_scale(graph, sign, side / 2), 0.5f);
    if (node->attributes.scalar != 0) {
        ane_value *tie = ane_complement(graph, ane_mul(graph, sign, sign));
        share = ane_add(graph, share, ane_scale(graph, tie, side * node->attributes.scalar));
    }
    return ane_add_gradient(node, operand, ane_mul(graph, g, share));
}

ane_value *ane_stop_gradient(ane_graph *graph, ane_value *x) {
    if (!ane_graph_accepts(graph, "stop_gradient", x)) return NULL;
    return ane_batched(
        ane_graph_append(graph, ANE_OP_STOP_GRADIENT, &x, 1, x->shape, ANE_NO_ATTRIBUTES),
        x->batch_axis);
}

ane_value *ane_mode_select(ane_graph *graph, ane_value *training, ane_value *evaluating) {
    if (!ane_graph_accepts(graph, "mode_select", training)) return NULL;
    return ane_batched(
        ane_graph_append(graph, ANE_OP_MODE_SELECT, ANE_OPERANDS(training, evaluating),
                         training->shape, ANE_NO_ATTRIBUTES),
        training->batch_axis);
}

ane_value *ane_mode_select_statistics(ane_graph *graph, ane_value *training, ane_value *evaluating,
                                      ane_value *running_mean, ane_value *running_var) {
    if (!ane_graph_accepts(graph, "mode_select", training)) return NULL;
    return ane_batched(
        ane_graph_append(graph, ANE_OP_MODE_SELECT,
                         ANE_OPERANDS(training, evaluating, running_mean, running_var),
                         training->shape, ANE_NO_ATTRIBUTES),
        training->batch_axis);
}

ane_value *ane_identity_gradient(ane_value *node, int operand, ane_value *g) {
    (void)node, (void)operand;
    return g;
}

ane_value *ane_dropout(ane_graph *graph, ane_value *x, float rate) {
    if (!ane_graph_accepts(graph, "dropout", x)) return NULL;
    if (!(rate >= 0 && rate < 1))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "dropout: the rate must be from 0 to under 1");
    if (rate == 0) return x;
    ane_attributes attributes = {.index = graph->random_count++, .scalar = rate};
    ane_value *mask = ane_graph_append(graph, ANE_OP_DROPOUT_MASK, NULL, 0, x->shape, attributes);
    return ane_mode_select(graph, ane_mul(graph, x, ane_batched(mask, x->batch_axis)), x);
}
