// The CPU executor, which runs a plan's steps on the thread pool.
#include <math.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/cpu/plan.h"

typedef struct {
    ane_executor base;
    ane_store *store;
    ane_pool *pool;
    ane_cpu_options options;
} cpu_executor;

// Where a parameter lay when a plan was built. If it moves, the plan is built again.
typedef struct {
    const float *values;
    ane_store_layout layout;
} parameter_location;

typedef struct {
    ane_cpu_plan plan;
    parameter_location locations[];
} cpu_plan;

static ane_status build(const cpu_executor *cpu, const ane_pass *pass, cpu_plan *into) {
    ane_cpu_plan plan = {.pass = pass,
                         .store = cpu->store,
                         .options = cpu->options,
                         .threads = (size_t)ane_pool_threads(cpu->pool)};
    ane_status status = ane_cpu_plan_build(&plan);
    ane_cpu_plan_release(status ? &plan : &into->plan);
    ANE_TRY(status);
    into->plan = plan;
    for (size_t i = 0; i < cpu->store->count; i++) {
        const ane_store_entry *parameter = &cpu->store->parameters[i];
        into->locations[i] =
            (parameter_location){parameter->arrays[ANE_STORE_VALUE], parameter->layout};
    }
    return ANE_OK;
}

static bool store_has_moved(const ane_store *store, const cpu_plan *plan) {
    for (size_t i = 0; i < store->count; i++) {
        const ane_store_entry *parameter = &store->parameters[i];
        if (plan->locations[i].values != parameter->arrays[ANE_STORE_VALUE] ||
            memcmp(&plan->locations[i].layout, &parameter->layout, sizeof(ane_store_layout)) != 0)
            return true;
    }
    return false;
}

static ane_status make_plan(ane_executor *executor, const ane_pass *pass, void **out) {
    const cpu_executor *cpu = (cpu_executor *)executor;
    *out = NULL;
    cpu_plan *plan = ane_alloc(1, sizeof *plan + cpu->store->count * sizeof(parameter_location));
    if (!plan) return ANE_E_MEMORY;
    ane_status status = build(cpu, pass, plan);
    if (status)
        free(plan);
    else
        *out = plan;
    return status;
}

static void free_plan(ane_executor *executor, void *plan) {
    (void)executor;
    if (plan) ane_cpu_plan_release(&((cpu_plan *)plan)->plan);
    free(plan);
}

// A stage is a range of steps that the threads run without waiting for each other.
typedef struct {
    const ane_cpu_plan *plan;
    const ane_cpu_step *first, *end;
    const ane_executor_run *run;
} stage;

// Whether the result's last bits depend on how the step is divided.
static bool depends_on_parts(const ane_cpu_step *step) {
    return step->kind == ANE_CPU_KERNEL_CONV_GRAD_WEIGHT ||
           step->kind == ANE_CPU_KERNEL_BATCH_SUMS || step->kind == ANE_CPU_KERNEL_BLAS;
}

static bool is_balanced(const ane_cpu_plan *plan, const ane_cpu_step *step, int threads) {
    return threads > 1 && (size_t)threads == plan->balance.count && step->parts == threads &&
           !depends_on_parts(step);
}

static void run_stage(void *context, int thread, int threads) {
    const stage *s = context;
    const ane_cpu_plan *plan = s->plan;
    const ane_cpu_kernel_table *kernels = ANE_ISA_PICK(ane_cpu_kernels, plan->options.isa);
    float *scratch = plan->scratch + (size_t)thread * plan->scratch_size;
    ane_cpu_worker *worker = &plan->balance.workers[thread];
    for (const ane_cpu_step *step = s->first; step < s->end; step++) {
        ane_cpu_kernel *kernel = kernels->of_kind[step->kind];
        size_t parts = (size_t)step->parts;
        bool balanced = is_balanced(plan, step, threads), timed = balanced && plan->balance.timing;
        double start = timed ? ane_seconds() : 0;
        for (size_t part = (size_t)thread; part < parts; part += (size_t)threads) {
            ane_cpu_portion portion =
                balanced ? worker->portion : ane_cpu_equal_portion(part, parts);
            kernel(step, &(ane_cpu_part){part, portion, scratch, s->run});
        }
        if (timed) worker->seconds += ane_seconds() - start;
    }
}

static void compute(ane_pool *pool, ane_cpu_plan *plan, const ane_executor_run *run) {
    const ane_cpu_step *step = plan->steps, *end = step + plan->first_gradient_step;
    uint64_t version = ane_cpu_plan_weights_version(plan);
    if (version == plan->weights_version) step += plan->weight_steps;
    plan->weights_version = version;
    while (step < end) {
        stage s = {plan, step, step + 1, run};
        while (step->parts == 1 && s.end < end && s.end->parts == 1) s.end++;
        ane_pool_run_on(pool, step->parts, run_stage, &s);
        step = s.end;
    }
}

// Each of these steps writes its own parameter and reads no other, so they form one stage.
static void apply_gradients(ane_pool *pool, const ane_cpu_plan *plan, const ane_executor_run *run) {
    stage s = {plan, plan->steps + plan->first_gradient_step, plan->steps + plan->step_count, run};
    int threads = 1;
    for (const ane_cpu_step *step = s.first; step < s.end; step++) {
        threads = ANE_MAX(threads, step->parts);
        if (run->use == ANE_GRADIENTS_UPDATE) step->parameter->version++;
    }
    ane_pool_run_on(pool, threads, run_stage, &s);
}

static const float *result(ane_executor *executor, void *opaque, size_t index) {
    (void)executor;
    const ane_cpu_plan *plan = &((const cpu_plan *)opaque)->plan;
    return ane_cpu_plan_data(plan, plan->results[index]);
}

static ane_status run_plan(ane_executor *executor, void *opaque, const ane_executor_run *run,
                           bool *overflowed) {
    const cpu_executor *cpu = (cpu_executor *)executor;
    ane_cpu_plan *plan = &((cpu_plan *)opaque)->plan;
    const ane_pass *pass = plan->pass;
    if (store_has_moved(cpu->store, opaque)) ANE_TRY(build(cpu, pass, opaque));
    double start = ane_seconds();
    compute(cpu->pool, plan, run);
    *overflowed = pass->loss >= 0 && !isfinite(*result(executor, opaque, (size_t)pass->loss));
    if (!*overflowed || run->use != ANE_GRADIENTS_UPDATE) apply_gradients(cpu->pool, plan, run);
    ane_cpu_balance_record(&plan->balance, ane_seconds() - start);
    return ANE_OK;
}

static void free_executor(ane_executor *executor) {
    free(executor);
}

ane_cpu_options ane_cpu_options_for(const ane_config *config) {
    ane_cpu_options options = {.isa = ane_isa_best(), .fuse = true, .cycles_per_part = 3000};
    bool chosen = config && config->blas_from != ANE_AUTO;
    options.blas_from = chosen ? config->blas_from : ane_cpu_blas_default(options.isa);
    return options;
}

ane_status ane_cpu_create_with(const ane_executor_context *context, ane_cpu_options options,
                               ane_executor **out) {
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
    *cpu = (cpu_executor){{&ops}, context->store, context->pool, options};
    return ANE_OK;
}

ane_status ane_cpu_create(const ane_executor_context *context, ane_executor **out) {
    return ane_cpu_create_with(context, ane_cpu_options_for(context->config), out);
}
