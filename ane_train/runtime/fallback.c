// A tiny probe program tells whether the device accepts the current dialect and route at all. If it
// does, the fault is in the pass's programs, and they are restricted further. If not, the other
// dialect and route are probed. This keeps failed compiles, and the waits after them, few.
#include "ane_train/runtime/fallback.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/compiler/program_links.h"
#include "ane_train/devices/route_record.h"
#include "ane_train/graph/ops.h"
#include "ane_train/runtime/plan.h"
#include "ane_train/runtime/program.h"
#include "ane_train/runtime/rung_record.h"

void ane_runtime_set_rung(ane_runtime_state *runtime, ane_rung rung, const char *why) {
    ane_session_info *info = runtime->context.info;
    runtime->rung = rung;
    runtime->rung_name = ane_rung_print(rung);
    info->rung = runtime->rung_name.text;
    info->route = ane_device_route_name(ane_runtime_route(runtime, rung));
    if (!why) return;
    snprintf(runtime->fallback, sizeof runtime->fallback, "using rung %s: %.850s", info->rung, why);
    info->fallback = runtime->fallback;
    ane_runtime_notify(runtime, ANE_EVENT_FALLBACK, "%s", runtime->fallback);
}

static bool may_change_route(const ane_runtime_state *runtime) {
    return runtime->route == ANE_ROUTE_AUTO;
}

ane_status ane_runtime_choose_first_rung(ane_runtime_state *runtime) {
    const ane_config *config = runtime->context.config;
    ane_rung rung;
    if (config->rung)
        ANE_TRY(ane_rung_parse(config->rung, &rung));
    else
        rung = ane_runtime_read_rung(runtime->device->machine, config->weights);
    if (!may_change_route(runtime)) rung &= ~(ane_rung)ANE_RUNG_OTHER_ROUTE;
    bool recalled = rung && !config->rung;
    ane_runtime_set_rung(runtime, rung,
                         recalled ? "it is what worked on this machine before" : NULL);
    return ANE_OK;
}

// Builds the probe: `factor` x xᵀ, which has one input and only the ops with the most reports.
static ane_status build_probe(float factor, ane_pass **out) {
    ANE_TRY(ane_pass_create(1, out));
    ane_graph *graph = (*out)->graph;
    ane_shape shape = ANE_SHAPE(ANE_MIN_PORT_WIDTH, ANE_MIN_PORT_WIDTH);
    ane_value *x = ane_graph_append(graph, ANE_OP_INPUT, NULL, 0, shape, ANE_NO_ATTRIBUTES);
    ane_value *square = ane_graph_append(graph, ANE_OP_MATMUL, ANE_OPERANDS(x, x), shape,
                                         (ane_attributes){.transpose_b = true});
    ane_result result = {ANE_RESULT_VALUE, ane_scale(graph, square, factor), -1, "probe"};
    return ane_pass_add_result(*out, result);
}

ane_status ane_runtime_probe(ane_runtime_state *runtime, ane_rung rung) {
    // Near a cap on compiles, the probe gets a factor that no cache has seen. It must then be
    // compiled, which shows whether the cap has been reached.
    unsigned unique = ane_device_cache_near_compile_cap(
        runtime->cache, ane_runtime_route(runtime, rung), rung & ANE_RUNG_OLD_DIALECT);
    ane_pass *pass = NULL;
    ane_runtime_plan *plan = NULL;
    runtime->fault = ANE_RUNTIME_FAULT_CALL;
    ane_status status = build_probe(1.5f + (float)(unique % 512) / 1024, &pass);
    if (!status)
        status = ane_runtime_plan_create(runtime, pass, rung & ANE_RUNG_DIALECT_AND_ROUTE, &plan);
    if (!status) {
        bool overflowed;
        plan->workspace.is_probe = true;
        plan->programs[0].purge_on_unload = unique > 0;
        status = ane_runtime_program_run(&plan->workspace, &plan->programs[0],
                                         &(ane_executor_run){0}, &overflowed);
    }
    ane_runtime_plan_free(plan);
    ane_pass_free(pass);
    runtime->probe_passed = !status;
    if (status == ANE_E_DEVICE && runtime->fault == ANE_RUNTIME_FAULT_COMPILE && unique)
        return ane_fail(ANE_E_COMPILE_LIMIT, "the system compiles no more for this process: %s",
                        ane_last_error());
    return status;
}

// Finds the first untried pair of a dialect and a route on which the probe passes.
static ane_status find_dialect_and_route(ane_runtime_state *runtime,
                                         ane_runtime_rung_search *search, ane_rung *rung) {
    for (ane_rung change = 1; change <= ANE_RUNG_DIALECT_AND_ROUTE; change++) {
        ane_rung other = *rung ^ change;
        unsigned bit = 1u << (other & ANE_RUNG_DIALECT_AND_ROUTE);
        if (search->pairs_tried & bit ||
            (change & ANE_RUNG_OTHER_ROUTE && !may_change_route(runtime)))
            continue;
        search->pairs_tried |= bit;
        ane_status status = ane_runtime_probe(runtime, other);
        if (!status) *rung = other;
        if (status != ANE_E_DEVICE) return status;
    }
    return ANE_E_DEVICE;
}

// Adds the restriction that is most likely to avoid `fault`. Returns false if none is left.
static bool add_restriction(ane_rung *rung, ane_runtime_fault fault, ane_weights weights) {
    // A program that loads and will not run most likely has too many inputs.
    const ane_rung order[] = {
        fault == ANE_RUNTIME_FAULT_EVALUATION ? ANE_RUNG_PACKED : 0,
        ANE_RUNG_HOST_SOFTMAX,
        ANE_RUNG_ONE_PRODUCT,
        ANE_RUNG_PRODUCTS_ONLY,
        weights != ANE_WEIGHTS_INPUTS ? ANE_RUNG_UNBAKED : 0,
        ANE_RUNG_PACKED,
    };
    ane_rung taken = *rung;
    if (taken & ANE_RUNG_PRODUCTS_ONLY) taken |= ANE_RUNG_HOST_SOFTMAX | ANE_RUNG_ONE_PRODUCT;
    for (size_t i = 0; i < ANE_LENGTH(order); i++) {
        if (!(order[i] & ~taken)) continue;
        *rung |= order[i];
        return true;
    }
    return false;
}

// Restricts the rung. Mixed surface sizes are the first suspect of any failure after a compile.
// Shared surfaces are the next.
static bool restrict_rung(const ane_runtime_state *runtime, ane_runtime_fault fault,
                          ane_rung *rung) {
    bool compiled = fault != ANE_RUNTIME_FAULT_COMPILE;
    if (compiled && runtime->mixed_sizes && !(*rung & ANE_RUNG_ONE_SIZE))
        *rung |= ANE_RUNG_ONE_SIZE;
    else if (compiled && runtime->shares_surfaces && ane_compiler_shares_surfaces(*rung))
        *rung |= ANE_RUNG_HOST_COPIES;
    else
        return add_restriction(rung, fault, runtime->context.config->weights);
    return true;
}

ane_status ane_runtime_fall_back(ane_runtime_state *runtime, ane_runtime_rung_search *search) {
    char why[ANE_ERROR_CAPACITY];
    snprintf(why, sizeof why, "%s", ane_last_error());
    ane_runtime_fault fault = runtime->fault;
    ane_rung rung = runtime->rung;
    search->pairs_tried |= 1u << (rung & ANE_RUNG_DIALECT_AND_ROUTE);
    ane_status status = ane_runtime_probe(runtime, rung);
    if (status == ANE_E_DEVICE || (!status && !restrict_rung(runtime, fault, &rung)))
        status = find_dialect_and_route(runtime, search, &rung);
    if (!status) ane_runtime_set_rung(runtime, rung, why);
    if (status != ANE_E_DEVICE) return status;
    const ane_device *device = runtime->device;
    return ane_fail(ANE_E_DEVICE, "no rung works on %s (%s): %s", device->backend,
                    device->machine ? device->machine : "simulated", why);
}
