// Hands gradients to the store or to the update. A tile at a time, fp16 gradients are read from one
// surface, the update runs on them, and the new weights go as fp16 to the surface that takes them.
#include <math.h>
#include <stdatomic.h>

#include "ane_train/runtime/plan.h"

// A tile is long enough for the hardware to fetch ahead in it, and stays in a core's own cache.
enum { TILE = 8192, MOST_PAIRS = 16 };

static int node_of_parameter(const ane_work *work, int parameter) {
    for (int id = 0; id < work->count; id++)
        if (work->nodes[id].op == ANE_OP_PARAMETER && work->nodes[id].attributes.index == parameter)
            return id;
    return -1;
}

ane_status ane_deliveries_create(ane_plan *plan) {
    const ane_pass *pass = plan->pass;
    plan->deliveries = ane_alloc(pass->result_count, sizeof *plan->deliveries);
    if (!plan->deliveries) return ANE_E_MEMORY;
    for (size_t i = 0; i < pass->result_count; i++) {
        if (pass->results[i].kind != ANE_RESULT_PARAMETER_GRADIENT) continue;
        int parameter = pass->results[i].parameter;
        int weights = node_of_parameter(&plan->work, parameter);
        ane_delivery *delivery = &plan->deliveries[plan->delivery_count++];
        delivery->node = plan->work.results[i];
        delivery->parameter = &plan->engine->context.store->parameters[parameter];
        delivery->gradient = ane_plan_find(plan, delivery->node, ANE_SLOT_OUTPUT);
        if (weights >= 0) delivery->weights = ane_plan_find(plan, weights, ANE_SLOT_INPUT);
    }
    return ANE_OK;
}

// Those on surfaces were scanned with the other outputs.
bool ane_deliveries_are_finite(const ane_plan *plan) {
    int not_finite = 0;
    for (size_t i = 0; i < plan->delivery_count; i++) {
        const ane_delivery *delivery = &plan->deliveries[i];
        const float *values = plan->values[delivery->node];
        size_t count = delivery->gradient.program ? 0 : delivery->parameter->info.count;
        for (size_t j = 0; j < count; j++) not_finite |= !(fabsf(values[j]) < INFINITY);
    }
    return !not_finite;
}

typedef struct {
    const ane_plan *plan;
    const ane_executor_run *run;
    size_t tiles;
    atomic_size_t taken[MOST_PAIRS];
} job;

static void deliver_range(const job *j, const ane_delivery *delivery, ane_range tile) {
    const ane_executor_run *run = j->run;
    ane_spot from = delivery->gradient, to = delivery->weights;
    bool writes = run->use == ANE_GRADIENTS_UPDATE && to.program;
    ane_view gradients = from.program ? ane_slot_view(from.program, from.slot) : (ane_view){0};
    ane_view weights = writes ? ane_slot_view(to.program, to.slot) : (ane_view){0};
    const float *on_host = j->plan->values[delivery->node];
    float factor = (run->use == ANE_GRADIENTS_ADD ? run->weight : 1) / run->loss_scale;
    _Alignas(64) float scratch[TILE];
    float *stored = delivery->parameter->arrays[ANE_STORE_GRADIENT] + tile.start;
    float *gradient = run->use == ANE_GRADIENTS_REPLACE ? stored : scratch;
    if (from.program)
        ane_view_read(&gradients, tile, factor, gradient);
    else
        for (size_t i = 0; i < tile.count; i++) gradient[i] = on_host[tile.start + i] * factor;
    if (run->use == ANE_GRADIENTS_ADD)
        for (size_t i = 0; i < tile.count; i++) stored[i] += gradient[i];
    if (run->use != ANE_GRADIENTS_UPDATE) return;
    ane_span span = ane_store_span(delivery->parameter, tile.start, tile.count, gradient);
    run->update(run->update_context, &span);
    if (writes) ane_view_write(&weights, tile, span.value);
}

static size_t tiles_of(const ane_delivery *delivery) {
    return (delivery->parameter->info.count + TILE - 1) / TILE;
}

static void deliver_tile(const job *j, size_t tile) {
    const ane_delivery *delivery = j->plan->deliveries;
    for (; tile >= tiles_of(delivery); delivery++) tile -= tiles_of(delivery);
    size_t start = tile * TILE;
    deliver_range(j, delivery,
                  (ane_range){start, ANE_MIN(TILE, delivery->parameter->info.count - start)});
}

// Two threads work toward each other from the ends of a stretch. So one that slept through the
// evaluation does less, and most tiles still go to the core whose cache has their state.
static void deliver_tiles(void *context, int thread, int threads) {
    job *j = context;
    size_t begin = j->tiles * (size_t)(thread & ~1) / (size_t)threads;
    size_t end = j->tiles * (size_t)ANE_MIN((thread & ~1) + 2, threads) / (size_t)threads;
    for (size_t done = 0; atomic_fetch_add(&j->taken[thread / 2], 1) < end - begin; done++)
        deliver_tile(j, thread % 2 ? end - 1 - done : begin + done);
}

static ane_status lock(const ane_plan *plan, ane_spot spot, bool write) {
    if (!spot.program) return ANE_OK;
    return ane_slot_lock(plan, spot.program, spot.slot, spot.program->lane, write);
}

static void note_update(const ane_delivery *delivery) {
    uint64_t version = ++delivery->parameter->version;
    ane_spot spot = delivery->weights;
    if (spot.program) spot.program->states[spot.slot] = (ane_slot_state){.stamps = {version + 1}};
}

ane_status ane_deliver(ane_plan *plan, const ane_executor_run *run) {
    bool updates = run->use == ANE_GRADIENTS_UPDATE;
    ane_status status = ANE_OK;
    size_t count = 0;
    job j = {.plan = plan, .run = run};
    for (size_t i = 0; !status && i < plan->delivery_count; i++) {
        j.tiles += tiles_of(&plan->deliveries[i]);
        count += plan->deliveries[i].parameter->info.count;
        status = lock(plan, plan->deliveries[i].gradient, false);
        if (!status && updates) status = lock(plan, plan->deliveries[i].weights, true);
    }
    if (!status) {
        int threads = ANE_MIN(ane_threads_for(count), 2 * MOST_PAIRS);
        ane_pool_run_on(plan->engine->context.pool, threads, deliver_tiles, &j);
        for (size_t i = 0; updates && i < plan->delivery_count; i++)
            note_update(&plan->deliveries[i]);
    }
    // The store has changed by now, so a failure here costs the plan and not the step.
    for (int i = 0; i < plan->work.part_count; i++) {
        const ane_program *program = &plan->parts[i].program;
        if (ane_surfaces_unlock(plan, program, program->lane, false, ANE_OK))
            ane_engine_notify(plan->engine, ANE_EVENT_FALLBACK, "making new surfaces: %s",
                              ane_last_error());
    }
    return status;
}
