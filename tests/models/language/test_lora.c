// What a run with adapters trains and stores, and how it keeps track of its base.
#include "ane_train/base/safetensors.h"
#include "datasets/text/json_files.h"
#include "tests/models/language/tiny_models.h"
#include "tests/support/tensors.h"

static void assert_same_bytes(const char *path, const char *other_path) {
    size_t size, other_size;
    char *bytes = read_file(path, &size), *other = read_file(other_path, &other_size);
    assert_int_equal(size, other_size);
    assert_memory_equal(bytes, other, size);
    free(bytes);
    free(other);
}

// Checks that the file has this many tensors, all of which belong to adapters.
static void assert_only_adapters(const char *path, size_t count) {
    ane_tensor_file file;
    assert_ok(ane_tensor_file_open(path, &file));
    for (size_t i = 0; i < file.count; i++) assert_contains(file.tensors[i].name, ".lora_");
    assert_int_equal(file.count, count);
    ane_tensor_file_close(&file);
}

static double loss_on(ane_model *model, const ane_data *data) {
    const ane_score *score;
    assert_ok(ane_model_evaluate(model, data, &score));
    return score->loss;
}

static void only_adapters_learn_and_nothing_compiles_again(void **state) {
    const char *folder = copy_tiny_model("llama");
    ane_data *data = text_for(folder);
    ane_config config = lora_config(folder);
    config.backend = config_for(state).backend;
    ane_trainer *trainer = new_trainer(data, &config);
    ane_session *session = session_of(trainer);
    tensor_list before = read_parameters(session);
    double first_loss = take_steps(trainer, 1)->loss;
    int64_t compiles = ane_session_describe(session)->compiles;
    assert_true(take_steps(trainer, 30)->loss < first_loss - 0.2);
    assert_int_equal(ane_session_describe(session)->compiles, compiles);
    tensor_list after = read_parameters(session);
    for (size_t i = 0; i < after.count; i++) {
        const named_tensor *tensor = &after.tensors[i];
        bool changed = relative_error(tensor->values, before.tensors[i].values, tensor->count) > 0;
        assert_int_equal(changed, strstr(tensor->name, ".lora_") != NULL);
    }
    tensor_list_free(&before);
    tensor_list_free(&after);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void a_run_resumes_to_the_same_bytes(void **state) {
    const char *folder = copy_tiny_model("llama"), *checkpoint = temp_path("half.safetensors");
    ane_data *data = text_for(folder);
    ane_config config = lora_config(folder);
    config.backend = config_for(state).backend;
    ane_trainer *whole = new_trainer(data, &config), *resumed = new_trainer(data, &config);
    take_steps(whole, 4);
    assert_ok(ane_trainer_save(whole, checkpoint));
    take_steps(whole, 4);
    assert_ok(ane_trainer_restore(resumed, checkpoint));
    take_steps(resumed, 4);
    assert_ok(ane_model_save(ane_trainer_model(whole), temp_path("whole.safetensors")));
    assert_ok(ane_model_save(ane_trainer_model(resumed), temp_path("resumed.safetensors")));
    assert_same_bytes(temp_path("whole.safetensors"), temp_path("resumed.safetensors"));
    // Two layers have an A and a B for q_proj and for v_proj. Adam adds two moments to each.
    assert_only_adapters(temp_path("whole.safetensors"), 8);
    assert_only_adapters(checkpoint, 24);
    ane_trainer_free(whole);
    ane_trainer_free(resumed);
    ane_data_free(data);
}

static void a_missing_or_changed_base_is_noticed(void **state) {
    (void)state;
    const char *folder = copy_tiny_model("gpt2"), *saved = temp_path("tuned.safetensors");
    ane_data *data = text_for(folder);
    ane_config config = lora_config(folder), plain = config_on(ANE_BACKEND_CPU);
    ane_trainer *trainer = new_trainer(data, &config);
    take_steps(trainer, 5);
    assert_ok(ane_trainer_save(trainer, saved));
    ane_model *model;
    assert_ok(ane_model_load(saved, &plain, &model));
    assert_same_weights(ane_model_session(model), session_of(trainer));
    assert_contains(ane_model_describe(model)->base, strrchr(folder, '/'));
    ane_model_free(model);
    ane_trainer_free(trainer);

    size_t size;
    char *bytes = read_file(path_in(folder, "model.safetensors"), &size);
    bytes[size - sizeof(float)] ^= 1;
    write_file(path_in(folder, "model.safetensors"), bytes, size);
    free(bytes);
    assert_fails(ane_model_load(saved, &plain, &model), ANE_E_FORMAT, "has changed");
    trainer = new_trainer(data, &config);
    assert_fails(ane_trainer_restore(trainer, saved), ANE_E_FORMAT, "has changed");
    ane_trainer_free(trainer);

    assert_int_equal(rename(folder, temp_path("moved")), 0);
    assert_int_not_equal(ane_model_load(saved, &plain, &model), ANE_OK);
    assert_contains(ane_last_error(), "cannot be opened");
    assert_contains(ane_last_error(), strrchr(folder, '/'));
    ane_data_free(data);
}

static void saved_adapters_are_trained_further_with_their_own_settings(void **state) {
    (void)state;
    const char *folder = copy_tiny_model("llama"), *saved = temp_path("first.safetensors");
    ane_data *data = text_for(folder);
    ane_config config = lora_config(folder);
    config.lora_targets = "down_proj, layers.0.self_attn.k_proj";
    config.lora_alpha = 3;
    ane_trainer *first = new_trainer(data, &config), *refused;
    take_steps(first, 5);
    assert_ok(ane_model_save(ane_trainer_model(first), saved));
    assert_only_adapters(saved, 6);

    config = lora_config(saved);
    config.lora_rank = 4;
    assert_fails(ane_trainer_create(data, &config, &refused), ANE_E_ARGUMENT, "rank 2 and alpha 3");
    config.lora_rank = 0;
    ane_trainer *second = new_trainer(data, &config);
    assert_same_weights(session_of(second), session_of(first));
    assert_ok(ane_model_export_adapter(ane_trainer_model(second), temp_path("adapter")));
    cJSON *json;
    assert_ok(ane_json_read_in(temp_path("adapter"), "adapter_config.json", &json));
    assert_near(cJSON_GetNumberValue(ane_json_member(json, "r")), 2, 0);
    assert_near(cJSON_GetNumberValue(ane_json_member(json, "lora_alpha")), 3, 0);
    assert_int_equal(cJSON_GetArraySize(ane_json_member(json, "target_modules")), 3);
    assert_contains(ane_json_text(json, "base_model_name_or_path"), strrchr(folder, '/'));
    cJSON_Delete(json);
    assert_fails(ane_model_export_merged(ane_trainer_model(second), folder), ANE_E_ARGUMENT,
                 "holds the base");
    ane_trainer_free(first);
    ane_trainer_free(second);
    ane_data_free(data);
}

static void wrong_settings_are_named(void **state) {
    (void)state;
    const char *folder = copy_tiny_model("llama");
    ane_data *data = text_for(folder);
    ane_config config = lora_config(folder);
    ane_model *model;
    config.lora_targets = "q_proj,proj";
    assert_fails(ane_model_create(data, &config, &model), ANE_E_ARGUMENT, "called \"proj\"");
    config.lora_rank = -1;
    assert_fails(ane_model_create(data, &config, &model), ANE_E_ARGUMENT, "rank");
    config.lora_rank = 0;
    assert_fails(ane_model_create(data, &config, &model), ANE_E_ARGUMENT, "need a lora_rank");
    ane_data_free(data);
}

// With more classes than its base has, the last layer is new. It is trained and stored in whole.
static void any_model_takes_adapters_and_a_new_last_layer(void **state) {
    (void)state;
    const char *base = temp_path("mlp.safetensors"), *saved = temp_path("mlp-tuned.safetensors");
    ane_data *three = toy_data(64, 6, 3), *five = toy_data(64, 6, 5);
    ane_config config = config_on(ANE_BACKEND_CPU), plain = config;
    config.model = "mlp:16";
    config.batch = 16;
    ane_model *model;
    assert_ok(ane_model_create(three, &config, &model));
    assert_ok(ane_model_save(model, base));
    ane_model_free(model);

    config = lora_config(base);
    config.batch = 16;
    config.lora_targets = "0";
    ane_trainer *trainer = new_trainer(five, &config);
    ane_model *tuned = ane_trainer_model(trainer);
    assert_int_equal(ane_model_describe(tuned)->trainable_parameters, 2 * (6 + 16) + 5 * 17);
    double before = loss_on(tuned, five);
    take_steps(trainer, 60);
    double after = loss_on(tuned, five);
    assert_true(after < 0.7 * before);
    assert_ok(ane_model_save(tuned, saved));
    assert_ok(ane_model_export_merged(tuned, temp_path("mlp-merged")));
    const char *copies[] = {saved, temp_path("mlp-merged")};
    for (int i = 0; i < 2; i++) {
        assert_ok(ane_model_load(copies[i], &plain, &model));
        assert_int_equal(ane_model_describe(model)->lora_rank, i ? 0 : 2);
        assert_near(loss_on(model, five), after, 1e-5);
        ane_model_free(model);
    }
    ane_trainer_free(trainer);
    ane_data_free(three);
    ane_data_free(five);
}

static ane_value *one_layer(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    return ane_linear(graph, "fc", x, 1, false);
}

static void a_graph_of_ones_own_computes_the_formula(void **state) {
    (void)state;
    ane_graph *graph = new_graph(1);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 2));
    ane_output(graph, "y", ane_lora(graph, 2, 6, NULL, one_layer, NULL, x));
    ane_session *session = new_session(graph, ANE_BACKEND_CPU);
    assert_false(tensor_named(session, "fc.weight")->trainable);
    assert_ok(ane_session_write(session, "x", (float[]){1, 2}, 2));
    assert_ok(ane_session_write(session, "fc.weight", (float[]){100, 200}, 2));
    assert_ok(ane_session_write(session, "fc.lora_A.weight", (float[]){1, 2, 3, 4}, 4));
    assert_ok(ane_session_write(session, "fc.lora_B.weight", (float[]){1, -1}, 2));
    float y;
    assert_ok(ane_session_forward(session, NULL));
    assert_ok(ane_session_read(session, "y", &y, 1));
    assert_near(y, 500 + 6.0 / 2 * (5 - 11), 0);
    ane_session_free(session);
    ane_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(only_adapters_learn_and_nothing_compiles_again),
        ON_BOTH_BACKENDS(a_run_resumes_to_the_same_bytes),
        cmocka_unit_test(a_missing_or_changed_base_is_noticed),
        cmocka_unit_test(saved_adapters_are_trained_further_with_their_own_settings),
        cmocka_unit_test(wrong_settings_are_named),
        cmocka_unit_test(any_model_takes_adapters_and_a_new_last_layer),
        cmocka_unit_test(a_graph_of_ones_own_computes_the_formula),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
