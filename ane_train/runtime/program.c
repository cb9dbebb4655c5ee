// Runs a device part: loads its program, stages its inputs and evaluates it.
#include "ane_train/base/clock.h"
#include "ane_train/runtime/plan.h"

// The first program of a plan stages the next batch on a second lane. A forward pass also submits
// it, if nothing else that the program takes has to be computed first.
static void choose_lanes(const ane_plan *plan, ane_program *program) {
    const ane_code *code = &program->code;
    program->streams = !plan->work.backward;
    for (int i = 0; !code->packed && i < code->slot_count; i++) {
        const ane_slot *slot = &code->slots[i];
        if (ane_slot_is_early(plan, slot))
            program->looks_ahead = ane_slot_buffer(program, i)->per_lane = true;
        else if (slot->kind == ANE_SLOT_INPUT)
            program->streams &=
                !(plan->work.nodes[slot->node].depends & ~(unsigned)ANE_ON_PARAMETERS);
    }
    program->streams &= program->looks_ahead;
    for (int i = 0; i < code->output_count; i++)
        program->buffers[code->input_count + i].per_lane = program->streams;
}

ane_status ane_program_create(ane_plan *plan, int part, bool first, ane_program *program) {
    ane_code *code = &program->code;
    program->part = part;
    ANE_TRY(ane_code_lower(&plan->work, part, code));
    ANE_TRY(ane_code_print(code, plan->work.rung & ANE_RUNG_OLD_DIALECT, &program->text));
    program->key = program->text_key =
        ane_hash_bytes((ane_hash){0}, program->text.data, program->text.length);
    size_t ports = (size_t)code->input_count + (size_t)code->output_count;
    program->buffers = ane_alloc(ports, sizeof *program->buffers);
    program->states = ane_alloc((size_t)code->slot_count, sizeof *program->states);
    if (!program->buffers || !program->states) return ANE_E_MEMORY;
    program->wont_recur = code->blob.size && plan->work.backward;
    if (first) choose_lanes(plan, program);
    return ane_program_describe(plan, program);
}

void ane_program_settle(const ane_plan *plan, ane_program *program) {
    if (!program->ahead) return;
    (void)ane_queue_wait(plan->engine->queue, program->lease.bindings[!program->lane]);
    ane_cache_unpin(&program->lease);
    program->ahead = false;
}

void ane_program_free(ane_plan *plan, ane_program *program) {
    ane_program_settle(plan, program);
    (void)ane_cache_release(plan->engine->cache, &program->lease, program->wont_recur);
    ane_surfaces_free(plan, program);
    free(program->buffers);
    free(program->states);
    free(program->ports);
    ane_text_free(&program->text);
    ane_code_free(&program->code);
}

static void announce(const ane_plan *plan, const ane_program *program, ane_event event,
                     const char *what) {
    if (plan->is_probe || !plan->engine->context.config->on_event) return;
    int number = 0, count = 0;
    for (int i = 0; i < plan->work.part_count; i++) {
        count += plan->parts[i].place == ANE_DEVICE;
        if (i == program->part) number = count;
    }
    size_t baked = program->code.blob.size;
    const char *pass = plan->work.backward ? "training" : "forward";
    if (baked)
        ane_engine_notify(plan->engine, event, "%s %s program %d of %d (a blob of %zu bytes)", what,
                          pass, number, count, baked);
    else
        ane_engine_notify(plan->engine, event, "%s %s program %d of %d (no blob)", what, pass,
                          number, count);
}

// Regenerates the blob if a parameter has changed, and drops the program that it makes stale.
static ane_status bake(ane_plan *plan, ane_program *program, const ane_executor_run *run) {
    const ane_blob *blob = &program->code.blob;
    uint64_t stamp = ane_plan_stamp(plan, ANE_ON_PARAMETERS, run), before = program->baked_stamp;
    if (!blob->size || stamp == before) return ANE_OK;
    ane_stage_blob(plan, program, run);
    program->baked_stamp = stamp;
    ane_hash key = ane_hash_bytes(program->text_key, blob->data, blob->size);
    if (key.low == program->key.low && key.high == program->key.high) return ANE_OK;
    program->key = key;
    announce(plan, program, ANE_EVENT_WEIGHTS, "wrote the weights of");
    if (!before) return ANE_OK;
    program->wont_recur = true;
    double start = ane_seconds();
    ane_status status = ane_cache_release(plan->engine->cache, &program->lease, true);
    plan->engine->compile_seconds += ane_seconds() - start;
    if (!status) announce(plan, program, ANE_EVENT_UNLOAD, "unloaded and purged the stale");
    return status;
}

static void count_arrival(const ane_plan *plan, const ane_program *program, ane_arrival arrival) {
    ane_session_info *info = plan->engine->context.info;
    if (arrival == ANE_COMPILED) {
        ++*(plan->work.backward ? &info->compiles : &info->other_compiles);
        announce(plan, program, ANE_EVENT_COMPILE, "compiled and loaded");
    } else {
        info->cache_hits += plan->work.backward;
        announce(plan, program, ANE_EVENT_CACHE_HIT, "reused");
    }
}

static ane_status pin(ane_plan *plan, ane_program *program) {
    ane_engine *engine = plan->engine;
    const ane_blob *blob = &program->code.blob;
    ane_mil_weight_file file = {ANE_BLOB_PATH, blob->data, blob->size};
    ane_program_source source = {.text = program->text.data,
                                 .text_size = program->text.length,
                                 .files = &file,
                                 .file_count = blob->size > 0,
                                 .key = program->key,
                                 .route = ane_engine_route(engine, plan->work.rung)};
    ane_arrival arrival;
    double start = ane_seconds();
    ane_status status =
        ane_cache_pin(engine->cache, &program->lease, &source,
                      plan->work.rung & ANE_RUNG_OLD_DIALECT, &arrival, &engine->fault);
    if (!status && arrival != ANE_STILL_HELD) {
        status = ane_surfaces_adopt(plan, program);
        for (int lane = 0; !status && lane <= program->looks_ahead; lane++)
            status = ane_surfaces_bind(plan, program, lane);
        if (status) ane_cache_unpin(&program->lease);
    }
    if (arrival != ANE_STILL_HELD) engine->compile_seconds += ane_seconds() - start;
    if (!status) count_arrival(plan, program, arrival);
    return status;
}

static ane_status note_evaluation(ane_engine *engine, ane_status status, double start) {
    engine->device_seconds += ane_seconds() - start;
    if (status) engine->fault = ANE_FAULT_EVALUATION;
    return status;
}

ane_status ane_program_evaluate(ane_plan *plan, ane_program *program, int lane) {
    ane_device *device = plan->engine->device;
    ANE_TRY(ane_outputs_mark(plan, program, lane));
    double start = ane_seconds();
    return note_evaluation(plan->engine,
                           device->ops->evaluate(device, program->lease.bindings[lane]), start);
}

static ane_status submit(ane_plan *plan, ane_program *program, int lane) {
    ANE_TRY(ane_outputs_mark(plan, program, lane));
    double start = ane_seconds();
    return note_evaluation(
        plan->engine, ane_queue_submit(plan->engine->queue, program->lease.bindings[lane]), start);
}

// While the current lane is in flight. Sets `ahead` if it submits the other too.
static ane_status prepare_next(ane_plan *plan, ane_program *program, const ane_executor_run *run) {
    ane_executor_run next = *run;
    next.inputs = *run->next;
    ANE_TRY(ane_stage(plan, program, !program->lane, &next, true));
    if (!program->streams || program->until_check <= 1) return ANE_OK;
    ANE_TRY(submit(plan, program, !program->lane));
    program->ahead = true;
    program->ahead_serial = next.inputs.serial;
    program->ahead_version = ane_plan_stamp(plan, ANE_ON_PARAMETERS, run);
    return ANE_OK;
}

static ane_status finish_in_flight(ane_plan *plan, ane_program *program,
                                   const ane_executor_run *run) {
    ane_status staged = run->next ? prepare_next(plan, program, run) : ANE_OK;
    double start = ane_seconds();
    ane_status status = ane_queue_wait(plan->engine->queue, program->lease.bindings[program->lane]);
    ANE_TRY(note_evaluation(plan->engine, status, start));
    return staged;
}

static bool has_batch(const ane_plan *plan, const ane_program *program, int lane, uint64_t serial) {
    for (int i = 0; i < program->code.slot_count; i++)
        if (ane_slot_is_early(plan, &program->code.slots[i]))
            return program->states[i].stamps[lane] == serial;
    return false;
}

static ane_status evaluate_pinned(ane_plan *plan, ane_program *program,
                                  const ane_executor_run *run) {
    if (program->until_check <= 0) ANE_TRY(ane_program_check(plan, program, run));
    if (plan->is_probe) return ANE_OK;
    if (program->looks_ahead && has_batch(plan, program, !program->lane, run->inputs.serial))
        program->lane = !program->lane;
    ANE_TRY(ane_stage(plan, program, program->lane, run, false));
    if (!run->next || !program->looks_ahead)
        return ane_program_evaluate(plan, program, program->lane);
    ANE_TRY(submit(plan, program, program->lane));
    return finish_in_flight(plan, program, run);
}

ane_status ane_program_run(ane_plan *plan, ane_program *program, const ane_executor_run *run,
                           bool *overflowed) {
    bool in_flight = program->ahead && program->ahead_serial == run->inputs.serial &&
                     program->ahead_version == ane_plan_stamp(plan, ANE_ON_PARAMETERS, run);
    if (in_flight) {
        program->ahead = false;
        program->lane = !program->lane;
        count_arrival(plan, program, ANE_STILL_HELD);
    } else {
        ane_program_settle(plan, program);
        ANE_TRY(bake(plan, program, run));
        ANE_TRY(pin(plan, program));
    }
    ane_status status = (in_flight ? finish_in_flight : evaluate_pinned)(plan, program, run);
    if (!program->ahead) ane_cache_unpin(&program->lease);
    if (status || plan->is_probe) return status;

    ane_session_info *info = plan->engine->context.info;
    ++*(plan->work.backward ? &info->evaluations : &info->other_evaluations);
    program->until_check--;
    announce(plan, program, ANE_EVENT_EVALUATE, "evaluated");
    return ane_outputs_collect(plan, program, overflowed);
}
