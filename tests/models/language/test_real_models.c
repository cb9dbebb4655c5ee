// Runs compare.py on two published models, which it downloads unless the hub's client has them.
// $ANE_TRAIN_PYTHON must name a Python with transformers and PEFT, and $ANE_TRAIN_REAL_MODELS be 1.
#include "tests/support/support.h"

static void compare(const char *name) {
    const char *python = python_or_skip(), *real = getenv("ANE_TRAIN_REAL_MODELS");
    if (!real || strcmp(real, "1") != 0) {
        print_message("This downloads models, so it needs ANE_TRAIN_REAL_MODELS=1.\n");
        skip();
    }
    command_result result =
        run_command("'%s' '" SOURCE_DIR "/tests/models/language/compare.py' '" BUILD_DIR
                    "/tests/test_models_language_references' %s",
                    python, name);
    fputs(result.out, stdout);
    if (result.status) fputs(result.err, stderr);
    assert_int_equal(result.status, 0);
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
