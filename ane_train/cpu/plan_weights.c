// Finds the steps that prepare a convolution's weights: they pack its filters, and compute its
// scale and bias. If those weights do not change with every run, the steps are moved to the start
// of the plan, and their results are kept until a parameter that they read changes.
#include "ane_train/cpu/plan.h"

typedef struct {
    bool steady;  // The tensor follows from constants and from parameters that are not updated.
    bool kept;
} tensor_marks;

static bool gives_steady_result(const ane_cpu_step *step, const tensor_marks *marks) {
    if (step->parameter) return false;
    // Of the steps that read no tensor, all others depend on the run: its feeds, rows or seed.
    if (!step->reads[0]) return step->kind == ANE_CPU_KERNEL_CONSTANT;
    if (step->kind != ANE_CPU_KERNEL_BINARY && step->kind != ANE_CPU_KERNEL_UNARY &&
        step->kind != ANE_CPU_KERNEL_PACK_FILTERS)
        return false;
    for (int i = 0; i < ANE_CPU_STEP_INPUTS; i++)
        if (step->reads[i] && !marks[step->reads[i]].steady) return false;
    return true;
}

static void mark_steady(const ane_cpu_plan *plan, tensor_marks *marks) {
    for (size_t i = 1; i < plan->tensor_count; i++) {
        const ane_store_entry *parameter = plan->tensors[i].parameter;
        marks[i].steady = plan->tensors[i].constant ||
                          (parameter && !(plan->pass->backward && parameter->info.trainable));
    }
    for (size_t i = 0; i < plan->step_count; i++)
        if (gives_steady_result(&plan->steps[i], marks)) marks[plan->steps[i].result].steady = true;
}

static void mark_kept(const ane_cpu_plan *plan, tensor_marks *marks) {
    for (size_t i = plan->step_count; i-- > 0;) {
        const ane_cpu_step *step = &plan->steps[i];
        bool conv =
            step->kind == ANE_CPU_KERNEL_CONV || step->kind == ANE_CPU_KERNEL_CONV_GRAD_INPUT;
        for (int j = 0; (conv || marks[step->result].kept) && j < ANE_CPU_STEP_INPUTS; j++)
            marks[step->reads[j]].kept = marks[step->reads[j]].steady;
    }
}

ane_status ane_cpu_plan_keep_weights(ane_cpu_plan *plan) {
    tensor_marks *marks = ane_alloc(plan->tensor_count, sizeof *marks);
    ane_cpu_step *sorted = ane_alloc(plan->step_count, sizeof *sorted);
    if (!marks || !sorted) {
        free(marks);
        free(sorted);
        return ANE_E_MEMORY;
    }
    mark_steady(plan, marks);
    mark_kept(plan, marks);
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        if (marks[plan->steps[i].result].kept) sorted[count++] = plan->steps[i];
    plan->weight_steps = count;
    for (size_t i = 0; i < plan->step_count; i++)
        if (!marks[plan->steps[i].result].kept) sorted[count++] = plan->steps[i];
    free(marks);
    free(plan->steps);
    plan->steps = sorted;
    plan->step_capacity = count;
    ane_cpu_plan_prune(plan);  // This numbers the producers again.
    return ANE_OK;
}

uint64_t ane_cpu_plan_weights_version(const ane_cpu_plan *plan) {
    uint64_t sum = 1;
    for (size_t i = 0; i < plan->weight_steps; i++)
        for (int j = 0; j < ANE_CPU_STEP_INPUTS; j++) {
            const ane_store_entry *parameter = plan->tensors[plan->steps[i].reads[j]].parameter;
            if (parameter) sum += parameter->version;
        }
    return sum;
}
