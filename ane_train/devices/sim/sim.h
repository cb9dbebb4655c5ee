// The simulator, beyond device.h: for a stand-in framework, which compiles and loads in separate
// calls, and for tests. `device` comes from ane_sim_open(). All calls are thread-safe.
//
// A device has its own cache of compiled programs, keyed by its own hash of text and files. `load`
// compiles only what is not there. Quirks about compiling act on those compiles alone.
#pragma once

#include "ane_train/devices/device.h"
#include "ane_train/devices/sim/quirks.h"

enum {
    // A process can have this many programs loaded, which is the lowest of several reports.
    ANE_SIM_POOL = 112,
    ANE_SIM_SMALL_POOL = 55,
    ANE_SIM_COMPILE_CAP = 119,
};

#define ANE_SIM_STALL_SECONDS 15.0
#define ANE_SIM_RELEASE_SECONDS 2.0

// Compiles into the cache, even if it is there already, and loads nothing.
ane_status ane_sim_compile(ane_device *device, const ane_device_source *source);
// Loads a program as if another process had compiled it. The quirks about compiling do not apply.
ane_status ane_sim_load_compiled(ane_device *device, const ane_device_source *source,
                                 ane_device_program **out);
// Resets the count of compiles for the quirk `compile-cap`, as a new process would.
void ane_sim_forget_compiles(void);
