// Pretrained folders that are damaged, or that ask for what we do not implement.
#include "datasets/text/json_files.h"
#include "models/import/hub.h"
#include "tests/models/language/tiny_models.h"

static ane_status try_to_open(const char *folder) {
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.window = 8;
    ane_model *model;
    ane_status status = ane_model_load(folder, &config, &model);
    ane_model_free(model);
    return status;
}

// Sets a member of the folder's config.json. The text of the value has ' for ".
static void change_config(const char *folder, const char *key, const char *value) {
    cJSON *config;
    assert_ok(ane_json_read_in(folder, "config.json", &config));
    cJSON_DeleteItemFromObject(config, key);
    cJSON_AddRawToObject(config, key, value);
    char *text = cJSON_Print(config);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    write_text(path_in(folder, "config.json"), text);
    cJSON_free(text);
    cJSON_Delete(config);
}

static void a_setting_that_we_lack_or_that_misfits_is_named(void **state) {
    (void)state;
    static const struct {
        const char *model, *key, *value, *message;
    } cases[] = {
        {"llama", "model_type", "'mistral'", "mistral"},
        {"llama", "architectures", "['LlamaForSequenceClassification']", "SequenceClassification"},
        {"llama", "hidden_act", "'gelu'", "hidden_act"},
        {"llama", "sliding_window", "64", "sliding_window"},
        {"llama", "quantization_config", "{'bits': 4}", "quantization_config"},
        {"llama", "rope_scaling", "{'type': 'yarn', 'factor': 2}", "yarn"},
        {"llama", "rope_scaling", "{'rope_type': 'llama3', 'factor': 2}", "low_freq_factor"},
        {"llama", "hidden_size", "'16'", "hidden_size must be a positive whole number"},
        {"llama", "rms_norm_eps", "-1", "rms_norm_eps must be a positive number"},
        {"llama", "num_key_value_heads", "3", "3 heads of keys do not divide"},
        {"llama", "num_hidden_layers", "100000", "256 layers"},
        {"llama", "num_hidden_layers", "3", "model.layers.2.input_layernorm.weight, but it is"},
        {"llama", "num_hidden_layers", "1", "no place for the tensor model.layers.1."},
        {"llama", "intermediate_size", "1000000", "[28, 16], but config.json calls for [1000000"},
        {"llama", "tie_word_embeddings", "false", "lm_head.weight, but it is missing"},
        {"sharded", "tie_word_embeddings", "true", "lm_head.weight differs"},
        {"sharded", "attention_bias", "false", "no place for the tensor"},
        {"gpt2", "activation_function", "'relu'", "activation_function"},
        {"gpt2", "scale_attn_by_inverse_layer_idx", "true", "scale_attn_by_inverse_layer_idx"},
        {"gpt2", "add_cross_attention", "true", "add_cross_attention"},
        {"gpt2", "n_positions", "64", "wpe.weight is [128, 12]"},
        {"gpt2", "vocab_size", "100", "100"},
    };
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        const char *folder = copy_tiny_model(cases[i].model);
        change_config(folder, cases[i].key, cases[i].value);
        assert_int_not_equal(try_to_open(folder), ANE_OK);
        assert_contains(ane_last_error(), cases[i].message);
        assert_contains(ane_last_error(), folder);
    }
}

static void a_damaged_file_is_named(void **state) {
    (void)state;
    static const struct {
        const char *model, *damage, *message;
    } cases[] = {
        {"llama", "rm config.json", "no config.json"},
        {"llama", "echo '{\"model_type\":' > config.json", "config.json: not JSON"},
        {"llama", "rm tokenizer.json", "tokenizer.json"},
        {"llama", "echo '{}' > tokenizer.json", "tokenizer.json"},
        {"llama", "mv model.safetensors pytorch_model.bin", "model.safetensors"},
        {"llama", ": > model.safetensors", "model.safetensors"},
        {"llama", "head -c 9000 model.safetensors > a; mv a model.safetensors",
         "model.safetensors"},
        {"sharded", "rm model-00002*", "model-00002"},
        {"sharded", "cp model-00001* model-00002*", "is missing"},
    };
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        const char *folder = copy_tiny_model(cases[i].model);
        assert_int_equal(run_command("cd '%s' && %s", folder, cases[i].damage).status, 0);
        assert_int_not_equal(try_to_open(folder), ANE_OK);
        assert_contains(ane_last_error(), cases[i].message);
        assert_contains(ane_last_error(), folder);
    }
}

static void a_weight_that_is_not_finite_is_refused(void **state) {
    (void)state;
    const char *folder = copy_tiny_model("gpt2");
    size_t size;
    char *bytes = read_file(path_in(folder, ANE_HUB_WEIGHTS), &size);
    memcpy(bytes + size - sizeof(float), &(float){NAN}, sizeof(float));
    write_file(path_in(folder, ANE_HUB_WEIGHTS), bytes, size);
    free(bytes);
    assert_fails(try_to_open(folder), ANE_E_FORMAT, "NaN");
}

static void older_configs_give_the_same_spec(void **state) {
    (void)state;
    const char *folder = copy_tiny_model("sharded");
    char *specs[2], *schemas[2];
    int rank;
    assert_ok(ane_model_inspect(folder, &specs[0], &schemas[0], &rank));
    change_config(folder, "rope_parameters", "null");
    change_config(folder, "rope_theta", "500");
    change_config(folder, "rope_scaling",
                  "{'type': 'llama3', 'factor': 8, 'low_freq_factor': 1, 'high_freq_factor': 4,"
                  " 'original_max_position_embeddings': 64}");
    assert_ok(ane_model_inspect(folder, &specs[1], &schemas[1], &rank));
    assert_contains(specs[0], "rope_theta=500,rope_factor=8");
    assert_string_equal(specs[1], specs[0]);
    for (int i = 0; i < 2; i++) {
        free(specs[i]);
        free(schemas[i]);
    }
}

static void the_data_and_the_window_must_fit_the_model(void **state) {
    (void)state;
    const char *folder = copy_tiny_model("gpt2");
    ane_data *tokens = text_for(folder), *characters;
    ane_config config = lora_config(folder);
    ane_model *model;
    assert_ok(ane_data_open(temp_path("cats.txt"), ANE_SPLIT_TRAIN, &characters));
    assert_fails(ane_model_create(characters, &config, &model), ANE_E_ARGUMENT, "model's schema");
    config.window = 129;
    assert_fails(ane_model_create(tokens, &config, &model), ANE_E_ARGUMENT, "has 128 positions");
    ane_data_free(characters);
    ane_data_free(tokens);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_setting_that_we_lack_or_that_misfits_is_named),
        cmocka_unit_test(a_damaged_file_is_named),
        cmocka_unit_test(a_weight_that_is_not_finite_is_refused),
        cmocka_unit_test(older_configs_give_the_same_spec),
        cmocka_unit_test(the_data_and_the_window_must_fit_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
