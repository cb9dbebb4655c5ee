// A program's surfaces, laid out as the loaded program reports.
#include <string.h>

#include "ane_train/runtime/plan.h"

// One size for all of a program's surfaces, in this unit, satisfies every report on their sizes.
// Most reports allow mixed sizes, so those are tried where one size would take too much memory.
enum { SURFACE_UNIT = 65536, MOST_BYTES_AT_ONE_SIZE = 256 << 20, MOST_PORTS = 256 };

static int port_count(const ane_program *program) {
    return program->code.input_count + program->code.output_count;
}

static bool has_sound_layout(const ane_port *port, const int *dims) {
    size_t channels = (size_t)dims[0], height = (size_t)dims[1];
    size_t row = (size_t)dims[2] * sizeof(ane_half);
    size_t plane = (height - 1) * port->row_stride + row;
    return port->batches == 1 && port->channels == dims[0] && port->height == dims[1] &&
           port->width == dims[2] && (port->row_stride | port->plane_stride) % 2 == 0 &&
           port->row_stride >= row && port->plane_stride >= plane &&
           port->bytes >= (channels - 1) * port->plane_stride + plane;
}

static ane_status adopt_port(ane_program *program, int number) {
    const ane_loaded *loaded = program->lease.loaded;
    const ane_port_shape *shape = &program->code.ports[number];
    bool is_input = number < program->code.input_count;
    const ane_port *ports = is_input ? loaded->inputs : loaded->outputs;
    size_t count = is_input ? loaded->input_count : loaded->output_count, index = 0;
    while (index < count && strcmp(ports[index].name, shape->name) != 0) index++;
    if (index == count) return ane_fail(ANE_E_DEVICE, "the program has no port %s", shape->name);

    const ane_port *port = &ports[index];
    ane_buffer *buffer = &program->buffers[number];
    size_t plane = port->plane_stride / sizeof(ane_half), row = port->row_stride / sizeof(ane_half);
    bool moved =
        buffer->surfaces[0] && (plane != buffer->plane_stride || row != buffer->row_stride);
    bool stacks = shape->dims[1] == 1 || plane == row * (size_t)shape->dims[1];
    if (!has_sound_layout(port, shape->dims) || moved ||
        (is_input && program->code.packed && !stacks))
        return ane_fail(ANE_E_DEVICE,
                        "port %s is [1, %d, %d, %d], but was loaded as [%d, %d, %d, %d] with rows "
                        "of %zu bytes and planes of %zu",
                        shape->name, shape->dims[0], shape->dims[1], shape->dims[2], port->batches,
                        port->channels, port->height, port->width, port->row_stride,
                        port->plane_stride);
    buffer->plane_stride = plane;
    buffer->row_stride = row;
    buffer->index = (int)index;
    buffer->bytes = ane_round_up(port->bytes, SURFACE_UNIT);
    return ANE_OK;
}

static ane_status create_surfaces(const ane_plan *plan, ane_program *program) {
    size_t largest = 0;
    for (int i = 0; i < port_count(program); i++)
        largest = ANE_MAX(largest, program->buffers[i].bytes);
    bool mixed = !(plan->work.rung & ANE_RUNG_ONE_SIZE) &&
                 largest * (size_t)port_count(program) > MOST_BYTES_AT_ONE_SIZE;
    plan->engine->mixed_sizes |= mixed;
    for (int i = 0; i < port_count(program); i++) {
        ane_buffer *buffer = &program->buffers[i];
        for (int lane = 0; lane < (buffer->per_lane ? ANE_LANES : 1); lane++)
            if (!buffer->surfaces[lane])
                ANE_TRY(ane_cache_create_surface(
                    plan->engine->cache, mixed ? buffer->bytes : largest, &buffer->surfaces[lane]));
    }
    return ANE_OK;
}

ane_status ane_surfaces_adopt(const ane_plan *plan, ane_program *program) {
    const ane_loaded *loaded = program->lease.loaded;
    if (loaded->input_count != (size_t)program->code.input_count ||
        loaded->output_count != (size_t)program->code.output_count)
        return ane_fail(ANE_E_DEVICE,
                        "a program of %d inputs and %d outputs was loaded with %zu and %zu",
                        program->code.input_count, program->code.output_count, loaded->input_count,
                        loaded->output_count);
    for (int i = 0; i < port_count(program); i++) ANE_TRY(adopt_port(program, i));
    return create_surfaces(plan, program);
}

void ane_surfaces_free(const ane_plan *plan, ane_program *program) {
    for (int i = 0; program->buffers && i < port_count(program); i++)
        for (int lane = 0; lane < ANE_LANES; lane++)
            ane_cache_free_surface(plan->engine->cache, program->buffers[i].surfaces[lane]);
}

ane_surface *ane_buffer_surface(const ane_buffer *buffer, int lane) {
    return buffer->surfaces[buffer->per_lane ? lane : 0];
}

ane_status ane_surfaces_bind(const ane_plan *plan, ane_program *program, int lane) {
    if (program->lease.bindings[lane]) return ANE_OK;
    ane_surface *inputs[MOST_PORTS], *outputs[MOST_PORTS];
    for (int i = 0; i < port_count(program); i++) {
        const ane_buffer *buffer = &program->buffers[i];
        (i < program->code.input_count ? inputs : outputs)[buffer->index] =
            ane_buffer_surface(buffer, lane);
    }
    return ane_cache_bind(plan->engine->cache, &program->lease, lane, inputs, outputs);
}

ane_buffer *ane_slot_buffer(const ane_program *program, int slot) {
    const ane_slot *held = &program->code.slots[slot];
    int first = held->kind == ANE_SLOT_OUTPUT ? program->code.input_count : 0;
    return &program->buffers[first + held->port];
}

ane_status ane_slot_lock(const ane_plan *plan, const ane_program *program, int slot, int lane,
                         bool write) {
    ane_device *device = plan->engine->device;
    ane_buffer *buffer = ane_slot_buffer(program, slot);
    void *base = buffer->base;
    if (!base) ANE_TRY(device->ops->lock(device, ane_buffer_surface(buffer, lane), write, &base));
    buffer->base = base;
    return ANE_OK;
}

ane_status ane_surfaces_unlock(ane_plan *plan, const ane_program *program, int lane,
                               bool outputs_written, ane_status so_far) {
    ane_device *device = plan->engine->device;
    for (int i = 0; i < port_count(program); i++) {
        ane_buffer *buffer = &program->buffers[i];
        if (!buffer->base) continue;
        buffer->base = NULL;
        bool write = i < program->code.input_count || outputs_written;
        ane_status status = device->ops->unlock(device, ane_buffer_surface(buffer, lane), write);
        plan->damaged |= status != ANE_OK;
        if (!so_far) so_far = status;
    }
    return so_far;
}

size_t ane_slot_layout(const ane_program *program, int slot, size_t *strides) {
    const ane_slot *held = &program->code.slots[slot];
    ane_term term = ane_term_of(&held->form);
    strides[2] = 1;
    if (held->kind == ANE_SLOT_BAKED) {
        strides[1] = (size_t)term.dims[2];
    } else {
        const ane_buffer *buffer = ane_slot_buffer(program, slot);
        strides[0] = buffer->plane_stride;
        strides[1] = buffer->row_stride;
        if (held->kind == ANE_SLOT_OUTPUT || !program->code.packed) return 0;
        if (program->code.ports[0].dims[1] == 1) strides[1] = buffer->plane_stride;
    }
    strides[0] = strides[1] * (size_t)term.dims[1];
    return (size_t)held->first_row * strides[1];
}

ane_view ane_slot_view(const ane_program *program, int slot) {
    const ane_slot *held = &program->code.slots[slot];
    size_t strides[ANE_AXES], offset = ane_slot_layout(program, slot, strides);
    ane_half *base = held->kind == ANE_SLOT_BAKED ? ane_blob_data(&program->code.blob, held->record)
                                                  : ane_slot_buffer(program, slot)->base;
    return ane_view_of(&held->form, base + offset, strides);
}
