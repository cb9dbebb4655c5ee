#include "tests/models/language/tiny_models.h"

const char *copy_tiny_model(const char *name) {
    static int copies;
    char copy[64];
    snprintf(copy, sizeof copy, "%s-%d", name, ++copies);
    const char *folder = temp_path(copy);
    command_result result = run_command("cp -R '" TINY_MODELS "/%s' '%s' && cp '" SOURCE_DIR
                                        "/tests/datasets/tokenizers/tiny/tokenizer.json' '%s'",
                                        name, folder, folder);
    assert_int_equal(result.status, 0);
    return folder;
}

const char *path_in(const char *folder, const char *name) {
    static char path[2048];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

ane_data *text_for(const char *source) {
    char text[1024] = "", *spec, *schema;
    for (size_t length = 0; length < 900; length = strlen(text))
        snprintf(text + length, sizeof text - length, "the cat sat on mat %zu\n", length % 7);
    write_text(temp_path("cats.txt"), text);
    int rank;
    assert_ok(ane_model_inspect(source, &spec, &schema, &rank));
    ane_data_options options = ane_data_options_default();
    options.schema = schema;
    ane_data *data;
    assert_ok(ane_data_open_with(temp_path("cats.txt"), &options, &data));
    free(spec);
    free(schema);
    return data;
}

ane_config lora_config(const char *source) {
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.init = source;
    config.lora_rank = 2;
    config.weights = ANE_WEIGHTS_MIXED;
    config.batch = 2;
    config.window = 16;
    config.lr = 1e-2f;
    config.steps = 100;
    return config;
}

const char *greedy_text(ane_model *model, const char *prompt, int length) {
    ane_sample_options options = ane_sample_options_default();
    options.length = length;
    options.temperature = 0;
    options.ignore_end = true;
    const char *text;
    assert_ok(ane_model_sample_with(model, prompt, &options, &text));
    return text;
}
