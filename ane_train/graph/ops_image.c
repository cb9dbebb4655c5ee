// Ops that slide a window over images.
#include "ane_train/graph/ops.h"

enum { MAX_PADDING = 1 << 12 };

// Computes the shape that sliding `window` over x gives, in which each side is (side + 2 * padding
// - kernel) / stride + 1. On failure it records the reason and returns false.
static bool slide(ane_graph *graph, const char *op, const ane_value *x, ane_attributes window,
                  ane_shape *out) {
    int kernel[2] = {window.kernel_height, window.kernel_width};
    *out = x->shape;
    if (x->shape.rank != 4)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: takes [batch, channels, height, width], not %s",
                       op, ane_shape_print(x->shape).text);
    if (kernel[0] < 1 || window.stride < 1 || window.padding < 0 || window.padding > MAX_PADDING)
        ane_graph_fail(graph, ANE_E_ARGUMENT,
                       "%s: kernel %d, stride %d or padding %d is out of range", op, kernel[0],
                       window.stride, window.padding);
    for (int i = 0; i < 2 && !graph->status; i++) {
        int room = x->shape.dims[2 + i] + 2 * window.padding - kernel[i];
        if (room < 0)
            ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: a window of %d by %d does not fit in %s", op,
                           kernel[0], kernel[1], ane_shape_print(x->shape).text);
        out->dims[2 + i] = room / window.stride + 1;
    }
    if (x->batch_axis > 0) graph->mixes_rows = op;
    return !graph->status;
}

static ane_value *append_window(ane_graph *graph, ane_op op, ane_value *const *operands, int count,
                                ane_shape shape, ane_attributes window) {
    return ane_batched(ane_graph_append(graph, op, operands, count, shape, window),
                       operands[0]->batch_axis == 0 ? 0 : -1);
}

ane_value *ane_convolve(ane_graph *graph, ane_value *x, ane_value *weight, int stride,
                        int padding) {
    if (!ane_graph_accepts(graph, "conv", x) || !ane_graph_accepts(graph, "conv", weight))
        return NULL;
    const int *dims = weight->shape.dims;
    if (weight->shape.rank != 4 || (x->shape.rank == 4 && dims[1] != x->shape.dims[1]))
        return ane_graph_fail_shapes(graph, "conv",
                                     "the weight must be [out, channels, height, width]", x->shape,
                                     weight->shape);
    ane_attributes window = {
        .kernel_height = dims[2], .kernel_width = dims[3], .stride = stride, .padding = padding};
    ane_shape shape;
    if (!slide(graph, "conv", x, window, &shape)) return NULL;
    shape.dims[1] = dims[0];
    if (weight->batch_axis >= 0) graph->mixes_rows = "conv";
    return append_window(graph, ANE_OP_CONV, ANE_OPERANDS(x, weight), shape, window);
}

ane_value *ane_conv_gradient(ane_value *node, int operand, ane_value *g) {
    ane_value *x = node->operands[0], *weight = node->operands[1];
    if (operand == 0)
        return ane_graph_append(node->graph, ANE_OP_CONV_GRAD_INPUT, ANE_OPERANDS(g, weight),
                                x->shape, node->attributes);
    return ane_graph_append(node->graph, ANE_OP_CONV_GRAD_WEIGHT, ANE_OPERANDS(x, g), weight->shape,
                            node->attributes);
}

static ane_value *pool(ane_graph *graph, ane_op op, ane_value *x, int kernel, int stride) {
    if (!ane_graph_accepts(graph, ane_op_name(op), x)) return NULL;
    ane_attributes window = {.kernel_height = kernel, .kernel_width = kernel, .stride = stride};
    ane_shape shape;
    if (!slide(graph, ane_op_name(op), x, window, &shape)) return NULL;
    return append_window(graph, op, &x, 1, shape, window);
}

ane_value *ane_max_pool(ane_graph *graph, ane_value *x, int kernel, int stride) {
    return pool(graph, ANE_OP_MAX_POOL, x, kernel, stride);
}

ane_value *ane_max_pool_gradient(ane_value *node, int operand, ane_value *g) {
    ane_value *x = node->operands[operand];
    return ane_graph_append(node->graph, ANE_OP_MAX_POOL_GRAD, ANE_OPERANDS(x, g), x->shape,
                            node->attributes);
}

ane_value *ane_avg_pool(ane_graph *graph, ane_value *x, int kernel, int stride) {
    return pool(graph, ANE_OP_AVG_POOL, x, kernel, stride);
}

ane_value *ane_avg_pool_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_graph_append(node->graph, ANE_OP_AVG_POOL_GRAD, &g, 1,
                            node->operands[operand]->shape, node->attributes);
}
