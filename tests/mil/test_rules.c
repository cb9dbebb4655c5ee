// Each rule of the checker fires where it should, and only there.
#include "ane_train/mil/check.h"
#include "tests/mil/text.h"

#define Y(call) ON_ROW(ROW " y = " call ";")
#define RELU_OF(...) PROGRAM(T(__VA_ARGS__) " x", T(__VA_ARGS__) " y = relu(x = x);", "y")
#define FUNCTION(name) "\nfunc " name "<ios18>(" ROW " x) {" ROW " y = relu(x = x);} -> (y);"
#define WEIGHT T(1, 2, 1, 1) "([[[[1]], [[2]]]])"
#define ADD_BLOB(type, blob) Y("add(x = x, y = " type blob ")")
#define SLICE(begin, size)                                             \
    ON_ROW(T(1, 2, 1, size) " y = slice_by_size(x = x, begin = " INTS( \
        4, 0, 0, 0, begin) ", size = " INTS(4, 1, 2, 1, size) ");")
#define SUM T(1, 1, 1, 64) " a = reduce_sum(x = x, axes = " INTS(1, 1) ", keep_dims = bool(true));"
#define TALL T(1, 1024, 1, 64)
#define TALL_RESHAPE(result, x) \
    TALL " " result " = reshape(x = " x ", shape = " INTS(4, 1, 1024, 1, 64) ");"

// clang-format off
static const struct {
    const char *rule;
    int line;
    const char *words, *text;
} cases[] = {
    {"syntax", 4, "expected ';'", ON_ROW(ROW " y = relu(x = x) z")},
    {"build-info", 1, "no buildInfo", "program(1.3){" FUNCTION("main") "}"},
    {"function", 3, "other", "program(1.3)" BUILD_INFO "{" FUNCTION("main") FUNCTION("other") "}"},
    {"function", 2, "first", "program(1.3)" BUILD_INFO "{" FUNCTION("first") "}"},
    {"name", 4, "z is not defined", Y("relu(x = z)")},
    {"name", 4, "y is not defined", Y("relu(x = y)")},
    {"name", 4, "already defined on line 3", ON_ROW(ROW " x = relu(x = x);" ROW " y = relu(x = x);")},
    {"name", 5, "y is not defined", ON_ROW(ROW " z = relu(x = x);")},
    {"name", 5, "returned twice", PROGRAM(ROW " x", ROW " y = relu(x = x);", "y, y")},
    {"reserved-name", 3, "state", PROGRAM(ROW " state", ROW " y = relu(x = state);", "y")},
    {"reserved-name", 4, "int32", ON_ROW(ROW " int32 = relu(x = x);" ROW " y = relu(x = int32);")},
    {"constant", 4, "nested as the shape", Y("add(x = x, y = " T(1) "([1, 2]))")},
    {"constant", 4, "not an integer", Y("softmax(x = x, axis = int32(1.5))")},
    {"constant", 4, "not an integer", Y("softmax(x = x, axis = int32(nan))")},
    {"constant", 4, "range", Y("softmax(x = x, axis = int32(2147483648))")},
    {"constant", 4, "declared fp16", ON_ROW("fp16 k = const()[val = fp32(1)];" ROW " y = relu(x = x);")},
    {"constant", 4, "attribute val", ON_ROW("fp16 k = const();" ROW " y = add(x = x, y = k);")},
    {"parameter", 4, "lacks epsilon", Y("rsqrt(x = x)")},
    {"parameter", 4, "lacks mode", Y("gelu(x = x)")},
    {"parameter", 4, "lacks interleave", Y("concat(values = (x), axis = int32(1))")},
    {"parameter", 4, "not one of its parameters", Y("relu(x = x, z = x)")},
    {"parameter", 4, "not a tuple", Y("relu(x = (x, x))")},
    {"parameter", 4, "passed twice", Y("relu(x = x, x = x)")},
    {"parameter", 4, "not an int32", Y("softmax(x = x, axis = fp16(1))")},
    {"parameter", 4, "not a constant", PROGRAM(ROW " x, fp16 z", ROW " y = log(x = x, epsilon = z);", "y")},
    {"type", 4, "but relu gives", ON_ROW(T(2, 64) " y = relu(x = x);")},
    {"type", 4, "y is fp32", Y("add(x = x, y = fp32(1))")},
    {"type", 4, "do not broadcast", Y("add(x = x, y = " T(2) "([1, 2]))")},
    {"type", 4, "inner sizes 64 and 1", Y("matmul(x = x, y = x" UNFLIPPED)},
    {"type", 4, "number of elements", Y("reshape(x = x, shape = " INTS(2, 3, -1) ")")},
    {"type", 4, "no axis 4", Y("softmax(x = x, axis = int32(4))")},
    {"type", 4, "named twice", Y("transpose(x = x, perm = " INTS(4, 0, 1, 3, -1) ")")},
    {"type", 4, "do not fit in a size of 64", SLICE(32, 64)},
    {"type", 4, "groups do not divide",
     Y("conv(x = x, weight = " WEIGHT WINDOW("valid", 0, 0, 0, 0) INTS(2, 1, 1) ", dilations = "
       INTS(2, 1, 1) ", groups = int32(2))")},
    {"type", 4, "bias has the shape [1, 1]",
     Y("conv(x = x, bias = " T(1, 1) "([[1]]), weight = " WEIGHT PLAIN_CONV)},
    {"port-type", 3, "input x",
     PROGRAM(TYPED(int8, 64) " x", T(64) " y = cast(x = x, dtype = string(\"fp16\"));", "y")},
    {"port-type", 5, "output y", ON_ROW(TYPED(bool, 1, 2, 1, 64) " y = less(x = x, y = x);")},
    {"port-count", 3, "no output", PROGRAM(ROW " x", ROW " y = relu(x = x);", "")},
    {"compute-type", 4, "to int32",
     ON_ROW(TYPED(int32, 1, 2, 1, 64) " a = cast(x = x, dtype = string(\"int32\"));" ROW " y = relu(x = x);")},
    {"compute-type", 4, "relu works on fp32", ON_ROW("fp32 a = relu(x = fp32(1));" ROW " y = relu(x = x);")},
    {"static-shape", 3, "[?, 64]", RELU_OF(?, 64)},
    {"static-shape", 3, "[0, 64]", RELU_OF(0, 64)},
    {"static-shape", 3, "a state", PROGRAM(ROW " x, state<" ROW "> z", ROW " y = relu(x = x);", "y")},
    {"rank", 3, "rank 6", RELU_OF(1, 1, 1, 1, 1, 64)},
    {"rank", 4, "matmul has rank 5",
     PROGRAM(T(1, 1, 1, 64, 64) " x", T(1, 1, 1, 64, 64) " y = matmul(x = x, y = x" UNFLIPPED ";", "y")},
    {"axis-size", 3, "16416", RELU_OF(1, 1, 1, 16416)},
    {"axis-size", 3, "32001", RELU_OF(1, 32001, 64)},
    {"axis-size", 3, "65537", RELU_OF(1, 65537, 1, 64)},
    {"axis-size", 4, "32000 input channels",
     PROGRAM(T(1, 32000, 1, 64) " x",
             T(1, 1, 1, 64) " y = conv(x = x, weight = " T(1, 32000, 1, 1) BLOB("none", 64) PLAIN_CONV ";", "y")},
    {"control-flow", 4, "cond", Y("cond(pred = bool(true)) () {} -> (x) () {} -> (x)")},
    {"unavailable-op", 4, "scatter", Y("scatter(data = x)")},
    {"unavailable-op", 4, "multiply by -1", Y("neg(x = x)")},
    {"no-work", 3, "computes nothing", Y("reshape(x = x, shape = " INTS(4, 1, 2, 1, 64) ")")},
    {"no-work", 3, "computes nothing",
     ON_ROW(ROW " a = reshape(x = x, shape = " INTS(4, 1, 2, 1, 64) ");" ROW " y = identity(x = a);")},
    {"no-work", 5, "is an input", PROGRAM(ROW " x", ROW " y = relu(x = x);", "x, y")},
    {"conv-weight", 4, "weight is not a constant", Y("conv(x = x, weight = x" PLAIN_CONV)},
    {"kernel-width", 4, "32 wide",
     ON_ROW(T(1, 1, 1, 33) " y = conv(x = x, weight = " T(1, 2, 1, 32) BLOB("w", 64) PLAIN_CONV ";")},
    {"blob", 4, "64 bytes before its data", ADD_BLOB(T(64), BLOB("w", 128))},
    {"blob", 4, "holds 128 bytes", ADD_BLOB(T(1), BLOB("w", 64))},
    {"blob", 4, "holds fp16, not int16", ADD_BLOB(TYPED(int16, 64), BLOB("w", 64))},
    {"blob", 4, "not a file under", ADD_BLOB(T(64), BLOB("../w", 64))},
    {"blob", 4, "not a file under", ADD_BLOB(T(64), BLOB("/w", 64))},

    {"dialect", 1, "1.5", "program(1.5)" BUILD_INFO "{" FUNCTION("main") "}"},
    {"dialect", 1, "as a tensor", "program(1.0)" BUILD_INFO "{" FUNCTION("main") "}"},
    {"dialect", 2, "with ios18", "program(1.0)" BUILD_INFO "{" FUNCTION("main") "}"},
    {"unknown-op", 4, "M3 or later", Y("cos(x = x)")},
    {"disputed-op", 4, "gelu", Y("gelu(x = x, mode = string(\"EXACT\"))")},
    {"missing-file", 4, "none", ADD_BLOB(T(64), BLOB("none", 64))},
    {"several-files", 4, "v is a second",
     ON_ROW(T(64) " y = add(x = " T(64) BLOB("w", 64) ", y = " T(64) BLOB("v", 64) ");")},
    {"inline-operand", 4, "y is written inline", Y("add(x = x, y = fp16(1))")},
    {"port-order", 3, "W comes before x", PROGRAM(ROW " x, " ROW " W", ROW " y = add(x = x, y = W);", "y")},
    {"port-width", 3, "padded", RELU_OF(1, 80)},
    {"port-width", 3, "at least 64", RELU_OF(1, 32)},
    {"conv-bias", 4, "bias",
     ON_ROW(T(1, 1, 1, 64) " y = conv(x = x, bias = " T(1) "([1]), weight = " WEIGHT PLAIN_CONV ";")},
    {"matmul-inner", 4, "size of 1,", Y("matmul(x = " T(1, 1) "([[2]]), y = x" UNFLIPPED)},
    {"last-axis", 4, "slice_by_size", SLICE(0, 16)},
    {"batch-broadcast", 4, "axis 0",
     PROGRAM(T(3, 2, 1, 64) " a, " ROW " x", T(3, 2, 1, 64) " y = mul(x = a, y = x);", "y")},
    {"sqrt", 4, "sqrt", Y("sqrt(x = x)")},
    {"softmax-size", 4, "not 10",
     PROGRAM(T(1, 10, 1, 64) " x", T(1, 10, 1, 64) " y = softmax(x = x, axis = int32(1));", "y")},
    {"tile", 4, "every later", Y("tile(x = x, reps = " INTS(4, 1, 1, 1, 1) ")")},
    {"attention-mask", 4, "ignores",
     Y("scaled_dot_product_attention(query = x, key = x, value = x, attn_mask = x)")},
    {"fusion", 4, "multiplied by 0", ON_ROW(SUM T(1, 1, 1, 64) " y = mul(x = a, y = fp16(0));")},
    {"fusion", 4, "after floor", ON_ROW(ROW " a = floor(x = x);" ROW " y = mul(x = fp16(2), y = a);")},
    {"fusion", 4, "square before", ON_ROW(ROW " a = square(x = x);" ROW " y = tanh(x = a);")},
    {"fusion", 4, "between two reshapes",
     PROGRAM(TALL " x", TALL_RESHAPE("a", "x") TALL " b = mul(x = a, y = " T(1, 1024, 1, 1)
             BLOB("none", 64) ");" TALL_RESHAPE("y", "b"), "y")},
    {"early-overflow", 4, "10.4", Y("softplus(x = x)")},
    {"comment", 4, "no comments", ON_ROW(ROW " y = relu(x = x); // One.\n// Two.")},
    {"fp32-port", 3, "input x",
     PROGRAM(TYPED(fp32, 64) " x", T(64) " y = cast(x = x, dtype = string(\"fp16\"));", "y")},
    {"fp32-round-trip", 4, "and back", THROUGH(fp32)},
    {"int8-cast", 4, "int8", THROUGH(int8)},
    {"identity-output", 4, "identity", ON_ROW(ROW " a = relu(x = x);" ROW " y = identity(x = a);")},
    {"long-axis", 3, "32000", RELU_OF(1, 32000, 256)},
    {"softmax-width", 4, "axis 3, not 96",
     PROGRAM(T(1, 2, 1, 96) " x", T(1, 2, 1, 96) " y = softmax(x = x, axis = int32(-1));", "y")},

    {"matmul-constant", 4, "constant", Y("matmul(x = " T(1, 1) "([[2]]), y = x" UNFLIPPED)},
    {"slice-offset", 4, "4094", SLICE(32, 32)},
};
// clang-format on

static bool fired[MIL_RULES];

static mil_checked check(const char *text) {
    ane_mil_blob blob = {0};
    size_t record;
    assert_ok(ane_mil_blob_add(&blob, ANE_MIL_BLOB_FP16, 128, &record));
    const ane_mil_weight_file file = {"w", blob.data, blob.size};
    mil_checked checked;
    assert_ok(ane_mil_check_text(text, strlen(text), &file, 1, &checked));
    ane_mil_blob_free(&blob);
    return checked;
}

static void expect_finding(const char *text, const char *rule, int line, const char *words) {
    mil_checked checked = check(text);
    bool found = false;
    for (size_t i = 0; i < checked.findings.count; i++) {
        const ane_mil_finding_info *info = &checked.findings.items[i].info;
        if (strcmp(info->rule, rule) != 0 || info->line != line || !strstr(info->message, words))
            continue;
        assert_true(strlen(info->remedy) > 0);
        found = fired[checked.findings.items[i].rule] = true;
    }
    ane_mil_checked_free(&checked);
    if (!found) fail_msg("no [%s] with \"%s\" on line %d of\n%.900s", rule, words, line, text);
}

static void rules_fire(void **state) {
    (void)state;
    for (size_t i = 0; i < ANE_LENGTH(cases); i++)
        expect_finding(cases[i].text, cases[i].rule, cases[i].line, cases[i].words);
}

// Gives a program with `count` more inputs, or with `count` constants in files of their own.
static char *with_many(int count, bool files) {
    ane_text inputs = {0}, constants = {0};
    ane_text_printf(&inputs, "%s", "");
    ane_text_printf(&constants, "%s", "");
    for (int i = 0; i < count; i++) {
        if (files)
            ane_text_printf(&constants, CONST(T(64), "k%d", BLOB("f%d", 64)), i, i);
        else
            ane_text_printf(&inputs, ROW " i%05d, ", i);
    }
    char *text = ane_format(PROGRAM("%s" ROW " x", "%s" ROW " y = relu(x = x);", "y"), inputs.data,
                            constants.data);
    ane_text_free(&inputs);
    ane_text_free(&constants);
    return text;
}

static size_t errors_in(const char *text) {
    mil_checked checked = check(text);
    size_t errors = checked.findings.by_severity[ANE_MIL_ERROR];
    ane_mil_checked_free(&checked);
    return errors;
}

static void counts_are_limited(void **state) {
    (void)state;
    char *texts[] = {with_many(254, false), with_many(255, false), with_many(16, true),
                     with_many(17, true)};
    assert_int_equal(errors_in(texts[0]) + errors_in(texts[2]), 0);
    expect_finding(texts[1], "port-count", 3, "more than 255 inputs");
    expect_finding(texts[3], "file-count", 4, "more than 16");
    for (size_t i = 0; i < ANE_LENGTH(texts); i++) free(texts[i]);
}

static void every_rule_fired_and_is_documented(void **state) {
    (void)state;
    char *manual = read_file(SOURCE_DIR "/docs/mil.md", NULL);
    for (mil_rule rule = 0; rule < MIL_RULES; rule++) {
        char row[64];
        snprintf(row, sizeof row, "| `%s` |", ane_mil_rule_name(rule));
        if (!fired[rule]) fail_msg("%s has no test", ane_mil_rule_name(rule));
        if (!strstr(manual, row)) fail_msg("%s is not in the manual", ane_mil_rule_name(rule));
    }
    free(manual);
}

static void safe_programs_have_no_findings(void **state) {
    (void)state;
    const char *const texts[] = {
        RELU,
        OLD_RELU,
        RELU_OF(1, 65536, 1, 16384),
        ON_ROW(CONST(T(64), "w", BLOB("w", 64)) ROW
               " y = mul(y = w, x = x)[name = string(\"z\")];"),
    };
    for (size_t i = 0; i < ANE_LENGTH(texts); i++) {
        mil_checked checked = check(texts[i]);
        if (checked.findings.count) fail_msg("%s", checked.findings.items[0].info.message);
        ane_mil_checked_free(&checked);
    }
}

static void a_flood_of_findings_hides_no_rule(void **state) {
    (void)state;
    ane_text statements = {0};
    for (int i = 0; i < MIL_MAX_FINDINGS + 5; i++) ane_text_printf(&statements, "f(x = x);");
    char *text = ane_format(ON_ROW("%s" ROW " y = neg(x = x);"), statements.data);
    mil_checked checked = check(text);
    assert_true(checked.findings.count <= MIL_MAX_FINDINGS);
    assert_int_equal(checked.findings.by_severity[ANE_MIL_WARNING], MIL_MAX_FINDINGS + 5);
    assert_int_equal(ane_mil_likely_cause(&checked.findings)->rule, MIL_RULE_UNAVAILABLE_OP);
    ane_mil_checked_free(&checked);
    ane_text_free(&statements);
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_fire),
        cmocka_unit_test(counts_are_limited),
        cmocka_unit_test(every_rule_fired_and_is_documented),
        cmocka_unit_test(safe_programs_have_no_findings),
        cmocka_unit_test(a_flood_of_findings_hides_no_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
