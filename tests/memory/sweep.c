// Fails each allocation of a job in turn. The job must end in ANE_E_MEMORY, or do without and give
// the same result. Under AddressSanitizer, any leak fails the program when it ends.
#include <cjson/cJSON.h>
#include <errno.h>
#include <stdatomic.h>

#include "ane_train/base/error.h"
#include "tests/support/sessions.h"

static atomic_long countdown;  // The allocation that takes it to 0 fails.

static bool fails_now(void) {
    if (atomic_load(&countdown) <= 0 || atomic_fetch_sub(&countdown, 1) != 1) return false;
    errno = ENOMEM;
    return true;
}

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
int __real_posix_memalign(void **out, size_t alignment, size_t size);

void *__wrap_malloc(size_t size) {
    return fails_now() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails_now() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return fails_now() ? NULL : __real_realloc(memory, size);
}

int __wrap_posix_memalign(void **out, size_t alignment, size_t size) {
    return fails_now() ? ENOMEM : __real_posix_memalign(out, alignment, size);
}

// This holds whatever a job makes. All of it is freed after each try.
typedef struct {
    ane_config config;
    const char *source, *saved;
    ane_data *data, *held_out;
    ane_trainer *trainer;
    ane_model *model;
    ane_metrics *metrics;
    ane_mil *mil;
    ane_mil_program *program;
    ane_mil_request *request;
    double result;
} job;

static ane_status try_once(ane_status (*run)(job *), job *work, long failing, bool *reached) {
    job copy = *work;
    countdown = failing;
    ane_status status = run(&copy);
    ane_mil_request_free(copy.request);
    ane_mil_program_free(copy.program);
    ane_mil_free(copy.mil);
    ane_metrics_free(copy.metrics);
    ane_model_free(copy.model);
    ane_trainer_free(copy.trainer);
    ane_data_free(copy.held_out);
    ane_data_free(copy.data);
    *reached = atomic_exchange(&countdown, 0) == 0;
    work->result = copy.result;
    return status;
}

static void sweep(ane_status (*run)(job *), job work) {
    bool reached;
    work.saved = temp_path("saved");
    assert_ok(try_once(run, &work, 0, &reached));
    double expected = work.result;
    long failing = 0, refused = 0;
    do {
        work.result = 0;
        ane_status status = try_once(run, &work, ++failing, &reached);
        bool sound = status ? status == ANE_E_MEMORY && strstr(ane_last_error(), "memory")
                            : work.result == expected;
        if (!sound)
            fail_msg("allocation %ld: status %d, result %g, not %g: %s", failing, status,
                     work.result, expected, ane_last_error());
        refused += status != ANE_OK;
    } while (reached);
    assert_true(refused > failing / 2);
}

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

static void running_mil(void **state) {
    (void)state;
    const char *text =
        "program(1.3) [buildInfo = dict<string, string>({{\"coremlc-version\", \"3505.4.1\"}})] {"
        " func main<ios18>(tensor<fp16, [1, 1, 1, 64]> x) {"
        " tensor<fp16, [1, 1, 1, 64]> y = relu(x = x)[name = string(\"y\")]; } -> (y); }";
    sweep(run_mil, small_job(ANE_BACKEND_SIM, text, NULL));
}

int main(void) {
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, free});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reading_data),
        cmocka_unit_test(training_saving_and_using),
        cmocka_unit_test(training_on_the_simulator),
        cmocka_unit_test(running_mil),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
