// Fills in and checks an optimizer's settings, and computes each step's learning rate from them.
#pragma once

#include "ane_train/base/error.h"

// Replaces each ANE_AUTO by its usual value, and checks the optimizer's fields.
ane_status ane_optim_resolve_settings(ane_config *config);
// Gives the learning rate of step number `step`, counted from 0.
float ane_optim_scheduled_lr(const ane_config *config, int64_t step);
