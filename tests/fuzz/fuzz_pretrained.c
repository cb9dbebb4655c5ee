// An input is a folder's config.json, a NUL, and its index of shards. A folder that opens must be
// able to write text.
#include "ane_train/base/file.h"
#include "models/import/hub.h"
#include "tests/fuzz/fuzz.h"

#define TINY SOURCE_DIR "/tests/models/language/tiny"

static void copy_in(const char *from, const char *name) {
    char *path = ane_path_join(from, name);
    ane_bytes file;
    fuzz_check(path && !ane_file_read(path, INT32_MAX, &file));
    fuzz_file(name, file.data, file.size);
    ane_bytes_free(&file);
    free(path);
}

// Gives the folder of fuzz_file(), with the shards and a tokenizer of one token in it.
static const char *model_folder(void) {
    static const char tokenizer[] =
        "{\"pre_tokenizer\":{\"type\":\"ByteLevel\"},\"model\":{\"vocab\":{\"a\":0},\"merges\":[]}"
        "}";
    static char folder[2048];
    if (*folder) return folder;
    copy_in(TINY "/sharded", "model-00001-of-00002.safetensors");
    copy_in(TINY "/sharded", "model-00002-of-00002.safetensors");
    snprintf(folder, sizeof folder, "%s",
             fuzz_file("tokenizer.json", tokenizer, strlen(tokenizer)));
    *strrchr(folder, '/') = '\0';
    return folder;
}

static ane_model *open_model(const char *folder) {
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.threads = config.batch = config.window = 1;
    ane_model *model;
    ane_model_load(folder, &config, &model);
    return model;
}

static bool try_folder(const uint8_t *data, size_t size) {
    const char *folder = model_folder(), *text;
    size_t config_size = strnlen((const char *)data, size), index = ANE_MIN(config_size + 1, size);
    fuzz_file("config.json", data, config_size);
    fuzz_file(ANE_HUB_INDEX, data + index, size - index);
    ane_model *model = open_model(folder);
    if (!model) return false;
    ane_status status = ane_model_sample(model, "a", 2, 1, 0, &text);
    fuzz_check(status == ANE_OK || status == ANE_E_DIVERGED);
    ane_model_free(model);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_folder(data, size);
    return 0;
}

// Returns whether the seed opens. Only the model whose shards are in the folder can.
static bool seed(const char *config_path) {
    static const char index[] =
        "{\"weight_map\":{\"a\":\"model-00001-of-00002.safetensors\","
        "\"b\":\"model-00002-of-00002.safetensors\"}}";
    ane_bytes config;
    ane_text input = {0};
    fuzz_check(!ane_file_read(config_path, INT32_MAX, &config));
    ane_text_append(&input, (const char *)config.data, config.size);
    ane_text_append(&input, "", 1);
    ane_text_append(&input, index, strlen(index));
    fuzz_seed(input.data, input.length);
    bool opens = try_folder((const uint8_t *)input.data, input.length);
    ane_text_free(&input);
    ane_bytes_free(&config);
    return opens;
}

void fuzz_seeds(void) {
    fuzz_check(seed(TINY "/sharded/config.json"));
    fuzz_check(!seed(TINY "/gpt2/config.json"));
}
