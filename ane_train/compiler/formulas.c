#include "ane_train/compiler/formulas.h"

#include <math.h>

#include "ane_train/compiler/ports.h"

static const float GELU_LINEAR = 0.7978845608f, GELU_CUBIC = 0.7978845608f * 0.044715f;

#define LEAST_HALF 0x1p-24f  // This is the least positive value of fp16.

// Adding this to a score makes its softmax 0, and keeps the score finite in fp16.
static const float EXCLUDED = -30000;

static ane_compiler_padded add(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                               ane_compiler_padded b) {
    return ane_compiler_mil_add(mil, a, b);
}

static ane_compiler_padded sub(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                               ane_compiler_padded b) {
    return ane_compiler_mil_sub(mil, a, b);
}

static ane_compiler_padded mul(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                               ane_compiler_padded b) {
    return ane_compiler_mil_mul(mil, a, b);
}

// Computes factor x + offset.
static ane_compiler_padded affine(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                  float factor, float offset) {
    if (factor != 1) x = mul(mil, x, ane_compiler_mil_scalar(mil, factor));
    return offset == 0 ? x : add(mil, x, ane_compiler_mil_scalar(mil, offset));
}

static ane_compiler_padded relu(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return ane_compiler_mil_unary(mil, (ane_compiler_mil_op){"relu", ANE_ZERO_IF_ALL_ZERO}, x);
}

// Limits x to [-bound, bound], and leaves the values within that range exactly as they are.
static ane_compiler_padded clamp(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                 float bound) {
    x = sub(mil, x, relu(mil, affine(mil, x, 1, -bound)));
    return add(mil, x, relu(mil, affine(mil, x, -1, -bound)));
}

// The device computes tanh and sigmoid from tables, so neither is known to be exact anywhere.
static ane_compiler_padded hyperbolic_tangent(ane_compiler_mil_builder *mil,
                                              ane_compiler_padded x) {
    return ane_compiler_mil_unary(mil, (ane_compiler_mil_op){"tanh", ANE_ZERO_UNKNOWN}, x);
}

// Computes (1 + tanh(x)) / 2. That equals sigmoid(2 x), but tanh's table gives a quarter of the
// error.
static ane_compiler_padded half_tanh(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return affine(mil, hyperbolic_tangent(mil, x), 0.5f, 0.5f);
}

static ane_compiler_padded gelu_gate(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return half_tanh(mil, mul(mil, x, affine(mil, mul(mil, x, x), GELU_CUBIC, GELU_LINEAR)));
}

static ane_compiler_padded sigmoid(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return ane_compiler_mil_unary(mil, (ane_compiler_mil_op){"sigmoid", ANE_ZERO_UNKNOWN}, x);
}

// Computes sigmoid(x) from tanh's table, since SiLU multiplies the table's error by x.
static ane_compiler_padded silu_gate(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return half_tanh(mil, affine(mil, x, 0.5f, 0));
}

static ane_compiler_padded silu(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return mul(mil, x, silu_gate(mil, x));
}

static ane_compiler_padded gelu(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return mul(mil, x, gelu_gate(mil, x));
}

// Computes s (1 - s), which is the slope of a sigmoid whose result is s.
static ane_compiler_padded gate_slope(ane_compiler_mil_builder *mil, ane_compiler_padded s) {
    return mul(mil, s, affine(mil, s, -1, 1));
}

// Computes s + s (1 - s) rate, which is the slope of x s for s = sigmoid(u) and rate = x du/dx.
// Callers clamp the x in `rate` where s is flat, because a large rate magnifies the table's error.
static ane_compiler_padded gated_slope(ane_compiler_mil_builder *mil, ane_compiler_padded s,
                                       ane_compiler_padded rate) {
    return add(mil, s, mul(mil, gate_slope(mil, s), rate));
}

static ane_compiler_padded gelu_slope(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    ane_compiler_padded near = clamp(mil, x, 4);
    ane_compiler_padded rate = affine(mil, mul(mil, near, near), 6 * GELU_CUBIC, 2 * GELU_LINEAR);
    return gated_slope(mil, gelu_gate(mil, x), mul(mil, near, rate));
}

// Computes relu's slope as 1 - 2^14 relu(2^-14 - y), which needs no comparison and cannot overflow.
// It is 0 at y = 0, and 1 from 2^-14 up, which is the least normal fp16 value.
static ane_compiler_padded relu_slope(ane_compiler_mil_builder *mil, ane_compiler_padded y) {
    return affine(mil, relu(mil, affine(mil, relu(mil, y), -1, 0x1p-14f)), -0x1p14f, 1);
}

static ane_compiler_padded tanh_slope(ane_compiler_mil_builder *mil, ane_compiler_padded y) {
    return affine(mil, mul(mil, y, y), -1, 1);
}

static ane_compiler_padded silu_slope(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    ane_compiler_padded rate = clamp(mil, x, 10), gate = silu_gate(mil, x);
    return gated_slope(mil, gate, rate);
}

static ane_compiler_padded sign(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return ane_compiler_mil_unary(mil, (ane_compiler_mil_op){"sign", ANE_ZERO_IF_ALL_ZERO}, x);
}

static ane_compiler_padded absolute(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return ane_compiler_mil_unary(mil, (ane_compiler_mil_op){"abs", ANE_ZERO_IF_ALL_ZERO}, x);
}

static ane_compiler_padded exp_unchecked(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    return ane_compiler_mil_unary(mil, (ane_compiler_mil_op){"exp", ANE_ZERO_UNKNOWN}, x);
}

// The padding is zeroed first, since it could hold values whose exponential overflows.
static ane_compiler_padded exponential(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    for (int axis = 0; axis < ANE_AXES; axis++) x = ane_compiler_mil_clean(mil, x, axis);
    return exp_unchecked(mil, x);
}

static ane_compiler_padded exp_slope(ane_compiler_mil_builder *mil, ane_compiler_padded y) {
    (void)mil;
    return y;
}

// log does not compile without an epsilon, which it adds to x.
static ane_compiler_padded logarithm(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    ane_compiler_instruction call = ane_compiler_call1("log", x);
    call.attributes[0] = ane_mil_fp16("epsilon", LEAST_HALF);
    for (int axis = 0; axis < ANE_AXES; axis++) x.dirty[axis] = true;
    return ane_compiler_mil_append(mil, call, x);
}

static ane_compiler_padded maximum(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                   ane_compiler_padded b) {
    return ane_compiler_mil_binary(mil, (ane_compiler_mil_op){"maximum", ANE_ZERO_IF_ALL_ZERO}, a,
                                   b);
}

// Computes x max(x, 2^-24)^-0.5, which is 0 at 0.
static ane_compiler_padded square_root(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    ane_compiler_padded nonzero = maximum(mil, x, ane_compiler_mil_scalar(mil, LEAST_HALF));
    return mul(mil, x, ane_compiler_mil_rsqrt(mil, nonzero, 0));
}

// Computes relu(x) + log(1 + t), with t = exp(-|x|). fp16 loses a small t in 1 + t, so the
// logarithm is then kept between its bounds t - t t / 2 and t.
static ane_compiler_padded softplus(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    ane_compiler_padded t = exp_unchecked(mil, affine(mil, absolute(mil, x), -1, 0));
    ane_compiler_padded rough = logarithm(mil, affine(mil, t, 1, 1));
    rough = maximum(mil, rough, mul(mil, t, affine(mil, t, -0.5f, 1)));
    rough = ane_compiler_mil_binary(mil, (ane_compiler_mil_op){"minimum", ANE_ZERO_IF_ALL_ZERO},
                                    rough, t);
    return add(mil, relu(mil, x), rough);
}

// Computes sigmoid(x) as exp(min(x, 0)) / (1 + exp(-|x|)), since sigmoid's table loses small
// values.
static ane_compiler_padded softplus_slope(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    ane_compiler_padded t = exp_unchecked(mil, affine(mil, absolute(mil, x), -1, 0));
    ane_compiler_padded numerator = exp_unchecked(mil, sub(mil, x, relu(mil, x)));
    return ane_compiler_mil_binary(mil, (ane_compiler_mil_op){"real_div", ANE_ZERO_UNKNOWN},
                                   numerator, affine(mil, t, 1, 1));
}

#define TABLE_ERROR \
    { 0x1p-10f, 0x1p-9f, 0x1p-9f }

static const ane_compiler_activation ACTIVATIONS[ANE_UNARIES] = {
    [ANE_UNARY_RELU] = {relu, relu_slope, .values = ANE_VALUES_NON_NEGATIVE, .basic = true},
    [ANE_UNARY_GELU] = {gelu, gelu_slope, TABLE_ERROR, .basic = true},
    [ANE_UNARY_TANH] = {hyperbolic_tangent, tanh_slope, TABLE_ERROR, .basic = true},
    [ANE_UNARY_SIGMOID] = {sigmoid, gate_slope, TABLE_ERROR, ANE_VALUES_ZERO_TO_ONE, .basic = true},
    [ANE_UNARY_SILU] = {silu, silu_slope, TABLE_ERROR, .basic = true},
    [ANE_UNARY_EXP] = {exponential,
                       exp_slope,
                       {0x1p-7f, LEAST_HALF, 0},
                       .values = ANE_VALUES_POSITIVE},
    [ANE_UNARY_LOG] = {logarithm, NULL, {0x1p-10f, 0x1p-9f, 0x1p-10f}, .needs_positive = true},
    [ANE_UNARY_SQRT] =
        {square_root, NULL, {0x1p-8f, LEAST_HALF, 0}, ANE_VALUES_POSITIVE, .needs_positive = true},
    [ANE_UNARY_ABS] = {absolute, sign, .values = ANE_VALUES_NON_NEGATIVE},
    [ANE_UNARY_SIGN] = {.forward = sign},
    [ANE_UNARY_SOFTPLUS] = {softplus,
                            softplus_slope,
                            {0x1p-7f, LEAST_HALF, 0},
                            .values = ANE_VALUES_POSITIVE},
    [ANE_UNARY_SIN] = {.host_reason = "sin does not compile before the M3"},
    [ANE_UNARY_COS] = {.host_reason = "cos does not compile before the M3"},
};

const ane_compiler_activation *ane_compiler_activation_of(ane_unary function) {
    return &ACTIVATIONS[function];
}

// sqrt and rsqrt are reported to fail inside larger programs, and pow is not.
ane_compiler_padded ane_compiler_mil_rsqrt(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           float epsilon) {
    x = affine(mil, x, 1, epsilon);
    return ane_compiler_mil_binary(mil, (ane_compiler_mil_op){"pow", ANE_ZERO_UNKNOWN}, x,
                                   ane_compiler_mil_scalar(mil, -0.5f));
}

// Returns x's mask along `axis` as a tensor that is not a constant. The mask of stacked images is
// one, and nobody reports an op whose operands are all constants.
static ane_compiler_padded computed_mask(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                         int axis) {
    ane_compiler_padded mask = ane_compiler_mil_mask(mil, x, axis);
    return x.images ? add(mil, sub(mil, x, x), mask) : mask;
}

ane_compiler_padded ane_compiler_mil_pad_with_ones(ane_compiler_mil_builder *mil,
                                                   ane_compiler_padded x) {
    for (int axis = 0; axis < ANE_AXES; axis++) {
        if (x.valid[axis] == x.dims[axis]) continue;
        ane_compiler_padded outside = affine(mil, computed_mask(mil, x, axis), -1, 1);
        x = add(mil, ane_compiler_mil_clean(mil, x, axis), outside);
    }
    return x;
}

ane_compiler_padded ane_compiler_mil_masked_sum(ane_compiler_mil_builder *mil,
                                                ane_compiler_padded x, int axis) {
    return ane_compiler_mil_sum(mil, ane_compiler_mil_clean(mil, x, axis), axis);
}

// Returns x + 30,000 (kept - 1), where each element of `kept` is 0 or 1.
static ane_compiler_padded exclude(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                   ane_compiler_padded kept) {
    return add(mil, x, affine(mil, kept, -EXCLUDED, EXCLUDED));
}

ane_compiler_padded ane_compiler_mil_exclude_padding(ane_compiler_mil_builder *mil,
                                                     ane_compiler_padded x, int axis) {
    if (x.valid[axis] == x.dims[axis]) return x;
    return exclude(mil, x, computed_mask(mil, x, axis));
}

ane_compiler_padded ane_compiler_mil_softmax(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             bool causal) {
    const int last = ANE_AXES - 1;
    ane_compiler_port_tensor triangle = {
        .kind = ANE_PORT_TENSOR_TRIANGLE,
        .node = -1,
        .layout = {.size = {1, x.valid[1], x.valid[last]}, .padded = {1, x.dims[1], x.dims[last]}}};
    x = causal ? exclude(mil, x, ane_compiler_mil_input(mil, triangle, true))
               : ane_compiler_mil_exclude_padding(mil, x, last);
    ane_compiler_instruction softmax = ane_compiler_call1("softmax", x);
    softmax.attributes[0] = ane_mil_int("axis", -1);
    for (int axis = 0; axis < ANE_AXES; axis++) x.dirty[axis] = true;
    return ane_compiler_mil_append(mil, softmax, x);
}

ane_compiler_padded ane_compiler_mil_softmax_gradient(ane_compiler_mil_builder *mil,
                                                      ane_compiler_padded y, ane_compiler_padded g,
                                                      int axis) {
    return mul(mil, y, sub(mil, g, ane_compiler_mil_masked_sum(mil, mul(mil, y, g), axis)));
}

static ane_compiler_padded mean(ane_compiler_mil_builder *mil, ane_compiler_padded x, int axis) {
    return affine(mil, ane_compiler_mil_masked_sum(mil, x, axis), 1 / (float)x.valid[axis], 0);
}

static ane_compiler_padded sum_of_squares(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                          int axis) {
    return ane_compiler_mil_masked_sum(mil, mul(mil, x, x), axis);
}

typedef struct {
    ane_compiler_padded centered, factor;  // Their product is the normalised tensor.
} normalized;

// Finds the factor (mean(x²) + epsilon)^-0.5. A sum of squares that overflowed would silently make
// it 0, so each row is first multiplied by shrink = (1 + sum((x / 128)²))^-0.5. That is about 1 for
// small rows, and cancels in the result.
static normalized normalize(ane_compiler_mil_builder *mil, const ane_attributes *how,
                            ane_compiler_padded x, int axis) {
    float length = (float)x.valid[axis], down = exp2f(-ceilf(log2f(length) / 2));
    if (how->centered)
        x = sub(mil, x, affine(mil, mean(mil, affine(mil, x, down, 0), axis), 1 / down, 0));
    x = ane_compiler_mil_clean(mil, x, axis);
    ane_compiler_padded rough = sum_of_squares(mil, affine(mil, x, 0x1p-7f, 0), axis);
    ane_compiler_padded shrink = ane_compiler_mil_rsqrt(mil, rough, 1);
    ane_compiler_padded floor = affine(mil, mul(mil, shrink, shrink), length * how->scalar, 0);
    ane_compiler_padded sum = add(mil, sum_of_squares(mil, mul(mil, x, shrink), axis), floor);
    ane_compiler_padded factor = affine(mil, ane_compiler_mil_rsqrt(mil, sum, 0), sqrtf(length), 0);
    return (normalized){x, mul(mil, factor, shrink)};
}

ane_compiler_padded ane_compiler_mil_normalize(ane_compiler_mil_builder *mil,
                                               const ane_attributes *how, ane_compiler_padded x,
                                               int axis) {
    normalized norm = normalize(mil, how, x, axis);
    return mul(mil, norm.centered, norm.factor);
}

ane_compiler_padded ane_compiler_mil_normalize_gradient(ane_compiler_mil_builder *mil,
                                                        const ane_attributes *how,
                                                        ane_compiler_padded x,
                                                        ane_compiler_padded g, int axis) {
    normalized norm = normalize(mil, how, x, axis);
    ane_compiler_padded n = mul(mil, norm.centered, norm.factor);
    ane_compiler_padded rest = sub(mil, g, mul(mil, n, mean(mil, mul(mil, g, n), axis)));
    if (how->centered) rest = sub(mil, rest, mean(mil, g, axis));
    return mul(mil, rest, norm.factor);
}
