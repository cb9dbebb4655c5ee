// Ops on images: convolutions, pools and upsampling.
#include "ane_train/base/config.h"
#include "ane_train/graph/ops.h"

bool ane_graph_accepts_images(ane_graph *graph, const char *op, const ane_value *x) {
    if (!ane_graph_accepts(graph, op, x)) return false;
    if (x->shape.rank != 4)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: takes [batch, channels, height, width], not %s",
                       op, ane_shape_print(x->shape).text);
    return x->shape.rank == 4;
}

// Computes the shape that sliding `window` over x gives, in which each side is (side + 2 * padding
// - kernel) / stride + 1. On failure it records the reason and returns false.
static bool slide(ane_graph *graph, const char *op, const ane_value *x, ane_attributes window,
                  ane_shape *out) {
    int kernel[2] = {window.kernel_height, window.kernel_width};
    *out = x->shape;
    if (!ane_graph_accepts_images(graph, op, x)) return false;
    if (kernel[0] < 1 || window.stride < 1 || window.padding < 0 ||
        window.padding > ANE_MAX_PADDING)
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

// A transposed convolution is the op CONV_GRAD_INPUT, so its own gradients are the other two ops.
ane_value *ane_transposed_conv_gradient(ane_value *node, int operand, ane_value *g) {
    ane_value *x = node->operands[0], *weight = node->operands[1];
    if (operand == 0)
        return ane_graph_append(node->graph, ANE_OP_CONV, ANE_OPERANDS(g, weight), x->shape,
                                node->attributes);
    return ane_graph_append(node->graph, ANE_OP_CONV_GRAD_WEIGHT, ANE_OPERANDS(g, x), weight->shape,
                            node->attributes);
}

void ane_conv_options_init(ane_conv_options *options, size_t size) {
    static const ane_conv_options defaults = {.stride = 1, .groups = 1};
    ane_sized_init(options, size, &defaults, sizeof defaults);
}

// Each side of the result is (side - 1) * stride - 2 * padding + kernel + output_padding.
static ane_value *convolve_transposed(ane_graph *graph, ane_value *x, ane_value *weight, int stride,
                                      int padding, const int output_padding[2]) {
    if (!x || !weight) return NULL;
    ane_shape shape = x->shape;
    const int *dims = weight->shape.dims;
    shape.dims[1] = dims[1];
    for (int i = 2; i < 4; i++) {
        int64_t side = (int64_t)(shape.dims[i] - 1) * stride + dims[i] + output_padding[i - 2];
        shape.dims[i] = (int)ANE_MIN(side - 2 * (int64_t)padding, INT32_MAX);
    }
    if (!ane_graph_accepts_shape(graph, "transposed conv", shape)) return NULL;
    if (x->batch_axis > 0 || weight->batch_axis >= 0) graph->mixes_rows = "conv";
    ane_attributes window = {
        .kernel_height = dims[2], .kernel_width = dims[3], .stride = stride, .padding = padding};
    return append_window(graph, ANE_OP_CONV_GRAD_INPUT, ANE_OPERANDS(x, weight), shape, window);
}

// Expands a weight [a, b, height, width] to [a, groups * b, height, width], with zeros between
// channels of different groups. One plain convolution then does the work of all the groups.
static ane_value *ungroup(ane_graph *graph, ane_value *weight, int groups) {
    if (!weight || groups == 1) return weight;
    const int *dims = weight->shape.dims;
    ane_shape mask_shape = ANE_SHAPE(dims[0], groups, 1);
    if (!ane_graph_accepts_shape(graph, "conv", mask_shape)) return NULL;
    float *own_group = ane_alloc(ane_shape_count(mask_shape), sizeof *own_group);
    for (int i = 0; own_group && i < dims[0]; i++)
        own_group[i * groups + i / (dims[0] / groups)] = 1;
    ane_value *mask = ane_constant_tensor_taking(graph, mask_shape, own_group);
    ane_value *filters =
        ane_reshape(graph, weight, ANE_SHAPE(dims[0], 1, dims[1] * dims[2] * dims[3]));
    filters = ane_mul(graph, filters, mask);
    if (!filters) return NULL;
    return ane_reshape(graph, filters, ANE_SHAPE(dims[0], groups * dims[1], dims[2], dims[3]));
}

// Reshapes [a, b, length] to [a, b, 1, length].
static ane_value *as_one_row(ane_graph *graph, ane_value *x) {
    if (!x) return NULL;
    return ane_reshape(graph, x,
                       ANE_SHAPE(x->shape.dims[0], x->shape.dims[1], 1, x->shape.dims[2]));
}

// Convolves images of one row. A window's padding would add rows too, so here it is a separate op.
static ane_value *convolve_1d(ane_graph *graph, ane_value *x, ane_value *weight,
                              const ane_conv_options *options) {
    int padding = options->padding;
    ane_value *y, *filters = ungroup(graph, as_one_row(graph, weight), options->groups);
    if (options->transposed) {
        y = convolve_transposed(graph, as_one_row(graph, x), filters, options->stride, 0,
                                (int[]){0, options->output_padding});
        if (y && ane_last_dim(y) <= 2 * padding)
            return ane_graph_fail_shapes(graph, "conv", "the padding leaves nothing of the result",
                                         x->shape, weight->shape);
        if (y) y = ane_slice(graph, y, 3, padding, ane_last_dim(y) - 2 * padding);
    } else {
        if (ane_last_dim(weight) > ane_last_dim(x) + 2 * padding)
            return ane_graph_fail_shapes(graph, "conv",
                                         "the kernel is longer than the padded input", x->shape,
                                         weight->shape);
        ane_value *padded = as_one_row(graph, ane_pad(graph, x, 2, padding, padding));
        y = ane_convolve(graph, padded, filters, options->stride, 0);
    }
    if (!y) return NULL;
    return ane_reshape(graph, y, ANE_SHAPE(y->shape.dims[0], y->shape.dims[1], y->shape.dims[3]));
}

static bool accepts_convolution(ane_graph *graph, ane_shape x, ane_shape weight,
                                const ane_conv_options *options) {
    int groups = options->groups, most_output_padding = options->transposed ? options->stride : 1;
    if (options->stride < 1 || options->padding < 0 || options->padding > ANE_MAX_PADDING ||
        options->output_padding < 0 || options->output_padding >= most_output_padding)
        ane_graph_fail(graph, ANE_E_ARGUMENT,
                       "conv: stride %d, padding %d or output padding %d is out of range",
                       options->stride, options->padding, options->output_padding);
    else if (x.rank < 3 || weight.rank != x.rank)
        ane_graph_fail_shapes(graph, "conv", "x and the weight must both have 3 or 4 axes", x,
                              weight);
    else if (groups < 1 || x.dims[1] % groups != 0 || weight.dims[0] % groups != 0)
        ane_graph_fail(graph, ANE_E_ARGUMENT,
                       "conv: %d groups do not divide the channels of %s and %s", groups,
                       ane_shape_print(x).text, ane_shape_print(weight).text);
    else if (options->transposed ? weight.dims[0] != x.dims[1]
                                 : weight.dims[1] != x.dims[1] / groups)
        ane_graph_fail_shapes(graph, "conv", "the weight does not fit the channels", x, weight);
    return !graph->status;
}

ane_value *ane_convolve_with(ane_graph *graph, ane_value *x, ane_value *weight,
                             const ane_conv_options *options) {
    ane_conv_options chosen = ane_conv_options_default();
    if (!ane_graph_read_options(graph, options, &chosen, sizeof chosen, "ane_conv_options") ||
        !ane_graph_accepts(graph, "conv", x) || !ane_graph_accepts(graph, "conv", weight) ||
        !accepts_convolution(graph, x->shape, weight->shape, &chosen))
        return NULL;
    if (x->shape.rank == 3) return convolve_1d(graph, x, weight, &chosen);
    weight = ungroup(graph, weight, chosen.groups);
    if (!chosen.transposed) return ane_convolve(graph, x, weight, chosen.stride, chosen.padding);
    return convolve_transposed(graph, x, weight, chosen.stride, chosen.padding,
                               (int[]){chosen.output_padding, chosen.output_padding});
}

static ane_value *pool(ane_graph *graph, ane_op op, ane_value *x, int kernel, int stride,
                       int padding) {
    if (!ane_graph_accepts(graph, ane_op_name(op), x)) return NULL;
    ane_attributes window = {
        .kernel_height = kernel, .kernel_width = kernel, .stride = stride, .padding = padding};
    ane_shape shape;
    if (!slide(graph, ane_op_name(op), x, window, &shape)) return NULL;
    if (padding > kernel / 2)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: padding %d is over half of the kernel %d",
                              ane_op_name(op), padding, kernel);
    return append_window(graph, op, &x, 1, shape, window);
}

ane_value *ane_max_pool(ane_graph *graph, ane_value *x, int kernel, int stride) {
    return pool(graph, ANE_OP_MAX_POOL, x, kernel, stride, 0);
}

ane_value *ane_max_pool_padded(ane_graph *graph, ane_value *x, int kernel, int stride,
                               int padding) {
    return pool(graph, ANE_OP_MAX_POOL, x, kernel, stride, padding);
}

ane_value *ane_max_pool_gradient(ane_value *node, int operand, ane_value *g) {
    ane_value *x = node->operands[operand];
    return ane_graph_append(node->graph, ANE_OP_MAX_POOL_GRAD, ANE_OPERANDS(x, g), x->shape,
                            node->attributes);
}

ane_value *ane_avg_pool(ane_graph *graph, ane_value *x, int kernel, int stride) {
    return pool(graph, ANE_OP_AVG_POOL, x, kernel, stride, 0);
}

ane_value *ane_avg_pool_padded(ane_graph *graph, ane_value *x, int kernel, int stride,
                               int padding) {
    return pool(graph, ANE_OP_AVG_POOL, x, kernel, stride, padding);
}

ane_value *ane_avg_pool_gradient(ane_value *node, int operand, ane_value *g) {
    return ane_graph_append(node->graph, ANE_OP_AVG_POOL_GRAD, &g, 1,
                            node->operands[operand]->shape, node->attributes);
}

// Applies a reduction along an axis to all the pixels of each channel.
static ane_value *global_pool(ane_graph *graph, const char *op, ane_value *x,
                              ane_value *(*reduce)(ane_graph *, ane_value *, int)) {
    if (!ane_graph_accepts_images(graph, op, x)) return NULL;
    const int *dims = x->shape.dims;
    ane_value *pixels = ane_reshape(graph, x, ANE_SHAPE(dims[0], dims[1], dims[2] * dims[3]));
    return ane_reshape(graph, reduce(graph, pixels, 2), ANE_SHAPE(dims[0], dims[1], 1, 1));
}

ane_value *ane_global_max_pool(ane_graph *graph, ane_value *x) {
    return global_pool(graph, "global_max_pool", x, ane_max_axis);
}

ane_value *ane_global_avg_pool(ane_graph *graph, ane_value *x) {
    return global_pool(graph, "global_avg_pool", x, ane_mean_axis);
}

// Repeats x along `axis`, which has length 1.
static ane_value *repeat(ane_graph *graph, ane_value *x, int axis, int count) {
    if (!x) return NULL;
    ane_shape shape = x->shape;
    shape.dims[axis] = count;
    return ane_batched(ane_broadcast(graph, x, shape), x->batch_axis);
}

// Repeats each pixel within its row, and then each of the longer rows.
ane_value *ane_upsample(ane_graph *graph, ane_value *x, int factor) {
    if (!ane_graph_accepts_images(graph, "upsample", x)) return NULL;
    const int *dims = x->shape.dims;
    if (factor < 1 || (int64_t)ANE_MAX(dims[2], dims[3]) * factor > INT32_MAX)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "upsample: cannot enlarge %s by %d",
                              ane_shape_print(x->shape).text, factor);
    ane_shape shape = ANE_SHAPE(dims[0], dims[1], dims[2] * factor, dims[3] * factor);
    if (!ane_graph_accepts_shape(graph, "upsample", shape)) return NULL;
    int rows = dims[1] * dims[2];
    x = repeat(graph, ane_reshape(graph, x, ANE_SHAPE(dims[0], rows, dims[3], 1)), 3, factor);
    x = repeat(graph, ane_reshape(graph, x, ANE_SHAPE(dims[0], rows, 1, shape.dims[3])), 2, factor);
    return ane_reshape(graph, x, shape);
}
