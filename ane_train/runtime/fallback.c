// A tiny probe program tells whether the device accepts the current dialect, route and ports at
// all. If it does, the fault is in the pass's programs, and they are restricted further. If not,
// the alternatives are probed. This keeps failed compiles, and the waits after them, few.
#include "ane_train/runtime/fallback.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/compiler/program_links.h"
#include "ane_train/devices/route_record.h"
#include "ane_train/graph/ops.h"
#include "ane_train/runtime/plan.h"
#include "ane_train/runtime/program.h"
#include "ane_train/runtime/rung_record.h"

// These are the changes to the probed flags, in the order in which they are tried.
static const ane_rung PROBED_CHANGES[] = {
    0,
    ANE_RUNG_OLD_DIALECT,
    ANE_RUNG_OTHER_ROUTE,
    ANE_RUNG_DIALECT_AND_ROUTE,
    ANE_RUNG_CHANNEL_PORTS,
    ANE_RUNG_CHANNEL_PORTS | ANE_RUNG_OLD_DIALECT,
    ANE_RUNG_CHANNEL_PORTS | ANE_RUNG_OTHER_ROUTE,
    ANE_RUNG_PROBED,
};

void ane_runtime_set_rung(ane_runtime_state *runtime, ane_rung rung, const char *why) {
    ane_session_info *info = runtime->context.info;
    runtime->rung = rung;
    runtime->rung_name = ane_rung_print(rung);
    info->rung = runtime->rung_name.text;
    info->route = ane_device_route_name(ane_runtime_route(runtime, rung));
    if (!why) return;
    snprintf(runtime->fallback, sizeof runtime->fallback, "using rung %s: %.800s", info->rung, why);
    info->fallback = runtime->fallback;
    ane_runtime_notify(runtime, ANE_EVENT_FALLBACK, "%s", runtime->fallback);
}

static bool may_change(const ane_runtime_state *runtime, ane_rung flags) {
    return !(flags & ANE_RUNG_OTHER_ROUTE) || runtime->route == ANE_ROUTE_AUTO;
}

// Returns the machine whose records apply, or NULL. A rung that the user chose overrides them.
static const char *recorded_machine(const ane_runtime_state *runtime) {
    return runtime->context.config->rung ? NULL : runtime->device->machine;
}

static ane_runtime_probe_record recall_probe(const ane_runtime_state *runtime, ane_rung rung) {
    return ane_runtime_read_probe(recorded_machine(runtime), ane_runtime_route(runtime, rung),
                                  rung);
}

// Returns the top rung, unless the probe is known to fail there and to pass on another.
static ane_rung recall_probed_flags(const ane_runtime_state *runtime) {
    if (recall_probe(runtime, 0) != ANE_RUNTIME_PROBE_FAILED) return 0;
    for (size_t i = 0; i < ANE_LENGTH(PROBED_CHANGES); i++)
        if (may_change(runtime, PROBED_CHANGES[i]) &&
            recall_probe(runtime, PROBED_CHANGES[i]) == ANE_RUNTIME_PROBE_PASSED)
            return PROBED_CHANGES[i];
    return 0;
}

ane_status ane_runtime_choose_first_rung(ane_runtime_state *runtime) {
    const char *chosen = runtime->context.config->rung;
    ane_rung rung = recall_probed_flags(runtime);
    if (chosen) ANE_TRY(ane_rung_parse(chosen, &rung));
    if (!may_change(runtime, rung)) rung &= ~(ane_rung)ANE_RUNG_OTHER_ROUTE;
    ane_runtime_set_rung(runtime, rung,
                         rung && !chosen ? "it is what worked on this machine before" : NULL);
    return ANE_OK;
}

// Compiles the pass on `rung` without the device. Sets *all to a hash of its programs' texts, and
// *has_failed_program to whether one of them is the program that failed last.
static ane_status survey_programs(const ane_runtime_state *runtime, const ane_pass *pass,
                                  ane_rung rung, ane_hash failed, ane_hash *all,
                                  bool *has_failed_program) {
    const ane_executor_context *context = &runtime->context;
    ane_compiler_result compiled = {0};
    ane_status status =
        ane_compiler_compile(pass, context->graph, rung, context->config->weights, &compiled);
    *all = (ane_hash){0};
    *has_failed_program = false;
    for (int i = 0; !status && i < compiled.graph.partition_count; i++) {
        if (compiled.partitions[i].target != ANE_TARGET_DEVICE) continue;
        const ane_text *text = &compiled.partitions[i].program.text;
        ane_hash own = ane_hash_bytes((ane_hash){0}, text->data, text->length);
        *has_failed_program |= own.low == failed.low && own.high == failed.high;
        *all = ane_hash_bytes(*all, &own, sizeof own);
    }
    ane_compiler_result_free(&compiled);
    return status;
}

ane_status ane_runtime_recall_rung(ane_runtime_state *runtime, const ane_pass *pass,
                                   ane_hash *key) {
    *key = (ane_hash){0};
    if (!recorded_machine(runtime)) return ANE_OK;
    bool unused;
    ane_status status = survey_programs(runtime, pass, 0, (ane_hash){0}, key, &unused);
    if (status) return status == ANE_E_DEVICE ? ANE_OK : status;
    ane_rung rung = runtime->rung | ane_runtime_read_rung(recorded_machine(runtime), *key);
    if (rung != runtime->rung)
        ane_runtime_set_rung(runtime, rung, "it is what this model needed on this machine before");
    return ANE_OK;
}

void ane_runtime_remember_rung(const ane_runtime_state *runtime,
                               const ane_runtime_rung_search *search, ane_hash key) {
    if (search->restricted && !search->call_failed && (key.low || key.high))
        ane_runtime_record_rung(recorded_machine(runtime), key, runtime->rung);
}

// Builds the probe: `factor` x (x + x)ᵀ, which has one input and only the ops with the most
// reports. The matmul's operands differ, because no report shows one that takes a tensor twice.
static ane_status build_probe(float factor, ane_pass **out) {
    ANE_TRY(ane_pass_create(1, out));
    ane_graph *graph = (*out)->graph;
    ane_shape shape = ANE_SHAPE(ANE_MIN_PORT_WIDTH, ANE_MIN_PORT_WIDTH);
    ane_value *x = ane_graph_append(graph, ANE_OP_INPUT, NULL, 0, shape, ANE_NO_ATTRIBUTES);
    ane_value *product =
        ane_graph_append(graph, ANE_OP_MATMUL, ANE_OPERANDS(x, ane_add(graph, x, x)), shape,
                         (ane_attributes){.transpose_b = true});
    ane_result result = {ANE_RESULT_VALUE, ane_scale(graph, product, factor), -1, "probe"};
    return ane_pass_add_result(*out, result);
}

ane_status ane_runtime_probe(ane_runtime_state *runtime, ane_rung rung) {
    // Near a cap on compiles, the probe gets a factor that no cache has seen. It must then be
    // compiled, which shows whether the cap has been reached.
    ane_route route = ane_runtime_route(runtime, rung);
    unsigned unique =
        ane_device_cache_near_compile_cap(runtime->cache, route, rung & ANE_RUNG_OLD_DIALECT);
    ane_pass *pass = NULL;
    ane_runtime_plan *plan = NULL;
    runtime->fault = ANE_RUNTIME_FAULT_CALL;
    ane_status status = build_probe(1.5f + (float)(unique % 512) / 1024, &pass);
    if (!status) status = ane_runtime_plan_create(runtime, pass, rung & ANE_RUNG_PROBED, &plan);
    if (!status) {
        bool overflowed;
        plan->workspace.is_probe = true;
        plan->programs[0].purge_on_unload = unique > 0;
        status = ane_runtime_program_run(&plan->workspace, &plan->programs[0],
                                         &(ane_executor_run){0}, &overflowed);
    }
    char error[ANE_ERROR_CAPACITY];
    snprintf(error, sizeof error, "%s", ane_last_error());
    ane_runtime_plan_free(plan);
    ane_pass_free(pass);
    runtime->probe_passed = !status;
    if (status == ANE_E_DEVICE && runtime->fault == ANE_RUNTIME_FAULT_COMPILE && unique)
        return ane_fail(ANE_E_COMPILE_LIMIT, "the system compiles no more for this process: %s",
                        error);
    // A failed call, such as a load into a full pool, says nothing about the machine.
    if (!status || (status == ANE_E_DEVICE && runtime->fault != ANE_RUNTIME_FAULT_CALL))
        ane_runtime_record_probe(recorded_machine(runtime), route, rung, !status);
    return status ? ane_fail(status, "%s", error) : ANE_OK;
}

// Returns the bit of `probed` that stands for the rung's probed flags.
static unsigned probed_bit(ane_rung rung) {
    size_t i = 0;
    while (PROBED_CHANGES[i] != (rung & ANE_RUNG_PROBED)) i++;
    return 1u << i;
}

// Finds the first untried dialect, route and ports with which the probe passes.
static ane_status change_probed_flags(ane_runtime_state *runtime, ane_runtime_rung_search *search,
                                      ane_rung *rung) {
    for (size_t i = 0; i < ANE_LENGTH(PROBED_CHANGES); i++) {
        ane_rung other = *rung ^ PROBED_CHANGES[i];
        if (search->probed & probed_bit(other) || !may_change(runtime, PROBED_CHANGES[i])) continue;
        search->probed |= probed_bit(other);
        ane_status status = ane_runtime_probe(runtime, other);
        if (!status) *rung = other;
        if (status != ANE_E_DEVICE) return status;
    }
    return ANE_E_DEVICE;
}

// Returns the flag that changes how programs get their surfaces, or 0 if none can help. Mixed sizes
// are the first suspect of any failure after a compile, and shared surfaces are the next.
static ane_rung surface_restriction(const ane_runtime_state *runtime, ane_runtime_fault fault) {
    ane_rung rung = runtime->rung;
    if (fault == ANE_RUNTIME_FAULT_COMPILE) return 0;
    if (runtime->mixed_sizes && !(rung & ANE_RUNG_ONE_SIZE)) return ANE_RUNG_ONE_SIZE;
    return runtime->shares_surfaces && ane_compiler_shares_surfaces(rung) ? ANE_RUNG_HOST_COPIES
                                                                          : 0;
}

// Adds the restriction that is most likely to avoid `fault`. It skips those that would leave the
// failed program as it is. Returns ANE_E_DEVICE if none is left.
static ane_status restrict_rung(const ane_runtime_state *runtime, const ane_pass *pass,
                                ane_runtime_fault fault, ane_rung *rung) {
    ane_rung surfaces = surface_restriction(runtime, fault);
    *rung |= surfaces;
    if (surfaces) return ANE_OK;
    // A program that loads and will not run most likely has too many inputs.
    const ane_rung order[] = {
        fault == ANE_RUNTIME_FAULT_EVALUATION ? ANE_RUNG_PACKED : 0,
        ANE_RUNG_PATCHES,
        ANE_RUNG_BASIC_OPS,
        ANE_RUNG_HOST_SOFTMAX,
        ANE_RUNG_ONE_PRODUCT,
        ANE_RUNG_PRODUCTS_ONLY,
        ANE_RUNG_UNBAKED,
        ANE_RUNG_PACKED,
    };
    for (size_t i = 0; i < ANE_LENGTH(order); i++) {
        if (!(order[i] & ~*rung)) continue;
        ane_hash unused;
        bool unchanged;
        ane_status status = survey_programs(runtime, pass, *rung | order[i],
                                            runtime->latest_program, &unused, &unchanged);
        if (status && status != ANE_E_DEVICE) return status;
        if (unchanged) continue;
        *rung |= order[i];
        return ANE_OK;
    }
    return ANE_E_DEVICE;
}

ane_status ane_runtime_fall_back(ane_runtime_state *runtime, const ane_pass *pass,
                                 ane_runtime_rung_search *search) {
    char why[ANE_ERROR_CAPACITY];
    snprintf(why, sizeof why, "%s", ane_last_error());
    ane_runtime_fault fault = runtime->fault;
    ane_rung rung = runtime->rung;
    search->probed |= probed_bit(rung);
    search->call_failed |= search->retried && fault == ANE_RUNTIME_FAULT_CALL;
    ane_status status = ane_runtime_probe(runtime, rung);
    // The compiler may have been restarting, or the pool full, and now the device works again.
    bool may_pass = fault == ANE_RUNTIME_FAULT_COMPILE || fault == ANE_RUNTIME_FAULT_CALL;
    if (!status && may_pass && !search->retried) {
        search->retried = true;
        return ANE_OK;
    }
    if (!status) {
        status = restrict_rung(runtime, pass, fault, &rung);
        search->restricted |= !status;
    }
    if (status == ANE_E_DEVICE) status = change_probed_flags(runtime, search, &rung);
    if (!status) ane_runtime_set_rung(runtime, rung, why);
    if (status != ANE_E_DEVICE) return status;
    const ane_device *device = runtime->device;
    return ane_fail(ANE_E_DEVICE, "no rung works on %s (%s): %s", device->backend,
                    device->machine ? device->machine : "simulated", why);
}
