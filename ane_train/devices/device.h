// A device compiles MIL and evaluates it on surfaces, which are the buffers that it shares with the
// CPU. The Neural Engine and its simulator both have this interface.
#pragma once

#include "ane_train/base/error.h"
#include "ane_train/base/hash.h"
#include "ane_train/mil/blob.h"

typedef struct ane_device ane_device;

typedef struct {
    const char *text;
    size_t text_size;
    const ane_mil_weight_file *files;
    size_t file_count;
    ane_hash key;     // A hash of the text and the files.
    ane_route route;  // Never ANE_ROUTE_AUTO.
} ane_device_source;

// An input or output tensor of a loaded program. A lower rank has leading dimensions of 1.
typedef struct {
    const char *name;  // As in the text.
    int batches, channels, height, width;
    size_t batch_stride, plane_stride, row_stride;  // In bytes.
    size_t bytes;                                   // The least size of its surface.
    bool is_fp32;  // Its elements take 4 bytes. Otherwise they are fp16.
} ane_device_port;

// Each device extends these three structs with its own fields.
typedef struct {
    // These are in binding order, so find a port by its name.
    const ane_device_port *inputs, *outputs;
    size_t input_count, output_count;
    bool was_cached;      // The system had it compiled, so it was only loaded.
    bool layout_assumed;  // No layout was reported, so sorted names and 64-byte rows are assumed.
} ane_device_program;

typedef struct {
    size_t bytes;
    void *io_surface;  // NULL on the simulator.
} ane_device_surface;

typedef struct {
    ane_device_program *program;
} ane_device_binding;

// When the device refuses or fails, a call returns ANE_E_DEVICE with the device's own message.
typedef struct {
    // Compiles, unless the system's cache has it, and loads. Keeps nothing of `source`.
    // ANE_E_UNAVAILABLE means that a later try may succeed, and the device's `obstacle` says why.
    ane_status (*load)(ane_device *device, const ane_device_source *source,
                       ane_device_program **out);
    // Unbind the program first. This frees `program` whatever the status. `purge` also drops the
    // system's compiled copy, which suits a program that will not be loaded again.
    ane_status (*unload)(ane_device *device, ane_device_program *program, bool purge);

    ane_status (*create_surface)(ane_device *device, size_t bytes,
                                 ane_device_surface **out);  // Zeroed.
    void (*free_surface)(ane_device *device, ane_device_surface *surface);
    // The CPU touches a surface only while it is locked, and an evaluation only while it is not.
    ane_status (*lock)(ane_device *device, ane_device_surface *surface, bool write, void **base);
    ane_status (*unlock)(ane_device *device, ane_device_surface *surface, bool write);

    // Binds one surface to each port, in the program's order. A binding can be evaluated many
    // times.
    ane_status (*bind)(ane_device *device, ane_device_program *program,
                       ane_device_surface *const *inputs, ane_device_surface *const *outputs,
                       ane_device_binding **out);
    void (*unbind)(ane_device *device, ane_device_binding *binding);
    // Blocks until the evaluation ends. A queue's threads may call this for several bindings at
    // once, while the device's owner makes other calls.
    ane_status (*evaluate)(ane_device *device, ane_device_binding *binding);

    // Sleeps. A simulated device only moves its clock on. Use ane_device_wait(), which announces
    // the wait first.
    void (*pause)(ane_device *device, double seconds);
    void (*close)(ane_device *device);
} ane_device_ops;

// The reasons for which a program cannot be loaded yet.
typedef enum {
    ANE_DEVICE_POOL_FULL,      // The pool of loaded programs is full, so unloading some may help.
    ANE_DEVICE_FOLDER_LOCKED,  // Another process is compiling the same program.
} ane_device_obstacle;

struct ane_device {
    const ane_device_ops *ops;
    const char *backend;  // "ane", "sim" or, in the tests' own build, "standin".
    const char *machine;  // The chip and the system build. NULL if nothing should be remembered.
    ane_device_obstacle obstacle;  // This made the latest load return ANE_E_UNAVAILABLE.
};

typedef struct {
    const char *backend;  // As in ane_device.
    char machine[160];    // The chip and the system build. It is empty for the simulator.
} ane_device_identity;

// These look up `backend` in the table of devices, where ANE_BACKEND_AUTO means the Neural Engine.
// `quirks` is the field of ane_config, and an unknown quirk is ANE_E_ARGUMENT. ANE_E_UNAVAILABLE
// says in one line why this machine has no usable Neural Engine. Identifying a device makes no call
// to Apple's framework, so it cannot crash or hang.
ane_status ane_device_identify(ane_backend backend, const char *quirks, ane_device_identity *out);
ane_status ane_device_open(ane_backend backend, const char *quirks, ane_device **out);

// The table's rows call these.
ane_status ane_sim_open(const char *quirks, ane_device **out);
ane_status ane_bridge_open(const char *quirks, ane_device **out);
