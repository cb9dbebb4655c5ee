// Probes of what the compiler takes, and of what the device computes.
#include "ane_train/diagnostics/probes/probe.h"

enum { SIDE = 64 };
#define SQUARE ANE_PROBE_ROWS(SIDE, SIDE)
#define PLANES ANE_PROBE_PLANES(SIDE, SIDE)

static float input(size_t row, size_t column) {
    return ane_sketch_value(0, row * SIDE + column);
}

static float squared(const ane_trial *trial, size_t port, size_t index) {
    (void)port;
    float sum = 0;
    for (size_t k = 0; k < SIDE; k++) sum += input(index / SIDE, k) * input(k, index % SIDE);
    return sum * (float)trial->numbers[0];
}

// One input and one op, so that no other limit of the device can be what fails.
static ane_trial product(const ane_probe *probe) {
    ane_trial trial = ane_trial_start(probe, squared);
    trial.numbers[0] = 1;
    ane_sketch_input(&trial.sketch, "i00", SQUARE);
    ane_sketch_matmul(&trial.sketch, "o00", SQUARE, "i00", "i00", false);
    ane_sketch_output(&trial.sketch, "o00");
    return trial;
}

void ane_probe_product(ane_probe *probe) {
    ane_trial trial = product(probe);
    ane_outcome outcome = ane_probe_check(probe, "a matrix product", &trial, ANE_REQUIRED);
    if (outcome == ANE_NOT_COMPILED) return;
    trial = ane_trial_conv(probe, SIDE, SIDE, 1);
    ane_outcome other = ane_probe_check(probe, "a convolution with a blob", &trial, ANE_OPTIONAL);
    if (outcome == ANE_NEARLY_RIGHT && other == ANE_NEARLY_RIGHT)
        ane_probe_name_quirk(probe, "wrong-values");
}

static float two_convolutions(const ane_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    float sum = 0;
    for (size_t k = 0, at = index / SIDE * SIDE; k < SIDE; k++)
        sum += (ane_sketch_value(1, at + k) - ane_sketch_value(2, at + k)) * input(k, index % SIDE);
    return sum;
}

static ane_outcome check_two_tensors(ane_probe *probe, const char *label, int second_file) {
    ane_trial trial = ane_trial_start(probe, two_convolutions);
    ane_sketch_input(&trial.sketch, "i00", PLANES);
    ane_sketch_conv(&trial.sketch, "t0", PLANES, "i00", SIDE, 1, 0);
    ane_sketch_conv(&trial.sketch, "t1", PLANES, "i00", SIDE, 2, second_file);
    ane_sketch_op(&trial.sketch, "o00", PLANES, "sub(x = t0, y = t1)");
    ane_sketch_output(&trial.sketch, "o00");
    return ane_probe_check(probe, label, &trial, ANE_REQUIRED);
}

void ane_probe_weights(ane_probe *probe) {
    ane_trial trial = ane_trial_conv(probe, SIDE, SIDE, 1);
    if (!ane_outcome_ran(ane_probe_check(probe, "one tensor", &trial, ANE_REQUIRED))) return;
    if (check_two_tensors(probe, "two tensors in a file", 0) == ANE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "one-tensor-per-file");
    if (check_two_tensors(probe, "two files", 1) == ANE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "one-blob-file");
}

static float transposed(const ane_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    return 2 * input(index % SIDE, index / SIDE);
}

static ane_outcome check_transpose(ane_probe *probe) {
    ane_trial trial = ane_trial_start(probe, transposed);
    ane_sketch *sketch = &trial.sketch;
    ane_sketch_input(sketch, "i00", PLANES);
    ane_sketch_vector(sketch, "k0", "int32", 4, "1, 1, 64, 64");
    ane_sketch_op(sketch, "t0", SQUARE, "reshape(shape = k0, x = i00)");
    ane_sketch_vector(sketch, "k1", "int32", 4, "0, 1, 3, 2");
    ane_sketch_op(sketch, "t1", SQUARE, "transpose(perm = k1, x = t0)");
    ane_sketch_op(sketch, "o00", SQUARE, "add(x = t1, y = t1)");
    ane_sketch_output(sketch, "o00");
    return ane_probe_check(probe, "reshape and transpose", &trial, ANE_REQUIRED);
}

static ane_outcome check_three_products(ane_probe *probe) {
    ane_trial trial = ane_trial_start(probe, squared);
    trial.numbers[0] = 4;
    ane_sketch *sketch = &trial.sketch;
    ane_sketch_input(sketch, "i00", SQUARE);
    ane_sketch_op(sketch, "t0", SQUARE, "add(x = i00, y = i00)");
    ane_sketch_matmul(sketch, "t1", SQUARE, "t0", "i00", false);
    ane_sketch_matmul(sketch, "t2", SQUARE, "i00", "t0", false);
    ane_sketch_matmul(sketch, "t3", SQUARE, "t0", "t0", false);
    ane_sketch_op(sketch, "t4", SQUARE, "sub(x = t1, y = t2)");
    ane_sketch_op(sketch, "o00", SQUARE, "add(x = t3, y = t4)");
    ane_sketch_output(sketch, "o00");
    return ane_probe_check(probe, "three products", &trial, ANE_REQUIRED);
}

void ane_probe_ops(ane_probe *probe) {
    ane_trial trial = ane_trial_doubling(probe, PLANES);
    ane_probe_check(probe, "an elementwise op alone", &trial, ANE_REQUIRED);
    trial = product(probe);
    if (!ane_outcome_ran(ane_probe_check(probe, "one product", &trial, ANE_REQUIRED))) return;
    if (check_three_products(probe) == ANE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "no-large-programs");
    ane_outcome moving = check_transpose(probe);
    if (ane_probe_check_softmax(probe) == ANE_NOT_COMPILED && moving == ANE_NOT_COMPILED)
        ane_probe_name_quirk(probe, "tier-0-only");
}

static float tiny(const ane_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port, (void)index;
    return 0x1p-9f;
}

static float sum_of_tiny_squares(const ane_trial *trial, size_t port, size_t index) {
    return (float)SIDE * tiny(trial, port, index) * tiny(trial, port, index);
}

// Each product is 2^-18, which a fixed-point sum with 16 fraction bits drops. Either is known.
static void check_accumulator(ane_probe *probe) {
    ane_trial trial = product(probe);
    trial.give = tiny;
    trial.expect = sum_of_tiny_squares;
    ane_outcome outcome = ane_trial_run(probe, &trial);
    if (outcome > ANE_WRONG) {
        ane_probe_record(probe, "a sum of tiny products", outcome, ANE_REQUIRED);
    } else {
        const char *fate = outcome == ANE_WRONG ? "lost" : "kept";
        ane_probe_say(probe, "products of 2^-18 are %s", fate);
        ane_probe_set_text(probe, probe->details, "tiny_products", fate);
    }
    if (ane_outcome_ran(outcome)) ane_probe_name_quirk(probe, "wide-accumulator");
    ane_trial_free(probe, &trial);
}

static float one(const ane_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port, (void)index;
    return 1;
}

static float next_up(const ane_trial *trial, size_t port, size_t index) {
    return one(trial, port, index) + 0x1p-10f;
}

// 1 + 2^-11 lies halfway between two fp16 values. Chips differ.
static void check_rounding(ane_probe *probe) {
    ane_trial trial = ane_trial_start(probe, next_up);
    trial.give = one;
    trial.exact = true;
    ane_sketch_input(&trial.sketch, "i00", PLANES);
    ane_sketch_scalar(&trial.sketch, "k0", "fp16", "0x1p-11");
    ane_sketch_op(&trial.sketch, "o00", PLANES, "add(x = i00, y = k0)");
    ane_sketch_output(&trial.sketch, "o00");
    ane_outcome outcome = ane_trial_run(probe, &trial);
    if (ane_outcome_ran(outcome))
        ane_probe_say(probe, "a tie is %srounded up", outcome == ANE_RIGHT ? "" : "not ");
    else
        ane_probe_record(probe, "rounding a tie", outcome, ANE_REQUIRED);
    if (outcome == ANE_RIGHT) ane_probe_name_quirk(probe, "round-away");
    ane_trial_free(probe, &trial);
}

static float scaled(const ane_trial *trial, size_t port, size_t index) {
    return ane_sketch_value(port, index) * (float)trial->numbers[0];
}

static float right_half(const ane_trial *trial, size_t port, size_t index) {
    return 2 * scaled(trial, port, index / SIDE * 2 * SIDE + SIDE + index % SIDE);
}

static ane_outcome check_slice(ane_probe *probe, const char *label, size_t peak) {
    ane_trial trial = ane_trial_start(probe, right_half);
    trial.give = scaled;
    trial.numbers[0] = peak;
    ane_sketch *sketch = &trial.sketch;
    ane_sketch_input(sketch, "i00", ANE_PROBE_PLANES(SIDE, 2 * SIDE));
    ane_sketch_vector(sketch, "k0", "int32", 4, "0, 0, 0, 64");
    ane_sketch_vector(sketch, "k1", "int32", 4, "1, 64, 1, 64");
    ane_sketch_op(sketch, "t0", PLANES, "slice_by_size(begin = k0, size = k1, x = i00)");
    ane_sketch_op(sketch, "o00", PLANES, "add(x = t0, y = t0)");
    ane_sketch_output(sketch, "o00");
    return ane_probe_check(probe, label, &trial, ANE_REQUIRED);
}

void ane_probe_arithmetic(ane_probe *probe) {
    check_accumulator(probe);
    check_rounding(probe);
    if (ane_outcome_ran(check_slice(probe, "a slice of small values", 1)) &&
        check_slice(probe, "a slice of values above 4094", 8192) == ANE_WRONG)
        ane_probe_name_quirk(probe, "slice-overflow");
}

// Twice the input, over and over.
static float doubled_in_turn(const ane_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    return 2 * ane_sketch_value(0, index % ((size_t)SIDE * SIDE));
}

static void check_single_ports(ane_probe *probe) {
    ane_trial trial = ane_trial_start(probe, doubled_in_turn);
    ane_sketch *sketch = &trial.sketch;
    trial.single = sketch->fp32 = true;
    ane_sketch_input(sketch, "i00", PLANES);
    sketch->fp32 = false;
    ane_sketch_scalar(sketch, "k0", "string", "\"fp16\"");
    ane_sketch_op(sketch, "t0", PLANES, "cast(dtype = k0, x = i00)");
    ane_sketch_op(sketch, "t1", PLANES, "add(x = t0, y = t0)");
    ane_sketch_scalar(sketch, "k1", "string", "\"fp32\"");
    sketch->fp32 = true;
    ane_sketch_op(sketch, "o00", PLANES, "cast(dtype = k1, x = t1)");
    ane_sketch_output(sketch, "o00");
    ane_probe_check(probe, "fp32 ports", &trial, ANE_OPTIONAL);
}

static void check_two_procedures(ane_probe *probe) {
    ane_trial trial = ane_trial_doubling(probe, PLANES);
    ane_text_printf(&trial.sketch.more,
                    "    func other<%s>(tensor<fp16, [1, 64, 1, 64]> j00) {\n"
                    "tensor<fp16, [1, 64, 1, 64]> p00 = relu(x = j00)[name = %s(\"p00\")];\n"
                    "    } -> (p00);\n",
                    probe->old_dialect ? "ios16" : "ios18",
                    probe->old_dialect ? "tensor<string, []>" : "string");
    ane_probe_check(probe, "two procedures", &trial, ANE_OPTIONAL);
}

// Training uses none of these. One report has tile spoil every later evaluation of its process.
void ane_probe_extras(ane_probe *probe) {
    ane_trial before = product(probe);
    if (!ane_outcome_ran(ane_probe_check(probe, "a product", &before, ANE_REQUIRED))) return;
    check_single_ports(probe);
    check_two_procedures(probe);
    ane_trial trial = ane_trial_start(probe, doubled_in_turn);
    ane_sketch_input(&trial.sketch, "i00", PLANES);
    ane_sketch_vector(&trial.sketch, "k0", "int32", 4, "1, 2, 1, 1");
    ane_sketch_op(&trial.sketch, "t0", ANE_PROBE_PLANES(2 * SIDE, SIDE),
                  "tile(reps = k0, x = i00)");
    ane_sketch_op(&trial.sketch, "o00", ANE_PROBE_PLANES(2 * SIDE, SIDE), "add(x = t0, y = t0)");
    ane_sketch_output(&trial.sketch, "o00");
    ane_probe_check(probe, "tile", &trial, ANE_OPTIONAL);
    trial = product(probe);
    if (ane_probe_check(probe, "a product after those", &trial, ANE_REQUIRED) == ANE_NOT_EVALUATED)
        ane_probe_name_quirk(probe, "tile-poisons");
}
