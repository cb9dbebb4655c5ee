// The ANE computes these functions by linear interpolation in tables of 33 evenly spaced fp16
// knots. The domains are those that others read from compiled programs, except erf's.
// docs/simulator.md says which functions are known to give the hardware's values.
#include "ane_train/devices/sim/unary_functions.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#include "ane_train/base/memory.h"

#define SEGMENTS 32
#define HALF_OVERFLOW 65520.0f

static double exact_sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double exact_gelu(double x) {
    return x * (1 + erf(x / sqrt(2))) / 2;
}

static double exact_gelu_sigmoid(double x) {
    return x * exact_sigmoid(1.702 * x);
}

static double exact_silu(double x) {
    return x * exact_sigmoid(x);
}

static double exact_reciprocal(double x) {
    return 1 / x;
}

static double exact_rsqrt(double x) {
    return 1 / sqrt(x);
}

// clang-format off
typedef enum {
    SIGMOID, TANH, ERF, GELU, GELU_SIGMOID, SILU, EXP2, LOG2, RECIPROCAL, SQRT, RSQRT, TABLES
} table;
// clang-format on

static const struct {
    double (*exact)(double x);
    float low, high;
} domains[TABLES] = {
    [SIGMOID] = {exact_sigmoid, -8, 8},
    [TANH] = {tanh, 0, 4},
    [ERF] = {erf, 0, 4},
    [GELU] = {exact_gelu, -4, 4},
    [GELU_SIGMOID] = {exact_gelu_sigmoid, -4, 4},
    [SILU] = {exact_silu, -8, 8},
    [EXP2] = {exp2, 0, 1},
    [LOG2] = {log2, 0.5f, 1},
    [RECIPROCAL] = {exact_reciprocal, 0.5f, 1},
    [SQRT] = {sqrt, 0.5f, 2.5f},
    [RSQRT] = {exact_rsqrt, 0.5f, 2.5f},
};

// Rounds a finite value to fp16's 11 significant bits, ties away from zero.
static float to_half_precision(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits + 0x1000) & ~0x1FFFu;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static float knots[TABLES][SEGMENTS + 1];
static pthread_once_t knots_filled = PTHREAD_ONCE_INIT;

static void fill_knots(void) {
    for (table t = 0; t < TABLES; t++) {
        double low = domains[t].low, width = domains[t].high - low;
        for (int i = 0; i <= SEGMENTS; i++)
            knots[t][i] = to_half_precision((float)domains[t].exact(low + width * i / SEGMENTS));
    }
}

static inline float look_up(table t, float x, float below, float above) {
    float position = (x - domains[t].low) * (SEGMENTS / (domains[t].high - domains[t].low));
    if (position < 0) return below;
    if (position >= SEGMENTS) return above;
    int i = (int)position;
    return knots[t][i] + (position - (float)i) * (knots[t][i + 1] - knots[t][i]);
}

static float table_sigmoid(float x) {
    return look_up(SIGMOID, x, 0, 1);
}

static float table_tanh(float x) {
    return copysignf(look_up(TANH, fabsf(x), 0, 1), x);
}

static float table_erf(float x) {
    return copysignf(look_up(ERF, fabsf(x), 0, 1), x);
}

static float table_gelu(float x) {
    return look_up(GELU, x, 0, x);
}

static float table_gelu_sigmoid(float x) {
    return look_up(GELU_SIGMOID, x, 0, x);
}

static float table_silu(float x) {
    return look_up(SILU, x, 0, x);
}

// Computes exp(x) = 2^n 2^f, where n + f = x log2(e), n is whole, and the table gives 2^f. Both
// log2(e) and its product with x are rounded to fp16. Below -20 and above 12, fp16 can hold only 0
// and infinity.
static float table_exp(float x) {
    if (x < -20) return 0;
    if (x > 12) return INFINITY;
    float power = to_half_precision(x * to_half_precision((float)M_LOG2E)), scale;
    int32_t biased = (int32_t)floorf(power) + 127;
    int32_t scale_bits = biased << 23;
    memcpy(&scale, &scale_bits, sizeof scale);
    return scale * look_up(EXP2, power - (float)(biased - 127), 1, 2);
}

// Computes log(m 2^e) = (log2(m) + e) log(2), and rounds each step to fp16.
static float table_log(float x) {
    if (x <= 0) return x == 0 ? -45440 : 0;
    if (isinf(x)) return x;
    int exponent;
    float fraction = to_half_precision(look_up(LOG2, frexpf(x, &exponent), -1, 0));
    return to_half_precision(fraction + (float)exponent) * to_half_precision((float)M_LN2);
}

static float log_of_sum(float sum) {
    return isinf(sum) ? 0 : table_log(sum);
}

// Computes log(1 + exp(x)). The ANE gives 0 once that sum reaches 32768, where its accumulator
// overflows.
static float table_softplus(float x) {
    float sum = 1 + table_exp(x);
    return sum >= 32768 ? 0 : table_log(sum);
}

// Computes 1 / (m 2^e) = (1 / m) 2^-e.
static float table_reciprocal(float x) {
    if (x == 0 || isinf(x)) return 1 / x;
    int exponent;
    float mantissa = frexpf(fabsf(x), &exponent);
    return copysignf(ldexpf(look_up(RECIPROCAL, mantissa, 2, 1), -exponent), x);
}

// Splits a positive, finite x into m 4^e, where m is at least 0.5 and below 2. Gives m.
static float split_by_fours(float x, int *e) {
    int exponent;
    float mantissa = frexpf(x, &exponent);
    bool is_odd = exponent % 2 != 0;
    *e = (exponent - is_odd) / 2;
    return is_odd ? 2 * mantissa : mantissa;
}

static float table_sqrt(float x) {
    if (x <= 0 || isinf(x)) return sqrtf(x);
    int exponent;
    float mantissa = split_by_fours(x, &exponent);
    return ldexpf(look_up(SQRT, mantissa, 0, 0), exponent);
}

static float table_rsqrt(float x) {
    if (x <= 0 || isinf(x)) return 1 / sqrtf(x);
    int exponent;
    float mantissa = split_by_fours(x, &exponent);
    return ldexpf(look_up(RSQRT, mantissa, 0, 0), -exponent);
}

static float sign(float x) {
    return (float)((x > 0) - (x < 0));
}

float ane_sim_crop_overflow(float x) {
    return fabsf(16 * x) >= HALF_OVERFLOW ? copysignf(INFINITY, x) : x;
}

float ane_sim_to_int8(float x) {
    return truncf(ANE_MIN(ANE_MAX(x, INT8_MIN), INT8_MAX));
}

sim_function ane_sim_function(mil_opcode op) {
    static const sim_function functions[MIL_OPCODES] = {
        [MIL_SIGMOID] = table_sigmoid,
        [MIL_TANH] = table_tanh,
        [MIL_SILU] = table_silu,
        [MIL_ERF] = table_erf,
        [MIL_SOFTPLUS] = table_softplus,
        [MIL_EXP] = table_exp,
        [MIL_LOG] = table_log,
        [MIL_SQRT] = table_sqrt,
        [MIL_RSQRT] = table_rsqrt,
        [MIL_ABS] = fabsf,
        [MIL_SIGN] = sign,
        [MIL_FLOOR] = floorf,
        [MIL_CEIL] = ceilf,
        [MIL_ROUND] = roundf,
        [MIL_REDUCE_LOG_SUM_EXP] = log_of_sum,
    };
    pthread_once(&knots_filled, fill_knots);
    return functions[op];
}

sim_function ane_sim_reciprocal(void) {
    pthread_once(&knots_filled, fill_knots);
    return table_reciprocal;
}

// The modes EXACT and TANH_APPROXIMATION share one table on the ANE.
sim_function ane_sim_gelu(const mil_call *call) {
    pthread_once(&knots_filled, fill_knots);
    return ane_mil_string_is(call, "mode", "SIGMOID_APPROXIMATION") ? table_gelu_sigmoid
                                                                    : table_gelu;
}
