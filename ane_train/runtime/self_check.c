// Real inputs can hide a fault (zero biases, equal rows, gradients that underflow), so a program is
// first run on random inputs and compared with the CPU. Each output has one of three results:
//
// - It passes if |device - CPU| / |CPU| is at most 5% in some trial.
// - It fails if, in nearly all trials, that error is also over 4 times the noise, which is the
//   error that the CPU itself makes when it imitates fp16.
// - Otherwise it is unverified: the test inputs are too ill-conditioned to show a fault.
//
// For example, a gradient that is 12% off fails if the noise is 2%, and is unverified if it is 4%.
// An event then says so, and the runtime also demands that the probe program passes.
#include "ane_train/runtime/self_check.h"

#include <math.h>
#include <stdio.h>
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
    MIN_TRIALS = 3,  // An output is not left unverified after fewer.
    MIN_TRIALS_BEYOND_NOISE = 3,
    EVALUATIONS_BETWEEN_CHECKS = 256,
    CHUNK = 1024,
};

// These errors are relative to the norm of an output.
static const double TOLERANCE = 0.05, NOISE_MARGIN = 4, REPEAT_TOLERANCE = 0.01;
static const float LARGEST_GRADIENT_SIZE = 1024;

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

static const char *output_name(const ane_runtime_program *program, int index) {
    const ane_compiler_program *compiled = program->compiled;
    return compiled->ports[ane_compiler_port_index(compiled, &compiled->tensors[index])].name;
}

static ane_status report(const ane_runtime_workspace *workspace, const ane_runtime_program *program,
                         int index, double error, const char *other) {
    workspace->runtime->fault = ANE_RUNTIME_FAULT_VALUES;
    return ane_fail(ANE_E_DEVICE, "wrong values: output %s is %.0f%% away from %s",
                    output_name(program, index), fmin(100 * error, 9999), other);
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
    int tensor, trials_within_noise, trials_beyond_noise;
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

static void draw_feeds(check *c, ane_runtime_draw draw) {
    c->program->draw = draw;
    for (int i = 0; i < c->exact.feed_count; i++)
        if (c->drawn[i])
            ane_runtime_draw_values(c->workspace, c->program, c->exact.fed[i],
                                    (ane_runtime_range){0, c->exact.feeds[i].row_length},
                                    c->drawn[i]);
}

// Runs one trial on the CPU and on the device.
static ane_status compare(check *c, ane_runtime_draw draw) {
    ane_runtime_program *program = c->program;
    draw_feeds(c, draw);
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
    }
    return ane_runtime_surfaces_unlock(c->workspace, program, program->buffer_set, false, status);
}

static size_t result_size(const ane_runtime_subpass *subpass, size_t index) {
    return ane_shape_count(subpass->pass->results[index].value->shape);
}

// Runs the latest feeds on the CPU with fp16's errors imitated. *peak is 1 or more if some value
// came close to overflowing.
static ane_status run_noisy(check *c, float *peak) {
    if (!c->noisy.cpu_plan)
        ANE_TRY(ane_runtime_subpass_create(c->workspace, c->program->partition, ANE_SUBPASS_NOISY,
                                           &c->noisy));
    memcpy(c->noisy.feeds, c->exact.feeds, (size_t)c->exact.feed_count * sizeof(ane_rows));
    ane_executor_run run = reference_run(c);
    ANE_TRY(ane_runtime_subpass_run(c->workspace, &c->noisy, &run));
    *peak = *ane_runtime_subpass_result(c->workspace, &c->noisy, c->noisy.pass->result_count - 1);
    return ANE_OK;
}

static bool takes_gradients(const check *c) {
    for (int i = 0; i < c->exact.feed_count; i++)
        if (c->workspace->graph->nodes[c->exact.fed[i]].depends & ANE_DEPENDS_ON_LOSS_SCALE)
            return true;
    return false;
}

// Divides *size, which is a field of *draw, for as long as that at least halves the peak. The peak
// is expected to follow the size to the given power.
static ane_status lower_size(check *c, ane_runtime_draw *draw, float *size, float power,
                             float *peak) {
    while (!(*peak < 1) && *size > ANE_RUNTIME_LEAST_TEST_SIZE) {
        float halvings = isfinite(*peak) ? 1 + ceilf(log2f(*peak) / power) : 4;
        float size_before = *size, new_peak;
        *size = fmaxf(*size * exp2f(-halvings), ANE_RUNTIME_LEAST_TEST_SIZE);
        draw_feeds(c, *draw);
        ANE_TRY(run_noisy(c, &new_peak));
        if (isfinite(*peak) && !(new_peak < 1) && !(2 * new_peak <= *peak)) {
            *size = size_before;
            break;
        }
        *peak = new_peak;
    }
    return ANE_OK;
}

// Shrinks the inputs until nothing comes close to overflowing, which large baked weights can cause.
// Trained weights suit inputs of the real sizes, so those are tried first. Gradients shrink next,
// because smaller inputs of a norm would make its gradient larger, and again last, in case other
// values hid their peak. Attention's scores follow the amplitude's square.
static ane_status shrink_draw(check *c, ane_runtime_draw *draw, float *peak) {
    if (!draw->has_real_sizes) {
        draw->has_real_sizes = true;
        draw_feeds(c, *draw);
        ANE_TRY(run_noisy(c, peak));
    }
    if (takes_gradients(c)) ANE_TRY(lower_size(c, draw, &draw->gradient_size, 1, peak));
    ANE_TRY(lower_size(c, draw, &draw->amplitude, 2, peak));
    return takes_gradients(c) ? lower_size(c, draw, &draw->gradient_size, 1, peak) : ANE_OK;
}

// Gradients that pass through small baked weights underflow, unless they are scaled as a loss scale
// does in training. They are linear in their size, so this raises it until the peak is near 1/4.
// Other values may have set the peak, so the size is raised again while the peak stays far lower.
// Returns whether it was raised.
static bool raise_gradients(const check *c, ane_runtime_draw *draw, float peak) {
    float size = draw->gradient_size;
    bool has_room =
        size >= 1 && size < LARGEST_GRADIENT_SIZE && peak <= (size == 1 ? 0x1p-3f : 0x1p-6f);
    if (!has_room || !takes_gradients(c)) return false;
    draw->gradient_size = fminf(size * exp2f(floorf(log2f(0.25f / peak))), LARGEST_GRADIENT_SIZE);
    return true;
}

// Counts the latest trial for each output, as within the noise or beyond it.
static void compare_with_noise(check *c) {
    for (size_t i = 0; i < (size_t)c->program->compiled->output_count; i++) {
        distance noise = {0};
        measure(&noise, ane_runtime_subpass_result(c->workspace, &c->noisy, i),
                ane_runtime_subpass_result(c->workspace, &c->exact, i), result_size(&c->exact, i));
        output_result *result = &c->results[i];
        if (result->error <= NOISE_MARGIN * relative(noise))
            result->trials_within_noise++;
        else
            result->trials_beyond_noise++;
    }
}

// The noise is itself a random draw, so one trial in four may disagree with the rest.
static bool is_failing(const output_result *result) {
    return !result->passed && result->trials_beyond_noise >= MIN_TRIALS_BEYOND_NOISE &&
           result->trials_beyond_noise >= 3 * result->trials_within_noise;
}

static bool is_suspect(const output_result *result) {
    return !result->passed && result->trials_beyond_noise > 0;
}

static bool has_not_passed(const output_result *result) {
    return !result->passed;
}

static const output_result *find_output(const check *c, bool (*matches)(const output_result *)) {
    for (int i = 0; i < c->program->compiled->output_count; i++)
        if (matches(&c->results[i])) return &c->results[i];
    return NULL;
}

// A well-conditioned program costs one pass on the CPU and one evaluation, however large it is.
static ane_status run_trials(check *c) {
    ane_runtime_draw draw = {.amplitude = 1, .gradient_size = 1}, compared = draw;
    for (int trial = 0, counted = 0; trial < MAX_TRIALS; trial++) {
        draw.key = ane_random((uint64_t)trial, 0);
        ANE_TRY(compare(c, draw));
        compared = draw;
        if (!find_output(c, has_not_passed)) break;
        float peak;
        ANE_TRY(run_noisy(c, &peak));
        if (!(peak < 1)) {
            ANE_TRY(shrink_draw(c, &draw, &peak));
            if (!(peak < 1)) break;
        } else if (!raise_gradients(c, &draw, peak)) {
            compare_with_noise(c);
            if (++counted >= MIN_TRIALS && !find_output(c, is_suspect)) break;
        }
    }
    c->program->draw = compared;  // The samples of the outputs belong to this draw.
    return ANE_OK;
}

static ane_status conclude(const check *c) {
    const output_result *failing = find_output(c, is_failing);
    if (failing)
        return report(c->workspace, c->program, failing->tensor, failing->error,
                      "the CPU's result");
    const output_result *unverified = find_output(c, has_not_passed);
    if (!unverified) return ANE_OK;
    c->workspace->runtime->self_check_inconclusive = true;
    if (!c->program->checked)
        ane_runtime_notify(c->workspace->runtime, ANE_EVENT_FALLBACK,
                           "could not verify output %s of a %s program, which runs all the same: "
                           "on test inputs it is %.0f%% away from the CPU's result, and fp16 alone "
                           "may explain that",
                           output_name(c->program, unverified->tensor),
                           c->workspace->graph->backward ? "training" : "forward",
                           fmin(100 * unverified->error, 9999));
    return ANE_OK;
}

static ane_status check_against_cpu(ane_runtime_workspace *workspace,
                                    ane_runtime_program *program) {
    check c = {.workspace = workspace, .program = program};
    ane_status status = prepare(&c);
    if (!status) status = run_trials(&c);
    if (!status) status = conclude(&c);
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
    if (!status && !is_as_checked) status = ane_runtime_measure_inputs(workspace, program);
    if (!status) status = ane_runtime_set_inputs_aside(workspace, program, false);
    program->checking = true;
    if (!status) status = (is_as_checked ? repeat : check_against_cpu)(workspace, program);
    program->checking = false;
    if (!status) status = ane_runtime_clear_test_inputs(workspace, program);
    if (!status) status = ane_runtime_set_inputs_aside(workspace, program, true);
    program->checked = !status;
    program->checked_version = program->baked_version;
    program->until_check = status ? 0 : EVALUATIONS_BETWEEN_CHECKS;
    runtime->device_seconds = device_seconds;
    runtime->check_seconds += ane_seconds() - start;
    return status;
}
