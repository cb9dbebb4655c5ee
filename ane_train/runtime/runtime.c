// The executor: runs a pass on the current rung, and steps down the ladder until one works.
#include "ane_train/runtime/runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/cpu/cpu.h"
#include "ane_train/runtime/plan.h"

// What the session holds as a plan. The real one is made when it runs, and again on each new rung.
typedef struct {
    const ane_pass *pass;
    ane_plan *plan;
} handle;

void ane_engine_notify(const ane_engine *engine, ane_event event, const char *format, ...) {
    const ane_config *config = engine->context.config;
    if (!config->on_event) return;
    char message[ANE_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    config->on_event(config->context, event, message);
}

static ane_status create_handle(ane_executor *executor, const ane_pass *pass, void **out) {
    (void)executor;
    handle *h = *out = ane_alloc(1, sizeof *h);
    if (h) h->pass = pass;
    return h ? ANE_OK : ANE_E_MEMORY;
}

// Keeps the message of the failure that led here.
static void drop_plan(handle *h) {
    if (!h->plan) return;
    char error[ANE_ERROR_CAPACITY];
    snprintf(error, sizeof error, "%s", ane_last_error());
    ane_plan_free(h->plan);
    h->plan = NULL;
    ane_set_error("%s", error);
}

static void free_handle(ane_executor *executor, void *opaque) {
    (void)executor;
    if (opaque) drop_plan(opaque);
    free(opaque);
}

static ane_status run_on_rung(ane_engine *engine, handle *h, const ane_executor_run *run,
                              bool *overflowed) {
    engine->fault = ANE_FAULT_CALL;
    if (h->plan && (h->plan->work.rung != engine->rung || h->plan->damaged)) drop_plan(h);
    if (!h->plan) {
        double start = ane_seconds();
        ANE_TRY(ane_plan_create(engine, h->pass, engine->rung, &h->plan));
        engine->compile_seconds += ane_seconds() - start;
    }
    ANE_TRY(ane_plan_evaluate(h->plan, run, overflowed));
    if (engine->doubts && !engine->trusted) ANE_TRY(ane_ladder_probe(engine, engine->rung));
    engine->doubts = false;
    if (!h->pass->backward || (*overflowed && run->use == ANE_GRADIENTS_UPDATE)) return ANE_OK;
    return ane_deliver(h->plan, run);
}

static ane_status attempt(ane_engine *engine, handle *h, const ane_executor_run *run,
                          bool *overflowed) {
    ane_status status = run_on_rung(engine, h, run, overflowed);
    if (status) drop_plan(h);
    return status;
}

// A failure that does not come again is no reason to leave the rung.
static ane_status retry(ane_engine *engine, handle *h, const ane_executor_run *run,
                        bool *overflowed) {
    char why[ANE_ERROR_CAPACITY];
    snprintf(why, sizeof why, "%s", ane_last_error());
    ANE_TRY(attempt(engine, h, run, overflowed));
    ane_engine_notify(engine, ANE_EVENT_FALLBACK, "ran a pass again: %s", why);
    return ANE_OK;
}

static ane_status descend(ane_engine *engine, handle *h, const ane_executor_run *run,
                          bool *overflowed) {
    ane_descent descent = {0};
    ane_status status;
    do {
        ANE_TRY(ane_ladder_descend(engine, &descent));
        status = attempt(engine, h, run, overflowed);
    } while (status == ANE_E_DEVICE);
    return status;
}

// If no rung works the engine is left as it was, since the device may yet recover.
static ane_status recover(ane_engine *engine, handle *h, const ane_executor_run *run,
                          bool *overflowed) {
    if (engine->fault == ANE_FAULT_CALL || engine->fault == ANE_FAULT_EVALUATION) {
        ane_status status = retry(engine, h, run, overflowed);
        if (status != ANE_E_DEVICE) return status;
    }
    const ane_config *config = engine->context.config;
    ane_session_info *info = engine->context.info;
    ane_engine before = *engine;
    const char *fallback = info->fallback;
    ane_status status = descend(engine, h, run, overflowed);
    if (status) {
        ane_ladder_stand(engine, before.rung, NULL);
        memcpy(engine->fallback, before.fallback, sizeof engine->fallback);
        info->fallback = fallback;
    } else if (!engine->has_run && !config->rung) {
        // What fails only in mid-run says little about the machine.
        ane_rung_remember(engine->device->machine, config->weights, engine->rung);
    }
    return status;
}

static ane_status run_pass(ane_executor *executor, void *opaque, const ane_executor_run *run,
                           bool *overflowed) {
    ane_engine *engine = (ane_engine *)executor;
    handle *h = opaque;
    engine->compile_seconds = engine->device_seconds = engine->check_seconds = 0;
    double start = ane_seconds();
    ane_status status = attempt(engine, h, run, overflowed);
    if (status == ANE_E_DEVICE) status = recover(engine, h, run, overflowed);
    if (status || !h->plan) return status;
    engine->has_run = true;
    if (!h->pass->backward) return ANE_OK;

    ane_session_info *info = engine->context.info;
    double elsewhere = engine->compile_seconds + engine->device_seconds + engine->check_seconds;
    info->host_seconds += ane_seconds() - start - elsewhere;
    info->compile_seconds += engine->compile_seconds;
    info->device_seconds += engine->device_seconds;
    info->device_share = h->plan->device_share;
    info->programs_per_step = 0;
    for (int part = 0; part < h->plan->work.part_count; part++)
        info->programs_per_step += h->plan->parts[part].place == ANE_DEVICE;
    return ANE_OK;
}

static const float *result(ane_executor *executor, void *opaque, size_t index) {
    (void)executor;
    const ane_plan *plan = ((handle *)opaque)->plan;
    return plan->values[plan->work.results[index]];
}

static const ane_program_info *program(ane_executor *executor, void *opaque, size_t index) {
    (void)executor;
    const ane_plan *plan = ((handle *)opaque)->plan;
    for (int i = 0; plan && i < plan->work.part_count; i++)
        if (plan->parts[i].place == ANE_DEVICE && index-- == 0) return &plan->parts[i].program.info;
    return NULL;
}

static ane_status surface(ane_executor *executor, void *opaque, const char *name,
                          const ane_surface_info **out) {
    (void)executor;
    return ane_plan_surface(((handle *)opaque)->plan, name, out);
}

static void free_engine(ane_executor *executor) {
    ane_engine *engine = (ane_engine *)executor;
    if (engine->queue) ane_queue_free(engine->queue);
    if (engine->cpu) engine->cpu->ops->free(engine->cpu);
    ane_cache_close(engine->cache);
    free(engine);
}

static const ane_executor_ops OPS = {create_handle, free_handle, run_pass,   result,
                                     program,       surface,     free_engine};

static ane_status start(ane_engine *engine) {
    const ane_config *config = engine->context.config;
    ANE_TRY(ane_cache_open(config->backend == ANE_BACKEND_SIM, config->quirks, &engine->cache));
    engine->device = ane_cache_device(engine->cache);
    ANE_TRY(ane_cpu_create(&engine->context, &engine->cpu));
    ANE_TRY(ane_queue_create(engine->device, &engine->queue));
    return ane_ladder_start(engine);
}

ane_status ane_runtime_create(const ane_executor_context *context, ane_executor **out) {
    *out = NULL;
    ane_engine *engine = ane_alloc(1, sizeof *engine);
    if (!engine) return ANE_E_MEMORY;
    engine->base.ops = &OPS;
    engine->context = *context;
    ane_status status = start(engine);
    if (status) {
        free_engine(&engine->base);
        return status;
    }
    context->info->backend = engine->device->backend;
    context->info->half_precision = true;
    *out = &engine->base;
    return ANE_OK;
}
