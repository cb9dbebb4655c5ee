// The public handle for a hand-written program. The program is pinned in the cache only while it
// has requests. At other times the cache may unload it, and the next request loads it again.
#pragma once

#include <unistd.h>

#include "ane_train/devices/cache.h"
#include "ane_train/devices/queue.h"

struct ane_mil_program {
    pid_t creator;
    ane_device_cache *cache;
    ane_device *device;
    ane_device_source source;  // It owns copies of the text and the weight files.
    bool old_dialect;
    ane_device_lease lease;
    ane_device_queue *queue;
    ane_mil_port_info *ports;  // The inputs come first, then the outputs. It owns their names.
    size_t port_count;
    ane_mil_program_info info;
    char fallback[ANE_ERROR_CAPACITY];
};

// Returns true in a forked child. The device, the queue's threads and the compiler's folders belong
// to the parent, so the child may only free the handle's own memory.
static inline bool ane_mil_program_is_inherited(const ane_mil_program *program) {
    return program->creator != getpid();
}

// Pins the program through `lease`, loading it if need be. A full pool is ANE_E_UNAVAILABLE.
ane_status ane_mil_program_pin(ane_mil_program *program, ane_device_lease *lease,
                               const ane_config *config, ane_device_cache_result *result);

// Returns port `index` of a loaded program, counting the inputs first and then the outputs.
static inline const ane_device_port *ane_mil_loaded_port(const ane_device_program *loaded,
                                                         size_t index) {
    return index < loaded->input_count ? &loaded->inputs[index]
                                       : &loaded->outputs[index - loaded->input_count];
}
