// Compiling, loading and unloading a program, on either route.
#include <pthread.h>
#include <stdio.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/ane/bridge.h"

// Only evaluation is reported to work from several threads, and all sessions share one connection
// to the system. So every other call to the framework holds this lock.
static pthread_mutex_t framework = PTHREAD_MUTEX_INITIALIZER;

static void *enter(const ane_bridge *bridge) {
    pthread_mutex_lock(&framework);
    return bridge->objc.push_pool();
}

static void leave(const ane_bridge *bridge, void *pool) {
    bridge->objc.pop_pool(pool);
    pthread_mutex_unlock(&framework);
}

static bool failed_to_load_before(const ane_bridge *bridge, const ane_device_source *source) {
    return bridge->unloadable_route == source->route &&
           bridge->unloadable_key.low == source->key.low &&
           bridge->unloadable_key.high == source->key.high;
}

// Apple's error codes change between releases, so any failure to load is treated as a full pool.
static ane_status load(ane_bridge *bridge, const ane_device_source *source,
                       const ane_bridge_program *program) {
    ane_status status = program->route->load(bridge, program->model);
    bridge->unloadable_key = source->key;
    bridge->unloadable_route = status ? source->route : ANE_ROUTE_AUTO;
    return status ? ANE_E_UNAVAILABLE : ANE_OK;
}

static ane_status compile_and_load(ane_bridge *bridge, const ane_device_source *source,
                                   ane_bridge_program *program) {
    const ane_bridge_route *route = program->route;
    ANE_TRY(ane_bridge_folder_fill(&program->folder, source));
    // A compile takes its full time even if the system has the program, so ask first.
    if (route->is_compiled(bridge, program->model)) {
        if (failed_to_load_before(bridge, source)) return load(bridge, source, program);
        program->loaded.was_cached = route->load(bridge, program->model) == ANE_OK;
        if (program->loaded.was_cached) return ANE_OK;
        // The system may keep a copy that it cannot load, such as one from an older compiler.
        route->purge(bridge, program->model);
        ANE_TRY(ane_bridge_folder_fill(&program->folder, source));
    }
    ANE_TRY(route->compile(bridge, program->model));
    return load(bridge, source, program);
}

// A failed unload is tried once more, because a program that stays loaded holds a place in a pool
// that the whole machine shares.
static ane_status unload(const ane_bridge *bridge, const ane_bridge_program *program) {
    if (program->route->unload(bridge, program->model) == ANE_OK) return ANE_OK;
    return program->route->unload(bridge, program->model);
}

static void free_program(const ane_bridge *bridge, ane_bridge_program *program) {
    ane_ns_release(&bridge->objc, program->model);
    ane_bridge_port_list_free(&program->inputs);
    ane_bridge_port_list_free(&program->outputs);
    free(program);
}

static ane_status prepare(ane_bridge *bridge, const ane_device_source *source,
                          ane_bridge_program *program) {
    ANE_TRY(ane_bridge_methods_check(bridge->methods, program->route->need));
    ANE_TRY(program->route->create(bridge, source, program));
    ANE_TRY(compile_and_load(bridge, source, program));
    ane_status status = ane_bridge_read_layout(bridge, source, program);
    if (!status) return ANE_OK;
    char cause[ANE_ERROR_CAPACITY];
    snprintf(cause, sizeof cause, "%s", ane_last_error());
    unload(bridge, program);
    return ane_fail(status, "%s", cause);
}

ane_status ane_bridge_load(ane_device *device, const ane_device_source *source,
                           ane_device_program **out) {
    ane_bridge *bridge = (ane_bridge *)device;
    *out = NULL;
    ane_bridge_program *program = ane_alloc(1, sizeof *program);
    if (!program) return ANE_E_MEMORY;
    program->route = ane_bridge_find_route(source->route);
    void *pool = enter(bridge);
    ane_status status = prepare(bridge, source, program);
    bool lacks_folder = *program->folder.path && !program->folder.locked;
    device->obstacle = lacks_folder ? ANE_DEVICE_FOLDER_LOCKED : ANE_DEVICE_POOL_FULL;
    ane_bridge_folder_unlock(&program->folder, status != ANE_OK);
    if (status)
        free_program(bridge, program);
    else
        *out = &program->loaded;
    leave(bridge, pool);
    return status;
}

ane_status ane_bridge_unload(ane_device *device, ane_device_program *loaded, bool purge) {
    ane_bridge *bridge = (ane_bridge *)device;
    ane_bridge_program *program = (ane_bridge_program *)loaded;
    void *pool = enter(bridge);
    // The framework may remove the folder, which another process could be compiling from. If the
    // lock cannot be had, unload anyway, since freeing the place in the pool matters more.
    ane_bridge_folder_lock(&program->folder);
    ane_status status = unload(bridge, program);
    if (purge) program->route->purge(bridge, program->model);
    ane_bridge_folder_unlock(&program->folder, purge || !program->keeps_folder);
    free_program(bridge, program);
    leave(bridge, pool);
    return status;
}

void ane_bridge_describe(ane_device *device, const ane_device_program *loaded, char *line,
                         size_t capacity) {
    const ane_bridge *bridge = (const ane_bridge *)device;
    const ane_bridge_program *program = (const ane_bridge_program *)loaded;
    void *pool = enter(bridge);
    ane_objc_id attributes = ane_bridge_get(bridge, program->model, program->route->attributes);
    ane_ns_describe(&bridge->objc, attributes, line, capacity);
    leave(bridge, pool);
}
