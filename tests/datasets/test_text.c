// Text that is read with a tokenizer: plain, as records, and as prompts with completions.
#include "ane_train/base/text.h"
#include "datasets/schema.h"
#include "tests/datasets/helpers.h"

enum { END, A, B, AB, NEWLINE, TOKENS, NONE = -1 };

#define VOCABULARY(first)                                                      \
    "{\"added_tokens\":[{\"id\":0,\"content\":\"" first                        \
    "\"}],\"pre_tokenizer\":{\"type\":"                                        \
    "\"ByteLevel\",\"add_prefix_space\":false},\"model\":{\"vocab\":{\"" first \
    "\":0,\"a\":1,\"b\":2,\"ab\":3,\"Ċ\":4},\"merges\":[\"a b\"]}}"
#define PAIR(prompt, completion) "{\"prompt\":\"" prompt "\",\"completion\":\"" completion "\"}\n"
#define assert_ids(actual, ...) \
    assert_memory_equal(actual, ((int32_t[]){__VA_ARGS__}), sizeof((int32_t[]){__VA_ARGS__}))

static ane_data_options with_tokenizer(void) {
    make_text("tokenizer/tokenizer.json", VOCABULARY("</s>"));
    ane_data_options options = ane_data_options_default();
    options.tokenizer = temp_path("tokenizer");
    return options;
}

static void assert_text(const ane_data *data, const char *expected) {
    char *text;
    assert_ok(ane_data_text(data, 0, ane_data_describe(data)->samples, &text));
    assert_string_equal(text, expected);
    free(text);
}

static void the_schema_carries_the_tokenizer(void **state) {
    (void)state;
    const char *path = make_text("plain.txt",
                                 "\xEF\xBB\xBF"
                                 "aab\r\nb?");
    ane_data *data = open_with(path, with_tokenizer());
    const ane_data_info *info = ane_data_describe(data);
    assert_true(info->tokenized);
    assert_int_equal(info->samples, 4);
    assert_int_equal(info->outputs, TOKENS);
    assert_string_equal(info->class_names[AB], "ab");
    assert_contains(info->notes, "no token for 1 byte of");
    assert_contains(info->schema, "\"version\":2");  // The first release must not read it.
    assert_text(data, "aab\nb");

    ane_data_options options = with_tokenizer();
    options.schema = info->schema;
    ane_data_free(open_with(path, options));
    make_text("tokenizer/tokenizer.json", VOCABULARY("<other>"));
    assert_refused_with(path, options, ANE_E_ARGUMENT, "not the one that the model has");
    options.tokenizer = NULL;
    options.extend_schema = true;
    ane_data *again = open_with(path, options);
    assert_int_equal(ane_data_describe(again)->fingerprint, info->fingerprint);
    assert_string_equal(ane_data_describe(again)->schema, info->schema);
    ane_data_free(again);
    ane_data_free(data);
}

static void a_model_may_have_spare_outputs(void **state) {
    (void)state;
    ane_schema schema;
    const char *folder = with_tokenizer().tokenizer;
    assert_fails(ane_schema_for_tokenizer(folder, TOKENS - 1, &schema), ANE_E_FORMAT, "only 4");
    assert_ok(ane_schema_for_tokenizer(folder, 8, &schema));
    char *json;
    assert_ok(ane_schema_print(&schema, &json));
    ane_data_options options = ane_data_options_default();
    options.schema = json;
    ane_data *data = open_with(make_text("spare.txt", "abab"), options);
    assert_int_equal(ane_data_describe(data)->outputs, 8);
    assert_ok(ane_schema_check(&schema, data));
    ane_data *characters = open_data(temp_path("spare.txt"));
    assert_int_equal(ane_schema_check(&schema, characters), ANE_E_ARGUMENT);
    ane_data_free(characters);
    ane_data_free(data);
    ane_schema_free(&schema);
    free(json);
}

static void records_are_joined_by_the_end_token(void **state) {
    (void)state;
    static const char lines[] = "{\"id\":7,\"text\":\"ab\\nb\"}\r\n \r\n{\"text\":\"\\u0061\"}";
    const char *paths[] = {
        make_text("piped", lines),
        make_text("array.json", " [{\"text\": \"ab\\nb\"},\n {\"text\": \"a\"}]\n"),
        make_gzip("a.jsonl.gz", lines, strlen(lines))};
    for (size_t i = 0; i < ANE_LENGTH(paths); i++) {
        ane_data *data = open_with(paths[i], with_tokenizer());
        assert_text(data, "ab\nb</s>a</s>");
        assert_int_equal(ane_data_describe(data)->pairs, 0);
        ane_data_free(data);
    }
    // Without a tokenizer the file is read character by character, as it always was.
    ane_data *data = open_data(make_text("one.jsonl", "{\"text\":\"a\"}"));
    assert_text(data, "{\"text\":\"a\"}");
    assert_contains(ane_data_describe(data)->notes, "read as plain text");
    assert_contains(ane_data_describe(data)->schema, "\"version\":1");
    ane_data_free(data);
}

static void new_characters_follow_the_known_ones(void **state) {
    (void)state;
    ane_data *first = open_data(make_text("first.txt", "cbcb"));
    ane_data_options options = under_schema_of(first, false);
    const char *path = make_text("second.txt", "bac");
    assert_refused_with(path, options, ANE_E_FORMAT, "second.txt: line 1, column 2");
    options.extend_schema = true;
    ane_data *second = open_with(path, options);
    assert_true(value_of(second, 0, 0) == 0 && value_of(second, 1, 0) == 2);
    assert_contains(ane_data_describe(second)->notes, "added to the model's 2");
    assert_text(second, "bac");
    ane_data_free(second);
    ane_data_free(first);
}

static ane_loader *load(const ane_data *data, int batch, bool shuffle) {
    ane_config config = ane_config_default();
    config.batch = batch;
    config.window = 4;
    config.shuffle = shuffle;
    ane_loader *loader;
    assert_ok(ane_loader_create(data, &config, &loader));
    return loader;
}

static void only_completions_count(void **state) {
    (void)state;
    const char *path = make_text(
        "pairs.jsonl", PAIR("ba", "b") PAIR("", "") PAIR("bbbaa", "ab") PAIR("baa", "bbbab"));
    ane_data *data = open_with(path, with_tokenizer());
    assert_int_equal(ane_data_describe(data)->pairs, 4);
    assert_true(target_of(data, 0) == NONE && target_of(data, 1) == B);
    ane_loader *loader = load(data, 8, false);
    const ane_batch *batch;
    assert_ok(ane_loader_batch(loader, 0, &batch));
    assert_int_equal(batch->x.count, 4);
    // The "a" of the prompt and the "b" of the completion do not merge.
    assert_ids(batch->x.rows[0], B, A, B, END);
    assert_ids(batch->y.rows[0], NONE, B, END, NONE);
    assert_ids(batch->x.rows[1], END, END, END, END);
    assert_ids(batch->y.rows[1], END, NONE, NONE, NONE);
    assert_ids(batch->x.rows[2], B, A, A, AB);
    assert_ids(batch->y.rows[2], NONE, NONE, AB, END);
    assert_ids(batch->x.rows[3], A, A, B, B);
    assert_ids(batch->y.rows[3], NONE, B, B, B);
    assert_contains(ane_loader_notes(loader),
                    "cuts 2 of 4 records. The tokens lost are 3 from the starts of prompts and 2 "
                    "from the ends of completions. A window of 7");
    ane_loader_free(loader);
    ane_data_free(data);
}

static void a_text_shorter_than_the_window_is_padded(void **state) {
    (void)state;
    ane_data *data = open_with(make_text("short.txt", "bbaa"), with_tokenizer());
    ane_loader *loader = load(data, 8, true);
    const ane_batch *batch;
    assert_ok(ane_loader_batch(loader, 1, &batch));
    assert_int_equal(batch->x.count, 1);
    assert_ids(batch->x.rows[0], B, B, A, END);
    assert_ids(batch->y.rows[0], B, A, A, NONE);
    ane_loader_free(loader);
    ane_data_free(data);
}

static void splits_and_epochs_keep_pairs_whole(void **state) {
    (void)state;
    ane_text file = {0};
    for (int i = 0; i < 12; i++) ane_text_printf(&file, PAIR("aa", "b"));
    const char *path = make_text("twelve.jsonl", file.data);
    ane_text_free(&file);
    ane_data_options options = with_tokenizer();
    ane_data *data = open_with(path, options), *held, *none;
    options.split = ANE_SPLIT_TEST;
    ane_data *test = open_with(path, options);
    assert_text(test, "aab</s>aab</s>");
    assert_int_equal(ane_data_describe(test)->pairs, 2);
    assert_ok(ane_data_split(data, 0.01, 1, &held));
    assert_text(held, "aab</s>");
    assert_true(target_of(held, 0) == NONE && target_of(held, 1) == B);
    assert_fails(ane_data_split(held, 0.5, 1, &none), ANE_E_ARGUMENT, "single record");

    ane_loader *loader = load(data, 9, true);
    assert_int_equal(ane_loader_batches_per_epoch(loader), 1);
    assert_string_equal(ane_loader_notes(loader), "");
    const ane_batch *batch;
    assert_ok(ane_loader_batch(loader, 3, &batch));
    unsigned seen = 0, moved = 0;
    for (size_t row = 0; row < 9; row++) {
        assert_ids(batch->y.rows[row], NONE, B, END, NONE);
        seen |= 1u << batch->samples[row] / 4;
        moved += batch->samples[row] != 4 * row;
    }
    assert_int_equal(seen, (1 << 9) - 1);
    assert_true(moved > 0);
    ane_loader_free(loader);
    ane_data_free(held);
    ane_data_free(test);
    ane_data_free(data);
}

static void bad_records_are_named_by_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {PAIR("a", "b") "\n{\"text\":\"a\"}", "line 3: records with"},
        {PAIR("a", "b") "{\"prompt\":\"a\",", "line 2: expected one whole JSON object"},
        {"[\n{\"text\":\"a\"}, 7\n]", "record 2: a record needs a string"},
        {"[\"a\"]\n[\"b\"]", "expected one JSON array, or an object on each line"},
        {"[]", "no records"},
        {"{\"prompt\":\"a\",\"completion\":1}", "line 1: a record needs a string"},
        {"{\"messages\":[]}", "\"messages\" is not supported"},
        {"{\"text\":\"\\\\u0000\"}\n{\"text\":\"a\\u0000b\"}", "line 2: \\u0000"},
        {"\n{\"text\":\"\xFF\"}", "line 2, column 10"},
        {"\n\n", "no records"},
    };
    ane_data_options options = with_tokenizer();
    for (size_t i = 0; i < ANE_LENGTH(cases); i++)
        assert_refused_with(make_text("bad.jsonl", cases[i][0]), options, ANE_E_FORMAT,
                            cases[i][1]);
    const char *path = make_text("good.jsonl", PAIR("a", "b"));
    make_text("tokenizer/tokenizer.json", VOCABULARY("<other>"));
    assert_refused_with(path, options, ANE_E_FORMAT, "need an end token");
    options.task = ANE_TASK_CLASSES;
    assert_refused_with(path, options, ANE_E_ARGUMENT, "a tokenizer is for text");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_schema_carries_the_tokenizer),
        cmocka_unit_test(a_model_may_have_spare_outputs),
        cmocka_unit_test(records_are_joined_by_the_end_token),
        cmocka_unit_test(new_characters_follow_the_known_ones),
        cmocka_unit_test(only_completions_count),
        cmocka_unit_test(a_text_shorter_than_the_window_is_padded),
        cmocka_unit_test(splits_and_epochs_keep_pairs_whole),
        cmocka_unit_test(bad_records_are_named_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
