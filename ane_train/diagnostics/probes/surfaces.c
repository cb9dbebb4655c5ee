// Probes of how ports meet surfaces: their order, sizes, strides and number.
#include <stdio.h>
#include <string.h>

#include "ane_train/devices/ane/bridge.h"
#include "ane_train/devices/queue.h"
#include "ane_train/diagnostics/probes/probe.h"

#define SMALL ANE_PROBE_PLANES(32, 64)
enum { ATTRIBUTES_CAPACITY = 8192 };

// These names are not in order, whether they are sorted as bytes, by number or ignoring case.
static const char *const jumbled_inputs[] = {"i2", "i10", "Z0"};
static const char *const jumbled_outputs[] = {"o2", "o10", "P0"};

static float multiple(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial;
    return (float)(port + 2) * ane_probe_value(0, index);
}

// Output n is n + 2 times the input. `names` may be NULL.
static ane_probe_trial fan_out(const ane_probe *probe, size_t count, const char *const *names) {
    ane_probe_trial trial = ane_probe_trial_start(probe, multiple);
    ane_probe_write_input(&trial.builder, "i00", SMALL);
    for (size_t i = 0; i < count; i++) {
        char numbered[32];
        snprintf(numbered, sizeof numbered, "o%03zu", i);
        const char *name = names ? names[i] : numbered;
        ane_probe_write_with_number(&trial.builder, name, SMALL, "mul", "i00", (float)(i + 2));
        ane_probe_write_output(&trial.builder, name);
    }
    return trial;
}

static float first_less_the_rest(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    float value = ane_probe_value(0, index);
    for (size_t i = 1; i < trial->builder.inputs.count; i++) value -= ane_probe_value(i, index);
    return value;
}

static ane_probe_trial fan_in(const ane_probe *probe, size_t count, const char *const *names) {
    ane_probe_trial trial = ane_probe_trial_start(probe, first_less_the_rest);
    char so_far[32] = "";
    for (size_t i = 0; i < count; i++) {
        char numbered[32], result[32] = "o00";
        snprintf(numbered, sizeof numbered, "i%03zu", i);
        if (i + 1 < count) snprintf(result, sizeof result, "t%zu", i);
        const char *name = names ? names[i] : numbered;
        ane_probe_write_input(&trial.builder, name, SMALL);
        if (i) ane_probe_write_binary(&trial.builder, result, SMALL, "sub", so_far, name);
        snprintf(so_far, sizeof so_far, "%s", i ? result : name);
    }
    ane_probe_write_output(&trial.builder, "o00");
    return trial;
}

static void record_attributes(ane_probe *probe, const ane_device_program *program) {
    if (program->layout_assumed) {
        ane_probe_name_quirk(probe, "no-attributes");
        ane_probe_summarize(probe, "no layout is reported");
    }
    if (probe->simulated) return;
    char line[ATTRIBUTES_CAPACITY];
    ane_bridge_describe(probe->device, program, line, sizeof line);
    ane_probe_set_text(probe, probe->details, "model_attributes", line);
}

// Returns whether ports bind in written order, given a trial that has run with the jumbled outputs.
static bool binds_as_written(ane_probe *probe, ane_probe_trial *trial, ane_probe_outcome outcome) {
    if (trial->program->layout_assumed && outcome == ANE_PROBE_WRONG) {
        trial->written_order = true;
        return ane_probe_outcome_ran(ane_probe_trial_compare(probe, trial));
    }
    bool same = ane_probe_outcome_ran(outcome);
    for (size_t i = 0; same && i < ANE_LENGTH(jumbled_outputs); i++)
        same = strcmp(trial->program->outputs[i].name, jumbled_outputs[i]) == 0;
    return same;
}

void ane_probe_order(ane_probe *probe) {
    ane_probe_trial trial = fan_out(probe, ANE_LENGTH(jumbled_outputs), jumbled_outputs);
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &trial);
    ane_probe_record(probe, "outputs out of order", outcome, ANE_PROBE_REQUIRED);
    if (trial.program) {
        record_attributes(probe, trial.program);
        if (binds_as_written(probe, &trial, outcome)) {
            ane_probe_name_quirk(probe, "declared-port-order");
            ane_probe_summarize(probe, "ports bind in written order");
        }
    }
    ane_probe_trial_free(probe, &trial);
    trial = fan_in(probe, ANE_LENGTH(jumbled_inputs), jumbled_inputs);
    ane_probe_check(probe, "inputs out of order", &trial, ANE_PROBE_REQUIRED);
}

static float each_doubled(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial;
    return 2 * ane_probe_value(port, index);
}

static ane_probe_outcome check_mixed_sizes(ane_probe *probe, const char *label, int first,
                                           int second) {
    ane_probe_trial trial = ane_probe_trial_start(probe, each_doubled);
    trial.sizing = ANE_PROBE_SIZE_EXACT;
    ane_probe_write_input(&trial.builder, "i00", ANE_PROBE_PLANES(first, 64));
    ane_probe_write_input(&trial.builder, "i01", ANE_PROBE_PLANES(second, 64));
    ane_probe_write_binary(&trial.builder, "o00", ANE_PROBE_PLANES(first, 64), "add", "i00", "i00");
    ane_probe_write_binary(&trial.builder, "o01", ANE_PROBE_PLANES(second, 64), "add", "i01",
                           "i01");
    ane_probe_write_output(&trial.builder, "o00");
    ane_probe_write_output(&trial.builder, "o01");
    return ane_probe_check(probe, label, &trial, ANE_PROBE_REQUIRED);
}

static ane_probe_outcome check_size(ane_probe *probe, const char *label, ane_shape shape,
                                    ane_probe_sizing sizing) {
    ane_probe_trial trial = ane_probe_trial_doubling(probe, shape);
    trial.sizing = sizing;
    return ane_probe_check(probe, label, &trial, ANE_PROBE_REQUIRED);
}

void ane_probe_sizes(ane_probe *probe) {
    if (ane_probe_outcome_ran(
            check_size(probe, "4 KiB in 64 KiB", SMALL, ANE_PROBE_SIZE_UNIFORM)) &&
        check_size(probe, "4 KiB exactly", SMALL, ANE_PROBE_SIZE_EXACT) == ANE_PROBE_NOT_EVALUATED)
        ane_probe_name_quirk(probe, "uniform-surfaces");
    check_size(probe, "64 bytes exactly", ANE_PROBE_PLANES(1, 32), ANE_PROBE_SIZE_EXACT);
    ane_probe_outcome rising = check_mixed_sizes(probe, "rising sizes", 512, 1024);
    if (check_mixed_sizes(probe, "falling sizes", 1024, 512) == ANE_PROBE_WRONG ||
        rising == ANE_PROBE_WRONG)
        ane_probe_name_quirk(probe, "ordered-surfaces");

    ane_probe_trial trial = ane_probe_trial_doubling(probe, ANE_PROBE_PLANES(1024, 64));
    trial.sizing = ANE_PROBE_SIZE_HALF;
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &trial);
    if (outcome == ANE_PROBE_NOT_EVALUATED)
        ane_probe_set_text(probe, probe->details, "refusal", ane_last_error());
    ane_probe_record(probe, "refusing a surface that is too small",
                     outcome == ANE_PROBE_NOT_EVALUATED ? ANE_PROBE_RIGHT : outcome,
                     ANE_PROBE_REQUIRED);
    ane_probe_trial_free(probe, &trial);
}

// Returns the row stride with which the values came out right, or 0.
static size_t check_stride(ane_probe *probe, const char *label, ane_shape shape) {
    ane_probe_trial trial = ane_probe_trial_doubling(probe, shape);
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &trial);
    ane_probe_record(probe, label, outcome, ANE_PROBE_REQUIRED);
    size_t stride = ane_probe_outcome_ran(outcome) ? trial.program->inputs[0].row_stride : 0;
    if (stride) {
        cJSON *row = ane_probe_add_row(probe, "row_strides");
        ane_probe_set_text(probe, row, "check", label);
        ane_probe_set_number(probe, row, "bytes", (double)stride);
    }
    ane_probe_trial_free(probe, &trial);
    return stride;
}

// Returns `stride` if a convolution is right with rows of that many bytes, or else 0. This finds
// the stride of a device that reports no layout.
static size_t try_stride(ane_probe *probe, size_t stride) {
    ane_probe_trial trial = ane_probe_trial_conv(probe, 32, 16, 1);
    trial.row_multiple = stride;
    bool found = ane_probe_outcome_ran(ane_probe_trial_run(probe, &trial));
    ane_probe_trial_free(probe, &trial);
    return found ? stride : 0;
}

void ane_probe_strides(ane_probe *probe) {
    if (!check_stride(probe, "width 64", SMALL)) return;
    check_stride(probe, "width 1", ANE_PROBE_PLANES(32, 1));
    size_t stride = check_stride(probe, "width 16", ANE_PROBE_PLANES(32, 16));
    check_stride(probe, "width 33", ANE_PROBE_PLANES(32, 33));
    check_stride(probe, "width 48", ANE_PROBE_PLANES(32, 48));
    check_stride(probe, "rank 2", (ane_shape){2, {32, 48}});
    check_stride(probe, "rank 3", (ane_shape){3, {4, 32, 48}});
    // An elementwise op gives the right values under a wrong stride too, and a product does not.
    ane_probe_trial trial = ane_probe_trial_conv(probe, 32, 16, 1);
    ane_probe_outcome outcome =
        ane_probe_check(probe, "a product of width 16", &trial, ANE_PROBE_REQUIRED);
    if (outcome == ANE_PROBE_WRONG) stride = try_stride(probe, 128) ? 128 : try_stride(probe, 32);
    if (outcome == ANE_PROBE_NOT_EVALUATED) ane_probe_name_quirk(probe, "wide-ports");
    if (stride) ane_probe_summarize(probe, "a row of 32 bytes takes %zu", stride);
    if (stride == 128) ane_probe_name_quirk(probe, "wide-rows");
    if (stride == 32) ane_probe_name_quirk(probe, "dense-rows");
}

static float doubled_then_raised(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    return 2 * ane_probe_value(0, index) + (float)trial->numbers[0] / 8;
}

static void check_chain(ane_probe *probe) {
    ane_probe_trial first = ane_probe_trial_doubling(probe, SMALL),
                    second = ane_probe_trial_numbered(probe, 7);
    second.expect = doubled_then_raised;
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &first);
    if (ane_probe_outcome_ran(outcome)) {
        second.inputs[0] = first.outputs[0];
        outcome = ane_probe_trial_run(probe, &second);
        second.inputs[0] = NULL;
    }
    ane_probe_record(probe, "one program's output as another's input", outcome, ANE_PROBE_REQUIRED);
    ane_probe_trial_free(probe, &second);
    ane_probe_trial_free(probe, &first);
}

static void check_in_place(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_doubling(probe, SMALL);
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &trial);
    if (ane_probe_outcome_ran(outcome)) {
        ane_device_surface *output = trial.outputs[0];
        probe->device->ops->unbind(probe->device, trial.binding);
        trial.binding = NULL;
        trial.outputs[0] = trial.inputs[0];
        outcome = ane_probe_trial_run(probe, &trial);
        trial.outputs[0] = output;
    }
    ane_probe_record(probe, "in place", outcome, ANE_PROBE_OPTIONAL);
    ane_probe_trial_free(probe, &trial);
}

// Checks that the results can be seen without a lock, as Metal or a kept pointer would see them.
static ane_probe_outcome read_unlocked(ane_probe *probe, ane_probe_trial *trial) {
    ane_device *device = probe->device;
    void *base;
    if (device->ops->lock(device, trial->outputs[0], false, &base) ||
        device->ops->unlock(device, trial->outputs[0], false) ||
        device->ops->evaluate(device, trial->binding))
        return ANE_PROBE_NOT_EVALUATED;
    size_t bytes = trial->program->outputs[0].bytes;
    ane_hash before = ane_hash_bytes((ane_hash){0}, base, bytes);
    ane_probe_outcome outcome = ane_probe_trial_compare(probe, trial);
    if (outcome || ane_hash_bytes((ane_hash){0}, base, bytes).low == before.low) return outcome;
    ane_set_error("the results appeared only once their surface was locked");
    return ANE_PROBE_WRONG;
}

void ane_probe_sharing(ane_probe *probe) {
    check_chain(probe);
    check_size(probe, "oversized surfaces", SMALL, ANE_PROBE_SIZE_DOUBLE);
    ane_probe_trial trial = ane_probe_trial_doubling(probe, SMALL);
    ane_probe_outcome outcome = ane_probe_trial_load(probe, &trial);
    if (!outcome) outcome = ane_probe_trial_bind(probe, &trial);
    if (!outcome) outcome = read_unlocked(probe, &trial);
    ane_probe_record(probe, "reading without a lock", outcome, ANE_PROBE_OPTIONAL);
    ane_probe_trial_free(probe, &trial);
    check_in_place(probe);
}

// Returns the largest number of inputs, or of outputs, that ran. Only up to 8 are required to pass.
static size_t count_ports(ane_probe *probe, bool inputs) {
    static const size_t counts[] = {2, 8, 32, 128};
    size_t most = 1;
    for (size_t i = 0; i < ANE_LENGTH(counts); i++) {
        char label[32];
        snprintf(label, sizeof label, "%zu %s", counts[i], inputs ? "inputs" : "outputs");
        ane_probe_trial trial = (inputs ? fan_in : fan_out)(probe, counts[i], NULL);
        ane_probe_need need = counts[i] <= 8 ? ANE_PROBE_REQUIRED : ANE_PROBE_OPTIONAL;
        ane_probe_outcome outcome = ane_probe_check(probe, label, &trial, need);
        if (inputs && i == 0 && outcome == ANE_PROBE_NOT_EVALUATED)
            ane_probe_name_quirk(probe, "single-input");
        if (!ane_probe_outcome_ran(outcome)) break;
        most = counts[i];
    }
    return most;
}

void ane_probe_ports(ane_probe *probe) {
    if (!ane_probe_outcome_ran(check_size(probe, "1 input", SMALL, ANE_PROBE_SIZE_UNIFORM))) return;
    size_t inputs = count_ports(probe, true), outputs = count_ports(probe, false);
    ane_probe_summarize(probe, "ran with %zu in and with %zu out", inputs, outputs);
}

static ane_status evaluate_together(ane_probe *probe, const ane_probe_trial trials[2]) {
    ane_device_queue *queue;
    ANE_TRY(ane_device_queue_create(probe->device, &queue));
    ane_status status = ANE_OK;
    for (int round = 0; !status && round < 20; round++) {
        for (int i = 0; !status && i < 2; i++)
            status = ane_device_queue_submit(queue, trials[i].binding);
        for (int i = 0; !status && i < 2; i++)
            status = ane_device_queue_wait(queue, trials[i].binding);
    }
    ane_device_queue_free(queue);
    return status;
}

void ane_probe_threads(ane_probe *probe) {
    ane_probe_trial trials[2] = {ane_probe_trial_conv(probe, 64, 64, 1),
                                 ane_probe_trial_conv(probe, 64, 64, 2)};
    ane_probe_outcome outcome = ANE_PROBE_RIGHT;
    for (int i = 0; !outcome && i < 2; i++) {
        outcome = ane_probe_trial_load(probe, &trials[i]);
        if (!outcome) outcome = ane_probe_trial_bind(probe, &trials[i]);
    }
    if (!outcome)
        outcome =
            ane_probe_outcome_of(probe, evaluate_together(probe, trials), ANE_PROBE_NOT_EVALUATED);
    for (int i = 0; !outcome && i < 2; i++) outcome = ane_probe_trial_compare(probe, &trials[i]);
    ane_probe_record(probe, "two programs from two threads", outcome, ANE_PROBE_REQUIRED);
    for (int i = 0; i < 2; i++) ane_probe_trial_free(probe, &trials[i]);
}
