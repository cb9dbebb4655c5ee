// Matmuls.
#include "ane_train/graph/ops.h"

ane_value *ane_append_matmul(ane_graph *graph, ane_value *a, bool transpose_a, ane_value *b,
                             bool transpose_b) {
    if (!ane_graph_accepts(graph, "matmul", a) || !ane_graph_accepts(graph, "matmul", b))
        return NULL;
    ane_shape shape = a->shape;
    int rows = shape.rank - 2, columns = shape.rank - 1;
    shape.dims[rows] = a->shape.dims[transpose_a ? columns : rows];
    shape.dims[columns] = b->shape.dims[transpose_b ? rows : columns];
    ane_attributes attributes = {.transpose_a = transpose_a, .transpose_b = transpose_b};
    ane_value *node = ane_graph_append(graph, ANE_OP_MATMUL, ANE_OPERANDS(a, b), shape, attributes);

    int axis_a = a->batch_axis, axis_b = b->batch_axis;
    if (transpose_a && axis_a >= rows) axis_a = rows + columns - axis_a;
    if (transpose_b && axis_b >= rows) axis_b = rows + columns - axis_b;
    if (axis_a == columns || axis_b == rows || (axis_a >= 0 && axis_b >= 0 && axis_a != axis_b)) {
        graph->mixes_rows = "matmul";
        return node;
    }
    return ane_batched(node, ANE_MAX(axis_a, axis_b));
}

ane_value *ane_matmul_gradient(ane_value *node, int operand, ane_value *g) {
    ane_graph *graph = node->graph;
    ane_value *a = node->operands[0], *b = node->operands[1];
    bool transposed_a = node->attributes.transpose_a, transposed_b = node->attributes.transpose_b;
    if (operand == 0)
        return transposed_a ? ane_append_matmul(graph, b, transposed_b, g, true)
                            : ane_append_matmul(graph, g, false, b, !transposed_b);
    return transposed_b ? ane_append_matmul(graph, g, true, a, transposed_a)
                        : ane_append_matmul(graph, a, !transposed_a, g, false);
}

ane_value *ane_project(ane_graph *graph, const char *op, ane_value *x, ane_value *weight,
                       bool transposed) {
    if (ane_graph_axis(graph, op, x, -1) < 0 || !ane_graph_accepts(graph, op, weight)) return NULL;
    int inner = ane_last_dim(x);
    if (weight->shape.dims[transposed] != inner)
        return ane_graph_fail_shapes(graph, op, "the inner sizes differ", x->shape, weight->shape);
    if (x->shape.rank == 2) return ane_append_matmul(graph, x, false, weight, transposed);
    ane_shape shape = x->shape;
    shape.dims[shape.rank - 1] = weight->shape.dims[!transposed];
    int rows = (int)ane_shape_count(x->shape) / inner;
    ane_value *matrix = ane_reshape(graph, x, ANE_SHAPE(rows, inner));
    return ane_reshape(graph, ane_append_matmul(graph, matrix, false, weight, transposed), shape);
}

ane_value *ane_matmul(ane_graph *graph, ane_value *a, ane_value *b) {
    if (!ane_graph_accepts(graph, "matmul", a) || !ane_graph_accepts(graph, "matmul", b))
        return NULL;
    if (b->shape.rank == 2) {
        // A transposed parameter, such as a tied embedding, is read in place and not copied.
        bool transposed = b->op == ANE_OP_PERMUTE && b->attributes.order[0] == 1 &&
                          b->operands[0]->op == ANE_OP_PARAMETER &&
                          b->shape.dims[0] == ane_last_dim(a);
        return ane_project(graph, "matmul", a, transposed ? b->operands[0] : b, transposed);
    }
    int rank = a->shape.rank;
    bool stacked = rank > 2 && b->shape.rank == rank;
    for (int i = 0; stacked && i < rank - 2; i++) stacked = a->shape.dims[i] == b->shape.dims[i];
    if (!stacked)
        return ane_graph_fail_shapes(graph, "matmul", "not matrices, or equal stacks of them",
                                     a->shape, b->shape);
    if (ane_last_dim(a) != b->shape.dims[rank - 2])
        return ane_graph_fail_shapes(graph, "matmul", "the inner sizes differ", a->shape, b->shape);
    return ane_append_matmul(graph, a, false, b, false);
}
