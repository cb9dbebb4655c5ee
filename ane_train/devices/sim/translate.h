// Translates checked MIL into the steps of a plan.
#pragma once

#include "ane_train/devices/sim/quirks.h"
#include "ane_train/devices/sim/steps.h"
#include "ane_train/mil/check.h"

typedef struct {
    const mil_checked *checked;
    ane_quirks quirks;
    sim_plan *plan;
    sim_view *views;  // Each variable has a dense view here, at its index.
    bool *has_view;
} sim_translator;

// Gives a variable's view. A constant gets its buffer when it is first asked for.
sim_view ane_sim_view_of(sim_translator *t, const mil_variable *variable);
// Adds the steps of one op, and gives its result.
sim_view ane_sim_translate(sim_translator *t, const mil_call *call);
// Translates an op of the group MIL_MOVEMENT, whose first operand is x. The view that it gives has
// the result's elements in order, but may have any shape and strides.
sim_view ane_sim_translate_movement(sim_translator *t, const mil_call *call, sim_view x);
