// The layers that normalize.
#include <float.h>
#include <math.h>

#include "models/layers/parameters.h"

static bool accepts_epsilon(ane_graph *graph, const char *op, float epsilon) {
    if (epsilon > 0 && isfinite(epsilon)) return true;
    ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: epsilon must be positive, not %g", op, epsilon);
    return false;
}

static ane_value *filled_vector(ane_graph *graph, const char *layer, const char *role, int length,
                                float value) {
    return ane_layers_parameter(graph, layer, role, ANE_SHAPE(length), ANE_INIT_CONSTANT, value);
}

// Has each training step do running += momentum (observed - running), once for each use of the
// layer.
static void track(ane_graph *graph, ane_value *running, ane_value *observed, float momentum) {
    for (size_t i = 0; !graph->status && i < graph->name_count; i++) {
        ane_graph_name *entry = &graph->names[i];
        if (entry->value != running || entry->kind != ANE_TENSOR_PARAMETER) continue;
        ane_value *so_far = entry->next_state ? entry->next_state : running;
        ane_value *gap = ane_sub(graph, ane_reshape(graph, observed, running->shape), so_far);
        entry->next_state = ane_add(graph, so_far, ane_scale(graph, gap, momentum));
    }
}

// Gives n / (n - 1) for the n values in a channel, or 1 where there is only one. The divisor is
// written as relu(n - 2) + 1.
static ane_value *bessel_factor(ane_graph *graph, const ane_value *x) {
    int per_row = (int)ane_shape_count(x->shape) / x->shape.dims[0] / x->shape.dims[1];
    ane_value *rows = ane_sum_to(graph, ane_row_mask(graph), (ane_shape){0});
    ane_value *n = ane_scale(graph, rows, (float)per_row);
    ane_value *beyond_two = ane_relu(graph, ane_sub(graph, n, ane_scalar(graph, 2)));
    return ane_div(graph, n, ane_add(graph, beyond_two, ane_scalar(graph, 1)));
}

ane_value *ane_batch_norm_with(ane_graph *graph, const char *name, ane_value *x, float epsilon,
                               float momentum) {
    if (!accepts_epsilon(graph, "batch_norm", epsilon)) return NULL;
    if (!(momentum >= 0 && momentum <= 1))
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "batch_norm: the momentum must be from 0 to 1, not %g", momentum);
    ane_value *stats, *by_batch = ane_normalize_batch(graph, x, epsilon, &stats);
    if (!by_batch) return NULL;
    int channels = x->shape.dims[1];
    ane_value *weight = filled_vector(graph, name, "weight", channels, 1);
    ane_value *bias = filled_vector(graph, name, "bias", channels, 0);
    ane_value *mean = filled_vector(graph, name, "running_mean", channels, 0);
    ane_value *variance = filled_vector(graph, name, "running_var", channels, 1);
    track(graph, mean, ane_slice(graph, stats, 0, 0, 1), momentum);
    ane_value *unbiasing = bessel_factor(graph, x);
    track(graph, variance, ane_mul(graph, ane_slice(graph, stats, 0, 1, 1), unbiasing), momentum);

    ane_value *spread = ane_sqrt(graph, ane_add(graph, variance, ane_scalar(graph, epsilon)));
    ane_value *gain =
        ane_layers_per_channel(graph, ane_div(graph, ane_scalar(graph, 1), spread), x);
    ane_value *by_history =
        ane_mul(graph, ane_sub(graph, x, ane_layers_per_channel(graph, mean, x)), gain);
    ane_value *normal = ane_mode_select_statistics(graph, by_batch, by_history, mean, variance);
    ane_value *scaled = ane_mul(graph, normal, ane_layers_per_channel(graph, weight, x));
    return ane_add(graph, scaled, ane_layers_per_channel(graph, bias, x));
}

ane_value *ane_batch_norm(ane_graph *graph, const char *name, ane_value *x) {
    return ane_batch_norm_with(graph, name, x, ANE_NORM_EPSILON, ANE_BATCH_NORM_MOMENTUM);
}

static ane_value *last_axis_norm(ane_graph *graph, const char *name, ane_value *x, bool centered,
                                 float epsilon) {
    const char *op = centered ? "layer_norm" : "rms_norm";
    if (ane_graph_axis(graph, op, x, -1) < 0 || !accepts_epsilon(graph, op, epsilon)) return NULL;
    ane_value *normal = ane_normalize(graph, x, centered, epsilon);
    if (!normal) return NULL;
    return ane_mul(graph, normal, filled_vector(graph, name, "weight", ane_last_dim(x), 1));
}

ane_value *ane_layer_norm_with(ane_graph *graph, const char *name, ane_value *x, bool bias,
                               float epsilon) {
    ane_value *y = last_axis_norm(graph, name, x, true, epsilon);
    if (!y || !bias) return y;
    return ane_add(graph, y, filled_vector(graph, name, "bias", ane_last_dim(x), 0));
}

ane_value *ane_layer_norm(ane_graph *graph, const char *name, ane_value *x, bool bias) {
    return ane_layer_norm_with(graph, name, x, bias, ANE_NORM_EPSILON);
}

ane_value *ane_rms_norm_with(ane_graph *graph, const char *name, ane_value *x, float epsilon) {
    return last_axis_norm(graph, name, x, false, epsilon);
}

ane_value *ane_rms_norm(ane_graph *graph, const char *name, ane_value *x) {
    return ane_rms_norm_with(graph, name, x, FLT_EPSILON);
}

// The channels of a group are neighbours, so a group is one row of x seen as [batch, groups, rest].
ane_value *ane_group_norm(ane_graph *graph, const char *name, ane_value *x, int groups,
                          float epsilon) {
    if (ane_graph_axis(graph, "group_norm", x, 1) < 0 ||
        !accepts_epsilon(graph, "group_norm", epsilon))
        return NULL;
    int batch = x->shape.dims[0], channels = x->shape.dims[1];
    if (groups < 1 || channels % groups != 0)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "group_norm: %d groups do not divide the channels of %s", groups,
                              ane_shape_print(x->shape).text);
    int rest = (int)ane_shape_count(x->shape) / batch / groups;
    ane_value *rows = ane_reshape(graph, x, ANE_SHAPE(batch, groups, rest));
    ane_value *normal = ane_reshape(graph, ane_normalize(graph, rows, true, epsilon), x->shape);
    ane_value *weight = filled_vector(graph, name, "weight", channels, 1);
    ane_value *bias = filled_vector(graph, name, "bias", channels, 0);
    ane_value *scaled = ane_mul(graph, normal, ane_layers_per_channel(graph, weight, x));
    return ane_add(graph, scaled, ane_layers_per_channel(graph, bias, x));
}
