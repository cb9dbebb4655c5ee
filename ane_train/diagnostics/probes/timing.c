// Probes of speed. On the simulator they give only counts, since its times say nothing about a
// Neural Engine.
#include <math.h>
#include <stdio.h>

#include "ane_train/base/clock.h"
#include "ane_train/devices/queue.h"
#include "ane_train/diagnostics/probes/probe.h"

enum { MAX_IN_FLIGHT = 8, DISPATCHES = 400, COMPILES = 5, BURST_RUNS = 50, SUSTAINED_BURSTS = 40 };
static const double BURST_SECONDS = 0.05;
// A sweep ends at the first size that takes this long, which no size should on a Neural Engine.
static const double SLOW_SECONDS = 0.025;

static void set_time(ane_probe *probe, cJSON *row, const char *key, double value) {
    if (!probe->simulated) ane_probe_set_number(probe, row, key, round(value * 1e4) / 1e4);
}

// Keeps `depth` requests in flight until DISPATCHES are done.
static ane_status dispatch(ane_probe *probe, const ane_probe_trial *trials, int depth,
                           double *seconds) {
    ane_device_queue *queue;
    ANE_TRY(ane_device_queue_create(probe->device, &queue));
    ane_status status = ANE_OK;
    double start = ane_seconds();
    for (int i = 0; !status && i < DISPATCHES + depth; i++) {
        ane_device_binding *binding = trials[i % depth].binding;
        if (i >= depth) status = ane_device_queue_wait(queue, binding);
        if (!status && i < DISPATCHES) status = ane_device_queue_submit(queue, binding);
    }
    *seconds = (ane_seconds() - start) / (double)DISPATCHES;
    ane_device_queue_free(queue);
    return status;
}

static ane_probe_outcome time_dispatch(ane_probe *probe, const ane_probe_trial *trials, int depth) {
    double seconds;
    ane_status status = dispatch(probe, trials, depth, &seconds);
    if (status) return ane_probe_outcome_of(probe, status, ANE_PROBE_NOT_EVALUATED);
    cJSON *row = ane_probe_add_row(probe, "rows");
    ane_probe_set_number(probe, row, "in_flight", depth);
    ane_probe_set_number(probe, row, "evaluations", DISPATCHES);
    set_time(probe, row, "us_per_evaluation", seconds * 1e6);
    if (!probe->simulated)
        ane_probe_summarize(probe, "%.0f us with %d in flight", seconds * 1e6, depth);
    return ANE_PROBE_RIGHT;
}

void ane_probe_floor(ane_probe *probe) {
    static const int depths[] = {1, 2, MAX_IN_FLIGHT};
    // One program, with a request and surfaces for each place in flight.
    ane_probe_trial trials[MAX_IN_FLIGHT];
    for (int i = 0; i < MAX_IN_FLIGHT; i++)
        trials[i] = ane_probe_trial_doubling(probe, ANE_PROBE_PLANES(32, 64));
    ane_probe_outcome outcome = ane_probe_trial_load(probe, &trials[0]);
    for (int i = 0; !outcome && i < MAX_IN_FLIGHT; i++) {
        trials[i].program = trials[0].program;
        outcome = ane_probe_trial_run(probe, &trials[i]);
    }
    for (size_t i = 0; !outcome && i < ANE_LENGTH(depths); i++)
        outcome = time_dispatch(probe, trials, depths[i]);
    ane_probe_record(probe, "the smallest program", outcome, ANE_PROBE_REQUIRED);
    for (int i = MAX_IN_FLIGHT - 1; i >= 0; i--) {
        if (i) trials[i].program = NULL;
        ane_probe_trial_free(probe, &trials[i]);
    }
}

typedef struct {
    int count;
    double seconds;
} tally;

void ane_probe_compile_time(ane_probe *probe) {
    tally tallies[2] = {0};  // Cold, then cached.
    ane_probe_outcome outcome = ANE_PROBE_RIGHT;
    for (size_t i = 0; !outcome && i < COMPILES; i++) {
        ane_probe_trial trial = ane_probe_trial_conv(probe, 256, 128, i + 1);
        for (int again = 0; !outcome && again < 2; again++) {
            double start = ane_seconds();
            outcome = ane_probe_trial_load(probe, &trial);
            if (outcome) break;
            tallies[trial.program->was_cached].count++;
            tallies[trial.program->was_cached].seconds += ane_seconds() - start;
            trial.keep_compiled = !again;
            ane_probe_trial_unload(probe, &trial);
        }
        ane_probe_trial_free(probe, &trial);
    }
    ane_probe_record(probe, "a convolution of 256 channels", outcome, ANE_PROBE_REQUIRED);
    for (int cached = 0; cached < 2; cached++) {
        if (!tallies[cached].count) continue;
        const char *kind = cached ? "cached" : "cold";
        double ms = 1e3 * tallies[cached].seconds / tallies[cached].count;
        cJSON *row = ane_probe_add_row(probe, "rows");
        ane_probe_set_text(probe, row, "kind", kind);
        ane_probe_set_number(probe, row, "programs", tallies[cached].count);
        set_time(probe, row, "ms_per_program", ms);
        if (!probe->simulated) ane_probe_summarize(probe, "%.1f ms %s", ms, kind);
    }
}

// [rows, depth] times [depth, columns].
typedef struct {
    bool conv;  // The left side is a constant under a 1x1 convolution, and not an input.
    int rows, depth, columns;
} product;

static float multiplied(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    size_t depth = trial->numbers[0], columns = trial->numbers[1];
    float sum = 0;
    for (size_t k = 0; k < depth; k++)
        sum += ane_probe_value(0, index / columns * depth + k) *
               ane_probe_value(1, k * columns + index % columns);
    return sum;
}

static ane_probe_trial product_trial(const ane_probe *probe, product size) {
    if (size.conv) return ane_probe_trial_conv(probe, size.depth, size.columns, 1);
    ane_probe_trial trial = ane_probe_trial_start(probe, multiplied);
    trial.numbers[0] = (size_t)size.depth;
    trial.numbers[1] = (size_t)size.columns;
    ane_probe_write_input(&trial.builder, "i00", ANE_PROBE_ROWS(size.rows, size.depth));
    ane_probe_write_input(&trial.builder, "i01", ANE_PROBE_ROWS(size.depth, size.columns));
    ane_probe_write_matmul(&trial.builder, "o00", ANE_PROBE_ROWS(size.rows, size.columns), "i00",
                           "i01", false);
    ane_probe_write_output(&trial.builder, "o00");
    return trial;
}

// Evaluates for about `budget` seconds, and at most `most` times.
static ane_status repeat(ane_device *device, ane_device_binding *binding, double budget, int most,
                         tally *out) {
    double start = ane_seconds();
    for (*out = (tally){0}; out->count < most && out->seconds < budget; out->count++) {
        ANE_TRY(device->ops->evaluate(device, binding));
        out->seconds = ane_seconds() - start;
    }
    return ANE_OK;
}

static double operations(product size) {
    return 2.0 * size.rows * size.depth * size.columns;
}

static void add_product_row(ane_probe *probe, const char *kind, product size, tally taken) {
    double seconds = taken.seconds / taken.count, weights = 2.0 * size.rows * size.depth;
    double bytes = weights + 2.0 * (size.rows + size.depth) * size.columns;
    cJSON *row = ane_probe_add_row(probe, "rows");
    ane_probe_set_text(probe, row, "kind", kind);
    ane_probe_set_number(probe, row, "rows", size.rows);
    ane_probe_set_number(probe, row, "depth", size.depth);
    ane_probe_set_number(probe, row, "columns", size.columns);
    ane_probe_set_number(probe, row, "weight_bytes", weights);
    ane_probe_set_number(probe, row, "flop", operations(size));
    ane_probe_set_number(probe, row, "evaluations", taken.count);
    set_time(probe, row, "us_per_evaluation", seconds * 1e6);
    set_time(probe, row, "tflops", operations(size) / seconds / 1e12);
    set_time(probe, row, "gb_per_second", bytes / seconds / 1e9);
}

// Returns the seconds of one evaluation, or 0 if it did not run right.
static double time_product(ane_probe *probe, const char *kind, product size, int bursts) {
    ane_probe_trial trial = product_trial(probe, size);
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &trial);
    int most = probe->simulated ? 1 : bursts == 1 ? BURST_RUNS : INT32_MAX;
    tally taken = {0};
    if (!outcome && repeat(probe->device, trial.binding, BURST_SECONDS * bursts, most, &taken))
        outcome = ANE_PROBE_NOT_EVALUATED;
    if (outcome) {
        char label[64];
        snprintf(label, sizeof label, "%s %d x %d x %d", kind, size.rows, size.depth, size.columns);
        ane_probe_record(probe, label, outcome, ANE_PROBE_REQUIRED);
    } else {
        add_product_row(probe, kind, size, taken);
    }
    ane_probe_trial_free(probe, &trial);
    return outcome ? 0 : taken.seconds / taken.count;
}

// Times the sizes in turn, and returns whether it reached the last one.
static bool sweep(ane_probe *probe, const char *kind, const product *sizes, size_t count) {
    double peak = 0;
    size_t done = 0;
    for (; done < (probe->simulated ? 2 : count); done++) {
        double seconds = time_product(probe, kind, sizes[done], 1);
        if (seconds > 0) peak = fmax(peak, operations(sizes[done]) / seconds / 1e12);
        if (seconds == 0 || (seconds > SLOW_SECONDS && !probe->simulated)) break;
    }
    if (peak > 0 && !probe->simulated)
        ane_probe_summarize(probe, "%s up to %.3g TFLOPS", kind, peak);
    return done == count;
}

// The rate is expected to fall at the size where the weights outgrow the chip's own memory.
void ane_probe_throughput(ane_probe *probe) {
    static const int sides[] = {256, 512, 1024, 2048, 3072, 4096, 6144};
    for (int conv = 0; conv < 2; conv++) {
        product sizes[ANE_LENGTH(sides)];
        for (size_t i = 0; i < ANE_LENGTH(sides); i++)
            sizes[i] = (product){conv, sides[i], sides[i], 256};
        sweep(probe, conv ? "conv" : "matmul", sizes, ANE_LENGTH(sizes));
    }
}

// With few columns, the time is that of streaming the weights in.
void ane_probe_depth(ane_probe *probe) {
    product sizes[6];
    for (int i = 0; i < 6; i++) sizes[i] = (product){false, 1024, 512 << i, 64};
    // Some chips slow down after half a second of work.
    if (sweep(probe, "burst", sizes, ANE_LENGTH(sizes)))
        time_product(probe, "sustained", sizes[2], SUSTAINED_BURSTS);
}
