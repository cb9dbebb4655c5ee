// The probe of spellings and shapes that work for some people and fail for others.
#include <math.h>
#include <stdio.h>

#include "ane_train/diagnostics/probes/probe.h"

enum { SIDE = 64, PIECE = 16, ODD_CLASSES = 96 };
#define SQUARE ANE_PROBE_ROWS(SIDE, SIDE)
#define PLANES ANE_PROBE_PLANES(SIDE, SIDE)

static float input(size_t row, size_t column) {
    return ane_sketch_value(0, row * SIDE + column);
}

static float weighted(const ane_trial *trial, size_t port, size_t index) {
    (void)port;
    float sum = (float)trial->numbers[0];
    for (size_t k = 0; k < SIDE; k++)
        sum += ane_sketch_value(1, index / SIDE * SIDE + k) * input(k, index % SIDE);
    return sum;
}

static void conv_with_bias(ane_trial *trial) {
    char ones[SIDE * sizeof ", 1.0"];
    for (size_t i = 0, used = 0; i < SIDE; i++)
        used += (size_t)snprintf(ones + used, sizeof ones - used, i ? ", 1.0" : "1.0");
    trial->expect = weighted;
    trial->numbers[0] = 1;
    trial->sketch.conv_bias = "k0";
    ane_sketch_input(&trial->sketch, "i00", PLANES);
    ane_sketch_vector(&trial->sketch, "k0", "fp16", SIDE, ones);
    ane_sketch_conv(&trial->sketch, "o00", PLANES, "i00", SIDE, 1, 0);
}

static void constant_matmul(ane_trial *trial) {
    trial->expect = weighted;
    ane_sketch_input(&trial->sketch, "i00", SQUARE);
    ane_sketch_weights(&trial->sketch, "w0", SQUARE, 1, 0);
    ane_sketch_matmul(&trial->sketch, "o00", SQUARE, "w0", "i00", false);
}

static float raised(const ane_trial *trial, size_t port, size_t index) {
    (void)port;
    return ane_sketch_value(0, index) + (float)trial->numbers[0];
}

static void inline_operand(ane_trial *trial) {
    trial->expect = raised;
    trial->numbers[0] = 1;
    ane_sketch_input(&trial->sketch, "i00", PLANES);
    ane_sketch_op(&trial->sketch, "o00", PLANES, "add(x = i00, y = %s(1.0))",
                  trial->sketch.old_dialect ? "tensor<fp16, []>" : "fp16");
}

static float column_norm(const ane_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    float sum = 0;
    for (size_t k = 0; k < SIDE; k++) sum += input(k, index) * input(k, index);
    return sqrtf(sum);
}

// t1 is the sum of the squares in each column.
static void sum_squares(ane_sketch *sketch) {
    ane_sketch_input(sketch, "i00", PLANES);
    ane_sketch_op(sketch, "t0", PLANES, "mul(x = i00, y = i00)");
    ane_sketch_vector(sketch, "k0", "int32", 1, "1");
    ane_sketch_scalar(sketch, "k1", "bool", "true");
    ane_sketch_op(sketch, "t1", ANE_PROBE_PLANES(1, SIDE),
                  "reduce_sum(axes = k0, keep_dims = k1, x = t0)");
}

static void root_of_a_sum(ane_trial *trial) {
    trial->expect = column_norm;
    sum_squares(&trial->sketch);
    ane_sketch_op(&trial->sketch, "o00", ANE_PROBE_PLANES(1, SIDE), "sqrt(x = t1)");
}

static void sum_times_zero(ane_trial *trial) {
    trial->expect = raised;
    sum_squares(&trial->sketch);
    ane_sketch_scalar(&trial->sketch, "k2", "fp16", "0.0");
    ane_sketch_op(&trial->sketch, "t2", ANE_PROBE_PLANES(1, SIDE), "mul(x = t1, y = k2)");
    ane_sketch_op(&trial->sketch, "o00", PLANES, "add(x = i00, y = t2)");
}

static float turned(const ane_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    return 2 * input(index / SIDE, (index + PIECE) % SIDE);
}

static void pieces_of_rows(ane_trial *trial) {
    ane_sketch *sketch = &trial->sketch;
    trial->expect = turned;
    ane_sketch_input(sketch, "i00", PLANES);
    ane_sketch_vector(sketch, "k0", "int32", 4, "0, 0, 0, 16");
    ane_sketch_vector(sketch, "k1", "int32", 4, "1, 64, 1, 48");
    ane_sketch_op(sketch, "t0", ANE_PROBE_PLANES(SIDE, SIDE - PIECE),
                  "slice_by_size(begin = k0, size = k1, x = i00)");
    ane_sketch_vector(sketch, "k2", "int32", 4, "0, 0, 0, 0");
    ane_sketch_vector(sketch, "k3", "int32", 4, "1, 64, 1, 16");
    ane_sketch_op(sketch, "t1", ANE_PROBE_PLANES(SIDE, PIECE),
                  "slice_by_size(begin = k2, size = k3, x = i00)");
    ane_sketch_scalar(sketch, "k4", "int32", "3");
    ane_sketch_scalar(sketch, "k5", "bool", "false");
    ane_sketch_op(sketch, "t2", PLANES, "concat(axis = k4, interleave = k5, values = (t0, t1))");
    ane_sketch_op(sketch, "o00", PLANES, "add(x = t2, y = t2)");
}

static float softened(const ane_trial *trial, size_t port, size_t index) {
    (void)port;
    float sum = 0;
    for (size_t k = 0; k < trial->numbers[0]; k++) sum += expf(input(k, index % SIDE));
    return expf(ane_sketch_value(0, index)) / sum;
}

static void write_softmax(ane_trial *trial, int classes) {
    trial->expect = softened;
    trial->numbers[0] = (size_t)classes;
    ane_sketch_input(&trial->sketch, "i00", ANE_PROBE_PLANES(classes, SIDE));
    ane_sketch_scalar(&trial->sketch, "k0", "int32", "1");
    ane_sketch_op(&trial->sketch, "o00", ANE_PROBE_PLANES(classes, SIDE),
                  "softmax(axis = k0, x = i00)");
}

static void plain_softmax(ane_trial *trial) {
    write_softmax(trial, SIDE);
}

static void odd_softmax(ane_trial *trial) {
    write_softmax(trial, ODD_CLASSES);
}

static float short_product(const ane_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    float sum = 0;
    for (size_t k = 0; k < PIECE; k++) sum += input(k, index / SIDE) * input(k, index % SIDE);
    return sum;
}

static void short_matmul(ane_trial *trial) {
    trial->expect = short_product;
    ane_sketch_input(&trial->sketch, "i00", ANE_PROBE_ROWS(PIECE, SIDE));
    ane_sketch_matmul(&trial->sketch, "o00", SQUARE, "i00", "i00", true);
}

static const struct {
    const char *label, *quirk;
    void (*write)(ane_trial *trial);
    ane_outcome symptom;
    bool beyond_tier_0;
} disputes[] = {
    {"conv with a bias", "no-conv-bias", conv_with_bias, ANE_NOT_COMPILED, false},
    {"matmul by a constant", "no-constant-matmul", constant_matmul, ANE_NOT_COMPILED, false},
    {"an inline operand", "no-inline-operands", inline_operand, ANE_NOT_COMPILED, false},
    {"matmul of 16 terms", "aligned-matmul", short_matmul, ANE_WRONG, false},
    {"sqrt of a sum", "no-sqrt", root_of_a_sum, ANE_NOT_COMPILED, true},
    {"a sum times 0", "fragile-fusion", sum_times_zero, ANE_NOT_COMPILED, true},
    {"pieces of rows", "whole-rows", pieces_of_rows, ANE_NOT_COMPILED, true},
    {"softmax over 96 channels", "softmax-power-of-two", odd_softmax, ANE_NOT_COMPILED, true},
};

static ane_outcome check(ane_probe *probe, const char *label, void (*write)(ane_trial *)) {
    ane_trial trial = ane_trial_start(probe, NULL);
    write(&trial);
    ane_sketch_output(&trial.sketch, "o00");
    return ane_probe_check(probe, label, &trial, ANE_REQUIRED);
}

ane_outcome ane_probe_check_softmax(ane_probe *probe) {
    return check(probe, "softmax over channels", plain_softmax);
}

void ane_probe_disputes(ane_probe *probe) {
    bool has_tier_1 = ane_outcome_ran(ane_probe_check_softmax(probe));
    for (size_t i = 0; i < ANE_LENGTH(disputes); i++) {
        if (disputes[i].beyond_tier_0 && !has_tier_1) continue;
        if (check(probe, disputes[i].label, disputes[i].write) == disputes[i].symptom)
            ane_probe_name_quirk(probe, disputes[i].quirk);
    }
}
