// The inside of an optimizer, for checkpoints.
#pragma once

#include "ane_train/session/session.h"
#include "optim/stability.h"
#include "optim/table.h"

struct ane_optimizer {
    ane_session *session;
    ane_config config;  // Settled. Its strings are not valid.
    const ane_optim_row *row;
    ane_step step;  // The latest, which also keeps the counts.
    ane_stability stability;
};
