// A layer is some ops together with the parameters that they need.
#include <float.h>
#include <math.h>

#include "ane_train/base/text.h"
#include "ane_train/graph/ops.h"

static const float NORM_EPSILON = 1e-5f, BATCH_NORM_MOMENTUM = 0.1f;

// Gives the parameter LAYER.ROLE, and makes it first unless it exists.
static ane_value *layer_parameter(ane_graph *graph, const char *layer, const char *role,
                                  ane_shape shape, ane_init init, float scale) {
    if (graph->status) return NULL;
    if (!layer || !*layer) return ane_graph_fail(graph, ANE_E_ARGUMENT, "a layer's name is empty");
    char *name = ane_format("%s.%s", layer, role);
    if (!name) return ane_graph_fail_memory(graph);
    const ane_graph_name *shared = ane_graph_named(graph, name);
    ane_value *value = shared ? shared->value : ane_parameter(graph, name, shape, init, scale);
    if (value && !ane_shape_equal(value->shape, shape))
        value = ane_graph_fail_shapes(graph, name, "is shared by layers that need different shapes",
                                      value->shape, shape);
    free(name);
    return value;
}

// Weights and biases alike are uniform within 1 / sqrt(inputs to one output).
static ane_value *fan_in_parameter(ane_graph *graph, const char *layer, const char *role,
                                   ane_shape shape, double fan_in) {
    return layer_parameter(graph, layer, role, shape, ANE_INIT_UNIFORM, (float)(1 / sqrt(fan_in)));
}

static bool accepts_size(ane_graph *graph, const char *op, const char *what, int size) {
    if (size < 1)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %s must be at least 1, not %d", op, what, size);
    return size >= 1;
}

// Reshapes a vector of one value for each channel, so that it broadcasts over axis 1 of x.
static ane_value *per_channel(ane_graph *graph, ane_value *vector, const ane_value *x) {
    if (x->shape.rank == 2) return vector;
    ane_shape shape = {.rank = x->shape.rank, .dims = {1, ane_value_shape(vector).dims[0], 1, 1}};
    return ane_reshape(graph, vector, shape);
}

ane_value *ane_linear(ane_graph *graph, const char *name, ane_value *x, int outputs, bool bias) {
    if (ane_graph_axis(graph, "linear", x, -1) < 0) return NULL;
    if (!accepts_size(graph, "linear", "the outputs", outputs)) return NULL;
    ane_shape shape = x->shape;
    int inputs = ane_last_dim(x), rows = (int)ane_shape_count(shape) / inputs;
    shape.dims[shape.rank - 1] = outputs;
    // The bias is added to the matrix, where a backend can fuse it into the matmul.
    bool reshaped = shape.rank != 2;
    if (reshaped) x = ane_reshape(graph, x, ANE_SHAPE(rows, inputs));
    ane_value *weight = fan_in_parameter(graph, name, "weight", ANE_SHAPE(outputs, inputs), inputs);
    ane_value *y = ane_project(graph, "linear", x, weight, true);
    if (bias)
        y = ane_add(graph, y, fan_in_parameter(graph, name, "bias", ANE_SHAPE(outputs), inputs));
    return reshaped ? ane_reshape(graph, y, shape) : y;
}

ane_value *ane_conv(ane_graph *graph, const char *name, ane_value *x, int channels, int kernel,
                    int stride, int padding, bool bias) {
    if (ane_graph_axis(graph, "conv", x, 1) < 0) return NULL;
    if (!accepts_size(graph, "conv", "the channels", channels)) return NULL;
    if (!accepts_size(graph, "conv", "the kernel", kernel)) return NULL;
    ane_shape shape = ANE_SHAPE(channels, x->shape.dims[1], kernel, kernel);
    double fan_in = (double)x->shape.dims[1] * kernel * kernel;
    ane_value *weight = fan_in_parameter(graph, name, "weight", shape, fan_in);
    ane_value *y = ane_convolve(graph, x, weight, stride, padding);
    if (!bias) return y;
    ane_value *offsets = fan_in_parameter(graph, name, "bias", ANE_SHAPE(channels), fan_in);
    return ane_add(graph, y, per_channel(graph, offsets, x));
}

static ane_value *filled_vector(ane_graph *graph, const char *layer, const char *role, int length,
                                float value) {
    return layer_parameter(graph, layer, role, ANE_SHAPE(length), ANE_INIT_CONSTANT, value);
}

// Has each training step do running += 0.1 (observed - running), once for each use of the layer.
static void track(ane_graph *graph, ane_value *running, ane_value *observed) {
    for (size_t i = 0; !graph->status && i < graph->name_count; i++) {
        ane_graph_name *entry = &graph->names[i];
        if (entry->value != running || entry->kind != ANE_TENSOR_PARAMETER) continue;
        ane_value *so_far = entry->next_state ? entry->next_state : running;
        ane_value *gap = ane_sub(graph, ane_reshape(graph, observed, running->shape), so_far);
        entry->next_state = ane_add(graph, so_far, ane_scale(graph, gap, BATCH_NORM_MOMENTUM));
    }
}

// Gives n / (n - 1) for the n values in a channel, or 1 where there is only one. The divisor is
// written as relu(n - 2) + 1.
static ane_value *bessel_factor(ane_graph *graph, const ane_value *x) {
    int per_row = (int)ane_shape_count(x->shape) / x->shape.dims[0] / x->shape.dims[1];
    ane_value *n = ane_scale(graph, ane_sum(graph, ane_row_mask(graph)), (float)per_row);
    ane_value *beyond_two = ane_relu(graph, ane_sub(graph, n, ane_scalar(graph, 2)));
    return ane_div(graph, n, ane_add(graph, beyond_two, ane_scalar(graph, 1)));
}

ane_value *ane_batch_norm(ane_graph *graph, const char *name, ane_value *x) {
    ane_value *stats, *by_batch = ane_normalize_batch(graph, x, NORM_EPSILON, &stats);
    if (!by_batch) return NULL;
    int channels = x->shape.dims[1];
    ane_value *weight = filled_vector(graph, name, "weight", channels, 1);
    ane_value *bias = filled_vector(graph, name, "bias", channels, 0);
    ane_value *mean = filled_vector(graph, name, "running_mean", channels, 0);
    ane_value *variance = filled_vector(graph, name, "running_var", channels, 1);
    track(graph, mean, ane_slice(graph, stats, 0, 0, 1));
    ane_value *unbiasing = bessel_factor(graph, x);
    track(graph, variance, ane_mul(graph, ane_slice(graph, stats, 0, 1, 1), unbiasing));

    ane_value *spread = ane_sqrt(graph, ane_add(graph, variance, ane_scalar(graph, NORM_EPSILON)));
    ane_value *gain = per_channel(graph, ane_div(graph, ane_scalar(graph, 1), spread), x);
    ane_value *by_history = ane_mul(graph, ane_sub(graph, x, per_channel(graph, mean, x)), gain);
    ane_value *normal = ane_mode_select_statistics(graph, by_batch, by_history, mean, variance);
    ane_value *scaled = ane_mul(graph, normal, per_channel(graph, weight, x));
    return ane_add(graph, scaled, per_channel(graph, bias, x));
}

static ane_value *last_axis_norm(ane_graph *graph, const char *name, ane_value *x, bool centered,
                                 float epsilon) {
    ane_value *normal = ane_normalize(graph, x, centered, epsilon);
    if (!normal) return NULL;
    return ane_mul(graph, normal, filled_vector(graph, name, "weight", ane_last_dim(x), 1));
}

ane_value *ane_layer_norm(ane_graph *graph, const char *name, ane_value *x, bool bias) {
    ane_value *y = last_axis_norm(graph, name, x, true, NORM_EPSILON);
    if (!y || !bias) return y;
    return ane_add(graph, y, filled_vector(graph, name, "bias", ane_last_dim(x), 0));
}

ane_value *ane_rms_norm(ane_graph *graph, const char *name, ane_value *x) {
    return last_axis_norm(graph, name, x, false, FLT_EPSILON);
}

ane_value *ane_embedding(ane_graph *graph, const char *name, ane_value *indices, int width) {
    if (!ane_graph_accepts_any(graph, "embedding", indices)) return NULL;
    if (!indices->classes)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "embedding: takes indices, such as text");
    if (!accepts_size(graph, "embedding", "the width", width)) return NULL;
    ane_shape shape = ANE_SHAPE(indices->classes, width);
    return ane_lookup(graph, layer_parameter(graph, name, "weight", shape, ANE_INIT_NORMAL, 1),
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
