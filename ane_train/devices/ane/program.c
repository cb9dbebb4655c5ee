// Compiling, loading and unloading a program, on either route.
#include <pthread.h>
#include <stdio.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/ane/bridge.h"

// Only evaluation has been seen to work from several threads. Sessions share the one connection.
static pthread_mutex_t framework = PTHREAD_MUTEX_INITIALIZER;

static void *enter(const ane_bridge *bridge) {
    pthread_mutex_lock(&framework);
    return bridge->objc.push_pool();
}

static void leave(const ane_bridge *bridge, void *pool) {
    bridge->objc.pop_pool(pool);
    pthread_mutex_unlock(&framework);
}

static bool is_stranded(const ane_bridge *bridge, const ane_program_source *source) {
    return bridge->stranded_route == source->route && bridge->stranded_key.low == source->key.low &&
           bridge->stranded_key.high == source->key.high;
}

// Apple's codes change between releases, so any failure to load is taken for a full pool.
static ane_status load(ane_bridge *bridge, const ane_program_source *source,
                       const ane_bridge_program *program) {
    ane_status status = program->route->load(bridge, program->model);
    bridge->stranded_key = source->key;
    bridge->stranded_route = status ? source->route : ANE_ROUTE_AUTO;
    return status ? ANE_E_UNAVAILABLE : ANE_OK;
}

static ane_status compile_and_load(ane_bridge *bridge, const ane_program_source *source,
                                   ane_bridge_program *program) {
    const ane_bridge_route *route = program->route;
    ANE_TRY(ane_stage_fill(&program->stage, source));
    // A compile pays in full even for a program that the system has.
    if (route->is_compiled(bridge, program->model)) {
        if (is_stranded(bridge, source)) return load(bridge, source, program);
        program->loaded.was_cached = route->load(bridge, program->model) == ANE_OK;
        if (program->loaded.was_cached) return ANE_OK;
        // The system may keep a copy that it cannot load, such as one from an older compiler.
        route->purge(bridge, program->model);
        ANE_TRY(ane_stage_fill(&program->stage, source));
    }
    ANE_TRY(route->compile(bridge, program->model));
    return load(bridge, source, program);
}

// A program that stays loaded holds a place in a pool that the whole machine shares.
static ane_status unload(const ane_bridge *bridge, const ane_bridge_program *program) {
    if (program->route->unload(bridge, program->model) == ANE_OK) return ANE_OK;
    return program->route->unload(bridge, program->model);
}

static void free_program(const ane_bridge *bridge, ane_bridge_program *program) {
    ane_ns_release(&bridge->objc, program->model);
    ane_port_list_free(&program->inputs);
    ane_port_list_free(&program->outputs);
    free(program);
}

static ane_status prepare(ane_bridge *bridge, const ane_program_source *source,
                          ane_bridge_program *program) {
    ANE_TRY(ane_methods_check(bridge->methods, program->route->need));
    ANE_TRY(program->route->create(bridge, source, program));
    ANE_TRY(compile_and_load(bridge, source, program));
    ane_status status = ane_bridge_read_layout(bridge, source, program);
    if (!status) return ANE_OK;
    char cause[ANE_ERROR_CAPACITY];
    snprintf(cause, sizeof cause, "%s", ane_last_error());
    unload(bridge, program);
    return ane_fail(status, "%s", cause);
}

ane_status ane_bridge_load(ane_device *device, const ane_program_source *source, ane_loaded **out) {
    ane_bridge *bridge = (ane_bridge *)device;
    *out = NULL;
    ane_bridge_program *program = ane_alloc(1, sizeof *program);
    if (!program) return ANE_E_MEMORY;
    program->route = ane_bridge_find_route(source->route);
    void *pool = enter(bridge);
    ane_status status = prepare(bridge, source, program);
    ane_stage_unlock(&program->stage, status != ANE_OK);
    if (status)
        free_program(bridge, program);
    else
        *out = &program->loaded;
    leave(bridge, pool);
    return status;
}

ane_status ane_bridge_unload(ane_device *device, ane_loaded *loaded, bool purge) {
    ane_bridge *bridge = (ane_bridge *)device;
    ane_bridge_program *program = (ane_bridge_program *)loaded;
    void *pool = enter(bridge);
    // The framework may remove the folder, which another process could be compiling from. Without
    // the lock, giving up the place in the pool still matters more.
    ane_stage_lock(&program->stage);
    ane_status status = unload(bridge, program);
    if (purge) program->route->purge(bridge, program->model);
    ane_stage_unlock(&program->stage, purge || !program->keeps_folder);
    free_program(bridge, program);
    leave(bridge, pool);
    return status;
}

void ane_bridge_describe(ane_device *device, const ane_loaded *loaded, char *line,
                         size_t capacity) {
    const ane_bridge *bridge = (const ane_bridge *)device;
    const ane_bridge_program *program = (const ane_bridge_program *)loaded;
    void *pool = enter(bridge);
    ane_id attributes = ane_bridge_get(bridge, program->model, program->route->attributes);
    ane_ns_describe(&bridge->objc, attributes, line, capacity);
    leave(bridge, pool);
}
