// Losses against PyTorch. The cases are those of losses.py.
#include "tests/reference/cases.h"

static ane_value *cross_entropy(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_cross_entropy(graph, a, b, 0);
}

static ane_value *cross_entropy_smoothed(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_cross_entropy(graph, a, b, 0.2f);
}

static ane_value *weighted(ane_graph *graph, ane_value *logits, ane_value *target,
                           float smoothing) {
    ane_cross_entropy_options options = {sizeof options, .label_smoothing = smoothing};
    options.class_weights =
        ane_constant_tensor(graph, ANE_SHAPE(5), (float[]){0.5f, 2, 1, 3, 0.25f});
    return ane_cross_entropy_with(graph, logits, target, &options);
}

static ane_value *cross_entropy_soft(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_cross_entropy_with(graph, a, ane_softmax(graph, b), NULL);
}

static ane_value *cross_entropy_soft_weighted_smoothed(ane_graph *graph, ane_value *a,
                                                       ane_value *b) {
    return weighted(graph, a, ane_softmax(graph, b), 0.2f);
}

static ane_value *cross_entropy_weighted(ane_graph *graph, ane_value *a, ane_value *b) {
    return weighted(graph, a, b, 0);
}

static ane_value *cross_entropy_ignored_weighted_smoothed(ane_graph *graph, ane_value *a,
                                                          ane_value *b) {
    return weighted(graph, a, b, 0.2f);
}

static ane_value *cross_entropy_per_sample(ane_graph *graph, ane_value *a, ane_value *b) {
    ane_cross_entropy_options options = {sizeof options, .reduction = ANE_REDUCE_PER_SAMPLE};
    return ane_cross_entropy_with(graph, a, b, &options);
}

static ane_value *mse_per_sample(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_mse_with(graph, a, b, ANE_REDUCE_PER_SAMPLE);
}

static ane_value *binary_cross_entropy_summed(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_binary_cross_entropy_with(graph, a, b, ANE_REDUCE_SUM);
}

static ane_value *l1(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_l1(graph, a, b, ANE_REDUCE_MEAN);
}

static ane_value *huber(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_huber(graph, a, b, 0.75f, ANE_REDUCE_NONE);
}

static ane_value *kl_divergence(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_kl_divergence(graph, ane_log_softmax(graph, a), ane_softmax(graph, b),
                             ANE_REDUCE_BATCH_MEAN);
}

static ane_value *kl_divergence_with_zeros(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_kl_divergence(graph, a, ane_relu(graph, b), ANE_REDUCE_SUM);
}

static const reference_case CASES[] = {
    {"cross_entropy", .programs = 1, .binary = cross_entropy},
    {"cross_entropy_smoothed", .programs = 1, .binary = cross_entropy_smoothed},
    {"cross_entropy_of_sequences", .programs = 1, .binary = cross_entropy},
    {"mse", .programs = 1, .binary = ane_mse},
    {"binary_cross_entropy", .programs = 1, .binary = ane_binary_cross_entropy},
    {"cross_entropy_soft", .programs = 1, .binary = cross_entropy_soft},
    {"cross_entropy_soft_weighted_smoothed", .programs = 1,
     .binary = cross_entropy_soft_weighted_smoothed},
    {"cross_entropy_weighted", .programs = 1, .binary = cross_entropy_weighted},
    {"cross_entropy_ignored_weighted_smoothed", .programs = 1,
     .binary = cross_entropy_ignored_weighted_smoothed},
    {"cross_entropy_per_sample", .programs = 1, .binary = cross_entropy_per_sample},
    {"mse_per_sample", .programs = 1, .binary = mse_per_sample},
    {"binary_cross_entropy_summed", .programs = 1, .binary = binary_cross_entropy_summed},
    {"l1", .programs = 1, .binary = l1},
    {"huber", .programs = 1, .binary = huber},
    {"kl_divergence", .programs = 1, .binary = kl_divergence},
    {"kl_divergence_with_zeros", .programs = 1, .binary = kl_divergence_with_zeros},
    {"cross_entropy_ignored", .programs = 1, .binary = cross_entropy},
};

static void losses_match_pytorch(void **state) {
    (void)state;
    check_reference_cases("losses", CASES, ANE_LENGTH(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(losses_match_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
