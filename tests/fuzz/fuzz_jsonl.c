// Whatever records are accepted, every row of their batches must have a target that counts.
#include "tests/fuzz/fuzz.h"

static const char schema[] =
    "{\"version\":2,\"task\":\"text\",\"shape\":[],\"tokenizer\":{\"outputs\":5,\"end\":0,\"file\":"
    "{\"pre_tokenizer\":{\"type\":\"ByteLevel\",\"add_prefix_space\":false},\"model\":{\"vocab\":"
    "{\"</s>\":0,\"a\":1,\"b\":2,\"ab\":3},\"merges\":[\"a b\"]}}}}";

static void check_rows(const ane_data *data, int window) {
    ane_config config = ane_config_default();
    config.window = window;
    ane_loader *loader;
    if (ane_loader_create(data, &config, &loader)) return;
    const ane_batch *batch;
    fuzz_check(!ane_loader_batch(loader, 0, &batch));
    for (int row = 0; row < batch->y.count; row++) {
        const int32_t *x = batch->x.rows[row], *y = batch->y.rows[row];
        int counted = 0;
        for (int i = 0; i < window; i++) {
            counted += y[i] >= 0;
            // Padding follows the last input of a text that is shorter than the window.
            bool last = i + 1 == window || (!ane_data_describe(data)->pairs && y[i + 1] == -1);
            fuzz_check(y[i] == -1 || last || y[i] == x[i + 1]);
        }
        fuzz_check(counted > 0);
    }
    ane_loader_free(loader);
}

static ane_data *open_records(const void *bytes, size_t size) {
    ane_data_options options = ane_data_options_default();
    options.schema = schema;
    ane_data *data;
    ane_data_open_with(fuzz_file("records.jsonl", bytes, size), &options, &data);
    return data;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ane_data *records = open_records(data, size), *held;
    if (!records) return 0;
    int window = 1 + (int)(size % 7);
    if (!ane_data_split(records, 0.3, 1, &held)) check_rows(held, window);
    check_rows(records, window);
    ane_data_free(held);
    ane_data_free(records);
    return 0;
}

static void seed(const char *text) {
    ane_data *records = open_records(text, strlen(text));
    fuzz_check(records);
    ane_data_free(records);
    fuzz_seed_text(text);
}

void fuzz_seeds(void) {
    seed("[{\"text\":\"ab\"},\n {\"text\":\"b\"}]");
    seed("{\"text\":\"abba\\n\\u00e9\"}\r\n\n{\"text\":\"\",\"id\":[1]}");
    seed(
        "{\"prompt\":\"bbbbaa\",\"completion\":\"abb\"}\n{\"prompt\":\"\",\"completion\":\"a\"}\n");
}
