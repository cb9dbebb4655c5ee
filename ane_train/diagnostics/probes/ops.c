// Probes of what the compiler takes, and of what the device computes.
#include <stdio.h>

#include "ane_train/diagnostics/probes/probe.h"
#include "ane_train/runtime/rung_record.h"

enum { SIDE = 64 };
#define SQUARE ANE_PROBE_ROWS(SIDE, SIDE)
#define PLANES ANE_PROBE_PLANES(SIDE, SIDE)
static const char CHANNEL_PORTS_LABEL[] = "a product with ports [1, R, 1, W]";

static float input(size_t row, size_t column) {
    return ane_probe_value(0, row * SIDE + column);
}

static float squared(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    float sum = 0;
    for (size_t k = 0; k < SIDE; k++) sum += input(index / SIDE, k) * input(k, index % SIDE);
    return sum * (float)trial->numbers[0];
}

// Computes x times op(x, x). It has one input and only the most widely reported ops, so that no
// other limit of the device can be what fails. The matmul's operands differ, because no report
// shows a matmul that takes one tensor twice.
static ane_probe_trial matmul_by(const ane_probe *probe, const char *op,
                                 ane_probe_trial_values expect) {
    ane_probe_trial trial = ane_probe_trial_start(probe, expect);
    ane_probe_write_input(&trial.builder, "i00", SQUARE);
    ane_probe_write_binary(&trial.builder, "t0", SQUARE, op, "i00", "i00");
    ane_probe_write_matmul(&trial.builder, "o00", SQUARE, "i00", "t0", false);
    ane_probe_write_output(&trial.builder, "o00");
    return trial;
}

// Computes x (x + x), which is twice the square of x.
static ane_probe_trial simple_matmul(const ane_probe *probe) {
    ane_probe_trial trial = matmul_by(probe, "add", squared);
    trial.numbers[0] = 2;
    return trial;
}

// Computes the same product as simple_matmul(), with ports of shape [1, rows, 1, width].
static ane_probe_trial matmul_with_channel_ports(const ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_start(probe, squared);
    ane_probe_builder *builder = &trial.builder;
    trial.numbers[0] = 2;
    ane_probe_write_input(builder, "i00", PLANES);
    ane_probe_write_reshape(builder, "t0", SQUARE, "i00");
    ane_probe_write_binary(builder, "t1", SQUARE, "add", "t0", "t0");
    ane_probe_write_matmul(builder, "t2", SQUARE, "t0", "t1", false);
    ane_probe_write_reshape(builder, "o00", PLANES, "t2");
    ane_probe_write_output(builder, "o00");
    return trial;
}

// Checks a matmul, and records the outcome for training, which then need not find it out again. A
// failed load is not recorded, since other processes may have filled the pool.
static ane_probe_outcome check_and_record(ane_probe *probe, const char *label,
                                          ane_probe_trial trial, ane_rung ports) {
    ane_probe_outcome outcome = ane_probe_check(probe, label, &trial, ANE_PROBE_OPTIONAL);
    if (outcome != ANE_PROBE_NOT_LOADED && !probe->status)
        ane_runtime_record_probe(probe->device->machine, probe->route,
                                 ports | (probe->old_dialect ? ANE_RUNG_OLD_DIALECT : 0),
                                 outcome == ANE_PROBE_RIGHT);
    return outcome;
}

void ane_probe_product(ane_probe *probe) {
    ane_probe_outcome matmul = check_and_record(probe, "a matrix product", simple_matmul(probe), 0);
    ane_probe_trial trial = ane_probe_trial_conv(probe, SIDE, SIDE, 1);
    ane_probe_outcome conv =
        ane_probe_check(probe, "a convolution with a blob", &trial, ANE_PROBE_OPTIONAL);
    if (matmul == ANE_PROBE_NEARLY_RIGHT && conv == ANE_PROBE_NEARLY_RIGHT)
        ane_probe_name_quirk(probe, "wrong-values");
    // The convolution shows that the device works now, so the matmul may have met a passing fault.
    if (matmul != ANE_PROBE_RIGHT && conv == ANE_PROBE_RIGHT)
        matmul = check_and_record(probe, "the matrix product again", simple_matmul(probe), 0);
    // The convolution's ports are [1, rows, 1, width], so the matmul's ports may be what failed.
    if (matmul != ANE_PROBE_RIGHT && conv == ANE_PROBE_RIGHT) {
        matmul = check_and_record(probe, CHANNEL_PORTS_LABEL, matmul_with_channel_ports(probe),
                                  ANE_RUNG_CHANNEL_PORTS);
        if (matmul == ANE_PROBE_RIGHT) ane_probe_summarize(probe, "the rung channel-ports works");
    }
    probe->passed &= matmul == ANE_PROBE_RIGHT;
}

static float two_convolutions(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    float sum = 0;
    for (size_t k = 0, at = index / SIDE * SIDE; k < SIDE; k++)
        sum += (ane_probe_value(1, at + k) - ane_probe_value(2, at + k)) * input(k, index % SIDE);
    return sum;
}

static ane_probe_outcome check_two_tensors(ane_probe *probe, const char *label, int second_file) {
    ane_probe_trial trial = ane_probe_trial_start(probe, two_convolutions);
    ane_probe_write_input(&trial.builder, "i00", PLANES);
    ane_probe_write_conv(&trial.builder, "t0", PLANES, "i00", SIDE, 1, 0);
    ane_probe_write_conv(&trial.builder, "t1", PLANES, "i00", SIDE, 2, second_file);
    ane_probe_write_binary(&trial.builder, "o00", PLANES, "sub", "t0", "t1");
    ane_probe_write_output(&trial.builder, "o00");
    return ane_probe_check(probe, label, &trial, ANE_PROBE_REQUIRED);
}

void ane_probe_weights(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_conv(probe, SIDE, SIDE, 1);
    if (!ane_probe_outcome_ran(ane_probe_check(probe, "one tensor", &trial, ANE_PROBE_REQUIRED)))
        return;
    if (check_two_tensors(probe, "two tensors in a file", 0) == ANE_PROBE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "one-tensor-per-file");
    if (check_two_tensors(probe, "two files", 1) == ANE_PROBE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "one-blob-file");
}

static float transposed(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    return 2 * input(index % SIDE, index / SIDE);
}

static ane_probe_outcome check_transpose(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_start(probe, transposed);
    ane_probe_builder *builder = &trial.builder;
    ane_probe_write_input(builder, "i00", PLANES);
    const int swap_last_two[] = {0, 1, 3, 2};
    ane_probe_write_reshape(builder, "t0", SQUARE, "i00");
    ane_mil_write_op(
        &builder->writer, "t1", SQUARE, "transpose",
        ANE_MIL_ARGS(ane_mil_ints("perm", swap_last_two, 4), ane_mil_variable("x", "t0")));
    ane_probe_write_binary(builder, "o00", SQUARE, "add", "t1", "t1");
    ane_probe_write_output(builder, "o00");
    return ane_probe_check(probe, "reshape and transpose", &trial, ANE_PROBE_REQUIRED);
}

// Computes (2x)(3x) + ((2x)x - x(2x)), which is six times the square of x.
static ane_probe_outcome check_three_matmuls(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_start(probe, squared);
    trial.numbers[0] = 6;
    ane_probe_builder *builder = &trial.builder;
    ane_probe_write_input(builder, "i00", SQUARE);
    ane_probe_write_binary(builder, "t0", SQUARE, "add", "i00", "i00");
    ane_probe_write_matmul(builder, "t1", SQUARE, "t0", "i00", false);
    ane_probe_write_matmul(builder, "t2", SQUARE, "i00", "t0", false);
    ane_probe_write_binary(builder, "t5", SQUARE, "add", "t0", "i00");
    ane_probe_write_matmul(builder, "t3", SQUARE, "t0", "t5", false);
    ane_probe_write_binary(builder, "t4", SQUARE, "sub", "t1", "t2");
    ane_probe_write_binary(builder, "o00", SQUARE, "add", "t3", "t4");
    ane_probe_write_output(builder, "o00");
    return ane_probe_check(probe, "three products", &trial, ANE_PROBE_REQUIRED);
}

void ane_probe_ops(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_doubling(probe, PLANES);
    ane_probe_check(probe, "an elementwise op alone", &trial, ANE_PROBE_REQUIRED);
    trial = simple_matmul(probe);
    if (!ane_probe_outcome_ran(ane_probe_check(probe, "one product", &trial, ANE_PROBE_REQUIRED)))
        return;
    if (check_three_matmuls(probe) == ANE_PROBE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "no-large-programs");
    ane_probe_outcome moving = check_transpose(probe);
    if (ane_probe_outcome_ran(moving)) {
        trial = matmul_with_channel_ports(probe);
        ane_probe_check(probe, CHANNEL_PORTS_LABEL, &trial, ANE_PROBE_REQUIRED);
    }
    if (ane_probe_check_softmax(probe) == ANE_PROBE_NOT_COMPILED &&
        moving == ANE_PROBE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "tier-0-only");
}

static float tiny(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port, (void)index;
    return 0x1p-6f;
}

static float sum_of_tiny_cubes(const ane_probe_trial *trial, size_t port, size_t index) {
    float x = tiny(trial, port, index);
    return (float)SIDE * x * x * x;
}

// Each term of the matmul is 2^-6 * 2^-12 = 2^-18, which a fixed-point sum with 16 fraction bits
// drops. Some chips are reported to drop such terms and some to keep them, so both pass.
static void check_accumulator(ane_probe *probe) {
    ane_probe_trial trial = matmul_by(probe, "mul", sum_of_tiny_cubes);
    trial.give = tiny;
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &trial);
    if (outcome > ANE_PROBE_WRONG) {
        ane_probe_record(probe, "a sum of tiny products", outcome, ANE_PROBE_REQUIRED);
    } else {
        const char *fate = outcome == ANE_PROBE_WRONG ? "lost" : "kept";
        ane_probe_summarize(probe, "products of 2^-18 are %s", fate);
        ane_probe_set_text(probe, probe->details, "tiny_products", fate);
    }
    if (ane_probe_outcome_ran(outcome)) ane_probe_name_quirk(probe, "wide-accumulator");
    ane_probe_trial_free(probe, &trial);
}

static float one(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port, (void)index;
    return 1;
}

static float next_up(const ane_probe_trial *trial, size_t port, size_t index) {
    return one(trial, port, index) + 0x1p-10f;
}

// 1 + 2^-11 lies halfway between two fp16 values, and the chips on record choose the larger.
static void check_rounding(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_start(probe, next_up);
    trial.give = one;
    trial.exact = true;
    ane_probe_write_input(&trial.builder, "i00", PLANES);
    ane_probe_write_with_number(&trial.builder, "o00", PLANES, "add", "i00", 0x1p-11f);
    ane_probe_write_output(&trial.builder, "o00");
    ane_probe_outcome outcome = ane_probe_trial_run(probe, &trial);
    if (ane_probe_outcome_ran(outcome))
        ane_probe_summarize(probe, "a tie is %srounded up",
                            outcome == ANE_PROBE_RIGHT ? "" : "not ");
    else
        ane_probe_record(probe, "rounding a tie", outcome, ANE_PROBE_REQUIRED);
    trial.expect = one;
    if (outcome == ANE_PROBE_NEARLY_RIGHT &&
        ane_probe_trial_compare(probe, &trial) == ANE_PROBE_RIGHT)
        ane_probe_name_quirk(probe, "round-even");
    ane_probe_trial_free(probe, &trial);
}

static float scaled(const ane_probe_trial *trial, size_t port, size_t index) {
    return ane_probe_value(port, index) * (float)trial->numbers[0];
}

static float right_half(const ane_probe_trial *trial, size_t port, size_t index) {
    return 2 * scaled(trial, port, index / SIDE * 2 * SIDE + SIDE + index % SIDE);
}

static ane_probe_outcome check_slice(ane_probe *probe, const char *label, size_t peak) {
    ane_probe_trial trial = ane_probe_trial_start(probe, right_half);
    trial.give = scaled;
    trial.numbers[0] = peak;
    ane_probe_builder *builder = &trial.builder;
    ane_probe_write_input(builder, "i00", ANE_PROBE_PLANES(SIDE, 2 * SIDE));
    ane_probe_write_slice(builder, "t0", PLANES, "i00", SIDE);
    ane_probe_write_binary(builder, "o00", PLANES, "add", "t0", "t0");
    ane_probe_write_output(builder, "o00");
    return ane_probe_check(probe, label, &trial, ANE_PROBE_REQUIRED);
}

void ane_probe_arithmetic(ane_probe *probe) {
    check_accumulator(probe);
    check_rounding(probe);
    if (ane_probe_outcome_ran(check_slice(probe, "a slice of small values", 1)) &&
        check_slice(probe, "a slice of values above 4094", 8192) == ANE_PROBE_WRONG)
        ane_probe_name_quirk(probe, "slice-overflow");
}

// Expects twice the input, repeated as often as the output needs.
static float doubled_in_turn(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    return 2 * ane_probe_value(0, index % ((size_t)SIDE * SIDE));
}

static void check_fp32_ports(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_start(probe, doubled_in_turn);
    ane_probe_builder *builder = &trial.builder;
    trial.fp32_ports = builder->writer.fp32 = true;
    ane_probe_write_input(builder, "i00", PLANES);
    builder->writer.fp32 = false;
    ane_mil_write_op(&builder->writer, "t0", PLANES, "cast",
                     ANE_MIL_ARGS(ane_mil_string("dtype", "fp16"), ane_mil_variable("x", "i00")));
    ane_probe_write_binary(builder, "t1", PLANES, "add", "t0", "t0");
    builder->writer.fp32 = true;
    ane_mil_write_op(&builder->writer, "o00", PLANES, "cast",
                     ANE_MIL_ARGS(ane_mil_string("dtype", "fp32"), ane_mil_variable("x", "t1")));
    ane_probe_write_output(builder, "o00");
    ane_probe_check(probe, "fp32 ports", &trial, ANE_PROBE_OPTIONAL);
}

static void check_two_procedures(ane_probe *probe) {
    ane_probe_trial trial = ane_probe_trial_doubling(probe, PLANES);
    char other[256];
    trial.builder.writer.more_functions = other;
    snprintf(other, sizeof other,
             "    func other<%s>(tensor<fp16, [1, 64, 1, 64]> j00) {\n"
             "tensor<fp16, [1, 64, 1, 64]> p00 = relu(x = j00)[name = %s(\"p00\")];\n"
             "    } -> (p00);\n",
             probe->old_dialect ? "ios16" : "ios18",
             probe->old_dialect ? "tensor<string, []>" : "string");
    ane_probe_check(probe, "two procedures", &trial, ANE_PROBE_OPTIONAL);
}

// Tries features that training does not use. One report says that tile makes every later evaluation
// in its process fail, so a matmul runs before and after.
void ane_probe_extras(ane_probe *probe) {
    ane_probe_trial before = simple_matmul(probe);
    if (!ane_probe_outcome_ran(ane_probe_check(probe, "a product", &before, ANE_PROBE_REQUIRED)))
        return;
    check_fp32_ports(probe);
    check_two_procedures(probe);
    ane_probe_trial trial = ane_probe_trial_start(probe, doubled_in_turn);
    ane_probe_write_input(&trial.builder, "i00", PLANES);
    const int twice_the_channels[] = {1, 2, 1, 1};
    ane_mil_write_op(
        &trial.builder.writer, "t0", ANE_PROBE_PLANES(2 * SIDE, SIDE), "tile",
        ANE_MIL_ARGS(ane_mil_ints("reps", twice_the_channels, 4), ane_mil_variable("x", "i00")));
    ane_probe_write_binary(&trial.builder, "o00", ANE_PROBE_PLANES(2 * SIDE, SIDE), "add", "t0",
                           "t0");
    ane_probe_write_output(&trial.builder, "o00");
    ane_probe_check(probe, "tile", &trial, ANE_PROBE_OPTIONAL);
    trial = simple_matmul(probe);
    if (ane_probe_check(probe, "a product after those", &trial, ANE_PROBE_REQUIRED) ==
        ANE_PROBE_NOT_EVALUATED)
        ane_probe_name_quirk(probe, "tile-poisons");
}
