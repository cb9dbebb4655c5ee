// Translates checked MIL into the steps of a plan.
#pragma once

#include "ane_train/devices/sim/quirks.h"
#include "ane_train/devices/sim/steps.h"
#include "ane_train/mil/check.h"

// What the translator knows about one variable.
typedef struct {
    sim_view view;  // It is dense.
    bool has_view;
    size_t reads;                 // Being an output of the program counts as a read.
    const mil_call *last_reader;  // This is NULL for an output.
    // The value already includes the constant that its one reader adds to it.
    bool includes_bias;
} sim_variable;

typedef struct {
    const mil_checked *checked;
    ane_quirks quirks;
    sim_plan *plan;
    sim_variable *variables;  // Each variable has an entry, at its index.
} sim_translator;

// Gives a variable's view. A constant gets its buffer when it is first asked for.
sim_view ane_sim_view_of(sim_translator *t, const mil_variable *variable);
static inline sim_view sim_argument(sim_translator *t, const mil_call *call, const char *name) {
    return ane_sim_view_of(t, ane_mil_argument(call, name));
}
// Adds the steps of one op, and gives its result.
sim_view ane_sim_translate(sim_translator *t, const mil_statement *statement);
// Translates matmul, linear, conv or conv_transpose, whose first operand is x.
sim_view ane_sim_translate_matmul(sim_translator *t, const mil_statement *statement, sim_view x);
// Translates an op of the group MIL_MOVEMENT, whose first operand is x. The view that it gives has
// the result's elements in order, but may have any shape and strides.
sim_view ane_sim_translate_movement(sim_translator *t, const mil_call *call, sim_view x);
