// A plan is a pass that is compiled for one rung and ready to run.
#pragma once

#include "ane_train/runtime/gradients.h"
#include "ane_train/runtime/host.h"

typedef struct {
    ane_compiler_result compiled;
    ane_runtime_workspace workspace;
    // Both arrays have an element for each partition, which uses the one for its target.
    ane_runtime_program *programs;
    ane_runtime_host_partition *host_partitions;
    ane_runtime_gradient_list gradients;
    ane_surface_info surface;  // This is the latest answer of ane_runtime_find_surface().
} ane_runtime_plan;

ane_status ane_runtime_plan_create(ane_runtime_state *runtime, const ane_pass *pass, ane_rung rung,
                                   ane_runtime_plan **out);
// `peaks` is as for ane_compiler_compile_in_range().
ane_status ane_runtime_plan_create_in_range(ane_runtime_state *runtime, const ane_pass *pass,
                                            const float *peaks, ane_rung rung,
                                            ane_runtime_plan **out);
void ane_runtime_plan_free(ane_runtime_plan *plan);
// Runs the partitions in order. It changes nothing in the store.
ane_status ane_runtime_plan_evaluate(ane_runtime_plan *plan, const ane_executor_run *run,
                                     bool *overflowed);
