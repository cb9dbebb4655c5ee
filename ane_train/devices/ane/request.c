// IOSurfaces, and the requests that bind them to a program's ports.
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/ane/bridge.h"

enum { LOCK_READ_ONLY = 1 };  // kIOSurfaceLockReadOnly.

typedef struct {
    ane_device_binding binding;
    ane_objc_id request;  // Retained.
} bridge_binding;

// A surface is described as one row of bytes, because the compiled program decides the layout.
static ane_objc_id flat_properties(const ane_objc *objc, size_t bytes) {
    const struct {
        const char *key;
        size_t value;
    } properties[] = {
        {"IOSurfaceWidth", bytes},       {"IOSurfaceHeight", 1},
        {"IOSurfaceBytesPerElement", 1}, {"IOSurfaceBytesPerRow", bytes},
        {"IOSurfaceAllocSize", bytes},   {"IOSurfacePixelFormat", 0},
    };
    ane_objc_id keys[ANE_LENGTH(properties)], values[ANE_LENGTH(properties)];
    for (size_t i = 0; i < ANE_LENGTH(properties); i++) {
        keys[i] = ane_ns_string(objc, properties[i].key);
        values[i] = ane_ns_number(objc, properties[i].value);
    }
    return ane_ns_dictionary(objc, keys, values, ANE_LENGTH(properties));
}

static ane_status fill_with_zeros(ane_device *device, ane_device_surface *surface) {
    if (!surface->io_surface)
        return ane_fail(ANE_E_DEVICE, "IOSurfaceCreate refused %zu bytes", surface->bytes);
    void *base;
    ANE_TRY(ane_bridge_lock(device, surface, true, &base));
    memset(base, 0, surface->bytes);
    return ane_bridge_unlock(device, surface, true);
}

ane_status ane_bridge_create_surface(ane_device *device, size_t bytes, ane_device_surface **out) {
    const ane_objc *objc = &((ane_bridge *)device)->objc;
    *out = NULL;
    ane_device_surface *surface = ane_alloc(1, sizeof *surface);
    if (!surface) return ANE_E_MEMORY;
    void *pool = objc->push_pool();
    ane_objc_id properties = flat_properties(objc, bytes);
    *surface = (ane_device_surface){bytes, properties ? objc->create_surface(properties) : NULL};
    objc->pop_pool(pool);
    ane_status status = fill_with_zeros(device, surface);
    if (status)
        ane_bridge_free_surface(device, surface);
    else
        *out = surface;
    return status;
}

void ane_bridge_free_surface(ane_device *device, ane_device_surface *surface) {
    const ane_objc *objc = &((ane_bridge *)device)->objc;
    if (surface && surface->io_surface) {
        void *pool = objc->push_pool();
        objc->cf_release(surface->io_surface);
        objc->pop_pool(pool);
    }
    free(surface);
}

ane_status ane_bridge_lock(ane_device *device, ane_device_surface *surface, bool write,
                           void **base) {
    const ane_objc *objc = &((ane_bridge *)device)->objc;
    *base = NULL;
    int code = objc->lock_surface(surface->io_surface, write ? 0 : LOCK_READ_ONLY, NULL);
    if (code) return ane_fail(ANE_E_DEVICE, "IOSurfaceLock failed with 0x%x", (unsigned)code);
    *base = objc->surface_base(surface->io_surface);
    if (*base) return ANE_OK;
    ane_bridge_unlock(device, surface, write);
    return ane_fail(ANE_E_DEVICE, "IOSurfaceGetBaseAddress gave no address");
}

ane_status ane_bridge_unlock(ane_device *device, ane_device_surface *surface, bool write) {
    const ane_objc *objc = &((ane_bridge *)device)->objc;
    int code = objc->unlock_surface(surface->io_surface, write ? 0 : LOCK_READ_ONLY, NULL);
    if (code) return ane_fail(ANE_E_DEVICE, "IOSurfaceUnlock failed with 0x%x", (unsigned)code);
    return ANE_OK;
}

// The inputs or the outputs of a request are the wrapped surfaces and the symbol index of each.
typedef struct {
    ane_objc_id surfaces, indices;
} request_half;

static ane_status wrap(const ane_bridge *bridge, const ane_bridge_port_list *ports,
                       ane_device_surface *const *surfaces, request_half *out) {
    const ane_objc *objc = &bridge->objc;
    const ane_bridge_method *make = &bridge->methods[ANE_BRIDGE_WRAP_SURFACE];
    *out = (request_half){ane_ns_array(objc, ports->count), ane_ns_array(objc, ports->count)};
    bool listed = out->surfaces && out->indices;
    for (size_t i = 0; listed && i < ports->count; i++) {
        ane_objc_id wrapped = ANE_OBJC_SEND(objc, ane_objc_id, void *)(make->owner, make->selector,
                                                                       surfaces[i]->io_surface);
        if (!wrapped) return ane_bridge_fail(bridge, ANE_BRIDGE_WRAP_SURFACE, NULL);
        listed = ane_ns_append(objc, out->surfaces, wrapped) &&
                 ane_ns_append(objc, out->indices, ane_ns_number(objc, ports->indices[i]));
    }
    return listed ? ANE_OK : ane_fail(ANE_E_DEVICE, "Foundation could not list the surfaces");
}

static ane_status make_request(const ane_bridge *bridge, const ane_bridge_program *program,
                               ane_device_surface *const *inputs,
                               ane_device_surface *const *outputs, ane_objc_id *request) {
    const ane_objc *objc = &bridge->objc;
    const ane_bridge_method *make = &bridge->methods[ANE_BRIDGE_MAKE_REQUEST];
    request_half in, out;
    ANE_TRY(wrap(bridge, &program->inputs, inputs, &in));
    ANE_TRY(wrap(bridge, &program->outputs, outputs, &out));
    ane_objc_id procedure = ane_ns_number(objc, program->procedure);
    if (!procedure) return ane_fail(ANE_E_DEVICE, "Foundation could not make a number");
    // The request gets no weights buffer, which is reported to have no effect, and no statistics,
    // which are reported to be unreliable.
    ane_objc_id made = ANE_OBJC_SEND(objc, ane_objc_id, ane_objc_id, ane_objc_id, ane_objc_id,
                                     ane_objc_id, ane_objc_id, ane_objc_id, ane_objc_id)(
        make->owner, make->selector, in.surfaces, in.indices, out.surfaces, out.indices, NULL, NULL,
        procedure);
    *request = ane_ns_retain(objc, made);
    return made ? ANE_OK : ane_bridge_fail(bridge, ANE_BRIDGE_MAKE_REQUEST, NULL);
}

ane_status ane_bridge_bind(ane_device *device, ane_device_program *program,
                           ane_device_surface *const *inputs, ane_device_surface *const *outputs,
                           ane_device_binding **out) {
    const ane_bridge *bridge = (const ane_bridge *)device;
    *out = NULL;
    bridge_binding *bound = ane_alloc(1, sizeof *bound);
    if (!bound) return ANE_E_MEMORY;
    bound->binding.program = program;
    void *pool = bridge->objc.push_pool();
    ane_status status =
        make_request(bridge, (ane_bridge_program *)program, inputs, outputs, &bound->request);
    bridge->objc.pop_pool(pool);
    if (status)
        free(bound);
    else
        *out = &bound->binding;
    return status;
}

void ane_bridge_unbind(ane_device *device, ane_device_binding *binding) {
    if (!binding) return;
    const ane_objc *objc = &((ane_bridge *)device)->objc;
    void *pool = objc->push_pool();
    ane_ns_release(objc, ((bridge_binding *)binding)->request);
    objc->pop_pool(pool);
    free(binding);
}

ane_status ane_bridge_evaluate(ane_device *device, ane_device_binding *binding) {
    const ane_bridge *bridge = (const ane_bridge *)device;
    const ane_bridge_program *program = (const ane_bridge_program *)binding->program;
    void *pool = bridge->objc.push_pool();
    ane_status status =
        program->route->evaluate(bridge, program->model, ((bridge_binding *)binding)->request);
    bridge->objc.pop_pool(pool);
    return status;
}
