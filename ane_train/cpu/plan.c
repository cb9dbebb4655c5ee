// Builds a plan: keeps its lists of steps and tensors, prunes them, and lays out the arena.
#include "ane_train/cpu/plan.h"

#include "ane_train/base/arena_plan.h"
#include "ane_train/cpu/scratch.h"

size_t ane_cpu_plan_add_tensor(ane_cpu_plan *plan, size_t size) {
    if (!plan->status)
        plan->status = ane_reserve(&plan->tensors, &plan->tensor_capacity, plan->tensor_count + 1,
                                   sizeof *plan->tensors);
    if (plan->status) return 0;
    plan->tensors[plan->tensor_count] = (ane_cpu_tensor){.size = size};
    return plan->tensor_count++;
}

size_t ane_cpu_plan_add_step(ane_cpu_plan *plan, ane_cpu_step step) {
    if (!ane_cpu_step_applies_gradient(&step))
        step.result = ane_cpu_plan_add_tensor(plan, step.count);
    if (!plan->status)
        plan->status =
            ane_reserve(&plan->steps, &plan->step_capacity, plan->step_count + 1, sizeof step);
    if (plan->status) return 0;
    plan->tensors[step.result].producer = plan->step_count;
    plan->steps[plan->step_count++] = step;
    return step.result;
}

int ane_cpu_plan_parts(const ane_cpu_plan *plan, double cycles) {
    double worth = cycles / plan->options.cycles_per_part;
    return (int)ANE_MAX(ANE_MIN(worth, (double)plan->threads), 1);
}

static bool is_read(const ane_cpu_plan *plan, size_t tensor) {
    return tensor && plan->tensors[tensor].readers;
}

static bool is_needed(const ane_cpu_plan *plan, const ane_cpu_step *step) {
    return ane_cpu_step_applies_gradient(step) || is_read(plan, step->result) ||
           is_read(plan, step->result_argmax);
}

void ane_cpu_plan_prune(ane_cpu_plan *plan) {
    ane_cpu_tensor *tensors = plan->tensors;
    for (size_t i = 0; i < plan->tensor_count; i++) tensors[i].readers = 0;
    for (size_t i = 0; i < plan->pass->result_count; i++) tensors[plan->results[i]].readers++;
    for (size_t i = plan->step_count; i-- > 0;) {
        if (!is_needed(plan, &plan->steps[i])) continue;
        for (int j = 0; j < ANE_CPU_STEP_INPUTS; j++) tensors[plan->steps[i].reads[j]].readers++;
    }
    size_t kept = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        ane_cpu_step step = plan->steps[i];
        if (!is_needed(plan, &step)) continue;
        if (!is_read(plan, step.result_argmax)) step.result_argmax = 0;
        tensors[step.result].producer = tensors[step.result_argmax].producer = kept;
        plan->steps[kept++] = step;
    }
    plan->step_count = kept;
}

static void find_last_reads(ane_cpu_plan *plan) {
    ane_cpu_tensor *tensors = plan->tensors;
    for (size_t i = 0; i < plan->step_count; i++) {
        const ane_cpu_step *step = &plan->steps[i];
        tensors[step->result].last_read = i;
        for (int j = 0; j < ANE_CPU_STEP_INPUTS; j++) tensors[step->reads[j]].last_read = i;
    }
    for (size_t i = 0; i < plan->pass->result_count; i++)
        tensors[plan->results[i]].last_read = SIZE_MAX;
    for (size_t i = 0; i < plan->weight_steps; i++)
        tensors[plan->steps[i].result].last_read = SIZE_MAX;
}

// Gives an offset in the arena to a tensor that the step numbered `step` writes.
static ane_status assign_offset(ane_cpu_plan *plan, ane_arena_plan *arena, size_t number,
                                size_t step) {
    if (!number) return ANE_OK;
    ane_cpu_tensor *tensor = &plan->tensors[number];
    return ane_arena_plan_add(arena, tensor->size, step, tensor->last_read, &tensor->offset);
}

// One allocation holds the tensors, and after them a scratch area for each thread.
static ane_status allocate_arena(ane_cpu_plan *plan) {
    find_last_reads(plan);
    ane_arena_plan arena = {.alignment = ANE_CPU_LINE};
    ane_status status = ANE_OK;
    size_t parts = 1;
    for (size_t i = 0; !status && i < plan->step_count; i++) {
        const ane_cpu_step *step = &plan->steps[i];
        status = assign_offset(plan, &arena, step->result, i);
        if (!status) status = assign_offset(plan, &arena, step->result_argmax, i);
        plan->scratch_size = ANE_MAX(plan->scratch_size, ane_round_up(step->scratch, ANE_CPU_LINE));
        parts = ANE_MAX(parts, (size_t)step->parts);
    }
    size_t tensor_floats = arena.size;
    ane_arena_plan_free(&arena);
    ANE_TRY(status);
    plan->arena = ane_alloc_aligned(tensor_floats + parts * plan->scratch_size, sizeof(float));
    if (!plan->arena) return ANE_E_MEMORY;
    plan->scratch = plan->arena + tensor_floats;
    return ANE_OK;
}

static float *in_arena(const ane_cpu_plan *plan, size_t number) {
    return number ? plan->arena + plan->tensors[number].offset : NULL;
}

const float *ane_cpu_plan_data(const ane_cpu_plan *plan, size_t number) {
    const ane_cpu_tensor *tensor = &plan->tensors[number];
    if (tensor->parameter) return tensor->parameter->arrays[ANE_STORE_VALUE];
    return tensor->constant ? tensor->constant : in_arena(plan, number);
}

static void size_step(const ane_cpu_plan *plan, ane_cpu_step *step) {
    switch (step->kind) {
        case ANE_CPU_KERNEL_MATMUL:
        case ANE_CPU_KERNEL_BLAS: ane_cpu_matmul_divide(plan, step); break;
        case ANE_CPU_KERNEL_CONV: ane_cpu_conv_divide(plan, step); break;
        case ANE_CPU_KERNEL_CONV_GRAD_INPUT:
        case ANE_CPU_KERNEL_CONV_GRAD_WEIGHT:
            step->scratch = ane_cpu_conv_scratch_of(step).total;
            break;
        default: break;  // Every other step was sized when it was made.
    }
}

// Returns the cycles of work that threads can share for each element of a node, besides its
// multiply-adds. A trained weight of one panel counts against them: every thread reads all of it
// and updates a part, so it moves between their caches at each step.
static double shared_cycles(const ane_cpu_plan *plan, const ane_value *node) {
    if (node->op != ANE_OP_PARAMETER) return 0.3;
    bool updated =
        plan->pass->backward && plan->store->parameters[node->attributes.index].info.trainable;
    return updated && node->shape.rank == 2 && node->shape.dims[0] <= ANE_CPU_PANEL ? -3 : 2;
}

// Estimates how many threads the whole pass is worth. With several threads, tensors move between
// the cores' caches at many steps, and a short pass does not win that time back.
static size_t threads_worth_using(const ane_cpu_plan *plan) {
    enum { PARTS_FOR_A_THREAD = 32 };
    const ane_graph *graph = plan->pass->graph;
    double cycles = 0;
    for (size_t id = 0; id < graph->node_count; id++) {
        const ane_value *node = graph->nodes[id];
        double each = shared_cycles(plan, node);
        cycles += ane_value_multiply_adds(node) / 32 + (double)ane_cpu_dims_from(node, 0) * each;
    }
    return (size_t)ane_cpu_plan_parts(plan, cycles / PARTS_FOR_A_THREAD);
}

ane_status ane_cpu_plan_build(ane_cpu_plan *plan) {
    plan->threads = threads_worth_using(plan);
    plan->results = ane_alloc(plan->pass->result_count, sizeof *plan->results);
    if (!plan->results) return ANE_E_MEMORY;
    ANE_TRY(ane_cpu_balance_create(plan->threads, &plan->balance));
    ane_cpu_plan_add_tensor(plan, 0);
    ane_cpu_plan_lower(plan);
    ANE_TRY(plan->status);
    ane_cpu_plan_prune(plan);
    if (plan->options.fuse) ane_cpu_plan_fuse(plan);
    ANE_TRY(plan->status);
    ANE_TRY(ane_cpu_plan_keep_weights(plan));
    if (plan->options.fuse) ANE_TRY(ane_cpu_plan_panels(plan));
    for (size_t i = 0; i < plan->step_count; i++) size_step(plan, &plan->steps[i]);
    ANE_TRY(allocate_arena(plan));
    for (size_t i = 0; i < plan->step_count; i++) {
        ane_cpu_step *step = &plan->steps[i];
        for (int j = 0; j < ANE_CPU_STEP_INPUTS; j++)
            step->in[j] = ane_cpu_plan_data(plan, step->reads[j]);
        step->out = in_arena(plan, step->result);
        step->argmax = in_arena(plan, step->result_argmax);
        if (!ane_cpu_step_applies_gradient(step)) plan->first_gradient_step = i + 1;
    }
    return ANE_OK;
}

void ane_cpu_plan_release(ane_cpu_plan *plan) {
    free(plan->steps);
    free(plan->tensors);
    free(plan->results);
    free(plan->arena);
    free(plan->balance.workers);
}
