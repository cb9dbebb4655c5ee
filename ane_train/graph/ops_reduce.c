// Sums and means. Over the batch axis they leave out a short batch's padding.
#include "ane_train/graph/ops.h"

ane_value *ane_sum_to(ane_graph *graph, ane_value *x, ane_shape shape) {
    if (x && ane_shape_equal(x->shape, shape)) return x;
    return ane_graph_append(graph, ANE_OP_SUM_TO, &x, 1, shape, ANE_NO_ATTRIBUTES);
}

ane_value *ane_sum_to_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_broadcast(node->graph, g, node->operands[operand]->shape);
}

// Shapes `weights` [batch] to broadcast along x's batch axis. If that axis has the length batch *
// n, each weight is repeated n times.
static ane_value *along_batch_axis(ane_graph *graph, ane_value *weights, const ane_value *x) {
    int length = x->shape.dims[x->batch_axis];
    weights = ane_reshape(graph, weights, ANE_SHAPE(graph->batch, 1));
    weights = ane_broadcast(graph, weights, ANE_SHAPE(graph->batch, length / graph->batch));
    ane_shape shape = {.rank = x->shape.rank - x->batch_axis, .dims = {length, 1, 1, 1}};
    return ane_reshape(graph, weights, shape);
}

// Sums or averages x down to `shape`. Over the batch axis, each row is first multiplied by a weight
// that is 0 for padding. For a mean, the other weights are 1 / (the count of real terms).
static ane_value *reduce(ane_graph *graph, ane_value *x, ane_shape shape, bool over_batch,
                         bool mean) {
    float terms = (float)ane_shape_count(x->shape) / (float)ane_shape_count(shape);
    if (!over_batch) {
        ane_value *sum = ane_batched(ane_sum_to(graph, x, shape), x->batch_axis);
        return mean ? ane_scale(graph, sum, 1 / terms) : sum;
    }
    ane_value *weights = ane_row_mask(graph);
    if (mean) {
        ane_value *rows = ane_sum_to(graph, weights, (ane_shape){0});
        weights = ane_div(graph, weights, ane_scale(graph, rows, terms / (float)graph->batch));
    }
    ane_value *weighted = ane_mul(graph, x, along_batch_axis(graph, weights, x));
    return ane_batched(ane_sum_to(graph, weighted, shape), -1);
}

ane_value *ane_sum(ane_graph *graph, ane_value *x) {
    if (!ane_graph_accepts(graph, "sum", x)) return NULL;
    return reduce(graph, x, (ane_shape){0}, x->batch_axis >= 0, false);
}

ane_value *ane_mean(ane_graph *graph, ane_value *x) {
    if (!ane_graph_accepts(graph, "mean", x)) return NULL;
    graph->longest_mean = ANE_MAX(graph->longest_mean, ane_shape_count(x->shape));
    return reduce(graph, x, (ane_shape){0}, x->batch_axis >= 0, true);
}

static ane_value *reduce_axis(ane_graph *graph, const char *op, ane_value *x, int axis, bool mean) {
    axis = ane_graph_axis(graph, op, x, axis);
    if (axis < 0) return NULL;
    ane_shape shape = x->shape;
    shape.dims[axis] = 1;
    return reduce(graph, x, shape, axis == x->batch_axis, mean);
}

ane_value *ane_sum_axis(ane_graph *graph, ane_value *x, int axis) {
    return reduce_axis(graph, "sum_axis", x, axis, false);
}

ane_value *ane_mean_axis(ane_graph *graph, ane_value *x, int axis) {
    return reduce_axis(graph, "mean_axis", x, axis, true);
}
