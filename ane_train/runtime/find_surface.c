#include "ane_train/runtime/find_surface.h"

#include <string.h>

#include "ane_train/compiler/describe.h"
#include "ane_train/runtime/program.h"
#include "ane_train/runtime/surfaces.h"

static ane_runtime_tensor_ref find_named(const ane_runtime_plan *plan, const char *name) {
    for (int partition = 0; partition < plan->compiled.graph.partition_count; partition++) {
        ane_runtime_program *program = &plan->programs[partition];
        for (int i = 0; program->compiled && i < program->compiled->tensor_count; i++) {
            const ane_compiler_port_tensor *tensor = &program->compiled->tensors[i];
            ane_compiler_label what = ane_compiler_label_of(&plan->compiled, tensor);
            if (tensor->kind != ANE_PORT_TENSOR_BAKED && what.name && !strcmp(what.name, name) &&
                !strcmp(what.role, "value"))
                return (ane_runtime_tensor_ref){program, i};
        }
    }
    return (ane_runtime_tensor_ref){0};
}

// Finds the surface's address, which stays the same while it is unlocked.
static ane_status base_of(ane_runtime_workspace *workspace, ane_device_surface *surface,
                          void **out) {
    ane_device *device = workspace->runtime->device;
    ANE_TRY(device->ops->lock(device, surface, false, out));
    ane_status status = device->ops->unlock(device, surface, false);
    workspace->damaged |= status != ANE_OK;
    return status;
}

ane_status ane_runtime_find_surface(ane_runtime_plan *plan, const char *name,
                                    const ane_surface_info **out) {
    ane_runtime_workspace *workspace = &plan->workspace;
    ane_runtime_tensor_ref ref = find_named(plan, name);
    if (!ref.program) return ane_fail(ANE_E_ARGUMENT, "%s was in no port of the latest pass", name);
    const ane_compiler_port_tensor *tensor = &ref.program->compiled->tensors[ref.tensor];
    const ane_compiler_layout *layout = &tensor->layout;
    size_t strides[ANE_AXES], offset = ane_runtime_tensor_strides(ref.program, ref.tensor, strides);
    size_t row_stride = strides[ane_compiler_layout_axis(layout, ANE_ROWS)];
    size_t count = ane_shape_count(workspace->graph->nodes[tensor->node].shape);
    int rows = (int)(count / (size_t)layout->size[ANE_COLUMNS]);
    if (rows > layout->size[ANE_ROWS] && strides[ane_compiler_layout_axis(layout, ANE_GROUPS)] !=
                                             row_stride * (size_t)layout->size[ANE_ROWS])
        return ane_fail(ANE_E_UNAVAILABLE,
                        "%s is a stack of padded matrices, so its rows are not "
                        "evenly spaced",
                        name);
    ane_runtime_program_settle(workspace, ref.program);
    ane_device_surface *surface = ane_runtime_buffer_surface(
        ane_runtime_tensor_buffer(ref.program, ref.tensor), ref.program->buffer_set);
    void *base;
    ANE_TRY(base_of(workspace, surface, &base));
    plan->surface = (ane_surface_info){
        .io_surface = surface->io_surface,
        .base = base,
        .bytes = surface->bytes,
        .offset = offset * sizeof(ane_half),
        .row_stride = row_stride * sizeof(ane_half),
        .column_stride = strides[ane_compiler_layout_axis(layout, ANE_COLUMNS)] * sizeof(ane_half),
        .rows = rows,
        .columns = layout->size[ANE_COLUMNS]};
    *out = &plan->surface;
    return ANE_OK;
}
