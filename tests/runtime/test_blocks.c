// Steps of several programs: cuts at a model's blocks, and the surfaces that programs share.
#include "ane_train/compiler/compiler.h"
#include "ane_train/devices/rules.h"
#include "tests/runtime/spy.h"
#include "tests/support/tensors.h"
#include "tests/support/workloads.h"

enum { ROWS = 40, WIDTH = 64 };

static ane_value *layer(ane_graph *graph, int block, const char *suffix, ane_value *x, int width) {
    char name[32];
    snprintf(name, sizeof name, "%d.%s", block, suffix);
    return ane_linear(graph, name, x, width, false);
}

// Builds blocks of x + down(tanh(up(norm(x)))) / 4 by hand, so that nothing marks where they start.
// With `adapted`, the blocks are frozen and each has a small trained branch beside `up`.
static ane_graph *residual_network(int blocks, bool adapted) {
    ane_graph *graph = new_graph(ROWS);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, WIDTH));
    for (int i = 0; i < blocks; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d.norm", i);
        ane_value *normed = ane_rms_norm(graph, name, x), *h = layer(graph, i, "up", normed, WIDTH);
        if (adapted)
            h = ane_add(graph, h, layer(graph, i, "b", layer(graph, i, "a", normed, 4), WIDTH));
        h = layer(graph, i, "down", ane_tanh(graph, h), WIDTH);
        x = ane_add(graph, x, ane_mul(graph, h, ane_scalar(graph, 0.25f)));
        for (int j = 0; adapted && j < 3; j++) {
            snprintf(name, sizeof name, "%d.%s.weight", i, (char *[]){"norm", "up", "down"}[j]);
            ane_graph_freeze(graph, name);
        }
    }
    ane_value *target = ane_input(graph, "target", ANE_SHAPE(ANE_BATCH, WIDTH));
    ane_graph_set_loss(graph, ane_mse(graph, ane_rms_norm(graph, "norm", x), target));
    return graph;
}

static ane_session *fed_session(const ane_graph *graph, ane_config config) {
    config.loss_scale = 4096;
    config.threads = 1;
    ane_session *session;
    assert_ok(ane_session_create(graph, &config, &session));
    float values[ROWS * WIDTH];
    for (int i = 0; i < 2; i++) {
        fill_uniform(values, ANE_LENGTH(values), (uint64_t)i, 1);
        assert_ok(ane_session_write(session, i ? "x" : "target", values, ANE_LENGTH(values)));
    }
    return session;
}

static tensor_list gradients_of(ane_session *session) {
    const ane_pass_info *pass;
    assert_ok(ane_session_backward(session, &pass));
    assert_false(pass->overflowed);
    assert_null(ane_session_describe(session)->fallback);
    return read_gradients(session);
}

static void assert_follows_cpu(const ane_graph *graph, ane_session *session) {
    ane_session *cpu = fed_session(graph, config_on(ANE_BACKEND_CPU));
    tensor_list expected = gradients_of(cpu), actual = gradients_of(session);
    assert_tensors_close(&actual, &expected, 0.03, ane_session_describe(session)->rung);
    tensor_list_free(&expected);
    tensor_list_free(&actual);
    ane_session_free(cpu);
}

typedef struct {
    int programs, distinct;
    size_t host_bytes;
} counts;

static counts compile_step(ane_graph *graph, ane_weights weights) {
    ane_pass *pass;
    ane_compiler_result result;
    ane_pass_request request = {.training = true, .with_loss = true, .backward = true};
    assert_ok(ane_pass_build(graph, &request, &pass));
    assert_ok(ane_compiler_compile(pass, graph, 0, weights, &result));
    counts found = {result.program_count, result.distinct_programs, result.host_bytes};
    ane_compiler_result_free(&result);
    ane_pass_free(pass);
    ane_graph_free(graph);
    return found;
}

static ane_graph *language_model(const char *family, int layers) {
    char spec[96];
    snprintf(spec, sizeof spec, "%s:layers=%d:heads=12:width=768", family, layers);
    ane_graph *graph = new_graph(1);
    ane_value *tokens = ane_index_input(graph, "text", ANE_SHAPE(ANE_BATCH, 256), 32000);
    ane_value *labels = ane_index_input(graph, "labels", ANE_SHAPE(ANE_BATCH, 256), 32000);
    ane_value *logits = ane_layers(graph, spec, tokens, 32000);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, logits, labels, 0));
    return graph;
}

static void more_blocks_compile_no_more_programs(void **state) {
    (void)state;
    counts twelve = compile_step(language_model("gpt", 12), ANE_WEIGHTS_INPUTS);
    counts more = compile_step(language_model("gpt", 24), ANE_WEIGHTS_INPUTS);
    assert_between(twelve.distinct, 2, 12);
    assert_between(more.distinct, 2, twelve.distinct);
    assert_true(more.programs > twelve.programs);
}

static void a_value_that_only_programs_use_adds_no_host_bytes(void **state) {
    (void)state;
    counts few = compile_step(residual_network(24, false), ANE_WEIGHTS_INPUTS);
    counts many = compile_step(residual_network(48, false), ANE_WEIGHTS_INPUTS);
    assert_true(many.programs > few.programs);
    // Each added parameter goes in as fp16, and its gradient comes out.
    assert_int_equal(many.host_bytes - few.host_bytes, 24 * (2 * WIDTH * WIDTH + WIDTH) * 2 * 2);
}

static void a_run_compiles_and_moves_what_the_compiler_counts(void **state) {
    (void)state;
    counts planned = compile_step(residual_network(24, false), ANE_WEIGHTS_INPUTS);
    assert_true(planned.distinct < planned.programs);
    spy *device = spy_start(NULL);
    ane_graph *graph = residual_network(24, false);
    ane_session *session = fed_session(graph, config_on(ANE_BACKEND_SIM));
    assert_follows_cpu(graph, session);
    const ane_session_info *info = ane_session_describe(session);
    assert_int_equal(info->compiles, planned.distinct);
    assert_between(device->loads, planned.distinct, planned.distinct + 1);  // One may be a probe.
    assert_int_equal(info->evaluations, planned.programs);
    assert_int_equal(info->host_bytes_per_step, planned.host_bytes);
    ane_session_free(session);
    ane_graph_free(graph);
    spy_stop();
}

static void rungs_that_change_the_ports_give_the_same_gradients(void **state) {
    (void)state;
    ane_graph *graph = residual_network(12, false);
    int64_t host_bytes[3];
    for (int i = 0; i < 3; i++) {
        ane_config config = config_on(ANE_BACKEND_SIM);
        config.rung = (char *[]){"whole", "channel-ports", "host-copies"}[i];
        ane_session *session = fed_session(graph, config);
        assert_follows_cpu(graph, session);
        host_bytes[i] = ane_session_describe(session)->host_bytes_per_step;
        assert_contains(
            ane_session_program(session, 0)->text,
            i == 1 ? "(tensor<fp16, [1, 64, 1, 64]> i00" : "(tensor<fp16, [1, 1, 64, 64]> i00");
        ane_session_free(session);
    }
    assert_int_equal(host_bytes[1], host_bytes[0]);
    assert_true(host_bytes[2] > host_bytes[0]);
    ane_graph_free(graph);
}

static void frozen_blocks_stay_loaded_and_are_compiled_once(void **state) {
    (void)state;
    spy *device = spy_start(NULL);
    ane_graph *graph = residual_network(30, true);
    ane_config config = config_on(ANE_BACKEND_SIM);
    config.weights = ANE_WEIGHTS_MIXED;
    ane_session *session = fed_session(graph, config);
    assert_follows_cpu(graph, session);
    assert_ok(ane_session_forward(session, NULL));
    int loads = device->loads;
    assert_between(loads, 4, ANE_DEVICE_MAX_LOADED);
    ane_optimizer *optimizer;
    assert_ok(ane_optimizer_create(session, &config, &optimizer));
    for (int step = 0; step < 3; step++) {
        assert_ok(ane_optimizer_step(optimizer, NULL));
        assert_ok(ane_session_forward(session, NULL));
    }
    assert_int_equal(device->loads, loads);
    ane_optimizer_free(optimizer);
    ane_session_free(session);
    ane_graph_free(graph);
    spy_stop();
}

static void a_pass_with_too_many_programs_says_so_and_compiles_each_once(void **state) {
    (void)state;
    ane_graph *graph = residual_network(ANE_DEVICE_MAX_LOADED / 2 + 1, true);
    event_log log = {0};
    ane_config config = workload_config(MLP, ANE_WEIGHTS_MIXED, &log);
    config.rung = "one-product";
    ane_session *session = fed_session(graph, config);
    assert_ok(ane_session_forward(session, NULL));
    int compiles = log.counts[ANE_EVENT_COMPILE];
    assert_true(compiles > ANE_DEVICE_MAX_LOADED);
    assert_ok(ane_session_forward(session, NULL));
    assert_int_equal(log.counts[ANE_EVENT_COMPILE], compiles);
    assert_int_equal(log.counts[ANE_EVENT_FALLBACK], 1);
    ane_session_free(session);
    ane_graph_free(graph);
}

// The norms turn an infinite residual stream into zeros, and the host never reads the stream. Only
// if the overflow is noticed does the pass run again, with the stream on the host.
static void an_overflow_between_programs_is_noticed(void **state) {
    (void)state;
    ane_graph *graph = residual_network(24, false);
    float weights[WIDTH * WIDTH], losses[2];
    fill_uniform(weights, ANE_LENGTH(weights), 1, 1e9f);
    for (int on_sim = 0; on_sim < 2; on_sim++) {
        ane_session *session =
            fed_session(graph, config_on(on_sim ? ANE_BACKEND_SIM : ANE_BACKEND_CPU));
        assert_ok(ane_session_backward(session, NULL));
        assert_ok(ane_session_write(session, "3.down.weight", weights, ANE_LENGTH(weights)));
        const ane_pass_info *pass;
        assert_ok(ane_session_backward(session, &pass));
        assert_false(pass->overflowed);
        losses[on_sim] = pass->loss;
        ane_session_free(session);
    }
    assert_near(losses[1], losses[0], 0.01);
    ane_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_blocks_compile_no_more_programs),
        cmocka_unit_test(a_value_that_only_programs_use_adds_no_host_bytes),
        cmocka_unit_test(a_run_compiles_and_moves_what_the_compiler_counts),
        cmocka_unit_test(rungs_that_change_the_ports_give_the_same_gradients),
        cmocka_unit_test(frozen_blocks_stay_loaded_and_are_compiled_once),
        cmocka_unit_test(a_pass_with_too_many_programs_says_so_and_compiles_each_once),
        cmocka_unit_test(an_overflow_between_programs_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
