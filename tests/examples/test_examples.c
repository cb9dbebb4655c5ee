// Runs each example, and checks the figure that it prints.
#include "tests/examples/run.h"

static void the_mlps_learn(void **state) {
    (void)state;
    assert_true(figure(run_example("mnist_mlp", ""), "accuracy") > 0.9);
    assert_true(figure(run_example("mnist_loop", ""), "loss") < 0.4);
    assert_true(figure(run_example("fine_tune", ""), "accuracy") > 0.88);
    assert_true(figure(run_example("autoencoder", ""), "loss") < 0.12);
}

static void a_baked_update_shows_its_stages(void **state) {
    (void)state;
    const char *output = run_example("recompile_per_update", ""),
               *last = strstr(output, "update 3");
    const char *stages[] = {"  weights ", "  compile ", "  cache hit ", "  evaluate ", "  unload "};
    for (int i = 0; i < 5; i++) assert_contains(last, stages[i]);
    assert_contains(output, "on sim: compiles 4, cache hits 2");
}

static void one_step_prints_its_mil_and_the_exact_gradient(void **state) {
    (void)state;
    const char *output = run_example("gradient_step", "");
    assert_contains(output, "matmul(");
    assert_contains(output, "on sim: loss 2.5, gradient [-2, -3, -7]");
    assert_near(figure(output, "after the step: loss"), 0.29883, 1e-4);
}

static void a_custom_loss_ignores_outliers(void **state) {
    (void)state;
    const char *output = run_example("custom_loss", "");
    assert_near(figure(output, "slope"), 3, 0.15);
    assert_near(figure(output, "intercept"), -1, 0.15);
}

static void input_gradients_fool_the_model(void **state) {
    (void)state;
    const char *output = run_example("adversarial", "");
    assert_true(figure(output, "before:") > 105 && figure(output, "after:") < 30);
}

static void the_cnn_learns(void **state) {
    (void)state;
    assert_true(figure(run_example("cnn", ""), "accuracy") > 0.93);
}

static void the_gpt_learns(void **state) {
    (void)state;
    FILE *file = fopen(temp_path("rhyme.txt"), "w");
    for (int i = 0; i < 100; i++) fputs("the cat sat on the mat\n", file);
    fclose(file);
    char arguments[1200];
    snprintf(arguments, sizeof arguments, "'%s' 100", temp_path("rhyme.txt"));
    assert_contains(run_example("gpt", arguments), "the cat sat on the mat\n");
}

static void adapters_tune_a_pretrained_model(void **state) {
    (void)state;
    const char *model = temp_path("llama"), *adapter = temp_path("adapter");
    command_result copied = run_command(
        "cd '" SOURCE_DIR
        "/tests' && cp -R models/language/tiny/llama '%s' && "
        "cp datasets/tokenizers/tiny/tokenizer.json '%s' && yes 'the cat sat' | head -200 > '%s'",
        model, model, temp_path("cats.txt"));
    assert_int_equal(copied.status, 0);
    char arguments[3600];
    snprintf(arguments, sizeof arguments, "'%s' '%s' '%s' 60", model, temp_path("cats.txt"),
             adapter);
    const char *output = run_example("lora", arguments);
    assert_true(figure(output, "step   60  loss") < figure(output, "step    1  loss") - 0.2);
    assert_contains(run_command("cat '%s/adapter_config.json'", adapter).out, "v_proj");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_mlps_learn),
        cmocka_unit_test(a_baked_update_shows_its_stages),
        cmocka_unit_test(one_step_prints_its_mil_and_the_exact_gradient),
        cmocka_unit_test(a_custom_loss_ignores_outliers),
        cmocka_unit_test(input_gradients_fool_the_model),
        cmocka_unit_test(the_cnn_learns),
        cmocka_unit_test(the_gpt_learns),
        cmocka_unit_test(adapters_tune_a_pretrained_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
