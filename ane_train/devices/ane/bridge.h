// The bridge to Apple's private framework: what its parts share.
#pragma once

#include "ane_train/devices/ane/folder.h"
#include "ane_train/devices/ane/methods.h"

typedef struct {
    ane_device device;
    ane_bridge_host host;
    ane_objc objc;
    ane_bridge_method methods[ANE_BRIDGE_METHOD_COUNT];
    // This is a retained empty dictionary. If the options are nil, Apple's compiler looks for a
    // model of another format.
    ane_objc_id no_options;
    ane_objc_id client;  // It is created and retained when the client route is first used.
    // These identify the latest program that compiled but did not load, as when the pool is full.
    ane_hash unloadable_key;
    ane_route unloadable_route;
} ane_bridge;

typedef struct ane_bridge_route ane_bridge_route;

typedef struct {
    ane_device_port *ports;  // The list owns these and their names. They are sorted by index.
    size_t *indices;         // The position of each port among the program's symbols.
    size_t count;
} ane_bridge_port_list;

typedef struct {
    ane_device_program loaded;
    const ane_bridge_route *route;
    ane_objc_id model;  // Retained.
    ane_bridge_folder folder;
    bool keeps_folder;  // An unload leaves the folder in place, unless it purges.
    ane_bridge_port_list inputs, outputs;
    size_t procedure;
} ane_bridge_program;

// These are the calls that differ between the two routes. Each is made inside an autorelease pool.
struct ane_bridge_route {
    ane_bridge_method_need need;
    ane_bridge_method_id attributes;
    // Sets the program's model, and names its folder.
    ane_status (*create)(ane_bridge *bridge, const ane_device_source *source,
                         ane_bridge_program *program);
    bool (*is_compiled)(const ane_bridge *bridge, ane_objc_id model);
    ane_status (*compile)(const ane_bridge *bridge, ane_objc_id model);
    ane_status (*load)(const ane_bridge *bridge, ane_objc_id model);
    ane_status (*evaluate)(const ane_bridge *bridge, ane_objc_id model, ane_objc_id request);
    ane_status (*unload)(const ane_bridge *bridge, ane_objc_id model);
    void (*purge)(const ane_bridge *bridge, ane_objc_id model);
};

const ane_bridge_route *ane_bridge_find_route(ane_route route);

// Opens the frameworks and looks up the methods, whether or not the machine has a Neural Engine.
ane_status ane_bridge_connect(const char *quirks, ane_bridge *bridge);
// Checks that the framework has a usable route and that the machine has a Neural Engine. If not,
// the status is ANE_E_UNAVAILABLE and the message says why.
ane_status ane_bridge_check(const ane_bridge *bridge);
// Returns ANE_E_DEVICE, with a message that names the method and quotes `error`, which may be nil.
ane_status ane_bridge_fail(const ane_bridge *bridge, ane_bridge_method_id method,
                           ane_objc_id error);
// Sends a method that has no arguments and returns an object. Returns nil if this system lacks it.
ane_objc_id ane_bridge_get(const ane_bridge *bridge, ane_objc_id receiver,
                           ane_bridge_method_id method);

// Fills in the ports of a program that has just been loaded.
ane_status ane_bridge_read_layout(const ane_bridge *bridge, const ane_device_source *source,
                                  ane_bridge_program *program);
void ane_bridge_port_list_free(ane_bridge_port_list *list);

// Writes Apple's description of the program's modelAttributes as one line.
void ane_bridge_describe(ane_device *device, const ane_device_program *loaded, char *line,
                         size_t capacity);

// The entries of ane_device_ops.
ane_status ane_bridge_load(ane_device *device, const ane_device_source *source,
                           ane_device_program **out);
ane_status ane_bridge_unload(ane_device *device, ane_device_program *loaded, bool purge);
ane_status ane_bridge_create_surface(ane_device *device, size_t bytes, ane_device_surface **out);
void ane_bridge_free_surface(ane_device *device, ane_device_surface *surface);
ane_status ane_bridge_lock(ane_device *device, ane_device_surface *surface, bool write,
                           void **base);
ane_status ane_bridge_unlock(ane_device *device, ane_device_surface *surface, bool write);
ane_status ane_bridge_bind(ane_device *device, ane_device_program *program,
                           ane_device_surface *const *inputs, ane_device_surface *const *outputs,
                           ane_device_binding **out);
void ane_bridge_unbind(ane_device *device, ane_device_binding *binding);
ane_status ane_bridge_evaluate(ane_device *device, ane_device_binding *binding);
