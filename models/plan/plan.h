// The inside of a plan.
#pragma once

#include "ane_train/cost/step.h"

struct ane_plan {
    ane_plan_info info;
    ane_plan_program_info *programs;  // There are `info.programs_per_step`.
    ane_plan_host_info *host_work;
    size_t host_work_count, host_work_capacity;
    ane_plan_estimate_info estimates[ANE_COST_CHIPS];
    // A trainer would compute the frozen backbone's features once, and then run only the head.
    bool keeps_features;
    size_t chip;  // The advice is about this one.
    char *rung, *advice;
};

typedef enum {
    ANE_PLAN_TRIAL,  // All values are taken to fit the device.
    ANE_PLAN_WHOLE,  // The ranges of the values are measured, if they need to be.
    ANE_PLAN_HEAD,   // The step starts from the features of a frozen backbone.
} ane_plan_kind;

// Makes the plan for the config's batch size alone. It has no advice, and a `winning_batch` of 0.
// The config has been through ane_config_read().
ane_status ane_plan_create_for_batch(const ane_data *data, const ane_config *config,
                                     ane_plan_kind kind, ane_plan **out);
// Loads the config's initial weights, and runs the forward part of `pass` on the CPU with the first
// batch, as the runtime does before it compiles. `*peaks` gets the largest magnitude of each value,
// or NULL if all fit the device as they are. The caller frees it.
ane_status ane_plan_measure_peaks(const ane_data *data, const ane_config *config,
                                  const ane_pass *pass, float **peaks);
