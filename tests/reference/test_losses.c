// Losses against PyTorch. The cases are those of losses.py.
#include "tests/reference/cases.h"

static ane_value *cross_entropy(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_cross_entropy(graph, a, b, 0);
}

static ane_value *cross_entropy_smoothed(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_cross_entropy(graph, a, b, 0.2f);
}

static const reference_case CASES[] = {
    {"cross_entropy", .programs = 1, .binary = cross_entropy},
    {"cross_entropy_smoothed", .programs = 1, .binary = cross_entropy_smoothed},
    {"cross_entropy_of_sequences", .programs = 1, .binary = cross_entropy},
    {"mse", .programs = 1, .binary = ane_mse},
    {"binary_cross_entropy", .programs = 1, .binary = ane_binary_cross_entropy},
};

static void losses_match_pytorch(void **state) {
    (void)state;
    check_reference_cases("losses", CASES, ANE_LENGTH(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(losses_match_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
