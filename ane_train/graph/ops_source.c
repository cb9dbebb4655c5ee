// Where values come from: inputs, parameters, constants and noise.
#include <math.h>
#include <string.h>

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

ane_value *ane_label_input(ane_graph *graph, const char *name, ane_shape shape, int classes) {
    ane_value *node = ane_index_input(graph, name, shape, classes);
    if (node) node->ignorable = true;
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

// Returns the graph's own copy of these values, or NULL if memory runs out. It keeps or frees
// `values`. Equal tensors get one copy, so a table that every layer builds is one node of a pass.
static const float *keep_values(ane_graph *graph, float *values, size_t count) {
    for (size_t i = 0; i < graph->constant_count; i++) {
        const ane_graph_constant *kept = &graph->constants[i];
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): 0 is not -0 here.
        if (kept->count != count || memcmp(kept->values, values, count * sizeof *values) != 0)
            continue;
        free(values);
        return kept->values;
    }
    if (ane_reserve(&graph->constants, &graph->constant_capacity, graph->constant_count + 1,
                    sizeof *graph->constants)) {
        free(values);
        return NULL;
    }
    graph->constants[graph->constant_count++] = (ane_graph_constant){values, count};
    return values;
}

ane_value *ane_constant_tensor_taking(ane_graph *graph, ane_shape shape, float *values) {
    const float *kept = values ? keep_values(graph, values, ane_shape_count(shape)) : NULL;
    if (!kept) return ane_graph_fail_memory(graph);
    return ane_graph_append(graph, ANE_OP_CONSTANT_TENSOR, NULL, 0, shape,
                            (ane_attributes){.values = kept});
}

ane_value *ane_constant_tensor(ane_graph *graph, ane_shape shape, const float *values) {
    if (!ane_graph_accepts_shape(graph, "constant_tensor", shape)) return NULL;
    if (!values)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "constant_tensor: the values are NULL");
    size_t count = ane_shape_count(shape);
    for (size_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return ane_graph_fail(graph, ANE_E_ARGUMENT,
                                  "constant_tensor: element %zu of %s is not finite", i,
                                  ane_shape_print(shape).text);
    float *copy = ane_alloc(count, sizeof *copy);
    if (copy) memcpy(copy, values, count * sizeof *copy);
    return ane_constant_tensor_taking(graph, shape, copy);
}

static ane_value *noise(ane_graph *graph, ane_op op, ane_shape shape) {
    if (!graph) return NULL;
    bool batched = shape.rank > 0 && shape.dims[0] == ANE_BATCH;
    if (batched) shape.dims[0] = graph->batch;
    ane_attributes stream = {.index = graph->random_count++};
    return ane_batched(ane_graph_append(graph, op, NULL, 0, shape, stream), batched ? 0 : -1);
}

ane_value *ane_uniform_noise(ane_graph *graph, ane_shape shape) {
    return noise(graph, ANE_OP_UNIFORM_NOISE, shape);
}

ane_value *ane_normal_noise(ane_graph *graph, ane_shape shape) {
    return noise(graph, ANE_OP_NORMAL_NOISE, shape);
}

ane_value *ane_row_mask(ane_graph *graph) {
    if (!graph) return NULL;
    ane_shape shape = ANE_SHAPE(graph->batch);
    return ane_batched(ane_graph_append(graph, ANE_OP_ROW_MASK, NULL, 0, shape, ANE_NO_ATTRIBUTES),
                       0);
}
