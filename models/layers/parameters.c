#include "models/layers/parameters.h"

#include <math.h>

#include "ane_train/base/text.h"

ane_value *ane_layers_parameter(ane_graph *graph, const char *layer, const char *role,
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

ane_value *ane_layers_fan_in_parameter(ane_graph *graph, const char *layer, const char *role,
                                       ane_shape shape, double fan_in) {
    return ane_layers_parameter(graph, layer, role, shape, ANE_INIT_UNIFORM,
                                (float)(1 / sqrt(fan_in)));
}

bool ane_layers_accepts_size(ane_graph *graph, const char *op, const char *what, int size) {
    if (size < 1)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %s must be at least 1, not %d", op, what, size);
    return size >= 1;
}

ane_value *ane_layers_per_channel(ane_graph *graph, ane_value *vector, const ane_value *x) {
    if (x->shape.rank == 2) return vector;
    ane_shape shape = {.rank = x->shape.rank, .dims = {1, ane_value_shape(vector).dims[0], 1, 1}};
    return ane_reshape(graph, vector, shape);
}
