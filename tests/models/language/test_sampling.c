// How tokens are drawn, how text is streamed, and that the cache changes no result.
#include "ane_train/base/unicode.h"
#include "models/decoder.h"
#include "tests/models/language/tiny_models.h"

// Makes a model whose logits are always the logarithms of these weights: the head's bias.
static ane_model *model_with_odds(const ane_data *data, const char *const *names,
                                  const float *weights, size_t count) {
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.model = "gpt:1,1,4,context=2,bias=1,tied=0";
    config.batch = 1;
    ane_model *model;
    assert_ok(ane_model_create(data, &config, &model));
    const ane_model_info *info = ane_model_describe(model);
    size_t outputs = (size_t)info->outputs;
    float *values = calloc(4 * outputs, sizeof *values);
    assert_non_null(values);
    assert_ok(ane_session_write(model->session, "head.weight", values, 4 * outputs));
    for (size_t i = 0; i < outputs; i++) {
        values[i] = -100;
        for (size_t j = 0; j < count; j++)
            if (strcmp(info->class_names[i], names[j]) == 0) values[i] = logf(weights[j]);
    }
    assert_ok(ane_session_write(model->session, "head.bias", values, outputs));
    free(values);
    return model;
}

static void top_k_and_top_p_keep_the_likeliest(void **state) {
    (void)state;
    enum { DRAWS = 1000 };
    static const struct {
        int top_k;
        float top_p, temperature, odds[4];
    } cases[] = {{0, 1, 1, {1, 4, 2, 3}},    {2, 1, 1, {0, 4, 0, 3}},
                 {0, 0.8f, 1, {0, 4, 2, 3}}, {3, 0.75f, 1, {0, 4, 0, 3}},
                 {0, 0.1f, 1, {0, 1, 0, 0}}, {100, 1, 0.5f, {1, 16, 4, 9}}};
    ane_data *data = text_for(copy_tiny_model("gpt2"));
    ane_model *model =
        model_with_odds(data, (const char *[]){"a", "b", "c", "d"}, cases[0].odds, 4);
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        ane_sample_options options = ane_sample_options_default();
        options.length = DRAWS;
        options.top_k = cases[i].top_k;
        options.top_p = cases[i].top_p;
        options.temperature = cases[i].temperature;
        const char *text;
        assert_ok(ane_model_sample_with(model, "a", &options, &text));
        const float *odds = cases[i].odds;
        for (int letter = 0; letter < 4; letter++) {
            double drawn = 0, expected = odds[letter] / (odds[0] + odds[1] + odds[2] + odds[3]);
            for (const char *c = text; *c; c++) drawn += *c == 'a' + letter;
            assert_near(drawn / DRAWS, expected, expected > 0 ? 0.05 : 0);
        }
    }
    ane_sample_options wrong = ane_sample_options_default();
    wrong.top_p = 0;
    assert_fails(ane_model_sample_with(model, "", &wrong, NULL), ANE_E_ARGUMENT, "top_p");
    assert_fails(ane_model_sample_with(model, "\xFF", NULL, NULL), ANE_E_ARGUMENT, "UTF-8");
    ane_model_free(model);
    ane_data_free(data);
}

static void the_text_stops_at_the_end_token(void **state) {
    (void)state;
    ane_data *data = text_for(copy_tiny_model("gpt2"));
    ane_model *model =
        model_with_odds(data, (const char *[]){"a", "<|endoftext|>"}, (float[]){9, 1}, 2);
    ane_sample_options options = ane_sample_options_default();
    const char *text;
    assert_ok(ane_model_sample_with(model, "", &options, &text));
    size_t length = strlen(text);
    options.ignore_end = true;
    assert_ok(ane_model_sample_with(model, "", &options, &text));
    assert_ptr_equal(strstr(text, "<|endoftext|>"), text + length);
    ane_model_free(model);
    ane_data_free(data);
}

typedef struct {
    ane_text text;
    int calls, most_calls;
} listener;

static bool listen_to(void *context, const char *text) {
    listener *heard = context;
    assert_true(ane_utf8_valid(text, strlen(text)));
    ane_text_append(&heard->text, text, strlen(text));
    return ++heard->calls != heard->most_calls;
}

// The tokenizer spells the two bytes of "é" as "Ã" and "©", and each is a token.
static void whole_characters_are_streamed_until_the_caller_stops(void **state) {
    (void)state;
    ane_data *data = text_for(copy_tiny_model("gpt2"));
    ane_model *model = model_with_odds(data, (const char *[]){"Ã", "©"}, (float[]){1, 1}, 2);
    listener heard = {.most_calls = 30};
    ane_sample_options options = ane_sample_options_default();
    options.on_text = listen_to;
    options.context = &heard;
    const char *text;
    assert_ok(ane_model_sample_with(model, "", &options, &text));
    assert_int_equal(heard.calls, 30);
    assert_string_equal(heard.text.data, text);
    assert_contains(text, "é");
    assert_contains(text, "\xEF\xBF\xBD");
    ane_text_free(&heard.text);
    ane_model_free(model);
    ane_data_free(data);
}

// The parts cross the most tokens that are read at once, and the steps by which the cache grows.
static void the_cache_gives_the_logits_of_a_whole_window(void **state) {
    (void)state;
    enum { WINDOW = 324 };
    static const int ends[] = {1, 2, 300, 319, 320, 321, 322, WINDOW};
    static const char *const specs[] = {"llama:2,4,16,kv_heads=2", "gpt2:2,2,8", "gpt:2,2,8"};
    ane_data *data = text_for(copy_tiny_model("gpt2"));
    int32_t tokens[WINDOW];
    for (int i = 0; i < WINDOW; i++) tokens[i] = i * i % 560;
    for (size_t i = 0; i < ANE_LENGTH(specs); i++) {
        ane_config config = config_on(ANE_BACKEND_CPU);
        config.model = specs[i];
        config.batch = 1;
        config.window = WINDOW;
        config.lora_rank = 2;
        ane_model *model;
        assert_ok(ane_model_create(data, &config, &model));
        const ane_tensor_info *tensor;
        for (size_t j = 0; (tensor = ane_session_tensor(model->session, j)); j++) {
            if (tensor->kind != ANE_TENSOR_PARAMETER) continue;
            fill_uniform(model->outputs, tensor->count, j, 0.7f);
            assert_ok(
                ane_session_write(model->session, tensor->name, model->outputs, tensor->count));
        }
        assert_ok(ane_session_write_indices(model->session, "x", tokens, WINDOW));
        assert_ok(ane_session_forward(model->session, NULL));
        assert_ok(ane_model_read_outputs(model, 1));

        ane_transformer transformer;
        assert_ok(ane_transformer_parse(specs[i], &transformer));
        transformer.positions = WINDOW;
        ane_decoder *decoder;
        assert_ok(ane_decoder_create(model, &transformer, WINDOW, &decoder));
        for (size_t j = 0; j < ANE_LENGTH(ends); j++) {
            const float *logits;
            assert_ok(ane_decoder_read(decoder, tokens, j ? ends[j - 1] : 0, ends[j], &logits));
            assert_close(logits, model->outputs + (size_t)(ends[j] - 1) * model->width,
                         model->width, 1e-4);
        }
        ane_decoder_free(decoder);
        ane_model_free(model);
    }
    ane_data_free(data);
}

static void a_llama_learns_characters_from_scratch(void **state) {
    FILE *file = fopen(temp_path("rhyme.txt"), "w");
    assert_non_null(file);
    for (int i = 0; i < 40; i++) fputs("the cat sat on the mat\n", file);
    fclose(file);
    ane_data *data;
    assert_ok(ane_data_open(temp_path("rhyme.txt"), ANE_SPLIT_TRAIN, &data));
    ane_config config = config_for(state);
    config.model = "llama:2,2,16,kv_heads=1,context=16";
    config.batch = 4;
    config.lr = 1e-2f;
    config.steps = 200;
    config.schedule = ANE_SCHEDULE_COSINE;
    config.clip_norm = 1;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_ok(ane_trainer_fit(trainer, NULL, NULL, NULL));
    ane_model *merged;
    assert_ok(ane_model_export_merged(ane_trainer_model(trainer), temp_path("merged")));
    assert_ok(ane_model_load(temp_path("merged"), &config, &merged));
    assert_string_equal(greedy_text(merged, "the c", 29), "at sat on the mat\nthe cat sat");
    ane_model_free(merged);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_k_and_top_p_keep_the_likeliest),
        cmocka_unit_test(the_text_stops_at_the_end_token),
        cmocka_unit_test(whole_characters_are_streamed_until_the_caller_stops),
        cmocka_unit_test(the_cache_gives_the_logits_of_a_whole_window),
        ON_BOTH_BACKENDS(a_llama_learns_characters_from_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
