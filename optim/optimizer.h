// The inside of an optimizer, which checkpoints and the trainer also use.
#pragma once

#include "ane_train/session/session.h"
#include "optim/stability.h"
#include "optim/table.h"

struct ane_optimizer {
    ane_session *session;
    ane_config
        config;  // It has no ANE_AUTO left but the loss scale, and its strings are not valid.
    const ane_optim_row *row;
    ane_step step;  // This is the latest step, which also keeps the counts.
    ane_stability stability;
    int64_t number;  // This is 0 until the optimizer has used the session's state arrays.
};

// The moments live in the session, one set for all of its optimizers. On first use this clears
// them. Later it fails if another optimizer has taken them since.
ane_status ane_optimizer_claim_state(ane_optimizer *optimizer);
