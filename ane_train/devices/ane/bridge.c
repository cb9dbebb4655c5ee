// Opening and closing the Neural Engine.
#include "ane_train/devices/ane/bridge.h"

#include <string.h>

#include "ane_train/base/memory.h"

ane_status ane_bridge_fail(const ane_bridge *bridge, ane_bridge_method_id method,
                           ane_objc_id error) {
    char text[ANE_ERROR_CAPACITY];
    ane_ns_describe(&bridge->objc, error, text, sizeof text);
    const ane_bridge_method_spec *spec = bridge->methods[method].spec;
    return ane_fail(ANE_E_DEVICE, "%c[%s %s] failed: %s", spec->kind, spec->owner, spec->name,
                    *text ? text : "it gave no reason");
}

ane_objc_id ane_bridge_get(const ane_bridge *bridge, ane_objc_id receiver,
                           ane_bridge_method_id method) {
    ane_objc_sel selector = bridge->methods[method].selector;
    return selector ? ANE_OBJC_SEND0(&bridge->objc, ane_objc_id)(receiver, selector) : NULL;
}

ane_status ane_bridge_connect(const char *quirks, ane_bridge *bridge) {
    ANE_TRY(ane_bridge_host_find(quirks, &bridge->host));
    ANE_TRY(ane_objc_open(&bridge->host, &bridge->objc));
    void *pool = bridge->objc.push_pool();  // Looking up a method may initialise its class.
    ane_bridge_methods_find(&bridge->objc, bridge->methods);
    bridge->objc.pop_pool(pool);
    return ANE_OK;
}

// Sends a class method that returns a bool. Older systems lack these methods, and get `otherwise`.
// There the first compile shows whether the device works.
static bool ask(const ane_bridge *bridge, ane_bridge_method_id question, bool otherwise) {
    const ane_bridge_method *method = &bridge->methods[question];
    if (!method->selector) return otherwise;
    void *pool = bridge->objc.push_pool();
    bool answer = ANE_OBJC_SEND0(&bridge->objc, bool)(method->owner, method->selector);
    bridge->objc.pop_pool(pool);
    return answer;
}

static bool allows_virtual_machines(void) {
    const char *value = getenv("ANE_TRAIN_ALLOW_VM");
    return value && strcmp(value, "1") == 0;
}

ane_status ane_bridge_check(const ane_bridge *bridge) {
    if (ane_bridge_methods_check(bridge->methods, ANE_BRIDGE_NEEDED_BY_BOTH) ||
        (ane_bridge_methods_check(bridge->methods, ANE_BRIDGE_NEEDED_BY_CLIENT) &&
         ane_bridge_methods_check(bridge->methods, ANE_BRIDGE_NEEDED_BY_MEMORY)))
        return ane_fail(ANE_E_UNAVAILABLE, "no way to the Neural Engine on %s: %s",
                        bridge->host.machine, ane_last_error());
    if (!allows_virtual_machines() && ask(bridge, ANE_BRIDGE_IS_VIRTUAL, false))
        return ane_fail(ANE_E_UNAVAILABLE,
                        "no Neural Engine: this Mac is a virtual machine "
                        "(ANE_TRAIN_ALLOW_VM=1 tries all the same)");
    if (!ask(bridge, ANE_BRIDGE_HAS_ANE, true))
        return ane_fail(ANE_E_UNAVAILABLE, "no Neural Engine: macOS reports none");
    return ANE_OK;
}

static void pause_bridge(ane_device *device, double seconds) {
    ((ane_bridge *)device)->host.pause(seconds);
}

static void close_bridge(ane_device *device) {
    ane_bridge *bridge = (ane_bridge *)device;
    void *pool = bridge->objc.push_pool();
    ane_ns_release(&bridge->objc, bridge->client);
    ane_ns_release(&bridge->objc, bridge->no_options);
    bridge->objc.pop_pool(pool);
    free(bridge);
}

static const ane_device_ops ops = {
    .load = ane_bridge_load,
    .unload = ane_bridge_unload,
    .create_surface = ane_bridge_create_surface,
    .free_surface = ane_bridge_free_surface,
    .lock = ane_bridge_lock,
    .unlock = ane_bridge_unlock,
    .bind = ane_bridge_bind,
    .unbind = ane_bridge_unbind,
    .evaluate = ane_bridge_evaluate,
    .pause = pause_bridge,
    .close = close_bridge,
};

// The options are made once, so that an unload never has to allocate them.
static ane_status make_options(ane_bridge *bridge) {
    const ane_objc *objc = &bridge->objc;
    void *pool = objc->push_pool();
    bridge->no_options = ane_ns_retain(objc, ane_ns_dictionary(objc, NULL, NULL, 0));
    objc->pop_pool(pool);
    if (bridge->no_options) return ANE_OK;
    return ane_fail(ANE_E_DEVICE, "Foundation could not make a dictionary");
}

ane_status ane_bridge_open(const char *quirks, ane_device **out) {
    *out = NULL;
    ane_bridge *bridge = ane_alloc(1, sizeof *bridge);
    if (!bridge) return ANE_E_MEMORY;
    ane_status status = ane_bridge_connect(quirks, bridge);
    if (!status) status = ane_bridge_check(bridge);
    if (!status) status = make_options(bridge);
    if (status) {
        free(bridge);
        return status;
    }
    bridge->device =
        (ane_device){.ops = &ops, .backend = bridge->host.backend, .machine = bridge->host.machine};
    *out = &bridge->device;
    return ANE_OK;
}
