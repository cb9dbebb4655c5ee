// Sums, means and maxima. Over the batch axis, sums and means leave out a short batch's padding.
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
    ane_batched(weights, 0);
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

// Applies ROW_MAX or ARGMAX to any axis, by swapping that axis with the last one and back.
static ane_value *search_axis(ane_graph *graph, const char *name, ane_op op, ane_value *x,
                              int axis) {
    axis = ane_graph_axis(graph, name, x, axis);
    if (axis < 0) return NULL;
    int last = x->shape.rank - 1;
    if (axis != last) x = ane_transpose(graph, x, axis, last);
    if (!x) return NULL;
    ane_shape shape = x->shape;
    shape.dims[last] = 1;
    ane_value *found = ane_graph_append(graph, op, &x, 1, shape, ANE_NO_ATTRIBUTES);
    if (!found) return NULL;
    if (op == ANE_OP_ARGMAX) found->classes = ane_last_dim(x);
    if (x->batch_axis == last)
        graph->mixes_rows = name;
    else
        found->batch_axis = x->batch_axis;
    return axis == last ? found : ane_transpose(graph, found, axis, last);
}

ane_value *ane_max_axis(ane_graph *graph, ane_value *x, int axis) {
    return search_axis(graph, "max_axis", ANE_OP_ROW_MAX, x, axis);
}

ane_value *ane_argmax(ane_graph *graph, ane_value *x, int axis) {
    return search_axis(graph, "argmax", ANE_OP_ARGMAX, x, axis);
}

// 1 + sign(x - maximum) is 1 at each maximum and 0 elsewhere. The maxima share g evenly.
ane_value *ane_row_max_gradient(ane_value *node, int operand, ane_value *g) {
    ane_graph *graph = node->graph;
    ane_value *gap = ane_sub(graph, node->operands[operand], node);
    ane_value *is_maximum = ane_shift(graph, ane_sign(graph, gap), 1);
    return ane_mul(graph, is_maximum,
                   ane_div(graph, g, ane_sum_to(graph, is_maximum, node->shape)));
}

// Gives the maximum that is subtracted to keep exponentials from overflowing. It cancels out of the
// result, so it needs no gradient.
static ane_value *largest_along(ane_graph *graph, const char *name, ane_value *x, int axis) {
    return ane_stop_gradient(graph, search_axis(graph, name, ANE_OP_ROW_MAX, x, axis));
}

static ane_value *log_of_exponentials(ane_graph *graph, ane_value *x, int axis) {
    return ane_log(graph, ane_sum_axis(graph, ane_exp(graph, x), axis));
}

// This is m + log(sum(exp(x - m))), with m the maximum.
ane_value *ane_logsumexp(ane_graph *graph, ane_value *x, int axis) {
    ane_value *largest = largest_along(graph, "logsumexp", x, axis);
    return ane_add(graph, log_of_exponentials(graph, ane_sub(graph, x, largest), axis), largest);
}

// This is (x - m) - log(sum(exp(x - m))), with m the maximum.
ane_value *ane_log_softmax(ane_graph *graph, ane_value *x) {
    ane_value *shifted = ane_sub(graph, x, largest_along(graph, "log_softmax", x, -1));
    return ane_sub(graph, shifted, log_of_exponentials(graph, shifted, -1));
}
