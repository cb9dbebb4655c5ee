// A loaded program: its ports and its plan.
#pragma once

#include <pthread.h>

#include "ane_train/devices/device.h"
#include "ane_train/devices/sim/quirks.h"
#include "ane_train/devices/sim/steps.h"
#include "ane_train/mil/check.h"

typedef struct {
    ane_device_program loaded;
    // The inputs come first, and then the outputs. Port n is the plan's buffer n.
    ane_device_port *ports;
    mil_arena names;
    sim_plan plan;
    ane_hash key;  // This is its key in the cache of compiled programs.
    bool has_tile;
    pthread_mutex_t running;  // Evaluations share the plan's memory, so they take turns.
} sim_program;

// Fails with ANE_E_DEVICE, and says why, if a compiler with these quirks would refuse the program.
ane_status ane_sim_check_compile_rules(const mil_checked *checked, ane_quirks quirks);
// Builds the ports and the plan of a program that has passed ane_sim_check_compile_rules().
ane_status ane_sim_program_create(const mil_checked *checked, ane_quirks quirks, sim_program **out);
void ane_sim_program_free(sim_program *program);
