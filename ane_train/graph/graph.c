// The graph as a container: nodes, names and the first failure.
#include "ane_train/graph/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/base/memory.h"
#include "ane_train/graph/ops.h"

enum { MAX_BATCH = 1 << 20, MAX_ELEMENTS = 1 << 30 };

ane_status ane_graph_create(int batch, ane_graph **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    if (batch < 1 || batch > MAX_BATCH)
        return ane_fail(ANE_E_ARGUMENT, "batch must be from 1 to %d, not %d", MAX_BATCH, batch);
    *out = ane_alloc(1, sizeof **out);
    if (!*out) return ANE_E_MEMORY;
    (*out)->batch = batch;
    return ANE_OK;
}

void ane_graph_free(ane_graph *graph) {
    if (!graph) return;
    for (size_t i = 0; i < graph->node_count; i++) free(graph->nodes[i]);
    for (size_t i = 0; i < graph->name_count; i++) free(graph->names[i].name);
    for (size_t i = 0; i < graph->constant_count; i++) free(graph->constants[i].values);
    free(graph->constants);
    free(graph->nodes);
    free(graph->names);
    free(graph);
}

ane_status ane_graph_status(const ane_graph *graph) {
    ANE_REQUIRE(graph);
    return graph->status ? ane_fail(graph->status, "%s", graph->error) : ANE_OK;
}

ane_value *ane_graph_fail(ane_graph *graph, ane_status status, const char *format, ...) {
    if (!graph || graph->status) return NULL;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(graph->error, sizeof graph->error, format, arguments);
    va_end(arguments);
    graph->status = ane_fail(status, "%s", graph->error);
    return NULL;
}

ane_value *ane_graph_fail_memory(ane_graph *graph) {
    return ane_graph_fail(graph, ANE_E_MEMORY, "out of memory");
}

bool ane_graph_accepts_any(ane_graph *graph, const char *op, const ane_value *x) {
    if (!graph || graph->status) return false;
    if (x && x->graph == graph) return true;
    ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: an operand %s", op,
                   x ? "belongs to another graph" : "is NULL");
    return false;
}

bool ane_graph_accepts(ane_graph *graph, const char *op, const ane_value *x) {
    if (!ane_graph_accepts_any(graph, op, x)) return false;
    if (x->classes) ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: takes numbers, not indices", op);
    return !x->classes;
}

bool ane_graph_accepts_shape(ane_graph *graph, const char *what, ane_shape shape) {
    if (!graph || graph->status) return false;
    size_t count = ane_shape_count(shape);
    if (shape.rank < 0 || shape.rank > ANE_MAX_RANK)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: rank %d is not from 0 to %d", what, shape.rank,
                       ANE_MAX_RANK);
    else if (count == 0)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: every dimension of %s must be positive", what,
                       ane_shape_print(shape).text);
    else if (count > MAX_ELEMENTS)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %s is over the limit of %d elements", what,
                       ane_shape_print(shape).text, MAX_ELEMENTS);
    return !graph->status;
}

ane_value *ane_graph_fail_shapes(ane_graph *graph, const char *op, const char *reason, ane_shape a,
                                 ane_shape b) {
    return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %s: %s and %s", op, reason,
                          ane_shape_print(a).text, ane_shape_print(b).text);
}

bool ane_graph_read_options(ane_graph *graph, const void *given, void *full, size_t size,
                            const char *type) {
    if (!graph || graph->status) return false;
    ane_status status = ane_sized_read(given, full, size, type);
    if (status) ane_graph_fail(graph, status, "%s", ane_last_error());
    return !status;
}

int ane_graph_axis(ane_graph *graph, const char *op, const ane_value *x, int axis) {
    return ane_graph_accepts(graph, op, x) ? ane_graph_axis_any(graph, op, x, axis) : -1;
}

int ane_graph_axis_any(ane_graph *graph, const char *op, const ane_value *x, int axis) {
    if (!ane_graph_accepts_any(graph, op, x)) return -1;
    int rank = x->shape.rank;
    if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
    ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %s has no axis %d", op,
                   ane_shape_print(x->shape).text, axis);
    return -1;
}

ane_value *ane_graph_append(ane_graph *graph, ane_op op, ane_value *const *operands, int count,
                            ane_shape shape, ane_attributes attributes) {
    if (!ane_op_name(op))
        return ane_graph_fail(graph, ANE_E_UNAVAILABLE, "op %d has no row in the table of ops", op);
    for (int i = 0; i < count; i++)
        if (!ane_graph_accepts_any(graph, ane_op_name(op), operands[i])) return NULL;
    if (!ane_graph_accepts_shape(graph, ane_op_name(op), shape)) return NULL;
    if (ane_reserve(&graph->nodes, &graph->node_capacity, graph->node_count + 1,
                    sizeof *graph->nodes))
        return ane_graph_fail_memory(graph);
    ane_value *node = ane_alloc(1, sizeof *node);
    if (!node) return ane_graph_fail_memory(graph);
    *node = (ane_value){.graph = graph,
                        .id = (int)graph->node_count,
                        .op = op,
                        .operand_count = count,
                        .attributes = attributes,
                        .shape.rank = shape.rank,
                        .block = graph->block,
                        .batch_axis = -1};
    for (int i = 0; i < shape.rank; i++) node->shape.dims[i] = shape.dims[i];
    for (int i = 0; i < count; i++) node->operands[i] = operands[i];
    return graph->nodes[graph->node_count++] = node;
}

ane_value *ane_graph_copy_node(ane_graph *graph, const ane_value *node,
                               ane_value *const *operands) {
    ane_value *copy = ane_graph_append(graph, node->op, operands, node->operand_count, node->shape,
                                       node->attributes);
    if (copy) copy->block = node->block;
    return ane_batched(ane_with_elements_of(copy, node), node->batch_axis);
}

void ane_graph_begin_block(ane_graph *graph) {
    if (graph) graph->block = ++graph->block_count;
}

void ane_graph_end_block(ane_graph *graph) {
    if (graph) graph->block = 0;
}

ane_shape ane_value_shape(const ane_value *value) {
    return value ? value->shape : (ane_shape){0};
}

void ane_graph_set_loss(ane_graph *graph, ane_value *loss) {
    if (graph) graph->edits++;
    if (!ane_graph_accepts(graph, "set_loss", loss)) return;
    if (ane_shape_count(loss->shape) == 1)
        graph->loss = loss;
    else
        ane_graph_fail(graph, ANE_E_ARGUMENT,
                       "set_loss: the loss must be one number, not %s: take its mean",
                       ane_shape_print(loss->shape).text);
}

ane_graph_name *ane_graph_named(const ane_graph *graph, const char *name) {
    for (size_t i = 0; name && i < graph->name_count; i++)
        if (strcmp(graph->names[i].name, name) == 0) return &graph->names[i];
    return NULL;
}

ane_value *ane_graph_add_name(ane_graph *graph, const char *name, ane_graph_name entry) {
    if (!ane_graph_accepts_any(graph, "name", entry.value)) return NULL;
    if (!name || !*name) return ane_graph_fail(graph, ANE_E_ARGUMENT, "a tensor's name is empty");
    if (ane_graph_named(graph, name))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "two tensors are named \"%s\"", name);
    if (ane_reserve(&graph->names, &graph->name_capacity, graph->name_count + 1, sizeof entry))
        return ane_graph_fail_memory(graph);
    entry.name = ane_strdup(name);
    if (!entry.name) return ane_graph_fail_memory(graph);
    graph->names[graph->name_count++] = entry;
    return entry.value;
}

ane_value *ane_name(ane_graph *graph, const char *name, ane_value *x) {
    return ane_graph_add_name(graph, name,
                              (ane_graph_name){.value = x, .kind = ANE_TENSOR_ACTIVATION});
}

ane_value *ane_output(ane_graph *graph, const char *name, ane_value *x) {
    ane_graph_name entry = {.value = x, .kind = ANE_TENSOR_ACTIVATION, .output = true};
    return ane_graph_add_name(graph, name, entry);
}

ane_value *ane_graph_find(ane_graph *graph, const char *name) {
    if (!graph || graph->status) return NULL;
    const ane_graph_name *entry = ane_graph_named(graph, name);
    if (entry) return entry->value;
    return ane_graph_fail(graph, ANE_E_ARGUMENT, "no tensor is named \"%s\"", name ? name : "");
}

static void set_frozen(ane_graph *graph, const char *op, const char *name, bool frozen) {
    if (graph) graph->edits++;
    if (!graph || graph->status) return;
    if (!name) name = "";
    size_t length = strlen(name), matches = 0;
    for (size_t i = 0; i < graph->name_count; i++) {
        ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_PARAMETER || strncmp(entry->name, name, length) != 0)
            continue;
        if (entry->name[length] != '\0' && entry->name[length] != '.') continue;
        entry->frozen = frozen;
        matches++;
    }
    if (!matches)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: no parameter is, or is under, \"%s\"", op, name);
}

void ane_graph_freeze(ane_graph *graph, const char *name) {
    set_frozen(graph, "freeze", name, true);
}

void ane_graph_thaw(ane_graph *graph, const char *name) {
    set_frozen(graph, "thaw", name, false);
}
