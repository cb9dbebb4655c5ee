// The CPU backend: a step for each node of a pass, in one arena.
#include "ane_train/cpu/cpu.h"

#include <math.h>

#include "ane_train/cpu/step.h"

typedef struct {
    ane_executor base;
    ane_store *store;
    ane_pool *pool;
} cpu_executor;

typedef struct {
    const ane_pass *pass;
    ane_cpu_step *steps;
    size_t step_count, scratch_size;
    float *arena, *scratch, **values;
} cpu_plan;

static void broadcast_strides(ane_shape shape, size_t strides[ANE_MAX_RANK]) {
    size_t stride = 1;
    for (int i = 1; i <= shape.rank; i++) {
        size_t dim = (size_t)shape.dims[shape.rank - i];
        strides[ANE_MAX_RANK - i] = dim == 1 ? 0 : stride;
        stride *= dim;
    }
}

static ane_walk merge_axes(const ane_walk *walk) {
    ane_walk merged = {.dims = {1, 1, 1, 1}};
    int to = ANE_MAX_RANK;
    for (int axis = ANE_MAX_RANK - 1; axis >= 0; axis--) {
        if (walk->dims[axis] == 1) continue;
        bool joins = to < ANE_MAX_RANK;
        for (int t = 0; joins && t < 3; t++)
            joins = walk->strides[t][axis] == merged.strides[t][to] * merged.dims[to];
        if (!joins) to--;
        for (int t = 0; !joins && t < 3; t++) merged.strides[t][to] = walk->strides[t][axis];
        merged.dims[to] *= walk->dims[axis];
    }
    return merged;
}

static ane_walk walk_of(const ane_value *node) {
    ane_shape shape = node->op == ANE_OP_SUM_TO ? node->operands[0]->shape : node->shape;
    ane_walk walk = {.dims = {1, 1, 1, 1}};
    int skipped = ANE_MAX_RANK - shape.rank;
    for (int i = 0; i < shape.rank; i++) walk.dims[skipped + i] = (size_t)shape.dims[i];
    broadcast_strides(node->shape, walk.strides[0]);
    for (int i = 0; i < node->operand_count && i < 2; i++)
        broadcast_strides(node->operands[i]->shape, walk.strides[i + 1]);
    for (int i = 0; node->op == ANE_OP_PERMUTE && i < shape.rank; i++)
        walk.strides[1][skipped + i] =
            ane_dims_from(node->operands[0], node->attributes.order[i] + 1);
    return merge_axes(&walk);
}

static size_t patch_floats(const ane_value *node) {
    const ane_value *const *in = (const ane_value *const *)node->operands;
    switch (node->op) {
        case ANE_OP_CONV: return ane_dims_from(in[1], 1) * ane_dims_from(node, 2);
        case ANE_OP_CONV_GRAD_INPUT: return ane_dims_from(in[1], 1) * ane_dims_from(in[0], 2);
        case ANE_OP_CONV_GRAD_WEIGHT: return ane_dims_from(node, 1) * ane_dims_from(in[1], 2);
        default: return 0;
    }
}

static void free_plan(ane_executor *executor, void *opaque) {
    (void)executor;
    cpu_plan *plan = opaque;
    if (!plan) return;
    free(plan->steps);
    free(plan->values);
    free(plan->arena);
    free(plan);
}

static void add_steps(cpu_executor *cpu, cpu_plan *plan) {
    const ane_kernel_table *kernels = ANE_ISA_PICK(ane_kernels, ane_isa_best());
    const ane_pass *pass = plan->pass;
    float *next = plan->arena;
    for (size_t i = 0; i < pass->graph->node_count; i++) {
        const ane_value *node = pass->graph->nodes[i];
        if (!kernels->of_op[node->op]) {
            plan->values[i] = plan->values[node->operands[0]->id];
            continue;
        }
        size_t count = ane_dims_from(node, 0);
        bool large = (double)count + ane_value_multiply_adds(node) / 16 > 16384;
        ane_cpu_step *step = &plan->steps[plan->step_count++];
        *step = (ane_cpu_step){.kernel = kernels->of_op[node->op],
                               .node = node,
                               .out = plan->values[i] = next,
                               .count = count,
                               .walk = walk_of(node),
                               .parts = large ? ane_pool_threads(cpu->pool) : 1};
        next += ane_round_up(count, 16);
        for (int j = 0; j < node->operand_count; j++)
            step->in[j] = plan->values[node->operands[j]->id];
        if (node->op == ANE_OP_PARAMETER)
            step->parameter = &cpu->store->parameters[node->attributes.index];
    }
    plan->scratch = next;
    for (size_t i = 0; i < pass->result_count; i++) {
        const ane_result *result = &pass->results[i];
        if (result->kind != ANE_RESULT_PARAMETER_GRADIENT) continue;
        plan->steps[plan->step_count++] =
            (ane_cpu_step){.kernel = kernels->deliver,
                           .in = {plan->values[result->value->id]},
                           .parameter = &cpu->store->parameters[result->parameter],
                           .parts = 1,
                           .delivers = true};
    }
}

static ane_status make_plan(ane_executor *executor, const ane_pass *pass, void **out) {
    cpu_executor *cpu = (cpu_executor *)executor;
    const ane_graph *graph = pass->graph;
    cpu_plan *plan = ane_alloc(1, sizeof *plan);
    *out = NULL;
    if (!plan) return ANE_E_MEMORY;
    size_t floats = 0, patches = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        floats += ane_round_up(ane_dims_from(graph->nodes[i], 0), 16);
        patches = ANE_MAX(patches, patch_floats(graph->nodes[i]));
    }
    plan->pass = pass;
    plan->scratch_size = ane_round_up(ANE_GEMM_SCRATCH + patches, 16);
    floats += plan->scratch_size * (size_t)ane_pool_threads(cpu->pool);
    plan->steps = ane_alloc(graph->node_count + pass->result_count, sizeof *plan->steps);
    plan->values = ane_alloc(graph->node_count, sizeof *plan->values);
    plan->arena = ane_alloc_aligned(floats, sizeof(float));
    if (!plan->steps || !plan->values || !plan->arena) {
        free_plan(executor, plan);
        return ANE_E_MEMORY;
    }
    add_steps(cpu, plan);
    *out = plan;
    return ANE_OK;
}

typedef struct {
    const cpu_plan *plan;
    const ane_cpu_step *step;
    const ane_run *run;
} task;

static void run_part(void *context, int thread, int threads) {
    const task *t = context;
    float *scratch = t->plan->scratch + (size_t)thread * t->plan->scratch_size;
    t->step->kernel(t->step, &(ane_part){(size_t)thread, (size_t)threads, scratch, t->run});
}

static const float *result(ane_executor *executor, void *opaque, size_t index) {
    (void)executor;
    const cpu_plan *plan = opaque;
    return plan->values[plan->pass->results[index].value->id];
}

static ane_status run_plan(ane_executor *executor, void *opaque, const ane_run *run,
                           bool *overflowed) {
    cpu_executor *cpu = (cpu_executor *)executor;
    cpu_plan *plan = opaque;
    const ane_cpu_step *step = plan->steps, *end = step + plan->step_count;
    for (; step < end && !step->delivers; step++)
        ane_pool_run_on(cpu->pool, step->parts, run_part, &(task){plan, step, run});
    int loss = plan->pass->loss;
    *overflowed = loss >= 0 && !isfinite(*result(executor, plan, (size_t)loss));
    if (*overflowed && run->use == ANE_GRADIENTS_UPDATE) return ANE_OK;
    for (; step < end; step++)
        ane_pool_run_on(cpu->pool, step->parts, run_part, &(task){plan, step, run});
    return ANE_OK;
}

static void free_executor(ane_executor *executor) {
    free(executor);
}

ane_status ane_cpu_arrange(const ane_graph *graph, ane_store *store) {
    (void)graph;
    (void)store;
    return ANE_OK;
}

ane_status ane_cpu_create(const ane_executor_context *context, ane_executor **out) {
    static const ane_executor_ops ops = {
        .plan = make_plan,
        .free_plan = free_plan,
        .run = run_plan,
        .result = result,
        .free = free_executor,
    };
    cpu_executor *cpu = ane_alloc(1, sizeof *cpu);
    *out = cpu ? &cpu->base : NULL;
    if (!cpu) return ANE_E_MEMORY;
    *cpu = (cpu_executor){{&ops}, context->store, context->pool};
    return ANE_OK;
}
