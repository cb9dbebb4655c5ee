#include <string.h>

#include "ane_train/base/fp16.h"
#include "ane_train/base/memory.h"
#include "ane_train/session/mil_program.h"

struct ane_mil_request {
    ane_mil_program *program;
    ane_device_lease lease;  // It is pinned for the life of the request, and has one binding.
    bool in_flight;
    ane_surface_info surface_info;   // The latest result of ane_mil_request_surface().
    ane_device_surface *surfaces[];  // One for each port.
};

static ane_status require_own_process(const ane_mil_program *program) {
    if (!ane_mil_program_is_inherited(program)) return ANE_OK;
    return ane_fail(ANE_E_UNAVAILABLE,
                    "a forked child cannot run a program that its parent compiled");
}

// All surfaces get the size of the largest, since some systems are reported to demand that.
static ane_status bind_surfaces(ane_mil_request *request) {
    const ane_mil_program *program = request->program;
    const ane_device_program *loaded = request->lease.loaded;
    size_t bytes = 0;
    for (size_t i = 0; i < program->port_count; i++)
        bytes = ANE_MAX(bytes, ane_device_surface_size(ane_mil_loaded_port(loaded, i)->bytes));
    for (size_t i = 0; i < program->port_count; i++)
        ANE_TRY(ane_device_cache_create_surface(program->cache, bytes, &request->surfaces[i]));
    return ane_device_cache_bind(program->cache, &request->lease, 0, request->surfaces,
                                 request->surfaces + loaded->input_count);
}

ane_status ane_mil_request_create(ane_mil_program *program, ane_mil_request **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(program);
    ANE_TRY(require_own_process(program));
    ane_mil_request *request =
        ane_alloc(1, sizeof *request + program->port_count * sizeof *request->surfaces);
    if (!request) return ANE_E_MEMORY;
    request->program = program;
    ane_device_cache_result result;
    ane_status status = ane_mil_program_pin(program, &request->lease, NULL, &result);
    if (!status) status = bind_surfaces(request);
    if (status)
        ane_mil_request_free(request);
    else
        *out = request;
    return status;
}

static void release_device_objects(ane_mil_request *request) {
    ane_device_cache *cache = request->program->cache;
    if (request->in_flight) ane_mil_request_wait(request);
    if (request->lease.entry) ane_device_cache_unpin(&request->lease);
    (void)ane_device_cache_release(cache, &request->lease, false);
    for (size_t i = 0; i < request->program->port_count; i++)
        ane_device_cache_free_surface(cache, request->surfaces[i]);
}

void ane_mil_request_free(ane_mil_request *request) {
    if (request && !ane_mil_program_is_inherited(request->program)) release_device_objects(request);
    free(request);
}

static ane_status expect_idle(const ane_mil_request *request) {
    ANE_TRY(require_own_process(request->program));
    if (!request->in_flight) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "the request is in flight; wait for it first");
}

static ane_status find_port(const ane_mil_request *request, const char *name, size_t *out) {
    const ane_mil_program *program = request->program;
    ANE_TRY(expect_idle(request));
    for (*out = 0; *out < program->port_count; ++*out)
        if (strcmp(program->ports[*out].name, name) == 0) return ANE_OK;
    ane_set_error("there is no port \"%.100s\"; the program has", name);
    for (size_t i = 0; i < program->port_count; i++)
        ane_set_error("%s%s %s", ane_last_error(), i ? "," : "", program->ports[i].name);
    return ANE_E_ARGUMENT;
}

static void *row_of(const ane_device_port *port, void *base, size_t row) {
    size_t height = (size_t)port->height, channels = (size_t)port->channels;
    size_t plane = row / height;
    size_t offset = plane / channels * port->batch_stride + plane % channels * port->plane_stride +
                    row % height * port->row_stride;
    return (char *)base + offset;
}

// Writes `from` into the port, or if that is NULL reads the port into `to`.
static ane_status transfer(ane_mil_request *request, const char *name, const float *from, float *to,
                           size_t count) {
    size_t index;
    ANE_TRY(find_port(request, name, &index));
    const ane_mil_port_info *info = &request->program->ports[index];
    if (count != info->count)
        return ane_fail(ANE_E_ARGUMENT, "%s has %zu values, not %zu", name, info->count, count);
    if (from && info->is_output) return ane_fail(ANE_E_ARGUMENT, "%s is an output", name);
    const ane_device_port *port = ane_mil_loaded_port(request->lease.loaded, index);
    ane_device *device = request->program->device;
    void *base;
    ANE_TRY(device->ops->lock(device, request->surfaces[index], from != NULL, &base));
    size_t width = (size_t)port->width;
    for (size_t row = 0; row * width < count; row++) {
        if (port->is_fp32 && from)
            memcpy(row_of(port, base, row), from + row * width, width * sizeof(float));
        else if (port->is_fp32)
            memcpy(to + row * width, row_of(port, base, row), width * sizeof(float));
        else if (from)
            ane_floats_to_halves(from + row * width, row_of(port, base, row), width, 1);
        else
            ane_halves_to_floats(row_of(port, base, row), to + row * width, width, 1);
    }
    return device->ops->unlock(device, request->surfaces[index], from != NULL);
}

ane_status ane_mil_request_write(ane_mil_request *request, const char *port, const float *values,
                                 size_t count) {
    ANE_REQUIRE(request);
    ANE_REQUIRE(port);
    ANE_REQUIRE(values);
    return transfer(request, port, values, NULL, count);
}

ane_status ane_mil_request_read(ane_mil_request *request, const char *port, float *values,
                                size_t count) {
    ANE_REQUIRE(request);
    ANE_REQUIRE(port);
    ANE_REQUIRE(values);
    return transfer(request, port, NULL, values, count);
}

ane_status ane_mil_request_submit(ane_mil_request *request) {
    ANE_REQUIRE(request);
    ANE_TRY(expect_idle(request));
    ANE_TRY(ane_device_queue_submit(request->program->queue, request->lease.bindings[0]));
    request->in_flight = true;
    return ANE_OK;
}

ane_status ane_mil_request_wait(ane_mil_request *request) {
    ANE_REQUIRE(request);
    ANE_TRY(require_own_process(request->program));
    if (!request->in_flight) return ane_fail(ANE_E_ARGUMENT, "the request is not in flight");
    request->in_flight = false;
    return ane_device_queue_wait(request->program->queue, request->lease.bindings[0]);
}

// Returns the stride between rows when the port is seen as a matrix of batches * channels * height
// rows. Returns 0 if those rows are not evenly spaced.
static size_t matrix_row_stride(const ane_device_port *port) {
    const size_t counts[] = {(size_t)port->height, (size_t)port->channels, (size_t)port->batches};
    const size_t strides[] = {port->row_stride, port->plane_stride, port->batch_stride};
    size_t stride = port->row_stride, rows = 1;
    for (size_t i = 0; i < ANE_LENGTH(counts); i++) {
        if (counts[i] == 1) continue;
        if (rows == 1) stride = strides[i];
        if (strides[i] != rows * stride) return 0;
        rows *= counts[i];
    }
    return stride;
}

ane_status ane_mil_request_surface(ane_mil_request *request, const char *port,
                                   const ane_surface_info **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(request);
    ANE_REQUIRE(port);
    size_t index;
    ANE_TRY(find_port(request, port, &index));
    const ane_device_port *layout = ane_mil_loaded_port(request->lease.loaded, index);
    ane_device_surface *surface = request->surfaces[index];
    ane_surface_info info = {.io_surface = surface->io_surface,
                             .bytes = surface->bytes,
                             .row_stride = matrix_row_stride(layout),
                             .column_stride = layout->is_fp32 ? sizeof(float) : sizeof(ane_half),
                             .rows = layout->batches * layout->channels * layout->height,
                             .columns = layout->width};
    if (!info.row_stride)
        return ane_fail(ANE_E_UNAVAILABLE, "the rows of %s are not evenly spaced", port);
    ane_device *device = request->program->device;
    ANE_TRY(device->ops->lock(device, surface, false, &info.base));
    ANE_TRY(device->ops->unlock(device, surface, false));
    request->surface_info = info;
    *out = &request->surface_info;
    return ANE_OK;
}
