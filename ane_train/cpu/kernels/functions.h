// The graph's unary functions and their derivatives, on vectors, to a few units in the last place.
#pragma once

#include <math.h>

#include "ane_train/cpu/kernels/vector.h"
#include "ane_train/graph/graph.h"

// Splits x into n ln 2 + r with a whole n, and returns exp(r) - 1 from its Taylor series.
INLINE vec reduced_expm1(vec x, vec *n) {
    const float round_to_whole = 0x1.8p23f;
    *n = (x * 1.44269504f + round_to_whole) - round_to_whole;
    vec r = x - *n * 0.693359375f + *n * 2.12194440e-4f;
    vec series = r * (1.0f / 5040) + 1.0f / 720;
    series = series * r + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    return series * (r * r) + r;
}

// Returns 2^n, for a whole n from -126 to 127, by writing n into a float's exponent.
INLINE vec power_of_two(vec n) {
    return (vec)((uvec)(n + (0x1p23f + 127)) << 23);
}

INLINE vec vec_exp(vec x) {
    vec n;
    vec mantissa = reduced_expm1(smaller(splat(89), larger(splat(-104), x)), &n) + 1;
#if defined(ANE_BUILD_AVX512)
    return _mm512_scalef_ps(mantissa, n);
#else
    vec first = smaller(splat(127), larger(splat(-126), n));
    return mantissa * power_of_two(first) * power_of_two(n - first);
#endif
}

INLINE vec vec_tanh(vec x) {
    vec n;
    vec rest = reduced_expm1(smaller(splat(20), larger(splat(-20), x + x)), &n);
    vec power = power_of_two(n);
    vec expm1 = rest * power + (power - 1);
    return expm1 / (expm1 + 2);
}

INLINE vec vec_sigmoid(vec x) {
    return 1 / (1 + vec_exp(-x));
}

// Splits x into m 2^n with m from sqrt(1 / 2) to sqrt(2). With s = (m - 1) / (m + 1), log(m) is
// 2 (s + s^3 / 3 + s^5 / 5 + ...).
INLINE vec vec_log(vec x) {
    const uint32_t bits_of_root_half = 0x3F3504F3;
    ivec subnormal = x < 0x1p-126f;
    uvec bits = (uvec)choose(subnormal, x * 0x1p23f, x);
    ivec n = (ivec)(bits - bits_of_root_half) >> 23;
    vec m = (vec)(bits - ((uvec)n << 23));
    vec s = (m - 1) / (m + 1), square = s * s;
    vec series = square * (2.0f / 9) + 2.0f / 7;
    series = series * square + 2.0f / 5;
    series = series * square + 2.0f / 3;
    vec power = __builtin_convertvector(n, vec) - keep(subnormal, splat(23));
    vec y = power * 0.693359375f + ((s + s) + (series * square * s - power * 2.12194440e-4f));
    vec special = choose(x == 0, splat(-INFINITY), choose(x > 0, x, splat(NAN)));
    return choose((x > 0) & (x < INFINITY), y, special);
}

// Returns softplus(x) - relu(x), which is log(1 + e) with e = exp(-|x|). The second term puts back
// what rounding 1 + e has lost of a small e.
INLINE vec softplus_excess(vec x) {
    vec e = vec_exp(-magnitude(x)), sum = 1 + e;
    return vec_log(sum) + (e - (sum - 1)) * (2 - sum);
}

// Applies a function of the C library to each lane.
INLINE vec each_lane(float (*function)(float), vec x) {
    for (int i = 0; i < LANES; i++) x[i] = function(x[i]);
    return x;
}

// GELU's tanh form is x sigmoid(x (GELU_LINEAR + GELU_CUBIC x x)).
static const float GELU_LINEAR = 1.5957691216f, GELU_CUBIC = 0.0713548163f;

// A function that either switch below lacks stops the build, with a message that names it.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"

INLINE vec apply_unary(ane_unary function, vec x) {
    switch (function) {
        case ANE_UNARY_RELU: return larger(splat(0), x);
        case ANE_UNARY_GELU: return x * vec_sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x));
        case ANE_UNARY_TANH: return vec_tanh(x);
        case ANE_UNARY_SIGMOID: return vec_sigmoid(x);
        case ANE_UNARY_SILU: return x * vec_sigmoid(x);
        case ANE_UNARY_EXP: return vec_exp(x);
        case ANE_UNARY_LOG: return vec_log(x);
        case ANE_UNARY_SQRT:
            for (int i = 0; i < LANES; i++) x[i] = sqrtf(x[i]);
            return x;
        case ANE_UNARY_ABS: return magnitude(x);
        case ANE_UNARY_SIGN: return keep(x > 0, splat(1)) - keep(x < 0, splat(1));
        case ANE_UNARY_SOFTPLUS: return larger(splat(0), x) + softplus_excess(x);
        case ANE_UNARY_SIN: return each_lane(sinf, x);
        case ANE_UNARY_COS: return each_lane(cosf, x);
        case ANE_UNARIES: break;
    }
    return splat(NAN);
}

// Returns g times the function's derivative. `at` is the forward result y if
// ane_unary_grad_reads_result(function), and otherwise the forward operand x.
INLINE vec apply_unary_grad(ane_unary function, vec at, vec g) {
    switch (function) {
        case ANE_UNARY_RELU: return keep(at > 0, g);
        case ANE_UNARY_GELU: {
            vec square = at * at;
            vec s = vec_sigmoid(at * (GELU_LINEAR + GELU_CUBIC * square));
            return g * (s + s * (1 - s) * at * (GELU_LINEAR + 3 * GELU_CUBIC * square));
        }
        case ANE_UNARY_TANH: return g * (1 - at * at);
        case ANE_UNARY_SIGMOID: return g * at * (1 - at);
        case ANE_UNARY_SILU: {
            vec s = vec_sigmoid(at);
            return g * (s + s * (1 - s) * at);
        }
        case ANE_UNARY_EXP: return g * at;
        case ANE_UNARY_LOG: return g / at;
        case ANE_UNARY_SQRT: return g / (at + at);
        case ANE_UNARY_ABS: return keep(at > 0, g) - keep(at < 0, g);
        case ANE_UNARY_SIGN: return splat(0);
        case ANE_UNARY_SOFTPLUS: return g * vec_sigmoid(at);
        case ANE_UNARY_SIN: return g * each_lane(cosf, at);
        case ANE_UNARY_COS: return -g * each_lane(sinf, at);
        case ANE_UNARIES: break;
    }
    return splat(NAN);
}

#pragma GCC diagnostic pop
