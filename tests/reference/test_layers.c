// Layers against PyTorch. The cases are those of layers.py.
#include "tests/reference/cases.h"

static ane_value *embedding(ane_graph *graph, ane_value *a) {
    return ane_embedding(graph, "0", a, 6);
}

static ane_value *attention(ane_graph *graph, ane_value *a) {
    return ane_attention(graph, "0", a, 2, true);
}

static const reference_case CASES[] = {
    {"linear", .programs = 1, .spec = "linear:5"},
    {"conv", .programs = 2, .spec = "conv:3"},
    {"batch_norm", .programs = 3, .spec = "batchnorm"},
    {"batch_norm_of_images", .programs = 3, .spec = "batchnorm"},
    {"layer_norm", .programs = 2, .spec = "layernorm"},
    {"layer_norm_of_small_values", .programs = 1, .spec = "layernorm"},
    {"rms_norm", .programs = 2, .spec = "rmsnorm"},
    {"embedding", .programs = 1, .unary = embedding},
    {"attention", .programs = 4, .unary = attention},
};

static void layers_match_pytorch(void **state) {
    (void)state;
    check_reference_cases("layers", CASES, ANE_LENGTH(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(layers_match_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
