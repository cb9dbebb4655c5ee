// Ops that only move elements.
#include "ane_train/graph/ops.h"

// Finds the batch axis of x once it is reshaped to `shape`, or -1. That axis has as many elements
// outside it as x's batch axis has, and a length that is a multiple of the batch. For example,
// [batch, 8, 4] reshaped to [batch * 8, 4] has batch axis 0.
static int reshaped_batch_axis(const ane_value *x, ane_shape shape) {
    size_t outside = 1, passed = 1;
    for (int i = 0; i < x->batch_axis; i++) outside *= (size_t)x->shape.dims[i];
    for (int i = 0; i < shape.rank; i++) {
        if (passed == outside && shape.dims[i] % x->graph->batch == 0) return i;
        passed *= (size_t)shape.dims[i];
    }
    return -1;
}

ane_value *ane_reshape(ane_graph *graph, ane_value *x, ane_shape shape) {
    if (!ane_graph_accepts_any(graph, "reshape", x)) return NULL;
    if (shape.rank > 0 && shape.dims[0] == ANE_BATCH) shape.dims[0] = graph->batch;
    if (!ane_graph_accepts_shape(graph, "reshape", shape)) return NULL;
    if (ane_shape_count(shape) != ane_shape_count(x->shape))
        return ane_graph_fail_shapes(graph, "reshape", "the sizes differ", x->shape, shape);
    ane_value *node = ane_graph_append(graph, ANE_OP_RESHAPE, &x, 1, shape, ANE_NO_ATTRIBUTES);
    if (!ane_with_elements_of(node, x) || x->batch_axis < 0) return node;
    node->batch_axis = reshaped_batch_axis(x, shape);
    if (node->batch_axis < 0) graph->mixes_rows = "reshape";
    return node;
}

ane_value *ane_reshape_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_reshape(node->graph, g, node->operands[operand]->shape);
}

ane_value *ane_flatten(ane_graph *graph, ane_value *x) {
    if (ane_graph_axis_any(graph, "flatten", x, 0) < 0) return NULL;
    int rows = x->shape.dims[0];
    return ane_reshape(graph, x, ANE_SHAPE(rows, (int)ane_shape_count(x->shape) / rows));
}

static ane_value *permute(ane_graph *graph, ane_value *x, ane_attributes attributes) {
    ane_shape shape = x->shape;
    int batch_axis = -1;
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = x->shape.dims[attributes.order[i]];
        if (attributes.order[i] == x->batch_axis) batch_axis = i;
    }
    ane_value *node = ane_graph_append(graph, ANE_OP_PERMUTE, &x, 1, shape, attributes);
    return ane_batched(ane_with_elements_of(node, x), batch_axis);
}

ane_value *ane_permute(ane_graph *graph, ane_value *x, const int *order) {
    if (!ane_graph_accepts_any(graph, "permute", x)) return NULL;
    if (!order) return ane_graph_fail(graph, ANE_E_ARGUMENT, "permute: the order is NULL");
    ane_attributes attributes = {0};
    bool taken[ANE_MAX_RANK] = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        int axis = attributes.order[i] = ane_graph_axis_any(graph, "permute", x, order[i]);
        if (axis < 0) return NULL;
        if (taken[axis])
            return ane_graph_fail(graph, ANE_E_ARGUMENT, "permute: axis %d of %s is named twice",
                                  axis, ane_shape_print(x->shape).text);
        taken[axis] = true;
    }
    return permute(graph, x, attributes);
}

ane_value *ane_transpose(ane_graph *graph, ane_value *x, int axis_a, int axis_b) {
    axis_a = ane_graph_axis_any(graph, "transpose", x, axis_a);
    axis_b = ane_graph_axis_any(graph, "transpose", x, axis_b);
    if (axis_a < 0 || axis_b < 0) return NULL;
    ane_attributes attributes = {0};
    for (int i = 0; i < x->shape.rank; i++) attributes.order[i] = i;
    attributes.order[axis_a] = axis_b;
    attributes.order[axis_b] = axis_a;
    return permute(graph, x, attributes);
}

ane_value *ane_permute_gradient(ane_value *node, int operand, ane_value *g) {
    (void)operand;
    ane_attributes inverse = {0};
    for (int i = 0; i < node->shape.rank; i++) inverse.order[node->attributes.order[i]] = i;
    return permute(node->graph, g, inverse);
}

ane_value *ane_slice(ane_graph *graph, ane_value *x, int axis, int start, int length) {
    axis = ane_graph_axis_any(graph, "slice", x, axis);
    if (axis < 0) return NULL;
    if (start < 0 || length < 1 || length > x->shape.dims[axis] - start)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "slice: %d from %d does not fit axis %d of %s",
                              length, start, axis, ane_shape_print(x->shape).text);
    ane_shape shape = x->shape;
    shape.dims[axis] = length;
    if (axis == x->batch_axis) graph->mixes_rows = "slice";
    ane_attributes attributes = {.axis = axis, .start = start};
    ane_value *node = ane_graph_append(graph, ANE_OP_SLICE, &x, 1, shape, attributes);
    return ane_batched(ane_with_elements_of(node, x), axis == x->batch_axis ? -1 : x->batch_axis);
}

ane_value *ane_slice_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_graph_append(node->graph, ANE_OP_UNSLICE, &g, 1, node->operands[operand]->shape,
                            node->attributes);
}

ane_value *ane_pad(ane_graph *graph, ane_value *x, int axis, int before, int after) {
    axis = ane_graph_axis(graph, "pad", x, axis);
    if (axis < 0) return NULL;
    int64_t length = (int64_t)x->shape.dims[axis] + before + after;
    if (before < 0 || after < 0 || length > INT32_MAX)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "pad: cannot add %d and %d to axis %d of %s",
                              before, after, axis, ane_shape_print(x->shape).text);
    if (before == 0 && after == 0) return x;
    ane_shape shape = x->shape;
    shape.dims[axis] = (int)length;
    if (axis == x->batch_axis) graph->mixes_rows = "pad";
    ane_attributes attributes = {.axis = axis, .start = before};
    return ane_batched(ane_graph_append(graph, ANE_OP_UNSLICE, &x, 1, shape, attributes),
                       axis == x->batch_axis ? -1 : x->batch_axis);
}

ane_value *ane_unslice_gradient(ane_value *node, int operand, ane_value *g) {
    int axis = node->attributes.axis;
    return ane_slice(node->graph, g, axis, node->attributes.start,
                     node->operands[operand]->shape.dims[axis]);
}

ane_value *ane_concat(ane_graph *graph, ane_value *a, ane_value *b, int axis) {
    axis = ane_graph_axis(graph, "concat", a, axis);
    if (axis < 0 || !ane_graph_accepts(graph, "concat", b)) return NULL;
    ane_shape shape = a->shape;
    shape.dims[axis] = b->shape.dims[axis];
    if (!ane_shape_equal(shape, b->shape))
        return ane_graph_fail_shapes(graph, "concat", "the other axes differ", a->shape, b->shape);
    shape.dims[axis] = (int)ANE_MIN((int64_t)a->shape.dims[axis] + b->shape.dims[axis], INT32_MAX);
    int batch_axis = ANE_MAX(a->batch_axis, b->batch_axis);
    bool two_axes = a->batch_axis >= 0 && b->batch_axis >= 0 && a->batch_axis != b->batch_axis;
    if (two_axes || batch_axis == axis) {
        graph->mixes_rows = "concat";
        batch_axis = -1;
    }
    ane_attributes attributes = {.axis = axis};
    return ane_batched(
        ane_graph_append(graph, ANE_OP_CONCAT, ANE_OPERANDS(a, b), shape, attributes), batch_axis);
}

ane_value *ane_concat_gradient(ane_value *node, int operand, ane_value *g) {
    int axis = node->attributes.axis;
    int start = operand == 0 ? 0 : node->operands[0]->shape.dims[axis];
    return ane_slice(node->graph, g, axis, start, node->operands[operand]->shape.dims[axis]);
}

ane_value *ane_broadcast(ane_graph *graph, ane_value *x, ane_shape shape) {
    return ane_graph_append(graph, ANE_OP_BROADCAST, &x, 1, shape, ANE_NO_ATTRIBUTES);
}

ane_value *ane_broadcast_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_sum_to(node->graph, g, node->operands[operand]->shape);
}
