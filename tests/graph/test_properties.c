// Properties of random graphs. On the CPU, gradients match finite differences, and a short batch
// matches a graph of just that size. The simulator matches the CPU.
#include "ane_train/base/memory.h"
#include "ane_train/graph/graph.h"
#include "tests/graph/random_graph.h"
#include "tests/support/tensors.h"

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
    config.seed += seed;  // This seeds both the weights and the inputs.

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

static tensor_list gradients_of(const ane_graph *graph, ane_config config, uint64_t seed,
                                float *loss) {
    ane_session *session = fed_session(graph, config, seed);
    const ane_pass_info *pass;
    assert_ok(ane_session_backward(session, &pass));
    float scale = ane_session_describe(session)->loss_scale;
    if (pass->overflowed && config.backend == ANE_BACKEND_SIM && scale > 1) {
        // Halve the loss scale as an optimizer would. A new session repeats the dropout masks.
        ane_session_free(session);
        config.loss_scale = scale / 2;
        return gradients_of(graph, config, seed, loss);
    }
    assert_false(pass->overflowed);
    assert_int_equal(pass->rows, rows_for(seed));
    if (config.backend == ANE_BACKEND_SIM) assert_null(ane_session_describe(session)->fallback);
    *loss = pass->loss;
    tensor_list gradients = read_gradients(session);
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

// Measures the loss's slope in a random direction that has the gradient's signs, so that the slope
// stands well above rounding. A step that crosses a kink measures the wrong slope, so shorter and
// one-sided steps are tried too.
static bool slope_agrees(ane_session *session, const ane_tensor_info *tensor, const float *gradient,
                         float loss, bool has_kinks) {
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
        if (has_kinks) agrees |= fmin(fabs(ahead - slope), fabs(behind - slope)) <= tolerance;
    }
    assert_ok(ane_session_write(session, tensor->name, at, tensor->count));
    free(at);
    free(direction);
    return agrees;
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < RANDOM_GRAPHS; seed++) {
        random_graph made = make_random_graph(seed, batch_for(seed));
        ane_graph *graph = made.graph;
        float loss;
        tensor_list gradients = gradients_of(graph, config_on(ANE_BACKEND_CPU), seed, &loss);
        // A new session has the same dropout masks as that backward pass had.
        ane_session *session = fed_session(graph, config_on(ANE_BACKEND_CPU), seed);
        for (size_t i = 0; i < gradients.count; i++) {
            const named_tensor *gradient = &gradients.tensors[i];
            const ane_tensor_info *tensor = tensor_named(session, gradient->name);
            if (!slope_agrees(session, tensor, gradient->values, loss, made.has_kinks))
                fail_msg("graph %d: the gradient of %s is wrong", (int)seed, tensor->name);
        }
        tensor_list_free(&gradients);
        ane_session_free(session);
        ane_graph_free(graph);
    }
}

// Compares graph `seed` under `config` with the same graph on the CPU, built for exactly its rows.
// Rounding can put a value on the other side of a kink, so a graph with kinks gets three draws of
// its weights and inputs. A real fault fails all three.
static void compare_with_cpu(uint64_t seed, ane_config config, double tolerance) {
    random_graph exact = make_random_graph(seed, rows_for(seed)),
                 padded = make_random_graph(seed, batch_for(seed));
    ane_config cpu = config_on(ANE_BACKEND_CPU);
    // One tensor may be further off than all together, above all if it is behind a max pool, where
    // fp16 makes ties that send a gradient to another element.
    double tensor_tolerance = tolerance * (exact.has_kinks ? 5 : 2);
    bool agrees = false;
    for (int draw = 0; !agrees; draw++) {
        float expected_loss, loss;
        cpu.seed = config.seed = (uint64_t)draw * RANDOM_GRAPHS;
        tensor_list expected = gradients_of(exact.graph, cpu, seed, &expected_loss);
        tensor_list actual = gradients_of(padded.graph, config, seed, &loss);
        assert_near(loss, expected_loss, tolerance * fmax(fabsf(expected_loss), 1));
        tensor_error worst = worst_tensor_error(&actual, &expected);
        double overall = overall_error(&actual, &expected);
        agrees = overall <= tolerance && worst.error <= tensor_tolerance;
        if (!agrees && (!exact.has_kinks || draw == 2))
            fail_msg("graph %d: the gradients are off by %g, and that of %s by %g", (int)seed,
                     overall, worst.name, worst.error);
        tensor_list_free(&expected);
        tensor_list_free(&actual);
    }
    ane_graph_free(exact.graph);
    ane_graph_free(padded.graph);
}

static void a_short_batch_matches_a_graph_of_its_size(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < RANDOM_GRAPHS; seed += 3)
        compare_with_cpu(seed, config_on(ANE_BACKEND_CPU), 1e-4);
}

static void the_simulator_matches_the_cpu(void **state) {
    (void)state;
    ane_config config = config_on(ANE_BACKEND_SIM);
    for (uint64_t seed = 0; seed < RANDOM_GRAPHS; seed++) {
        config.weights = seed % 7 < 2 ? ANE_WEIGHTS_BAKED : ANE_WEIGHTS_INPUTS;
        compare_with_cpu(seed, config, 2e-2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(a_short_batch_matches_a_graph_of_its_size),
        cmocka_unit_test(the_simulator_matches_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
