// The references of the unary functions.
#include <math.h>

#include "tests/graph/scalar_reference.h"

static double relu(double x) {
    return x > 0 ? x : 0;
}

static double relu_derivative(double x) {
    return x > 0;
}

static double gelu_argument(double x) {
    return sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3));
}

static double gelu(double x) {
    return x * (1 + tanh(gelu_argument(x))) / 2;
}

static double tanh_derivative(double x) {
    return pow(cosh(x), -2);
}

static double gelu_derivative(double x) {
    double u = gelu_argument(x), u_derivative = sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x);
    return (1 + tanh(u) + x * tanh_derivative(u) * u_derivative) / 2;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double sigmoid_derivative(double x) {
    return sigmoid(x) * sigmoid(-x);
}

static double logit(double y) {
    return log(y / (1 - y));
}

static double silu(double x) {
    return x * sigmoid(x);
}

static double silu_derivative(double x) {
    return sigmoid(x) + x * sigmoid_derivative(x);
}

static double reciprocal(double x) {
    return 1 / x;
}

static double sqrt_derivative(double x) {
    return 0.5 / sqrt(x);
}

static double square(double y) {
    return y * y;
}

static double sign(double x) {
    return (x > 0) - (x < 0);
}

static double zero(double x) {
    (void)x;
    return 0;
}

static double softplus(double x) {
    return log1p(exp(x));
}

static double negated_sine(double x) {
    return -sin(x);
}

const unary_reference UNARY_REFERENCES[ANE_UNARIES] = {
    [ANE_UNARY_RELU] = {relu, relu_derivative, .inverse = relu},
    [ANE_UNARY_GELU] = {gelu, gelu_derivative, .inverse = NULL},
    [ANE_UNARY_TANH] = {tanh, tanh_derivative, .inverse = atanh},
    [ANE_UNARY_SIGMOID] = {sigmoid, sigmoid_derivative, .inverse = logit},
    [ANE_UNARY_SILU] = {silu, silu_derivative, .inverse = NULL},
    [ANE_UNARY_EXP] = {exp, exp, .inverse = log},
    [ANE_UNARY_LOG] = {log, reciprocal, .needs_positive_input = true},
    [ANE_UNARY_SQRT] = {sqrt, sqrt_derivative, .inverse = square, .needs_positive_input = true},
    [ANE_UNARY_ABS] = {fabs, sign, .inverse = NULL},
    [ANE_UNARY_SIGN] = {sign, zero, .inverse = NULL},
    [ANE_UNARY_SOFTPLUS] = {softplus, sigmoid, .inverse = NULL},
    [ANE_UNARY_SIN] = {sin, cos, .inverse = NULL},
    [ANE_UNARY_COS] = {cos, negated_sine, .inverse = NULL},
};
