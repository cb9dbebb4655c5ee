// A model that was built in code opens without its build function.
#include "tests/support/sessions.h"

enum { SAMPLES = 21, FEATURES = 6, CLASSES = 3, COUNT = SAMPLES * CLASSES };

static ane_value *recurrent(void *context, ane_graph *g, ane_value *x) {
    (void)context;
    x = ane_gru(g, "gru", ane_reshape(g, x, ANE_SHAPE(ANE_BATCH, 3, 2)), 4, 1, NULL);
    x = ane_name(g, "features", ane_batch_norm(g, "norm", ane_flatten(g, x)));
    x = ane_mul(g, x, ane_constant_tensor(g, ANE_SHAPE(1), (float[]){1 / 3.0f}));
    return ane_linear(g, "out", ane_dropout(g, x, 0.25f), CLASSES, true);
}

static ane_value *with_own_loss(void *context, ane_graph *g, ane_value *x) {
    (void)context;
    ane_value *logits = ane_linear(g, "out", x, CLASSES, true);
    ane_value *target = ane_one_hot(g, ane_graph_find(g, "y"));
    ane_graph_set_loss(g, ane_huber(g, logits, target, 0.5f, ANE_REDUCE_BATCH_MEAN));
    return logits;
}

// Each row of the batch has a parameter of its own, so no other batch size fits.
static ane_value *tied_to_its_batch(void *context, ane_graph *g, ane_value *x) {
    (void)context;
    x = ane_add(g, x, ane_parameter(g, "rows", ane_value_shape(x), ANE_INIT_NORMAL, 1));
    return ane_linear(g, "out", x, CLASSES, true);
}

static void assert_same_results(ane_model *a, ane_model *b, const ane_data *data,
                                double tolerance) {
    float first[COUNT], second[COUNT];
    const ane_score *first_score, *second_score;
    assert_ok(ane_model_predict(a, data, first, COUNT));
    assert_ok(ane_model_predict(b, data, second, COUNT));
    assert_close(second, first, COUNT, tolerance);
    assert_ok(ane_model_evaluate(a, data, &first_score));
    assert_ok(ane_model_evaluate(b, data, &second_score));
    assert_near(second_score->loss, first_score->loss, tolerance);
}

static void it_gives_the_same_results_at_another_batch_size(void **state) {
    const ane_build_fn builds[] = {recurrent, with_own_loss, tied_to_its_batch};
    ane_data *data = toy_data(SAMPLES, FEATURES, CLASSES);
    for (size_t i = 0; i < sizeof builds / sizeof *builds; i++) {
        ane_config config = config_for(state), plain = config;
        config.build = builds[i], config.batch = 8, plain.batch = 5;
        ane_trainer *trainer = new_trainer(data, &config);
        take_steps(trainer, 4);
        ane_model *loaded, *again;
        assert_ok(ane_trainer_save(trainer, temp_path("checkpoint")));
        assert_ok(ane_model_load(temp_path("checkpoint"), &plain, &loaded));
        assert_null(ane_model_describe(loaded)->spec);
        assert_int_equal(tensor_named(ane_model_session(loaded), "x")->shape.dims[0],
                         builds[i] == tied_to_its_batch ? 8 : 5);
        assert_ok(ane_model_save(loaded, temp_path("again")));
        assert_ok(ane_model_load(temp_path("again"), &plain, &again));
        assert_same_results(ane_trainer_model(trainer), again, data,
                            config.backend == ANE_BACKEND_SIM ? 2e-3 : 1e-6);
        ane_model_free(again);
        ane_model_free(loaded);
        ane_trainer_free(trainer);
    }
    ane_data_free(data);
}

static void the_command_predicts_with_it_and_exports_it(void **state) {
    (void)state;
    ane_data *data = toy_data(SAMPLES, FEATURES, CLASSES);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.build = recurrent;
    ane_model *model;
    const char *path = temp_path("model.safetensors"), *rows = temp_path("rows.npy");
    assert_ok(ane_model_create(data, &config, &model));
    assert_ok(ane_model_save(model, path));
    assert_ok(ane_array_save(rows, (float[2 * FEATURES]){1, 2}, ANE_SHAPE(2, FEATURES)));
    command_result predicted = run_command(ANE_TRAIN " predict '%s' '%s'", path, rows);
    command_result exported =
        run_command(ANE_TRAIN " export '%s' --onnx '%s'", path, temp_path("model.onnx"));
    if (predicted.status || exported.status) fail_msg("%s%s", predicted.err, exported.err);
    ane_model_free(model);
    ane_data_free(data);
}

static void a_merged_export_keeps_the_graph(void **state) {
    (void)state;
    ane_data *data = toy_data(SAMPLES, FEATURES, CLASSES);
    ane_config config = config_on(ANE_BACKEND_CPU), plain = config;
    config.build = with_own_loss;
    ane_model *model, *loaded;
    assert_ok(ane_model_create(data, &config, &model));
    assert_ok(ane_model_export_merged(model, temp_path("merged")));
    assert_ok(ane_model_load(temp_path("merged"), &plain, &loaded));
    assert_same_results(model, loaded, data, 1e-6);
    ane_model_free(loaded);
    ane_model_free(model);
    ane_data_free(data);
}

static ane_value *of_characters(void *context, ane_graph *g, ane_value *x) {
    (void)context;
    return ane_layers(g, "gpt:1:1:4", x, CLASSES);
}

static void a_model_of_text_writes_the_same_text(void **state) {
    (void)state;
    write_text(temp_path("text.txt"), "abcabcabcabcabcabcabcabcabc");
    ane_data *data;
    assert_ok(ane_data_open(temp_path("text.txt"), ANE_SPLIT_TRAIN, &data));
    ane_config config = config_on(ANE_BACKEND_CPU), plain = config;
    config.build = of_characters, config.window = 4, config.batch = 2;
    ane_model *model, *loaded;
    const char *expected, *text;
    assert_ok(ane_model_create(data, &config, &model));
    assert_ok(ane_model_sample(model, "a", 20, 1, 0, &expected));
    assert_ok(ane_model_save(model, temp_path("writer")));
    assert_ok(ane_model_load(temp_path("writer"), &plain, &loaded));
    assert_ok(ane_model_sample(loaded, "a", 20, 1, 0, &text));
    assert_string_equal(text, expected);
    ane_model_free(loaded);
    ane_model_free(model);
    ane_data_free(data);
}

static ane_value *with_huge_constant(void *context, ane_graph *g, ane_value *x) {
    enum { LENGTH = 3 << 20 };
    float *zeros = calloc(LENGTH, sizeof *zeros);
    ane_constant_tensor(g, ANE_SHAPE(LENGTH), zeros);
    free(zeros);
    return with_own_loss(context, g, x);
}

static void keep_message(void *context, ane_event event, const char *message) {
    if (event == ANE_EVENT_FALLBACK) snprintf(context, 256, "%s", message);
}

static void a_graph_over_the_limit_is_left_out_with_a_message(void **state) {
    (void)state;
    char message[256] = "";
    ane_data *data = toy_data(SAMPLES, FEATURES, CLASSES);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.build = with_huge_constant, config.on_event = keep_message, config.context = message;
    ane_model *model;
    assert_ok(ane_model_create(data, &config, &model));
    assert_ok(ane_model_save(model, temp_path("huge")));
    ane_model_free(model);
    assert_contains(message, "too large to store");
    assert_fails(ane_model_load(temp_path("huge"), NULL, &model), ANE_E_ARGUMENT, "build function");
    assert_ok(ane_model_load(temp_path("huge"), &config, &model));
    ane_model_free(model);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(it_gives_the_same_results_at_another_batch_size),
        cmocka_unit_test(the_command_predicts_with_it_and_exports_it),
        cmocka_unit_test(a_merged_export_keeps_the_graph),
        cmocka_unit_test(a_model_of_text_writes_the_same_text),
        cmocka_unit_test(a_graph_over_the_limit_is_left_out_with_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
