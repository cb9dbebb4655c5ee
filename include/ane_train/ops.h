// Part of <ane_train.h>: the ops, which are builders (graph.h) that make no parameters. A negative
// axis counts from the end. Options may be NULL, which means their defaults.
#pragma once

// Arithmetic. Ops of several operands broadcast them as NumPy does.

ANE_API ane_value *ane_add(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_sub(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_mul(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_div(ane_graph *graph, ane_value *a, ane_value *b);
// Where a equals b, each gets half of the gradient.
ANE_API ane_value *ane_maximum(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_minimum(ane_graph *graph, ane_value *a, ane_value *b);
// A bound may be infinite. A value that equals a bound gets no gradient, as in PyTorch 2.16.
ANE_API ane_value *ane_clamp(ane_graph *graph, ane_value *x, float low, float high);
ANE_API ane_value *ane_neg(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_abs(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_sign(ane_graph *graph, ane_value *x);  // -1, 0 or 1.
// Unless the exponent is a whole number, x must not be negative.
ANE_API ane_value *ane_pow(ane_graph *graph, ane_value *x, float exponent);
ANE_API ane_value *ane_sqrt(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_exp(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_log(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_sin(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_cos(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_stop_gradient(ane_graph *graph, ane_value *x);

// Comparisons give 1 or 0, and pass no gradient. They also take indices.

ANE_API ane_value *ane_equal(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_greater(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_greater_equal(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_less(ane_graph *graph, ane_value *a, ane_value *b);
ANE_API ane_value *ane_less_equal(ane_graph *graph, ane_value *a, ane_value *b);
// Gives a where the condition is not 0, and b elsewhere. Both must be finite everywhere.
ANE_API ane_value *ane_where(ane_graph *graph, ane_value *condition, ane_value *a, ane_value *b);

// Activations

ANE_API ane_value *ane_relu(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_leaky_relu(ane_graph *graph, ane_value *x, float slope);
ANE_API ane_value *ane_gelu(ane_graph *graph, ane_value *x);  // The tanh form.
ANE_API ane_value *ane_tanh(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_sigmoid(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_silu(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_softplus(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_softmax(ane_graph *graph, ane_value *x);      // Over the last axis.
ANE_API ane_value *ane_log_softmax(ane_graph *graph, ane_value *x);  // Over the last axis.
// Zeroes a share `rate` of the values while training, and scales up the rest.
ANE_API ane_value *ane_dropout(ane_graph *graph, ane_value *x, float rate);

// Reductions

ANE_API ane_value *ane_sum(ane_graph *graph, ane_value *x);   // Of all elements.
ANE_API ane_value *ane_mean(ane_graph *graph, ane_value *x);  // Of all elements.
// The others leave the axis in place, with length 1.
ANE_API ane_value *ane_sum_axis(ane_graph *graph, ane_value *x, int axis);
ANE_API ane_value *ane_mean_axis(ane_graph *graph, ane_value *x, int axis);
ANE_API ane_value *ane_logsumexp(ane_graph *graph, ane_value *x, int axis);
// Equal maxima share the gradient evenly.
ANE_API ane_value *ane_max_axis(ane_graph *graph, ane_value *x, int axis);
// The index of the first maximum.
ANE_API ane_value *ane_argmax(ane_graph *graph, ane_value *x, int axis);

// Shapes. All but ane_concat() and ane_pad() also take indices.

ANE_API ane_value *ane_reshape(ane_graph *graph, ane_value *x, ane_shape shape);
ANE_API ane_value *ane_flatten(ane_graph *graph, ane_value *x);  // Keeps the first axis.
ANE_API ane_value *ane_transpose(ane_graph *graph, ane_value *x, int axis_a, int axis_b);
// `order` has an entry for each axis: axis i of the result is axis order[i] of x.
ANE_API ane_value *ane_permute(ane_graph *graph, ane_value *x, const int *order);
ANE_API ane_value *ane_slice(ane_graph *graph, ane_value *x, int axis, int start, int length);
ANE_API ane_value *ane_concat(ane_graph *graph, ane_value *a, ane_value *b, int axis);
// Adds zeros at the two ends of an axis.
ANE_API ane_value *ane_pad(ane_graph *graph, ane_value *x, int axis, int before, int after);

// Indices

// The rows of `table` that `indices` name.
ANE_API ane_value *ane_lookup(ane_graph *graph, ane_value *table, ane_value *indices);
// Adds a last axis with an element for each class. An ignored label gives zeros.
ANE_API ane_value *ane_one_hot(ane_graph *graph, ane_value *indices);
// Picks elements of x, which must be finite, along an axis. The result has the shape of `indices`.
// That is x's shape with any length on the axis, or without the axis: from values [batch, actions]
// and indices [batch], it gives values[i, indices[i]].
ANE_API ane_value *ane_gather(ane_graph *graph, ane_value *x, int axis, ane_value *indices);

// Matmuls and attention

// [..., M, K] times [K, N], or times [..., K, N] with the same leading dimensions.
ANE_API ane_value *ane_matmul(ane_graph *graph, ane_value *a, ane_value *b);
// Scaled dot-product attention on [batch, time, width], with each head a run of the width.
ANE_API ane_value *ane_attend(ane_graph *graph, ane_value *query, ane_value *key, ane_value *value,
                              int heads, bool causal);

typedef struct {
    size_t size;
    int heads;  // 1 by default.
    // If this is not 0, the keys and values have only this many heads, and are narrower by as much.
    // Head h of the query uses their head h / (heads / key_heads).
    int key_heads;
    bool causal;
    // NULL, or 1 where a query may see a key and 0 where not. It broadcasts to [batch, heads,
    // queries, keys], and must leave each query a key.
    ane_value *mask;
} ane_attend_options;

ANE_API void ane_attend_options_init(ane_attend_options *options, size_t size);
static inline ane_attend_options ane_attend_options_default(void) {
    ane_attend_options options;
    ane_attend_options_init(&options, sizeof options);
    return options;
}

ANE_API ane_value *ane_attend_with(ane_graph *graph, ane_value *query, ane_value *key,
                                   ane_value *value, const ane_attend_options *options);
// Rotary positions on x [batch, time, width], as in Llama. Within a head of d elements, element i
// and element i + d / 2 are rotated by the angle position * base^(-2 i / d). `positions` is indices
// of [time] or [batch, time], or NULL for 0, 1, 2 and so on.
ANE_API ane_value *ane_rotary(ane_graph *graph, ane_value *x, int heads, float base,
                              ane_value *positions);

// Images, which are [batch, channels, height, width]

// `weight` is [out, channels, height, width].
ANE_API ane_value *ane_convolve(ane_graph *graph, ane_value *x, ane_value *weight, int stride,
                                int padding);

typedef struct {
    size_t size;
    int stride, padding;  // 1 and 0 by default.
    // 1 by default. Groups save parameters, but take as long as the convolution without them.
    int groups;
    bool transposed;
    int output_padding;  // Lengthens the sides of a transposed convolution's result.
} ane_conv_options;

ANE_API void ane_conv_options_init(ane_conv_options *options, size_t size);
static inline ane_conv_options ane_conv_options_default(void) {
    ane_conv_options options;
    ane_conv_options_init(&options, sizeof options);
    return options;
}

// `weight` is [out, channels / groups, height, width] or, if transposed, [channels, out / groups,
// height, width]. If x and the weight have no height axis, the convolution is one-dimensional.
ANE_API ane_value *ane_convolve_with(ane_graph *graph, ane_value *x, ane_value *weight,
                                     const ane_conv_options *options);
ANE_API ane_value *ane_max_pool(ane_graph *graph, ane_value *x, int kernel, int stride);
ANE_API ane_value *ane_avg_pool(ane_graph *graph, ane_value *x, int kernel, int stride);
// The padding is at most half of the kernel. A maximum skips it, and an average counts it as zeros.
ANE_API ane_value *ane_max_pool_padded(ane_graph *graph, ane_value *x, int kernel, int stride,
                                       int padding);
ANE_API ane_value *ane_avg_pool_padded(ane_graph *graph, ane_value *x, int kernel, int stride,
                                       int padding);
// These two give [batch, channels, 1, 1].
ANE_API ane_value *ane_global_max_pool(ane_graph *graph, ane_value *x);
ANE_API ane_value *ane_global_avg_pool(ane_graph *graph, ane_value *x);
// Repeats each pixel `factor` times down and across.
ANE_API ane_value *ane_upsample(ane_graph *graph, ane_value *x, int factor);
