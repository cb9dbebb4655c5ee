// The self-check raises no alarm on a correct device, catches one that is 10% wrong, and says when
// it cannot tell. With ANE_TRAIN_THOROUGH set, there are a thousand graphs of each kind.
#include "ane_train/base/memory.h"
#include "ane_train/base/random.h"
#include "ane_train/graph/graph.h"
#include "tests/graph/random_graph.h"
#include "tests/runtime/spy.h"

static void count_unverified(void *context, ane_event event, const char *message) {
    *(int *)context +=
        event == ANE_EVENT_FALLBACK && strstr(message, "could not verify") == message;
}

static ane_config counting_config(ane_weights weights, int *unverified) {
    ane_config config = config_on(ANE_BACKEND_SIM);
    config.weights = weights;
    config.threads = 1;
    config.on_event = count_unverified;
    config.context = unverified;
    return config;
}

// Runs a backward pass on inputs of zero. The self-check draws its own.
static void run_backward(ane_session *session) {
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
        if (tensor->kind != ANE_TENSOR_INPUT) continue;
        float *zeros = calloc(tensor->count, sizeof *zeros);
        assert_ok(ane_session_write(session, tensor->name, zeros, tensor->count));
        free(zeros);
    }
    assert_ok(ane_session_backward(session, NULL));
}

static ane_graph *wide_graph(uint64_t seed) {
    static const int batches[] = {2, 1, 2, 7, 33};
    return make_random_graph(seed, batches[seed % ANE_LENGTH(batches)]).graph;
}

// Makes layers of 1 to 4 units, each followed by a norm or an activation, for 2 or 3 rows.
static ane_graph *narrow_graph(uint64_t seed) {
    ane_graph *graph = new_graph(seed % 3 ? 2 : 3);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 1 + (int)(seed % 7)));
    for (uint64_t layer = 0; layer <= seed / 3 % 4; layer++) {
        char name[16];
        uint64_t draw = ane_random(seed, layer);
        snprintf(name, sizeof name, "linear%d", (int)layer);
        x = ane_linear(graph, name, x, 1 + (int)(draw % 4), draw / 4 % 2);
        snprintf(name, sizeof name, "norm%d", (int)layer);
        switch (draw / 8 % 8) {
            case 0:
            case 1: x = ane_layer_norm(graph, name, x, true); break;
            case 2: x = ane_rms_norm(graph, name, x); break;
            case 3: x = ane_batch_norm(graph, name, x); break;
            case 4: x = ane_softmax(graph, x); break;
            case 5: x = ane_relu(graph, x); break;
            case 6: x = ane_gelu(graph, x); break;
            default: x = ane_sigmoid(graph, x);
        }
    }
    ane_value *labels = ane_index_input(graph, "y", ANE_SHAPE(ANE_BATCH), 2);
    x = ane_linear(graph, "last", x, 2, true);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, x, labels, 0));
    assert_ok(ane_graph_status(graph));
    return graph;
}

// Returns the percentage of the graphs that had a program which could not be verified.
static int keep_top_rung(ane_graph *(*make)(uint64_t seed), int usual_count) {
    int count = is_thorough_run() ? 1000 : usual_count, sunk = 0, with_unverified = 0;
    for (int seed = 0; seed < count; seed++) {
        int unverified = 0;
        ane_config config =
            counting_config(seed % 7 < 2 ? ANE_WEIGHTS_BAKED : ANE_WEIGHTS_INPUTS, &unverified);
        ane_graph *graph = make((uint64_t)seed);
        ane_session *session;
        assert_ok(ane_session_create(graph, &config, &session));
        run_backward(session);
        const char *fallback = ane_session_describe(session)->fallback;
        if (fallback) print_error("graph %d: %s\n", seed, fallback);
        sunk += fallback != NULL;
        with_unverified += unverified > 0;
        ane_session_free(session);
        ane_graph_free(graph);
    }
    print_message("%d of %d graphs had a program that could not be verified\n", with_unverified,
                  count);
    assert_int_equal(sunk, 0);
    return 100 * with_unverified / count;
}

static void random_graphs_stay_on_the_top_rung(void **state) {
    (void)state;
    assert_between(keep_top_rung(wide_graph, 60), 0, 5);
}

static void narrow_graphs_stay_on_the_top_rung(void **state) {
    (void)state;
    assert_between(keep_top_rung(narrow_graph, 100), 0, 25);
}

// Makes a session of three linear layers, whose weights are from -bound to bound.
static ane_session *three_layers(const ane_config *config, float bound, ane_graph **graph) {
    enum { WIDTH = 64 };
    *graph = new_graph(32);
    ane_value *x = ane_input(*graph, "x", ANE_SHAPE(ANE_BATCH, WIDTH));
    const char *names[] = {"a", "b", "c"}, *weights[] = {"a.weight", "b.weight", "c.weight"};
    for (int i = 0; i < 3; i++) x = ane_linear(*graph, names[i], x, WIDTH, false);
    ane_value *y = ane_input(*graph, "y", ANE_SHAPE(ANE_BATCH, WIDTH));
    ane_graph_set_loss(*graph, ane_mse(*graph, x, y));
    ane_session *session;
    assert_ok(ane_session_create(*graph, config, &session));
    for (int i = 0; i < 3; i++) {
        float values[WIDTH * WIDTH];
        fill_uniform(values, ANE_LENGTH(values), (uint64_t)i, bound);
        assert_ok(ane_session_write(session, weights[i], values, ANE_LENGTH(values)));
    }
    return session;
}

// The spy leaves the probe alone, so only the program's own check can see the fault. With the
// larger weights, test inputs of the usual size overflow.
static void a_tenth_is_caught_under_large_baked_weights(void **state) {
    (void)state;
    const float bounds[] = {0.2f, 3, 12};
    for (size_t i = 0; i < 2 * ANE_LENGTH(bounds); i++) {
        bool faulty = i % 2;
        spy *device = spy_start(NULL);
        device->scales_last_output = device->spares_programs_without_blob = faulty;
        int unverified = 0;
        ane_config config = counting_config(ANE_WEIGHTS_BAKED, &unverified);
        ane_graph *graph;
        ane_session *session = three_layers(&config, bounds[i / 2], &graph);
        run_backward(session);
        const char *fallback = ane_session_describe(session)->fallback;
        if (faulty)
            assert_contains(fallback, "wrong values");
        else
            assert_null(fallback);
        assert_int_equal(unverified, 0);
        ane_session_free(session);
        ane_graph_free(graph);
        spy_stop();
    }
}

static void a_program_that_always_overflows_is_reported_once(void **state) {
    (void)state;
    int unverified = 0;
    ane_config config = counting_config(ANE_WEIGHTS_BAKED, &unverified);
    ane_graph *graph;
    ane_session *session = three_layers(&config, 3000, &graph);
    for (int i = 0; i < 2; i++) run_backward(session);
    assert_null(ane_session_describe(session)->fallback);
    assert_int_equal(unverified, 1);
    ane_session_free(session);
    ane_graph_free(graph);
}

// Each trial costs a pass on the CPU, which a large model can afford twice but not eight times.
static void usual_models_need_at_most_one_more_trial(void **state) {
    (void)state;
    for (int i = 0; i < 2 * WORKLOADS; i++) {
        ane_data *data = workload_data(i / 2);
        ane_config config = workload_config(i / 2, i % 2, NULL);
        config.loss_scale = 256;  // A search for the scale would evaluate the programs too.
        ane_trainer *trainer = new_trainer(data, &config);
        take_steps(trainer, 1);
        int64_t programs = info_of(trainer)->programs_per_step;
        assert_between(info_of(trainer)->other_evaluations, programs, programs + 1);
        ane_trainer_free(trainer);
        ane_data_free(data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tenth_is_caught_under_large_baked_weights),
        cmocka_unit_test(a_program_that_always_overflows_is_reported_once),
        cmocka_unit_test(usual_models_need_at_most_one_more_trial),
        cmocka_unit_test(narrow_graphs_stay_on_the_top_rung),
        cmocka_unit_test(random_graphs_stay_on_the_top_rung),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
