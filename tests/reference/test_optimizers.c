// Optimizers, schedules and clipping against PyTorch. The runs are those of optimizers.py.
#include "tests/reference/reference_file.h"

enum { STEPS = 12, ROWS = 4, FEATURES = 6, CLASSES = 3 };
static const char MODEL[] = "linear:7,tanh,linear:3";

// A field that a row leaves at zero keeps the library's default.
typedef struct {
    const char *name;
    ane_config config;
    // This is called before each step, unless it is NULL.
    void (*before_step)(ane_graph *graph, ane_optimizer *optimizer, int step);
} optimizer_run;

static void set_group(ane_graph *graph, ane_optimizer *optimizer, int step) {
    (void)graph;
    if (step == 0) assert_ok(ane_optimizer_set_group(optimizer, "0", 0.005f, 2));
}

static void freeze_for_a_while(ane_graph *graph, ane_optimizer *optimizer, int step) {
    (void)optimizer;
    if (step == 2) ane_graph_freeze(graph, "0");
    if (step == 7) ane_graph_thaw(graph, "0");
}

static const optimizer_run RUNS[] = {
    {"sgd", .config = {.optimizer = ANE_SGD, .lr = 0.1f}},
    {"sgd_momentum", .config = {.optimizer = ANE_SGD, .lr = 0.1f, .momentum = 0.8f}},
    {"sgd_nesterov", .config = {.optimizer = ANE_SGD,
                                .lr = 0.1f,
                                .momentum = 0.8f,
                                .nesterov = true,
                                .weight_decay = 0.1f}},
    {"adam", .config = {.optimizer = ANE_ADAM, .lr = 0.02f}},
    {"adam_tuned", .config = {.optimizer = ANE_ADAM,
                              .lr = 0.02f,
                              .momentum = 0.7f,
                              .beta2 = 0.9f,
                              .epsilon = 0.01f,
                              .weight_decay = 0.1f}},
    {"adamw", .config = {.optimizer = ANE_ADAMW, .lr = 0.02f}},
    {"adamw_matrices_only", .config = {.optimizer = ANE_ADAMW,
                                       .lr = 0.02f,
                                       .weight_decay = 0.5f,
                                       .decay_matrices_only = true}},
    {"rmsprop", .config = {.optimizer = ANE_RMSPROP, .lr = 0.01f}},
    {"rmsprop_momentum",
     .config = {.optimizer = ANE_RMSPROP, .lr = 0.005f, .momentum = 0.5f, .weight_decay = 0.1f}},
    {"step_schedule", .config = {.optimizer = ANE_SGD,
                                 .lr = 0.1f,
                                 .schedule = ANE_SCHEDULE_STEP,
                                 .decay_every = 5,
                                 .decay_factor = 0.5f}},
    {"cosine_schedule", .config = {.optimizer = ANE_SGD,
                                   .lr = 0.1f,
                                   .schedule = ANE_SCHEDULE_COSINE,
                                   .steps = STEPS,
                                   .final_lr = 0.01f}},
    {"warmup", .config = {.optimizer = ANE_SGD, .lr = 0.1f, .warmup_steps = 4}},
    {"clipping", .config = {.optimizer = ANE_SGD, .lr = 0.1f, .clip_norm = 0.8f}},
    {"lion", .config = {.optimizer = ANE_LION, .lr = 0.01f, .weight_decay = 0.5f}},
    {"muon", .config = {.optimizer = ANE_MUON, .lr = 0.02f}},
    {"groups",
     .config = {.optimizer = ANE_ADAMW,
                .lr = 0.02f,
                .schedule = ANE_SCHEDULE_STEP,
                .decay_every = 5,
                .decay_factor = 0.5f},
     .before_step = set_group},
    {"average", .config = {.optimizer = ANE_ADAM, .lr = 0.02f, .average_decay = 0.8f}},
    {"thawed", .config = {.optimizer = ANE_ADAMW, .lr = 0.02f}, .before_step = freeze_for_a_while},
};

// Fills in the optimizer's settings whose defaults are not zero.
static ane_config with_defaults(ane_config config) {
    ane_config defaults = ane_config_default();
    config.size = defaults.size;
    config.loss_scale = defaults.loss_scale;
    if (config.momentum == 0) config.momentum = defaults.momentum;
    if (config.beta2 == 0) config.beta2 = defaults.beta2;
    if (config.epsilon == 0) config.epsilon = defaults.epsilon;
    if (config.weight_decay == 0) config.weight_decay = defaults.weight_decay;
    return config;
}

// Takes the steps on PyTorch's batches, and compares each step's loss and learning rate.
static void follow_steps(reference ref, const optimizer_run *run, ane_graph *graph,
                         ane_session *session, ane_optimizer *optimizer, double tolerance) {
    tensor_list all = reference_read(ref, "");
    const float *inputs = tensor_list_find(&all, "inputs")->values;
    const float *labels = tensor_list_find(&all, "labels")->values;
    const float *losses = tensor_list_find(&all, "losses")->values;
    const float *rates = tensor_list_find(&all, "rates")->values;
    for (int i = 0; i < STEPS; i++) {
        const ane_step *step;
        if (run->before_step) run->before_step(graph, optimizer, i);
        assert_ok(ane_session_write(session, "x", inputs + i * ROWS * FEATURES, ROWS * FEATURES));
        assert_ok(ane_session_write(session, "y", labels + i * ROWS, ROWS));
        assert_ok(ane_optimizer_step(optimizer, &step));
        if (!(fabsf(step->loss - losses[i]) <= tolerance && fabsf(step->lr - rates[i]) <= 1e-7))
            fail_msg("%s, step %d: the loss and rate are %g and %g, not %g and %g", ref.name, i,
                     step->loss, step->lr, losses[i], rates[i]);
    }
    tensor_list_free(&all);
}

// Compares how far the parameters moved, since their first values would dilute an error.
static void check_movement(reference ref, ane_session *session, double tolerance) {
    tensor_list first = reference_read(ref, "parameter/");
    tensor_list actual = read_parameters(session), expected = reference_read(ref, "updated/");
    tensor_list_subtract(&actual, &first);
    tensor_list_subtract(&expected, &first);
    assert_tensors_close(&actual, &expected, tolerance, ref.name);
    tensor_list_free(&first);
    tensor_list_free(&actual);
    tensor_list_free(&expected);
}

static void optimizers_match_pytorch(void **state) {
    ane_backend backend = config_for(state).backend;
    double tolerance = backend == ANE_BACKEND_SIM ? 1e-2 : 5e-5;
    ane_tensor_file file = reference_file_open("optimizers", "losses", ANE_LENGTH(RUNS));
    ane_graph *graph = new_graph(ROWS);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, FEATURES));
    ane_value *y = ane_index_input(graph, "y", ANE_SHAPE(ANE_BATCH), CLASSES);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, ane_layers(graph, MODEL, x, CLASSES), y, 0));
    for (size_t i = 0; i < ANE_LENGTH(RUNS); i++) {
        reference ref = {&file, RUNS[i].name};
        ane_config config = with_defaults(RUNS[i].config);
        ane_session *session = new_session(graph, backend);
        ane_optimizer *optimizer;
        reference_write(ref, "parameter/", session);
        assert_ok(ane_optimizer_create(session, &config, &optimizer));
        follow_steps(ref, &RUNS[i], graph, session, optimizer, tolerance);
        if (config.average_decay > 0) assert_ok(ane_optimizer_use_average(optimizer, true));
        // The rows of the last layer's gradient add up to 0, so one of its singular values is only
        // rounding error. Muon multiplies that by several hundred, which shows in fp16.
        bool amplified = backend == ANE_BACKEND_SIM && config.optimizer == ANE_MUON;
        check_movement(ref, session, amplified ? 0.1 : tolerance);
        ane_optimizer_free(optimizer);
        ane_session_free(session);
    }
    ane_graph_free(graph);
    ane_tensor_file_close(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {ON_BOTH_BACKENDS(optimizers_match_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
