// The executor: runs a pass on the current rung, and falls back to other rungs until one works.
#include "ane_train/runtime/runtime.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/cpu/cpu.h"
#include "ane_train/devices/route_record.h"
#include "ane_train/runtime/calibration.h"
#include "ane_train/runtime/fallback.h"
#include "ane_train/runtime/find_surface.h"
#include "ane_train/runtime/program.h"

// The session holds this as its plan. The real plan is made on the first run, and again whenever
// the rung or the calibration changes.
typedef struct {
    const ane_pass *pass;
    ane_runtime_plan *plan;
    bool has_run;
    ane_hash record_key;  // This names the record of the restrictions that the pass needs.
    ane_runtime_calibration calibration;
} handle;

static ane_status create_handle(ane_executor *executor, const ane_pass *pass, void **out) {
    (void)executor;
    handle *h = *out = ane_alloc(1, sizeof *h);
    if (h) h->pass = pass;
    return h ? ANE_OK : ANE_E_MEMORY;
}

// Frees the plan, and keeps the message of the failure that led here.
static void drop_plan(handle *h) {
    if (!h->plan) return;
    char error[ANE_ERROR_CAPACITY];
    snprintf(error, sizeof error, "%s", ane_last_error());
    ane_runtime_plan_free(h->plan);
    h->plan = NULL;
    ane_set_error("%s", error);
}

static void free_handle(ane_executor *executor, void *opaque) {
    (void)executor;
    handle *h = opaque;
    if (!h) return;
    drop_plan(h);
    free(h->calibration.peaks);
    free(h);
}

static void report_reloads(const ane_runtime_state *runtime, const ane_compiler_result *compiled) {
    if (compiled->distinct_programs > ANE_DEVICE_MAX_LOADED)
        ane_runtime_notify(runtime, ANE_EVENT_FALLBACK,
                           "the pass has %d different programs and only %d stay loaded, so some "
                           "are loaded again on every run",
                           compiled->distinct_programs, ANE_DEVICE_MAX_LOADED);
}

static ane_status evaluate(ane_runtime_state *runtime, handle *h, const ane_executor_run *run,
                           bool *overflowed) {
    if (!h->plan) {
        double start = ane_seconds();
        const float *peaks = ane_runtime_calibration_peaks(&h->calibration);
        ANE_TRY(ane_runtime_plan_create_in_range(runtime, h->pass, peaks, runtime->rung, &h->plan));
        runtime->compile_seconds += ane_seconds() - start;
        ane_runtime_report_large_values(runtime, &h->plan->compiled.graph);
        report_reloads(runtime, &h->plan->compiled);
    }
    return ane_runtime_plan_evaluate(h->plan, run, overflowed);
}

// Calibrates before the first run, and again after an overflow. If that shows that the forward
// values have outgrown the programs, the pass is compiled and run again.
static ane_status evaluate_in_range(ane_runtime_state *runtime, handle *h,
                                    const ane_executor_run *run, bool *overflowed) {
    bool changed = false;
    if (!h->plan) ANE_TRY(ane_runtime_calibrate(runtime, h->pass, run, &h->calibration, &changed));
    ANE_TRY(evaluate(runtime, h, run, overflowed));
    if (!*overflowed) return ANE_OK;
    ANE_TRY(ane_runtime_calibrate(runtime, h->pass, run, &h->calibration, &changed));
    if (!changed) return ANE_OK;
    drop_plan(h);
    return evaluate(runtime, h, run, overflowed);
}

static ane_status run_on_rung(ane_runtime_state *runtime, handle *h, const ane_executor_run *run,
                              bool *overflowed) {
    runtime->fault = ANE_RUNTIME_FAULT_CALL;
    runtime->latest_program = (ane_hash){0};
    if (h->plan && (h->plan->compiled.graph.rung != runtime->rung || h->plan->workspace.damaged))
        drop_plan(h);
    ANE_TRY(evaluate_in_range(runtime, h, run, overflowed));
    if (runtime->self_check_inconclusive && !runtime->probe_passed)
        ANE_TRY(ane_runtime_probe(runtime, runtime->rung));
    runtime->self_check_inconclusive = false;
    if (!h->pass->backward || (*overflowed && run->use == ANE_GRADIENTS_UPDATE)) return ANE_OK;
    return ane_runtime_apply_gradients(&h->plan->workspace, &h->plan->gradients, run);
}

static ane_status attempt(ane_runtime_state *runtime, handle *h, const ane_executor_run *run,
                          bool *overflowed) {
    ane_status status = run_on_rung(runtime, h, run, overflowed);
    if (status) drop_plan(h);
    return status;
}

// Runs the pass once more on the same rung, since a failure that does not repeat needs no fallback.
static ane_status retry(ane_runtime_state *runtime, handle *h, const ane_executor_run *run,
                        bool *overflowed, const char *why) {
    ANE_TRY(attempt(runtime, h, run, overflowed));
    ane_runtime_notify(runtime, ANE_EVENT_FALLBACK, "a pass failed and then ran: %s", why);
    return ANE_OK;
}

static ane_status fall_back(ane_runtime_state *runtime, handle *h, const ane_executor_run *run,
                            bool *overflowed) {
    ane_runtime_rung_search search = {0};
    ane_status status;
    do {
        char why[ANE_ERROR_CAPACITY];
        snprintf(why, sizeof why, "%s", ane_last_error());
        ane_rung failed = runtime->rung;
        ANE_TRY(ane_runtime_fall_back(runtime, h->pass, &search));
        status = runtime->rung == failed ? retry(runtime, h, run, overflowed, why)
                                         : attempt(runtime, h, run, overflowed);
    } while (status == ANE_E_DEVICE);
    // Only a pass's first run is recorded, as a later failure says little about its programs.
    if (!status && !h->has_run) ane_runtime_remember_rung(runtime, &search, h->record_key);
    return status;
}

// Retries or falls back after a failure. If no rung works, it restores the rung that it started on,
// since the device may yet recover.
static ane_status recover(ane_runtime_state *runtime, handle *h, const ane_executor_run *run,
                          bool *overflowed) {
    if (runtime->fault == ANE_RUNTIME_FAULT_CALL ||
        runtime->fault == ANE_RUNTIME_FAULT_EVALUATION) {
        char why[ANE_ERROR_CAPACITY];
        snprintf(why, sizeof why, "%s", ane_last_error());
        ane_status status = retry(runtime, h, run, overflowed, why);
        if (status != ANE_E_DEVICE) return status;
    }
    ane_session_info *info = runtime->context.info;
    ane_runtime_state before = *runtime;
    const char *fallback = info->fallback;
    ane_status status = fall_back(runtime, h, run, overflowed);
    if (status) {
        ane_runtime_set_rung(runtime, before.rung, NULL);
        memcpy(runtime->fallback, before.fallback, sizeof runtime->fallback);
        info->fallback = fallback;
    }
    return status;
}

static ane_status run_pass(ane_executor *executor, void *opaque, const ane_executor_run *run,
                           bool *overflowed) {
    ane_runtime_state *runtime = (ane_runtime_state *)executor;
    handle *h = opaque;
    if (!h->has_run) ANE_TRY(ane_runtime_recall_rung(runtime, h->pass, &h->record_key));
    runtime->compile_seconds = runtime->device_seconds = runtime->check_seconds = 0;
    double start = ane_seconds();
    ane_status status = attempt(runtime, h, run, overflowed);
    if (status == ANE_E_DEVICE && !runtime->keeps_rung)
        status = recover(runtime, h, run, overflowed);
    if (status || !h->plan) return status;
    h->has_run = true;
    if (!h->pass->backward) return ANE_OK;

    ane_session_info *info = runtime->context.info;
    double elsewhere = runtime->compile_seconds + runtime->device_seconds + runtime->check_seconds;
    info->host_seconds += ane_seconds() - start - elsewhere;
    info->compile_seconds += runtime->compile_seconds;
    info->device_seconds += runtime->device_seconds;
    info->device_share = h->plan->compiled.device_share;
    info->programs_per_step = h->plan->compiled.program_count;
    info->host_bytes_per_step = (int64_t)h->plan->compiled.host_bytes;
    return ANE_OK;
}

static const float *result(ane_executor *executor, void *opaque, size_t index) {
    (void)executor;
    const ane_runtime_plan *plan = ((handle *)opaque)->plan;
    return plan->workspace.values[plan->compiled.graph.results[index]];
}

static const ane_program_info *program(ane_executor *executor, void *opaque, size_t index) {
    (void)executor;
    ane_runtime_plan *plan = ((handle *)opaque)->plan;
    for (int i = 0; plan && i < plan->compiled.graph.partition_count; i++)
        if (plan->compiled.partitions[i].target == ANE_TARGET_DEVICE && index-- == 0)
            return ane_runtime_program_describe(&plan->workspace, &plan->programs[i]);
    return NULL;
}

static ane_status surface(ane_executor *executor, void *opaque, const char *name,
                          const ane_surface_info **out) {
    (void)executor;
    return ane_runtime_find_surface(((handle *)opaque)->plan, name, out);
}

static void free_runtime(ane_executor *executor) {
    ane_runtime_state *runtime = (ane_runtime_state *)executor;
    if (runtime->queue) ane_device_queue_free(runtime->queue);
    if (runtime->cpu) runtime->cpu->ops->free(runtime->cpu);
    ane_device_cache_close(runtime->cache);
    free(runtime);
}

static const ane_executor_ops OPS = {create_handle, free_handle, run_pass,    result,
                                     program,       surface,     free_runtime};

static ane_status start(ane_runtime_state *runtime) {
    const ane_config *config = runtime->context.config;
    ANE_TRY(ane_device_choose_route(config, &runtime->route, runtime->fallback));
    ANE_TRY(ane_device_cache_open(config->backend, config->quirks, &runtime->cache));
    runtime->device = ane_device_cache_device(runtime->cache);
    ANE_TRY(ane_cpu_create(&runtime->context, &runtime->cpu));
    ANE_TRY(ane_device_queue_create(runtime->device, &runtime->queue));
    return ane_runtime_choose_first_rung(runtime);
}

ane_status ane_runtime_create(const ane_executor_context *context, ane_executor **out) {
    *out = NULL;
    ane_runtime_state *runtime = ane_alloc(1, sizeof *runtime);
    if (!runtime) return ANE_E_MEMORY;
    runtime->base.ops = &OPS;
    runtime->context = *context;
    ane_status status = start(runtime);
    if (status) {
        free_runtime(&runtime->base);
        return status;
    }
    if (*runtime->fallback) context->info->fallback = runtime->fallback;
    context->info->backend = runtime->device->backend;
    context->info->half_precision = true;
    *out = &runtime->base;
    return ANE_OK;
}
