// Ordinary research models take few programs in a step. Each is written twice: with the ops that
// are meant for it, and by hand from the ops of release 1.0. The session picks the loss scale.
#include "tests/compiler/compare.h"

typedef struct {
    ane_graph *g;
    bool by_hand;
    int layers;
    char name[16];
} model;

static const char *next_name(model *m) {
    snprintf(m->name, sizeof m->name, "%d", m->layers++);
    return m->name;
}

static ane_value *linear(model *m, ane_value *x, int outputs) {
    return ane_linear(m->g, next_name(m), x, outputs, true);
}

static ane_value *times(model *m, ane_value *x, float factor) {
    return ane_mul(m->g, x, ane_scalar(m->g, factor));
}

static ane_value *mlp(model *m, ane_value *x, int width, int outputs) {
    return linear(m, ane_relu(m->g, linear(m, x, width)), outputs);
}

static ane_value *classify(model *m, ane_value *features) {
    ane_value *logits = linear(m, features, 10);
    ane_shape shape = ane_value_shape(logits);
    shape.rank--;
    shape.dims[0] = ANE_BATCH;
    return ane_cross_entropy(m->g, logits, ane_index_input(m->g, "labels", shape, 10), 0);
}

static ane_value *vae(model *m) {
    enum { PIXELS = 784, LATENT = 16 };
    ane_graph *g = m->g;
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, PIXELS));
    ane_value *both = mlp(m, x, 128, 2 * LATENT), *mean = ane_slice(g, both, 1, 0, LATENT);
    ane_value *log_variance = ane_slice(g, both, 1, LATENT, LATENT);
    ane_shape shape = ANE_SHAPE(ANE_BATCH, LATENT);
    ane_value *noise = m->by_hand ? ane_input(g, "noise", shape) : ane_normal_noise(g, shape);
    ane_value *spread = ane_mul(g, ane_exp(g, times(m, log_variance, 0.5f)), noise);
    ane_value *logits = mlp(m, ane_add(g, mean, spread), 128, PIXELS), *target = ane_abs(g, x);
    ane_value *error =
        m->by_hand ? times(m, ane_binary_cross_entropy(g, logits, target), PIXELS)
                   : ane_binary_cross_entropy_with(g, logits, target, ANE_REDUCE_BATCH_MEAN);
    ane_value *moments = ane_add(g, ane_mul(g, mean, mean), ane_exp(g, log_variance));
    ane_value *divergence = ane_sub(g, ane_sub(g, moments, log_variance), ane_scalar(g, 1));
    return ane_add(g, error, times(m, ane_mean(g, divergence), 0.5f * LATENT));
}

static ane_value *dqn(model *m) {
    enum { ACTIONS = FED_CLASSES };
    ane_graph *g = m->g;
    ane_value *state = ane_input(g, "state", ANE_SHAPE(ANE_BATCH, 4));
    ane_value *values = mlp(m, ane_relu(g, linear(m, state, 64)), 64, ACTIONS);
    ane_value *actions = ane_index_input(g, "labels", ANE_SHAPE(ANE_BATCH), ACTIONS);
    ane_value *target = times(m, ane_input(g, "target", ANE_SHAPE(ANE_BATCH)), 2);
    if (!m->by_hand)
        return ane_huber(g, ane_gather(g, values, 1, actions), target, 1, ANE_REDUCE_MEAN);
    ane_value *one_hot =
        ane_lookup(g, ane_input(g, "identity", ANE_SHAPE(ACTIONS, ACTIONS)), actions);
    ane_value *chosen = ane_sum_axis(g, ane_mul(g, values, one_hot), 1);
    ane_value *size = ane_abs(g, ane_sub(g, ane_reshape(g, chosen, ANE_SHAPE(ANE_BATCH)), target));
    ane_value *beyond = ane_relu(g, ane_sub(g, size, ane_scalar(g, 1))),
              *within = ane_sub(g, size, beyond);
    return ane_mean(g, ane_add(g, times(m, ane_mul(g, within, within), 0.5f), beyond));
}

static ane_value *distillation(model *m) {
    ane_graph *g = m->g;
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 784));
    ane_value *teacher = ane_stop_gradient(g, ane_softmax(g, times(m, mlp(m, x, 256, 10), 8)));
    ane_value *student = times(m, mlp(m, x, 32, 10), 0.25f);
    if (!m->by_hand)
        return ane_kl_divergence(g, ane_log_softmax(g, student), teacher, ANE_REDUCE_BATCH_MEAN);
    return times(m, ane_mean(g, ane_mul(g, teacher, ane_log(g, ane_softmax(g, student)))), -10);
}

enum { TIME = 32, HEADS = 4, KEY_HEADS = 2, HEAD = 16, WIDTH = HEADS * HEAD };

static ane_value *rotary(model *m, ane_value *x, int heads) {
    ane_graph *g = m->g;
    if (!m->by_hand) return ane_rotary(g, x, heads, 10000, NULL);
    ane_value *cosines = ane_graph_find(g, "cos"), *sines = ane_graph_find(g, "sin");
    ane_value *split = ane_reshape(g, x, ANE_SHAPE(ANE_BATCH, TIME, heads, HEAD));
    ane_value *a = ane_slice(g, split, 3, 0, HEAD / 2),
              *b = ane_slice(g, split, 3, HEAD / 2, HEAD / 2);
    ane_value *first = ane_sub(g, ane_mul(g, a, cosines), ane_mul(g, b, sines));
    ane_value *second = ane_add(g, ane_mul(g, b, cosines), ane_mul(g, a, sines));
    return ane_reshape(g, ane_concat(g, first, second, 3), ane_value_shape(x));
}

static ane_value *repeat_heads(model *m, ane_value *x) {
    x = ane_reshape(m->g, x, ANE_SHAPE(ANE_BATCH, TIME, KEY_HEADS, HEAD));
    return ane_reshape(m->g, ane_concat(m->g, x, x, 3), ANE_SHAPE(ANE_BATCH, TIME, WIDTH));
}

static ane_value *grouped_attention(model *m, ane_value *x) {
    ane_value *query = rotary(m, linear(m, x, WIDTH), HEADS);
    ane_value *key = rotary(m, linear(m, x, KEY_HEADS * HEAD), KEY_HEADS);
    ane_value *value = linear(m, x, KEY_HEADS * HEAD);
    if (m->by_hand)
        return ane_attend(m->g, query, repeat_heads(m, key), repeat_heads(m, value), HEADS, true);
    ane_attend_options options = {
        .size = sizeof options, .heads = HEADS, .key_heads = KEY_HEADS, .causal = true};
    return ane_attend_with(m->g, query, key, value, &options);
}

static ane_value *llama(model *m) {
    ane_graph *g = m->g;
    if (m->by_hand) {
        ane_input(g, "cos", ANE_SHAPE(TIME, 1, HEAD / 2));
        ane_input(g, "sin", ANE_SHAPE(TIME, 1, HEAD / 2));
    }
    ane_value *x = ane_embedding(
        g, "embedding", ane_index_input(g, "tokens", ANE_SHAPE(ANE_BATCH, TIME), 10), WIDTH);
    for (int block = 0; block < 2; block++) {
        ane_value *mixed = grouped_attention(m, ane_rms_norm(g, next_name(m), x));
        x = ane_add(g, x, linear(m, mixed, WIDTH));
        ane_value *normal = ane_rms_norm(g, next_name(m), x),
                  *gate = ane_silu(g, linear(m, normal, 172));
        x = ane_add(g, x, linear(m, ane_mul(g, gate, linear(m, normal, 172)), WIDTH));
    }
    return classify(m, ane_rms_norm(g, next_name(m), x));
}

static ane_value *gru_step(ane_graph *g, ane_value *x, ane_value *hidden, int width) {
    ane_value *given = ane_linear(g, "input", x, 3 * width, true);
    ane_value *recalled = ane_linear(g, "hidden", hidden, 3 * width, true), *a[3], *b[3];
    for (int i = 0; i < 3; i++) {
        a[i] = ane_slice(g, given, 1, i * width, width);
        b[i] = ane_slice(g, recalled, 1, i * width, width);
    }
    ane_value *reset = ane_sigmoid(g, ane_add(g, a[0], b[0])),
              *update = ane_sigmoid(g, ane_add(g, a[1], b[1]));
    ane_value *candidate = ane_tanh(g, ane_add(g, a[2], ane_mul(g, reset, b[2])));
    return ane_add(g, candidate, ane_mul(g, update, ane_sub(g, hidden, candidate)));
}

static ane_value *gru(model *m, int width) {
    enum { STEPS = 28, FEATURES = 28 };
    ane_graph *g = m->g;
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, STEPS, FEATURES));
    if (!m->by_hand)
        return classify(
            m, ane_flatten(g, ane_slice(g, ane_gru(g, "gru", x, width, 1, NULL), 1, STEPS - 1, 1)));
    ane_value *hidden = ane_input(g, "hidden", ANE_SHAPE(ANE_BATCH, width));
    for (int t = 0; t < STEPS; t++)
        hidden = gru_step(g, ane_flatten(g, ane_slice(g, x, 1, t, 1)), hidden, width);
    return classify(m, hidden);
}

static ane_value *gru_32(model *m) {
    return gru(m, 32);
}

static ane_value *gru_50(model *m) {
    return gru(m, 50);
}

static ane_value *conv(model *m, ane_value *x, int channels) {
    return ane_conv(m->g, next_name(m), x, channels, 3, 1, 1, true);
}

static ane_value *normalized_conv(model *m, ane_value *x) {
    x = ane_conv(m->g, next_name(m), x, 16, 3, 1, 1, false);
    return ane_batch_norm(m->g, next_name(m), x);
}

static ane_value *resnet(model *m) {
    enum { SIDE = 12 };
    ane_graph *g = m->g;
    ane_value *x =
        ane_relu(g, normalized_conv(m, ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 3, SIDE, SIDE))));
    for (int block = 0; block < 2; block++)
        x = ane_relu(g, ane_add(g, x, normalized_conv(m, ane_relu(g, normalized_conv(m, x)))));
    return classify(
        m, ane_flatten(g, m->by_hand ? ane_avg_pool(g, x, SIDE, SIDE) : ane_global_avg_pool(g, x)));
}

static ane_value *upsample(model *m, ane_value *x) {
    ane_graph *g = m->g;
    if (!m->by_hand) return ane_upsample(g, x, 2);
    ane_shape shape = ane_value_shape(x);
    const int *dims = shape.dims;
    x = ane_reshape(g, x, ANE_SHAPE(ANE_BATCH, dims[1] * dims[2], dims[3], 1));
    x = ane_reshape(g, ane_concat(g, x, x, 3), ANE_SHAPE(ANE_BATCH, dims[1], dims[2], 2 * dims[3]));
    return ane_reshape(g, ane_concat(g, x, x, 3),
                       ANE_SHAPE(ANE_BATCH, dims[1], 2 * dims[2], 2 * dims[3]));
}

static ane_value *unet(model *m) {
    ane_graph *g = m->g;
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 1, 16, 16)),
              *fine = ane_relu(g, conv(m, x, 8));
    ane_value *coarse = ane_relu(g, conv(m, ane_max_pool(g, fine, 2, 2), 16));
    ane_value *both = ane_concat(g, upsample(m, coarse), fine, 1);
    return ane_mse(g, conv(m, ane_relu(g, conv(m, both, 8)), 1), x);
}

typedef struct {
    ane_value *(*loss)(model *m);
    int batch, most_programs;
} model_case;

static void takes_few_programs(void **state) {
    const model_case *c = *state;
    for (int by_hand = 0; by_hand < 2; by_hand++) {
        model m = {.g = new_graph(c->batch), .by_hand = by_hand};
        ane_graph_set_loss(m.g, c->loss(&m));
        assert_ok(ane_graph_status(m.g));
        comparison how = {.tolerance = 0.1, .warnings = "last-axis"};
        assert_between(compare_with_cpu(m.g, how).programs, 1, c->most_programs);
        ane_graph_free(m.g);
    }
}

#define MODEL(loss, ...)                                       \
    {                                                          \
#loss, takes_few_programs, NULL, NULL, &(model_case) { \
            loss, __VA_ARGS__                                  \
        }                                                      \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        MODEL(vae, 32, 1),    MODEL(dqn, 32, 1),    MODEL(distillation, 32, 1), MODEL(llama, 2, 4),
        MODEL(gru_32, 8, 10), MODEL(gru_50, 8, 10), MODEL(resnet, 8, 9),        MODEL(unet, 4, 8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
