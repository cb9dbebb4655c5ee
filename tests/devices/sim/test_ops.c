// Each op on small operands. The expected values are PyTorch's, computed in double precision.
#include "ane_train/base/memory.h"
#include "ane_train/mil/ops.h"
#include "tests/devices/sim/rig.h"

enum { MOST = 24 };

static const float v[] = {-3, -0.5f, 0, 0.25f, 1, 2.5f};

// Gives the elements of x, whose shape is [1, 2, 3, 4].
static float x_at(int index) {
    return (float)(index * 7 % 24 - 11) / 4;
}

// clang-format off
static const struct {
    const char *statements;
    double tolerance;
    size_t count;
    float expected[MOST];
} cases[] = {
    {T(6) "y = relu(x = v);", 0, 6, {0, 0, 0, 0.25, 1, 2.5}},
    {T(6) "y = add(x = v, y = fp16(1.5));", 0,
     6, {-1.5f, 1, 1.5f, 1.75f, 2.5f, 4}},
    {T(6) "y = mul(x = v, y = fp16(-1.5));", 0,
     6, {4.5f, 0.75f, 0, -0.375f, -1.5f, -3.75f}},
    {T(6) "y = sigmoid(x = v);", 5e-3,
     6, {0.0474259f, 0.377541f, 0.5f, 0.562177f, 0.731059f, 0.924142f}},
    {T(6) "y = tanh(x = v);", 3e-3,
     6, {-0.995055f, -0.462117f, 0, 0.244919f, 0.761594f, 0.986614f}},
    {T(6) "a = abs(x = v);" T(6) "y = sqrt(x = a);", 1e-3,
     6, {1.73205f, 0.707107f, 0, 0.5f, 1, 1.58114f}},
    {T(6) "a = identity(x = v);" T(6) "y = relu(x = a);", 0,
     6, {0, 0, 0, 0.25f, 1, 2.5f}},
    {T(6) "y = abs(x = v);", 0, 6, {3, 0.5, 0, 0.25, 1, 2.5}},
    {T(6) "y = sign(x = v);", 0, 6, {-1, -1, 0, 1, 1, 1}},
    {T(6) "y = floor(x = v);", 0, 6, {-3, -1, 0, 0, 1, 2}},
    {T(6) "y = ceil(x = v);", 0, 6, {-3, 0, 0, 1, 1, 3}},
    {T(6) "y = square(x = v);", 0, 6, {9, 0.25, 0, 0.0625, 1, 6.25}},
    {T(6) "y = exp(x = v);", 0.001, 6, {0.04979, 0.6065, 1, 1.284, 2.718, 12.18}},
    {T(6) "y = erf(x = v);", 0.002, 6, {-1, -0.5205, 0, 0.2763, 0.8427, 0.9996}},
    {T(6) "y = silu(x = v);", 0.007, 6, {-0.1423, -0.1888, 0, 0.1405, 0.7311, 2.31}},
    {T(6) "y = softplus(x = v);", 0.001, 6, {0.04859, 0.4741, 0.6931, 0.8259, 1.313, 2.579}},
    {T(6) "y = round(x = v);", 0, 6, {-3, -1, 0, 0, 1, 3}},
    {T(6) "y = gelu(x = v, mode = string(\"TANH_APPROXIMATION\"));",
     0.001, 6, {-0.003637, -0.1543, 0, 0.1497, 0.8412, 2.485}},
    {T(6) "y = gelu(x = v, mode = string(\"SIGMOID_APPROXIMATION\"));",
     0.001, 6, {-0.01807, -0.1496, 0, 0.1512, 0.8458, 2.465}},
    {T(6) "y = log(x = v, epsilon = fp16(4));", 0.001, 6, {0, 1.253, 1.386, 1.447, 1.609, 1.872}},
    {T(6) "y = rsqrt(x = v, epsilon = fp16(4));",
     0.001, 6, {1, 0.5345, 0.5, 0.4851, 0.4472, 0.3922}},
    {T(6) "y = clip(x = v, alpha = fp16(-1), beta = fp16(0.5));",
     0, 6, {-1, -0.5, 0, 0.25, 0.5, 0.5}},
    {T(6) "y = pow(x = fp16(4), y = v);", 0.001, 6, {0.01562, 0.5, 1, 1.414, 4, 32}},
    {T(6) "y = real_div(x = v, y = fp16(3));",
     0.001, 6, {-1, -0.1667, 0, 0.08333, 0.3333, 0.8333}},
    {T(6) "y = maximum(x = fp16(0.25), y = v);", 0, 6, {0.25, 0.25, 0.25, 0.25, 1, 2.5}},
    {T(6) "y = minimum(x = v, y = fp16(0));", 0, 6, {-3, -0.5, 0, 0, 0, 0}},
    {TYPED(bool, 6) "c = greater(x = v, y = fp16(0.25));" T(6)
     "y = cast(x = c, dtype = string(\"fp16\"));", 0, 6, {0, 0, 0, 0, 1, 1}},
    {TYPED(bool, 6) "c = less(x = v, y = fp16(0.25));" T(6)
     "y = cast(x = c, dtype = string(\"fp16\"));", 0, 6, {1, 1, 1, 0, 0, 0}},
    {TYPED(bool, 6) "c = equal(x = v, y = fp16(0.25));" T(6)
     "y = cast(x = c, dtype = string(\"fp16\"));", 0, 6, {0, 0, 0, 1, 0, 0}},
    {TYPED(bool, 6) "c = not_equal(x = v, y = fp16(0.25));" T(6)
     "y = cast(x = c, dtype = string(\"fp16\"));", 0, 6, {1, 1, 1, 0, 1, 1}},
    {TYPED(bool, 6) "c = greater_equal(x = v, y = fp16(0.25));" T(6)
     "y = cast(x = c, dtype = string(\"fp16\"));", 0, 6, {0, 0, 0, 1, 1, 1}},
    {TYPED(bool, 6) "c = less_equal(x = v, y = fp16(0.25));" T(6)
     "y = cast(x = c, dtype = string(\"fp16\"));", 0, 6, {1, 1, 1, 1, 0, 0}},
    {TYPED(bool, 6) "c = cast(x = v, dtype = string(\"bool\"));" T(6)
     "y = select(cond = c, a = v, b = fp16(9));", 0, 6, {-3, -0.5, 9, 0.25, 1, 2.5}},
    {T(1, 2, 3, 4) "y = sub(x = x, y = " T(3, 1) "([[1], [2], [3]]));",
     0, 24, {-3.75, -2, -0.25, 1.5, -3.75, -2, -0.25, -4.5, -3.75, -2, -0.25, -4.5, -0.75, 1,
      -3.25, -1.5, -0.75, 1, -3.25, -1.5, -0.75, -5, -3.25, -1.5}},
    {T(1, 1, 3, 1) "y = reduce_sum(x = x, axes = " INTS(2, 1, -1) ", keep_dims = bool(true));",
     0, 3, {-1, 1, 3}},
    {T(1, 2, 4) "y = reduce_mean(x = x, axes = " INTS(1, 2) ", keep_dims = bool(false));",
     0.001, 8, {-1.75, 0, 1.75, -0.5, 1.25, 1, -1.25, 0.5}},
    {T(1, 2, 3) "y = reduce_max(x = x, axes = " INTS(1, 3) ", keep_dims = bool(false));",
     0, 6, {2.5, 1.75, 2.75, 2, 3, 2.25}},
    {T(1, 1, 1, 4) "y = reduce_min(x = x, axes = " INTS(2, 1, 2) ", keep_dims = bool(true));",
     0, 4, {-2.75, -2, -2.25, -2.5}},
    {T() "y = reduce_log_sum_exp(x = v, axes = " INTS(1, 0) ", keep_dims = bool(false));",
     0.001, 1, {2.882}},
    {T(1, 2, 3, 4) "y = softmax(x = x, axis = int32(1));",
     0.001, 24, {0.04743, 0.04743, 0.9526, 0.9526, 0.04743, 0.04743, 0.9526, 0.04743, 0.04743,
      0.9526, 0.9526, 0.04743, 0.9526, 0.9526, 0.04743, 0.04743, 0.9526, 0.9526, 0.04743, 0.9526,
      0.9526, 0.04743, 0.04743, 0.9526}},
    {T(6) "y = softmax(x = v, axis = int32(-1));",
     0.001, 6, {0.002791, 0.034, 0.05605, 0.07197, 0.1524, 0.6828}},
    {T(1, 2, 3, 4) "y = layer_norm(x = x, axes = " INTS(1, 3) ", epsilon = fp16(0.25), gamma = "
     T(4) "([1, 2, -1, 0.5]), beta = " T(4) "([1, 2, -1, 0.5]));",
     0.002, 24, {-0.2999, 1.133, -1.433, 1.15, 0.3453, 2.727, -2.382, -0.04554, 0.3453, 2.727,
      -2.382, -0.04554, 1.234, 4.647, 0.3234, 0.3832, 1.234, 4.647, 0.3234, 0.3832, 2.091, -0.7641,
      -0.6363, 0.8273}},
    {T(1, 2, 3, 4) "y = batch_norm(x = x, mean = " T(2) "([1, 3]), variance = " T(2)
     "([1, 3]), epsilon = fp16(1));",
     0.001, 24, {-2.652, -1.414, -0.1768, 1.061, -1.945, -0.7071, 0.5303, -2.475, -1.237, 0, 1.237,
      -1.768, -1.375, -0.5, -2.625, -1.75, -0.875, 0, -2.125, -1.25, -0.375, -2.5, -1.625, -0.75}},
    {T(1, 2, 3, 3)
     "y = matmul(x = x, y = x, transpose_x = bool(false), transpose_y = bool(true));",
     0, 18, {15.375, -0.125, -0.625, -0.125, 12.375, 9.875, -0.625, 9.875, 11.375, 9.375, 8.875,
      -3.625, 8.875, 12.375, -2.125, -3.625, -2.125, 11.375}},
    {T(1, 2, 4, 1) "y = matmul(x = x, y = " T(3, 1)
     "([[1], [2], [3]]), transpose_x = bool(true), transpose_y = bool(false));",
     0, 8, {-8.5, 2, 12.5, -7, 9.5, 2, -5.5, 5}},
    {T() "y = matmul(x = v, y = v" UNFLIPPED ";", 0, 1, {16.5625}},
    {T(1, 2, 3, 2) "y = linear(x = x, weight = " T(2, 4)
     "([[1, 0, 2, 0], [0, -1, 0, 1]]), bias = " T(2) "([1, 3]));",
     0, 12, {-0.25, 6.5, 2.75, 0.5, 5.75, 0.5, -3.25, 0.5, -0.25, 0.5, 2.75, 6.5}},
    {T(1, 2, 3, 4) "y = scaled_dot_product_attention(query = x, key = x, value = x, attn_mask = "
     T(3) "([0, -10000, -10000]));",
     0.004, 24, {-2.749, -0.9989, 0.7511, 2.497, -1.529, 0.2209, 1.971, -2.27, -1.074, 0.6764,
      2.426, -1.814, 0.6891, 2.434, -1.811, -0.06086, 1.103, 2.849, -1.397, 0.3526, 2.248, -1.992,
      -0.2523, 1.498}},
    {T(1, 1, 3, 4) "y = conv(x = x, weight = " T(1, 2, 1, 1) "([[[[1]], [[2]]]])" PLAIN_CONV ";",
     0, 12, {-2.25, 3, -3.75, 1.5, 0.75, 6, -0.75, -1.5, 3.75, -3, 2.25, 1.5}},
    {T(1, 2, 2, 3) "y = conv(x = x, weight = " T(2, 1, 2, 2)
     "([[[[1, 2], [0, -1]]], [[[3, 0], [1, 1]]]]), bias = " T(2) "([1, 3])"
     WINDOW("custom", 1, 0, 0, 1) INTS(2, 2, 1) ", dilations = " INTS(2, 1, 2)
     ", groups = int32(2));", 0, 12, {0.25, -1.5, 1, 0, -2.5, 2.75, 1, 4.5, 0.75, 8.75, 11.5, -1}},
    {T(1, 2, 2, 2) "y = conv(x = x, weight = " T(2, 1, 2, 2)
     "([[[[1, 2], [0, -1]]], [[[3, 0], [1, 1]]]])" WINDOW("same", 0, 0, 0, 0) INTS(2, 2, 2)
     ", dilations = " INTS(2, 1, 1) ", groups = int32(2));",
     0, 8, {-4.75, 8.25, 1.25, -0.25, 5, -7.5, 6.75, -0.75}},
    {T(1, 1, 2, 7) "y = conv_transpose(x = x, weight = " T(2, 1, 2, 2)
     "([[[[1, 2], [0, -1]]], [[[3, 0], [1, 1]]]])" WINDOW("custom", 1, 1, 1, 1) INTS(2, 1, 2)
     ", dilations = " INTS(2, 1, 1) ", groups = int32(1), output_shape = " INTS(4, 1, 1, 2, 7)
     ");", 0, 14, {-0.5, 11, 3, -4.25, 0.5, -1.5, -8, 1.5, -2, 5, 0.75, 2.5, 3.5, 0}},
    {T(1, 2, 2, 2) "y = max_pool(x = x, kernel_sizes = " INTS(2, 2, 2) WINDOW("valid", 0, 0, 0, 0)
     INTS(2, 2, 2) ", ceil_mode = bool(true));", 0, 8, {0, 2.5, 1, 2.75, 3, 0.5, 2.25, 1.5}},
    {T(1, 2, 2, 2) "y = avg_pool(x = x, kernel_sizes = " INTS(2, 2, 2)
     WINDOW("custom", 1, 1, 0, 0) INTS(2, 2, 2)
     ", ceil_mode = bool(false), exclude_padding_from_average = bool(true));",
     0, 8, {-1.875, 1.625, -0.375, 0.125, 1.125, -1.375, 1.125, 0.125}},
    {T(1, 2, 2, 2) "y = avg_pool(x = x, kernel_sizes = " INTS(2, 2, 2)
     WINDOW("custom", 1, 1, 0, 0) INTS(2, 2, 2)
     ", ceil_mode = bool(false), exclude_padding_from_average = bool(false));",
     0, 8, {-0.9375, 0.8125, -0.375, 0.125, 0.5625, -0.6875, 1.125, 0.125}},
    {T(4, 1, 2, 3) "y = transpose(x = x, perm = " INTS(4, 3, 0, 1, 2) ");",
     0, 24, {-2.75, -1.75, -0.75, 0.25, 1.25, 2.25, -1, 0, 1, 2, 3, -2, 0.75, 1.75, 2.75, -2.25,
      -1.25, -0.25, 2.5, -2.5, -1.5, -0.5, 0.5, 1.5}},
    {T(1, 1, 2, 2) "y = slice_by_size(x = x, begin = " INTS(4, 0, 1, 1, 1) ", size = "
     INTS(4, 1, 1, -1, 2) ");", 0, 4, {3, -1.25, -2, -0.25}},
    {T(1, 2, 2) "y = slice_by_index(x = x, begin = " INTS(4, 0, -1, 1, 3) ", end = "
     INTS(4, 0, 0, 0, 0) ", stride = " INTS(4, 1, 1, 1, -2) ", end_mask = " TYPED(bool, 4)
     "([true, true, true, true]), squeeze_mask = " TYPED(bool, 4)
     "([false, true, false, false]));", 0, 4, {0.5, 3, 1.5, -2}},
    {T(7) "y = concat(values = (v, fp16(7)), axis = int32(0), interleave = bool(false));",
     0, 7, {-3, -0.5, 0, 0.25, 1, 2.5, 7}},
    {T(6) "a = abs(x = v);" T(12)
     "y = concat(values = (v, a), axis = int32(0), interleave = bool(true));",
     0, 12, {-3, 3, -0.5, 0.5, 0, 0, 0.25, 0.25, 1, 1, 2.5, 2.5}},
    {T(11) "y = pad(x = v, pad = " INTS(2, 2, 3)
     ", mode = string(\"constant\"), constant_val = fp16(7));",
     0, 11, {7, 7, -3, -0.5, 0, 0.25, 1, 2.5, 7, 7, 7}},
    {T(11) "y = pad(x = v, pad = " INTS(2, 2, 3)
     ", mode = string(\"reflect\"), constant_val = fp16(7));",
     0, 11, {0, -0.5, -3, -0.5, 0, 0.25, 1, 2.5, 1, 0.25, 0}},
    {T(11) "y = pad(x = v, pad = " INTS(2, 2, 3)
     ", mode = string(\"replicate\"), constant_val = fp16(7));",
     0, 11, {-3, -3, -3, -0.5, 0, 0.25, 1, 2.5, 2.5, 2.5, 2.5}},
    {T(2, 3) "a = reshape(x = v, shape = " INTS(2, 2, -1) ");" T(4, 3) "y = tile(x = a, reps = "
     INTS(2, 2, 1) ");", 0, 12, {-3, -0.5, 0, 0.25, 1, 2.5, -3, -0.5, 0, 0.25, 1, 2.5}},
    {T(1, 1, 6) "a = expand_dims(x = v, axes = " INTS(2, 0, 1) ");" T(1, 1, 12)
     "y = upsample_nearest_neighbor(x = a, scale_factor_height = int32(1), "
     "scale_factor_width = int32(2));",
     0, 12, {-3, -3, -0.5, -0.5, 0, 0, 0.25, 0.25, 1, 1, 2.5, 2.5}},
    {T(2, 3, 4) "y = squeeze(x = x);",
     0, 24, {-2.75, -1, 0.75, 2.5, -1.75, 0, 1.75, -2.5, -0.75, 1, 2.75, -1.5, 0.25, 2, -2.25,
      -0.5, 1.25, 3, -1.25, 0.5, 2.25, -2, -0.25, 1.5}},
};
// clang-format on

static size_t run_case(const char *statements, float *results) {
    char text[4096];
    snprintf(text, sizeof text,
             PROGRAM(T(6) " v, " T(1, 2, 3, 4) " x", "%s" T(6) " z = relu(x = v);", "y, z"),
             statements);
    rig r = {0};
    rig_open(&r, NULL, text);
    rig_write(&r, 0, 0, v, ANE_LENGTH(v));
    for (int i = 0; i < MOST; i++) rig_write(&r, 1, (size_t)(i / 4 * 32 + i % 4), VALUES(x_at(i)));
    assert_ok(rig_evaluate(&r));
    const ane_device_port *port = &r.program->outputs[0];
    size_t width = (size_t)port->width, count = port->bytes / port->row_stride * width;
    for (size_t i = 0; i < count && i < MOST; i++)
        results[i] = rig_read(&r, 0, i / width * 32 + i % width);
    rig_close(&r);
    return count;
}

static void ops_match_pytorch(void **state) {
    (void)state;
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        float results[MOST];
        assert_int_equal(run_case(cases[i].statements, results), cases[i].count);
        double error = relative_error(results, cases[i].expected, cases[i].count);
        if (!(error <= cases[i].tolerance)) fail_msg("%s is off by %g", cases[i].statements, error);
    }
}

// An op that is added to mil_opcode must get a row in the table of ops, and a case above.
static void every_op_has_a_case(void **state) {
    (void)state;
    for (mil_opcode code = 0; code < MIL_OPCODES; code++) {
        const char *name = ane_mil_op_of(code)->name;
        if (!name) fail_msg("op %d has no row in mil/ops.c", (int)code);
        char call[64];
        snprintf(call, sizeof call, "= %s(", name);
        size_t i = 0;
        while (i < ANE_LENGTH(cases) && !strstr(cases[i].statements, call)) i++;
        if (i == ANE_LENGTH(cases)) fail_msg("no case compares %s with PyTorch", name);
    }
}

#define OF_X(call) ON_ROW(ROW " y = " call ";")
#define RESULT(call, x) first_result(NULL, OF_X(call), VALUES(x))

static void there_is_no_nan(void **state) {
    (void)state;
    assert_true(RESULT("add(x = x, y = fp16(0))", -NAN) == INFINITY);
    assert_true(RESULT("add(x = x, y = fp16(nan))", 1) == INFINITY);
    assert_true(RESULT("sigmoid(x = x)", NAN) == 1);
    assert_true(RESULT("sub(x = x, y = x)", INFINITY) == 0);
    assert_true(RESULT("mul(x = x, y = fp16(0))", INFINITY) == 0);
    assert_true(RESULT("sqrt(x = x)", -1) == 0);
    assert_true(RESULT("log(x = x, epsilon = fp16(0))", -1) == 0);
    assert_true(RESULT("log(x = x, epsilon = fp16(0))", 0) == -45440);
    assert_true(RESULT("real_div(x = fp16(1), y = x)", -0.0f) == INFINITY);
}

static void elementwise_ops_have_the_whole_range(void **state) {
    (void)state;
    assert_true(RESULT("mul(x = x, y = fp16(1))", 0x1p-24f) == 0x1p-24f);
    assert_true(RESULT("mul(x = x, y = fp16(2))", 32752) == 65504);
    assert_true(RESULT("mul(x = x, y = fp16(2))", 32768) == INFINITY);
    assert_true(isfinite(RESULT("exp(x = x)", 11.086f)));
    assert_true(RESULT("exp(x = x)", 11.094f) == INFINITY);
    // Just above a tie, by less than a float can hold.
    assert_true(RESULT("mul(x = x, y = fp16(2049.00001))", 1) == 2050);
}

static void only_softmax_survives_large_logits(void **state) {
    (void)state;
    assert_true(RESULT("softmax(x = x, axis = int32(-1))", 1000) == 1);
    assert_near(RESULT("softplus(x = x)", 10), 10, 0.01);
    assert_true(RESULT("softplus(x = x)", 10.5f) == 0);
    const char *text = PROGRAM(
        T(1, 32) " x",
        T(1) " y = reduce_log_sum_exp(x = x, axes = " INTS(1, 1) ", keep_dims = bool(false));",
        "y");
    assert_near(first_result(NULL, text, VALUES(11)), 11, 0.01);
    assert_true(first_result(NULL, text, VALUES(12)) == 0);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double gelu(double x) {
    return x * (1 + erf(x / sqrt(2))) / 2;
}

static double silu(double x) {
    return x * sigmoid(x);
}

static double worst_error(const char *call, double (*exact)(double)) {
    enum { COUNT = 2048 };
    char text[512];
    snprintf(text, sizeof text, PROGRAM(T(2048) " x", T(2048) " y = %s;", "y"), call);
    static float values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = (float)i / 64 - 16;
    rig r = {0};
    rig_open(&r, NULL, text);
    rig_write(&r, 0, 0, values, COUNT);
    assert_ok(rig_evaluate(&r));
    double worst = 0;
    for (size_t i = 0; i < COUNT; i++)
        worst = fmax(worst, fabs(rig_read(&r, 0, i) - exact(values[i])));
    rig_close(&r);
    return worst;
}

static void tables_err_as_much_as_reported(void **state) {
    (void)state;
    assert_near(worst_error("sigmoid(x = x)", sigmoid), 0.0034, 0.0003);
    assert_near(worst_error("tanh(x = x)", tanh), 0.0017, 0.0002);
    assert_near(worst_error("gelu(x = x, mode = string(\"EXACT\"))", gelu), 0.0059, 0.0003);
    assert_near(worst_error("silu(x = x)", silu), 0.015, 0.001);
}

// A study of the M6 gives each function's worst input, and its error there in units in the last
// place (751K/Apple-Neural-Engine-Microarchitecture-Study-M6, data/06_numerics/lut_ulp_m6.txt).
static void tables_repeat_the_recorded_worst_errors(void **state) {
    (void)state;
    float x = 9.703125f;
    assert_near((RESULT("exp(x = x)", x) - exp((double)x)) / 8, -9.1, 0.05);
    x = 0x1.01p0f;
    assert_near((RESULT("log(x = x, epsilon = fp16(0))", x) - log((double)x)) / 0x1p-19, -91.0,
                0.05);
    x = 0x1.0d4p-9f;
    assert_near((RESULT("sqrt(x = x)", x) - sqrt((double)x)) / 0x1p-15, -1.2, 0.05);
    x = 0x1.1p-5f;
    assert_near((RESULT("rsqrt(x = x, epsilon = fp16(0))", x) - 1 / sqrt((double)x)) / 0x1p-8, 2.1,
                0.05);
    assert_true(RESULT("pow(x = x, y = fp16(-0.5))", x) ==
                RESULT("rsqrt(x = x, epsilon = fp16(0))", x));
    // The recorded op is `inverse`, which first adds an epsilon of 0.0001.
    x = 0x1.04p-6f;
    assert_near((RESULT("real_div(x = fp16(1), y = x)", x + 1e-4f) - 1 / x) / 0x1p-5, -13.5, 0.05);
}

// Each program sums x[0] + x[1] - 16384, which is finite for x = (16384, 16384) only if the sum
// starts from the bias. That was recorded for a conv's own bias.
static void a_constant_bias_starts_the_sum(void **state) {
    (void)state;
#define SUM(outputs, bias)                                                                        \
    PROGRAM(T(1, 2) " x",                                                                         \
            T(1, 1) " s = matmul(x = x, y = " T(2, 1) "([[1], [1]])" UNFLIPPED                    \
                                                      ";" bias T(1, 1) " y = add(x = s, y = b);", \
            outputs)
#define CONSTANT_BIAS CONST(T(1), "b", "([-16384])")
    const char *own_bias = PROGRAM(
        T(1, 2) " x",
        T(1, 1) " y = linear(x = x, weight = " T(1, 2) "([[1, 1]]), bias = " T(1) "([-16384]));",
        "y");
    assert_true(first_result(NULL, own_bias, VALUES(16384, 16384)) == 16384);
    assert_true(first_result(NULL, SUM("y", CONSTANT_BIAS), VALUES(16384, 16384)) == 16384);
    // A sum that is also an output must not include the bias.
    assert_true(first_result(NULL, SUM("s, y", CONSTANT_BIAS), VALUES(1, 2)) == 3);
    // A bias that is computed is added after the sum has overflowed.
    const char *computed = SUM("y", T(1) " b = mul(x = " T(1) "([-16384]), y = fp16(1));");
    assert_true(first_result(NULL, computed, VALUES(16384, 16384)) == INFINITY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ops_match_pytorch),
        cmocka_unit_test(every_op_has_a_case),
        cmocka_unit_test(there_is_no_nan),
        cmocka_unit_test(elementwise_ops_have_the_whole_range),
        cmocka_unit_test(only_softmax_survives_large_logits),
        cmocka_unit_test(tables_err_as_much_as_reported),
        cmocka_unit_test(tables_repeat_the_recorded_worst_errors),
        cmocka_unit_test(a_constant_bias_starts_the_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
