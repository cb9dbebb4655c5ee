// Writes the MIL of the networks that others ran on real chips, and runs it on the simulator.
#pragma once

#include "ane_train/mil/writer.h"
#include "tests/support/support.h"

typedef struct {
    ane_mil_name name;
    ane_shape shape;
} tensor;

enum { NETWORK_MAX_VALUES = 16 };

// A network starts as {0}. It borrows the values of its weights.
typedef struct {
    ane_mil_writer writer;
    int names;
    size_t blob_bytes;  // These follow the weight file's header.
    struct {
        tensor weight;
        const double *values;
    } known[NETWORK_MAX_VALUES];
    size_t known_count;
} network;

tensor net_input(network *net, ane_shape shape);
// `values` may be NULL in a network that is only counted.
tensor net_weight(network *net, ane_shape shape, const double *values);
void net_output(network *net, tensor x);

tensor net_op(network *net, ane_shape shape, const char *op, const ane_mil_arg *arguments,
              int count);
tensor net_unary(network *net, const char *op, tensor x);
// The result has the shape of x.
tensor net_binary(network *net, const char *op, tensor x, tensor y);
tensor net_with_number(network *net, const char *op, tensor x, float y);
// The axis stays, with size 1.
tensor net_reduce(network *net, const char *op, tensor x, int axis);
tensor net_reshape(network *net, tensor x, ane_shape shape);
tensor net_swap_axes(network *net, tensor x, int a, int b);
tensor net_matmul(network *net, tensor x, bool transpose_x, tensor y, bool transpose_y);
// Convolves with stride 1. The weight is [out, in, k, k].
tensor net_conv(network *net, tensor x, tensor weight, int padding);
// Computes multi-head attention on x [tokens, width], as ANEForge writes it. The weights, each
// [width, width], and the biases are those of the query, key, value and output, in that order.
tensor net_attention(network *net, tensor x, int heads, double *const weights[4],
                     double *const biases[4]);

// These two free the network. The caller frees what they give.
char *net_finish(network *net);
// Runs a network that has one input, and gives y. The input and the weights are rounded to fp16.
float *net_run(network *net, tensor x, const double *values, tensor y);
