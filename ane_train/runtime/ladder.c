// Finds a rung that works. A tiny probe tells whether the device takes the current dialect and
// route at all. If it does the fault is in the program, which is made plainer; if not, the other
// dialect and route are probed. That keeps failed compiles, and the waits after them, few.
#include <stdio.h>
#include <string.h>

#include "ane_train/graph/ops.h"
#include "ane_train/runtime/plan.h"

ane_route ane_engine_route(const ane_engine *engine, ane_rung rung) {
    const ane_config *config = engine->context.config;
    if (config->route != ANE_ROUTE_AUTO) return config->route;
    // Only the client is known to purge, and only in-memory models to run on every chip.
    bool prefers_client = config->weights == ANE_WEIGHTS_BAKED;
    return prefers_client != (bool)(rung & ANE_RUNG_OTHER_ROUTE) ? ANE_ROUTE_CLIENT
                                                                 : ANE_ROUTE_MEMORY;
}

void ane_ladder_stand(ane_engine *engine, ane_rung rung, const char *why) {
    ane_session_info *info = engine->context.info;
    engine->rung = rung;
    engine->rung_name = ane_rung_print(rung);
    info->rung = engine->rung_name.text;
    info->route = ane_engine_route(engine, rung) == ANE_ROUTE_CLIENT ? "client" : "memory";
    if (!why) return;
    snprintf(engine->fallback, sizeof engine->fallback, "using rung %s: %.850s", info->rung, why);
    info->fallback = engine->fallback;
    ane_engine_notify(engine, ANE_EVENT_FALLBACK, "%s", engine->fallback);
}

static bool may_change_route(const ane_engine *engine) {
    return engine->context.config->route == ANE_ROUTE_AUTO;
}

ane_status ane_ladder_start(ane_engine *engine) {
    const ane_config *config = engine->context.config;
    ane_rung rung;
    if (config->rung)
        ANE_TRY(ane_rung_parse(config->rung, &rung));
    else
        rung = ane_rung_recall(engine->device->machine, config->weights);
    if (!may_change_route(engine)) rung &= ~(ane_rung)ANE_RUNG_OTHER_ROUTE;
    bool recalled = rung && !config->rung;
    ane_ladder_stand(engine, rung, recalled ? "it is what worked on this machine before" : NULL);
    return ANE_OK;
}

// x times its own transpose, times `factor`: one input, and nothing outside tier 0.
static ane_status build_probe(float factor, ane_pass **out) {
    ANE_TRY(ane_pass_create(1, out));
    ane_graph *graph = (*out)->graph;
    ane_shape shape = ANE_SHAPE(ANE_LEAST_WIDTH, ANE_LEAST_WIDTH);
    ane_value *x = ane_graph_append(graph, ANE_OP_INPUT, NULL, 0, shape, ANE_NO_ATTRIBUTES);
    ane_value *square = ane_graph_append(graph, ANE_OP_MATMUL, ANE_OPERANDS(x, x), shape,
                                         (ane_attributes){.transpose_b = true});
    ane_result result = {ANE_RESULT_VALUE, ane_scale(graph, square, factor), -1, "probe"};
    return ane_pass_add_result(*out, result);
}

ane_status ane_ladder_probe(ane_engine *engine, ane_rung rung) {
    // Near a cap on compiles, the probe is one that no cache has, and so shows if the cap is met.
    unsigned novelty = ane_cache_near_compile_cap(engine->cache, ane_engine_route(engine, rung),
                                                  rung & ANE_RUNG_OLD_DIALECT);
    ane_pass *pass = NULL;
    ane_plan *plan = NULL;
    engine->fault = ANE_FAULT_CALL;
    ane_status status = build_probe(1.5f + (float)(novelty % 512) / 1024, &pass);
    if (!status) status = ane_plan_create(engine, pass, rung & ANE_RUNG_CHANNEL, &plan);
    if (!status) {
        bool overflowed;
        plan->is_probe = true;
        plan->parts[0].program.wont_recur = novelty > 0;
        status =
            ane_program_run(plan, &plan->parts[0].program, &(ane_executor_run){0}, &overflowed);
    }
    ane_plan_free(plan);
    ane_pass_free(pass);
    engine->trusted = !status;
    if (status == ANE_E_DEVICE && engine->fault == ANE_FAULT_COMPILE && novelty)
        return ane_fail(ANE_E_COMPILE_LIMIT, "the system compiles no more for this process: %s",
                        ane_last_error());
    return status;
}

// The first channel not yet tried on which the probe passes.
static ane_status find_channel(ane_engine *engine, ane_descent *descent, ane_rung *rung) {
    for (ane_rung change = 1; change <= ANE_RUNG_CHANNEL; change++) {
        ane_rung other = *rung ^ change;
        unsigned bit = 1u << (other & ANE_RUNG_CHANNEL);
        if (descent->channels_tried & bit ||
            (change & ANE_RUNG_OTHER_ROUTE && !may_change_route(engine)))
            continue;
        descent->channels_tried |= bit;
        ane_status status = ane_ladder_probe(engine, other);
        if (!status) *rung = other;
        if (status != ANE_E_DEVICE) return status;
    }
    return ANE_E_DEVICE;
}

static bool ask_less(const ane_engine *engine, ane_fault fault, ane_rung *rung) {
    if (fault == ANE_FAULT_COMPILE || !engine->mixed_sizes || *rung & ANE_RUNG_ONE_SIZE)
        return ane_rung_restrict(rung, fault, engine->context.config->weights);
    *rung |= ANE_RUNG_ONE_SIZE;
    return true;
}

ane_status ane_ladder_descend(ane_engine *engine, ane_descent *descent) {
    char why[ANE_ERROR_CAPACITY];
    snprintf(why, sizeof why, "%s", ane_last_error());
    ane_fault fault = engine->fault;
    ane_rung rung = engine->rung;
    descent->channels_tried |= 1u << (rung & ANE_RUNG_CHANNEL);
    ane_status status = ane_ladder_probe(engine, rung);
    if (status == ANE_E_DEVICE || (!status && !ask_less(engine, fault, &rung)))
        status = find_channel(engine, descent, &rung);
    if (!status) ane_ladder_stand(engine, rung, why);
    if (status != ANE_E_DEVICE) return status;
    const ane_device *device = engine->device;
    return ane_fail(ANE_E_DEVICE, "no rung works on %s (%s): %s", device->backend,
                    device->machine ? device->machine : "simulated", why);
}
