// Checks exported models against ONNX Runtime and coremltools, in the Python that $ANE_TRAIN_PYTHON
// names.
#include <sys/stat.h>
#include <unistd.h>

#include "ane_train/base/file.h"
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
    for (size_t i = 0; info->images && i < SAMPLES * width; i++) x[i] *= 255;
    save_rows(name, "raw.npy", x, width);
    save_rows(name, "output.npy", outputs, output_width(model));
    save_rows(name, "prediction.npy", predictions, (size_t)info->outputs);
    free(predictions);
}

static void save_expected_text(const char *name, ane_model *model, size_t characters) {
    float x[SAMPLES * WINDOW], outputs[MOST_VALUES];
    for (size_t i = 0; i < ANE_LENGTH(x); i++) x[i] = (float)(i * i % characters);
    run_rows(model, x, WINDOW, outputs, WINDOW * characters);
    save_rows(name, "x.npy", x, WINDOW);
    save_rows(name, "raw.npy", x, WINDOW);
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
    assert_ok(ane_model_export_coreml(model, case_path(name, "mlpackage"), ANE_PRECISION_FP32));
    assert_ok(
        ane_model_export_coreml(model, case_path(name, "half.mlpackage"), ANE_PRECISION_FP16));
    const ane_data_info *info = ane_data_describe(data);
    if (info->task == ANE_TASK_TEXT)
        save_expected_text(name, model, (size_t)info->outputs);
    else
        save_expected(name, model, data);
    ane_trainer_free(trainer);
}

// Runs a script on the cases, and gives what it prints, which is a line for each file.
static const char *run_cases(const char *script, size_t files) {
    command_result result = run_command("'%s' '" SOURCE_DIR "/tests/models/export/%s' '%s'",
                                        python_or_skip(), script, temp_path("cases"));
    if (result.status) {
        (void)fputs(result.err, stderr);  // cmocka would cut a Python traceback short.
        fail();
    }
    size_t lines = 0;
    for (const char *c = result.out; *c; c++) lines += *c == '\n';
    assert_int_equal(lines, files);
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
        {"resnet", "resnet:1,1,width=4"},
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

static void add_raw_picture_case(const ane_data *digits) {
    ane_config config = small_config("mlp:8", 4);
    ane_model *model;
    assert_ok(ane_model_create(digits, &config, &model));
    assert_ok(ane_model_export_onnx_raw(model, case_path("raw-pixels", "onnx")));
    save_expected("raw-pixels", model, digits);
    assert_int_equal(rename(case_path("raw-pixels", "raw.npy"), case_path("raw-pixels", "x.npy")),
                     0);
    ane_model_free(model);
}

// A package takes each column as it is written, but for a word's position and a date's days.
static void add_table_cases(void) {
    ane_data *table = open_text("prices.csv",
                                "rooms,town,price\n1,a,100.5\n2,b,230.25\n3,a,310.5\n4,b,480.75\n"
                                "5,a,505.5\n2,a,190.25\n3,b,350.5\n6,b,700.25\n");
    assert_non_null(ane_data_describe(table)->target_mean);
    add_case("prices", table, small_config("mlp:8", 4));
    save_rows("prices", "raw.npy", (float[]){1, 0, 2, 1, 3, 0, 4, 1, 5, 0, 2, 0, 3, 1}, 2);
    add_raw_case(table);
    ane_data_free(table);

    ane_text text = {0};
    float raw[SAMPLES][5];
    ane_text_printf(&text, "bill (mm),bill mm,2nd island,state,seen,kind\n");
    for (int i = 0; i < 240; i++) {
        int bill = 30 + i * 7 % 13, island = i % 3, year = i % 4, day = i * 5 % 28;
        ane_text_printf(&text, "%d,%d.5,%s,%d.25,%d-01-%02d,%s\n", bill, i * i % 11,
                        i == 2 ? "" : (const char *[]){"Biscoe", "Dream", "Torgersen"}[island],
                        i % 5, 1973 + year, day + 1, i % 2 ? "Gentoo" : "Adélie");
        if (i >= SAMPLES) continue;
        const float row[] = {(float)bill, (float)(i * i % 11) + 0.5f, i == 2 ? -1 : (float)island,
                             (float)(i % 5) + 0.25f, (float)(1096 + 365 * year + day)};
        memcpy(raw[i], row, sizeof row);
    }
    table = open_text("birds.csv", text.data);
    assert_true(ane_shape_count(ane_data_describe(table)->shape) > 7);  // The date has a cycle.
    add_case("birds", table, small_config("mlp:8", 4));
    save_rows("birds", "raw.npy", (const float *)raw, 5);
    ane_data_free(table);
    ane_text_free(&text);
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

static ane_value *functions(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_value *y = ane_linear(graph, "first", x, 4, true), *above = ane_greater(graph, x, y);
    y = ane_where(graph, above, ane_sin(graph, y), ane_cos(graph, ane_clamp(graph, y, -1, 1)));
    y = ane_add(graph, ane_leaky_relu(graph, y, 0.1f),
                ane_pow(graph, ane_softplus(graph, x), 1.5f));
    y = ane_sub(graph, ane_log_softmax(graph, y), ane_max_axis(graph, y, 1));
    ane_value *best = ane_argmax(graph, x, 2);
    y = ane_concat(graph, ane_pad(graph, y, 2, 1, 2), ane_gather(graph, y, 2, best), 2);
    y = ane_concat(graph, y, ane_embedding(graph, "best", ane_flatten(graph, best), 2), 2);
    y = ane_add(graph, y, ane_logsumexp(graph, ane_sqrt(graph, ane_abs(graph, y)), 1));
    return ane_linear(graph, "last", ane_flatten(graph, y), 3, true);
}

static ane_value *sequences(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_value *y = ane_lstm(graph, "lstm", ane_gru(graph, "gru", x, 4, 1, NULL), 8, 1, NULL, NULL);
    ane_attend_options options = ane_attend_options_default();
    options.heads = 4;
    options.key_heads = 2;
    options.causal = true;
    y = ane_attend_with(graph, ane_rotary(graph, y, 4, 100, NULL), x, x, &options);
    return ane_linear(graph, "last", ane_flatten(graph, y), 3, true);
}

static ane_value *images(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_conv_options grouped = ane_conv_options_default(), up = grouped;
    grouped.groups = 2;
    up.transposed = true;
    up.stride = 3;
    up.padding = 1;
    up.output_padding = 2;
    ane_value *y = ane_conv_with(graph, "grouped", ane_upsample(graph, x, 2), 4, 3, true, &grouped);
    y = ane_avg_pool_padded(graph, ane_group_norm(graph, "norm", y, 2, 1e-5f), 3, 2, 1);
    y = ane_max_pool_padded(graph, ane_conv_with(graph, "up", y, 2, 3, true, &up), 3, 2, 1);
    y = ane_mul(graph, y, ane_global_max_pool(graph, y));
    y = ane_conv_with(graph, "line", ane_reshape(graph, y, ANE_SHAPE(ANE_BATCH, 2, 25)), 2, 3, true,
                      NULL);
    return ane_linear(graph, "last", ane_flatten(graph, y), 3, true);
}

static void add_other_cases(void) {
    ane_data *grids = random_classes(ANE_SHAPE(3, 4), 3);
    ane_config config = small_config(NULL, 4);
    config.build = other_ops;
    add_case("built-in-code", grids, config);
    config.build = functions;
    add_case("functions", grids, config);
    config.build = sequences;
    add_case("sequences", grids, config);
    ane_data_free(grids);
    ane_data *pictures = random_classes(ANE_SHAPE(2, 4, 4), 3);
    config.build = images;
    add_case("images", pictures, config);
    ane_data_free(pictures);
    ane_data *text = open_text("text.txt",
                               "the quick brown fox jumps over the lazy dog and then the dog runs "
                               "after the fox until both of them are far away");
    add_case("gpt", text, small_config("gpt:layers=1,width=8,heads=2,context=6", 2));
    ane_data_free(text);
}

enum { CASES = 18, RAW_ONNX_CASES = 2 };

// This needs no Python. The two tests after it check the files that it writes.
static void models_of_every_op_are_exported(void **state) {
    (void)state;
    ane_data *digits;
    assert_ok(ane_data_open("sample", ANE_SPLIT_TEST, &digits));
    add_case("mlp", digits, small_config("mlp:32", 32));
    add_case("cnn", digits, small_config("cnn:2,4", 32));
    add_raw_picture_case(digits);
    ane_data_free(digits);
    add_layer_cases();
    add_loss_cases();
    add_table_cases();
    add_other_cases();
}

static void the_program_that_coremltools_loads_gives_our_predictions(void **state) {
    (void)state;
    const char *report = run_cases("run_coreml.py", 2 * (size_t)CASES);
    assert_contains(report,
                    "\"name\": \"cnn\", \"inputs\": \"image:imageType\", \"outputs\": "
                    "\"classLabel classLabel_probs\", \"classes\": \"0 1 2 3 ");
    assert_contains(report,
                    "\"sub real_div cast conv relu max_pool conv relu max_pool reshape "
                    "linear ");
    assert_contains(report,
                    "\"rooms:multiArrayType town:multiArrayType\", \"outputs\": "
                    "\"prediction\"");
    assert_contains(report,
                    "\"bill_mm:multiArrayType bill_mm_2:multiArrayType "
                    "column_3_2nd_island:multiArrayType state_4:multiArrayType seen:");
    assert_contains(report, "\"classes\": \"Ad\\u00e9lie Gentoo\"");
    assert_contains(report, "as a number: 0 for \\\"Biscoe\\\", 1 for \\\"Dream\\\", 2 for");
}

static void onnx_runtime_gives_our_predictions(void **state) {
    (void)state;
    const char *report = run_cases("run_onnx.py", CASES + RAW_ONNX_CASES);
    assert_contains(report, "\"ops\": \"Reshape Gemm Relu Gemm Softmax Identity Identity\"");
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

static ane_value *add_noise(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    return ane_linear(graph, "0", ane_add(graph, x, ane_normal_noise(graph, ANE_SHAPE(5))), 3,
                      true);
}

static void what_cannot_be_exported_is_named_and_writes_nothing(void **state) {
    (void)state;
    static const struct {
        ane_build_fn build;
        const char *message;
    } cases[] = {{centre_on_the_batch, "sums over the rows of a batch"},
                 {add_a_row_for_each, "add of [4, 5] and [4, 5] fits one batch size only"},
                 {add_noise, "the model uses normal_noise"},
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
        const char *package = temp_path("refused.mlpackage");
        assert_fails(ane_model_export_coreml(model, package, ANE_PRECISION_FP32), ANE_E_ARGUMENT,
                     cases[i].message);
        assert_false(ane_path_exists(package));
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

static void a_package_replaces_only_a_package(void **state) {
    (void)state;
    ane_data *data = random_classes(ANE_SHAPE(5), 3);
    ane_config config = small_config("linear:3", 4);
    ane_model *model;
    assert_ok(ane_model_create(data, &config, &model));
    assert_ok(ane_folder_create(temp_path("app/Notes.mlpackage")));
    assert_fails(
        ane_model_export_coreml(model, temp_path("app/Notes.mlpackage"), ANE_PRECISION_FP32),
        ANE_E_ARGUMENT, "is not a Core ML package");
    assert_fails(ane_model_export_coreml(model, temp_path("app/Birds"), ANE_PRECISION_FP32),
                 ANE_E_ARGUMENT, "must end in .mlpackage");
    assert_fails(
        ane_model_export_coreml(model, temp_path("app/no/A.mlpackage"), ANE_PRECISION_FP32),
        ANE_E_IO, "no/A.mlpackage");

    const char *package = temp_path("app/A.mlpackage/"), *stale = temp_path("app/A.mlpackage/old");
    assert_ok(ane_model_export_coreml(model, package, ANE_PRECISION_FP32));
    write_text(stale, "");
    assert_ok(ane_session_write(ane_model_session(model), "0.bias", (float[]){0, 1e5f, 0}, 3));
    assert_fails(ane_model_export_coreml(model, package, ANE_PRECISION_FP16), ANE_E_ARGUMENT,
                 "0.bias holds 100000, which fp16 cannot");
    assert_true(ane_path_exists(stale));
    assert_ok(ane_model_export_coreml(model, package, ANE_PRECISION_FP32));
    assert_false(ane_path_exists(stale));
    assert_string_equal(run_command("ls '%s'", temp_path("app")).out,
                        "A.mlpackage\nNotes.mlpackage\n");
    ane_model_free(model);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_of_every_op_are_exported),
        cmocka_unit_test(onnx_runtime_gives_our_predictions),
        cmocka_unit_test(the_program_that_coremltools_loads_gives_our_predictions),
        cmocka_unit_test(a_package_replaces_only_a_package),
        cmocka_unit_test(what_cannot_be_exported_is_named_and_writes_nothing),
        cmocka_unit_test(a_path_that_cannot_be_written_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
