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

// A comparison has no gradient, so it multiplies a + 3, which is never 0.
static ane_value *shifted_where(ane_graph *graph, ane_value *a, ane_value *comparison) {
    return ane_mul(graph, ane_add(graph, a, ane_scalar(graph, 3)), comparison);
}

static ane_value *attend_grouped(ane_graph *graph, ane_value *a, ane_value *b, ane_value *c) {
    ane_attend_options options = {sizeof options, .heads = 6, .key_heads = 2, .causal = true};
    return ane_attend_with(graph, a, b, c, &options);
}

static ane_value *attend_masked(ane_graph *graph, ane_value *a, ane_value *b, ane_value *c) {
    ane_value *keys = ane_constant_tensor(graph, ANE_SHAPE(5), (float[]){0, 1, 2, 3, 4});
    ane_attend_options options = {sizeof options, .heads = 4, .key_heads = 2,
                                  .mask = ane_less_equal(graph, keys, c)};
    return ane_attend_with(graph, a, b, b, &options);
}

static ane_value *rotary(ane_graph *graph, ane_value *a) {
    return ane_rotary(graph, a, 2, 100, NULL);
}

static ane_value *rotary_at_positions(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_rotary(graph, a, 2, 10000, b);
}

static ane_value *constant_tensor(ane_graph *graph, ane_value *a) {
    const float values[] = {1, -2, 0.5f, 3, 0, -1};
    return ane_mul(graph, a, ane_constant_tensor(graph, ANE_SHAPE(2, 3), values));
}

static ane_value *one_hot(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_mul(graph, a, ane_one_hot(graph, b));
}

static ane_value *gather(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_gather(graph, a, 1, b);
}

static ane_value *argmax(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_gather(graph, b, 1, ane_argmax(graph, a, 1));
}

static ane_value *equal(ane_graph *graph, ane_value *a, ane_value *b) {
    return shifted_where(graph, a, ane_equal(graph, a, b));
}

static ane_value *greater(ane_graph *graph, ane_value *a, ane_value *b) {
    return shifted_where(graph, a, ane_greater(graph, a, b));
}

static ane_value *greater_equal(ane_graph *graph, ane_value *a, ane_value *b) {
    return shifted_where(graph, a, ane_greater_equal(graph, a, b));
}

static ane_value *less(ane_graph *graph, ane_value *a, ane_value *b) {
    return shifted_where(graph, a, ane_less(graph, a, b));
}

static ane_value *less_equal(ane_graph *graph, ane_value *a, ane_value *b) {
    return shifted_where(graph, a, ane_less_equal(graph, a, b));
}

static ane_value *clamp(ane_graph *graph, ane_value *a) {
    return ane_clamp(graph, a, -1, 1);
}

static ane_value *sign(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_mul(graph, ane_sign(graph, a), b);
}

static ane_value *pow_whole(ane_graph *graph, ane_value *a) {
    return ane_pow(graph, a, 5);
}

static ane_value *pow_negative(ane_graph *graph, ane_value *a) {
    return ane_pow(graph, a, -2);
}

static ane_value *pow_fractional(ane_graph *graph, ane_value *a) {
    return ane_pow(graph, ane_relu(graph, a), 1.5f);
}

static ane_value *leaky_relu(ane_graph *graph, ane_value *a) {
    return ane_leaky_relu(graph, a, 0.2f);
}

static ane_value *logsumexp(ane_graph *graph, ane_value *a) {
    return ane_logsumexp(graph, a, 1);
}

static ane_value *max_axis(ane_graph *graph, ane_value *a) {
    return ane_max_axis(graph, a, 1);
}

static ane_value *permute(ane_graph *graph, ane_value *a) {
    return ane_permute(graph, a, (int[]){0, -1, 1, 2});
}

static ane_value *pad(ane_graph *graph, ane_value *a) {
    return ane_pad(graph, a, 1, 2, 1);
}

static ane_value *max_pool_padded(ane_graph *graph, ane_value *a) {
    return ane_max_pool_padded(graph, a, 3, 2, 1);
}

static ane_value *avg_pool_padded(ane_graph *graph, ane_value *a) {
    return ane_avg_pool_padded(graph, a, 3, 2, 1);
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
    {"attend_grouped", .programs = 1, .ternary = attend_grouped},
    {"attend_masked", .programs = 1, .ternary = attend_masked},
    {"rotary", .programs = 1, .unary = rotary},
    {"rotary_at_positions", .programs = 1, .binary = rotary_at_positions},
    {"constant_tensor", .programs = 1, .unary = constant_tensor},
    {"one_hot", .programs = 1, .binary = one_hot},
    {"gather", .programs = 1, .binary = gather},
    {"argmax", .programs = 1, .binary = argmax},
    {"equal", .programs = 1, .binary = equal},
    {"greater", .programs = 1, .binary = greater},
    {"greater_equal", .programs = 1, .binary = greater_equal},
    {"less", .programs = 1, .binary = less},
    {"less_equal", .programs = 1, .binary = less_equal},
    {"clamp", .programs = 1, .unary = clamp},
    {"sign", .programs = 1, .binary = sign},
    {"pow_whole", .programs = 1, .unary = pow_whole},
    {"pow_negative", .programs = 1, .unary = pow_negative},
    {"pow_fractional", .programs = 1, .unary = pow_fractional},
    {"leaky_relu", .programs = 1, .unary = leaky_relu},
    {"logsumexp", .programs = 1, .unary = logsumexp},
    {"max_axis", .programs = 1, .unary = max_axis},
    {"permute", .programs = 1, .unary = permute},
    {"pad", .programs = 1, .unary = pad},
    {"max_pool_padded", .programs = 1, .unary = max_pool_padded},
    {"avg_pool_padded", .programs = 1, .unary = avg_pool_padded},
    {"gather_without_axis", .programs = 1, .binary = gather},
    {"where", .programs = 2, .ternary = ane_where},
    {"maximum_with_ties", .programs = 1, .binary = ane_maximum},
    {"minimum", .programs = 1, .binary = ane_minimum},
    {"neg", .programs = 1, .unary = ane_neg},
    {"sin", .programs = 1, .unary = ane_sin},
    {"cos", .programs = 1, .unary = ane_cos},
    {"softplus", .programs = 1, .unary = ane_softplus},
    {"log_softmax", .programs = 1, .unary = ane_log_softmax},
    {"global_max_pool", .programs = 1, .unary = ane_global_max_pool},
    {"global_avg_pool", .programs = 1, .spec = "globalavgpool"},
    {"upsample", .programs = 1, .spec = "upsample:3"},
};

static void ops_match_pytorch(void **state) {
    (void)state;
    check_reference_cases("ops", CASES, ANE_LENGTH(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ops_match_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
