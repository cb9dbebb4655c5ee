// Pretrained models against what transformers and PEFT computed, which compare.py records. That
// script also runs this program on real models, with a model's folder, its reference, and a folder
// in which to leave the adapter, the merged model and the tuned text.
#include "ane_train/base/safetensors.h"
#include "tests/models/language/tiny_models.h"
#include "tests/support/tensors.h"

enum { RANK = 8, WINDOW = 24, STEPS = 20, LAST_POSITIONS = 4 };
static const float RATE = 2e-3f;
static const char PEFT_PREFIX[] = "base_model.model.";

typedef struct {
    const char *tiny_name;  // This is NULL for a model that the command line names.
    const char *folder, *reference, *results;
} subject;

// Reads the tensors whose names start with `prefix`, and names them by the rest.
static tensor_list read_tensors(const ane_tensor_file *file, const char *prefix) {
    tensor_list list = {0};
    for (size_t i = 0; i < file->count; i++) {
        const ane_file_tensor *tensor = &file->tensors[i];
        if (strncmp(tensor->name, prefix, strlen(prefix)) != 0) continue;
        float *values = tensor_list_add(&list, tensor->name + strlen(prefix), tensor->count);
        assert_ok(ane_tensor_file_read(file, tensor, values));
    }
    assert_true(list.count > 0);
    return list;
}

static ane_model *open_model(const char *source, int lora_rank) {
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.batch = 1;
    config.window = WINDOW;
    config.lora_rank = lora_rank;
    ane_model *model;
    assert_ok(ane_model_load(source, &config, &model));
    return model;
}

static void feed_row(ane_model *model, const ane_tensor_file *reference, size_t step) {
    int32_t row[WINDOW + 1];
    memcpy(row, ane_tensor_file_find(reference, "rows")->data + step * sizeof row, sizeof row);
    assert_ok(ane_session_write_indices(ane_model_session(model), "x", row, WINDOW));
    assert_ok(ane_session_write_indices(ane_model_session(model), "y", row + 1, WINDOW));
}

// Gives the logits at the last positions of the reference's first row, as the tensor "logits".
static tensor_list last_logits(ane_model *model, const ane_tensor_file *reference) {
    size_t width = (size_t)ane_model_describe(model)->outputs;
    float *all = calloc(WINDOW * width, sizeof *all);
    assert_non_null(all);
    feed_row(model, reference, 0);
    assert_ok(ane_session_forward(ane_model_session(model), NULL));
    assert_ok(ane_session_read(ane_model_session(model), "output", all, WINDOW * width));
    tensor_list list = {0};
    memcpy(tensor_list_add(&list, "logits", LAST_POSITIONS * width),
           all + (WINDOW - LAST_POSITIONS) * width, LAST_POSITIONS * width * sizeof *all);
    free(all);
    return list;
}

static const char *continue_prompt(ane_model *model, const ane_tensor_file *reference) {
    return greedy_text(model, ane_tensor_file_metadata(reference, "prompt"),
                       (int)strtol(ane_tensor_file_metadata(reference, "length"), NULL, 10));
}

static void check_untuned(const char *folder, const ane_tensor_file *reference) {
    ane_model *model = open_model(folder, 0);
    tensor_list ours = last_logits(model, reference), theirs = read_tensors(reference, "last_");
    print_message("the logits differ by %.2g of their norm\n", overall_error(&ours, &theirs));
    assert_tensors_close(&ours, &theirs, 1e-4, "transformers");
    assert_string_equal(continue_prompt(model, reference),
                        ane_tensor_file_metadata(reference, "greedy"));
    tensor_list_free(&ours);
    tensor_list_free(&theirs);
    ane_model_free(model);
}

static void write_adapters(ane_model *model, const ane_tensor_file *reference, const char *prefix) {
    tensor_list adapters = read_tensors(reference, prefix);
    size_t count = 0;
    for (size_t i = 0; i < adapters.count; i++) {
        const named_tensor *tensor = &adapters.tensors[i];
        assert_ok(ane_session_write(ane_model_session(model), tensor->name + strlen(PEFT_PREFIX),
                                    tensor->values, tensor->count));
        count += tensor->count;
    }
    tensor_list_free(&adapters);
    assert_int_equal(ane_model_describe(model)->trainable_parameters, count);
}

static void follow_pefts_steps(ane_model *model, const ane_tensor_file *reference) {
    ane_session *session = ane_model_session(model);
    write_adapters(model, reference, "start/");
    float losses[STEPS];
    assert_ok(ane_tensor_file_read(reference, ane_tensor_file_find(reference, "losses"), losses));
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.lr = RATE;
    ane_optimizer *optimizer;
    assert_ok(ane_optimizer_create(session, &config, &optimizer));
    double worst = 0;
    for (size_t i = 0; i < STEPS; i++) {
        const ane_step *step;
        feed_row(model, reference, i);
        assert_ok(ane_optimizer_step(optimizer, &step));
        assert_near(step->loss / losses[i], 1, 2e-3);
        worst = fmax(worst, fabs(step->loss / losses[i] - 1.0));
    }
    print_message("the losses differ by at most %.2g of their size\n", worst);
    ane_optimizer_free(optimizer);
}

// Adam magnifies the rounding of small gradients, so two runs drift apart. This and the later
// checks therefore use the adapters with which PEFT ended.
static void check_gradients(ane_model *model, const ane_tensor_file *reference) {
    write_adapters(model, reference, "end/");
    feed_row(model, reference, 0);
    assert_ok(ane_session_backward(ane_model_session(model), NULL));
    tensor_list ours = read_gradients(ane_model_session(model));
    tensor_list theirs = read_tensors(reference, "gradient/");
    print_message("a gradient differs by at most %.2g\n", worst_tensor_error(&ours, &theirs).error);
    assert_tensors_close(&ours, &theirs, 1e-3, "PEFT's gradients");
    tensor_list_free(&ours);
    tensor_list_free(&theirs);
}

static void check_adapter(ane_model *model, const ane_tensor_file *reference, const char *results) {
    assert_ok(ane_model_export_adapter(model, path_in(results, "adapter")));
    ane_tensor_file file;
    assert_ok(ane_tensor_file_open(path_in(results, "adapter/adapter_model.safetensors"), &file));
    tensor_list ours = read_tensors(&file, ""), theirs = read_tensors(reference, "end/");
    assert_tensors_close(&ours, &theirs, 0, "PEFT's adapter");
    tensor_list_free(&ours);
    tensor_list_free(&theirs);
    ane_tensor_file_close(&file);
}

static void a_model_computes_and_learns_as_in_python(void **state) {
    subject given = *(const subject *)*state;
    if (given.tiny_name) given.folder = given.results = copy_tiny_model(given.tiny_name);
    ane_tensor_file reference;
    assert_ok(ane_tensor_file_open(given.reference, &reference));
    check_untuned(given.folder, &reference);

    ane_model *model = open_model(given.folder, RANK);
    follow_pefts_steps(model, &reference);
    check_gradients(model, &reference);
    check_adapter(model, &reference, given.results);
    write_text(path_in(given.results, "tuned.txt"), continue_prompt(model, &reference));
    tensor_list adapted = last_logits(model, &reference);
    assert_ok(ane_model_export_merged(model, path_in(given.results, "merged")));
    ane_model_free(model);

    model = open_model(path_in(given.results, "merged"), 0);
    tensor_list merged = last_logits(model, &reference);
    assert_tensors_close(&merged, &adapted, 1e-4, "the merged model");
    char *tuned = read_file(path_in(given.results, "tuned.txt"), NULL);
    assert_string_equal(continue_prompt(model, &reference), tuned);
    free(tuned);
    tensor_list_free(&merged);
    tensor_list_free(&adapted);
    ane_model_free(model);
    ane_tensor_file_close(&reference);
}

int main(int argc, char **argv) {
    if (argc == 4) {
        subject named = {NULL, argv[1], argv[2], argv[3]};
        const struct CMUnitTest test[] = {
            cmocka_unit_test_prestate(a_model_computes_and_learns_as_in_python, &named)};
        return cmocka_run_group_tests(test, NULL, NULL);
    }
    subject tiny[] = {{"gpt2", .reference = TINY_MODELS "/gpt2.safetensors"},
                      {"llama", .reference = TINY_MODELS "/llama.safetensors"},
                      {"sharded", .reference = TINY_MODELS "/sharded.safetensors"}};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_model_computes_and_learns_as_in_python, &tiny[0]),
        cmocka_unit_test_prestate(a_model_computes_and_learns_as_in_python, &tiny[1]),
        cmocka_unit_test_prestate(a_model_computes_and_learns_as_in_python, &tiny[2]),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
