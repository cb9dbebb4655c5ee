#include "tests/mil/hardware/timed_programs.h"

#include <ctype.h>

#include "tests/mil/hardware/network.h"

// Each function below gets the numbers of a description, in order.

static void linear(network *net, const int *n) {
    tensor x = net_input(net, ANE_SHAPE(n[0], n[1]));
    net_output(net, net_matmul(net, x, false, net_weight(net, ANE_SHAPE(n[2], n[3]), NULL), true));
}

static tensor dense(network *net, tensor x, tensor weight) {
    tensor bias = net_input(net, ANE_SHAPE(1, weight.shape.dims[1]));
    return net_binary(net, "add", net_matmul(net, x, false, weight, false), bias);
}

static void matmul_and_bias(network *net, const int *n) {
    tensor x = net_input(net, ANE_SHAPE(n[0], n[1]));
    net_output(net, dense(net, x, net_input(net, ANE_SHAPE(n[2], n[3]))));
}

static tensor conv(network *net, tensor x, int channels, int side, int padding) {
    ane_shape shape = ANE_SHAPE(channels, x.shape.dims[1], side, side);
    return net_conv(net, x, net_weight(net, shape, NULL), padding);
}

// The numbers are the kernel's two sides, the input's shape, and the channels of the result.
static tensor one_conv(network *net, const int *n, int padding) {
    return conv(net, net_input(net, ANE_SHAPE(n[2], n[3], n[4], n[5])), n[6], n[0], padding);
}

static void valid_conv(network *net, const int *n) {
    net_output(net, one_conv(net, n, 0));
}

static void same_conv(network *net, const int *n) {
    net_output(net, one_conv(net, n, 1));
}

static void conv_and_relu(network *net, const int *n) {
    net_output(net, net_unary(net, "relu", one_conv(net, n, 1)));
}

static void convs_and_relus(network *net, const int *n) {
    tensor x = net_unary(net, "relu", one_conv(net, n + 1, 1));
    for (int i = 1; i < n[0]; i++) x = net_unary(net, "relu", conv(net, x, n[7], n[1], 1));
    net_output(net, x);
}

static tensor cast(network *net, tensor x, const char *type) {
    return net_op(net, x.shape, "cast",
                  ANE_MIL_ARGS(ane_mil_string("dtype", type), ane_mil_variable("x", x.name.text)));
}

static void conv_with_fp32_ports(network *net, const int *n) {
    net->writer.fp32 = true;
    tensor x = net_input(net, ANE_SHAPE(n[3], n[4], n[5], n[6]));
    net->writer.fp32 = false;
    x = conv(net, cast(net, x, "fp16"), n[7], 1, 0);
    net->writer.fp32 = true;
    net_output(net, cast(net, x, "fp32"));
}

static void chained_convs(network *net, const int *n) {
    tensor x = net_input(net, ANE_SHAPE(1, n[3], 1, n[4]));
    for (int i = 0; i < n[0]; i++) x = conv(net, x, n[3], 1, 0);
    net_output(net, x);
}

static void swiglu(network *net, const int *n) {
    tensor x = net_input(net, ANE_SHAPE(1, n[0], 1, n[3]));
    tensor gate = net_unary(net, "silu", conv(net, x, n[1], 1, 0));
    net_output(net, conv(net, net_binary(net, "mul", gate, conv(net, x, n[1], 1, 0)), n[2], 1, 0));
}

// The description gives no number of positions. A language model classifies one at a time.
static void classifier(network *net, const int *n) {
    net_output(net, conv(net, net_input(net, ANE_SHAPE(1, n[0], 1, 1)), n[1], 1, 0));
}

static void attention(network *net, const int *n) {
    double *const none[4] = {NULL};
    net_output(net, net_attention(net, net_input(net, ANE_SHAPE(n[0], n[1])), n[2], none, none));
}

// Gives some of the columns of x [1, rows, 1, all columns] as [1, 1, rows, columns].
static tensor columns_of(network *net, tensor x, int first, int columns) {
    int rows = x.shape.dims[1], begin[] = {0, 0, 0, first};
    ane_shape size = ANE_SHAPE(1, rows, 1, columns);
    x = net_op(net, size, "slice_by_size",
               ANE_MIL_ARGS(ane_mil_ints("begin", begin, 4), ane_mil_ints("size", size.dims, 4),
                            ane_mil_variable("x", x.name.text)));
    return net_reshape(net, x, ANE_SHAPE(1, 1, rows, columns));
}

static void packed_matmul(network *net, const int *n) {
    int in = n[0], out = n[1], tokens = n[2];
    tensor packed = net_input(net, ANE_SHAPE(1, in, 1, tokens + out));
    tensor x = net_swap_axes(net, columns_of(net, packed, 0, tokens), 2, 3);
    tensor y = net_matmul(net, x, false, columns_of(net, packed, tokens, out), false);
    net_output(net, net_reshape(net, net_swap_axes(net, y, 2, 3), ANE_SHAPE(1, out, 1, tokens)));
}

// The numbers end with the batch and the widths. The inputs are x, the targets, three weights,
// three biases and a scale. The outputs are the loss and six gradients.
static void mlp_step(network *net, const int *n) {
    enum { LAYERS = 3 };
    const int batch = n[4], *widths = n + 5;
    tensor values[LAYERS + 1] = {net_input(net, ANE_SHAPE(batch, widths[0]))}, weights[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        weights[i] = net_input(net, ANE_SHAPE(widths[i], widths[i + 1]));
        values[i + 1] = dense(net, values[i], weights[i]);
        if (i + 1 < LAYERS) values[i + 1] = net_unary(net, "relu", values[i + 1]);
    }
    tensor miss = net_binary(net, "sub", values[LAYERS], net_input(net, values[LAYERS].shape));
    net_output(net, net_reduce(net, "reduce_sum", net_binary(net, "mul", miss, miss), 0));
    tensor gradient = net_binary(net, "mul", miss, net_input(net, ANE_SHAPE(1, 1)));
    for (int i = LAYERS - 1; i >= 0; i--) {
        net_output(net, net_matmul(net, values[i], true, gradient, false));
        net_output(net, net_reduce(net, "reduce_sum", gradient, 0));
        if (i == 0) break;
        gradient = net_matmul(net, gradient, false, weights[i], true);
        gradient = net_binary(net, "mul", gradient, net_unary(net, "sign", values[i]));
    }
}

// The first row whose words occur in a description builds its program.
static const struct {
    const char *words;
    void (*build)(network *net, const int *numbers);
} builders[] = {
    {"linear x[", linear},
    {"matmul x[", linear},
    {"matmul + bias", matmul_and_bias},
    {"x (conv 3x3 same + relu)", convs_and_relus},
    {"conv 3x3 same + relu", conv_and_relu},
    {"conv 3x3 same", same_conv},
    {"conv 3x3 valid", valid_conv},
    {"cast, conv 1x1, cast", conv_with_fp32_ports},
    {"chained conv 1x1 with distinct weights", chained_convs},
    {"conv 1x1, x[", valid_conv},
    {"SwiGLU", swiglu},
    {"classifier", classifier},
    {"multi-head attention", attention},
    {"slice, reshape, transpose, matmul", packed_matmul},
    {"MLP with biases", mlp_step},
};

ane_cost_counts count_described_program(const char *description) {
    int numbers[16] = {0};
    size_t count = 0, row = 0;
    for (const char *at = description; *at && count < ANE_LENGTH(numbers);) {
        char *end = NULL;
        if (isdigit((unsigned char)*at)) numbers[count++] = (int)strtol(at, &end, 10);
        at = end ? end : at + 1;
    }
    while (row < ANE_LENGTH(builders) && !strstr(description, builders[row].words)) row++;
    if (row == ANE_LENGTH(builders)) print_error("nothing builds \"%s\"\n", description);
    assert_true(row < ANE_LENGTH(builders));
    network net = {0};
    builders[row].build(&net, numbers);
    char *text = net_finish(&net);
    mil_checked checked;
    ane_mil_report report;
    assert_ok(ane_mil_check_text(text, strlen(text), NULL, 0, &checked));
    assert_true(checked.parsed);
    ane_cost_counts counts = ane_cost_count_tree(&checked.tree, &report);
    if (!report.counted_all) fail_msg("the MIL for \"%s\" is not valid", description);
    ane_mil_checked_free(&checked);
    free(text);
    return counts;
}
