// The table of optimizers. To add one, give it a value of ane_optimizer_kind, and write its formula
// and its row in table.isa.c.
#pragma once

#include "ane_train/base/error.h"
#include "ane_train/base/isa.h"

// The settings of one parameter's step, which each update function gets as its context.
typedef struct {
    float lr, momentum, beta2, epsilon, weight_decay;
    // Adam's bias corrections at update t are 1 - momentum^t and 1 - beta2^t.
    float first_correction, second_correction;
    bool nesterov;
} ane_optim_step_settings;

typedef struct {
    const char *name;      // The command's flag and checkpoints use this name.
    ane_update_fn update;  // This is the formula for each element, or NULL if there is none.
    // The formula uses this many of a span's state arrays: state[0] is the momentum, and state[1]
    // is the mean square of the gradient.
    int state_count;
    // These replace ANE_AUTO in the config's fields of the same names.
    struct {
        float momentum, beta2, weight_decay;
    } defaults;
    // If this is set, it runs first, on the parameters whose update needs the whole tensor.
    ane_status (*update_tensors)(ane_optimizer *optimizer);
} ane_optim_row;

typedef struct {
    const ane_optim_row *rows;  // An ane_optimizer_kind is an index into these.
    size_t count;
} ane_optim_table;

ANE_ISA_DECLARE(ane_optim_table, ane_optimizers);

// Gives the row of the config's optimizer, which may be the user's own, or NULL if it has none.
const ane_optim_row *ane_optim_row_for(const ane_config *config);
