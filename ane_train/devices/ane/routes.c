// The two routes: _ANEInMemoryModel, and _ANEClient with _ANEModel.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/file.h"
#include "ane_train/base/text.h"
#include "ane_train/devices/ane/bridge.h"

enum { QOS = 21 };  // QOS_CLASS_DEFAULT.

static ane_status fail_foundation(const char *what) {
    return ane_fail(ANE_E_DEVICE, "Foundation could not make %s", what);
}

// The memory route

// The framework takes the first entry that it enumerates as a file's name and contents, and raises
// an exception if that is the number.
static ane_objc_id weight_entry(const ane_objc *objc, const ane_mil_weight_file *file) {
    ane_objc_id keys[] = {ane_ns_string(objc, "data"), ane_ns_string(objc, "offset")};
    ane_objc_id values[] = {ane_ns_data(objc, file->data, file->size), ane_ns_number(objc, 0)};
    ane_objc_id entry = ane_ns_dictionary(objc, keys, values, 2);
    if (!entry) return NULL;
    const char *first = ane_ns_first_key(objc, entry);
    return first && strcmp(first, "data") == 0 ? entry : ane_ns_dictionary(objc, keys, values, 1);
}

// Apple's compiler reads the weights from files. This dictionary only goes into the identifier by
// which programs are cached.
static ane_status make_weights(const ane_objc *objc, const ane_device_source *source,
                               ane_objc_id *out) {
    ane_objc_id *keys = ane_alloc(2 * source->file_count, sizeof *keys);
    if (!keys) return ANE_E_MEMORY;
    ane_objc_id *values = keys + source->file_count;
    ane_status status = ANE_OK;
    for (size_t i = 0; !status && i < source->file_count; i++) {
        char *path = ane_format("@model_path/%s", source->files[i].path);
        if (!path) status = ANE_E_MEMORY;
        keys[i] = path ? ane_ns_string(objc, path) : NULL;
        values[i] = weight_entry(objc, &source->files[i]);
        free(path);
    }
    *out = ane_ns_dictionary(objc, keys, values, source->file_count);
    free(keys);
    return status || *out ? status : fail_foundation("the dictionary of weights");
}

// The framework chooses the folder. Choosing another is reported to fail on macOS 27.
static ane_status name_memory_folder(const ane_bridge *bridge, ane_bridge_program *program) {
    const ane_objc *objc = &bridge->objc;
    const char *name =
        ane_ns_text(objc, ane_bridge_get(bridge, program->model, ANE_BRIDGE_MEMORY_IDENTIFIER));
    if (!name) return ane_bridge_fail(bridge, ANE_BRIDGE_MEMORY_IDENTIFIER, NULL);
    const char *told =
        ane_ns_text(objc, ane_bridge_get(bridge, program->model, ANE_BRIDGE_MEMORY_PATH));
    const char *last = told ? strrchr(told, '/') : NULL;
    char parent[PATH_MAX];
    if (last && strcmp(last + 1, name) == 0) {
        snprintf(parent, sizeof parent, "%.*s", (int)(last - told), told);
    } else {
        const char *temporary = ane_ns_text(objc, objc->temporary_folder());
        if (!temporary) return fail_foundation("the temporary folder's name");
        snprintf(parent, sizeof parent, "%s", temporary);
    }
    ANE_TRY(ane_folder_create(parent));
    return ane_bridge_folder_name(&program->folder, parent, name);
}

static ane_status memory_create(ane_bridge *bridge, const ane_device_source *source,
                                ane_bridge_program *program) {
    const ane_objc *objc = &bridge->objc;
    const ane_bridge_method *describe = &bridge->methods[ANE_BRIDGE_MEMORY_DESCRIBE];
    const ane_bridge_method *make = &bridge->methods[ANE_BRIDGE_MEMORY_MAKE];
    ane_objc_id weights;
    ANE_TRY(make_weights(objc, source, &weights));
    ane_objc_id text = ane_ns_data(objc, source->text, source->text_size);
    if (!text) return fail_foundation("the program's text");
    ane_objc_id descriptor =
        ANE_OBJC_SEND(objc, ane_objc_id, ane_objc_id, ane_objc_id, ane_objc_id)(
            describe->owner, describe->selector, text, weights, NULL);
    if (!descriptor) return ane_bridge_fail(bridge, ANE_BRIDGE_MEMORY_DESCRIBE, NULL);
    ane_objc_id model =
        ANE_OBJC_SEND(objc, ane_objc_id, ane_objc_id)(make->owner, make->selector, descriptor);
    if (!ane_ns_is(objc, model, make->owner))
        return ane_bridge_fail(bridge, ANE_BRIDGE_MEMORY_MAKE, NULL);
    program->model = ane_ns_retain(objc, model);
    return name_memory_folder(bridge, program);
}

static bool memory_is_compiled(const ane_bridge *bridge, ane_objc_id model) {
    ane_objc_sel exists = bridge->methods[ANE_BRIDGE_MEMORY_EXISTS].selector;
    return exists && ANE_OBJC_SEND0(&bridge->objc, bool)(model, exists);
}

// Here and below only the returned value shows a failure, because some methods leave the error
// unset.
static ane_status memory_send(const ane_bridge *bridge, ane_bridge_method_id method,
                              ane_objc_id model) {
    ane_objc_id error = NULL, options = bridge->no_options;
    bool done = ANE_OBJC_SEND(&bridge->objc, bool, unsigned, ane_objc_id, ane_objc_id *)(
        model, bridge->methods[method].selector, QOS, options, &error);
    return done ? ANE_OK : ane_bridge_fail(bridge, method, error);
}

static ane_status memory_compile(const ane_bridge *bridge, ane_objc_id model) {
    return memory_send(bridge, ANE_BRIDGE_MEMORY_COMPILE, model);
}

static ane_status memory_load(const ane_bridge *bridge, ane_objc_id model) {
    return memory_send(bridge, ANE_BRIDGE_MEMORY_LOAD, model);
}

static ane_status memory_evaluate(const ane_bridge *bridge, ane_objc_id model,
                                  ane_objc_id request) {
    ane_objc_id error = NULL, options = bridge->no_options;
    bool done = ANE_OBJC_SEND(&bridge->objc, bool, unsigned, ane_objc_id, ane_objc_id,
                              ane_objc_id *)(
        model, bridge->methods[ANE_BRIDGE_MEMORY_EVALUATE].selector, QOS, options, request, &error);
    return done ? ANE_OK : ane_bridge_fail(bridge, ANE_BRIDGE_MEMORY_EVALUATE, error);
}

static ane_status memory_unload(const ane_bridge *bridge, ane_objc_id model) {
    ane_objc_id error = NULL;
    bool done = ANE_OBJC_SEND(&bridge->objc, bool, unsigned, ane_objc_id *)(
        model, bridge->methods[ANE_BRIDGE_MEMORY_UNLOAD].selector, QOS, &error);
    return done ? ANE_OK : ane_bridge_fail(bridge, ANE_BRIDGE_MEMORY_UNLOAD, error);
}

static void memory_purge(const ane_bridge *bridge, ane_objc_id model) {
    ane_objc_sel purge = bridge->methods[ANE_BRIDGE_MEMORY_PURGE].selector;
    if (purge) ANE_OBJC_SEND0(&bridge->objc, void)(model, purge);
}

// The client route, where the quality of service comes after the options

static ane_status connect_client(ane_bridge *bridge) {
    if (bridge->client) return ANE_OK;
    ane_objc_id kind = bridge->methods[ANE_BRIDGE_CLIENT_CONNECT].owner;
    ane_objc_id client = ane_bridge_get(bridge, kind, ANE_BRIDGE_CLIENT_CONNECT);
    if (!ane_ns_is(&bridge->objc, client, kind))
        return ane_bridge_fail(bridge, ANE_BRIDGE_CLIENT_CONNECT, NULL);
    bridge->client = ane_ns_retain(&bridge->objc, client);
    return ANE_OK;
}

static ane_status client_create(ane_bridge *bridge, const ane_device_source *source,
                                ane_bridge_program *program) {
    const ane_objc *objc = &bridge->objc;
    const ane_bridge_method *make = &bridge->methods[ANE_BRIDGE_CLIENT_MAKE];
    ANE_TRY(connect_client(bridge));
    // Apple's cache goes by the path and the key, so both must follow from the contents alone.
    char name[33];
    snprintf(name, sizeof name, "%016" PRIx64 "%016" PRIx64, source->key.high, source->key.low);
    ANE_TRY(ane_folder_create(bridge->host.programs));
    ANE_TRY(ane_bridge_folder_name(&program->folder, bridge->host.programs, name));
    // Apple's cache is only known to find a program whose source is still in place. So the folder
    // is kept, unless it has weights, which are too large.
    program->keeps_folder = source->file_count == 0;
    ANE_TRY(ane_bridge_folder_fill(&program->folder, source));

    ane_objc_id url = ane_ns_folder_url(objc, program->folder.path),
                key = ane_ns_string(objc, name);
    if (!url || !key) return fail_foundation("the program's address");
    ane_objc_id model = ANE_OBJC_SEND(objc, ane_objc_id, ane_objc_id, ane_objc_id)(
        make->owner, make->selector, url, key);
    if (!ane_ns_is(objc, model, make->owner))
        return ane_bridge_fail(bridge, ANE_BRIDGE_CLIENT_MAKE, NULL);
    program->model = ane_ns_retain(objc, model);
    return ANE_OK;
}

static bool client_is_compiled(const ane_bridge *bridge, ane_objc_id model) {
    ane_objc_sel exists = bridge->methods[ANE_BRIDGE_CLIENT_EXISTS].selector;
    return exists && ANE_OBJC_SEND(&bridge->objc, bool, ane_objc_id)(bridge->client, exists, model);
}

static ane_status client_send(const ane_bridge *bridge, ane_bridge_method_id method,
                              ane_objc_id model, ane_objc_id options) {
    if (!options) return fail_foundation("the options");
    ane_objc_id error = NULL;
    bool done =
        ANE_OBJC_SEND(&bridge->objc, bool, ane_objc_id, ane_objc_id, unsigned, ane_objc_id *)(
            bridge->client, bridge->methods[method].selector, model, options, QOS, &error);
    return done ? ANE_OK : ane_bridge_fail(bridge, method, error);
}

static ane_status client_compile(const ane_bridge *bridge, ane_objc_id model) {
    const ane_objc *objc = &bridge->objc;
    ane_objc_id keys[] = {ane_ns_string(objc, "kANEFModelType"),
                          ane_ns_string(objc, "kANEFNetPlistFilenameKey")};
    ane_objc_id values[] = {ane_ns_string(objc, "kANEFModelMIL"), ane_ns_string(objc, "model.mil")};
    return client_send(bridge, ANE_BRIDGE_CLIENT_COMPILE, model,
                       ane_ns_dictionary(objc, keys, values, 2));
}

static ane_status client_load(const ane_bridge *bridge, ane_objc_id model) {
    return client_send(bridge, ANE_BRIDGE_CLIENT_LOAD, model, bridge->no_options);
}

static ane_status client_evaluate(const ane_bridge *bridge, ane_objc_id model,
                                  ane_objc_id request) {
    ane_objc_id error = NULL, options = bridge->no_options;
    bool done = ANE_OBJC_SEND(&bridge->objc, bool, ane_objc_id, ane_objc_id, ane_objc_id, unsigned,
                              ane_objc_id *)(bridge->client,
                                             bridge->methods[ANE_BRIDGE_CLIENT_EVALUATE].selector,
                                             model, options, request, QOS, &error);
    return done ? ANE_OK : ane_bridge_fail(bridge, ANE_BRIDGE_CLIENT_EVALUATE, error);
}

static ane_status client_unload(const ane_bridge *bridge, ane_objc_id model) {
    return client_send(bridge, ANE_BRIDGE_CLIENT_UNLOAD, model, bridge->no_options);
}

static void client_purge(const ane_bridge *bridge, ane_objc_id model) {
    ane_objc_sel purge = bridge->methods[ANE_BRIDGE_CLIENT_PURGE].selector;
    if (purge) ANE_OBJC_SEND(&bridge->objc, void, ane_objc_id)(bridge->client, purge, model);
}

const ane_bridge_route *ane_bridge_find_route(ane_route route) {
    static const ane_bridge_route memory = {
        .need = ANE_BRIDGE_NEEDED_BY_MEMORY,
        .attributes = ANE_BRIDGE_MEMORY_ATTRIBUTES,
        .create = memory_create,
        .is_compiled = memory_is_compiled,
        .compile = memory_compile,
        .load = memory_load,
        .evaluate = memory_evaluate,
        .unload = memory_unload,
        .purge = memory_purge,
    };
    static const ane_bridge_route client = {
        .need = ANE_BRIDGE_NEEDED_BY_CLIENT,
        .attributes = ANE_BRIDGE_CLIENT_ATTRIBUTES,
        .create = client_create,
        .is_compiled = client_is_compiled,
        .compile = client_compile,
        .load = client_load,
        .evaluate = client_evaluate,
        .unload = client_unload,
        .purge = client_purge,
    };
    return route == ANE_ROUTE_CLIENT ? &client : &memory;
}
