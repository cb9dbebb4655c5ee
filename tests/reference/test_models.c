// Whole models against PyTorch. The cases are those of models.py.
#include "tests/reference/cases.h"

static const reference_case CASES[] = {
    {"mlp", .programs = 1, .spec = "linear:9,relu,linear:7,relu,linear:3"},
    {"cnn", .programs = 3,
     .spec = "conv:3,batchnorm,relu,maxpool,conv:4:stride=2,tanh,avgpool,flatten,linear:3"},
    {"gpt", .programs = 9, .spec = "gpt:layers=2:heads=2:width=8:bias=true"},
};

static void models_match_pytorch(void **state) {
    (void)state;
    check_reference_cases("models", CASES, ANE_LENGTH(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(models_match_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
