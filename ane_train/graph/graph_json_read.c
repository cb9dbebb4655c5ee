// The graph records the first failure, as it does for builders, so each function here goes on with
// a harmless value and the callers check once.
#include <float.h>
#include <math.h>
#include <string.h>

#include "ane_train/base/json.h"
#include "ane_train/graph/graph_json.h"
#include "ane_train/graph/node_check.h"
#include "ane_train/graph/ops.h"

typedef struct {
    ane_graph *graph;
    int stored_batch;
    int stored_block;  // The latest node had this block in the file.
} reader;

static const cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static void refuse(ane_graph *graph, const char *key) {
    ane_graph_fail(graph, ANE_E_FORMAT, "\"%s\" is missing or not valid", key);
}

// Reads a whole number from 0 to under `end`. `key` names it in a message.
static int as_int(ane_graph *graph, const cJSON *item, const char *key, double end) {
    double value = cJSON_GetNumberValue(item);
    if (value >= 0 && value < end && value == floor(value)) return (int)value;
    refuse(graph, key);
    return 0;
}

static float as_float(ane_graph *graph, const cJSON *item, const char *key) {
    double value = cJSON_GetNumberValue(item);
    // The 9 digits of FLT_MAX are slightly above it.
    if (fabs(value) <= FLT_MAX * (1 + 1e-8)) return (float)fmax(fmin(value, FLT_MAX), -FLT_MAX);
    refuse(graph, key);
    return 0;
}

// A number that is absent is 0.
static int int_member(ane_graph *graph, const cJSON *object, const char *key, double end) {
    return member(object, key) ? as_int(graph, member(object, key), key, end) : 0;
}

static float float_member(ane_graph *graph, const cJSON *object, const char *key) {
    return member(object, key) ? as_float(graph, member(object, key), key) : 0;
}

static const char *text_member(ane_graph *graph, const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(member(object, key));
    if (!text) refuse(graph, key);
    return text ? text : "";
}

// Reads an array of at most 4 whole numbers under `end`, and gives its length.
static int ints_member(ane_graph *graph, const cJSON *object, const char *key, double end,
                       int values[4]) {
    const cJSON *array = member(object, key), *item;
    int count = 0;
    if (array && (!cJSON_IsArray(array) || cJSON_GetArraySize(array) > 4)) refuse(graph, key);
    if (graph->status) return 0;
    cJSON_ArrayForEach(item, array) values[count++] = as_int(graph, item, key, end);
    return count;
}

static ane_value *node_member(ane_graph *graph, const cJSON *object, const char *key) {
    int id = as_int(graph, member(object, key), key, (double)graph->node_count);
    return graph->status ? NULL : graph->nodes[id];
}

static ane_op read_op(ane_graph *graph, const cJSON *object) {
    const char *name = text_member(graph, object, "op");
    for (ane_op op = 0; op < ANE_OPS; op++)
        if (strcmp(name, ane_op_name(op)) == 0) return op;
    ane_graph_fail(graph, ANE_E_FORMAT, "this release has no op \"%.40s\"", name);
    return ANE_OP_CONSTANT;
}

static ane_unary read_function(ane_graph *graph, const cJSON *object) {
    const char *name = text_member(graph, object, "function");
    for (ane_unary function = 0; function < ANE_UNARIES; function++)
        if (strcmp(name, ane_unary_name(function)) == 0) return function;
    ane_graph_fail(graph, ANE_E_FORMAT, "this release has no function \"%.40s\"", name);
    return ANE_UNARY_RELU;
}

static ane_attributes read_attributes(ane_graph *graph, const cJSON *object, ane_op op) {
    ane_attributes attributes = {0};
    for (const ane_stored_attribute *row = ane_stored_attributes; row->key; row++) {
        if (!(row->ops >> op & 1)) continue;
        void *field = (char *)&attributes + row->offset;
        if (row->type == ANE_ATTRIBUTE_FLOAT)
            *(float *)field = float_member(graph, object, row->key);
        else if (row->type == ANE_ATTRIBUTE_INT)
            *(int *)field = int_member(graph, object, row->key, INT32_MAX + 1.0);
        else
            *(bool *)field = int_member(graph, object, row->key, 2);
    }
    if (op == ANE_OP_UNARY) attributes.function = read_function(graph, object);
    if (op == ANE_OP_PERMUTE) ints_member(graph, object, "order", ANE_MAX_RANK, attributes.order);
    if (op == ANE_OP_DROPOUT_MASK || op == ANE_OP_UNIFORM_NOISE || op == ANE_OP_NORMAL_NOISE)
        attributes.index = graph->random_count++;
    return attributes;
}

// Reads the shape, in which the batch axis grows or shrinks to the graph's batch size.
static ane_shape read_shape(const reader *from, const cJSON *object, int *batch_axis) {
    ane_graph *graph = from->graph;
    ane_shape shape = {0};
    shape.rank = ints_member(graph, object, "shape", INT32_MAX, shape.dims);
    *batch_axis = -1;
    if (!member(object, "batch_axis")) return shape;
    *batch_axis = int_member(graph, object, "batch_axis", shape.rank);
    int *length = &shape.dims[*batch_axis];
    if (*length % from->stored_batch != 0) refuse(graph, "batch_axis");
    *length = (int)ANE_MIN((int64_t)(*length / from->stored_batch) * graph->batch, INT32_MAX);
    return shape;
}

static ane_value *add_input(ane_graph *graph, const cJSON *object, ane_shape shape) {
    const char *name = text_member(graph, object, "name");
    int classes = int_member(graph, object, "classes", INT32_MAX);
    if (!classes) return ane_input(graph, name, shape);
    bool ignorable = int_member(graph, object, "ignorable", 2);
    return (ignorable ? ane_label_input : ane_index_input)(graph, name, shape, classes);
}

static ane_value *add_parameter(ane_graph *graph, const cJSON *object, ane_shape shape) {
    const char *name = text_member(graph, object, "name");
    ane_init init = (ane_init)int_member(graph, object, "init", ANE_INIT_NORMAL + 1);
    float scale = float_member(graph, object, "init_scale");
    ane_value *node = ane_parameter(graph, name, shape, init, scale);
    if (node) graph->names[graph->name_count - 1].frozen = int_member(graph, object, "frozen", 2);
    return node;
}

static ane_value *add_constant_tensor(ane_graph *graph, const cJSON *object, ane_shape shape) {
    const cJSON *array = member(object, "values"), *item;
    size_t count = (size_t)cJSON_GetArraySize(array), filled = 0;
    if (count != ane_shape_count(shape)) refuse(graph, "values");
    if (graph->status) return NULL;
    float *values = ane_alloc(count, sizeof *values);
    if (!values) return ane_graph_fail_memory(graph);
    cJSON_ArrayForEach(item, array) values[filled++] = as_float(graph, item, "values");
    return ane_constant_tensor_taking(graph, shape, values);
}

static ane_value *add_op(ane_graph *graph, const cJSON *object, ane_op op, ane_shape shape) {
    if (op == ANE_OP_INPUT) return add_input(graph, object, shape);
    if (op == ANE_OP_PARAMETER) return add_parameter(graph, object, shape);
    if (op == ANE_OP_CONSTANT_TENSOR) return add_constant_tensor(graph, object, shape);
    int ids[ANE_MAX_OPERANDS];
    ane_value *operands[ANE_MAX_OPERANDS] = {0};
    int count = ints_member(graph, object, "operands", (double)graph->node_count, ids);
    for (int i = 0; !graph->status && i < count; i++) operands[i] = graph->nodes[ids[i]];
    return ane_graph_append(graph, op, operands, count, shape, read_attributes(graph, object, op));
}

static void add_node(reader *from, const cJSON *object) {
    ane_graph *graph = from->graph;
    int block = int_member(graph, object, "block", INT32_MAX), batch_axis;
    if (block != from->stored_block) (block ? ane_graph_begin_block : ane_graph_end_block)(graph);
    from->stored_block = block;
    ane_op op = read_op(graph, object);
    ane_shape shape = read_shape(from, object, &batch_axis);
    ane_value *node = ane_batched(add_op(graph, object, op, shape), batch_axis);
    if (!node) return;
    if (ane_node_is_valid(node))
        ane_node_derive_classes(node);
    else
        ane_graph_fail(graph, ANE_E_FORMAT, "a %s of its operands cannot give %s", ane_op_name(op),
                       ane_shape_print(shape).text);
}

static void check_input(const reader *from, const cJSON *object, const ane_value *input) {
    ane_graph *graph = from->graph;
    int batch_axis, classes = int_member(graph, object, "classes", INT32_MAX);
    ane_shape shape = read_shape(from, object, &batch_axis);
    if (read_op(graph, object) != ANE_OP_INPUT) refuse(graph, "op");
    if (!ane_shape_equal(shape, input->shape) || classes != input->classes)
        ane_graph_fail(graph, ANE_E_FORMAT,
                       "the input %s is %s with %d classes, but the data gives %s with %d",
                       text_member(graph, object, "name"), ane_shape_print(shape).text, classes,
                       ane_shape_print(input->shape).text, input->classes);
}

static ane_status add_nodes(reader *from, const cJSON *nodes) {
    ane_graph *graph = from->graph;
    const cJSON *object;
    size_t id = 0, given = graph->node_count;
    cJSON_ArrayForEach(object, nodes) {
        if (id < given)
            check_input(from, object, graph->nodes[id]);
        else
            add_node(from, object);
        if (graph->status) return ane_fail(graph->status, "node %zu: %s", id, graph->error);
        id++;
    }
    ane_graph_end_block(graph);
    if (id < given) refuse(graph, "nodes");
    return ane_graph_status(graph);
}

// Gives each running statistic its next value, which is a later node.
static void link_statistics(ane_graph *graph, const cJSON *nodes) {
    const cJSON *object;
    cJSON_ArrayForEach(object, nodes) {
        if (!member(object, "next")) continue;
        ane_graph_name *entry = ane_graph_named(graph, text_member(graph, object, "name"));
        ane_value *next = node_member(graph, object, "next");
        if (next && entry && entry->kind == ANE_TENSOR_PARAMETER &&
            ane_shape_equal(next->shape, entry->value->shape))
            entry->next_state = next;
        else
            refuse(graph, "next");
    }
}

static ane_status read_graph(ane_graph *graph, const cJSON *root, ane_value **result) {
    reader from = {graph, int_member(graph, root, "batch", INT32_MAX), 0};
    if (from.stored_batch < 1) return ane_fail(ANE_E_FORMAT, "it has no valid \"batch\"");
    if (from.stored_batch != graph->batch && !member(root, "any_batch"))
        return ane_fail(ANE_E_FORMAT, "it works only with a batch size of %d, not %d",
                        from.stored_batch, graph->batch);
    ANE_TRY(add_nodes(&from, member(root, "nodes")));
    link_statistics(graph, member(root, "nodes"));
    const cJSON *name;
    cJSON_ArrayForEach(name, member(root, "names")) {
        bool output = int_member(graph, name, "output", 2);
        (output ? ane_output : ane_name)(graph, text_member(graph, name, "name"),
                                         node_member(graph, name, "node"));
    }
    if (member(root, "mixes_rows")) graph->mixes_rows = "stored graph";
    if (member(root, "loss")) ane_graph_set_loss(graph, node_member(graph, root, "loss"));
    *result = node_member(graph, root, "result");
    return ane_graph_status(graph);
}

static ane_status parse(const char *json, cJSON **root) {
    *root = NULL;
    if (strlen(json) > ANE_GRAPH_JSON_LIMIT)
        return ane_fail(ANE_E_FORMAT, "it is over the limit of %d bytes", ANE_GRAPH_JSON_LIMIT);
    return ane_json_parse(json, strlen(json), root);
}

static ane_status blame_stored_graph(ane_status status) {
    if (status == ANE_OK || status == ANE_E_MEMORY) return status;
    return ane_fail(ANE_E_FORMAT, "the stored graph: %s", ane_last_error());
}

ane_status ane_graph_from_json(ane_graph *graph, const char *json, ane_value **result) {
    cJSON *root;
    *result = NULL;
    ane_status status = parse(json, &root);
    if (!status) status = read_graph(graph, root, result);
    cJSON_Delete(root);
    return blame_stored_graph(status);
}

ane_status ane_graph_json_fix_batch(const char *json, int *batch) {
    cJSON *root;
    ANE_TRY(blame_stored_graph(parse(json, &root)));
    double stored = cJSON_GetNumberValue(member(root, "batch"));
    if (!member(root, "any_batch") && stored >= 1 && stored <= INT32_MAX) *batch = (int)stored;
    cJSON_Delete(root);
    return ANE_OK;
}
