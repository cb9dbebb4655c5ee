// From checked MIL to a plan.
#pragma once

#include "ane_train/devices/sim/plan.h"
#include "ane_train/devices/sim/quirks.h"
#include "ane_train/mil/check.h"

typedef struct {
    const mil_checked *checked;
    ane_quirks quirks;
    sim_plan *plan;
    sim_view *views;  // For each variable, by its index. Dense.
    bool *has_view;
} sim_translator;

// A constant gets its buffer when it is first asked for.
sim_view ane_sim_view_of(sim_translator *t, const mil_variable *variable);
// Adds the steps of one op, and gives its result.
sim_view ane_sim_translate(sim_translator *t, const mil_call *call);
// For the groups MIL_RENAMING and MIL_MOVEMENT. The result may be of any shape and strides.
sim_view ane_sim_translate_movement(sim_translator *t, const mil_call *call, sim_view x);
