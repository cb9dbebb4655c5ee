// The probe of spellings and shapes that work for some people and fail for others.
#include <math.h>

#include "ane_train/diagnostics/probes/probe.h"

enum { SIDE = 64, PIECE = 16, ODD_CLASSES = 96 };
#define SQUARE ANE_PROBE_ROWS(SIDE, SIDE)
#define PLANES ANE_PROBE_PLANES(SIDE, SIDE)

static float input(size_t row, size_t column) {
    return ane_probe_value(0, row * SIDE + column);
}

static float weights_times_input(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    float sum = (float)trial->numbers[0];
    for (size_t k = 0; k < SIDE; k++)
        sum += ane_probe_value(1, index / SIDE * SIDE + k) * input(k, index % SIDE);
    return sum;
}

// Declares a vector of SIDE ones in the program's text, which the writer has no call for. Putting
// it in the weight file would also try a file with two tensors, which some systems refuse.
static void write_ones(ane_mil_writer *writer, const char *name) {
    ane_text_printf(&writer->body,
                    "        tensor<fp16, [%d]> %s = const()[name = %s(\"%s\"), "
                    "val = tensor<fp16, [%d]>([",
                    SIDE, name, writer->old_dialect ? "tensor<string, []>" : "string", name, SIDE);
    for (int i = 0; i < SIDE; i++) ane_text_printf(&writer->body, "%s0x1p+0", i ? ", " : "");
    ane_text_printf(&writer->body, "])];\n");
}

static void conv_with_bias(ane_probe_trial *trial) {
    trial->expect = weights_times_input;
    trial->numbers[0] = 1;
    trial->builder.conv_bias = "bias";
    ane_probe_write_input(&trial->builder, "i00", PLANES);
    write_ones(&trial->builder.writer, "bias");
    ane_probe_write_conv(&trial->builder, "o00", PLANES, "i00", SIDE, 1, 0);
}

static void constant_matmul(ane_probe_trial *trial) {
    trial->expect = weights_times_input;
    ane_probe_write_input(&trial->builder, "i00", SQUARE);
    ane_probe_write_weights(&trial->builder, "w0", SQUARE, 1, 0);
    ane_probe_write_matmul(&trial->builder, "o00", SQUARE, "w0", "i00", false);
}

static float plus_number(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    return ane_probe_value(0, index) + (float)trial->numbers[0];
}

static void inline_operand(ane_probe_trial *trial) {
    trial->expect = plus_number;
    trial->numbers[0] = 1;
    ane_probe_write_input(&trial->builder, "i00", PLANES);
    const char *one = trial->builder.writer.old_dialect ? "tensor<fp16, []>(1.0)" : "fp16(1.0)";
    ane_probe_write_binary(&trial->builder, "o00", PLANES, "add", "i00", one);
}

static float column_norm(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    float sum = 0;
    for (size_t k = 0; k < SIDE; k++) sum += input(k, index) * input(k, index);
    return sqrtf(sum);
}

// t1 is the sum of the squares in each column.
static void sum_squares(ane_probe_builder *builder) {
    ane_probe_write_input(builder, "i00", PLANES);
    ane_probe_write_binary(builder, "t0", PLANES, "mul", "i00", "i00");
    const int channel_axis = 1;
    ane_mil_write_op(&builder->writer, "t1", ANE_PROBE_PLANES(1, SIDE), "reduce_sum",
                     ANE_MIL_ARGS(ane_mil_ints("axes", &channel_axis, 1),
                                  ane_mil_bool("keep_dims", true), ane_mil_variable("x", "t0")));
}

static void root_of_a_sum(ane_probe_trial *trial) {
    trial->expect = column_norm;
    sum_squares(&trial->builder);
    ane_mil_write_op(&trial->builder.writer, "o00", ANE_PROBE_PLANES(1, SIDE), "sqrt",
                     ANE_MIL_ARGS(ane_mil_variable("x", "t1")));
}

static void sum_times_zero(ane_probe_trial *trial) {
    trial->expect = plus_number;
    sum_squares(&trial->builder);
    ane_probe_write_with_number(&trial->builder, "t2", ANE_PROBE_PLANES(1, SIDE), "mul", "t1", 0);
    ane_probe_write_binary(&trial->builder, "o00", PLANES, "add", "i00", "t2");
}

static float rotated_and_doubled(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    return 2 * input(index / SIDE, (index + PIECE) % SIDE);
}

static void pieces_of_rows(ane_probe_trial *trial) {
    ane_probe_builder *builder = &trial->builder;
    trial->expect = rotated_and_doubled;
    ane_probe_write_input(builder, "i00", PLANES);
    ane_probe_write_slice(builder, "t0", ANE_PROBE_PLANES(SIDE, SIDE - PIECE), "i00", PIECE);
    ane_probe_write_slice(builder, "t1", ANE_PROBE_PLANES(SIDE, PIECE), "i00", 0);
    const char *const pieces[] = {"t0", "t1"};
    ane_mil_write_op(&builder->writer, "t2", PLANES, "concat",
                     ANE_MIL_ARGS(ane_mil_int("axis", 3), ane_mil_bool("interleave", false),
                                  ane_mil_tuple("values", pieces, 2)));
    ane_probe_write_binary(builder, "o00", PLANES, "add", "t2", "t2");
}

static float softmax_of_column(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    float sum = 0;
    for (size_t k = 0; k < trial->numbers[0]; k++) sum += expf(input(k, index % SIDE));
    return expf(ane_probe_value(0, index)) / sum;
}

static void write_softmax(ane_probe_trial *trial, int classes) {
    trial->expect = softmax_of_column;
    trial->numbers[0] = (size_t)classes;
    ane_probe_write_input(&trial->builder, "i00", ANE_PROBE_PLANES(classes, SIDE));
    ane_mil_write_op(&trial->builder.writer, "o00", ANE_PROBE_PLANES(classes, SIDE), "softmax",
                     ANE_MIL_ARGS(ane_mil_int("axis", 1), ane_mil_variable("x", "i00")));
}

static void plain_softmax(ane_probe_trial *trial) {
    write_softmax(trial, SIDE);
}

static void odd_softmax(ane_probe_trial *trial) {
    write_softmax(trial, ODD_CLASSES);
}

static float short_product(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    float sum = 0;
    for (size_t k = 0; k < PIECE; k++) sum += input(k, index / SIDE) * input(k, index % SIDE);
    return 2 * sum;
}

static void short_matmul(ane_probe_trial *trial) {
    trial->expect = short_product;
    ane_probe_write_input(&trial->builder, "i00", ANE_PROBE_ROWS(PIECE, SIDE));
    ane_probe_write_binary(&trial->builder, "t0", ANE_PROBE_ROWS(PIECE, SIDE), "add", "i00", "i00");
    ane_probe_write_matmul(&trial->builder, "o00", SQUARE, "i00", "t0", true);
}

static const struct {
    const char *label, *quirk;
    void (*write)(ane_probe_trial *trial);
    ane_probe_outcome symptom;
    bool beyond_tier_0;
} disputes[] = {
    {"conv with a bias", "no-conv-bias", conv_with_bias, ANE_PROBE_NOT_COMPILED, false},
    {"matmul by a constant", "no-constant-matmul", constant_matmul, ANE_PROBE_NOT_COMPILED, false},
    {"an inline operand", "no-inline-operands", inline_operand, ANE_PROBE_NOT_COMPILED, false},
    {"matmul of 16 terms", "aligned-matmul", short_matmul, ANE_PROBE_WRONG, false},
    {"sqrt of a sum", "no-sqrt", root_of_a_sum, ANE_PROBE_NOT_COMPILED, true},
    {"a sum times 0", "fragile-fusion", sum_times_zero, ANE_PROBE_NOT_COMPILED, true},
    {"pieces of rows", "whole-rows", pieces_of_rows, ANE_PROBE_NOT_COMPILED, true},
    {"softmax over 96 channels", "softmax-power-of-two", odd_softmax, ANE_PROBE_NOT_COMPILED, true},
};

static ane_probe_outcome check(ane_probe *probe, const char *label,
                               void (*write)(ane_probe_trial *)) {
    ane_probe_trial trial = ane_probe_trial_start(probe, NULL);
    write(&trial);
    ane_probe_write_output(&trial.builder, "o00");
    return ane_probe_check(probe, label, &trial, ANE_PROBE_REQUIRED);
}

ane_probe_outcome ane_probe_check_softmax(ane_probe *probe) {
    return check(probe, "softmax over channels", plain_softmax);
}

void ane_probe_disputes(ane_probe *probe) {
    bool has_tier_1 = ane_probe_outcome_ran(ane_probe_check_softmax(probe));
    for (size_t i = 0; i < ANE_LENGTH(disputes); i++) {
        if (disputes[i].beyond_tier_0 && !has_tier_1) continue;
        if (check(probe, disputes[i].label, disputes[i].write) == disputes[i].symptom)
            ane_probe_name_quirk(probe, disputes[i].quirk);
    }
}
