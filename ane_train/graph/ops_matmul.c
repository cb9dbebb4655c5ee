// Matmuls, and attention, which is made of them.
#include <math.h>

#include "ane_train/graph/ops.h"

// Appends a MATMUL. The caller has checked that the shapes fit.
static ane_value *append_matmul(ane_graph *graph, ane_value *a, bool transpose_a, ane_value *b,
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
        return transposed_a ? append_matmul(graph, b, transposed_b, g, true)
                            : append_matmul(graph, g, false, b, !transposed_b);
    return transposed_b ? append_matmul(graph, g, true, a, transposed_a)
                        : append_matmul(graph, a, !transposed_a, g, false);
}

ane_value *ane_project(ane_graph *graph, const char *op, ane_value *x, ane_value *weight,
                       bool transposed) {
    if (ane_graph_axis(graph, op, x, -1) < 0 || !ane_graph_accepts(graph, op, weight)) return NULL;
    int inner = ane_last_dim(x);
    if (weight->shape.dims[transposed] != inner)
        return ane_graph_fail_shapes(graph, op, "the inner sizes differ", x->shape, weight->shape);
    if (x->shape.rank == 2) return append_matmul(graph, x, false, weight, transposed);
    ane_shape shape = x->shape;
    shape.dims[shape.rank - 1] = weight->shape.dims[!transposed];
    int rows = (int)ane_shape_count(x->shape) / inner;
    ane_value *matrix = ane_reshape(graph, x, ANE_SHAPE(rows, inner));
    return ane_reshape(graph, append_matmul(graph, matrix, false, weight, transposed), shape);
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
    return append_matmul(graph, a, false, b, false);
}

// Rearranges [batch, time, width] to [batch, heads, time, width / heads].
static ane_value *split_heads(ane_graph *graph, ane_value *x, int heads) {
    const int *dims = x->shape.dims;
    ane_value *split = ane_reshape(graph, x, ANE_SHAPE(dims[0], dims[1], heads, dims[2] / heads));
    return ane_transpose(graph, split, 1, 2);
}

ane_value *ane_attend(ane_graph *graph, ane_value *query, ane_value *key, ane_value *value,
                      int heads, bool causal) {
    if (!ane_graph_accepts(graph, "attend", query) || !ane_graph_accepts(graph, "attend", key) ||
        !ane_graph_accepts(graph, "attend", value))
        return NULL;
    ane_shape expected = query->shape;
    if (!causal) expected.dims[1] = key->shape.dims[1];
    if (query->shape.rank != 3 || !ane_shape_equal(key->shape, expected))
        return ane_graph_fail_shapes(graph, "attend", "query and key must be [batch, time, width]",
                                     query->shape, key->shape);
    if (!ane_shape_equal(key->shape, value->shape))
        return ane_graph_fail_shapes(graph, "attend", "key and value differ", key->shape,
                                     value->shape);
    int width = ane_last_dim(query);
    if (heads < 1 || width % heads != 0)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "attend: %d heads do not divide width %d",
                              heads, width);
    ane_value *queries = split_heads(graph, query, heads);
    ane_value *scores = append_matmul(graph, queries, false, split_heads(graph, key, heads), true);
    scores = ane_scale(graph, scores, sqrtf((float)heads / (float)width));
    ane_value *weights = ane_softmax_rows(graph, scores, causal);
    ane_value *mixed =
        append_matmul(graph, weights, false, split_heads(graph, value, heads), false);
    return ane_reshape(graph, ane_transpose(graph, mixed, 1, 2), query->shape);
}
