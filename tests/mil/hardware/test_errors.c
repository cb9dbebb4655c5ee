// The simulator repeats the errors that seeded programs made on real chips.
//
// An error is the norm of the difference from the exact result, over that result's norm. One wrong
// rounding among thousands of results changes its fifth digit. The figures are ANEForge's
// (github.com/sbryngelson/ANEForge at 067717a), from an M1 Max unless a comment says otherwise. Its
// bench/device_compare_wattcomplete.py describes the inputs, and bench/results/ has the figures.
#include "tests/mil/hardware/network.h"
#include "tests/mil/hardware/numpy_random.h"

// A matmul or convolution must agree to ten digits.
#define EXACTLY 1e-10

static double *zeros(size_t count) {
    double *values = calloc(count, sizeof *values);
    assert_non_null(values);
    return values;
}

// Gives normal values that are rounded to float, and then scaled in double.
static double *draw(numpy_random *random, size_t count, double scale) {
    double *values = zeros(count);
    for (size_t i = 0; i < count; i++) values[i] = (float)numpy_normal(random) * scale;
    return values;
}

// Gives offset + scale * normal, computed in float.
static double *draw_floats(numpy_random *random, size_t count, float scale, float offset) {
    double *values = draw(random, count, scale);
    for (size_t i = 0; i < count; i++) values[i] = (float)values[i] + offset;
    return values;
}

// Gives the error, and frees both arrays.
static double error_of(float *actual, double *exact, size_t count) {
    double difference = 0, whole = 0;
    for (size_t i = 0; i < count; i++) {
        difference += (actual[i] - exact[i]) * (actual[i] - exact[i]);
        whole += exact[i] * exact[i];
    }
    free(actual);
    free(exact);
    return sqrt(difference / whole);
}

static void assert_recorded(double simulated, double recorded, double tolerance) {
    print_message("simulated %.15f, recorded %.15f\n", simulated, recorded);
    assert_near(simulated / recorded, 1, tolerance);
}

// Four sums run side by side, for speed. `count` is a multiple of 4.
static double dot(const double *a, const double *b, size_t count) {
    double first = 0, second = 0, third = 0, fourth = 0;
    for (size_t i = 0; i < count; i += 4) {
        first += a[i] * b[i];
        second += a[i + 1] * b[i + 1];
        third += a[i + 2] * b[i + 2];
        fourth += a[i + 3] * b[i + 3];
    }
    return first + second + third + fourth;
}

// Gives x wᵀ + bias, where x is [rows, width] and w is [width, width]. The bias may be NULL.
static double *exact_linear(const double *x, const double *w, const double *bias, size_t rows,
                            size_t width) {
    double *y = zeros(rows * width);
    for (size_t out = 0; out < width; out++)
        for (size_t row = 0; row < rows; row++)
            y[row * width + out] =
                dot(x + row * width, w + out * width, width) + (bias ? bias[out] : 0);
    return y;
}

static double linear_error(const double *x, const double *w, int rows, int width) {
    network net = {0};
    tensor input = net_input(&net, ANE_SHAPE(rows, width));
    tensor y = net_matmul(&net, input, false, net_weight(&net, ANE_SHAPE(width, width), w), true);
    return error_of(net_run(&net, input, x, y),
                    exact_linear(x, w, NULL, (size_t)rows, (size_t)width),
                    ane_shape_count(y.shape));
}

static double matmul_error(int rows, int width) {
    numpy_random random = numpy_default_rng(0);
    double *x = draw(&random, (size_t)rows * (size_t)width, 1 / sqrt(width));
    double *w = draw(&random, (size_t)width * (size_t)width, 1 / sqrt(width));
    double error = linear_error(x, w, rows, width);
    free(x);
    free(w);
    return error;
}

static void matmuls(void **state) {
    (void)state;
    assert_recorded(matmul_error(64, 256), 0.0012522854527169441, EXACTLY);
    assert_recorded(matmul_error(128, 1024), 0.005521493491066958, EXACTLY);
    if (is_thorough_run()) assert_recorded(matmul_error(256, 4096), 0.027275490149715163, EXACTLY);
}

// This is from bench/device_saturation_sweep.py, which divides in float and judges the first 256
// rows. The figure is the same on an M1, an M4, an M5 and an M6.
static void square_matmul(void **state) {
    (void)state;
    enum { SIDE = 512, COUNT = SIDE * SIDE };
    numpy_random random = numpy_default_rng(0);
    double *both = draw(&random, (size_t)2 * COUNT, 1);
    for (int i = 0; i < 2 * COUNT; i++) both[i] = (float)both[i] / sqrtf(SIDE);
    double error = linear_error(both, both + COUNT, 256, SIDE);
    free(both);
    assert_recorded(error, 0.0025780039702379, EXACTLY);
}

// The figure is the mean of the errors of the real and the imaginary part.
static void fourier_transform(void **state) {
    (void)state;
    enum { SIZE = 1024 };
    numpy_random random = numpy_default_rng(2);
    double x[SIZE], *w = zeros((size_t)SIZE * SIZE), error = 0;
    for (int i = 0; i < SIZE; i++) x[i] = numpy_normal(&random);
    for (int part = 0; part < 2; part++) {
        for (int row = 0; row < SIZE; row++)
            for (int i = 0; i < SIZE; i++)
                w[row * SIZE + i] = (part ? sin : cos)(-2 * M_PI * (row * i) / SIZE);
        error += linear_error(x, w, 1, SIZE) / 2;
    }
    free(w);
    assert_recorded(error, 0.0003501405909518638, EXACTLY);
}

// Adds to the plane y the plane x under a 3x3 kernel, with a padding of 1.
static void add_convolved(const double *x, const double *kernel, double *y, int side) {
    for (int tap = 0; tap < 9; tap++) {
        int down = tap / 3 - 1, across = tap % 3 - 1;
        for (int row = down < 0; row < side - (down > 0); row++)
            for (int i = across < 0; i < side - (across > 0); i++)
                y[row * side + i] += kernel[tap] * x[(row + down) * side + i + across];
    }
}

// Gives the convolution of x [in, side, side] with w [out, in, 3, 3]. As in the recorded reference,
// x is first rounded to float.
static double *exact_conv(double *x, const double *w, size_t in, size_t out, int side) {
    size_t plane = (size_t)side * (size_t)side;
    for (size_t i = 0; i < in * plane; i++) x[i] = (float)x[i];
    double *y = zeros(out * plane);
    for (size_t i = 0; i < out * in; i++)
        add_convolved(x + i % in * plane, w + 9 * i, y + i / in * plane, side);
    return y;
}

// Each layer is a 3x3 convolution and a ReLU.
static double convolutions_error(int in, int out, int layers) {
    enum { SIDE = 32 };
    numpy_random random = numpy_default_rng(1);
    network net = {0};
    tensor input = net_input(&net, ANE_SHAPE(1, in, SIDE, SIDE)), y = input;
    double *x = draw(&random, ane_shape_count(input.shape), 1), *exact = x;
    double *weights[NETWORK_MAX_VALUES];
    for (int layer = 0; layer < layers; layer++, in = out) {
        ane_shape shape = ANE_SHAPE(out, in, 3, 3);
        weights[layer] = draw(&random, ane_shape_count(shape), sqrt(2.0 / (9 * in)));
        y = net_unary(&net, "relu", net_conv(&net, y, net_weight(&net, shape, weights[layer]), 1));
        double *next = exact_conv(exact, weights[layer], (size_t)in, (size_t)out, SIDE);
        for (size_t i = 0; i < ane_shape_count(y.shape); i++) next[i] = fmax(next[i], 0);
        if (exact != x) free(exact);
        exact = next;
    }
    double error = error_of(net_run(&net, input, x, y), exact, ane_shape_count(y.shape));
    for (int layer = 0; layer < layers; layer++) free(weights[layer]);
    free(x);
    return error;
}

static void convolutions(void **state) {
    (void)state;
    assert_recorded(convolutions_error(16, 64, 1), 0.00036636558584241826, EXACTLY);
    if (is_thorough_run())
        assert_recorded(convolutions_error(64, 256, 16), 0.0014396985212474691, EXACTLY);
}

// Takes 32 steps of the heat equation, each a convolution of one channel. The recorded reference
// sums in float, so only the first digits can agree.
static void chain_of_convolutions(void **state) {
    (void)state;
    enum { SIDE = 256, STEPS = 32 };
    static const double kernel[] = {0, 0.1f, 0, 0.1f, 1 - 0.4f, 0.1f, 0, 0.1f, 0};
    numpy_random random = numpy_default_rng(3);
    network net = {0};
    tensor input = net_input(&net, ANE_SHAPE(1, 1, SIDE, SIDE)), y = input;
    tensor weight = net_weight(&net, ANE_SHAPE(1, 1, 3, 3), kernel);
    double *x = draw(&random, (size_t)SIDE * SIDE, 1), *exact = x;
    for (int step = 0; step < STEPS; step++) {
        y = net_conv(&net, y, weight, 1);
        double *next = exact_conv(exact, kernel, 1, 1, SIDE);
        if (exact != x) free(exact);
        exact = next;
    }
    double error = error_of(net_run(&net, input, x, y), exact, (size_t)SIDE * SIDE);
    free(x);
    assert_recorded(error, 0.0014647346688676309, 1e-4);
}

enum { WIDTH = 768, HEADS = 12, DEPTH = WIDTH / HEADS };

// Gives softmax(q kᵀ / sqrt(DEPTH)) v for each head. All four matrices are [tokens, WIDTH].
static double *exact_attention(const double *q, const double *k, const double *v, size_t tokens) {
    double *y = zeros(tokens * WIDTH);
    for (size_t query = 0; query < tokens * WIDTH; query += DEPTH) {
        double total = 0;
        for (size_t key = query % WIDTH; key < tokens * WIDTH; key += WIDTH) {
            double share = exp(dot(q + query, k + key, DEPTH) / sqrt(DEPTH));
            total += share;
            for (size_t i = 0; i < DEPTH; i++) y[query + i] += share * v[key + i];
        }
        for (size_t i = 0; i < DEPTH; i++) y[query + i] /= total;
    }
    return y;
}

static double attention_error(int tokens) {
    numpy_random random = numpy_default_rng(5);
    size_t rows = (size_t)tokens;
    double *weights[4], *biases[4], *inner[4];
    for (int i = 0; i < 4; i++) weights[i] = draw(&random, (size_t)WIDTH * WIDTH, 1 / sqrt(WIDTH));
    for (int i = 0; i < 4; i++) biases[i] = draw_floats(&random, WIDTH, 0.01f, 0);
    double *x = draw(&random, rows * WIDTH, 1);
    for (int i = 0; i < 3; i++) inner[i] = exact_linear(x, weights[i], biases[i], rows, WIDTH);
    inner[3] = exact_attention(inner[0], inner[1], inner[2], rows);
    double *exact = exact_linear(inner[3], weights[3], biases[3], rows, WIDTH);
    network net = {0};
    tensor input = net_input(&net, ANE_SHAPE(tokens, WIDTH));
    tensor y = net_attention(&net, input, HEADS, weights, biases);
    double error = error_of(net_run(&net, input, x, y), exact, rows * WIDTH);
    for (int i = 0; i < 4; i++) {
        free(weights[i]);
        free(biases[i]);
        free(inner[i]);
    }
    free(x);
    return error;
}

// Chips differ here: an M5 Pro errs 3.5% more than the M1 Max on the first case.
static void attention(void **state) {
    (void)state;
    assert_recorded(attention_error(197), 0.0015743203944934068, 0.02);
    if (is_thorough_run()) assert_recorded(attention_error(512), 0.002349398736464838, 0.02);
}

// Normalizes each run of `length` values, in place. An RMS norm does not subtract the mean.
static void normalize(double *x, size_t count, size_t length, bool subtracts_mean) {
    for (double *run = x; run < x + count; run += length) {
        double mean = 0;
        for (size_t i = 0; subtracts_mean && i < length; i++) mean += run[i] / (double)length;
        for (size_t i = 0; i < length; i++) run[i] -= mean;
        double scale = 1 / sqrt(dot(run, run, length) / (double)length + 1e-5);
        for (size_t i = 0; i < length; i++) run[i] *= scale;
    }
}

// Gives x / sqrt(variance + 0.00001).
static tensor scaled(network *net, tensor x, tensor variance) {
    tensor sum = net_with_number(net, "add", variance, 1e-5f);
    tensor scale =
        net_op(net, sum.shape, "rsqrt",
               ANE_MIL_ARGS(ane_mil_fp16("epsilon", 0), ane_mil_variable("x", sum.name.text)));
    return net_binary(net, "mul", x, scale);
}

static tensor layer_norm(network *net, tensor x) {
    x = net_binary(net, "sub", x, net_reduce(net, "reduce_mean", x, 1));
    return scaled(net, x, net_reduce(net, "reduce_mean", net_binary(net, "mul", x, x), 1));
}

static tensor rms_norm(network *net, tensor x) {
    tensor sum = net_reduce(net, "reduce_sum", net_binary(net, "mul", x, x), 1);
    return scaled(net, x, net_with_number(net, "mul", sum, 1.0f / WIDTH));
}

// x is [1, groups, channels of a group, positions].
static tensor mean_of_groups(network *net, tensor x) {
    tensor sum = net_reduce(net, "reduce_sum", net_reduce(net, "reduce_sum", x, 3), 2);
    return net_with_number(net, "mul", sum, 1 / (float)(x.shape.dims[2] * x.shape.dims[3]));
}

static tensor group_norm(network *net, tensor x) {
    tensor groups = net_reshape(net, x, ANE_SHAPE(1, 32, 8, 4096));
    groups = net_binary(net, "sub", groups, mean_of_groups(net, groups));
    groups = scaled(net, groups, mean_of_groups(net, net_binary(net, "mul", groups, groups)));
    return net_reshape(net, groups, x.shape);
}

// The norm is over runs of `length` values. A gain follows it, and a bias unless it is an RMS norm.
static double norm_error(tensor (*norm)(network *, tensor), ane_shape shape, size_t length) {
    numpy_random random = numpy_default_rng(7);
    size_t count = ane_shape_count(shape), channels = (size_t)shape.dims[1];
    size_t plane = (size_t)shape.dims[2] * (size_t)shape.dims[3];
    bool is_rms = norm == rms_norm;
    double *x = draw(&random, count, 1), *gain = draw_floats(&random, channels, 0.1f, 1);
    double *bias = draw_floats(&random, channels, is_rms ? 0 : 0.1f, 0), *exact = zeros(count);
    memcpy(exact, x, count * sizeof *x);
    normalize(exact, count, length, !is_rms);
    for (size_t i = 0; i < count; i++)
        exact[i] = exact[i] * gain[i / plane % channels] + bias[i / plane % channels];

    network net = {0};
    ane_shape by_channel = ANE_SHAPE(1, shape.dims[1], 1, 1);
    tensor input = net_input(&net, shape), y = norm(&net, input);
    y = net_binary(&net, "mul", y, net_weight(&net, by_channel, gain));
    if (!is_rms) y = net_binary(&net, "add", y, net_weight(&net, by_channel, bias));
    double error = error_of(net_run(&net, input, x, y), exact, count);
    free(x);
    free(gain);
    free(bias);
    return error;
}

// Norms are only modelled. The simulator rounds after each op and reduces in fp32, and nobody has
// reported what the hardware joins or how it reduces. docs/simulator.md gives each ratio.
static void norms(void **state) {
    (void)state;
    ane_shape tokens = ANE_SHAPE(197, WIDTH, 1, 1), maps = ANE_SHAPE(1, 256, 64, 64);
    assert_recorded(norm_error(layer_norm, tokens, WIDTH), 0.0006666825403169065, 0.1);
    assert_recorded(norm_error(rms_norm, tokens, WIDTH), 0.0005579519158440576, 0.35);
    assert_recorded(norm_error(group_norm, maps, 32768), 0.0007409982149321947, 0.25);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmuls),
        cmocka_unit_test(square_matmul),
        cmocka_unit_test(fourier_transform),
        cmocka_unit_test(convolutions),
        cmocka_unit_test(chain_of_convolutions),
        cmocka_unit_test(attention),
        cmocka_unit_test(norms),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
