// The state of a simulated device, which compile_service.c and driver.c share.
#pragma once

#include "ane_train/devices/sim/loaded_program.h"
#include "ane_train/devices/sim/sim.h"

enum { SIM_CACHE_SIZE = 256 };

typedef struct {
    ane_device device;
    ane_quirks quirks;

    pthread_mutex_t compiling;  // This guards the fields from here to `refused_text`.
    // These are the keys of compiled programs. A new one replaces the oldest.
    ane_hash cache[SIM_CACHE_SIZE];
    size_t cache_next;
    // A pause does not sleep, but moves the device's clock ahead by these seconds.
    double paused;
    double stalled_until;
    // These are the times at which unloaded programs stop counting against the pool.
    double releases[ANE_SIM_POOL];
    size_t release_count;
    int compiles_with_weights;
    ane_hash refused_text;

    pthread_mutex_t driving;  // This guards `poisoned`, and the counts in the surfaces.
    bool poisoned;
} sim_device;

static inline bool sim_has(const sim_device *sim, ane_quirk quirk) {
    return ane_quirk_on(sim->quirks, quirk);
}

ane_status ane_sim_load(ane_device *device, const ane_device_source *source,
                        ane_device_program **out);
ane_status ane_sim_unload(ane_device *device, ane_device_program *loaded, bool purge);
void ane_sim_pause(ane_device *device, double seconds);
