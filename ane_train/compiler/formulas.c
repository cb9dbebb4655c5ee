// Activations, softmax and norms, in the ops that every chip is reported to run.
#include <math.h>

#include "ane_train/compiler/code.h"

static const float GELU_LINEAR = 0.7978845608f, GELU_CUBIC = 0.7978845608f * 0.044715f;

// Added to a score, it leaves softmax nothing there, and it is still finite.
static const float EXCLUDED = -30000;

static ane_term add(ane_code *code, ane_term a, ane_term b) {
    return ane_code_binary(code, ANE_CODE_ADD, a, b);
}

static ane_term sub(ane_code *code, ane_term a, ane_term b) {
    return ane_code_binary(code, ANE_CODE_SUB, a, b);
}

static ane_term mul(ane_code *code, ane_term a, ane_term b) {
    return ane_code_binary(code, ANE_CODE_MUL, a, b);
}

// factor x + offset
static ane_term affine(ane_code *code, ane_term x, float factor, float offset) {
    if (factor != 1) x = mul(code, x, ane_code_scalar(code, factor));
    return offset == 0 ? x : add(code, x, ane_code_scalar(code, offset));
}

static ane_term relu(ane_code *code, ane_term x) {
    return ane_code_unary(code, ANE_CODE_RELU, x);
}

// Leaves values within the bound exactly as they are.
static ane_term clamp(ane_code *code, ane_term x, float bound) {
    x = sub(code, x, relu(code, affine(code, x, 1, -bound)));
    return add(code, x, relu(code, affine(code, x, -1, -bound)));
}

// From tanh, whose table is four times as close as sigmoid's for this.
static ane_term half_tanh(ane_code *code, ane_term x) {
    return affine(code, ane_code_unary(code, ANE_CODE_TANH, x), 0.5f, 0.5f);
}

static ane_term gelu_gate(ane_code *code, ane_term x) {
    return half_tanh(code, mul(code, x, affine(code, mul(code, x, x), GELU_CUBIC, GELU_LINEAR)));
}

static ane_term sigmoid(ane_code *code, ane_term x) {
    return ane_code_unary(code, ANE_CODE_SIGMOID, x);
}

ane_term ane_code_activation(ane_code *code, ane_unary function, ane_term x) {
    switch (function) {
        case ANE_UNARY_RELU: return relu(code, x);
        case ANE_UNARY_TANH: return ane_code_unary(code, ANE_CODE_TANH, x);
        case ANE_UNARY_SIGMOID: return sigmoid(code, x);
        case ANE_UNARY_SILU: return mul(code, x, sigmoid(code, x));
        default: return mul(code, x, gelu_gate(code, x));
    }
}

// s (1 - s)
static ane_term gate_slope(ane_code *code, ane_term s) {
    return mul(code, s, affine(code, s, -1, 1));
}

// The slope of x s, where the gate s has the slope s (1 - s) rate. Callers clamp the x in `rate`
// where the gate is flat, since it magnifies the table's error there.
static ane_term gated_slope(ane_code *code, ane_term s, ane_term rate) {
    return add(code, s, mul(code, gate_slope(code, s), rate));
}

static ane_term gelu_slope(ane_code *code, ane_term x) {
    ane_term near = clamp(code, x, 4);
    ane_term rate = affine(code, mul(code, near, near), 6 * GELU_CUBIC, 2 * GELU_LINEAR);
    return gated_slope(code, gelu_gate(code, x), mul(code, near, rate));
}

// With no comparisons, the step is a ramp from 0 to 2^-14, the least normal fp16 value.
static ane_term relu_slope(ane_code *code, ane_term y) {
    return affine(code, relu(code, affine(code, relu(code, y), -0x1p14f, 1)), -1, 1);
}

static ane_term slope(ane_code *code, ane_unary function, ane_term saved) {
    switch (function) {
        case ANE_UNARY_RELU: return relu_slope(code, saved);
        case ANE_UNARY_TANH: return affine(code, mul(code, saved, saved), -1, 1);
        case ANE_UNARY_SIGMOID: return gate_slope(code, saved);
        case ANE_UNARY_SILU: return gated_slope(code, sigmoid(code, saved), clamp(code, saved, 10));
        default: return gelu_slope(code, saved);
    }
}

ane_term ane_code_activation_gradient(ane_code *code, ane_unary function, ane_term saved,
                                      ane_term g) {
    return mul(code, g, slope(code, function, saved));
}

// sqrt and rsqrt are reported to fail inside larger programs, and pow is not.
ane_term ane_code_rsqrt(ane_code *code, ane_term x, float epsilon) {
    x = affine(code, x, 1, epsilon);
    return ane_code_binary(code, ANE_CODE_POW, x, ane_code_scalar(code, -0.5f));
}

ane_term ane_code_total(ane_code *code, ane_term x, int axis) {
    return ane_code_sum(code, ane_code_clean(code, x, axis), axis);
}

ane_term ane_code_softmax(ane_code *code, ane_term x, bool causal) {
    const int last = ANE_AXES - 1;
    if (causal || x.valid[last] < x.dims[last]) {
        ane_slot triangle = {.kind = ANE_SLOT_TRIANGLE,
                             .node = -1,
                             .form = {.size = {1, x.valid[1], x.valid[last]},
                                      .padded = {1, x.dims[1], x.dims[last]}}};
        ane_term kept =
            causal ? ane_code_fetch(code, triangle, true) : ane_code_mask(code, x, last);
        x = add(code, x, affine(code, kept, -EXCLUDED, EXCLUDED));
    }
    return ane_code_unary(code, ANE_CODE_SOFTMAX, x);
}

ane_term ane_code_softmax_gradient(ane_code *code, ane_term y, ane_term g, int axis) {
    return mul(code, y, sub(code, g, ane_code_total(code, mul(code, y, g), axis)));
}

static ane_term mean(ane_code *code, ane_term x, int axis) {
    return affine(code, ane_code_total(code, x, axis), 1 / (float)x.valid[axis], 0);
}

static ane_term sum_of_squares(ane_code *code, ane_term x, int axis) {
    return ane_code_total(code, mul(code, x, x), axis);
}

typedef struct {
    ane_term centered, factor;  // Their product is the normalised tensor.
} normalized;

// A sum of squares that overflows would give a factor of 0, and no sign of the fault. So each row
// is first shrunk by its own `shrink`, which is 1 for small rows and cancels in the result.
static normalized normalize(ane_code *code, const ane_attributes *how, ane_term x, int axis) {
    float length = (float)x.valid[axis], down = exp2f(-ceilf(log2f(length) / 2));
    if (how->centered)
        x = sub(code, x, affine(code, mean(code, affine(code, x, down, 0), axis), 1 / down, 0));
    x = ane_code_clean(code, x, axis);
    ane_term rough = sum_of_squares(code, affine(code, x, 0x1p-7f, 0), axis);
    ane_term shrink = ane_code_rsqrt(code, rough, 1);
    ane_term floor = affine(code, mul(code, shrink, shrink), length * how->scalar, 0);
    ane_term sum = add(code, sum_of_squares(code, mul(code, x, shrink), axis), floor);
    ane_term factor = affine(code, ane_code_rsqrt(code, sum, 0), sqrtf(length), 0);
    return (normalized){x, mul(code, factor, shrink)};
}

ane_term ane_code_normalize(ane_code *code, const ane_attributes *how, ane_term x, int axis) {
    normalized parts = normalize(code, how, x, axis);
    return mul(code, parts.centered, parts.factor);
}

ane_term ane_code_normalize_gradient(ane_code *code, const ane_attributes *how, ane_term x,
                                     ane_term g, int axis) {
    normalized parts = normalize(code, how, x, axis);
    ane_term n = mul(code, parts.centered, parts.factor);
    ane_term rest = sub(code, g, mul(code, n, mean(code, mul(code, g, n), axis)));
    if (how->centered) rest = sub(code, rest, mean(code, g, axis));
    return mul(code, rest, parts.factor);
}
