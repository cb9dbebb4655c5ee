// Runs compare.py on two published models, which it downloads unless the hub's client has them.
// Then it tunes each on the simulator and on the CPU.
// $ANE_TRAIN_PYTHON must name a Python with transformers and PEFT, and $ANE_TRAIN_REAL_MODELS be 1.
#include "tests/models/language/tiny_models.h"

// Gives the losses of the first steps of a LoRA run. Their programs are compiled in the first one.
static void tune(const char *name, ane_backend backend, float *losses, int steps) {
    ane_data *data = text_for(name);
    ane_config config = lora_config(name);
    config.backend = backend;
    config.lora_rank = 8;
    config.lr = 1e-3f;
    ane_trainer *trainer = new_trainer(data, &config);
    for (int i = 0; i < steps; i++) {
        const ane_step *step = take_steps(trainer, 1);
        assert_false(step->skipped);
        losses[i] = step->loss;
        const ane_session_info *info = ane_session_describe(session_of(trainer));
        assert_null(info->fallback);
        assert_int_equal(info->compiles, info->programs_per_step);
        assert_true(backend == ANE_BACKEND_CPU || info->device_share == 1);
    }
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void assert_simulator_follows_cpu(const char *name) {
    enum { STEPS = 5 };
    float expected[STEPS], actual[STEPS];
    tune(name, ANE_BACKEND_CPU, expected, STEPS);
    tune(name, ANE_BACKEND_SIM, actual, STEPS);
    for (int i = 0; i < STEPS; i++) assert_near(actual[i], expected[i], 0.05);
}

static void compare(const char *name) {
    const char *python = real_models_python_or_skip();
    command_result result =
        run_command("'%s' '" SOURCE_DIR "/tests/models/language/compare.py' '" BUILD_DIR
                    "/tests/test_models_language_references' %s",
                    python, name);
    fputs(result.out, stdout);
    if (result.status) fputs(result.err, stderr);
    assert_int_equal(result.status, 0);
    assert_simulator_follows_cpu(name);
}

static void distilgpt2_agrees_with_python(void **state) {
    (void)state;
    compare("distilbert/distilgpt2");
}

static void smollm2_agrees_with_python(void **state) {
    (void)state;
    compare("HuggingFaceTB/SmolLM2-135M-Instruct");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(distilgpt2_agrees_with_python),
        cmocka_unit_test(smollm2_agrees_with_python),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
