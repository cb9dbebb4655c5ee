// The references of the ops. In the names of operands, g is the gradient of the forward result.
#include "ane_train/base/random.h"
#include "tests/graph/scalar_reference.h"
#include "tests/support/support.h"

// Indexing

typedef struct {
    int at[ANE_MAX_RANK];
} position;

static position position_of(ane_shape shape, size_t index) {
    position p = {0};
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        p.at[axis] = (int)(index % shape.dims[axis]);
        index /= shape.dims[axis];
    }
    return p;
}

static size_t index_of(ane_shape shape, position p) {
    size_t index = 0;
    for (int axis = 0; axis < shape.rank; axis++) index = index * shape.dims[axis] + p.at[axis];
    return index;
}

// The element of `small` that broadcasting puts at element `index` of `large`.
static size_t broadcast_index(ane_shape small, ane_shape large, size_t index) {
    position in_large = position_of(large, index), in_small = {0};
    for (int axis = 0; axis < small.rank; axis++)
        if (small.dims[axis] > 1) in_small.at[axis] = in_large.at[axis + large.rank - small.rank];
    return index_of(small, in_small);
}

static ane_shape operand_shape(const op_call *call, int operand) {
    return call->node->operands[operand]->shape;
}

static size_t operand_size(const op_call *call, int operand) {
    return ane_shape_count(operand_shape(call, operand));
}

static size_t result_size(const op_call *call) {
    return ane_shape_count(call->node->shape);
}

static size_t last_dim(ane_shape shape) {
    return shape.dims[shape.rank - 1];
}

// Element i of an operand that is broadcast to the result's shape.
static double element(const op_call *call, int operand, size_t i) {
    return call
        ->operands[operand][broadcast_index(operand_shape(call, operand), call->node->shape, i)];
}

// Sources. The test feeds every input as fp32 or, if it holds indices, as int32.

static void input(const op_call *call, double *out) {
    const ane_rows *feed = &call->run->inputs.feeds[call->node->attributes.index];
    for (size_t i = 0; i < result_size(call); i++) {
        const void *row = feed->rows[i / feed->row_length];
        size_t column = i % feed->row_length;
        out[i] = feed->element == ANE_I32 ? (double)((const int32_t *)row)[column]
                                          : ((const float *)row)[column];
    }
}

static void parameter(const op_call *call, double *out) {
    float *values = calloc(result_size(call), sizeof *values);
    assert_non_null(values);
    ane_store_read(&call->store->parameters[call->node->attributes.index], ANE_STORE_VALUE, values);
    for (size_t i = 0; i < result_size(call); i++) out[i] = values[i];
    free(values);
}

static void constant(const op_call *call, double *out) {
    for (size_t i = 0; i < result_size(call); i++) out[i] = call->node->attributes.scalar;
}

static void constant_tensor(const op_call *call, double *out) {
    for (size_t i = 0; i < result_size(call); i++) out[i] = call->node->attributes.values[i];
}

static void row_mask(const op_call *call, double *out) {
    for (int row = 0; row < call->run->inputs.rows; row++) out[row] = 1;
}

static void loss_scale(const op_call *call, double *out) {
    *out = call->run->loss_scale;
}

static void dropout_mask(const op_call *call, double *out) {
    uint64_t key = ane_random(call->run->inputs.random_key, call->node->attributes.index);
    double rate = call->node->attributes.scalar;
    for (size_t i = 0; i < result_size(call); i++)
        out[i] = ane_random_uniform(key, i) < rate ? 0 : 1 / (1 - rate);
}

static void noise(const op_call *call, double *out) {
    uint64_t key = ane_random(call->run->inputs.random_key, call->node->attributes.index);
    bool normal = call->node->op == ANE_OP_NORMAL_NOISE;
    for (size_t i = 0; i < result_size(call); i++)
        out[i] = normal ? ane_random_normal(key, i) : ane_random_uniform(key, i);
}

// Elementwise ops

// Defines the reference of an op whose result is `formula` of the broadcast operands a and b.
#define BINARY_REFERENCE(name, formula)                              \
    static void name(const op_call *call, double *out) {             \
        for (size_t i = 0; i < result_size(call); i++) {             \
            double a = element(call, 0, i), b = element(call, 1, i); \
            out[i] = (formula);                                      \
        }                                                            \
    }

BINARY_REFERENCE(add, a + b)
BINARY_REFERENCE(subtract, a - b)
BINARY_REFERENCE(multiply, (a * b))
BINARY_REFERENCE(divide, a / b)
BINARY_REFERENCE(maximum, fmax(a, b))
BINARY_REFERENCE(equal, a == b)
BINARY_REFERENCE(binary_cross_entropy, (b * log1p(exp(-a)) + (1 - b) * log1p(exp(a))))

static void unary(const op_call *call, double *out) {
    const unary_reference *function = &UNARY_REFERENCES[call->node->attributes.function];
    for (size_t i = 0; i < result_size(call); i++) out[i] = function->value(call->operands[0][i]);
}

static void unary_grad(const op_call *call, double *out) {
    const unary_reference *function = &UNARY_REFERENCES[call->node->attributes.function];
    bool given_result = ane_unary_grad_reads_result(call->node->attributes.function);
    for (size_t i = 0; i < result_size(call); i++) {
        double x = given_result ? function->inverse(call->operands[0][i]) : call->operands[0][i];
        out[i] = function->derivative(x) * call->operands[1][i];
    }
}

static void matmul(const op_call *call, double *out) {
    const ane_value *node = call->node;
    size_t rows = node->shape.dims[node->shape.rank - 2], columns = last_dim(node->shape);
    size_t matrices = result_size(call) / rows / columns;
    size_t inner = operand_size(call, 0) / matrices / rows;
    for (size_t i = 0; i < result_size(call); i++) {
        size_t matrix = i / columns / rows, row = i / columns % rows, column = i % columns;
        const float *a = call->operands[0] + matrix * rows * inner;
        const float *b = call->operands[1] + matrix * inner * columns;
        for (size_t k = 0; k < inner; k++)
            out[i] += (double)a[node->attributes.transpose_a ? k * rows + row : row * inner + k] *
                      b[node->attributes.transpose_b ? column * inner + k : k * columns + column];
    }
}

// Ops that move elements, and sums

static void reshape(const op_call *call, double *out) {
    for (size_t i = 0; i < result_size(call); i++) out[i] = call->operands[0][i];
}

static void permute(const op_call *call, double *out) {
    for (size_t i = 0; i < result_size(call); i++) {
        position to = position_of(call->node->shape, i), from = {0};
        for (int axis = 0; axis < call->node->shape.rank; axis++)
            from.at[call->node->attributes.order[axis]] = to.at[axis];
        out[i] = call->operands[0][index_of(operand_shape(call, 0), from)];
    }
}

static void slice(const op_call *call, double *out) {
    for (size_t i = 0; i < result_size(call); i++) {
        position p = position_of(call->node->shape, i);
        p.at[call->node->attributes.axis] += call->node->attributes.start;
        out[i] = call->operands[0][index_of(operand_shape(call, 0), p)];
    }
}

// Copies an operand into the result, from `start` on the node's axis.
static void insert(const op_call *call, int operand, int start, double *out) {
    for (size_t i = 0; i < operand_size(call, operand); i++) {
        position p = position_of(operand_shape(call, operand), i);
        p.at[call->node->attributes.axis] += start;
        out[index_of(call->node->shape, p)] = call->operands[operand][i];
    }
}

static void unslice(const op_call *call, double *out) {
    insert(call, 0, call->node->attributes.start, out);
}

static void concat(const op_call *call, double *out) {
    insert(call, 0, 0, out);
    insert(call, 1, operand_shape(call, 0).dims[call->node->attributes.axis], out);
}

static void broadcast(const op_call *call, double *out) {
    for (size_t i = 0; i < result_size(call); i++) out[i] = element(call, 0, i);
}

static void sum_to(const op_call *call, double *out) {
    for (size_t i = 0; i < operand_size(call, 0); i++)
        out[broadcast_index(call->node->shape, operand_shape(call, 0), i)] += call->operands[0][i];
}

// Ops over the last axis

static double log_sum_exp(const float *x, size_t count) {
    double largest = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++) largest = fmax(largest, x[i]);
    for (size_t i = 0; i < count; i++) sum += exp(x[i] - largest);
    return largest + log(sum);
}

static void softmax(const op_call *call, double *out) {
    size_t width = last_dim(call->node->shape);
    for (size_t row = 0; row < result_size(call) / width; row++) {
        const float *x = call->operands[0] + row * width;
        size_t count = call->node->attributes.causal ? row % width + 1 : width;
        double log_total = log_sum_exp(x, count);
        for (size_t i = 0; i < count; i++) out[row * width + i] = exp(x[i] - log_total);
    }
}

static void softmax_grad(const op_call *call, double *out) {
    size_t width = last_dim(call->node->shape);
    for (size_t start = 0; start < result_size(call); start += width) {
        const float *y = call->operands[0] + start, *g = call->operands[1] + start;
        for (size_t i = 0; i < width; i++)
            for (size_t j = 0; j < width; j++)
                out[start + i] += (double)g[j] * y[j] * ((i == j) - (double)y[i]);
    }
}

// A row is normalized as (x - center) * scale.
typedef struct {
    double center, scale;
} normalizer;

static normalizer row_normalizer(const op_call *call, const float *x, size_t width) {
    double center = 0, mean_square = 0;
    if (call->node->attributes.centered)
        for (size_t i = 0; i < width; i++) center += x[i] / (double)width;
    for (size_t i = 0; i < width; i++) mean_square += pow(x[i] - center, 2) / (double)width;
    return (normalizer){center, 1 / sqrt(mean_square + call->node->attributes.scalar)};
}

static void normalize(const op_call *call, double *out) {
    size_t width = last_dim(call->node->shape);
    for (size_t start = 0; start < result_size(call); start += width) {
        const float *x = call->operands[0] + start;
        normalizer row = row_normalizer(call, x, width);
        for (size_t i = 0; i < width; i++) out[start + i] = (x[i] - row.center) * row.scale;
    }
}

// Multiplies g by the Jacobian of the forward result n: scale (I - (centered + n nᵀ) / width).
static void normalize_grad(const op_call *call, double *out) {
    size_t width = last_dim(call->node->shape);
    for (size_t start = 0; start < result_size(call); start += width) {
        const float *x = call->operands[0] + start, *g = call->operands[1] + start;
        normalizer row = row_normalizer(call, x, width);
        for (size_t i = 0; i < width; i++)
            for (size_t j = 0; j < width; j++) {
                double n_i = (x[i] - row.center) * row.scale, n_j = (x[j] - row.center) * row.scale;
                double shared = (call->node->attributes.centered + n_i * n_j) / (double)width;
                out[start + i] += g[j] * row.scale * ((i == j) - shared);
            }
    }
}

// Batch norm. The first operand is [batch, channels, ...], and `stats` is [2, channels].

// The share that element i has in its channel's means, which is 0 in a masked row.
static double share_of_mean(const op_call *call, const float *mask, size_t i) {
    ane_shape shape = operand_shape(call, 0);
    size_t per_row = ane_shape_count(shape) / shape.dims[0] / shape.dims[1];
    double rows = 0;
    for (int row = 0; row < shape.dims[0]; row++) rows += mask[row];
    return mask[position_of(shape, i).at[0]] / (rows * (double)per_row);
}

static int channel_of(const op_call *call, size_t i) {
    return position_of(operand_shape(call, 0), i).at[1];
}

static double channel_scale(const op_call *call, int channel) {
    double variance = call->operands[1][call->node->shape.dims[1] + channel];
    return 1 / sqrt(variance + call->node->attributes.scalar);
}

static void batch_stats(const op_call *call, double *out) {
    const float *x = call->operands[0], *mask = call->operands[1];
    double *mean = out, *variance = out + call->node->shape.dims[1];
    for (size_t i = 0; i < operand_size(call, 0); i++)
        mean[channel_of(call, i)] += share_of_mean(call, mask, i) * x[i];
    for (size_t i = 0; i < operand_size(call, 0); i++) {
        int channel = channel_of(call, i);
        variance[channel] += share_of_mean(call, mask, i) * pow(x[i] - mean[channel], 2);
    }
}

static void batch_norm(const op_call *call, double *out) {
    const float *x = call->operands[0], *mean = call->operands[1];
    for (size_t i = 0; i < result_size(call); i++) {
        int channel = channel_of(call, i);
        out[i] = ((double)x[i] - mean[channel]) * channel_scale(call, channel);
    }
}

static void batch_norm_grad(const op_call *call, double *out) {
    const float *n = call->operands[0], *mask = call->operands[2], *g = call->operands[3];
    size_t channels = call->node->shape.dims[1];
    double *mean_g = calloc(2 * channels, sizeof *mean_g);
    assert_non_null(mean_g);
    double *mean_g_n = mean_g + channels;
    for (size_t i = 0; i < result_size(call); i++) {
        mean_g[channel_of(call, i)] += share_of_mean(call, mask, i) * g[i];
        mean_g_n[channel_of(call, i)] += share_of_mean(call, mask, i) * g[i] * n[i];
    }
    for (size_t i = 0; i < result_size(call); i++) {
        int row = position_of(call->node->shape, i).at[0], channel = channel_of(call, i);
        out[i] = mask[row] * channel_scale(call, channel) *
                 (g[i] - mean_g[channel] - n[i] * mean_g_n[channel]);
    }
    free(mean_g);
}

// Maxima over the last axis

static void argmax(const op_call *call, double *out) {
    size_t length = last_dim(operand_shape(call, 0));
    for (size_t row = 0; row < result_size(call); row++) {
        const float *x = call->operands[0] + row * length;
        for (size_t i = 0; i < length; i++)
            if (x[i] > x[(size_t)out[row]]) out[row] = (double)i;
    }
}

static void row_max(const op_call *call, double *out) {
    size_t length = last_dim(operand_shape(call, 0));
    argmax(call, out);
    for (size_t row = 0; row < result_size(call); row++)
        out[row] = call->operands[0][row * length + (size_t)out[row]];
}

// Convolutions and pools. Images x and results y are [batch, channels, height, width].

// The index in x of element `offset` of the window at `p`, or -1 if it lies in the padding.
static ptrdiff_t window_element(const op_call *call, ane_shape x, position p, int offset) {
    const ane_attributes *window = &call->node->attributes;
    p.at[2] = p.at[2] * window->stride + offset / window->kernel_width - window->padding;
    p.at[3] = p.at[3] * window->stride + offset % window->kernel_width - window->padding;
    bool inside = p.at[2] >= 0 && p.at[2] < x.dims[2] && p.at[3] >= 0 && p.at[3] < x.dims[3];
    return inside ? (ptrdiff_t)index_of(x, p) : -1;
}

static int window_size(const op_call *call) {
    return call->node->attributes.kernel_height * call->node->attributes.kernel_width;
}

enum { CONV_X, CONV_WEIGHT, CONV_Y };

// A convolution and its two gradients visit the same triples of elements of x, the weight and y.
// Each multiplies two of the triple and adds that to the third. `first` and `second` say which two
// the operands are.
static void convolve(const op_call *call, int first, int second, double *out) {
    int result = CONV_X + CONV_WEIGHT + CONV_Y - first - second;
    ane_shape shapes[3];
    shapes[first] = operand_shape(call, 0);
    shapes[second] = operand_shape(call, 1);
    shapes[result] = call->node->shape;
    int size = window_size(call), weights_per_output = shapes[CONV_X].dims[1] * size;
    for (size_t y = 0; y < ane_shape_count(shapes[CONV_Y]); y++) {
        position p = position_of(shapes[CONV_Y], y);
        size_t first_weight = (size_t)p.at[1] * weights_per_output;
        for (int k = 0; k < weights_per_output; k++) {
            p.at[1] = k / size;
            ptrdiff_t x = window_element(call, shapes[CONV_X], p, k % size);
            if (x < 0) continue;
            size_t triple[3] = {(size_t)x, first_weight + k, y};
            out[triple[result]] +=
                (double)call->operands[0][triple[first]] * call->operands[1][triple[second]];
        }
    }
}

static void conv(const op_call *call, double *out) {
    convolve(call, CONV_X, CONV_WEIGHT, out);
}

static void conv_grad_input(const op_call *call, double *out) {
    convolve(call, CONV_Y, CONV_WEIGHT, out);
}

static void conv_grad_weight(const op_call *call, double *out) {
    convolve(call, CONV_X, CONV_Y, out);
}

// The index in the first operand of the first largest element of the window at `p`.
static ptrdiff_t largest_in_window(const op_call *call, position p) {
    ptrdiff_t largest = -1;
    for (int k = 0; k < window_size(call); k++) {
        ptrdiff_t x = window_element(call, operand_shape(call, 0), p, k);
        if (x >= 0 && (largest < 0 || call->operands[0][x] > call->operands[0][largest]))
            largest = x;
    }
    return largest;
}

static void max_pool(const op_call *call, double *out) {
    for (size_t y = 0; y < result_size(call); y++)
        out[y] = call->operands[0][largest_in_window(call, position_of(call->node->shape, y))];
}

static void max_pool_grad(const op_call *call, double *out) {
    for (size_t y = 0; y < operand_size(call, 1); y++)
        out[largest_in_window(call, position_of(operand_shape(call, 1), y))] +=
            call->operands[1][y];
}

static void avg_pool(const op_call *call, double *out) {
    for (size_t y = 0; y < result_size(call); y++)
        for (int k = 0; k < window_size(call); k++) {
            ptrdiff_t x =
                window_element(call, operand_shape(call, 0), position_of(call->node->shape, y), k);
            if (x >= 0) out[y] += (double)call->operands[0][x] / window_size(call);
        }
}

static void avg_pool_grad(const op_call *call, double *out) {
    for (size_t y = 0; y < operand_size(call, 0); y++)
        for (int k = 0; k < window_size(call); k++) {
            ptrdiff_t x =
                window_element(call, call->node->shape, position_of(operand_shape(call, 0), y), k);
            if (x >= 0) out[x] += (double)call->operands[0][y] / window_size(call);
        }
}

// Ops that take indices

static void lookup(const op_call *call, double *out) {
    const float *table = call->operands[0], *indices = call->operands[1];
    size_t width = last_dim(call->node->shape);
    for (size_t i = 0; i < result_size(call); i++)
        out[i] = table[(size_t)indices[i / width] * width + i % width];
}

static void lookup_grad(const op_call *call, double *out) {
    const float *indices = call->operands[0], *g = call->operands[1];
    size_t width = last_dim(call->node->shape);
    for (size_t i = 0; i < operand_size(call, 1); i++)
        out[(size_t)indices[i / width] * width + i % width] += g[i];
}

// The smoothed target for element i of the logits, which are [rows, classes].
static double target(const op_call *call, size_t i) {
    size_t classes = last_dim(operand_shape(call, 0));
    size_t label = (size_t)call->operands[1][i / classes];
    double smoothing = call->node->attributes.scalar;
    return (label == i % classes) * (1 - smoothing) + smoothing / (double)classes;
}

static double log_probability(const op_call *call, size_t i) {
    size_t classes = last_dim(operand_shape(call, 0));
    return call->operands[0][i] - log_sum_exp(call->operands[0] + i - i % classes, classes);
}

static void cross_entropy(const op_call *call, double *out) {
    size_t classes = last_dim(operand_shape(call, 0));
    for (size_t i = 0; i < operand_size(call, 0); i++)
        out[i / classes] -= target(call, i) * log_probability(call, i);
}

static void cross_entropy_grad(const op_call *call, double *out) {
    size_t classes = last_dim(operand_shape(call, 0));
    for (size_t i = 0; i < result_size(call); i++)
        out[i] = (exp(log_probability(call, i)) - target(call, i)) * call->operands[2][i / classes];
}

// Ops of ANE_CLASS_ALIAS never reach a backend, so they have no row.
op_reference *const OP_REFERENCES[ANE_OPS] = {
    [ANE_OP_INPUT] = input,
    [ANE_OP_PARAMETER] = parameter,
    [ANE_OP_CONSTANT] = constant,
    [ANE_OP_CONSTANT_TENSOR] = constant_tensor,
    [ANE_OP_ROW_MASK] = row_mask,
    [ANE_OP_LOSS_SCALE] = loss_scale,
    [ANE_OP_DROPOUT_MASK] = dropout_mask,
    [ANE_OP_UNIFORM_NOISE] = noise,
    [ANE_OP_NORMAL_NOISE] = noise,
    [ANE_OP_ADD] = add,
    [ANE_OP_SUB] = subtract,
    [ANE_OP_MUL] = multiply,
    [ANE_OP_DIV] = divide,
    [ANE_OP_MAXIMUM] = maximum,
    [ANE_OP_EQUAL] = equal,
    [ANE_OP_UNARY] = unary,
    [ANE_OP_UNARY_GRAD] = unary_grad,
    [ANE_OP_MATMUL] = matmul,
    [ANE_OP_RESHAPE] = reshape,
    [ANE_OP_PERMUTE] = permute,
    [ANE_OP_SLICE] = slice,
    [ANE_OP_UNSLICE] = unslice,
    [ANE_OP_CONCAT] = concat,
    [ANE_OP_BROADCAST] = broadcast,
    [ANE_OP_SUM_TO] = sum_to,
    [ANE_OP_ROW_MAX] = row_max,
    [ANE_OP_ARGMAX] = argmax,
    [ANE_OP_SOFTMAX] = softmax,
    [ANE_OP_SOFTMAX_GRAD] = softmax_grad,
    [ANE_OP_NORMALIZE] = normalize,
    [ANE_OP_NORMALIZE_GRAD] = normalize_grad,
    [ANE_OP_BATCH_STATS] = batch_stats,
    [ANE_OP_BATCH_NORM] = batch_norm,
    [ANE_OP_BATCH_NORM_GRAD] = batch_norm_grad,
    [ANE_OP_CONV] = conv,
    [ANE_OP_CONV_GRAD_INPUT] = conv_grad_input,
    [ANE_OP_CONV_GRAD_WEIGHT] = conv_grad_weight,
    [ANE_OP_MAX_POOL] = max_pool,
    [ANE_OP_MAX_POOL_GRAD] = max_pool_grad,
    [ANE_OP_AVG_POOL] = avg_pool,
    [ANE_OP_AVG_POOL_GRAD] = avg_pool_grad,
    [ANE_OP_LOOKUP] = lookup,
    [ANE_OP_LOOKUP_GRAD] = lookup_grad,
    [ANE_OP_CROSS_ENTROPY] = cross_entropy,
    [ANE_OP_CROSS_ENTROPY_GRAD] = cross_entropy_grad,
    [ANE_OP_BINARY_CROSS_ENTROPY] = binary_cross_entropy,
};
