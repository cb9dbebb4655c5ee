// Seeded random graphs over awkward sizes. On the CPU, gradients are held to finite differences,
// and a short batch to a graph of just that size. The simulator is held to the CPU.
#include "ane_train/base/random.h"
#include "ane_train/graph/ops.h"
#include "ane_train/graph/pass.h"
#include "tests/support/sessions.h"

enum { GRAPHS = 150 };

typedef struct {
    ane_graph *graph;
    uint64_t seed, draws;
    int names;
    bool kinked;  // Has ops whose slope jumps, so that rounding can change a gradient outright.
    char name[16];
} maker;

static int pick(maker *m, int count) {
    return (int)(ane_random(m->seed, m->draws++) % (uint64_t)count);
}

static int awkward(maker *m) {
    static const int sizes[] = {1, 2, 5, 16, 31, 32, 33, 65};
    return sizes[pick(m, ANE_LENGTH(sizes))];
}

static const char *fresh(maker *m) {
    snprintf(m->name, sizeof m->name, "p%d", m->names++);
    return m->name;
}

static ane_value *weights(maker *m, ane_shape shape) {
    return ane_parameter(m->graph, fresh(m), shape, ANE_INIT_UNIFORM, 1);
}

static ane_value *positive(maker *m, ane_value *x) {
    return ane_add(m->graph, ane_mul(m->graph, x, x), ane_scalar(m->graph, 0.5f));
}

static ane_value *linear(maker *m, ane_value *x, int outputs) {
    bool bias = pick(m, 3);
    return ane_linear(m->graph, fresh(m), x, outputs, bias);
}

static ane_value *activation(maker *m, ane_value *x) {
    ane_graph *g = m->graph;
    int kind = pick(m, 10);
    m->kinked |= kind < 2;
    switch (kind) {
        case 0: return ane_relu(g, x);
        case 1: return ane_abs(g, x);
        case 2: return ane_gelu(g, x);
        case 3: return ane_tanh(g, x);
        case 4: return ane_sigmoid(g, x);
        case 5: return ane_silu(g, x);
        case 6: return ane_exp(g, ane_tanh(g, x));
        case 7: return ane_log(g, positive(m, x));
        case 8: return ane_sqrt(g, positive(m, x));
        default: return ane_dropout(g, x, 0.25f);
    }
}

// An operand that broadcasts against x.
static ane_value *partner(maker *m, ane_value *x) {
    ane_shape shape = x->shape;
    switch (pick(m, 4)) {
        case 0: return weights(m, ANE_SHAPE(ane_last_dim(x)));
        case 1: return ane_mean_axis(m->graph, activation(m, x), -1);
        case 2: return activation(m, x);
        default: shape.dims[0] = shape.dims[shape.rank - 1] = 1; return weights(m, shape);
    }
}

// Any rank from 2. Keeps the rank.
static ane_value *general_layer(maker *m, ane_value *x) {
    ane_graph *g = m->graph;
    int width = ane_last_dim(x);
    switch (pick(m, 13)) {
        case 0: return ane_add(g, x, partner(m, x));
        case 1: return ane_sub(g, partner(m, x), ane_scale(g, x, 2));
        case 2: return ane_mul(g, x, partner(m, x));
        case 3: return ane_div(g, x, positive(m, partner(m, x)));
        case 4: return ane_add(g, x, ane_softmax(g, x));
        case 5: return width < 16 ? x : ane_layer_norm(g, fresh(m), x, true);
        case 6: return width < 16 ? x : ane_rms_norm(g, fresh(m), x);
        case 7: return ane_slice(g, x, -1, width / 3, width - width / 2);
        case 8: return ane_concat(g, x, activation(m, x), -1);
        case 9:
            return ane_scale(g, ane_matmul(g, x, weights(m, ANE_SHAPE(width, awkward(m)))),
                             1 / sqrtf(width));
        case 10: return ane_add(g, x, ane_scale(g, ane_mean_axis(g, x, 0), 0.5f));
        default: return activation(m, linear(m, x, awkward(m)));
    }
}

static ane_value *some_layers(maker *m, ane_value *x) {
    for (int count = 1 + pick(m, 3); x && count > 0; count--) x = general_layer(m, x);
    return x;
}

static ane_value *image_model(maker *m) {
    ane_graph *g = m->graph;
    int channels = 1 + pick(m, 3), height = 7 + pick(m, 4), width = 7 + pick(m, 5);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, channels, height, width));
    for (int count = 1 + pick(m, 2); count > 0 && x->shape.dims[2] > 2 && x->shape.dims[3] > 2;
         count--) {
        int outputs = 1 + pick(m, 18), kernel = 1 + pick(m, 3), stride = 1 + pick(m, 2),
            padding = pick(m, 2);
        bool normalised = pick(m, 3) == 0 && x->shape.dims[2] > 6;
        x = ane_conv(g, fresh(m), x, outputs, kernel, stride, padding, !normalised);
        if (normalised) x = ane_batch_norm(g, fresh(m), x);
        x = activation(m, x);
        if (x->shape.dims[2] < 3 || x->shape.dims[3] < 3) break;
        kernel = 2 + pick(m, 2), stride = 1 + pick(m, 2);
        int pool = pick(m, 3);
        m->kinked |= pool == 1;
        if (pool) x = (pool == 1 ? ane_max_pool : ane_avg_pool)(g, x, kernel, stride);
    }
    return ane_flatten(g, x);
}

static ane_value *sequence_model(maker *m) {
    ane_graph *g = m->graph;
    int time = 2 + pick(m, 8), heads = 1 + pick(m, 3), width = heads * (3 + pick(m, 8));
    ane_value *tokens = ane_index_input(g, "x", ANE_SHAPE(ANE_BATCH, time), 7);
    ane_value *x = ane_embedding(g, fresh(m), tokens, width);
    switch (pick(m, 3)) {
        case 0: x = ane_add(g, x, ane_attention(g, fresh(m), x, heads, false)); break;
        case 1: {
            ane_value *memory = ane_slice(g, linear(m, x, width), 1, 1, time - 1);
            x = ane_attend(g, x, memory, ane_tanh(g, memory), heads, false);
            break;
        }
        default: x = ane_scale(g, ane_matmul(g, ane_transpose(g, x, 1, 2), ane_tanh(g, x)), 0.2f);
    }
    return ane_flatten(g, some_layers(m, x));
}

static ane_value *loss_of(maker *m, ane_value *h) {
    ane_graph *g = m->graph;
    int outputs = 1 + awkward(m), kind = pick(m, 5);
    ane_value *logits = ane_output(g, "output", linear(m, h, outputs));
    if (kind < 2)
        return ane_cross_entropy(g, logits, ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH), outputs),
                                 0.1f * kind);
    ane_value *y = ane_input(g, "y", ANE_SHAPE(ANE_BATCH, outputs));
    if (kind == 2) return ane_mse(g, logits, y);
    if (kind == 3) return ane_binary_cross_entropy(g, logits, ane_abs(g, y));
    ane_value *own = ane_sum(g, ane_sum_axis(g, ane_mul(g, ane_tanh(g, logits), y), -1));
    return ane_add(g, ane_scale(g, own, 0.05f), ane_mean(g, positive(m, h)));
}

static maker random_graph(uint64_t seed, int batch) {
    maker m = {.graph = new_graph(batch), .seed = ane_random(seed, 1)};
    ane_value *h;
    switch (seed % 4) {
        case 0: h = image_model(&m); break;
        case 1: h = sequence_model(&m); break;
        default: h = some_layers(&m, ane_input(m.graph, "x", ANE_SHAPE(ANE_BATCH, awkward(&m))));
    }
    assert_ok(ane_graph_status(m.graph));
    ane_graph_set_loss(m.graph, loss_of(&m, h));
    assert_ok(ane_graph_status(m.graph));
    return m;
}

static int batch_for(uint64_t seed) {
    static const int sizes[] = {1, 3, 7, 31, 33};
    return sizes[seed % ANE_LENGTH(sizes)];
}

// Every third graph gets a short batch.
static int rows_for(uint64_t seed) {
    return seed % 3 ? batch_for(seed) : batch_for(seed) / 2 + 1;
}

static ane_session *fed_session(const ane_graph *graph, ane_config config, uint64_t seed) {
    ane_session *session;
    config.seed += seed;  // Of the weights and the inputs.

    assert_ok(ane_session_create(graph, &config, &session));
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "y" : "x";
        const ane_value *input = ane_graph_named(graph, name)->value;
        size_t count = ane_shape_count(input->shape) / graph->batch * rows_for(seed);
        float *values = calloc(count, sizeof *values);
        fill_uniform(values, count, config.seed * 2 + i, 1);
        for (size_t j = 0; input->classes && j < count; j++)
            values[j] = floorf(fabsf(values[j]) * 0.999f * input->classes);
        assert_ok(ane_session_write(session, name, values, count));
        free(values);
    }
    return session;
}

static float *gradients_of(const ane_graph *graph, ane_config config, uint64_t seed, size_t *count,
                           float *loss) {
    ane_session *session = fed_session(graph, config, seed);
    const ane_pass_info *pass;
    assert_ok(ane_session_backward(session, &pass));
    float scale = ane_session_describe(session)->loss_scale;
    if (pass->overflowed && config.backend == ANE_BACKEND_SIM && scale > 1) {
        // As dynamic scaling would, but in a new session, for the same dropout masks.
        ane_session_free(session);
        config.loss_scale = scale / 2;
        return gradients_of(graph, config, seed, count, loss);
    }
    assert_false(pass->overflowed);
    assert_int_equal(pass->rows, rows_for(seed));
    if (config.backend == ANE_BACKEND_SIM) assert_null(ane_session_describe(session)->fallback);
    *loss = pass->loss;
    float *gradients = all_gradients(session, count);
    ane_session_free(session);
    return gradients;
}

static double loss_moved(ane_session *session, const ane_tensor_info *tensor, const float *at,
                         const float *direction, double distance) {
    float *moved = calloc(tensor->count, sizeof *moved);
    for (size_t i = 0; i < tensor->count; i++) moved[i] = (float)(at[i] + distance * direction[i]);
    assert_ok(ane_session_write(session, tensor->name, moved, tensor->count));
    free(moved);
    const ane_pass_info *pass;
    assert_ok(ane_session_forward(session, &pass));
    return pass->loss;
}

// Along the gradient itself with random weights, so that the slope stands well above rounding. A
// step that crosses a kink measures the wrong slope, so shorter and one-sided ones are tried.
static bool slope_agrees(ane_session *session, const ane_tensor_info *tensor, const float *gradient,
                         float loss, bool kinked) {
    float *at = calloc(tensor->count, sizeof *at), *direction = calloc(tensor->count, sizeof *at);
    assert_ok(ane_session_read(session, tensor->name, at, tensor->count));
    fill_uniform(direction, tensor->count, 5, 1);
    double slope = 0;
    for (size_t i = 0; i < tensor->count; i++) {
        direction[i] = copysignf(direction[i], gradient[i]);
        slope += (double)direction[i] * gradient[i];
    }
    bool agrees = false;
    for (int power = -7; !agrees && power >= -19; power -= 2) {
        double step = ldexp(1, power), rounding = 2e-7 * fmax(fabsf(loss), 1) / step;
        if (power < -7 && rounding > 0.1 * slope) break;  // A wrong gradient could pass.
        double ahead = (loss_moved(session, tensor, at, direction, step) - loss) / step;
        double behind = (loss - loss_moved(session, tensor, at, direction, -step)) / step;
        double tolerance = 0.005 * slope + rounding;
        agrees = fabs((ahead + behind) / 2 - slope) <= tolerance;
        if (kinked) agrees |= fmin(fabs(ahead - slope), fabs(behind - slope)) <= tolerance;
    }
    assert_ok(ane_session_write(session, tensor->name, at, tensor->count));
    free(at);
    free(direction);
    return agrees;
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        maker made = random_graph(seed, batch_for(seed));
        ane_graph *graph = made.graph;
        size_t count, start = 0;
        float loss,
            *gradients = gradients_of(graph, config_on(ANE_BACKEND_CPU), seed, &count, &loss);
        // A new session, whose dropout masks are still those of that backward pass.
        ane_session *session = fed_session(graph, config_on(ANE_BACKEND_CPU), seed);
        const ane_tensor_info *tensor;
        for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
            if (!tensor->trainable) continue;
            if (!slope_agrees(session, tensor, gradients + start, loss, made.kinked))
                fail_msg("graph %d: the gradient of %s is wrong", (int)seed, tensor->name);
            start += tensor->count;
        }
        free(gradients);
        ane_session_free(session);
        ane_graph_free(graph);
    }
}

// Runs graph `seed` on the CPU with a batch of exactly its rows, and as told, and compares.
// Rounding can put a value on the other side of a kink, so such graphs get three draws; a fault
// fails all.
static void compare_with_cpu(uint64_t seed, ane_config config, double tolerance) {
    maker exact = random_graph(seed, rows_for(seed)), padded = random_graph(seed, batch_for(seed));
    ane_config cpu = config_on(ANE_BACKEND_CPU);
    double error = INFINITY;
    for (int draw = 0; draw < (exact.kinked ? 3 : 1) && !(error <= tolerance); draw++) {
        size_t count;
        float expected_loss, loss;
        cpu.seed = config.seed = (uint64_t)draw * GRAPHS;
        float *expected = gradients_of(exact.graph, cpu, seed, &count, &expected_loss);
        float *actual = gradients_of(padded.graph, config, seed, &count, &loss);
        error = relative_error(actual, expected, count);
        free(expected);
        free(actual);
        assert_near(loss, expected_loss, tolerance * fmax(fabsf(expected_loss), 1));
    }
    if (!(error <= tolerance)) fail_msg("graph %d: the gradients are off by %g", (int)seed, error);
    ane_graph_free(exact.graph);
    ane_graph_free(padded.graph);
}

static void a_short_batch_matches_a_graph_of_its_size(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < GRAPHS; seed += 3)
        compare_with_cpu(seed, config_on(ANE_BACKEND_CPU), 1e-4);
}

static void the_simulator_matches_the_cpu(void **state) {
    (void)state;
    ane_config config = config_on(ANE_BACKEND_SIM);
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        config.weights = seed % 7 < 2 ? ANE_WEIGHTS_BAKED : ANE_WEIGHTS_INPUTS;
        compare_with_cpu(seed, config, 2e-2);
    }
}

static void the_graphs_cover_every_op(void **state) {
    (void)state;
    bool seen[ANE_OPS] = {
        [ANE_OP_MODE_SELECT] = true, [ANE_OP_STOP_GRADIENT] = true, [ANE_OP_IDENTITY] = true};
    bool differentiated[ANE_UNARIES] = {0};
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        ane_graph *graph = random_graph(seed, batch_for(seed)).graph;
        ane_pass *pass;
        assert_ok(
            ane_pass_build(graph, &(ane_pass_request){.training = true, .backward = true}, &pass));
        for (size_t id = 0; id < pass->graph->node_count; id++) {
            const ane_value *node = pass->graph->nodes[id];
            seen[node->op] = true;
            if (node->op == ANE_OP_UNARY_GRAD) differentiated[node->attributes.function] = true;
        }
        ane_pass_free(pass);
        ane_graph_free(graph);
    }
    for (ane_op op = 0; op < ANE_OPS; op++)
        if (!seen[op]) fail_msg("no random graph has %s", ane_op_name(op));
    for (int function = 0; function < ANE_UNARIES; function++)
        assert_true(differentiated[function]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_graphs_cover_every_op),
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(a_short_batch_matches_a_graph_of_its_size),
        cmocka_unit_test(the_simulator_matches_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
