// The bridge to Apple's private framework: what its parts share.
#pragma once

#include "ane_train/devices/ane/folder.h"
#include "ane_train/devices/ane/methods.h"

typedef struct {
    ane_device device;
    ane_host host;
    ane_objc objc;
    ane_method methods[ANE_METHOD_COUNT];
    // An empty dictionary, retained. With nil the compiler looks for a model of another format.
    ane_id no_options;
    ane_id client;  // Retained, from the first use of its route.
    // A program that was compiled and then would not load, as when the pool is full.
    ane_hash stranded_key;
    ane_route stranded_route;
} ane_bridge;

typedef struct ane_bridge_route ane_bridge_route;

typedef struct {
    ane_port *ports;  // Owned, with their names, in the order of their indices.
    size_t *indices;  // Of each port among the program's symbols.
    size_t count;
} ane_port_list;

typedef struct {
    ane_loaded loaded;
    const ane_bridge_route *route;
    ane_id model;  // Retained.
    ane_program_folder stage;
    bool keeps_folder;  // After an unload that does not purge.
    ane_port_list inputs, outputs;
    size_t procedure;
} ane_bridge_program;

// What differs between the two ways to the device. Each is called inside an autorelease pool.
struct ane_bridge_route {
    ane_method_need need;
    ane_method_id attributes;
    // Sets the program's model, and names its folder.
    ane_status (*create)(ane_bridge *bridge, const ane_program_source *source,
                         ane_bridge_program *program);
    bool (*is_compiled)(const ane_bridge *bridge, ane_id model);
    ane_status (*compile)(const ane_bridge *bridge, ane_id model);
    ane_status (*load)(const ane_bridge *bridge, ane_id model);
    ane_status (*evaluate)(const ane_bridge *bridge, ane_id model, ane_id request);
    ane_status (*unload)(const ane_bridge *bridge, ane_id model);
    void (*purge)(const ane_bridge *bridge, ane_id model);
};

const ane_bridge_route *ane_bridge_find_route(ane_route route);

// Opens the frameworks and looks up the methods, whether or not the machine has a Neural Engine.
ane_status ane_bridge_connect(const char *quirks, ane_bridge *bridge);
// Whether the connected framework and machine are of use. If not, ANE_E_UNAVAILABLE says why.
ane_status ane_bridge_check(const ane_bridge *bridge);
// ANE_E_DEVICE, naming the method, with the text of `error`, which may be nil.
ane_status ane_bridge_fail(const ane_bridge *bridge, ane_method_id method, ane_id error);
// Sends a method that takes nothing and gives an object. Nil if this system lacks it.
ane_id ane_bridge_get(const ane_bridge *bridge, ane_id receiver, ane_method_id method);

// Fills in the ports of a program that has just been loaded.
ane_status ane_bridge_read_layout(const ane_bridge *bridge, const ane_program_source *source,
                                  ane_bridge_program *program);
void ane_port_list_free(ane_port_list *list);

// The program's modelAttributes, as one line of Apple's text.
void ane_bridge_describe(ane_device *device, const ane_loaded *loaded, char *line, size_t capacity);

// The entries of ane_device_ops.
ane_status ane_bridge_load(ane_device *device, const ane_program_source *source, ane_loaded **out);
ane_status ane_bridge_unload(ane_device *device, ane_loaded *loaded, bool purge);
ane_status ane_bridge_create_surface(ane_device *device, size_t bytes, ane_surface **out);
void ane_bridge_free_surface(ane_device *device, ane_surface *surface);
ane_status ane_bridge_lock(ane_device *device, ane_surface *surface, bool write, void **base);
ane_status ane_bridge_unlock(ane_device *device, ane_surface *surface, bool write);
ane_status ane_bridge_bind(ane_device *device, ane_loaded *program, ane_surface *const *inputs,
                           ane_surface *const *outputs, ane_binding **out);
void ane_bridge_unbind(ane_device *device, ane_binding *binding);
ane_status ane_bridge_evaluate(ane_device *device, ane_binding *binding);
