// The ANE computes these functions by linear interpolation in tables of 33 knots, but no report
// says where the knots lie. Even spacing over the domains below reproduces the worst errors that
// are reported: 0.0034 for sigmoid, 0.0017 for tanh and 0.0059 for gelu.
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

static double exact_gelu_tanh(double x) {
    return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
}

static double exact_gelu_sigmoid(double x) {
    return x * exact_sigmoid(1.702 * x);
}

// Gives silu(x) - relu(x) for x >= 0. That difference is even, so one table serves both signs.
static double exact_silu_dip(double x) {
    return -x * exact_sigmoid(-x);
}

typedef enum { SIGMOID, TANH, ERF, GELU, GELU_TANH, GELU_SIGMOID, SILU, EXP2, LOG, TABLES } table;

static const struct {
    double (*exact)(double x);
    float low, high;
} domains[TABLES] = {
    [SIGMOID] = {exact_sigmoid, -8, 8},
    [TANH] = {tanh, 0, 4},
    [ERF] = {erf, 0, 4},
    [GELU] = {exact_gelu, -4, 4},
    [GELU_TANH] = {exact_gelu_tanh, -4, 4},
    [GELU_SIGMOID] = {exact_gelu_sigmoid, -4, 4},
    [SILU] = {exact_silu_dip, 0, 8},
    [EXP2] = {exp2, 0, 1},
    [LOG] = {log, 1, 2},
};

static float knots[TABLES][SEGMENTS + 1];
static pthread_once_t knots_filled = PTHREAD_ONCE_INIT;

static void fill_knots(void) {
    for (table t = 0; t < TABLES; t++) {
        double low = domains[t].low, width = domains[t].high - low;
        for (int i = 0; i <= SEGMENTS; i++)
            knots[t][i] = (float)domains[t].exact(low + width * i / SEGMENTS);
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

static float table_gelu_tanh(float x) {
    return look_up(GELU_TANH, x, 0, x);
}

static float table_gelu_sigmoid(float x) {
    return look_up(GELU_SIGMOID, x, 0, x);
}

static float table_silu(float x) {
    return ANE_MAX(x, 0) + look_up(SILU, fabsf(x), 0, 0);
}

// Computes exp(x) = 2^n 2^f, where n + f = x log2(e), n is whole, and the table gives 2^f. Below
// -20 and above 12, fp16 can hold only 0 and infinity.
static float table_exp(float x) {
    if (x < -20) return 0;
    if (x > 12) return INFINITY;
    float power = x * (float)M_LOG2E, scale;
    int32_t biased = (int32_t)(power + 127);
    int32_t scale_bits = biased << 23;
    memcpy(&scale, &scale_bits, sizeof scale);
    return scale * look_up(EXP2, power - (float)(biased - 127), 1, 2);
}

static float table_log(float x) {
    if (x <= 0) return x == 0 ? -45440 : 0;
    if (isinf(x)) return x;
    int exponent;
    float mantissa = 2 * frexpf(x, &exponent);
    return look_up(LOG, mantissa, 0, (float)M_LN2) + (float)(exponent - 1) * (float)M_LN2;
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

static float reciprocal_root(float x) {
    return 1 / sqrtf(x);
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
        [MIL_SQRT] = sqrtf,
        [MIL_RSQRT] = reciprocal_root,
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

sim_function ane_sim_gelu(const mil_call *call) {
    pthread_once(&knots_filled, fill_knots);
    if (ane_mil_string_is(call, "mode", "TANH_APPROXIMATION")) return table_gelu_tanh;
    return ane_mil_string_is(call, "mode", "SIGMOID_APPROXIMATION") ? table_gelu_sigmoid
                                                                    : table_gelu;
}
