#include <string.h>

#include "ane_train/base/json.h"
#include "ane_train/base/text.h"
#include "ane_train/graph/graph_json.h"
#include "ane_train/graph/ops.h"

#define OP(name) (UINT64_C(1) << ANE_OP_##name)
#define WINDOWS (OP(CONV) | OP(CONV_GRAD_INPUT) | OP(MAX_POOL) | OP(AVG_POOL))
#define FIELD(name, type) #name, offsetof(ane_attributes, name), ANE_ATTRIBUTE_##type

_Static_assert(ANE_OPS <= 64, "A set of ops has 64 bits.");

const ane_stored_attribute ane_stored_attributes[] = {
    {FIELD(scalar, FLOAT), OP(CONSTANT) | OP(DROPOUT_MASK) | OP(MAXIMUM) | OP(NORMALIZE) |
                               OP(BATCH_NORM) | OP(CROSS_ENTROPY)},
    {FIELD(axis, INT), OP(SLICE) | OP(UNSLICE) | OP(CONCAT)},
    {FIELD(start, INT), OP(SLICE) | OP(UNSLICE)},
    {FIELD(kernel_height, INT), WINDOWS},
    {FIELD(kernel_width, INT), WINDOWS},
    {FIELD(stride, INT), WINDOWS},
    {FIELD(padding, INT), WINDOWS},
    {FIELD(transpose_a, BOOL), OP(MATMUL)},
    {FIELD(transpose_b, BOOL), OP(MATMUL)},
    {FIELD(causal, BOOL), OP(SOFTMAX)},
    {FIELD(centered, BOOL), OP(NORMALIZE)},
    {0},
};

// Adds `item` to an object under a constant key, or to an array if the key is NULL. A failed
// allocation sets *failed, so that one check covers a series of calls.
static cJSON *add(cJSON *parent, const char *key, cJSON *item, bool *failed) {
    if (key ? cJSON_AddItemToObjectCS(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    *failed = true;
    return NULL;
}

// A number that is 0 is left out.
static void add_number(cJSON *object, const char *key, double value, bool *failed) {
    if (value != 0) add(object, key, cJSON_CreateNumber(value), failed);
}

// Adds 9 significant digits, which read back as the same float. cJSON would print 17.
static void add_float(cJSON *parent, const char *key, float value, bool *failed) {
    char *digits = ane_format("%.9g", (double)value);
    add(parent, key, cJSON_CreateRaw(digits), failed);
    free(digits);
}

static void add_attributes(cJSON *object, const ane_value *node, bool *failed) {
    const ane_attributes *attributes = &node->attributes;
    for (const ane_stored_attribute *row = ane_stored_attributes; row->key; row++) {
        if (!(row->ops >> node->op & 1)) continue;
        const void *field = (const char *)attributes + row->offset;
        if (row->type == ANE_ATTRIBUTE_FLOAT)
            add_float(object, row->key, *(const float *)field, failed);
        else
            add_number(object, row->key,
                       row->type == ANE_ATTRIBUTE_INT ? *(const int *)field : *(const bool *)field,
                       failed);
    }
    if (node->op == ANE_OP_UNARY)
        add(object, "function", cJSON_CreateString(ane_unary_name(attributes->function)), failed);
    if (node->op == ANE_OP_PERMUTE)
        add(object, "order", cJSON_CreateIntArray(attributes->order, node->shape.rank), failed);
    if (node->op != ANE_OP_CONSTANT_TENSOR) return;
    cJSON *values = add(object, "values", cJSON_CreateArray(), failed);
    for (size_t i = 0; !*failed && i < ane_shape_count(node->shape); i++)
        add_float(values, NULL, attributes->values[i], failed);
}

// Adds the name and the settings of an input or a parameter to its node's object.
static void add_source(cJSON *object, const ane_graph_name *entry, bool *failed) {
    add(object, "name", cJSON_CreateString(entry->name), failed);
    add_number(object, "classes", entry->value->classes, failed);
    add_number(object, "ignorable", entry->value->ignorable, failed);
    add_number(object, "init", entry->init, failed);
    if (entry->init_scale != 0) add_float(object, "init_scale", entry->init_scale, failed);
    add_number(object, "frozen", entry->frozen, failed);
    if (entry->next_state) add_number(object, "next", entry->next_state->id, failed);
}

static cJSON *add_node(cJSON *nodes, const ane_value *node, bool *failed) {
    cJSON *object = add(nodes, NULL, cJSON_CreateObject(), failed);
    int operands[ANE_MAX_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++) operands[i] = node->operands[i]->id;
    add(object, "op", cJSON_CreateString(ane_op_name(node->op)), failed);
    if (node->operand_count)
        add(object, "operands", cJSON_CreateIntArray(operands, node->operand_count), failed);
    add(object, "shape", cJSON_CreateIntArray(node->shape.dims, node->shape.rank), failed);
    if (node->batch_axis >= 0)
        add(object, "batch_axis", cJSON_CreateNumber(node->batch_axis), failed);
    add_number(object, "block", node->block, failed);
    add_attributes(object, node, failed);
    return object;
}

static void add_graph(cJSON *root, const ane_graph *graph, const ane_value *result, bool *failed) {
    add_number(root, "batch", graph->batch, failed);
    add_number(root, "mixes_rows", graph->mixes_rows != NULL, failed);
    add(root, "result", cJSON_CreateNumber(result->id), failed);
    if (graph->loss) add(root, "loss", cJSON_CreateNumber(graph->loss->id), failed);
    cJSON *nodes = add(root, "nodes", cJSON_CreateArray(), failed);
    cJSON *names = add(root, "names", cJSON_CreateArray(), failed);
    cJSON **objects = ane_alloc(graph->node_count, sizeof(cJSON *));
    if (!objects) *failed = true;
    for (size_t id = 0; !*failed && id < graph->node_count; id++)
        objects[id] = add_node(nodes, graph->nodes[id], failed);
    for (size_t i = 0; !*failed && i < graph->name_count; i++) {
        const ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_ACTIVATION) {
            add_source(objects[entry->value->id], entry, failed);
            continue;
        }
        cJSON *name = add(names, NULL, cJSON_CreateObject(), failed);
        add(name, "name", cJSON_CreateString(entry->name), failed);
        add(name, "node", cJSON_CreateNumber(entry->value->id), failed);
        add_number(name, "output", entry->output, failed);
    }
    free(objects);
}

// Gives NULL if memory runs out.
static char *print_graph(const ane_graph *graph, const ane_value *result, bool any_batch) {
    bool failed = false;
    locale_t previous = ane_c_locale_enter();
    cJSON *root = cJSON_CreateObject();
    add_number(root, "any_batch", any_batch, &failed);
    add_graph(root, graph, result, &failed);
    char *text = failed ? NULL : cJSON_PrintUnformatted(root);
    cJSON_Delete(root);
    ane_c_locale_leave(previous);
    return text;
}

// Gives a lower bound on the text's length, so that a huge graph is never printed.
static size_t least_length(const ane_graph *graph) {
    size_t length = graph->node_count * strlen("{\"op\":\"\",\"shape\":[]}");
    for (size_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op == ANE_OP_CONSTANT_TENSOR)
            length += ane_shape_count(graph->nodes[id]->shape) * strlen("0,");
    return length;
}

static ane_status read_at_batch(const char *json, int batch) {
    ane_graph *graph;
    ane_value *result;
    ANE_TRY(ane_graph_create(batch, &graph));
    ane_status status = ane_graph_from_json(graph, json, &result);
    ane_graph_free(graph);
    return status;
}

// A graph works at any batch size if it keeps rows apart and still reads with one row more.
ane_status ane_graph_to_json(const ane_graph *graph, const ane_value *result, char **out) {
    *out = NULL;
    if (least_length(graph) > ANE_GRAPH_JSON_LIMIT) return ANE_OK;
    char *text = print_graph(graph, result, true);
    if (!text) return ane_fail_memory();
    if (strlen(text) > ANE_GRAPH_JSON_LIMIT) {
        free(text);
        return ANE_OK;
    }
    ane_status status = read_at_batch(text, graph->batch + 1);
    if (!status && !graph->mixes_rows) {
        *out = text;
        return ANE_OK;
    }
    free(text);
    if (status != ANE_E_MEMORY) *out = print_graph(graph, result, false);
    return *out ? ANE_OK : ane_fail_memory();
}
