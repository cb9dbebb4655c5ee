#include "ane_train/runtime/plan.h"

#include <math.h>

#include "ane_train/runtime/program.h"

static ane_status build(ane_runtime_plan *plan, ane_runtime_state *runtime, const ane_pass *pass,
                        const float *peaks, ane_rung rung) {
    const ane_executor_context *context = &runtime->context;
    ANE_TRY(ane_compiler_compile_in_range(pass, peaks, context->graph, rung,
                                          context->config->weights, &plan->compiled));
    ane_runtime_workspace *workspace = &plan->workspace;
    ANE_TRY(ane_runtime_workspace_init(workspace, runtime, &plan->compiled));
    runtime->shares_surfaces |= ane_compiler_has_shared_buffers(&plan->compiled);
    int count = plan->compiled.graph.partition_count;
    plan->programs = ane_alloc((size_t)count, sizeof *plan->programs);
    plan->host_partitions = ane_alloc((size_t)count, sizeof *plan->host_partitions);
    if (!plan->programs || !plan->host_partitions) return ANE_E_MEMORY;
    bool first = true;
    for (int i = 0; i < count; i++) {
        ane_compiler_target target = plan->compiled.partitions[i].target;
        if (target == ANE_TARGET_CPU)
            ANE_TRY(ane_runtime_subpass_create(workspace, i, ANE_SUBPASS_HOST,
                                               &plan->host_partitions[i].subpass));
        if (target != ANE_TARGET_DEVICE) continue;
        ANE_TRY(ane_runtime_program_create(workspace, i, first, &plan->programs[i]));
        first = false;
    }
    return ane_runtime_find_gradients(workspace, plan->programs, &plan->gradients);
}

ane_status ane_runtime_plan_create(ane_runtime_state *runtime, const ane_pass *pass, ane_rung rung,
                                   ane_runtime_plan **out) {
    return ane_runtime_plan_create_in_range(runtime, pass, NULL, rung, out);
}

ane_status ane_runtime_plan_create_in_range(ane_runtime_state *runtime, const ane_pass *pass,
                                            const float *peaks, ane_rung rung,
                                            ane_runtime_plan **out) {
    *out = NULL;
    ane_runtime_plan *plan = ane_alloc(1, sizeof *plan);
    if (!plan) return ANE_E_MEMORY;
    ane_status status = build(plan, runtime, pass, peaks, rung);
    if (status == ANE_E_DEVICE) runtime->fault = ANE_RUNTIME_FAULT_COMPILE;
    if (status)
        ane_runtime_plan_free(plan);
    else
        *out = plan;
    return status;
}

void ane_runtime_plan_free(ane_runtime_plan *plan) {
    if (!plan) return;
    for (int i = 0; i < plan->compiled.graph.partition_count; i++) {
        if (plan->host_partitions)
            ane_runtime_subpass_free(&plan->workspace, &plan->host_partitions[i].subpass);
        if (plan->programs && plan->programs[i].compiled)
            ane_runtime_program_free(&plan->workspace, &plan->programs[i]);
    }
    free(plan->gradients.entries);
    free(plan->host_partitions);
    free(plan->programs);
    ane_runtime_workspace_free(&plan->workspace);
    ane_compiler_result_free(&plan->compiled);
    free(plan);
}

ane_status ane_runtime_plan_evaluate(ane_runtime_plan *plan, const ane_executor_run *run,
                                     bool *overflowed) {
    ane_runtime_workspace *workspace = &plan->workspace;
    *overflowed = false;
    workspace->runs++;
    for (int i = 0; i < workspace->graph->partition_count; i++) {
        workspace->runtime->latest_program = plan->programs[i].text_key;
        if (plan->compiled.partitions[i].target == ANE_TARGET_DEVICE)
            ANE_TRY(ane_runtime_program_run(workspace, &plan->programs[i], run, overflowed));
        else
            ANE_TRY(ane_runtime_host_run(workspace, i, &plan->host_partitions[i], run));
    }
    int loss = workspace->compiled->pass->loss;
    if (loss >= 0)
        *overflowed |=
            !isfinite(*(const float *)workspace->values[workspace->graph->results[loss]]);
    *overflowed |= !ane_runtime_gradients_are_finite(workspace, &plan->gradients);
    return ANE_OK;
}
