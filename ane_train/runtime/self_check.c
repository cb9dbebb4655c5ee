// Real inputs can hide a fault (zero biases, equal rows, gradients that underflow), so a program is
// first run on random inputs and compared with the CPU. Each output has one of three results:
//
// - It passes if |device - CPU| / |CPU| is at most 5% in some trial.
// - It is within noise if, in two trials, that error is at most 5% plus 4 times the error that the
//   CPU itself makes when it imitates fp16, or a sum is close to overflowing.
// - Otherwise it is failing, and so is the check.
//
// For example, a weight's gradient [256, 784] that is 12% off is within noise if imitating fp16
// moves the CPU's result by 2%, since 12% < 5% + 4 x 2%. The check is then inconclusive, and the
// runtime also demands that the probe program passes.
#include "ane_train/runtime/self_check.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/random.h"
#include "ane_train/runtime/evaluate.h"
#include "ane_train/runtime/outputs.h"
#include "ane_train/runtime/staging.h"
#include "ane_train/runtime/subpass.h"
#include "ane_train/runtime/surfaces.h"
#include "ane_train/runtime/test_inputs.h"

enum {
    MAX_TRIALS = 8,  // One draw can be unlucky: a value at a ReLU's kink flips a whole gradient.
    TRIALS_WITHIN_NOISE_NEEDED = 2,
    EVALUATIONS_BETWEEN_CHECKS = 256,
    CHUNK = 1024,
};

// These errors are relative to the norm of an output.
static const double TOLERANCE = 0.05, NOISE_MARGIN = 4, REPEAT_TOLERANCE = 0.01;
static const float LARGEST_SAFE_SUM = 8192;

// Evaluates the program on its test inputs. The caller must unlock the outputs, even after a
// failure.
static ane_status evaluate_drawn(ane_runtime_workspace *workspace, ane_runtime_program *program) {
    ANE_TRY(ane_runtime_write_test_inputs(workspace, program));
    workspace->runtime->context.info->other_evaluations++;
    ANE_TRY(ane_runtime_evaluate(workspace, program, program->buffer_set));
    return ane_runtime_outputs_lock(workspace, program, program->buffer_set);
}

// Comparing

typedef struct {
    double error, norm;  // Both are sums of squares.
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

// Returns |error| / |expected|, or infinity if either side was not a number. The term 2^-40 per
// element makes differences that are too small for fp16 count for little.
static double relative(distance d) {
    double error = sqrt(d.error / (d.norm + (double)d.count * 0x1p-40));
    return isnan(error) ? INFINITY : error;
}

static double error_of_output(const ane_runtime_program *program, int index,
                              const float *expected) {
    ane_runtime_view view = ane_runtime_tensor_view(program, index);
    size_t count = ane_compiler_layout_count(&program->compiled->tensors[index].layout);
    distance d = {0};
    float values[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t length = ANE_MIN(CHUNK, count - at);
        ane_runtime_view_read(&view, (ane_runtime_range){at, length}, 1, values);
        measure(&d, values, expected + at, length);
    }
    return relative(d);
}

static void take_samples(const ane_runtime_program *program, int index, float *samples) {
    ane_runtime_view view = ane_runtime_tensor_view(program, index);
    size_t count = ane_compiler_layout_count(&program->compiled->tensors[index].layout);
    for (size_t i = 0; i < ANE_RUNTIME_SAMPLES; i++)
        ane_runtime_view_read(&view, (ane_runtime_range){ane_random(i, count) % count, 1}, 1,
                              &samples[i]);
}

static ane_status report(const ane_runtime_workspace *workspace, const ane_runtime_program *program,
                         int index, double error, const char *other) {
    const ane_compiler_program *compiled = program->compiled;
    workspace->runtime->fault = ANE_RUNTIME_FAULT_VALUES;
    return ane_fail(ANE_E_DEVICE, "wrong values: output %s is %.0f%% away from %s",
                    compiled->ports[compiled->input_count + compiled->tensors[index].port].name,
                    fmin(100 * error, 9999), other);
}

// Runs the previous test inputs again and compares samples of the outputs. One chip repeats its own
// results, so this needs no CPU reference.
static ane_status repeat(ane_runtime_workspace *workspace, ane_runtime_program *program) {
    ane_status status = evaluate_drawn(workspace, program);
    for (int i = 0; !status && i < program->compiled->tensor_count; i++) {
        if (program->compiled->tensors[i].kind != ANE_PORT_TENSOR_OUTPUT) continue;
        float samples[ANE_RUNTIME_SAMPLES];
        distance d = {0};
        take_samples(program, i, samples);
        measure(&d, samples, program->states[i].samples, ANE_RUNTIME_SAMPLES);
        if (relative(d) > REPEAT_TOLERANCE)
            status = report(workspace, program, i, relative(d), "its own earlier result");
    }
    return ane_runtime_surfaces_unlock(workspace, program, program->buffer_set, false, status);
}

// Trials against the CPU

typedef struct {
    int tensor, trials_within_noise;
    bool passed;
    double error;  // This is from the latest trial.
} output_result;

typedef struct {
    ane_runtime_workspace *workspace;
    ane_runtime_program *program;
    ane_runtime_subpass exact, noisy;  // Both take the same feeds, and return the outputs first.
    float **drawn;                     // This has each feed's values, or NULL for a baked weight.
    output_result *results;
} check;

static ane_status prepare(check *c) {
    const ane_compiler_program *compiled = c->program->compiled;
    ANE_TRY(ane_runtime_subpass_create(c->workspace, c->program->partition, ANE_SUBPASS_REFERENCE,
                                       &c->exact));
    c->results = ane_alloc((size_t)compiled->output_count, sizeof *c->results);
    c->drawn = ane_alloc((size_t)c->exact.feed_count, sizeof *c->drawn);
    if (!c->results || !c->drawn) return ANE_E_MEMORY;
    for (int i = 0; i < compiled->tensor_count; i++)
        if (compiled->tensors[i].kind == ANE_PORT_TENSOR_OUTPUT)
            c->results[compiled->tensors[i].port].tensor = i;
    for (int i = 0; i < c->exact.feed_count; i++) {
        int id = c->exact.fed[i];
        size_t count = ane_shape_count(c->workspace->graph->nodes[id].shape);
        const void *const *row = &c->workspace->values[id];
        if (!ane_runtime_bakes(c->program, id)) {
            c->drawn[i] = ane_alloc(count, sizeof(float));
            if (!c->drawn[i]) return ANE_E_MEMORY;
            row = (const void *const *)&c->drawn[i];
        }
        c->exact.feeds[i] = (ane_rows){ANE_F32, 1, row, count};
    }
    return ANE_OK;
}

static ane_executor_run reference_run(const check *c) {
    return (ane_executor_run){.inputs = {.rows = c->workspace->compiled->pass->graph->batch,
                                         .random_key = c->program->draw.key},
                              .loss_scale = 1};
}

// Runs one trial on the CPU and on the device. Sets *any_off if some output has not yet passed.
static ane_status compare(check *c, bool *any_off) {
    ane_runtime_program *program = c->program;
    for (int i = 0; i < c->exact.feed_count; i++)
        if (c->drawn[i])
            ane_runtime_draw_values(c->workspace, program->draw, c->exact.fed[i],
                                    (ane_runtime_range){0, c->exact.feeds[i].row_length},
                                    c->drawn[i]);
    ane_executor_run run = reference_run(c);
    ANE_TRY(ane_runtime_subpass_run(c->workspace, &c->exact, &run));
    ane_status status = evaluate_drawn(c->workspace, program);
    for (int i = 0; !status && i < program->compiled->output_count; i++) {
        output_result *result = &c->results[i];
        take_samples(program, result->tensor, program->states[result->tensor].samples);
        result->error =
            error_of_output(program, result->tensor,
                            ane_runtime_subpass_result(c->workspace, &c->exact, (size_t)i));
        result->passed |= result->error <= TOLERANCE;
        *any_off |= !result->passed;
    }
    return ane_runtime_surfaces_unlock(c->workspace, program, program->buffer_set, false, status);
}

static size_t result_size(const ane_runtime_subpass *subpass, size_t index) {
    return ane_shape_count(subpass->pass->results[index].value->shape);
}

static bool is_in_range(const check *c) {
    for (size_t i = 0; i < c->noisy.pass->result_count; i++) {
        const float *values = ane_runtime_subpass_result(c->workspace, &c->noisy, i);
        for (size_t j = 0, count = result_size(&c->noisy, i); j < count; j++)
            if (!(fabsf(values[j]) < LARGEST_SAFE_SUM)) return false;
    }
    return true;
}

// Runs the trial on the CPU with fp16's errors imitated, and counts it for each output whose error
// is within that noise. Sets *in_range to whether every sum stayed far from overflowing.
static ane_status compare_with_noise(check *c, bool *in_range) {
    if (!c->noisy.cpu_plan)
        ANE_TRY(ane_runtime_subpass_create(c->workspace, c->program->partition, ANE_SUBPASS_NOISY,
                                           &c->noisy));
    memcpy(c->noisy.feeds, c->exact.feeds, (size_t)c->exact.feed_count * sizeof(ane_rows));
    ane_executor_run run = reference_run(c);
    ANE_TRY(ane_runtime_subpass_run(c->workspace, &c->noisy, &run));
    *in_range = is_in_range(c);
    for (size_t i = 0; i < (size_t)c->program->compiled->output_count; i++) {
        distance noise = {0};
        measure(&noise, ane_runtime_subpass_result(c->workspace, &c->noisy, i),
                ane_runtime_subpass_result(c->workspace, &c->exact, i), result_size(&c->exact, i));
        output_result *result = &c->results[i];
        result->trials_within_noise +=
            !*in_range || result->error <= TOLERANCE + NOISE_MARGIN * relative(noise);
    }
    return ANE_OK;
}

static const output_result *first_failing(const check *c) {
    for (int i = 0; i < c->program->compiled->output_count; i++)
        if (!c->results[i].passed && c->results[i].trials_within_noise < TRIALS_WITHIN_NOISE_NEEDED)
            return &c->results[i];
    return NULL;
}

static ane_status run_trials(check *c) {
    ANE_TRY(prepare(c));
    float amplitude = 1;
    for (uint64_t trial = 0; trial < MAX_TRIALS; trial++) {
        bool any_off = false, in_range;
        c->program->draw = (ane_runtime_draw){ane_random(trial, 0), amplitude};
        ANE_TRY(compare(c, &any_off));
        if (!any_off) return ANE_OK;
        ANE_TRY(compare_with_noise(c, &in_range));
        if (!in_range) amplitude /= 16;
        if (!first_failing(c)) break;
    }
    const output_result *failing = first_failing(c);
    if (failing)
        return report(c->workspace, c->program, failing->tensor, failing->error,
                      "the CPU's result");
    c->workspace->runtime->self_check_inconclusive = true;
    return ANE_OK;
}

static ane_status check_against_cpu(ane_runtime_workspace *workspace,
                                    ane_runtime_program *program) {
    check c = {.workspace = workspace, .program = program};
    ane_status status = run_trials(&c);
    for (int i = 0; c.drawn && i < c.exact.feed_count; i++) free(c.drawn[i]);
    free(c.drawn);
    free(c.results);
    ane_runtime_subpass_free(workspace, &c.exact);
    ane_runtime_subpass_free(workspace, &c.noisy);
    return status;
}

ane_status ane_runtime_self_check(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                  const ane_executor_run *run) {
    ane_runtime_state *runtime = workspace->runtime;
    double start = ane_seconds(), device_seconds = runtime->device_seconds;
    bool is_as_checked = program->checked && program->checked_version == program->baked_version;
    // Stage the real inputs first: masks and other constant inputs are not drawn, and must be
    // there.
    ane_status status = workspace->is_probe ? ANE_OK
                                            : ane_runtime_stage(workspace, program,
                                                                program->buffer_set, run, false);
    if (!status) status = (is_as_checked ? repeat : check_against_cpu)(workspace, program);
    if (!status) status = ane_runtime_clear_test_inputs(workspace, program);
    program->checked = !status;
    program->checked_version = program->baked_version;
    program->until_check = status ? 0 : EVALUATIONS_BETWEEN_CHECKS;
    runtime->device_seconds = device_seconds;
    runtime->check_seconds += ane_seconds() - start;
    return status;
}
