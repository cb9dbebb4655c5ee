// Tells users which tensor lies where.
#include <cjson/cJSON.h>
#include <string.h>

#include "ane_train/runtime/plan.h"

typedef struct {
    const char *name;  // NULL for a tensor that the user has not named.
    const char *role;
} label;

static const char *input_name(const ane_graph *graph, int feed) {
    size_t replaced = (size_t)feed - (size_t)graph->input_count;
    if (feed >= graph->input_count)
        return replaced < graph->name_count ? graph->names[replaced].name : NULL;
    for (size_t i = 0; i < graph->name_count; i++) {
        const ane_graph_name *entry = &graph->names[i];
        if (entry->kind == ANE_TENSOR_INPUT && entry->value->attributes.index == feed)
            return entry->name;
    }
    return NULL;
}

static const char *role_of(const ane_node *node) {
    if (node->op == ANE_OP_PATCHES) return "patches";
    if (node->op == ANE_OP_ONE_HOT) return "one-hot";
    return node->depends & ~(unsigned)ANE_ON_SETTINGS ? "intermediate" : "row-weights";
}

static label label_of(const ane_plan *plan, const ane_slot *slot) {
    if (slot->node < 0) return (label){NULL, "constant"};
    const ane_executor_context *context = &plan->engine->context;
    const ane_node *node = &plan->work.nodes[slot->node];
    int index = node->attributes.index;
    if (node->op == ANE_OP_PARAMETER)
        return (label){context->store->parameters[index].info.name, "value"};
    if (node->op == ANE_OP_INPUT) return (label){input_name(context->graph, index), "value"};
    for (size_t i = 0; i < plan->pass->result_count; i++) {
        const ane_result *result = &plan->pass->results[i];
        if (plan->work.results[i] != slot->node || result->kind == ANE_RESULT_STATE) continue;
        return (label){result->name, result->kind == ANE_RESULT_VALUE ? "value" : "gradient"};
    }
    return (label){NULL, role_of(node)};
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

static bool describe_slot(const ane_plan *plan, const ane_slot *slot, cJSON *list) {
    label what = label_of(plan, slot);
    int axes[ANE_AXES];
    for (int i = 0; i < ANE_AXES; i++) axes[i] = ane_form_place(&slot->form, i) + 1;
    bool baked = slot->kind == ANE_SLOT_BAKED;
    cJSON *item = append_object(list);
    return item && (!what.name || cJSON_AddStringToObject(item, "name", what.name)) &&
           cJSON_AddStringToObject(item, "role", what.role) &&
           add_integers(item, "size", slot->form.size, ANE_AXES) &&
           add_integers(item, "padded", slot->form.padded, ANE_AXES) &&
           add_integers(item, "axes", axes, ANE_AXES) &&
           cJSON_AddNumberToObject(item, baked ? "offset" : "first_row",
                                   baked ? (double)slot->record : slot->first_row);
}

static bool describe_port(const ane_plan *plan, const ane_program *program, int port, cJSON *list) {
    const ane_code *code = &program->code;
    const int *dims = code->ports[port].dims;
    cJSON *item = append_object(list), *tensors = NULL;
    if (item && cJSON_AddStringToObject(item, "port", code->ports[port].name) &&
        add_integers(item, "shape", (int[]){1, dims[0], dims[1], dims[2]}, 4))
        tensors = cJSON_AddArrayToObject(item, "tensors");
    bool ok = tensors != NULL;
    for (int i = 0; ok && i < code->slot_count; i++)
        if (code->slots[i].kind != ANE_SLOT_BAKED &&
            ane_slot_buffer(program, i) == &program->buffers[port])
            ok = describe_slot(plan, &code->slots[i], tensors);
    return ok;
}

static bool describe_ports(const ane_plan *plan, const ane_program *program, cJSON *root) {
    const ane_code *code = &program->code;
    cJSON *inputs = cJSON_AddArrayToObject(root, "inputs");
    cJSON *outputs = cJSON_AddArrayToObject(root, "outputs");
    cJSON *baked = cJSON_AddArrayToObject(root, "blob");
    bool ok = inputs && outputs && baked;
    for (int i = 0; ok && i < code->input_count + code->output_count; i++)
        ok = describe_port(plan, program, i, i < code->input_count ? inputs : outputs);
    for (int i = 0; ok && i < code->slot_count; i++)
        if (code->slots[i].kind == ANE_SLOT_BAKED) ok = describe_slot(plan, &code->slots[i], baked);
    return ok;
}

ane_status ane_program_describe(const ane_plan *plan, ane_program *program) {
    cJSON *root = cJSON_CreateObject();
    char *text = root && describe_ports(plan, program, root) ? cJSON_Print(root) : NULL;
    program->ports = text ? ane_strdup(text) : NULL;
    cJSON_free(text);
    cJSON_Delete(root);
    const ane_blob *blob = &program->code.blob;
    program->info = (ane_program_info){program->text.data, blob->data, blob->size,
                                       blob->size ? ANE_BLOB_PATH : NULL, program->ports};
    return program->ports ? ANE_OK : ane_fail_memory();
}

static ane_spot find_named(const ane_plan *plan, const char *name) {
    for (int part = 0; part < plan->work.part_count; part++) {
        ane_program *program = &plan->parts[part].program;
        for (int i = 0; i < program->code.slot_count; i++) {
            const ane_slot *slot = &program->code.slots[i];
            label what = label_of(plan, slot);
            if (slot->kind != ANE_SLOT_BAKED && what.name && !strcmp(what.name, name) &&
                !strcmp(what.role, "value"))
                return (ane_spot){program, i};
        }
    }
    return (ane_spot){0};
}

// The surface's address, which stays the same while it is unlocked.
static ane_status base_of(ane_plan *plan, ane_surface *surface, void **out) {
    ane_device *device = plan->engine->device;
    ANE_TRY(device->ops->lock(device, surface, false, out));
    ane_status status = device->ops->unlock(device, surface, false);
    plan->damaged |= status != ANE_OK;
    return status;
}

ane_status ane_plan_surface(ane_plan *plan, const char *name, const ane_surface_info **out) {
    ane_spot spot = find_named(plan, name);
    if (!spot.program)
        return ane_fail(ANE_E_ARGUMENT, "%s was in no port of the latest pass", name);
    const ane_slot *slot = &spot.program->code.slots[spot.slot];
    const ane_form *form = &slot->form;
    size_t strides[ANE_AXES], offset = ane_slot_layout(spot.program, spot.slot, strides);
    size_t row_stride = strides[ane_form_place(form, ANE_ROWS)];
    size_t count = ane_shape_count(plan->work.nodes[slot->node].shape);
    int rows = (int)(count / (size_t)form->size[ANE_COLUMNS]);
    if (rows > form->size[ANE_ROWS] &&
        strides[ane_form_place(form, ANE_GROUPS)] != row_stride * (size_t)form->size[ANE_ROWS])
        return ane_fail(ANE_E_UNAVAILABLE,
                        "%s is a stack of padded matrices, so its rows are not "
                        "evenly spaced",
                        name);
    ane_program_settle(plan, spot.program);
    ane_surface *surface =
        ane_buffer_surface(ane_slot_buffer(spot.program, spot.slot), spot.program->lane);
    void *base;
    ANE_TRY(base_of(plan, surface, &base));
    plan->surface = (ane_surface_info){
        .io_surface = surface->io_surface,
        .base = base,
        .bytes = surface->bytes,
        .offset = offset * sizeof(ane_half),
        .row_stride = row_stride * sizeof(ane_half),
        .column_stride = strides[ane_form_place(form, ANE_COLUMNS)] * sizeof(ane_half),
        .rows = rows,
        .columns = form->size[ANE_COLUMNS]};
    *out = &plan->surface;
    return ANE_OK;
}
