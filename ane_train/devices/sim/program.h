// A loaded program: its ports and its plan.
#pragma once

#include <pthread.h>

#include "ane_train/devices/device.h"
#include "ane_train/devices/sim/plan.h"
#include "ane_train/devices/sim/quirks.h"
#include "ane_train/mil/check.h"

typedef struct {
    ane_loaded loaded;
    ane_port *ports;  // The inputs and then the outputs. Port n is the plan's buffer n.
    mil_arena names;
    sim_plan plan;
    ane_hash key;  // In the cache of compiled programs.
    bool has_tile;
    pthread_mutex_t running;  // Evaluations share the plan's memory, so they take turns.
} sim_program;

// Whether a compiler with these quirks takes the program. ANE_E_DEVICE says why not.
ane_status ane_sim_judge(const mil_checked *checked, ane_quirks quirks);
// For a program that a compiler has taken.
ane_status ane_sim_program_create(const mil_checked *checked, ane_quirks quirks, sim_program **out);
void ane_sim_program_free(sim_program *program);
