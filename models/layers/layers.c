// A layer is some ops together with the parameters that they need.
#include "ane_train/base/text.h"
#include "models/layers/parameters.h"

ane_value *ane_linear(ane_graph *graph, const char *name, ane_value *x, int outputs, bool bias) {
    if (ane_graph_axis(graph, "linear", x, -1) < 0) return NULL;
    if (!ane_layers_accepts_size(graph, "linear", "the outputs", outputs)) return NULL;
    ane_shape shape = x->shape;
    int inputs = ane_last_dim(x), rows = (int)ane_shape_count(shape) / inputs;
    shape.dims[shape.rank - 1] = outputs;
    // The bias is added to the matrix, where a backend can fuse it into the matmul.
    bool reshaped = shape.rank != 2;
    if (reshaped) x = ane_reshape(graph, x, ANE_SHAPE(rows, inputs));
    ane_value *weight =
        ane_layers_fan_in_parameter(graph, name, "weight", ANE_SHAPE(outputs, inputs), inputs);
    ane_value *y = ane_project(graph, "linear", x, weight, true);
    if (bias)
        y = ane_add(graph, y,
                    ane_layers_fan_in_parameter(graph, name, "bias", ANE_SHAPE(outputs), inputs));
    if (y && graph->after_linear)
        y = graph->after_linear(graph->after_linear_context, graph, name, x, y);
    return reshaped ? ane_reshape(graph, y, shape) : y;
}

ane_value *ane_conv_with(ane_graph *graph, const char *name, ane_value *x, int channels, int kernel,
                         bool bias, const ane_conv_options *options) {
    ane_conv_options chosen = ane_conv_options_default();
    if (!ane_graph_read_options(graph, options, &chosen, sizeof chosen, "ane_conv_options") ||
        ane_graph_axis(graph, "conv", x, 2) < 0 ||
        !ane_layers_accepts_size(graph, "conv", "the channels", channels) ||
        !ane_layers_accepts_size(graph, "conv", "the kernel", kernel))
        return NULL;
    int inputs = x->shape.dims[1], groups = chosen.groups;
    if (groups < 1 || inputs % groups != 0 || channels % groups != 0)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "conv: %d groups do not divide the channels of %s and %d outputs",
                              groups, ane_shape_print(x->shape).text, channels);
    int height = x->shape.rank == 4 ? kernel : 0;  // ANE_SHAPE() drops a last dimension of 0.
    ane_shape shape = chosen.transposed ? ANE_SHAPE(inputs, channels / groups, kernel, height)
                                        : ANE_SHAPE(channels, inputs / groups, kernel, height);
    double fan_in = (double)shape.dims[1] * kernel * ANE_MAX(height, 1);
    ane_value *weight = ane_layers_fan_in_parameter(graph, name, "weight", shape, fan_in);
    ane_value *y = ane_convolve_with(graph, x, weight, &chosen);
    if (!bias) return y;
    ane_value *offsets =
        ane_layers_fan_in_parameter(graph, name, "bias", ANE_SHAPE(channels), fan_in);
    return ane_add(graph, y, ane_layers_per_channel(graph, offsets, x));
}

ane_value *ane_conv(ane_graph *graph, const char *name, ane_value *x, int channels, int kernel,
                    int stride, int padding, bool bias) {
    if (!ane_graph_accepts_images(graph, "conv", x)) return NULL;
    ane_conv_options options = ane_conv_options_default();
    options.stride = stride;
    options.padding = padding;
    return ane_conv_with(graph, name, x, channels, kernel, bias, &options);
}

ane_value *ane_embedding(ane_graph *graph, const char *name, ane_value *indices, int width) {
    if (!ane_graph_accepts_any(graph, "embedding", indices)) return NULL;
    if (!indices->classes)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "embedding: takes indices, such as text");
    if (!ane_layers_accepts_size(graph, "embedding", "the width", width)) return NULL;
    ane_shape shape = ANE_SHAPE(indices->classes, width);
    return ane_lookup(graph, ane_layers_parameter(graph, name, "weight", shape, ANE_INIT_NORMAL, 1),
                      indices);
}

static ane_value *sublayer(ane_graph *graph, const char *layer, const char *role, ane_value *x,
                           int outputs, bool bias) {
    char *name = ane_format("%s.%s", layer ? layer : "", role);
    ane_value *y = name ? ane_linear(graph, name, x, outputs, bias) : ane_graph_fail_memory(graph);
    free(name);
    return y;
}

ane_value *ane_attention(ane_graph *graph, const char *name, ane_value *x, int heads, bool bias) {
    if (!ane_graph_accepts(graph, "attention", x)) return NULL;
    int width = ane_last_dim(x);
    if (x->shape.rank != 3 || width > INT32_MAX / 3)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "attention: takes [batch, time, width], not %s",
                              ane_shape_print(x->shape).text);
    ane_value *qkv = sublayer(graph, name, "qkv", x, 3 * width, bias);
    ane_value *query = ane_slice(graph, qkv, 2, 0, width);
    ane_value *key = ane_slice(graph, qkv, 2, width, width);
    ane_value *value = ane_slice(graph, qkv, 2, 2 * width, width);
    return sublayer(graph, name, "proj", ane_attend(graph, query, key, value, heads, true), width,
                    bias);
}
