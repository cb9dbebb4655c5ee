// Fine-tunes, scores and samples a tiny pretrained Llama, by its folder and by its name.
#include "tests/cli/command.h"

#define TOKENIZER "'" SOURCE_DIR "/tests/datasets/tokenizers/tiny'"
#define CPU " --backend cpu --threads 1 "
#define TUNE "train --data letters.txt --window 16 --lr 0.03 --batch 4" CPU
#define LORA TUNE "--lora 2 --lora-targets all-linear "
#define GREEDY " --prompt 'the' --length 12 --temperature 0 --ignore-end"

static int make_pretrained_model(void **state) {
    (void)state;
    shell("yes 'the question is to be or not' | head -60 > play.txt");
    shell("yes 'the total sum is more' | head -40 > letters.txt");
    json_of(0, "train --data play.txt --tokenizer " TOKENIZER
               " --model llama:1,2,16,context=16 --steps 60 --lr 0.02 --out first" CPU);
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    ane_model *model;
    assert_ok(ane_model_load(temp_path("first"), &config, &model));
    assert_ok(ane_model_export_merged(model, temp_path("base")));
    ane_model_free(model);
    shell("mkdir -p cache/models && cp -R base cache/models/tiny--llama");
    json_of(0, LORA "--init tiny/llama --steps 30 --out mine");
    return 0;
}

static double loss_of(const char *run, const char *data) {
    return number(json_of(0, "eval %s --data %s --window 16" CPU, run, data), "loss");
}

static const char *sample(const char *run, const char *flags) {
    return text(json_of(0, "sample %s" GREEDY " %s", run, flags), "text");
}

static void a_folder_and_a_name_are_the_model_that_was_saved(void **state) {
    (void)state;
    const cJSON *score = json_of(0, "eval tiny/llama --data play.txt --window 16" CPU);
    assert_near(number(score, "loss"), loss_of("first", "play.txt"), 1e-5);
    assert_near(number(score, "perplexity"), exp(number(score, "loss")), 1e-6);
    assert_contains(sample("base", ""), " question is to");
    assert_refused(1, "ane-train model fetch tiny/other", "sample tiny/other");
    assert_refused(2, "--model cannot change", TUNE "--init base --model llama:2,2,16");
}

static void a_table_is_not_taken_for_text(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    assert_refused(1, "found a table", "train --init base --data flowers.csv");
    json_of(0, "train --init base --data flowers.csv --task text --steps 1" CPU);
    assert_refused(2, "--data is missing", "train --init base");
}

static void a_text_of_its_own_is_scored_whole(void **state) {
    (void)state;
    const cJSON *whole = json_of(0, "eval base --data play.txt --window 16 --whole-text" CPU);
    const cJSON *tenth = json_of(0, "eval base --data play.txt --window 16" CPU);
    assert_true(number(whole, "samples") > 9 * number(tenth, "samples"));
    const cJSON *run = json_of(0, TUNE "--init base --test play.txt --steps 1 --lr 1e-30");
    assert_near(number(run, "test_loss"), number(whole, "loss"), 1e-5);
    const cJSON *all = json_of(0, TUNE "--init base --whole-text --steps 1");
    assert_near(number(run, "samples"), 0.9 * number(all, "samples"), 1);
    assert_true(cJSON_IsNull(member(all, "test_loss")));
}

static void adapters_learn_and_are_all_that_a_run_stores(void **state) {
    (void)state;
    assert_true(loss_of("mine", "letters.txt") < loss_of("base", "letters.txt") - 1);
    assert_contains(contents("mine/adapter/adapter_config.json"), "\"tiny/llama\"");
    assert_int_equal(shell("grep -l lora_A mine/model.safetensors mine/adapter/*").status, 0);
    assert_int_equal(shell("grep -l embed_tokens mine/*.safetensors mine/adapter/*").status, 1);
    const cJSON *more = json_of(0, TUNE "--init mine --steps 1 --lr 1e-30");
    assert_string_equal(text(more, "base"), "tiny/llama");
    assert_near(number(more, "test_loss"), loss_of("mine", "letters.txt"), 1e-5);
}

static void the_flags_shape_the_adapters(void **state) {
    (void)state;
    const cJSON *result =
        json_of(0, TUNE
                "--init base --steps 1 --lora 3 --lora-alpha 5 --lora-targets q_proj "
                "--lora-targets o_proj --out shaped");
    assert_int_equal(number(result, "trainable_parameters"), 2 * 3 * (16 + 16));
    assert_int_equal(number(parse(contents("shaped/adapter/adapter_config.json")), "lora_alpha"),
                     5);
    assert_refused(2, "need --lora RANK", TUNE "--init base --lora-alpha 5");
    assert_refused(2, "k_prog", TUNE "--init base --lora 2 --lora-targets k_prog");
}

static void the_defaults_suit_a_pretrained_model(void **state) {
    (void)state;
    const cJSON *result = json_of(
        0, "train --init base --lora 2 --data letters.txt --backend sim --threads 1 --out plain");
    assert_string_equal(text(result, "weights"), "mixed");
    assert_int_equal(number(result, "epochs"), 10);
    assert_true(number(result, "compiles") <= number(result, "programs_per_step"));
    const cJSON *config = parse(contents("plain/config.json"));
    assert_int_equal(number(config, "batch"), 1);
    assert_near(number(config, "lr"), 1e-3, 1e-9);
    json_of(0, "train --init base --data letters.txt --steps 1 --out whole" CPU);
    assert_near(number(parse(contents("whole/config.json")), "lr"), 3e-5, 1e-9);
}

static void a_lora_run_resumes_to_the_same_bytes(void **state) {
    (void)state;
    json_of(0, LORA "--init tiny/llama --steps 11 --out halves");
    json_of(0, "train --out halves --resume --steps 30");
    assert_same_file("halves/model.safetensors", "mine/model.safetensors");
    assert_same_file("halves/adapter/adapter_model.safetensors",
                     "mine/adapter/adapter_model.safetensors");
    json_of(0, TUNE "--init base --steps 1 --out halves --overwrite");
    assert_false(exists("halves/adapter") || exists("halves/replaced-1"));
}

static void a_base_that_is_missing_or_changed_is_noticed(void **state) {
    (void)state;
    shell("cp -R first moving");
    json_of(0, LORA "--init moving --steps 1 --out adapted");
    json_of(0, "train --out moving --resume --steps 61");
    assert_refused(1, "has changed", "sample adapted");
    assert_refused(1, "has changed", "train --out adapted --resume --steps 2");
    shell("rm -r moving");
    assert_refused(1, "moving/model.safetensors cannot be opened", "sample adapted");
    assert_refused(1, "moving/model.safetensors cannot be opened", "train --out adapted --resume");
}

static void a_run_never_replaces_its_base(void **state) {
    (void)state;
    shell("cp -R first kept");
    assert_refused(2, "need their base", LORA "--init kept --steps 1 --out kept/ --overwrite");
    assert_same_file("kept/model.safetensors", "first/model.safetensors");
    assert_refused(1, "holds a pretrained model", TUNE "--init base --out base --overwrite");
    assert_same_file("base/config.json", "cache/models/tiny--llama/config.json");
}

static void sampling_draws_from_the_likeliest_tokens(void **state) {
    (void)state;
    const char *greedy = sample("mine", "");
    assert_string_not_equal(sample("mine", "--temperature 5"), greedy);
    assert_string_equal(sample("mine", "--temperature 5 --top-k 1"), greedy);
    assert_string_equal(sample("mine", "--temperature 5 --top-p 1e-4"), greedy);
    char shown[256];
    snprintf(shown, sizeof shown, "the%s\n", greedy);
    assert_string_equal(shell("ane_train sample mine" GREEDY).out, shown);
    // Ten million tokens would take minutes, so this ends only if the text comes as it is written.
    assert_string_equal(shell("ane_train sample mine" GREEDY " --length 1e7 | head -c 3").out,
                        "the");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_and_a_name_are_the_model_that_was_saved),
        cmocka_unit_test(a_table_is_not_taken_for_text),
        cmocka_unit_test(a_text_of_its_own_is_scored_whole),
        cmocka_unit_test(adapters_learn_and_are_all_that_a_run_stores),
        cmocka_unit_test(the_flags_shape_the_adapters),
        cmocka_unit_test(the_defaults_suit_a_pretrained_model),
        cmocka_unit_test(a_lora_run_resumes_to_the_same_bytes),
        cmocka_unit_test(a_base_that_is_missing_or_changed_is_noticed),
        cmocka_unit_test(a_run_never_replaces_its_base),
        cmocka_unit_test(sampling_draws_from_the_likeliest_tokens),
    };
    return cmocka_run_group_tests(tests, make_pretrained_model, NULL);
}
