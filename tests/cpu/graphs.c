#include "tests/cpu/graphs.h"

#include "ane_train/base/random.h"

typedef struct {
    uint64_t key, draws;
    ane_graph *graph;
    int layers;
    char name[16];
} builder;

static int pick(builder *b, int count) {
    assert_true(count > 0);
    return (int)(ane_random(b->key, b->draws++) % (uint64_t)count);
}

// Sizes on either side of a vector, a panel, a strip and a block.
static int awkward(builder *b, int largest) {
    static const int sizes[] = {1,  2,  3,  7,  10,  15,  16,  17,  25,  31,  32,  33,  48,
                                49, 64, 65, 97, 128, 129, 192, 200, 264, 265, 300, 320, 530};
    int count = 0;
    while (count < (int)ANE_LENGTH(sizes) && sizes[count] <= largest) count++;
    return sizes[pick(b, count)];
}

static builder begin(uint64_t seed, int least_batch, int largest_batch) {
    builder b = {.key = ane_random(seed, 0)};
    int batch = awkward(&b, largest_batch);
    assert_ok(ane_graph_create(ANE_MAX(batch, least_batch), &b.graph));
    return b;
}

static const char *next_name(builder *b) {
    snprintf(b->name, sizeof b->name, "%d", b->layers++);
    return b->name;
}

static ane_value *activate(builder *b, ane_value *x) {
    static ane_value *(*const functions[])(ane_graph *, ane_value *) = {
        ane_relu, ane_relu, ane_relu, ane_tanh, ane_gelu, ane_sigmoid, ane_silu, ane_abs};
    int best_pixel = pick(b, (int)ANE_LENGTH(functions) + 1);
    return best_pixel ? functions[best_pixel - 1](b->graph, x) : x;
}

static ane_value *linear(builder *b, ane_value *x, int outputs) {
    return ane_linear(b->graph, next_name(b), x, outputs, pick(b, 4));
}

static problem epilogue(builder *b, ane_value *loss) {
    static const float densities[] = {0.05f, 0.3f, 1};
    static const char *const watched[] = {NULL, NULL, "x", "inner"};
    ane_graph_set_loss(b->graph, loss);
    problem_options options = {.seed = b->key};
    options.element = (ane_element)pick(b, 3);
    options.density = densities[pick(b, 3)];
    options.missing_rows = pick(b, 2) ? pick(b, b->graph->batch / 4 + 1) : 0;
    options.watch = watched[pick(b, 4)];
    return problem_create(b->graph, options);
}

static problem classify(builder *b, ane_value *features, int largest) {
    ane_graph *g = b->graph;
    int outputs = awkward(b, largest), kind = pick(b, 4);
    ane_value *logits = ane_output(g, "output", linear(b, features, outputs));
    if (kind >= 2) {
        ane_value *labels = ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH), outputs);
        return epilogue(b, ane_cross_entropy(g, logits, labels, kind == 2 ? 0.1f : 0));
    }
    ane_value *target = ane_input(g, "y", ANE_SHAPE(ANE_BATCH, outputs));
    return epilogue(b, (kind ? ane_mse : ane_binary_cross_entropy)(g, logits, target));
}

static ane_value *dense_layer(builder *b, ane_value *x, int largest) {
    ane_graph *g = b->graph;
    int width = ane_value_shape(x).dims[1], outputs = awkward(b, largest);
    float bound = 1 / sqrtf((float)width);
    switch (pick(b, 10)) {
        case 0: return ane_add(g, x, linear(b, x, width));
        case 1: return ane_dropout(g, linear(b, x, outputs), 0.25f);
        case 2:  // One weight, used twice.
            x = ane_tanh(g, ane_linear(g, next_name(b), x, width, true));
            return ane_linear(g, b->name, x, width, true);
        case 3:  // A weight that is itself a product of weights.
        {
            ane_shape left = ANE_SHAPE(width, 5), right = ANE_SHAPE(5, outputs);
            ane_value *u = ane_parameter(g, next_name(b), left, ANE_INIT_UNIFORM, bound);
            ane_value *v = ane_parameter(g, next_name(b), right, ANE_INIT_UNIFORM, 0.5f);
            return ane_matmul(g, x, ane_matmul(g, u, v));
        }
        case 4:
            return ane_matmul(
                g, x,
                ane_parameter(g, next_name(b), ANE_SHAPE(width, outputs), ANE_INIT_UNIFORM, bound));
        case 5: {
            ane_value *positive = ane_add(g, ane_exp(g, ane_tanh(g, x)), ane_scalar(g, 1));
            ane_value *ratio = ane_div(g, ane_log(g, positive), ane_sqrt(g, positive));
            return ane_concat(g, ratio, ane_sub(g, x, ane_mean_axis(g, x, 1)), 1);
        }
        default: return linear(b, x, outputs);
    }
}

problem random_dense_problem(uint64_t seed, int largest) {
    builder b = begin(seed, 1, largest);
    ane_value *x = ane_input(b.graph, "x", ANE_SHAPE(ANE_BATCH, awkward(&b, largest)));
    x = activate(&b, ane_name(b.graph, "inner", linear(&b, x, awkward(&b, largest))));
    for (int i = pick(&b, 3); i > 0; i--) x = activate(&b, dense_layer(&b, x, largest));
    return classify(&b, x, largest);
}

static int smaller_side(const ane_value *x) {
    ane_shape shape = ane_value_shape(x);
    return ANE_MIN(shape.dims[2], shape.dims[3]);
}

static ane_value *image_layer(builder *b, ane_value *x, int largest) {
    ane_graph *g = b->graph;
    int padding = pick(b, 3), kernel = 1 + pick(b, ANE_MIN(smaller_side(x) + 2 * padding, 5));
    int stride = 1 + (pick(b, 4) == 0), channels = awkward(b, largest);
    int extra = pick(b, 8);
    // A bias before batch norm would have nothing but rounding for a gradient.
    x = ane_conv(g, next_name(b), x, channels, kernel, stride, padding, extra && pick(b, 4));
    if (b->layers == 1) x = ane_name(g, "inner", x);
    if (extra == 0) x = ane_batch_norm(g, next_name(b), x);
    if (extra == 1) x = ane_add(g, x, ane_conv(g, next_name(b), x, channels, 3, 1, 1, true));
    x = activate(b, x);
    int window = 2 + (pick(b, 3) == 0), kind = pick(b, 6);
    if (kind == 0 || smaller_side(x) < window) return x;
    if (kind == 1) return ane_avg_pool(g, x, window, 1 + pick(b, 3));
    return ane_max_pool(g, x, window, kind == 2 ? 1 + pick(b, 4) : window);
}

problem random_image_problem(uint64_t seed, int largest) {
    builder b = begin(seed, 3, 7);
    int channels = awkward(&b, 17), height = 4 + pick(&b, largest / 6 + 3);
    ane_shape shape = ANE_SHAPE(ANE_BATCH, channels, height, 4 + pick(&b, largest / 6 + 3));
    ane_value *x = ane_input(b.graph, "x", shape);
    for (int i = pick(&b, 2); i >= 0; i--) x = image_layer(&b, x, largest);
    return classify(&b, ane_flatten(b.graph, x), 10);
}

problem random_sequence_problem(uint64_t seed, int largest) {
    builder b = begin(seed, 1, 3);
    ane_graph *g = b.graph;
    int heads = 1 + pick(&b, 3), width = heads * (4 + awkward(&b, largest / 2));
    int tokens = 1 + awkward(&b, largest);
    ane_shape shape = ANE_SHAPE(ANE_BATCH, awkward(&b, largest));
    ane_value *x = ane_embedding(g, "table", ane_index_input(g, "x", shape, tokens), width);
    ane_value *normal = ane_layer_norm(g, next_name(&b), x, true);
    x = ane_add(g, x, ane_attention(g, next_name(&b), normal, heads, pick(&b, 2)));
    normal = ane_name(g, "inner", ane_rms_norm(g, next_name(&b), x));
    x = ane_add(g, x, linear(&b, activate(&b, linear(&b, normal, 2 * width)), width));
    x = ane_mul(g, ane_softmax(g, x), x);
    ane_value *logits = ane_matmul(g, x, ane_transpose(g, ane_graph_find(g, "table.weight"), 0, 1));
    return epilogue(&b, ane_cross_entropy(g, logits, ane_index_input(g, "y", shape, tokens), 0));
}
