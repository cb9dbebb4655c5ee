// Adjusts the loss scale after each step, and tells when a run has diverged.
#pragma once

#include "ane_train/base/error.h"

// This starts as {0}.
typedef struct {
    int64_t clean_steps;  // This counts the steps without overflow since the scale last changed.
    int64_t skips_at_lowest_scale;  // This counts skips in a row that could not lower the scale.
    int64_t exploded_steps;  // This counts the steps since the loss blew up, until it comes back.
    double first_loss;       // This is max(|first loss|, 1), or 0 before the first step.
} ane_stability;

// Records a step and, if `dynamic`, changes *scale for the next one. It gives ANE_E_DIVERGED if
// there is no use in going on.
ane_status ane_stability_observe(ane_stability *stability, const ane_step *step, bool dynamic,
                                 float *scale);
// Checks the last step, so that a run that diverged too late to be stopped still fails.
ane_status ane_stability_check_ending(const ane_stability *stability, const ane_step *step);
