// Single ops against PyTorch. The cases are those of ops.py.
#include "tests/reference/cases.h"

static ane_value *stop_gradient(ane_graph *graph, ane_value *a) {
    return ane_mul(graph, a, ane_stop_gradient(graph, a));
}

static ane_value *transpose(ane_graph *graph, ane_value *a) {
    return ane_transpose(graph, a, 1, 3);
}

static ane_value *slice(ane_graph *graph, ane_value *a) {
    return ane_slice(graph, a, 1, 2, 3);
}

static ane_value *concat(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_concat(graph, a, b, -1);
}

static ane_value *sum_axis(ane_graph *graph, ane_value *a) {
    return ane_sum_axis(graph, a, 1);
}

static ane_value *mean_over_batch(ane_graph *graph, ane_value *a) {
    return ane_mean_axis(graph, a, 0);
}

static ane_value *convolve(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_convolve(graph, a, b, 2, 1);
}

static ane_value *max_pool(ane_graph *graph, ane_value *a) {
    return ane_max_pool(graph, a, 3, 2);
}

static ane_value *avg_pool(ane_graph *graph, ane_value *a) {
    return ane_avg_pool(graph, a, 3, 2);
}

static ane_value *attend(ane_graph *graph, ane_value *a, ane_value *b, ane_value *c) {
    return ane_attend(graph, a, b, c, 2, false);
}

static ane_value *attend_causal(ane_graph *graph, ane_value *a, ane_value *b, ane_value *c) {
    return ane_attend(graph, a, b, c, 2, true);
}

static const reference_case CASES[] = {
    {"add", .programs = 1, .binary = ane_add},
    {"sub", .programs = 1, .binary = ane_sub},
    {"mul", .programs = 1, .binary = ane_mul},
    {"maximum", .programs = 1, .binary = ane_maximum},
    {"div", .programs = 2, .binary = ane_div},
    {"relu", .programs = 1, .unary = ane_relu},
    {"gelu", .programs = 1, .unary = ane_gelu},
    {"tanh", .programs = 1, .unary = ane_tanh},
    {"sigmoid", .programs = 1, .unary = ane_sigmoid},
    {"silu", .programs = 1, .unary = ane_silu},
    {"exp", .programs = 1, .unary = ane_exp},
    {"log", .programs = 1, .unary = ane_log},
    {"sqrt", .programs = 1, .unary = ane_sqrt},
    {"abs", .programs = 1, .unary = ane_abs},
    {"softmax", .programs = 2, .unary = ane_softmax},
    {"stop_gradient", .programs = 1, .unary = stop_gradient},
    {"matmul", .programs = 2, .binary = ane_matmul},
    {"matmul_stacked", .programs = 1, .binary = ane_matmul},
    {"transpose", .programs = 1, .unary = transpose},
    {"flatten", .programs = 1, .unary = ane_flatten},
    {"slice", .programs = 1, .unary = slice},
    {"concat", .programs = 1, .binary = concat},
    {"sum", .programs = 1, .unary = ane_sum},
    {"mean", .programs = 1, .unary = ane_mean},
    {"sum_axis", .programs = 1, .unary = sum_axis},
    {"mean_over_batch", .programs = 1, .unary = mean_over_batch},
    {"convolve", .programs = 2, .binary = convolve},
    {"max_pool", .programs = 1, .unary = max_pool},
    {"avg_pool", .programs = 1, .unary = avg_pool},
    {"lookup", .programs = 1, .binary = ane_lookup},
    {"attend", .programs = 2, .ternary = attend},
    {"attend_causal", .programs = 2, .ternary = attend_causal},
};

static void ops_match_pytorch(void **state) {
    (void)state;
    check_reference_cases("ops", CASES, ANE_LENGTH(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ops_match_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
