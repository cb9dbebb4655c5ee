// Part of <ane_train.h>: describing a computation. Layouts and formulas are PyTorch's.
//
// A builder returns a value that the graph owns, or NULL once any builder has failed. Builders
// accept NULL, so a chain of them needs one check at its end: ane_graph_status().
#pragma once

typedef struct ane_graph ane_graph;
typedef struct ane_value ane_value;

// As a first dimension: the graph's batch size. Such a tensor may be given fewer rows than that,
// and losses, sums, means and batch norm then leave the missing rows out.
#define ANE_BATCH (-1)

typedef struct {
    int rank;     // 0 for a scalar. Ops take ranks up to 4.
    int dims[7];  // Outermost first.
} ane_shape;

// The shape whose dimensions are the leading non-zero arguments.
ANE_API ane_shape ane_shape_of(int d0, int d1, int d2, int d3);
// ANE_SHAPE(ANE_BATCH, 784), with one to four dimensions.
#define ANE_SHAPE(...) ANE_SHAPE_PADDED_(__VA_ARGS__, 0, 0, 0, 0)
#define ANE_SHAPE_PADDED_(d0, d1, d2, d3, ...) ane_shape_of(d0, d1, d2, d3)
ANE_API size_t ane_shape_count(ane_shape shape);

ANE_API ane_status ane_graph_create(int batch, ane_graph **out);
// The first failure of a builder, whose message it puts back in ane_last_error().
ANE_API ane_status ane_graph_status(const ane_graph *graph);
ANE_API void ane_graph_free(ane_graph *graph);
// Sets the scalar that backward passes differentiate. It also takes effect in sessions that already
// exist, from their next pass.
ANE_API void ane_graph_set_loss(ane_graph *graph, ane_value *loss);
// Stops training the parameter of this name, or all those under it: "0" covers "0.weight".
// It also takes effect in sessions that already exist, from their next pass. A frozen batch norm
// uses its stored statistics in training too.
ANE_API void ane_graph_freeze(ane_graph *graph, const char *name);
// The input, parameter or named value called `name`. Share a parameter by using it again.
ANE_API ane_value *ane_graph_find(ane_graph *graph, const char *name);
// With ANE_BATCH resolved to the batch size. Rank 0 for NULL.
ANE_API ane_shape ane_value_shape(const ane_value *value);

// Sources

typedef enum { ANE_INIT_CONSTANT, ANE_INIT_UNIFORM, ANE_INIT_NORMAL } ane_init;

ANE_API ane_value *ane_input(ane_graph *graph, const char *name, ane_shape shape);
// An input of whole numbers from 0 to `classes` - 1: labels or tokens.
ANE_API ane_value *ane_index_input(ane_graph *graph, const char *name, ane_shape shape,
                                   int classes);
// `scale` is the constant, the bound of the uniform range, or the normal's deviation.
ANE_API ane_value *ane_parameter(ane_graph *graph, const char *name, ane_shape shape, ane_init init,
                                 float scale);
ANE_API ane_value *ane_scalar(ane_graph *graph, float value);
// Names `x`, so that a session can watch or write it. Returns `x`.
ANE_API ane_value *ane_name(ane_graph *graph, const char *name, ane_value *x);
// Names `x` and has every pass keep it for reading. Returns `x`.
ANE_API ane_value *ane_output(ane_graph *graph, const char *name, ane_value *x);

// Ops. Elementwise ops of two operands broadcast as NumPy does. A negative axis counts from the
// end.

ANE_API ane_value *ane_add(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_sub(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_mul(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_div(ane_graph *graph, ane_value *a, ane_value *b);
// Where a equals b, each gets half of the gradient.
ANE_API ane_value *ane_maximum(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_relu(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_gelu(ane_graph *graph, ane_value *x);  // The tanh form.
ANE_API ane_value *ane_tanh(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_sigmoid(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_silu(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_exp(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_log(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_sqrt(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_abs(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_softmax(ane_graph *graph, ane_value *x);  // Over the last axis.
// [..., M, K] times [K, N], or times [..., K, N] with the same leading dimensions.
ANE_API ane_value *ane_matmul(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_transpose(ane_graph *graph, ane_value *x, int axis_a, int axis_b);
ANE_API ane_value *ane_reshape(ane_graph *graph, ane_value *x, ane_shape shape);
ANE_API ane_value *ane_flatten(ane_graph *graph, ane_value *x);  // Keeps the first axis.
ANE_API ane_value *ane_slice(ane_graph *graph, ane_value *x, int axis, int start, int length);
ANE_API ane_value *ane_concat(ane_graph *graph, ane_value *a, ane_value *b, int axis);
ANE_API ane_value *ane_sum(ane_graph *graph, ane_value *x);   // Of all elements.
ANE_API ane_value *ane_mean(ane_graph *graph, ane_value *x);  // Of all elements.
// These two leave the axis in place, with length 1.
ANE_API ane_value *ane_sum_axis(ane_graph *graph, ane_value *x, int axis);
ANE_API ane_value *ane_mean_axis(ane_graph *graph, ane_value *x, int axis);
ANE_API ane_value *ane_stop_gradient(ane_graph *graph, ane_value *x);
// Images are [batch, channels, height, width]; `weight` is [out, channels, height, width].
ANE_API ane_value *ane_convolve(ane_graph *graph, ane_value *x, ane_value *weight, int stride,
                                int padding);
ANE_API ane_value *ane_max_pool(ane_graph *graph, ane_value *x, int kernel, int stride);
ANE_API ane_value *ane_avg_pool(ane_graph *graph, ane_value *x, int kernel, int stride);
// Zeroes a share `rate` of the values while training, and scales up the rest.
ANE_API ane_value *ane_dropout(ane_graph *graph, ane_value *x, float rate);
// The rows of `table` that `indices` name.
ANE_API ane_value *ane_lookup(ane_graph *graph, ane_value *table, ane_value *indices);
// Scaled dot-product attention on [batch, time, width], with each head a run of the width.
ANE_API ane_value *ane_attend(ane_graph *graph, ane_value *query, ane_value *key, ane_value *value,
                              int heads, bool causal);

// Losses. Each is a mean.

// `logits` is the shape of `labels` and then one axis of classes.
ANE_API ane_value *ane_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *labels,
                                     float label_smoothing);
ANE_API ane_value *ane_mse(ane_graph *graph, ane_value *prediction, ane_value *target);
ANE_API ane_value *ane_binary_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *target);

// Layers. Each makes parameters NAME.weight and NAME.bias, initialised as PyTorch does, or shares
// them if they exist.

ANE_API ane_value *ane_linear(ane_graph *graph, const char *name, ane_value *x, int outputs,
                              bool bias);
ANE_API ane_value *ane_conv(ane_graph *graph, const char *name, ane_value *x, int channels,
                            int kernel, int stride, int padding, bool bias);
// Over axis 1. Also keeps NAME.running_mean and NAME.running_var, which evaluation uses.
ANE_API ane_value *ane_batch_norm(ane_graph *graph, const char *name, ane_value *x);
ANE_API ane_value *ane_layer_norm(ane_graph *graph, const char *name, ane_value *x, bool bias);
ANE_API ane_value *ane_rms_norm(ane_graph *graph, const char *name, ane_value *x);
ANE_API ane_value *ane_embedding(ane_graph *graph, const char *name, ane_value *indices, int width);
// Causal multi-head self-attention, with the linear layers NAME.qkv and NAME.proj.
ANE_API ane_value *ane_attention(ane_graph *graph, const char *name, ane_value *x, int heads,
                                 bool bias);
// A whole model from its spec, such as "linear:256,relu,linear:10" (docs/models.md). The layers
// and their results are named "0", "1" and so on. `outputs` sizes the last layer of shorthands
// such as "mlp:256".
ANE_API ane_value *ane_layers(ane_graph *graph, const char *spec, ane_value *x, int outputs);
