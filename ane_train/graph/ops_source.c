// Where values come from: inputs, parameters and constants.
#include <math.h>

#include "ane_train/graph/ops.h"

enum { MAX_CLASSES = 1 << 24 };  // Indices are held as floats, which are exact up to here.

ane_value *ane_input(ane_graph *graph, const char *name, ane_shape shape) {
    if (!graph) return NULL;
    bool batched = shape.rank > 0 && shape.dims[0] == ANE_BATCH;
    if (batched) shape.dims[0] = graph->batch;
    if (!ane_graph_accepts_shape(graph, name ? name : "input", shape)) return NULL;
    ane_attributes feed = {.index = graph->input_count++};
    ane_value *node = ane_graph_append(graph, ANE_OP_INPUT, NULL, 0, shape, feed);
    ane_graph_name entry = {.value = ane_batched(node, batched ? 0 : -1), .kind = ANE_TENSOR_INPUT};
    return ane_graph_add_name(graph, name, entry);
}

ane_value *ane_index_input(ane_graph *graph, const char *name, ane_shape shape, int classes) {
    if (classes < 1 || classes > MAX_CLASSES)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "index_input: %d classes is not from 1 to %d",
                              classes, MAX_CLASSES);
    ane_value *node = ane_input(graph, name, shape);
    if (node) node->classes = classes;
    return node;
}

ane_value *ane_parameter(ane_graph *graph, const char *name, ane_shape shape, ane_init init,
                         float scale) {
    const char *what = name ? name : "parameter";
    if (!ane_graph_accepts_shape(graph, what, shape)) return NULL;
    bool known = init == ANE_INIT_CONSTANT || init == ANE_INIT_UNIFORM || init == ANE_INIT_NORMAL;
    if (!known || !isfinite(scale))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: needs an ane_init and a finite scale",
                              what);
    ane_attributes attributes = {.index = graph->parameter_count++};
    ane_graph_name entry = {
        .value = ane_graph_append(graph, ANE_OP_PARAMETER, NULL, 0, shape, attributes),
        .kind = ANE_TENSOR_PARAMETER,
        .init = init,
        .init_scale = scale};
    return ane_graph_add_name(graph, name, entry);
}

ane_value *ane_constant(ane_graph *graph, ane_shape shape, float value) {
    return ane_graph_append(graph, ANE_OP_CONSTANT, NULL, 0, shape,
                            (ane_attributes){.scalar = value});
}

ane_value *ane_scalar(ane_graph *graph, float value) {
    if (!isfinite(value)) return ane_graph_fail(graph, ANE_E_ARGUMENT, "scalar: is not finite");
    return ane_constant(graph, (ane_shape){0}, value);
}

ane_value *ane_row_mask(ane_graph *graph) {
    if (!graph) return NULL;
    return ane_graph_append(graph, ANE_OP_ROW_MASK, NULL, 0, ANE_SHAPE(graph->batch),
                            ANE_NO_ATTRIBUTES);
}
