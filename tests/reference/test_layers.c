// Layers against PyTorch. The cases are those of layers.py.
#include "tests/reference/cases.h"

static ane_value *embedding(ane_graph *graph, ane_value *a) {
    return ane_embedding(graph, "0", a, 6);
}

static ane_value *attention(ane_graph *graph, ane_value *a) {
    return ane_attention(graph, "0", a, 2, true);
}

static ane_value *conv_1d_transposed(ane_graph *graph, ane_value *a) {
    ane_conv_options options = {sizeof options, .stride = 2,        .padding = 1,
                                .groups = 2,    .transposed = true, .output_padding = 1};
    return ane_conv_with(graph, "0", a, 6, 3, true, &options);
}

static ane_value *gru_with_state(ane_graph *graph, ane_value *a, ane_value *b, ane_value *c) {
    ane_value *hidden[] = {b, c}, *states = ane_gru(graph, "0", a, 5, 2, hidden);
    return ane_concat(graph, ane_flatten(graph, states), hidden[0], 1);
}

static ane_value *lstm_with_state(ane_graph *graph, ane_value *a, ane_value *b, ane_value *c) {
    ane_lstm(graph, "0", a, 5, 1, &b, &c);
    return ane_concat(graph, b, c, 1);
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
    {"conv_1d_transposed", .programs = 2, .unary = conv_1d_transposed},
    {"gru_with_state", .programs = 2, .ternary = gru_with_state},
    {"lstm_with_state", .programs = 1, .ternary = lstm_with_state},
    {"conv_grouped", .programs = 1, .spec = "conv:6:groups=2"},
    {"conv_transposed", .programs = 2, .spec = "convtranspose:6:3:2:1:1:groups=2"},
    {"conv_1d", .programs = 1, .spec = "conv1d:6:stride=2:groups=2"},
    {"group_norm", .programs = 1, .spec = "groupnorm:2"},
    {"batch_norm_tuned", .programs = 1, .spec = "batchnorm:epsilon=0.25:momentum=0.4"},
    {"layer_norm_tuned", .programs = 1, .spec = "layernorm:epsilon=0.25"},
    {"rms_norm_tuned", .programs = 1, .spec = "rmsnorm:epsilon=0.25"},
    {"gru", .programs = 1, .spec = "gru:5"},
    {"lstm_last", .programs = 3, .spec = "lstm:5:layers=2:last=1"},
};

static void layers_match_pytorch(void **state) {
    (void)state;
    check_reference_cases("layers", CASES, ANE_LENGTH(CASES));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(layers_match_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
