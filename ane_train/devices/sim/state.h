// The simulated device, shared by its compiler service (compiler.c) and its driver (driver.c).
#pragma once

#include "ane_train/devices/sim/program.h"
#include "ane_train/devices/sim/sim.h"

enum { SIM_CACHE_SIZE = 256 };

typedef struct {
    ane_device device;
    ane_quirks quirks;

    pthread_mutex_t compiling;       // Guards the next group.
    ane_hash cache[SIM_CACHE_SIZE];  // The oldest gives way.
    size_t cache_next;
    double paused;  // How far the device's clock is ahead.
    double stalled_until;
    double releases[ANE_SIM_POOL];  // When each unloaded program gives up its place.
    size_t release_count;
    int weighted_compiles;
    ane_hash refused_text;

    pthread_mutex_t driving;  // Guards this flag, and the counts in the surfaces.
    bool poisoned;
} sim_device;

static inline bool sim_has(const sim_device *sim, ane_quirk quirk) {
    return ane_quirk_on(sim->quirks, quirk);
}

ane_status ane_sim_load(ane_device *device, const ane_program_source *source, ane_loaded **out);
ane_status ane_sim_unload(ane_device *device, ane_loaded *loaded, bool purge);
void ane_sim_pause(ane_device *device, double seconds);
