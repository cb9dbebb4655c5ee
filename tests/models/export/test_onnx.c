// Checks exported models against ONNX Runtime, in the Python that $ANE_TRAIN_ONNX_PYTHON names.
#include <sys/stat.h>
#include <unistd.h>

#include "ane_train/base/memory.h"
#include "tests/support/support.h"

enum { SAMPLES = 7, WINDOW = 6, MOST_VALUES = SAMPLES * 784 };

static const char *case_path(const char *name, const char *ending) {
    char file[128];
    snprintf(file, sizeof file, "cases/%s.%s", name, ending);
    mkdir(temp_path("cases"), 0700);
    return temp_path(file);
}

static void save_rows(const char *name, const char *ending, const float *values, size_t width) {
    assert_ok(ane_array_save(case_path(name, ending), values, ANE_SHAPE(SAMPLES, (int)width)));
}

static ane_config small_config(const char *spec, int batch) {
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.threads = 1;
    config.model = spec;
    config.batch = batch;
    config.steps = 4;
    config.lr = 0.02f;
    config.window = WINDOW;
    return config;
}

// Computes the raw outputs for rows of `width` values, one at a time.
static void run_rows(ane_model *model, const float *x, size_t width, float *outputs,
                     size_t per_row) {
    ane_session *session = ane_model_session(model);
    ane_session_set_training(session, false);
    assert_ok(ane_session_feed(session, "y", (ane_rows){0}));
    for (size_t row = 0; row < SAMPLES; row++) {
        assert_ok(ane_session_write(session, "x", x + row * width, width));
        assert_ok(ane_session_forward(session, NULL));
        assert_ok(ane_session_read(session, "output", outputs + row * per_row, per_row));
    }
}

static size_t output_width(ane_model *model) {
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(ane_model_session(model), i)); i++)
        if (strcmp(tensor->name, "output") == 0)
            return tensor->count / (size_t)tensor->shape.dims[0];
    return 0;
}

static void save_expected(const char *name, ane_model *model, const ane_data *data) {
    const ane_data_info *info = ane_data_describe(data);
    size_t width = ane_shape_count(info->shape), count = info->samples * (size_t)info->outputs;
    float x[MOST_VALUES], outputs[MOST_VALUES], *predictions = calloc(count, sizeof(float));
    for (size_t i = 0; i < SAMPLES; i++) assert_ok(ane_data_read(data, i, x + i * width, NULL));
    assert_ok(ane_model_predict(model, data, predictions, count));
    run_rows(model, x, width, outputs, output_width(model));
    save_rows(name, "x.npy", x, width);
    save_rows(name, "output.npy", outputs, output_width(model));
    save_rows(name, "prediction.npy", predictions, (size_t)info->outputs);
    free(predictions);
}

static void save_expected_text(const char *name, ane_model *model, size_t characters) {
    float x[SAMPLES * WINDOW], outputs[MOST_VALUES];
    for (size_t i = 0; i < ANE_LENGTH(x); i++) x[i] = (float)(i * i % characters);
    run_rows(model, x, WINDOW, outputs, WINDOW * characters);
    save_rows(name, "x.npy", x, WINDOW);
    save_rows(name, "output.npy", outputs, WINDOW * characters);
    for (float *row = outputs; row < outputs + ANE_LENGTH(x) * characters; row += characters) {
        float sum = 0;
        for (size_t i = 0; i < characters; i++) sum += row[i] = expf(row[i]);
        for (size_t i = 0; i < characters; i++) row[i] /= sum;
    }
    save_rows(name, "prediction.npy", outputs, WINDOW * characters);
}

// Trains a little, so that biases, gains and running statistics all matter.
static void add_case(const char *name, const ane_data *data, ane_config config) {
    ane_trainer *trainer;
    assert_ok(ane_trainer_create(data, &config, &trainer));
    assert_ok(ane_trainer_fit(trainer, NULL, NULL, NULL));
    ane_model *model = ane_trainer_model(trainer);
    assert_ok(ane_model_export_onnx(model, case_path(name, "onnx")));
    const ane_data_info *info = ane_data_describe(data);
    if (info->task == ANE_TASK_TEXT)
        save_expected_text(name, model, (size_t)info->outputs);
    else
        save_expected(name, model, data);
    ane_trainer_free(trainer);
}

// Runs run_onnx.py on the cases added since the last call, and gives what it prints.
static const char *run_cases(void) {
    const char *python = getenv("ANE_TRAIN_ONNX_PYTHON");
    if (!python || !*python) skip();
    command_result result =
        run_command("'%s' '" SOURCE_DIR "/tests/models/export/run_onnx.py' '%s' && rm -r '%s'",
                    python, temp_path("cases"), temp_path("cases"));
    if (result.status) fail_msg("%s", result.err);
    return result.out;
}

static ane_data *random_classes(ane_shape shape, int classes) {
    enum { ROWS = 16 };
    float x[MOST_VALUES];
    int32_t labels[ROWS];
    fill_uniform(x, ROWS * ane_shape_count(shape), 1, 2);
    for (int i = 0; i < ROWS; i++) labels[i] = i % classes;
    ane_data *data;
    assert_ok(ane_data_from_labels(x, labels, ROWS, shape, classes, &data));
    return data;
}

static ane_data *open_text(const char *name, const char *text) {
    ane_data *data;
    write_text(temp_path(name), text);
    assert_ok(ane_data_open(temp_path(name), ANE_SPLIT_TRAIN, &data));
    return data;
}

static void add_layer_cases(void) {
    static const char *const specs[][2] = {
        {"activations",
         "linear:9,gelu,linear:8,tanh,linear:7,sigmoid,linear:6:bias=0,silu,dropout,linear:3"},
        {"norms", "linear:9,batchnorm,relu,linear:8,layernorm,linear:7,rmsnorm,linear:3"},
        {"windows",
         "conv:4:kernel=5:stride=2:padding=1,batchnorm,maxpool:2:stride=1,conv:3:bias=0,layernorm,"
         "avgpool,flatten,linear:3"},
        {"residuals", "conv:4,residual(conv:4,relu,residual(conv:4,batchnorm)),maxpool:3,linear:3"},
    };
    ane_data *images = random_classes(ANE_SHAPE(2, 11, 13), 3);
    for (size_t i = 0; i < ANE_LENGTH(specs); i++)
        add_case(specs[i][0], images, small_config(specs[i][1], 4));
    add_case("batch-of-one", images, small_config("cnn:4", 1));
    ane_data_free(images);
}

// The table's first input is its number of rooms, which the exported file must take unscaled.
static void add_raw_case(const ane_data *table) {
    enum { WIDTH = 3 };
    const float rooms[SAMPLES] = {1, 2, 3, 4, 5, 2, 3};
    float x[SAMPLES * WIDTH];
    ane_config config = small_config("mlp:8", 4);
    ane_model *model;
    assert_ok(ane_model_create(table, &config, &model));
    assert_true(ane_model_describe(model)->scales_inputs);
    assert_ok(ane_model_export_onnx_raw(model, case_path("raw", "onnx")));
    save_expected("raw", model, table);
    for (size_t i = 0; i < SAMPLES; i++) {
        assert_ok(ane_data_read(table, i, x + i * WIDTH, NULL));
        x[i * WIDTH] = rooms[i];
    }
    save_rows("raw", "x.npy", x, WIDTH);
    ane_model_free(model);
}

static void add_loss_cases(void) {
    ane_data *two = random_classes(ANE_SHAPE(5), 2), *three = random_classes(ANE_SHAPE(5), 3);
    ane_config config = small_config("mlp:8", 4);
    config.loss = ANE_LOSS_MSE;
    add_case("mse-classes", three, config);
    config.loss = ANE_LOSS_BCE;
    add_case("bce-classes", three, config);
    config.model = "linear:1";
    add_case("one-logit", two, config);
    ane_data_free(two);
    ane_data_free(three);
    ane_data *table = open_text("prices.csv",
                                "rooms,town,price\n1,a,100.5\n2,b,230.25\n3,a,310.5\n4,b,480.75\n"
                                "5,a,505.5\n2,a,190.25\n3,b,350.5\n6,b,700.25\n");
    assert_non_null(ane_data_describe(table)->target_mean);
    add_case("prices", table, small_config("mlp:8", 4));
    add_raw_case(table);
    ane_data_free(table);
}

static ane_value *other_ops(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_value *gain = ane_parameter(graph, "prediction", ANE_SHAPE(3, 4), ANE_INIT_UNIFORM, 1);
    ane_value *y = ane_matmul(
        graph, x, ane_transpose(graph, ane_maximum(graph, ane_mul(graph, x, gain), gain), 1, 2));
    y = ane_concat(graph, ane_softmax(graph, y), ane_slice(graph, x, 2, 1, 2), 2);
    y = ane_sub(graph, y, ane_mean_axis(graph, y, 1));
    y = ane_log(graph, ane_add(graph, ane_abs(graph, y), ane_exp(graph, ane_mean(graph, gain))));
    return ane_linear(graph, "last", ane_flatten(graph, y), 3, true);
}

static void add_other_cases(void) {
    ane_data *grids = random_classes(ANE_SHAPE(3, 4), 3);
    ane_config config = small_config(NULL, 4);
    config.build = other_ops;
    add_case("built-in-code", grids, config);
    ane_data_free(grids);
    ane_data *text = open_text("text.txt",
                               "the quick brown fox jumps over the lazy dog and then the dog runs "
                               "after the fox until both of them are far away");
    add_case("gpt", text, small_config("gpt:layers=1,width=8,heads=2,context=6", 2));
    ane_data_free(text);
}

static void onnx_runtime_gives_our_predictions(void **state) {
    (void)state;
    ane_data *digits;
    assert_ok(ane_data_open("sample", ANE_SPLIT_TEST, &digits));
    add_case("mlp", digits, small_config("mlp:32", 32));
    add_case("cnn", digits, small_config("cnn:2,4", 32));
    ane_data_free(digits);
    add_layer_cases();
    add_loss_cases();
    add_other_cases();

    const char *report = run_cases();
    size_t lines = 0;
    for (const char *c = report; *c; c++) lines += *c == '\n';
    assert_int_equal(lines, 14);
    assert_contains(report, "\"ops\": \"Reshape Gemm Relu Gemm Identity Softmax Identity\"");
    assert_contains(report, "\"ops\": \"Conv Relu MaxPool Conv Relu MaxPool Reshape Gemm ");
    assert_contains(report, "\"class_names\": \"[\\\"0\\\",\\\"1\\\",\\\"2\\\",\\\"3\\\",");
    assert_contains(report, "\"model\": \"mlp:32\", \"schema\": \"{");
}

static ane_value *centre_on_the_batch(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    return ane_linear(graph, "0", ane_sub(graph, x, ane_mean_axis(graph, x, 0)), 3, true);
}

static ane_value *add_a_row_for_each(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_value *rows = ane_parameter(graph, "rows", ane_value_shape(x), ANE_INIT_NORMAL, 1);
    return ane_linear(graph, "0", ane_add(graph, x, rows), 3, true);
}

static ane_value *take_a_second_input(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_value *extra = ane_input(graph, "extra", ANE_SHAPE(ANE_BATCH, 5));
    return ane_linear(graph, "0", ane_add(graph, x, extra), 3, true);
}

static ane_value *add_a_loss(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_value *p = ane_parameter(graph, "p", ANE_SHAPE(3), ANE_INIT_NORMAL, 1);
    return ane_add(graph, ane_linear(graph, "0", x, 3, true),
                   ane_binary_cross_entropy(graph, p, p));
}

static void what_cannot_be_exported_is_named_and_writes_nothing(void **state) {
    (void)state;
    static const struct {
        ane_build_fn build;
        const char *message;
    } cases[] = {{centre_on_the_batch, "sums over the rows of a batch"},
                 {add_a_row_for_each, "add of [4, 5] and [4, 5] fits one batch size only"},
                 {add_a_loss, "the model uses binary_cross_entropy"},
                 {take_a_second_input, "an input other than \"x\""}};
    ane_data *data = random_classes(ANE_SHAPE(5), 3);
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        ane_config config = small_config(NULL, 4);
        config.build = cases[i].build;
        ane_model *model;
        assert_ok(ane_model_create(data, &config, &model));
        assert_fails(ane_model_export_onnx(model, temp_path("refused.onnx")), ANE_E_ARGUMENT,
                     cases[i].message);
        assert_int_not_equal(access(temp_path("refused.onnx"), F_OK), 0);
        ane_model_free(model);
    }
    ane_data_free(data);
}

static void a_path_that_cannot_be_written_is_named(void **state) {
    (void)state;
    ane_data *data = random_classes(ANE_SHAPE(5), 3);
    ane_config config = small_config("mlp:4", 4);
    ane_model *model;
    assert_ok(ane_model_create(data, &config, &model));
    assert_fails(ane_model_export_onnx(model, temp_path("missing/model.onnx")), ANE_E_IO,
                 "missing/model.onnx");
    assert_fails(ane_model_export_onnx(model, NULL), ANE_E_ARGUMENT, "path is NULL");
    ane_model_free(model);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(onnx_runtime_gives_our_predictions),
        cmocka_unit_test(what_cannot_be_exported_is_named_and_writes_nothing),
        cmocka_unit_test(a_path_that_cannot_be_written_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
