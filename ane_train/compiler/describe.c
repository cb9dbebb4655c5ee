#include "ane_train/compiler/describe.h"

#include <cjson/cJSON.h>

#include "ane_train/base/memory.h"

const ane_graph_name *ane_compiler_find_leaf(const ane_graph *user_graph,
                                             const ane_compiler_node *node) {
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
    if (node->op == ANE_OP_PARAMETER || node->op == ANE_OP_INPUT) {
        const ane_graph_name *entry = ane_compiler_find_leaf(result->user_graph, node);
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

static bool describe_tensor(const ane_compiler_result *result,
                            const ane_compiler_port_tensor *tensor, cJSON *list) {
    ane_compiler_label what = ane_compiler_label_of(result, tensor);
    int axes[ANE_AXES];
    for (int i = 0; i < ANE_AXES; i++) axes[i] = ane_compiler_layout_axis(&tensor->layout, i) + 1;
    bool baked = tensor->kind == ANE_PORT_TENSOR_BAKED;
    cJSON *item = append_object(list);
    return item && (!what.name || cJSON_AddStringToObject(item, "name", what.name)) &&
           cJSON_AddStringToObject(item, "role", what.role) &&
           add_integers(item, "size", tensor->layout.size, ANE_AXES) &&
           add_integers(item, "padded", tensor->layout.padded, ANE_AXES) &&
           add_integers(item, "axes", axes, ANE_AXES) &&
           cJSON_AddNumberToObject(item, baked ? "offset" : "first_row",
                                   baked ? (double)tensor->record : tensor->first_row);
}

static bool describe_port(const ane_compiler_result *result, const ane_compiler_program *program,
                          int port, cJSON *list) {
    const int *dims = program->ports[port].dims;
    cJSON *item = append_object(list), *tensors = NULL;
    if (item && cJSON_AddStringToObject(item, "port", program->ports[port].name) &&
        add_integers(item, "shape", (int[]){1, dims[0], dims[1], dims[2]}, 4))
        tensors = cJSON_AddArrayToObject(item, "tensors");
    bool ok = tensors != NULL;
    for (int i = 0; ok && i < program->tensor_count; i++)
        if (program->tensors[i].kind != ANE_PORT_TENSOR_BAKED &&
            ane_compiler_port_index(program, &program->tensors[i]) == port)
            ok = describe_tensor(result, &program->tensors[i], tensors);
    return ok;
}

static bool describe_ports(const ane_compiler_result *result, const ane_compiler_program *program,
                           cJSON *root) {
    cJSON *inputs = cJSON_AddArrayToObject(root, "inputs");
    cJSON *outputs = cJSON_AddArrayToObject(root, "outputs");
    cJSON *baked = cJSON_AddArrayToObject(root, "blob");
    bool ok = inputs && outputs && baked;
    for (int i = 0; ok && i < program->input_count + program->output_count; i++)
        ok = describe_port(result, program, i, i < program->input_count ? inputs : outputs);
    for (int i = 0; ok && i < program->tensor_count; i++)
        if (program->tensors[i].kind == ANE_PORT_TENSOR_BAKED)
            ok = describe_tensor(result, &program->tensors[i], baked);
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
