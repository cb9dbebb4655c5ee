// Dynamic loss scaling, and telling when a run has diverged.
#pragma once

#include "ane_train/base/error.h"

// Starts as {0}.
typedef struct {
    int64_t clean_steps;     // Since the scale last changed.
    int64_t hopeless_skips;  // In a row, that no lower scale could follow.
    int64_t exploded_steps;  // Since the loss blew up, if it has not come back.
    double first_loss;       // Its size, and at least 1. 0 before any.
} ane_stability;

// Takes note of a step and changes *scale for the next, unless the scale is not `dynamic`.
// ANE_E_DIVERGED if there is no use in going on.
ane_status ane_stability_observe(ane_stability *stability, const ane_step *step, bool dynamic,
                                 float *scale);
// For the last step: a run too short to be stopped must still not pass for a success.
ane_status ane_stability_check_ending(const ane_stability *stability, const ane_step *step);
