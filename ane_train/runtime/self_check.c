// The self-check. Real inputs can hide a fault (zero biases, equal rows, gradients that underflow),
// so a program is first run on drawn ones and compared with the CPU. An output that is off is
// excused only if the CPU's own answer moves as much when fp16's errors are imitated.
#include <math.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/random.h"
#include "ane_train/runtime/plan.h"

enum {
    MOST_TRIALS = 8,  // One draw can be unlucky: a value at a ReLU's kink flips a whole gradient.
    EXCUSES_NEEDED = 2,
    EVALUATIONS_BETWEEN_CHECKS = 256,
    CHUNK = 1024,
};

// Errors are relative to the norm of an output.
static const double TOLERANCE = 0.05, NOISE_MARGIN = 4, REPEAT_TOLERANCE = 0.01;
static const float LARGEST_SAFE_SUM = 8192;

static bool bakes(const ane_program *program, int node) {
    for (int i = 0; i < program->code.slot_count; i++)
        if (program->code.slots[i].kind == ANE_SLOT_BAKED && program->code.slots[i].node == node)
            return true;
    return false;
}

// Drawn inputs

typedef struct {
    float low, high, size;  // Values are `size` times a uniform draw.
    bool rectified;
} distribution;

// Like what the node really holds, so that the program stays in its usual range.
static distribution distribution_of(const ane_node *node, float amplitude) {
    float count = (float)ane_shape_count(node->shape);
    ane_unary function = node->op == ANE_OP_UNARY ? node->attributes.function : ANE_UNARIES;
    if (node->op == ANE_OP_SOFTMAX || node->op == ANE_OP_ONE_HOT)
        return (distribution){0, 1, 2 / (float)ane_dim_from_end(node->shape, 1), false};
    if (node->depends == ANE_ON_ROWS)
        return (distribution){0.5f, 1, node->op == ANE_OP_ROW_MASK ? 1 : 2 / count, false};
    if (function == ANE_UNARY_SIGMOID || node->op == ANE_OP_RSQRT)
        return (distribution){0, 1, 1, false};
    if (ane_node_is_weight(node) && node->shape.rank > 1)
        return (distribution){-1, 1, sqrtf(3 * (float)node->shape.dims[0] / count), false};
    return (distribution){-1, 1, amplitude, function == ANE_UNARY_RELU};
}

// The values are exact in fp16.
static void draw_values(const ane_plan *plan, ane_draw draw, int id, ane_range range, float *to) {
    distribution d = distribution_of(&plan->work.nodes[id], draw.amplitude);
    float step = exp2f(roundf(log2f(d.size))) / 1024, low = d.low * 1024;
    float span = (d.high - d.low) * 1024, floor = d.rectified ? 0 : low;
    uint64_t key = ane_random(draw.key, (uint64_t)id);
    for (size_t i = 0; i < range.count; i++) {
        float steps = low + (float)(int)(ane_random_uniform(key, range.start + i) * span);
        to[i] = (steps < floor ? floor : steps) * step;
    }
}

static void write_drawn(const ane_plan *plan, const ane_program *program, int index) {
    const ane_slot *slot = &program->code.slots[index];
    ane_view view = ane_slot_view(program, index);
    size_t count = ane_shape_count(plan->work.nodes[slot->node].shape);
    float values[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t length = ANE_MIN(CHUNK, count - at);
        draw_values(plan, program->draw, slot->node, (ane_range){at, length}, values);
        for (size_t copy = 0; copy < ane_form_count(&slot->form); copy += count)
            ane_view_write(&view, (ane_range){copy + at, length}, values);
    }
}

static bool is_drawn(const ane_program *program, int index) {
    const ane_slot *slot = &program->code.slots[index];
    return slot->kind == ANE_SLOT_INPUT && !bakes(program, slot->node);
}

// Patches are written only where they are inside the image, so the rest must be zeros again.
static void write_zeros(const ane_program *program, int index) {
    static const float zeros[CHUNK];
    ane_view view = ane_slot_view(program, index);
    size_t count = ane_form_count(&program->code.slots[index].form);
    for (size_t at = 0; at < count; at += CHUNK)
        ane_view_write(&view, (ane_range){at, ANE_MIN(CHUNK, count - at)}, zeros);
}

static ane_status overwrite_inputs(ane_plan *plan, ane_program *program, bool with_zeros) {
    ane_status status = ANE_OK;
    for (int i = 0; !status && i < program->code.slot_count; i++) {
        if (!is_drawn(program, i)) continue;
        if (with_zeros && plan->work.nodes[program->code.slots[i].node].place != ANE_STAGED)
            continue;
        program->states[i].stamps[ane_slot_buffer(program, i)->per_lane ? program->lane : 0] = 0;
        status = ane_slot_lock(plan, program, i, program->lane, true);
        if (status) break;
        if (with_zeros)
            write_zeros(program, i);
        else
            write_drawn(plan, program, i);
    }
    return ane_surfaces_unlock(plan, program, program->lane, false, status);
}

// Leaves the outputs locked, even if it fails.
static ane_status evaluate_drawn(ane_plan *plan, ane_program *program) {
    ANE_TRY(overwrite_inputs(plan, program, false));
    plan->engine->context.info->other_evaluations++;
    ANE_TRY(ane_program_evaluate(plan, program, program->lane));
    return ane_outputs_lock(plan, program, program->lane);
}

// Comparing

typedef struct {
    double error, norm;  // Both squared.
    size_t count;
} distance;

static void measure(distance *d, const float *actual, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++) {
        double difference = actual[i] == expected[i] ? 0 : (double)actual[i] - expected[i];
        d->error += difference * difference;
        d->norm += isfinite(expected[i]) ? (double)expected[i] * expected[i] : 0;
    }
    d->count += count;
}

// Infinite if either side was not a number. Values that fp16 cannot hold count as zeros.
static double relative(distance d) {
    double error = sqrt(d.error / (d.norm + (double)d.count * 0x1p-40));
    return isnan(error) ? INFINITY : error;
}

static double error_of_output(const ane_program *program, int index, const float *expected) {
    ane_view view = ane_slot_view(program, index);
    size_t count = ane_form_count(&program->code.slots[index].form);
    distance d = {0};
    float values[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t length = ANE_MIN(CHUNK, count - at);
        ane_view_read(&view, (ane_range){at, length}, 1, values);
        measure(&d, values, expected + at, length);
    }
    return relative(d);
}

static void take_samples(const ane_program *program, int index, float *samples) {
    ane_view view = ane_slot_view(program, index);
    size_t count = ane_form_count(&program->code.slots[index].form);
    for (size_t i = 0; i < ANE_SAMPLES; i++)
        ane_view_read(&view, (ane_range){ane_random(i, count) % count, 1}, 1, &samples[i]);
}

static ane_status report(const ane_plan *plan, const ane_program *program, int index, double error,
                         const char *other) {
    const ane_code *code = &program->code;
    plan->engine->fault = ANE_FAULT_VALUES;
    return ane_fail(ANE_E_DEVICE, "wrong values: output %s is %.0f%% off %s",
                    code->ports[code->input_count + code->slots[index].port].name,
                    fmin(100 * error, 9999), other);
}

// One chip repeats its results, so a later check needs only samples of the first.
static ane_status repeat(ane_plan *plan, ane_program *program) {
    ane_status status = evaluate_drawn(plan, program);
    for (int i = 0; !status && i < program->code.slot_count; i++) {
        if (program->code.slots[i].kind != ANE_SLOT_OUTPUT) continue;
        float samples[ANE_SAMPLES];
        distance d = {0};
        take_samples(program, i, samples);
        measure(&d, samples, program->states[i].samples, ANE_SAMPLES);
        if (relative(d) > REPEAT_TOLERANCE)
            status = report(plan, program, i, relative(d), "its own earlier answer");
    }
    return ane_surfaces_unlock(plan, program, program->lane, false, status);
}

// Trials against the CPU

typedef struct {
    int slot, excuses;
    bool verified;
    double error;  // In the latest trial.
} verdict;

typedef struct {
    ane_plan *plan;
    ane_program *program;
    ane_subpass exact, noisy;  // Their feeds are the same, and their first results the outputs.
    float **drawn;             // For each feed, or NULL for a weight that is baked.
    verdict *verdicts;
} examination;

static ane_status prepare(examination *e) {
    const ane_code *code = &e->program->code;
    ANE_TRY(ane_subpass_create(e->plan, e->program->part, ANE_SUBPASS_REFERENCE, &e->exact));
    e->verdicts = ane_alloc((size_t)code->output_count, sizeof *e->verdicts);
    e->drawn = ane_alloc((size_t)e->exact.feed_count, sizeof *e->drawn);
    if (!e->verdicts || !e->drawn) return ANE_E_MEMORY;
    for (int i = 0; i < code->slot_count; i++)
        if (code->slots[i].kind == ANE_SLOT_OUTPUT) e->verdicts[code->slots[i].port].slot = i;
    for (int i = 0; i < e->exact.feed_count; i++) {
        int id = e->exact.fed[i];
        size_t count = ane_shape_count(e->plan->work.nodes[id].shape);
        const void *const *row = &e->plan->values[id];
        if (!bakes(e->program, id)) {
            e->drawn[i] = ane_alloc(count, sizeof(float));
            if (!e->drawn[i]) return ANE_E_MEMORY;
            row = (const void *const *)&e->drawn[i];
        }
        e->exact.feeds[i] = (ane_rows){ANE_F32, 1, row, count};
    }
    return ANE_OK;
}

static ane_executor_run reference_run(const examination *e) {
    return (ane_executor_run){
        .inputs = {.rows = e->plan->pass->graph->batch, .random_key = e->program->draw.key},
        .loss_scale = 1};
}

static ane_status compare(examination *e, bool *any_off) {
    ane_program *program = e->program;
    for (int i = 0; i < e->exact.feed_count; i++)
        if (e->drawn[i])
            draw_values(e->plan, program->draw, e->exact.fed[i],
                        (ane_range){0, e->exact.feeds[i].row_length}, e->drawn[i]);
    ane_executor_run run = reference_run(e);
    ANE_TRY(ane_subpass_run(e->plan, &e->exact, &run));
    ane_status status = evaluate_drawn(e->plan, program);
    for (int i = 0; !status && i < program->code.output_count; i++) {
        verdict *v = &e->verdicts[i];
        take_samples(program, v->slot, program->states[v->slot].samples);
        v->error =
            error_of_output(program, v->slot, ane_subpass_result(e->plan, &e->exact, (size_t)i));
        v->verified |= v->error <= TOLERANCE;
        *any_off |= !v->verified;
    }
    return ane_surfaces_unlock(e->plan, program, program->lane, false, status);
}

static size_t result_size(const ane_subpass *subpass, size_t index) {
    return ane_shape_count(subpass->pass->results[index].value->shape);
}

static bool is_in_range(const examination *e) {
    for (size_t i = 0; i < e->noisy.pass->result_count; i++) {
        const float *values = ane_subpass_result(e->plan, &e->noisy, i);
        for (size_t j = 0, count = result_size(&e->noisy, i); j < count; j++)
            if (!(fabsf(values[j]) < LARGEST_SAFE_SUM)) return false;
    }
    return true;
}

static ane_status seek_excuses(examination *e, bool *in_range) {
    if (!e->noisy.plan)
        ANE_TRY(ane_subpass_create(e->plan, e->program->part, ANE_SUBPASS_NOISY, &e->noisy));
    memcpy(e->noisy.feeds, e->exact.feeds, (size_t)e->exact.feed_count * sizeof(ane_rows));
    ane_executor_run run = reference_run(e);
    ANE_TRY(ane_subpass_run(e->plan, &e->noisy, &run));
    *in_range = is_in_range(e);
    for (size_t i = 0; i < (size_t)e->program->code.output_count; i++) {
        distance noise = {0};
        measure(&noise, ane_subpass_result(e->plan, &e->noisy, i),
                ane_subpass_result(e->plan, &e->exact, i), result_size(&e->exact, i));
        verdict *v = &e->verdicts[i];
        v->excuses += !*in_range || v->error <= TOLERANCE + NOISE_MARGIN * relative(noise);
    }
    return ANE_OK;
}

static const verdict *first_accused(const examination *e) {
    for (int i = 0; i < e->program->code.output_count; i++)
        if (!e->verdicts[i].verified && e->verdicts[i].excuses < EXCUSES_NEEDED)
            return &e->verdicts[i];
    return NULL;
}

static ane_status examine(examination *e) {
    ANE_TRY(prepare(e));
    float amplitude = 1;
    for (uint64_t trial = 0; trial < MOST_TRIALS; trial++) {
        bool any_off = false, in_range;
        e->program->draw = (ane_draw){ane_random(trial, 0), amplitude};
        ANE_TRY(compare(e, &any_off));
        if (!any_off) return ANE_OK;
        ANE_TRY(seek_excuses(e, &in_range));
        if (!in_range) amplitude /= 16;
        if (!first_accused(e)) break;
    }
    const verdict *accused = first_accused(e);
    if (accused) return report(e->plan, e->program, accused->slot, accused->error, "the CPU's");
    e->plan->engine->doubts = true;
    return ANE_OK;
}

static ane_status check_against_cpu(ane_plan *plan, ane_program *program) {
    examination e = {.plan = plan, .program = program};
    ane_status status = examine(&e);
    for (int i = 0; e.drawn && i < e.exact.feed_count; i++) free(e.drawn[i]);
    free(e.drawn);
    free(e.verdicts);
    ane_subpass_free(plan, &e.exact);
    ane_subpass_free(plan, &e.noisy);
    return status;
}

ane_status ane_program_check(ane_plan *plan, ane_program *program, const ane_executor_run *run) {
    ane_engine *engine = plan->engine;
    double start = ane_seconds(), device_seconds = engine->device_seconds;
    bool is_as_checked = program->checked && program->checked_stamp == program->baked_stamp;
    // The real inputs go first, for the masks among them.
    ane_status status =
        plan->is_probe ? ANE_OK : ane_stage(plan, program, program->lane, run, false);
    if (!status) status = (is_as_checked ? repeat : check_against_cpu)(plan, program);
    if (!status) status = overwrite_inputs(plan, program, true);
    program->checked = !status;
    program->checked_stamp = program->baked_stamp;
    program->until_check = status ? 0 : EVALUATIONS_BETWEEN_CHECKS;
    engine->device_seconds = device_seconds;
    engine->check_seconds += ane_seconds() - start;
    return status;
}
