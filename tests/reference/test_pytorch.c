// Outputs, gradients and optimizer paths against those that PyTorch computed in float64.
#include "ane_train/base/safetensors.h"
#include "tests/support/sessions.h"

static ane_tensor_file open_case(const char *name) {
    char path[96];
    snprintf(path, sizeof path, "reference/%s.safetensors", name);
    ane_tensor_file file;
    assert_ok(ane_tensor_file_open(shared_path(path), &file));
    return file;
}

static const ane_file_tensor *find(const ane_tensor_file *file, const char *prefix,
                                   const char *name) {
    char full[96];
    snprintf(full, sizeof full, "%s%s", prefix, name);
    const ane_file_tensor *tensor = ane_tensor_file_find(file, full);
    assert_non_null(tensor);
    return tensor;
}

static float *values_of(const ane_tensor_file *file, const ane_file_tensor *tensor) {
    float *values = calloc(tensor->count, sizeof *values);
    assert_ok(ane_tensor_file_read(file, tensor, values));
    return values;
}

static void write_from(ane_session *session, const ane_tensor_file *file, const char *prefix,
                       const char *name) {
    const ane_file_tensor *tensor = find(file, prefix, name);
    float *values = values_of(file, tensor);
    assert_ok(ane_session_write(session, name, values, tensor->count));
    free(values);
}

static void write_initial_weights(ane_session *session, const ane_tensor_file *file) {
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++)
        if (tensor->trainable) write_from(session, file, "init.", tensor->name);
}

static void expect(ane_session *session, const ane_tensor_file *file, const char *prefix,
                   const char *name, double tolerance) {
    const ane_file_tensor *tensor = find(file, prefix, name);
    float *expected = values_of(file, tensor), *actual = calloc(tensor->count, sizeof *actual);
    bool gradient = strcmp(prefix, "grad.") == 0;
    assert_ok((gradient ? ane_session_read_gradient : ane_session_read)(session, name, actual,
                                                                        tensor->count));
    double error = relative_error(actual, expected, tensor->count);
    free(expected);
    free(actual);
    if (!(error <= tolerance)) fail_msg("%s: %s%s is off by %g", file->path, prefix, name, error);
}

static void expect_parameters(ane_session *session, const ane_tensor_file *file, const char *prefix,
                              double tolerance) {
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++)
        if (tensor->trainable) expect(session, file, prefix, tensor->name, tolerance);
}

static ane_value *input_like(ane_graph *graph, const ane_file_tensor *tensor, int classes) {
    ane_shape shape = tensor->shape;
    shape.dims[0] = ANE_BATCH;
    if (strcmp(tensor->dtype, "I32") == 0)
        return ane_index_input(graph, tensor->name, shape, classes);
    return ane_input(graph, tensor->name, shape);
}

typedef struct {
    const char *name, *spec;
    ane_value *(*loss)(ane_graph *, ane_value *, ane_value *);  // NULL for cross-entropy.
    double sim_tolerance;
} gradient_case;

// `spare_rows` makes the case a short batch.
static void check_gradients(ane_config config, const gradient_case *problem, int spare_rows) {
    ane_tensor_file file = open_case(problem->name);
    ane_shape logits = find(&file, "", "output")->shape;
    int classes = logits.dims[logits.rank - 1];
    ane_graph *graph = new_graph(logits.dims[0] + spare_rows);
    ane_value *x = input_like(graph, find(&file, "", "x"), classes);
    ane_value *y = input_like(graph, find(&file, "", "y"), classes);
    ane_value *output = ane_output(graph, "output", ane_layers(graph, problem->spec, x, classes));
    ane_graph_set_loss(graph, problem->loss ? problem->loss(graph, output, y)
                                            : ane_cross_entropy(graph, output, y, 0));
    ane_session *session;
    assert_ok(ane_session_create(graph, &config, &session));
    write_initial_weights(session, &file);
    write_from(session, &file, "", "x");
    write_from(session, &file, "", "y");
    assert_ok(ane_session_watch(session, "x"));

    const ane_pass_info *pass;
    assert_ok(ane_session_backward(session, &pass));
    double tolerance = config.backend == ANE_BACKEND_CPU ? 1e-4 : problem->sim_tolerance;
    float *loss = values_of(&file, find(&file, "", "loss"));
    assert_false(pass->overflowed);
    assert_near(pass->loss, *loss, tolerance * *loss);
    expect(session, &file, "", "output", tolerance);
    expect_parameters(session, &file, "grad.", tolerance);
    if (ane_tensor_file_find(&file, "grad.x")) expect(session, &file, "grad.", "x", tolerance);
    if (config.backend == ANE_BACKEND_SIM)
        assert_true(ane_session_describe(session)->device_share > 0.95);
    free(loss);
    ane_session_free(session);
    ane_graph_free(graph);
    ane_tensor_file_close(&file);
}

static void check_cases(void **state, const gradient_case *cases, size_t count) {
    ane_config config = config_for(state);
    for (size_t i = 0; i < count; i++) {
        check_gradients(config, &cases[i], 0);
        check_gradients(config, &cases[i], 3);
        ane_config baked = config;
        baked.weights = ANE_WEIGHTS_BAKED;
        if (config.backend == ANE_BACKEND_SIM) check_gradients(baked, &cases[i], 0);
    }
}

#define MLP(act) \
    { "grad-mlp-" act, "linear:24," act ",linear:17," act ",linear:10", NULL, 2e-2 }

static void mlp_gradients_match(void **state) {
    const gradient_case cases[] = {MLP("relu"), MLP("gelu"), MLP("tanh"), MLP("sigmoid"),
                                   MLP("silu")};
    check_cases(state, cases, ANE_LENGTH(cases));
}

static void loss_gradients_match(void **state) {
    const gradient_case cases[] = {
        {"grad-mse", "linear:8,tanh,linear:3", ane_mse, 2e-2},
        {"grad-bce", "linear:8,tanh,linear:3", ane_binary_cross_entropy, 2e-2}};
    check_cases(state, cases, ANE_LENGTH(cases));
}

static void cnn_gradients_match(void **state) {
    const char *spec = "conv:5,relu,maxpool,conv:7:stride=2,relu,avgpool,flatten,linear:6";
    check_cases(state, &(gradient_case){"grad-cnn", spec, NULL, 3e-2}, 1);
}

static void gpt_gradients_match(void **state) {
    const char *spec = "gpt:layers=2,heads=2,width=16,context=12,bias=1,tied=0";
    check_cases(state, &(gradient_case){"grad-gpt", spec, NULL, 3e-2}, 1);
}

static void check_path(const char *name, ane_config config) {
    enum { STEPS = 20, ROWS = 8, FEATURES = 13 };
    ane_tensor_file file = open_case(name);
    ane_graph *graph = new_graph(ROWS);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, FEATURES));
    ane_value *y = ane_index_input(graph, "y", ANE_SHAPE(ANE_BATCH), 4);
    ane_graph_set_loss(
        graph, ane_cross_entropy(graph, ane_layers(graph, "linear:9,tanh,linear", x, 4), y, 0));
    ane_session *session = new_session(graph, ANE_BACKEND_CPU);
    write_initial_weights(session, &file);
    ane_optimizer *optimizer;
    assert_ok(ane_optimizer_create(session, &config, &optimizer));
    float *xs = values_of(&file, find(&file, "", "x")),
          *ys = values_of(&file, find(&file, "", "y"));
    float *losses = values_of(&file, find(&file, "", "losses"));
    float *rates = values_of(&file, find(&file, "", "rates"));
    for (int i = 0; i < STEPS; i++) {
        const ane_step *step;
        assert_ok(ane_session_write(session, "x", xs + i * ROWS * FEATURES, ROWS * FEATURES));
        assert_ok(ane_session_write(session, "y", ys + i * ROWS, ROWS));
        assert_ok(ane_optimizer_step(optimizer, &step));
        assert_near(step->loss, losses[i], 1e-4);
        assert_near(step->lr, rates[i], 1e-8);
    }
    expect_parameters(session, &file, "final.", 1e-4);
    free(xs), free(ys), free(losses), free(rates);
    ane_optimizer_free(optimizer);
    ane_session_free(session);
    ane_graph_free(graph);
    ane_tensor_file_close(&file);
}

static ane_config optimizer(ane_optimizer_kind kind, float lr) {
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.optimizer = kind;
    config.lr = lr;
    return config;
}

static void optimizer_paths_match(void **state) {
    (void)state;
    check_path("optim-sgd", optimizer(ANE_SGD, 0.1f));
    check_path("optim-adam", optimizer(ANE_ADAM, 0.01f));
    check_path("optim-rmsprop", optimizer(ANE_RMSPROP, 0.01f));
    ane_config nesterov = optimizer(ANE_SGD, 0.05f);
    nesterov.momentum = 0.9f;
    nesterov.nesterov = true;
    nesterov.weight_decay = 0.01f;
    check_path("optim-nesterov", nesterov);
    ane_config adamw = optimizer(ANE_ADAMW, 0.02f);
    adamw.weight_decay = 0.1f;
    adamw.schedule = ANE_SCHEDULE_COSINE;
    adamw.steps = 20;
    adamw.clip_norm = 0.5f;
    check_path("optim-adamw-cosine-clip", adamw);
}

static void a_hundred_mnist_steps_match(void **state) {
    (void)state;
    ane_tensor_file final = open_case("mnist-final");
    ane_data *data;
    assert_ok(ane_data_open(shared_path("mnist"), ANE_SPLIT_TRAIN, &data));
    ane_config config = optimizer(ANE_SGD, 0.05f);
    config.momentum = 0.9f;
    config.model = "mlp:32";
    config.batch = 64;
    config.shuffle = false;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_ok(
        ane_session_load(session_of(trainer), shared_path("reference/mnist-init.safetensors")));
    char *losses = strchr(strstr(ane_tensor_file_metadata(&final, "about"), "\"losses\""), '[');
    for (int i = 0; i < 100; i++) {
        double expected = strtod(losses + 1, &losses);
        assert_near(take_steps(trainer, 1)->loss, expected, 1e-4);
    }
    expect_parameters(session_of(trainer), &final, "", 1e-4);
    ane_trainer_free(trainer);
    ane_data_free(data);
    ane_tensor_file_close(&final);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(mlp_gradients_match),   ON_BOTH_BACKENDS(loss_gradients_match),
        ON_BOTH_BACKENDS(cnn_gradients_match),   ON_BOTH_BACKENDS(gpt_gradients_match),
        cmocka_unit_test(optimizer_paths_match), cmocka_unit_test(a_hundred_mnist_steps_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
