// The inside of an optimizer, which checkpoints and the trainer also use.
#pragma once

#include "ane_train/session/session.h"
#include "optim/custom.h"
#include "optim/muon.h"
#include "optim/stability.h"
#include "optim/table.h"

// What an optimizer keeps for one parameter, besides the arrays in the store.
typedef struct {
    float lr, weight_decay;  // These are its group's, or ANE_AUTO for the config's.
    int64_t updates;         // A parameter that was frozen for a while has had fewer than others.
    bool has_average;        // The store's average has been started.
    ane_optim_step_settings settings;  // These are for the step that is under way.
} ane_optim_parameter;

struct ane_optimizer {
    ane_session *session;
    ane_objective *objective;  // The session owns this.
    // The latest step used this objective's loss scale. It is the session's own if the user ran the
    // backward pass.
    ane_objective *scaled;
    // The config has no ANE_AUTO left but the loss scale, and its strings are not valid.
    ane_config config;
    const ane_optim_row *row;
    ane_optim_parameter *parameters;  // There is one for each parameter of the store.
    ane_step step;                    // This is the latest step, which also keeps the counts.
    ane_stability stability;
    int64_t number;  // This is 0 until the optimizer has used the session's state arrays.

    // While this is set, the store's values and averages have changed places.
    bool uses_average;
    int64_t weight_writes;  // This was the session's count when they did.

    ane_muon muon;
    ane_custom_states custom;
};

// Tells whether the optimizer's next step changes the store's parameter of this number.
static inline bool ane_optimizer_trains(const ane_optimizer *optimizer, size_t parameter) {
    return optimizer->session->store->parameters[parameter].info.trainable &&
           ane_objective_covers(optimizer->objective, parameter);
}

// The moments live in the session, one set for each parameter. On first use this clears those of
// the optimizer's parameters. Later it fails if another optimizer has taken any of them since.
ane_status ane_optimizer_claim_state(ane_optimizer *optimizer);
// Takes over the moments and averages of the optimizer's parameters as they are.
void ane_optimizer_own_state(ane_optimizer *optimizer);
