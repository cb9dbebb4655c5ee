// The jobs whose allocations are made to fail. Between them they make most of the public calls.
#include "ane_train/base/error.h"
#include "ane_train/base/file.h"
#include "tests/memory/failures.h"
#include "tests/models/language/tiny_models.h"
#include "tests/support/photos.h"

static ane_status read_data(job *work) {
    ANE_TRY(ane_data_open(work->source, ANE_SPLIT_TRAIN, &work->data));
    ane_data_options options = ane_data_options_default();
    options.schema = ane_data_describe(work->data)->schema;
    ANE_TRY(ane_data_open_with(work->source, &options, &work->held_out));
    work->result = (double)ane_data_describe(work->held_out)->fingerprint;
    return ANE_OK;
}

static ane_status train(job *work) {
    const ane_step *step;
    ANE_TRY(ane_data_open(work->source, ANE_SPLIT_TRAIN, &work->data));
    ANE_TRY(ane_trainer_create(work->data, &work->config, &work->trainer));
    ANE_TRY(ane_trainer_step(work->trainer, &step));
    ANE_TRY(ane_trainer_step(work->trainer, &step));
    work->result = step->loss;
    return ANE_OK;
}

static ane_status fit_save_and_use(job *work) {
    const ane_score *score;
    ANE_TRY(ane_data_open(work->source, ANE_SPLIT_TRAIN, &work->data));
    ANE_TRY(ane_data_split(work->data, 0.3, 0, &work->held_out));
    ANE_TRY(ane_trainer_create(work->data, &work->config, &work->trainer));
    ANE_TRY(ane_trainer_fit(work->trainer, work->held_out, NULL, NULL));
    ANE_TRY(ane_trainer_save(work->trainer, work->saved));
    ANE_TRY(ane_trainer_restore(work->trainer, work->saved));
    ANE_TRY(ane_model_load(work->saved, &work->config, &work->model));
    ANE_TRY(ane_model_evaluate(work->model, work->held_out, &score));
    work->result = score->loss;
    return ane_model_export_onnx(work->model, work->saved);
}

// Starts from a model with one class fewer, and then measures and exports the result.
static ane_status fine_tune(job *work) {
    ANE_TRY(ane_data_open(work->source, ANE_SPLIT_TRAIN, &work->data));
    ANE_TRY(ane_model_create(work->data, &work->config, &work->model));
    ANE_TRY(ane_model_save(work->model, work->saved));
    ANE_TRY(ane_data_from_labels((const float[9]){1, 2, 3}, (const int32_t[]){0, 1, 2}, 3,
                                 ANE_SHAPE(3), 3, &work->held_out));
    ANE_TRY(ane_trainer_create(work->held_out, &work->config, &work->trainer));
    ane_model *tuned = ane_trainer_model(work->trainer);
    ANE_TRY(ane_model_load_weights(tuned, work->saved));
    ANE_TRY(ane_metrics_create(tuned, work->held_out, &work->metrics));
    work->result = ane_metrics_describe(work->metrics)->balanced_accuracy;
    return ane_model_export_onnx_raw(work->model, work->saved);
}

static ane_status write_more(job *work) {
    const char *text;
    ANE_TRY(train(work));
    ANE_TRY(ane_model_sample(ane_trainer_model(work->trainer), "a", 1, 1, 0, &text));
    work->result += *text;
    return ANE_OK;
}

static ane_status run_mil(job *work) {
    float values[64] = {-1, 2};
    const ane_mil_report *report;
    const char *converted;
    ANE_TRY(ane_mil_create(work->source, &work->mil));
    ANE_TRY(ane_mil_check(work->mil, &report));
    ANE_TRY(ane_mil_convert(work->mil, "1.0", &converted));
    ANE_TRY(ane_mil_compile(work->mil, &work->config, &work->program));
    ANE_TRY(ane_mil_request_create(work->program, &work->request));
    ANE_TRY(ane_mil_request_write(work->request, "x", values, 64));
    ANE_TRY(ane_mil_request_submit(work->request));
    ANE_TRY(ane_mil_request_wait(work->request));
    ANE_TRY(ane_mil_request_read(work->request, "y", values, 64));
    work->result = values[0] + values[1] + (double)report->errors;
    return ANE_OK;
}

static ane_status plan(job *work) {
    ANE_TRY(ane_data_open(work->source, ANE_SPLIT_TRAIN, &work->data));
    ANE_TRY(ane_plan_create(work->data, &work->config, &work->plan));
    work->result = ane_plan_estimate(work->plan, 0)->seconds +
                   (double)strlen(ane_plan_describe(work->plan)->advice);
    return ANE_OK;
}

static ane_status compare(job *work) {
    const ane_comparison_info *info;
    ANE_TRY(ane_data_open(work->source, ANE_SPLIT_TRAIN, &work->data));
    ANE_TRY(ane_model_create(work->data, &work->config, &work->model));
    ane_config on_cpu = work->config;
    on_cpu.backend = ANE_BACKEND_CPU;
    ANE_TRY(ane_model_create(work->data, &on_cpu, &work->reference));
    ane_session *sessions[] = {ane_model_session(work->model), ane_model_session(work->reference)};
    for (int i = 0; i < 2; i++) {
        ANE_TRY(ane_session_write(sessions[i], "x", (const float[3]){1, 0, 1}, 3));
        ANE_TRY(ane_session_write_indices(sessions[i], "y", (const int32_t[]){1}, 1));
    }
    ANE_TRY(ane_comparison_create(sessions[0], sessions[1], &work->comparison));
    ANE_TRY(ane_comparison_run(work->comparison, 8, &info));
    work->result = info->loss + info->worst_gradient_error;
    return ANE_OK;
}

static ane_status train_with_groups(job *work) {
    const ane_step *step;
    ANE_TRY(ane_data_open(work->source, ANE_SPLIT_TRAIN, &work->data));
    ANE_TRY(ane_trainer_create(work->data, &work->config, &work->trainer));
    ane_optimizer *optimizer = ane_trainer_optimizer(work->trainer);
    ANE_TRY(ane_optimizer_set_group(optimizer, "*.bias", 0.5f, ANE_AUTO));
    ANE_TRY(ane_trainer_step(work->trainer, NULL));
    ANE_TRY(ane_optimizer_use_average(optimizer, true));
    ANE_TRY(ane_trainer_save(work->trainer, work->saved));
    ANE_TRY(ane_trainer_restore(work->trainer, work->saved));
    ANE_TRY(ane_trainer_step(work->trainer, &step));
    work->result = step->loss;
    return ANE_OK;
}

static ane_value *scaled_layer(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    x = ane_mul(graph, x, ane_constant_tensor(graph, ANE_SHAPE(1), (float[]){3}));
    return ane_linear(graph, "out", ane_name(graph, "scaled", x), 2, true);
}

static ane_status store_with_graph(job *work) {
    const ane_score *score;
    ANE_TRY(ane_data_open(work->source, ANE_SPLIT_TRAIN, &work->data));
    ANE_TRY(ane_model_create(work->data, &work->config, &work->reference));
    ANE_TRY(ane_model_save(work->reference, work->saved));
    work->config.build = NULL;
    ANE_TRY(ane_model_load(work->saved, &work->config, &work->model));
    ANE_TRY(ane_model_evaluate(work->model, work->data, &score));
    work->result = score->loss;
    return ANE_OK;
}

// Makes the result a checksum of all that was exported, so that a part left out is noticed.
static ane_status sum_file(void *context, const char *name, bool is_folder) {
    job *work = context;
    const char *folder = work->saved;
    char path[1024];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (is_folder) {
        work->saved = path;
        ane_status status = ane_folder_visit(path, sum_file, work);
        work->saved = folder;
        return status;
    }
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    for (int byte; (byte = getc(file)) != EOF;) work->result += byte;
    assert_int_equal(fclose(file), 0);
    return ANE_OK;
}

static ane_status export_coreml(job *work) {
    ANE_TRY(ane_model_export_coreml(work->given, work->saved, ANE_PRECISION_FP16));
    return ane_folder_visit(work->saved, sum_file, work);
}

static ane_status export_adapters(job *work) {
    ANE_TRY(ane_model_export_adapter(work->given, work->saved));
    ANE_TRY(ane_model_export_merged(work->given, work->saved));
    return ane_folder_visit(work->saved, sum_file, work);
}

// Reads the data with the schema of the config's `init`, and trains on it for a step.
static ane_status tune_pretrained(job *work) {
    int rank;
    const ane_step *step;
    ANE_TRY(ane_model_inspect(work->config.init, &work->spec, &work->schema, &rank));
    ane_data_options options = ane_data_options_default();
    options.schema = work->schema;
    options.extend_schema = true;
    options.threads = 1;
    ANE_TRY(ane_data_open_with(work->source, &options, &work->data));
    ANE_TRY(ane_trainer_create(work->data, &work->config, &work->trainer));
    ANE_TRY(ane_trainer_step(work->trainer, &step));
    work->result = step->loss;
    return ane_model_save(ane_trainer_model(work->trainer), work->saved);
}

static ane_status sample_tokens(job *work) {
    const char *text;
    ane_sample_options options = ane_sample_options_default();
    options.length = 3;
    options.top_k = 5;
    options.top_p = 0.9f;
    options.ignore_end = true;
    ANE_TRY(ane_model_load(work->source, &work->config, &work->model));
    ANE_TRY(ane_model_sample_with(work->model, "the cat", &options, &text));
    while (*text) work->result += *text++;
    return ANE_OK;
}

static const char *file_of(const char *name, const char *text) {
    write_text(temp_path(name), text);
    return temp_path(name);
}

static const char *table(void) {
    return file_of("table.csv",
                   "size,colour,kind\n1.5,red,a\n2,blue,b\n3,red,a\n4,blue,b\n5,red,a\n6,blue,b\n");
}

static const char *pictures(void) {
    assert_int_equal(
        run_command("mkdir -p '%s' '%s'", temp_path("pictures/a"), temp_path("pictures/b")).status,
        0);
    file_of("pictures/a/1.pgm", "P5 4 4 255\nabcdefghijklmnop");
    file_of("pictures/b/1.pgm", "P5 2 2 255\n0z0z");
    return temp_path("pictures");
}

static job small_job(ane_backend backend, const char *source, const char *model) {
    job work = {config_on(backend), source, .result = 0};
    work.config.model = model;
    work.config.batch = 4;
    work.config.epochs = 1;
    return work;
}

static void reading_data(void **state) {
    (void)state;
    const char idx[] = "\0\0\10\3\0\0\0\2\0\0\0\1\0\0\0\2abcd", labels[] = "\0\0\10\1\0\0\0\2\0\1";
    assert_int_equal(run_command("mkdir '%s'", temp_path("idx")).status, 0);
    write_file(temp_path("idx/train-images-idx3-ubyte"), idx, sizeof idx - 1);
    write_file(temp_path("idx/train-labels-idx1-ubyte"), labels, sizeof labels - 1);
    assert_ok(ane_array_save(temp_path("x.npy"), (const float[]){1, 2, 3, 4}, ANE_SHAPE(2, 2)));
    assert_ok(ane_array_save(temp_path("y.npy"), (const float[]){0, 1}, ANE_SHAPE(2)));
    const char *sources[] = {table(), pictures(), temp_path("idx"), temp_path("x.npy")};
    for (int i = 0; i < 4; i++) sweep(read_data, (job){.source = sources[i]});
}

static void training_saving_and_using(void **state) {
    (void)state;
    job work = small_job(ANE_BACKEND_CPU, table(), "linear:3,batchnorm,relu,dropout,linear");
    work.config.patience = 1;
    work.config.accumulate = 2;
    sweep(fit_save_and_use, work);
    work = small_job(ANE_BACKEND_CPU, table(), "mlp:3");
    work.config.class_weights = ANE_CLASS_WEIGHTS_BALANCED;
    sweep(fine_tune, work);
    sweep(train, small_job(ANE_BACKEND_CPU, pictures(), "cnn:2"));
    const char *text = file_of("text.txt", "abcabcabcabcabcabcabcabcabc");
    sweep(write_more, small_job(ANE_BACKEND_CPU, text, "gpt:1:1:4:context=2"));
}

static void training_on_the_simulator(void **state) {
    (void)state;
    sweep(train, small_job(ANE_BACKEND_SIM, pictures(), "cnn:2"));
    job work = small_job(ANE_BACKEND_SIM, table(), "mlp:3");
    work.config.weights = ANE_WEIGHTS_BAKED;
    sweep(train, work);
}

static void planning_and_comparing(void **state) {
    (void)state;
    sweep_call_stacks(plan, small_job(ANE_BACKEND_SIM, table(), "mlp:3"));
    sweep_call_stacks(compare, small_job(ANE_BACKEND_SIM, table(), "linear"));
}

static void muon_with_groups_and_an_average(void **state) {
    (void)state;
    job work = small_job(ANE_BACKEND_CPU, table(), "mlp:3");
    work.config.optimizer = ANE_MUON;
    work.config.average_decay = 0.9f;
    sweep_call_stacks(train_with_groups, work);
}

static void a_model_stored_with_its_graph(void **state) {
    (void)state;
    job work = small_job(ANE_BACKEND_CPU, table(), NULL);
    work.config.build = scaled_layer;
    sweep_call_stacks(store_with_graph, work);
}

static void exporting_to_core_ml(void **state) {
    (void)state;
    job jobs[] = {small_job(ANE_BACKEND_CPU, table(), "mlp:3"),
                  small_job(ANE_BACKEND_CPU, pictures(), "cnn:2")};
    for (int i = 0; i < 2; i++) {
        ane_data *data;
        assert_ok(ane_data_open(jobs[i].source, ANE_SPLIT_TRAIN, &data));
        assert_ok(ane_model_create(data, &jobs[i].config, &jobs[i].given));
        jobs[i].saved = temp_path("model.mlpackage");
        sweep_call_stacks(export_coreml, jobs[i]);
        ane_model_free(jobs[i].given);
        ane_data_free(data);
    }
}

static void adapters_on_a_pretrained_model(void **state) {
    (void)state;
    const char *pairs = file_of("pairs.jsonl", "{\"prompt\": \"the\", \"completion\": \" cat\"}\n");
    job work = {lora_config(copy_tiny_model("llama")), pairs, .saved = temp_path("tuned")};
    work.config.batch = 1;
    work.config.window = 4;
    work.config.threads = 1;
    sweep_call_stacks(tune_pretrained, work);

    job use = {config_on(ANE_BACKEND_CPU), work.saved, .saved = temp_path("exported")};
    use.config.batch = use.config.threads = 1;
    sweep_call_stacks(sample_tokens, use);
    assert_ok(ane_model_load(use.source, &use.config, &use.given));
    sweep_call_stacks(export_adapters, use);
    ane_model_free(use.given);
}

static void a_new_classifier_on_a_pretrained_model(void **state) {
    (void)state;
    if (!is_thorough_run()) skip();
    job work = small_job(ANE_BACKEND_CPU, pictures(), NULL);
    work.config.init = make_tiny_resnet("resnet");
    work.config.freeze = "backbone";
    sweep_call_stacks(tune_pretrained, work);
}

static void running_mil(void **state) {
    (void)state;
    const char *text =
        "program(1.3) [buildInfo = dict<string, string>({{\"coremlc-version\", \"3505.4.1\"}})] {"
        " func main<ios18>(tensor<fp16, [1, 1, 1, 64]> x) {"
        " tensor<fp16, [1, 1, 1, 64]> y = relu(x = x)[name = string(\"y\")]; } -> (y); }";
    sweep(run_mil, small_job(ANE_BACKEND_SIM, text, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reading_data),
        cmocka_unit_test(training_saving_and_using),
        cmocka_unit_test(training_on_the_simulator),
        cmocka_unit_test(planning_and_comparing),
        cmocka_unit_test(muon_with_groups_and_an_average),
        cmocka_unit_test(a_model_stored_with_its_graph),
        cmocka_unit_test(exporting_to_core_ml),
        cmocka_unit_test(adapters_on_a_pretrained_model),
        cmocka_unit_test(a_new_classifier_on_a_pretrained_model),
        cmocka_unit_test(running_mil),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
