// Models whose values are too large or too small for the device, as those of language models are.
#include <string.h>

#include "ane_train/base/memory.h"
#include "tests/support/tensors.h"
#include "tests/support/workloads.h"

enum { ROWS = 8, WIDTH = 64, BLOCKS = 12, GROWING_BLOCK = 4, BEYOND_FP16 = 1 << 18 };

static ane_value *layer(ane_graph *graph, int block, const char *suffix, ane_value *x) {
    char name[32];
    snprintf(name, sizeof name, "%d.%s", block, suffix);
    return ane_linear(graph, name, x, WIDTH, true);
}

// Builds blocks of x + down(tanh(up(norm(x))) + spike), where spike is an input.
static ane_graph *network(bool centered) {
    ane_graph *graph = new_graph(ROWS);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, WIDTH));
    ane_value *spike = ane_input(graph, "spike", ANE_SHAPE(ANE_BATCH, WIDTH));
    for (int i = 0; i <= BLOCKS; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d.norm", i);
        ane_value *h =
            centered ? ane_layer_norm(graph, name, x, true) : ane_rms_norm(graph, name, x);
        if (i == BLOCKS) {
            ane_name(graph, "stream", x);
            ane_value *target = ane_input(graph, "target", ANE_SHAPE(ANE_BATCH, WIDTH));
            ane_graph_set_loss(graph, ane_mse(graph, h, target));
            break;
        }
        h = ane_add(graph, ane_tanh(graph, layer(graph, i, "up", h)), spike);
        x = ane_add(graph, x, layer(graph, i, "down", h));
    }
    return graph;
}

static void write_uniform(ane_session *session, const char *name, uint64_t seed) {
    float values[ROWS * WIDTH];
    fill_uniform(values, ANE_LENGTH(values), seed, 1);
    assert_ok(ane_session_write(session, name, values, ANE_LENGTH(values)));
}

// Makes one element of the stream about `peak`, in the first row alone, from GROWING_BLOCK on.
static void write_spike(ane_session *session, float peak) {
    float spike[ROWS * WIDTH] = {peak / 64};
    assert_ok(ane_session_write(session, "spike", spike, ANE_LENGTH(spike)));
}

static ane_session *fed_session(const ane_graph *graph, ane_backend backend, event_log *log) {
    ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, log);
    config.backend = backend;
    config.loss_scale = 4096;
    ane_session *session;
    assert_ok(ane_session_create(graph, &config, &session));
    write_uniform(session, "x", 1);
    write_uniform(session, "target", 2);
    // Only the growing block uses its first hidden unit, which holds nothing but the spike.
    for (int block = 0; block < BLOCKS; block++) {
        char name[32];
        float weights[WIDTH * WIDTH];
        snprintf(name, sizeof name, "%d.down.weight", block);
        assert_ok(ane_session_read(session, name, weights, ANE_LENGTH(weights)));
        for (int row = 0; row < WIDTH; row++) weights[(size_t)row * WIDTH] = 0;
        if (block == GROWING_BLOCK) weights[0] = 64;
        assert_ok(ane_session_write(session, name, weights, ANE_LENGTH(weights)));
    }
    float zeros[WIDTH * WIDTH] = {0};
    assert_ok(ane_session_write(session, "4.up.weight", zeros, ANE_LENGTH(zeros)));
    assert_ok(ane_session_write(session, "4.up.bias", zeros, WIDTH));
    return session;
}

static void assert_follows_cpu(const ane_graph *graph, ane_session *sim, float peak) {
    ane_session *sessions[] = {fed_session(graph, ANE_BACKEND_CPU, NULL), sim};
    tensor_list gradients[2];
    float losses[2];
    for (int i = 0; i < 2; i++) {
        const ane_pass_info *pass;
        write_spike(sessions[i], peak);
        assert_ok(ane_session_backward(sessions[i], &pass));
        assert_false(pass->overflowed);
        losses[i] = pass->loss;
        gradients[i] = read_gradients(sessions[i]);
    }
    assert_near(losses[1], losses[0], 2e-3);
    assert_tensors_close(&gradients[1], &gradients[0], 0.03, "sim");
    assert_string_equal(ane_session_describe(sim)->rung, "whole");
    for (int i = 0; i < 2; i++) tensor_list_free(&gradients[i]);
    ane_session_free(sessions[0]);
}

static void a_large_stream_is_scaled_and_stays_on_the_device(void **state) {
    (void)state;
    for (int centered = 0; centered < 2; centered++) {
        ane_graph *graph = network(centered);
        ane_session_info small = {0};
        for (int i = 0; i < 3; i++) {
            event_log log = {0};
            ane_session *session = fed_session(graph, ANE_BACKEND_SIM, &log);
            assert_follows_cpu(graph, session, (float[]){64, 40000, BEYOND_FP16}[i]);
            const ane_session_info *info = ane_session_describe(session);
            if (i == 0) small = *info;
            assert_int_equal(info->evaluations, small.programs_per_step);
            assert_int_equal(info->host_bytes_per_step, small.host_bytes_per_step);
            assert_int_equal(log.counts[ANE_EVENT_FALLBACK], 0);
            ane_session_free(session);
        }
        ane_graph_free(graph);
    }
}

static void a_stream_that_grows_later_costs_no_step(void **state) {
    (void)state;
    ane_graph *graph = network(false);
    ane_session *session = fed_session(graph, ANE_BACKEND_SIM, NULL);
    assert_follows_cpu(graph, session, 64);
    assert_follows_cpu(graph, session, 40000);
    int64_t compiles = ane_session_describe(session)->compiles;
    assert_follows_cpu(graph, session, 64);
    assert_follows_cpu(graph, session, 100000);
    assert_int_equal(ane_session_describe(session)->compiles, compiles);
    ane_session_free(session);
    ane_graph_free(graph);
}

static void a_watched_stream_is_read_at_its_own_scale(void **state) {
    (void)state;
    ane_graph *graph = network(false);
    ane_session *session = fed_session(graph, ANE_BACKEND_SIM, NULL);
    assert_ok(ane_session_watch(session, "stream"));
    write_spike(session, BEYOND_FP16);
    const ane_pass_info *pass;
    assert_ok(ane_session_forward(session, &pass));
    assert_false(pass->overflowed);
    float stream[WIDTH];
    assert_ok(ane_session_read(session, "stream", stream, WIDTH));
    assert_near(stream[0], BEYOND_FP16, BEYOND_FP16 / 100.0);
    ane_session_free(session);
    ane_graph_free(graph);
}

// x W reaches 30,000 or more, and goes into a tanh, which no scale passes through.
static void a_large_value_outside_the_stream_runs_on_the_host(void **state) {
    (void)state;
    ane_graph *graph = network(false);
    float losses[2], weights[WIDTH * WIDTH];
    fill_uniform(weights, ANE_LENGTH(weights), 3, 8000);
    event_log log = {0};
    for (int on_sim = 0; on_sim < 2; on_sim++) {
        ane_session *session = fed_session(graph, on_sim ? ANE_BACKEND_SIM : ANE_BACKEND_CPU, &log);
        write_spike(session, 0);
        assert_ok(ane_session_write(session, "0.up.weight", weights, ANE_LENGTH(weights)));
        const ane_pass_info *pass;
        assert_ok(ane_session_forward(session, &pass));
        assert_false(pass->overflowed);
        losses[on_sim] = pass->loss;
        ane_session_free(session);
    }
    assert_near(losses[1], losses[0], 5e-3);
    assert_int_equal(log.counts[ANE_EVENT_FALLBACK], 1);
    ane_graph_free(graph);
}

// Returns the error of one gradient on the simulator, at a fixed loss scale. If `offset_weights`
// names a parameter, its elements are drawn around 0.05.
static double gradient_error(const ane_graph *graph, const char *name, float loss_scale,
                             const char *offset_weights) {
    tensor_list gradients[2] = {0};
    for (int on_sim = 0; on_sim < 2; on_sim++) {
        ane_config config = ane_config_default();
        config.backend = on_sim ? ANE_BACKEND_SIM : ANE_BACKEND_CPU;
        config.loss_scale = loss_scale;
        ane_session *session;
        assert_ok(ane_session_create(graph, &config, &session));
        const ane_tensor_info *tensor;
        for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
            bool offset = offset_weights && !strcmp(tensor->name, offset_weights);
            if (tensor->kind != ANE_TENSOR_INPUT && !offset) continue;
            float *values = calloc(tensor->count, sizeof *values);
            if (strcmp(tensor->name, "labels") != 0)
                fill_uniform(values, tensor->count, i, offset ? 0.01f : 1);
            for (size_t j = 0; offset && j < tensor->count; j++) values[j] += 0.05f;
            assert_ok(ane_session_write(session, tensor->name, values, tensor->count));
            free(values);
        }
        assert_ok(ane_session_backward(session, NULL));
        tensor_list all = read_gradients(session);
        size_t count = tensor_list_find(&all, name)->count;
        memcpy(tensor_list_add(&gradients[on_sim], name, count),
               tensor_list_find(&all, name)->values, count * sizeof(float));
        tensor_list_free(&all);
        ane_session_free(session);
    }
    double error = overall_error(&gradients[1], &gradients[0]);
    for (int i = 0; i < 2; i++) tensor_list_free(&gradients[i]);
    return error;
}

// Each probability times a weight is under 2^-16, but their sum cancels most of the label's row.
static void small_probabilities_of_many_classes_count(void **state) {
    (void)state;
    for (int classes = 2048; classes <= 32768; classes *= 16) {
        ane_graph *graph = new_graph(2);
        ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 4));
        x = ane_linear(graph, "head", ane_linear(graph, "body", x, 4, false), classes, false);
        ane_value *labels = ane_index_input(graph, "labels", ANE_SHAPE(ANE_BATCH), classes);
        ane_graph_set_loss(graph, ane_cross_entropy(graph, x, labels, 0));
        assert_between(gradient_error(graph, "body.weight", (float)classes / 2048, "head.weight"),
                       0, 0.1);
        ane_graph_free(graph);
    }
}

static void small_gradients_of_attention_scores_count(void **state) {
    (void)state;
    ane_graph *graph = new_graph(1);
    ane_shape shape = ANE_SHAPE(ANE_BATCH, 128, WIDTH);
    ane_value *x = ane_input(graph, "x", shape), *query = layer(graph, 0, "query", x);
    ane_value *y = ane_attend(graph, query, layer(graph, 0, "key", x), x, 1, false);
    ane_graph_set_loss(graph, ane_mse(graph, y, ane_input(graph, "target", shape)));
    assert_between(gradient_error(graph, "0.query.weight", 128, NULL), 0, 0.05);
    ane_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_stream_is_scaled_and_stays_on_the_device),
        cmocka_unit_test(a_stream_that_grows_later_costs_no_step),
        cmocka_unit_test(a_watched_stream_is_read_at_its_own_scale),
        cmocka_unit_test(a_large_value_outside_the_stream_runs_on_the_host),
        cmocka_unit_test(small_probabilities_of_many_classes_count),
        cmocka_unit_test(small_gradients_of_attention_scores_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
