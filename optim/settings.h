// An optimizer's settings: their defaults, their ranges, and the rate that they give each step.
#pragma once

#include "ane_train/base/error.h"

// Replaces each ANE_AUTO by its usual value, and checks the optimizer's fields.
ane_status ane_optimizer_settle(ane_config *config);
// The learning rate of step number `step`, from 0.
float ane_scheduled_lr(const ane_config *config, int64_t step);
