// Ops that take indices.
#include "ane_train/graph/ops.h"

// Accepts indices, even those that may be ANE_IGNORED_LABEL.
static bool accepts_labels(ane_graph *graph, const char *op, const ane_value *indices) {
    if (!ane_graph_accepts_any(graph, op, indices)) return false;
    if (!indices->classes)
        ane_graph_fail(graph, ANE_E_ARGUMENT,
                       "%s: takes indices, from ane_index_input, not numbers of %s", op,
                       ane_shape_print(indices->shape).text);
    return !graph->status;
}

bool ane_graph_accepts_indices(ane_graph *graph, const char *op, const ane_value *indices) {
    if (!accepts_labels(graph, op, indices)) return false;
    if (indices->ignorable)
        ane_graph_fail(graph, ANE_E_ARGUMENT,
                       "%s: cannot take labels from ane_label_input, which may be ignored", op);
    return !graph->status;
}

ane_value *ane_lookup(ane_graph *graph, ane_value *table, ane_value *indices) {
    if (!ane_graph_accepts(graph, "lookup", table) ||
        !ane_graph_accepts_indices(graph, "lookup", indices))
        return NULL;
    if (table->shape.rank != 2 || table->shape.dims[0] < indices->classes)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "lookup: a table of %s lacks a row for each of %d classes",
                              ane_shape_print(table->shape).text, indices->classes);
    if (table->batch_axis >= 0) graph->mixes_rows = "lookup";
    ane_shape shape = indices->shape;
    shape.dims[shape.rank++] = table->shape.dims[1];
    return ane_batched(ane_graph_append(graph, ANE_OP_LOOKUP, ANE_OPERANDS(table, indices), shape,
                                        ANE_NO_ATTRIBUTES),
                       indices->batch_axis);
}

ane_value *ane_lookup_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_graph_append(node->graph, ANE_OP_LOOKUP_GRAD, ANE_OPERANDS(node->operands[1], g),
                            node->operands[operand]->shape, ANE_NO_ATTRIBUTES);
}

// Gives a tensor of this shape that holds 0, 1, 2 and so on.
static ane_value *counting(ane_graph *graph, ane_shape shape) {
    size_t count = ane_shape_count(shape);
    float *values = ane_alloc(count, sizeof *values);
    for (size_t i = 0; values && i < count; i++) values[i] = (float)i;
    return ane_constant_tensor_taking(graph, shape, values);
}

ane_value *ane_one_hot_of(ane_graph *graph, ane_value *indices, int classes) {
    if (!ane_graph_accepts_any(graph, "one_hot", indices)) return NULL;
    ane_shape column = indices->shape;
    column.dims[column.rank++] = classes;
    if (!ane_graph_accepts_shape(graph, "one_hot", column)) return NULL;
    column.dims[column.rank - 1] = 1;
    indices = ane_reshape(graph, indices, column);
    return ane_equal(graph, indices, counting(graph, ANE_SHAPE(classes)));
}

ane_value *ane_one_hot(ane_graph *graph, ane_value *indices) {
    if (!accepts_labels(graph, "one_hot", indices)) return NULL;
    return ane_one_hot_of(graph, indices, indices->classes);
}

// Returns how many elements `indices` picks from each line of x along `axis`, or 0 if its shape
// does not fit.
static int count_picks(ane_shape x, int axis, ane_shape indices) {
    if (indices.rank == x.rank) {
        x.dims[axis] = indices.dims[axis];
        return ane_shape_equal(x, indices) ? indices.dims[axis] : 0;
    }
    x.rank--;
    for (int i = axis; i < x.rank; i++) x.dims[i] = x.dims[i + 1];
    return ane_shape_equal(x, indices);
}

// Multiplies x by one-hot lines and sums them, which the device can do. x is seen as [outer, 1,
// length, inner] and the indices as [outer, picks, 1, inner], without the axis `inner` if it is 1.
ane_value *ane_gather(ane_graph *graph, ane_value *x, int axis, ane_value *indices) {
    axis = ane_graph_axis(graph, "gather", x, axis);
    if (axis < 0 || !ane_graph_accepts_indices(graph, "gather", indices)) return NULL;
    int length = x->shape.dims[axis], picks = count_picks(x->shape, axis, indices->shape);
    if (!picks)
        return ane_graph_fail_shapes(graph, "gather", "the other axes differ", x->shape,
                                     indices->shape);
    if (length < indices->classes)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "gather: axis %d of %s cannot cover %d classes", axis,
                              ane_shape_print(x->shape).text, indices->classes);
    int outer = 1;
    for (int i = 0; i < axis; i++) outer *= x->shape.dims[i];
    int inner = (int)ane_shape_count(x->shape) / outer / length;
    if (inner == 1) inner = 0;  // ANE_SHAPE() drops a last dimension of 0.
    ane_value *lines = ane_reshape(graph, x, ANE_SHAPE(outer, 1, length, inner));
    ane_value *wanted = ane_reshape(graph, indices, ANE_SHAPE(outer, picks, 1, inner));
    ane_value *one_hot = ane_equal(graph, wanted, counting(graph, ANE_SHAPE(length, inner > 0)));
    return ane_reshape(graph, ane_sum_axis(graph, ane_mul(graph, lines, one_hot), 2),
                       indices->shape);
}
