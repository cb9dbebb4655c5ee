// Probes of the ops that few people have reported on. Each check is a small model, so the device
// gets exactly the MIL that the compiler writes for training. Its output is compared with the
// CPU's.
#include <math.h>

#include "ane_train/diagnostics/probes/probe.h"
#include "ane_train/runtime/state.h"
#include "ane_train/session/session.h"

// The width is padded to 192, since some report that sizes other than powers of two fail.
enum { ROWS = 8, WIDTH = 168, CHANNELS = 8, SIDE = 14, IMAGES = 4, OUTPUTS = 16 };

// Builds the layer that a check is about. The three numbers are its own settings.
typedef ane_value *layer_builder(ane_graph *graph, ane_value *x, const int *numbers);

typedef struct {
    const char *label;
    layer_builder *build;
    int numbers[3];
    ane_rung without;  // The rung with this flag does without the layer's MIL.
    int images;        // If this is not 0, the layer takes that many images and not rows.
} layer_check;

// Layers of rows

static ane_value *positive(ane_graph *graph, ane_value *x) {
    return ane_add(graph, ane_mul(graph, x, x), ane_scalar(graph, 0.25f));
}

enum { TANH, EXP, LOG, SQRT, ABS, SOFTPLUS };

static ane_value *function(ane_graph *graph, ane_value *x, const int *numbers) {
    static ane_value *(*const functions[])(ane_graph *, ane_value *) = {
        [TANH] = ane_tanh, [EXP] = ane_exp, [LOG] = ane_log,
        [SQRT] = ane_sqrt, [ABS] = ane_abs, [SOFTPLUS] = ane_softplus};
    bool needs_positive = numbers[0] == LOG || numbers[0] == SQRT;
    return functions[numbers[0]](graph, needs_positive ? positive(graph, x) : x);
}

// The probabilities are scaled to a mean of 1, or the next layer's products would be too small for
// the device's sums.
static ane_value *softmax(ane_graph *graph, ane_value *x, const int *numbers) {
    (void)numbers;
    return ane_mul(graph, ane_softmax(graph, x), ane_scalar(graph, WIDTH));
}

static ane_value *division(ane_graph *graph, ane_value *x, const int *numbers) {
    (void)numbers;
    return ane_div(graph, x, positive(graph, x));
}

static ane_value *maximum(ane_graph *graph, ane_value *x, const int *numbers) {
    (void)numbers;
    return ane_maximum(graph, x, ane_mul(graph, x, x));
}

static ane_value *row_maximum(ane_graph *graph, ane_value *x, const int *numbers) {
    (void)numbers;
    return ane_sub(graph, x, ane_max_axis(graph, x, -1));
}

// The numbers are the first column and the length.
static ane_value *slice(ane_graph *graph, ane_value *x, const int *numbers) {
    return ane_slice(graph, x, -1, numbers[0], numbers[1]);
}

static ane_value *concat(ane_graph *graph, ane_value *x, const int *numbers) {
    (void)numbers;
    return ane_concat(graph, x, ane_tanh(graph, x), -1);
}

// Splits each row into 8 short ones, and moves the first numbers[0] columns of each to its end.
static ane_value *rotation(ane_graph *graph, ane_value *x, const int *numbers) {
    enum { SHORT = WIDTH / 8 };
    x = ane_reshape(graph, x, ANE_SHAPE(ANE_BATCH, 8, SHORT));
    return ane_concat(graph, ane_slice(graph, x, -1, numbers[0], SHORT - numbers[0]),
                      ane_slice(graph, x, -1, 0, numbers[0]), -1);
}

// The numbers are the zeros before and after each row.
static ane_value *padding(ane_graph *graph, ane_value *x, const int *numbers) {
    return ane_pad(graph, x, -1, numbers[0], numbers[1]);
}

// Splits each row into a matrix with numbers[0] rows, and transposes that.
static ane_value *permutation(ane_graph *graph, ane_value *x, const int *numbers) {
    x = ane_reshape(graph, x, ANE_SHAPE(ANE_BATCH, numbers[0], WIDTH / numbers[0]));
    return ane_transpose(graph, x, 1, 2);
}

// Layers of images, whose numbers are the kernel's size, the stride and the padding

static ane_value *convolution(ane_graph *graph, ane_value *x, const int *numbers) {
    return ane_conv(graph, "layer", x, CHANNELS, numbers[0], numbers[1], numbers[2], true);
}

static ane_value *max_pool(ane_graph *graph, ane_value *x, const int *numbers) {
    return ane_max_pool_padded(graph, x, numbers[0], numbers[1], numbers[2]);
}

static ane_value *average_pool(ane_graph *graph, ane_value *x, const int *numbers) {
    return ane_avg_pool_padded(graph, x, numbers[0], numbers[1], numbers[2]);
}

static ane_value *global_pool(ane_graph *graph, ane_value *x, const int *numbers) {
    (void)numbers;
    return ane_global_avg_pool(graph, x);
}

static const layer_check PLAIN_ROWS = {"a plain model", function, {TANH}, 0, 0};
static const layer_check PLAIN_IMAGES = {"a plain model", function, {TANH}, 0, 1};

static const layer_check FUNCTIONS[] = {
    {"exp", function, {EXP}, ANE_RUNG_BASIC_OPS, 0},
    {"log", function, {LOG}, ANE_RUNG_BASIC_OPS, 0},
    {"sqrt", function, {SQRT}, ANE_RUNG_BASIC_OPS, 0},
    {"abs", function, {ABS}, ANE_RUNG_BASIC_OPS, 0},
    {"softplus", function, {SOFTPLUS}, ANE_RUNG_BASIC_OPS, 0},
    {"division", division, {0}, ANE_RUNG_BASIC_OPS, 0},
    {"maximum", maximum, {0}, ANE_RUNG_BASIC_OPS, 0},
    {"the maximum of a row", row_maximum, {0}, ANE_RUNG_BASIC_OPS, 0},
    {"softmax over 168 columns", softmax, {0}, ANE_RUNG_HOST_SOFTMAX, 0},
};

static const layer_check MOVEMENTS[] = {
    {"a slice of 110 columns", slice, {37, 110}, ANE_RUNG_PRODUCTS_ONLY, 0},
    {"a concat of 168 columns", concat, {0}, ANE_RUNG_PRODUCTS_ONLY, 0},
    {"slices and a concat of short rows", rotation, {7}, ANE_RUNG_BASIC_OPS, 0},
    {"padding", padding, {3, 5}, ANE_RUNG_PRODUCTS_ONLY, 0},
    {"a permutation", permutation, {8}, ANE_RUNG_BASIC_OPS, 0},
};

static const layer_check CONVOLUTIONS[] = {
    {"a 3x3 convolution", convolution, {3, 1, 1}, ANE_RUNG_PATCHES, 1},
    {"a 5x5 convolution without padding", convolution, {5, 1, 0}, ANE_RUNG_PATCHES, 1},
    {"a 7x7 convolution of stride 2", convolution, {7, 2, 3}, ANE_RUNG_PATCHES, 1},
    {"a 1x1 convolution of stride 2", convolution, {1, 2, 0}, ANE_RUNG_PATCHES, 1},
    {"a max pool", max_pool, {3, 2, 1}, ANE_RUNG_PATCHES, 1},
    {"an average pool", average_pool, {2, 2, 0}, ANE_RUNG_PATCHES, 1},
    {"a global pool", global_pool, {0}, ANE_RUNG_PATCHES, 1},
    {"a convolution of a batch", convolution, {3, 2, 1}, ANE_RUNG_PATCHES, IMAGES},
    {"a max pool of a batch", max_pool, {3, 2, 1}, ANE_RUNG_PATCHES, IMAGES},
};

// Puts the layer between two that have weights, since the compiler leaves an op on the host unless
// its neighbours are on the device.
static ane_status build_model(const layer_check *check, ane_graph **out) {
    ANE_TRY(ane_graph_create(check->images ? check->images : ROWS, out));
    ane_graph *graph = *out;
    ane_value *x;
    if (check->images) {
        x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, CHANNELS, SIDE, SIDE));
        x = ane_conv(graph, "first", x, CHANNELS, 1, 1, 0, false);
    } else {
        x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, OUTPUTS));
        x = ane_linear(graph, "first", x, WIDTH, false);
    }
    x = check->build(graph, x, check->numbers);
    ane_output(graph, "y", ane_linear(graph, "last", ane_flatten(graph, x), OUTPUTS, false));
    return ane_graph_status(graph);
}

typedef struct {
    float values[ROWS * OUTPUTS];
    ane_rung rung;              // The model ran on this rung.
    ane_probe_outcome failure;  // This is the outcome if the model did not run.
} model_result;

static ane_probe_outcome outcome_of(ane_runtime_fault fault) {
    switch (fault) {
        case ANE_RUNTIME_FAULT_CALL: break;
        case ANE_RUNTIME_FAULT_COMPILE: return ANE_PROBE_NOT_COMPILED;
        case ANE_RUNTIME_FAULT_EVALUATION: return ANE_PROBE_NOT_EVALUATED;
        case ANE_RUNTIME_FAULT_VALUES: return ANE_PROBE_WRONG;
    }
    return ANE_PROBE_NOT_LOADED;
}

static ane_status run_forward(ane_session *session, model_result *result) {
    float x[IMAGES * CHANNELS * SIDE * SIDE];
    size_t count = ane_shape_count(ane_graph_named(session->graph, "x")->value->shape);
    for (size_t i = 0; i < count; i++) x[i] = ane_probe_value(0, i);
    ane_session_set_training(session, false);
    ANE_TRY(ane_session_write(session, "x", x, count));
    ANE_TRY(ane_session_forward(session, NULL));
    return ane_session_read(session, "y", result->values, (size_t)session->graph->batch * OUTPUTS);
}

static ane_status run_model(const ane_graph *graph, const ane_config *config, bool keeps_rung,
                            model_result *result) {
    ane_session *session;
    ANE_TRY(ane_session_create(graph, config, &session));
    ane_runtime_state *runtime = session->on_device ? (ane_runtime_state *)session->executor : NULL;
    if (runtime) runtime->keeps_rung = keeps_rung;
    ane_status status = run_forward(session, result);
    if (runtime) {
        result->rung = runtime->rung;
        result->failure = outcome_of(runtime->fault);
    }
    ane_session_free(session);
    return status;
}

static ane_probe_outcome compare(const model_result *found, const model_result *expected) {
    double difference = 0, norm = 0;
    for (size_t i = 0; i < ANE_LENGTH(found->values); i++) {
        double value = expected->values[i], error = found->values[i] - value;
        difference += error * error;
        norm += value * value;
    }
    return ane_probe_outcome_of_error(sqrt(difference / norm), false);
}

// Runs the check's model on *rung. The plain model alone may fall back, which changes *rung.
static ane_probe_outcome run_check(ane_probe *probe, const layer_check *check, ane_rung *rung) {
    ane_rung_text rung_name = ane_rung_print(*rung);
    ane_config on_cpu = ane_config_default(), on_device = on_cpu;
    on_cpu.backend = ANE_BACKEND_CPU;
    on_device.backend = probe->simulated ? ANE_BACKEND_SIM : ANE_BACKEND_ANE;
    on_device.weights = check->images ? ANE_WEIGHTS_BAKED : ANE_WEIGHTS_INPUTS;
    on_device.route = probe->route;
    on_device.rung = rung_name.text;
    on_device.quirks = probe->config->quirks;
    on_device.on_event = probe->config->on_event;
    on_device.context = probe->config->context;
    on_device.threads = on_cpu.threads = 1;

    model_result expected = {0}, found = {.rung = *rung, .failure = ANE_PROBE_NOT_LOADED};
    ane_graph *graph = NULL;
    ane_status status = build_model(check, &graph);
    if (!status) status = run_model(graph, &on_cpu, false, &expected);
    if (!status) status = run_model(graph, &on_device, check->without != 0, &found);
    ane_graph_free(graph);
    *rung = found.rung;
    if (status == ANE_E_DEVICE && found.failure == ANE_PROBE_NOT_COMPILED)
        ane_device_wait_for_compiler(probe->device, probe->config, ane_last_error());
    return status ? ane_probe_outcome_of(probe, status, found.failure) : compare(&found, &expected);
}

// The checks run on the rung that a plain model needs, so that they fail only for their own layers.
static void run_checks(ane_probe *probe, const layer_check *checks, size_t count) {
    bool has_images = checks->images > 0;
    const layer_check *plain = has_images ? &PLAIN_IMAGES : &PLAIN_ROWS;
    ane_rung rung = probe->old_dialect ? ANE_RUNG_OLD_DIALECT : 0;
    if (ane_probe_record(probe, plain->label, run_check(probe, plain, &rung), ANE_PROBE_REQUIRED))
        return;
    ane_rung_text name = ane_rung_print(rung);
    ane_probe_set_text(probe, probe->details, "rung", name.text);
    ane_rung without_images = ANE_RUNG_PATCHES | ANE_RUNG_BASIC_OPS | ANE_RUNG_ONE_PRODUCT;
    if (rung & (ANE_RUNG_PRODUCTS_ONLY | (has_images ? without_images : 0))) {
        ane_probe_summarize(probe, "a plain model needs the rung %s, which does without these",
                            name.text);
        probe->passed = false;
        return;
    }
    for (size_t i = 0; i < count && !probe->status; i++) {
        ane_probe_outcome outcome = run_check(probe, &checks[i], &rung);
        if (!ane_probe_record(probe, checks[i].label, outcome, ANE_PROBE_REQUIRED)) continue;
        ane_rung restricted = rung | checks[i].without;
        outcome = run_check(probe, &checks[i], &restricted);
        ane_probe_summarize(probe, "%s on the rung %s", outcome ? "it also fails" : "it works",
                            ane_rung_print(restricted).text);
    }
}

void ane_probe_functions(ane_probe *probe) {
    run_checks(probe, FUNCTIONS, ANE_LENGTH(FUNCTIONS));
}

void ane_probe_movements(ane_probe *probe) {
    run_checks(probe, MOVEMENTS, ANE_LENGTH(MOVEMENTS));
}

void ane_probe_convolutions(ane_probe *probe) {
    run_checks(probe, CONVOLUTIONS, ANE_LENGTH(CONVOLUTIONS));
}
