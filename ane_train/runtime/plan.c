#include "ane_train/runtime/plan.h"

#include <math.h>
#include <string.h>

// The engine never arranges the store, so its arrays are plain and stay where they are.
static ane_status allocate_values(ane_plan *plan) {
    const ane_store *store = plan->engine->context.store;
    const ane_work *work = &plan->work;
    plan->values = ane_alloc((size_t)work->count, sizeof *plan->values);
    plan->owned = ane_alloc((size_t)work->count, sizeof *plan->owned);
    if (!plan->values || !plan->owned) return ANE_E_MEMORY;
    for (int id = 0; id < work->count; id++) {
        const ane_node *node = &work->nodes[id];
        if (node->op == ANE_OP_PATCHES && node->place != ANE_UNUSED)
            plan->image_size = ANE_MAX(plan->image_size, ane_shape_count(node->operands[0].shape) /
                                                             (size_t)node->shape.dims[0]);
        if (node->op == ANE_OP_PARAMETER)
            plan->values[id] = store->parameters[node->attributes.index].arrays[ANE_STORE_VALUE];
        if (node->place != ANE_HOST && !(node->place == ANE_DEVICE && node->crosses)) continue;
        plan->values[id] = plan->owned[id] =
            ane_alloc_aligned(ane_shape_count(node->shape), sizeof(float));
        if (!plan->owned[id]) return ANE_E_MEMORY;
    }
    size_t threads = (size_t)ane_pool_threads(plan->engine->context.pool);
    plan->images = ane_alloc_aligned(plan->image_size * threads, sizeof(float));
    return plan->images ? ANE_OK : ANE_E_MEMORY;
}

static ane_status create_parts(ane_plan *plan) {
    const ane_work *work = &plan->work;
    plan->parts = ane_alloc((size_t)work->part_count, sizeof *plan->parts);
    if (!plan->parts) return ANE_E_MEMORY;
    for (int id = 0; id < work->count; id++) {
        const ane_node *node = &work->nodes[id];
        if (node->part < 0) continue;
        plan->parts[node->part].place = node->place;
        plan->parts[node->part].depends |= node->depends;
    }
    bool first = true;
    for (int i = 0; i < work->part_count; i++) {
        ane_part *part = &plan->parts[i];
        if (part->place == ANE_CPU)
            ANE_TRY(ane_subpass_create(plan, i, ANE_SUBPASS_HOST, &part->subpass));
        if (part->place != ANE_DEVICE) continue;
        ANE_TRY(ane_program_create(plan, i, first, &part->program));
        first = false;
    }
    return ANE_OK;
}

// Of the multiply-adds, or of the elements if there are no products.
static double device_share(const ane_work *work) {
    double all[2] = {0}, on_device[2] = {0};
    for (int id = 0; id < work->count; id++) {
        const ane_node *node = &work->nodes[id];
        if (node->part < 0) continue;
        bool product = node->op == ANE_OP_MATMUL;
        double cost =
            (double)ane_shape_count(node->shape) * (product ? ane_product_depth(node) : 1);
        all[product] += cost;
        if (node->place == ANE_DEVICE) on_device[product] += cost;
    }
    return all[1] > 0 ? on_device[1] / all[1] : on_device[0] / fmax(all[0], 1);
}

static ane_status build(ane_plan *plan, ane_rung rung) {
    bool baked =
        plan->engine->context.config->weights == ANE_WEIGHTS_BAKED && !(rung & ANE_RUNG_UNBAKED);
    ANE_TRY(ane_work_expand(plan->pass, rung, baked, &plan->work));
    ane_work_place(&plan->work);
    ANE_TRY(ane_work_schedule(&plan->work, plan->pass));
    plan->device_share = device_share(&plan->work);
    ANE_TRY(allocate_values(plan));
    ANE_TRY(create_parts(plan));
    return ane_deliveries_create(plan);
}

ane_status ane_plan_create(ane_engine *engine, const ane_pass *pass, ane_rung rung,
                           ane_plan **out) {
    *out = NULL;
    ane_plan *plan = ane_alloc(1, sizeof *plan);
    if (!plan) return ANE_E_MEMORY;
    plan->engine = engine;
    plan->pass = pass;
    ane_status status = build(plan, rung);
    if (status == ANE_E_DEVICE) engine->fault = ANE_FAULT_COMPILE;
    if (status)
        ane_plan_free(plan);
    else
        *out = plan;
    return status;
}

void ane_plan_free(ane_plan *plan) {
    if (!plan) return;
    for (int i = 0; plan->parts && i < plan->work.part_count; i++) {
        ane_subpass_free(plan, &plan->parts[i].subpass);
        ane_program_free(plan, &plan->parts[i].program);
    }
    for (int id = 0; plan->owned && id < plan->work.count; id++) free(plan->owned[id]);
    free(plan->deliveries);
    free(plan->images);
    free(plan->owned);
    free((void *)plan->values);
    free(plan->parts);
    ane_work_free(&plan->work);
    free(plan);
}

ane_source ane_plan_source(const ane_plan *plan, int node, const ane_executor_inputs *inputs) {
    const ane_node *source = &plan->work.nodes[node];
    if (source->op == ANE_OP_INPUT)
        return (ane_source){inputs->feeds[source->attributes.index],
                            source->classes ? 1 : ANE_BYTE_SCALE};
    return (ane_source){{ANE_F32, 1, &plan->values[node], ane_shape_count(source->shape)}, 1};
}

uint64_t ane_plan_stamp(const ane_plan *plan, unsigned depends, const ane_executor_run *run) {
    if (depends == 0) return 1;
    if (depends == ANE_ON_PARAMETERS) {
        const ane_store *store = plan->engine->context.store;
        uint64_t versions = 1;
        for (size_t i = 0; i < store->count; i++) versions += store->parameters[i].version;
        return versions;
    }
    if (depends & ~(unsigned)ANE_ON_SETTINGS) return 0;
    uint32_t seed;
    memcpy(&seed, &run->loss_scale, sizeof seed);
    return (uint64_t)seed << 32 | (uint32_t)run->inputs.rows;
}

ane_spot ane_plan_find(const ane_plan *plan, int node, ane_slot_kind kind) {
    size_t count = ane_shape_count(plan->work.nodes[node].shape);
    for (int part = 0; part < plan->work.part_count; part++) {
        ane_program *program = &plan->parts[part].program;
        for (int i = 0; i < program->code.slot_count; i++) {
            const ane_slot *slot = &program->code.slots[i];
            if (slot->kind == kind && slot->node == node && ane_form_count(&slot->form) == count)
                return (ane_spot){program, i};
        }
    }
    return (ane_spot){0};
}

ane_status ane_plan_evaluate(ane_plan *plan, const ane_executor_run *run, bool *overflowed) {
    *overflowed = false;
    for (int i = 0; i < plan->work.part_count; i++) {
        ane_part *part = &plan->parts[i];
        if (part->place == ANE_DEVICE)
            ANE_TRY(ane_program_run(plan, &part->program, run, overflowed));
        else
            ANE_TRY(ane_host_run(plan, i, run));
    }
    int loss = plan->pass->loss;
    if (loss >= 0) *overflowed |= !isfinite(*(const float *)plan->values[plan->work.results[loss]]);
    *overflowed |= !ane_deliveries_are_finite(plan);
    return ANE_OK;
}
