#include "ane_train/compiler/describe.h"

#include <cjson/cJSON.h>

#include "ane_train/base/memory.h"
#include "ane_train/compiler/ops.h"

// Returns the user's entry for an INPUT or a PARAMETER node, or NULL if there is none.
static const ane_graph_name *find_leaf(const ane_graph *user_graph, const ane_compiler_node *node) {
    ane_tensor_kind kind = node->op == ANE_OP_INPUT ? ANE_TENSOR_INPUT : ANE_TENSOR_PARAMETER;
    int index = node->attributes.index;
    // Feeds past the graph's own inputs replace activations, in the order of the graph's names.
    if (kind == ANE_TENSOR_INPUT && index >= user_graph->input_count) {
        size_t replaced = (size_t)(index - user_graph->input_count);
        return replaced < user_graph->name_count ? &user_graph->names[replaced] : NULL;
    }
    for (size_t i = 0; i < user_graph->name_count; i++) {
        const ane_graph_name *entry = &user_graph->names[i];
        if (entry->kind == kind && entry->value->attributes.index == index) return entry;
    }
    return NULL;
}

static const char *role_of(const ane_compiler_node *node) {
    if (node->op == ANE_OP_PATCHES) return "patches";
    if (node->op == ANE_OP_ONE_HOT) return "one-hot";
    return node->depends & ~(unsigned)ANE_DEPENDS_ON_ROWS_OR_SCALE ? "intermediate" : "row-weights";
}

ane_compiler_label ane_compiler_label_of(const ane_compiler_result *result,
                                         const ane_compiler_port_tensor *tensor) {
    if (tensor->node < 0) return (ane_compiler_label){NULL, "constant"};
    const ane_compiler_node *node = &result->graph.nodes[tensor->node];
    if (node->op == ANE_OP_CONSTANT) return (ane_compiler_label){NULL, "guard"};
    if (node->op == ANE_OP_PARAMETER || node->op == ANE_OP_INPUT) {
        const ane_graph_name *entry = find_leaf(result->user_graph, node);
        return (ane_compiler_label){entry ? entry->name : NULL, "value"};
    }
    for (size_t i = 0; i < result->pass->result_count; i++) {
        const ane_result *output = &result->pass->results[i];
        if (result->graph.results[i] != tensor->node || output->kind == ANE_RESULT_STATE) continue;
        return (ane_compiler_label){output->name,
                                    output->kind == ANE_RESULT_VALUE ? "value" : "gradient"};
    }
    return (ane_compiler_label){NULL, role_of(node)};
}

const char *ane_compiler_why_on_host(const ane_compiler_result *result, int id) {
    const ane_compiler_graph *graph = &result->graph;
    const ane_compiler_node *node = &graph->nodes[id];
    if (node->target == ANE_TARGET_DEVICE || node->target == ANE_TARGET_LEAF ||
        node->target == ANE_TARGET_UNUSED)
        return NULL;
    if (ane_compiler_host_reason(node)) return ane_compiler_host_reason(node);
    if (!(node->depends & (ANE_DEPENDS_ON_FEEDS | ANE_DEPENDS_ON_WEIGHTS)))
        return "it depends on no weight and on no numeric input";
    if (ane_compiler_may_bake(graph, node)) return "its result is baked";
    if (graph->rung & ANE_RUNG_PRODUCTS_ONLY ||
        (graph->rung & ANE_RUNG_HOST_SOFTMAX && node->op == ANE_OP_SOFTMAX))
        return "the rung keeps it off the device";
    if (ane_compiler_dim_from_end(node->shape, 1) > ANE_MIL_MAX_AXIS)
        return "an axis is too long for the device";
    return "it is not worth a transfer, or the device has no layout for it";
}

static bool add_integers(cJSON *object, const char *key, const int *values, int count) {
    cJSON *array = cJSON_CreateIntArray(values, count);
    if (cJSON_AddItemToObject(object, key, array)) return true;
    cJSON_Delete(array);
    return false;
}

static cJSON *append_object(cJSON *array) {
    cJSON *object = cJSON_CreateObject();
    if (cJSON_AddItemToArray(array, object)) return object;
    cJSON_Delete(object);
    return NULL;
}

const char *ane_compiler_op_name(const ane_compiler_node *node) {
    static const char *const OWN_OPS[ANE_COMPILER_OPS] = {[ANE_OP_PATCHES] = "patches",
                                                          [ANE_OP_PATCHES_GRAD] = "patches_grad",
                                                          [ANE_OP_ONE_HOT] = "one_hot",
                                                          [ANE_OP_RSQRT] = "rsqrt"};
    if (node->op < ANE_OPS) return ane_op_name((ane_op)node->op);
    return OWN_OPS[node->op] ? OWN_OPS[node->op] : "other";
}

// Adds the attributes that are not 0.
static bool describe_attributes(const ane_compiler_node *node, cJSON *item) {
    const ane_attributes *a = &node->attributes;
    const struct {
        const char *key;
        double value;
    } numbers[] = {{"scalar", a->scalar},
                   {"axis", a->axis},
                   {"start", a->start},
                   {"kernel_height", a->kernel_height},
                   {"kernel_width", a->kernel_width},
                   {"stride", a->stride},
                   {"padding", a->padding},
                   {"transpose_a", a->transpose_a},
                   {"transpose_b", a->transpose_b},
                   {"causal", a->causal},
                   {"centered", a->centered}};
    for (size_t i = 0; i < ANE_LENGTH(numbers); i++)
        if (numbers[i].value != 0 &&
            !cJSON_AddNumberToObject(item, numbers[i].key, numbers[i].value))
            return false;
    if (node->op == ANE_OP_PERMUTE) return add_integers(item, "order", a->order, node->shape.rank);
    if (node->op != ANE_OP_UNARY && node->op != ANE_OP_UNARY_GRAD) return true;
    return cJSON_AddStringToObject(item, "function", ane_unary_name(a->function));
}

static bool describe_node(const ane_compiler_result *result, int id, cJSON *item) {
    const ane_compiler_node *node = &result->graph.nodes[id];
    bool is_leaf = node->op == ANE_OP_INPUT || node->op == ANE_OP_PARAMETER;
    const ane_graph_name *entry = is_leaf ? find_leaf(result->user_graph, node) : NULL;
    bool ok = item && cJSON_AddNumberToObject(item, "id", id) &&
              cJSON_AddStringToObject(item, "op", ane_compiler_op_name(node)) &&
              (!entry || cJSON_AddStringToObject(item, "name", entry->name)) &&
              add_integers(item, "shape", node->shape.dims, node->shape.rank) &&
              describe_attributes(node, item);
    cJSON *operands = ok ? cJSON_AddArrayToObject(item, "operands") : NULL;
    ok = operands != NULL;
    for (int i = 0; ok && i < node->operand_count; i++) {
        const ane_compiler_operand *operand = &node->operands[i];
        cJSON *one = append_object(operands);
        ok = one && cJSON_AddNumberToObject(one, "id", operand->node) &&
             add_integers(one, "shape", operand->shape.dims, operand->shape.rank);
    }
    return ok;
}

// Lists the values that the host supplies to a program, and those from which it computes them, back
// to the user's tensors and to the outputs of earlier programs.
static bool describe_host(const ane_compiler_result *result, const ane_compiler_program *program,
                          cJSON *list) {
    const ane_compiler_graph *graph = &result->graph;
    bool *needed = ane_alloc((size_t)graph->count, sizeof *needed);
    if (!needed) return false;
    for (int i = 0; i < program->tensor_count; i++)
        if (program->tensors[i].node >= 0) needed[program->tensors[i].node] = true;
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        needed[id] &= node->target != ANE_TARGET_DEVICE;
        for (int i = 0; needed[id] && i < node->operand_count; i++)
            needed[node->operands[i].node] = true;
    }
    bool ok = true;
    for (int id = 0; ok && id < graph->count; id++)
        ok = !needed[id] || describe_node(result, id, append_object(list));
    free(needed);
    return ok;
}

static bool describe_contents(const ane_compiler_result *result,
                              const ane_compiler_port_tensor *tensor, cJSON *item) {
    if (tensor->kind == ANE_PORT_TENSOR_TRIANGLE) return cJSON_AddTrueToObject(item, "triangle");
    if (tensor->node < 0) return cJSON_AddNumberToObject(item, "fill", tensor->scalar);
    const ane_compiler_node *node = &result->graph.nodes[tensor->node];
    return cJSON_AddNumberToObject(item, "id", tensor->node) &&
           cJSON_AddStringToObject(item, "op", ane_compiler_op_name(node)) &&
           add_integers(item, "shape", node->shape.dims, node->shape.rank) &&
           cJSON_AddBoolToObject(item, "resident", tensor->resident);
}

// Returns the axis of the MIL tensor that holds an axis of the layout.
static int mil_axis(const ane_compiler_program *program, const ane_compiler_port_tensor *tensor,
                    int layout_axis) {
    int axis = ane_compiler_layout_axis(&tensor->layout, layout_axis);
    // A conv's weight is [out, in, height, width], and its one group is put on the height.
    if (tensor->kind == ANE_PORT_TENSOR_BAKED)
        return tensor->layout.channels || tensor->layout.images ? axis + 1 : (axis + 2) % ANE_AXES;
    bool packed = program->packed && tensor->kind != ANE_PORT_TENSOR_OUTPUT;
    bool rows_are_channels = !packed && ane_compiler_padded_of(&tensor->layout).dims[1] > 1 &&
                             program->ports[ane_compiler_port_index(program, tensor)].dims[1] == 1;
    return axis == 1 && rows_are_channels ? 1 : axis + 1;
}

// Says where each element is, if the port or the blob's tensor is dense and row-major.
static bool describe_position(const ane_compiler_program *program,
                              const ane_compiler_port_tensor *tensor, cJSON *item) {
    bool baked = tensor->kind == ANE_PORT_TENSOR_BAKED;
    const int *dims = program->ports[baked ? 0 : ane_compiler_port_index(program, tensor)].dims;
    size_t mil_strides[ANE_AXES];
    size_t start = ane_compiler_tensor_strides(program, tensor, (size_t)dims[1] * (size_t)dims[2],
                                               (size_t)dims[2], mil_strides);
    int axes[ANE_AXES], strides[ANE_AXES];
    for (int i = 0; i < ANE_AXES; i++) {
        axes[i] = mil_axis(program, tensor, i);
        strides[i] = (int)mil_strides[ane_compiler_layout_axis(&tensor->layout, i)];
    }
    return add_integers(item, "size", tensor->layout.size, ANE_AXES) &&
           add_integers(item, "padded", tensor->layout.padded, ANE_AXES) &&
           (!tensor->layout.images ||
            cJSON_AddNumberToObject(item, "images", tensor->layout.images)) &&
           add_integers(item, "axes", axes, ANE_AXES) &&
           add_integers(item, "strides", strides, ANE_AXES) &&
           cJSON_AddNumberToObject(item, "start", (double)start) &&
           cJSON_AddNumberToObject(item, baked ? "offset" : "first_row",
                                   baked ? (double)tensor->record : tensor->first_row);
}

static bool describe_tensor(const ane_compiler_result *result, const ane_compiler_program *program,
                            const ane_compiler_port_tensor *tensor, cJSON *list) {
    ane_compiler_label what = ane_compiler_label_of(result, tensor);
    cJSON *item = append_object(list);
    return item && (!what.name || cJSON_AddStringToObject(item, "name", what.name)) &&
           cJSON_AddStringToObject(item, "role", what.role) &&
           describe_contents(result, tensor, item) && describe_position(program, tensor, item);
}

static bool describe_port(const ane_compiler_result *result, const ane_compiler_program *program,
                          int port, cJSON *list) {
    const int *dims = program->ports[port].dims;
    cJSON *item = append_object(list), *tensors = NULL;
    if (item && cJSON_AddStringToObject(item, "port", program->ports[port].name) &&
        cJSON_AddNumberToObject(item, "buffer", program->ports[port].buffer) &&
        add_integers(item, "shape", (int[]){1, dims[0], dims[1], dims[2]}, 4))
        tensors = cJSON_AddArrayToObject(item, "tensors");
    bool ok = tensors != NULL;
    for (int i = 0; ok && i < program->tensor_count; i++)
        if (program->tensors[i].kind != ANE_PORT_TENSOR_BAKED &&
            ane_compiler_port_index(program, &program->tensors[i]) == port)
            ok = describe_tensor(result, program, &program->tensors[i], tensors);
    return ok;
}

static bool describe_ports(const ane_compiler_result *result, const ane_compiler_program *program,
                           cJSON *root) {
    cJSON *inputs = cJSON_AddArrayToObject(root, "inputs");
    cJSON *outputs = cJSON_AddArrayToObject(root, "outputs");
    cJSON *baked = cJSON_AddArrayToObject(root, "blob");
    cJSON *host = cJSON_AddArrayToObject(root, "host");
    bool ok = inputs && outputs && baked && host && describe_host(result, program, host);
    for (int i = 0; ok && i < program->input_count + program->output_count; i++)
        ok = describe_port(result, program, i, i < program->input_count ? inputs : outputs);
    for (int i = 0; ok && i < program->tensor_count; i++)
        if (program->tensors[i].kind == ANE_PORT_TENSOR_BAKED)
            ok = describe_tensor(result, program, &program->tensors[i], baked);
    return ok;
}

ane_status ane_compiler_describe_ports(const ane_compiler_result *result,
                                       ane_compiler_program *program) {
    cJSON *root = cJSON_CreateObject();
    char *text = root && describe_ports(result, program, root) ? cJSON_Print(root) : NULL;
    program->ports_json = text ? ane_strdup(text) : NULL;
    cJSON_free(text);
    cJSON_Delete(root);
    return program->ports_json ? ANE_OK : ane_fail_memory();
}
