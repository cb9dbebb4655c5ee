#include "ane_train/runtime/surfaces.h"

#include <string.h>

// Giving all of a program's surfaces one size satisfies every published report. Most reports allow
// mixed sizes too, so those are tried where one size would take more memory than this.
enum { MAX_BYTES_AT_ONE_SIZE = 256 << 20, WIDEST_ROW_UNIT = 128 };

static int port_count(const ane_runtime_program *program) {
    return program->compiled->input_count + program->compiled->output_count;
}

// Whether a loaded port has the expected shape, and strides under which no elements overlap.
static bool has_sound_layout(const ane_device_port *port, const int *dims) {
    size_t channels = (size_t)dims[0], height = (size_t)dims[1];
    size_t row = (size_t)dims[2] * sizeof(ane_half);
    size_t plane = (height - 1) * port->row_stride + row;
    return port->batches == 1 && port->channels == dims[0] && port->height == dims[1] &&
           port->width == dims[2] && (port->row_stride | port->plane_stride) % 2 == 0 &&
           port->row_stride >= row && port->plane_stride >= plane &&
           port->bytes >= (channels - 1) * port->plane_stride + plane;
}

static ane_status adopt_port(ane_runtime_program *program, int number) {
    const ane_device_program *loaded = program->lease.loaded;
    const ane_compiler_port *shape = &program->compiled->ports[number];
    bool is_input = number < program->compiled->input_count;
    const ane_device_port *ports = is_input ? loaded->inputs : loaded->outputs;
    size_t count = is_input ? loaded->input_count : loaded->output_count, index = 0;
    while (index < count && strcmp(ports[index].name, shape->name) != 0) index++;
    if (index == count) return ane_fail(ANE_E_DEVICE, "the program has no port %s", shape->name);

    const ane_device_port *port = &ports[index];
    ane_runtime_buffer *buffer = program->ports[number].buffer;
    size_t plane = port->plane_stride / sizeof(ane_half), row = port->row_stride / sizeof(ane_half);
    // Another program, or an earlier load of this one, may have fixed the buffer's strides.
    bool moved =
        buffer->surfaces[0] && (plane != buffer->plane_stride || row != buffer->row_stride ||
                                port->bytes > buffer->surfaces[0]->bytes);
    bool stacks = shape->dims[1] == 1 || plane == row * (size_t)shape->dims[1];
    if (!has_sound_layout(port, shape->dims) || moved ||
        (is_input && program->compiled->packed && !stacks))
        return ane_fail(ANE_E_DEVICE,
                        "port %s is [1, %d, %d, %d], but was loaded as [%d, %d, %d, %d] with rows "
                        "of %zu bytes and planes of %zu",
                        shape->name, shape->dims[0], shape->dims[1], shape->dims[2], port->batches,
                        port->channels, port->height, port->width, port->row_stride,
                        port->plane_stride);
    buffer->plane_stride = plane;
    buffer->row_stride = row;
    program->ports[number].index = (int)index;
    buffer->bytes = ane_device_surface_size(port->bytes);
    return ANE_OK;
}

// Returns the size that all surfaces get, or 0 if each gets the size that it needs. Programs that
// share surfaces must agree on it before the later ones are loaded, so for those it is worked out
// from the shapes, with the longest rows that a device is reported to use.
static size_t common_size(const ane_runtime_workspace *workspace,
                          const ane_runtime_program *program) {
    const ane_compiler_result *compiled = workspace->compiled;
    size_t largest = 0, count = (size_t)port_count(program);
    if (ane_compiler_has_shared_buffers(compiled)) {
        count = (size_t)compiled->buffer_count;
        for (size_t i = 0; i < count; i++) {
            const int *dims = compiled->buffers[i].dims;
            size_t row = ane_round_up((size_t)dims[2] * sizeof(ane_half), WIDEST_ROW_UNIT);
            largest = ANE_MAX(largest, (size_t)dims[0] * (size_t)dims[1] * row);
        }
    } else {
        for (size_t i = 0; i < count; i++)
            largest = ANE_MAX(largest, program->ports[i].buffer->bytes);
    }
    largest = ane_device_surface_size(largest);
    bool affordable = largest * count <= MAX_BYTES_AT_ONE_SIZE;
    return affordable || workspace->graph->rung & ANE_RUNG_ONE_SIZE ? largest : 0;
}

static ane_status create_surfaces(const ane_runtime_workspace *workspace,
                                  ane_runtime_program *program) {
    size_t common = common_size(workspace, program);
    for (int i = 0; i < port_count(program); i++) {
        ane_runtime_buffer *buffer = program->ports[i].buffer;
        for (int buffer_set = 0; buffer_set <= buffer->double_buffered; buffer_set++)
            if (!buffer->surfaces[buffer_set])
                ANE_TRY(ane_device_cache_create_surface(workspace->runtime->cache,
                                                        ANE_MAX(common, buffer->bytes),
                                                        &buffer->surfaces[buffer_set]));
        workspace->runtime->mixed_sizes |=
            buffer->surfaces[0]->bytes != program->ports[0].buffer->surfaces[0]->bytes;
    }
    return ANE_OK;
}

ane_status ane_runtime_surfaces_prepare(const ane_runtime_workspace *workspace,
                                        ane_runtime_program *program) {
    const ane_device_program *loaded = program->lease.loaded;
    if (loaded->input_count != (size_t)program->compiled->input_count ||
        loaded->output_count != (size_t)program->compiled->output_count)
        return ane_fail(ANE_E_DEVICE,
                        "a program of %d inputs and %d outputs was loaded with %zu and %zu",
                        program->compiled->input_count, program->compiled->output_count,
                        loaded->input_count, loaded->output_count);
    for (int i = 0; i < port_count(program); i++) ANE_TRY(adopt_port(program, i));
    return create_surfaces(workspace, program);
}

ane_device_surface *ane_runtime_buffer_surface(const ane_runtime_buffer *buffer, int buffer_set) {
    return buffer->surfaces[buffer->double_buffered ? buffer_set : 0];
}

ane_status ane_runtime_surfaces_bind(const ane_runtime_workspace *workspace,
                                     ane_runtime_program *program, int buffer_set) {
    if (program->lease.bindings[buffer_set]) return ANE_OK;
    ane_device_surface *inputs[ANE_MIL_MAX_PORTS], *outputs[ANE_MIL_MAX_PORTS];
    for (int i = 0; i < port_count(program); i++) {
        const ane_runtime_port *port = &program->ports[i];
        (i < program->compiled->input_count ? inputs : outputs)[port->index] =
            ane_runtime_buffer_surface(port->buffer, buffer_set);
    }
    return ane_device_cache_bind(workspace->runtime->cache, &program->lease, buffer_set, inputs,
                                 outputs);
}

ane_runtime_buffer *ane_runtime_tensor_buffer(const ane_runtime_program *program, int tensor) {
    return program
        ->ports[ane_compiler_port_index(program->compiled, &program->compiled->tensors[tensor])]
        .buffer;
}

int ane_runtime_tensor_copy(const ane_runtime_program *program, int tensor, int buffer_set) {
    bool baked = program->compiled->tensors[tensor].kind == ANE_PORT_TENSOR_BAKED;
    return !baked && ane_runtime_tensor_buffer(program, tensor)->double_buffered ? buffer_set : 0;
}

ane_status ane_runtime_tensor_lock(const ane_runtime_workspace *workspace,
                                   const ane_runtime_program *program, int tensor, int buffer_set,
                                   bool write) {
    ane_device *device = workspace->runtime->device;
    ane_runtime_buffer *buffer = ane_runtime_tensor_buffer(program, tensor);
    void *base = buffer->base;
    if (!base)
        ANE_TRY(device->ops->lock(device, ane_runtime_buffer_surface(buffer, buffer_set), write,
                                  &base));
    buffer->base = base;
    return ANE_OK;
}

ane_status ane_runtime_surfaces_unlock(ane_runtime_workspace *workspace,
                                       const ane_runtime_program *program, int buffer_set,
                                       bool outputs_written, ane_status so_far) {
    ane_device *device = workspace->runtime->device;
    for (int i = 0; i < port_count(program); i++) {
        ane_runtime_buffer *buffer = program->ports[i].buffer;
        if (!buffer->base) continue;
        buffer->base = NULL;
        bool write = i < program->compiled->input_count || outputs_written;
        ane_status status =
            device->ops->unlock(device, ane_runtime_buffer_surface(buffer, buffer_set), write);
        workspace->damaged |= status != ANE_OK;
        if (!so_far) so_far = status;
    }
    return so_far;
}

size_t ane_runtime_tensor_strides(const ane_runtime_program *program, int tensor, size_t *strides) {
    const ane_compiler_port_tensor *held = &program->compiled->tensors[tensor];
    if (held->kind == ANE_PORT_TENSOR_BAKED)
        return ane_compiler_tensor_strides(program->compiled, held, 0, 0, strides);
    const ane_runtime_buffer *buffer = ane_runtime_tensor_buffer(program, tensor);
    return ane_compiler_tensor_strides(program->compiled, held, buffer->plane_stride,
                                       buffer->row_stride, strides);
}

ane_runtime_view ane_runtime_tensor_view(const ane_runtime_program *program, int tensor) {
    const ane_compiler_port_tensor *held = &program->compiled->tensors[tensor];
    size_t strides[ANE_AXES], offset = ane_runtime_tensor_strides(program, tensor, strides);
    ane_half *base = held->kind == ANE_PORT_TENSOR_BAKED
                         ? ane_mil_blob_data(&program->blob, held->record)
                         : ane_runtime_tensor_buffer(program, tensor)->base;
    return ane_runtime_view_of(&held->layout, base + offset, strides);
}
