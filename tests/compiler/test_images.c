// Convolutions with constant weights run on the device as they are, with the ops around them.
#include "ane_train/base/random.h"
#include "ane_train/compiler/compiler.h"
#include "tests/compiler/compare.h"
#include "tests/support/workloads.h"

// Pools and pieces of the last axis have few reports, which is why a rung does without them.
static const char WARNINGS[] = "disputed-op last-axis";

// Gives each batch norm statistics, a gain and a bias that matter.
static void vary_batch_norms(ane_session *session) {
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
        if (tensor->kind != ANE_TENSOR_PARAMETER || tensor->shape.rank != 1) continue;
        float *values = calloc(tensor->count, sizeof *values);
        float middle = strstr(tensor->name, "_var")     ? 1.5f
                       : strstr(tensor->name, "weight") ? 0.75f
                                                        : 0;
        fill_uniform(values, tensor->count, i, 0.5f);
        for (size_t j = 0; j < tensor->count; j++) values[j] += middle;
        assert_ok(ane_session_write(session, tensor->name, values, tensor->count));
        free(values);
    }
}

static ane_session *fed_session(const ane_graph *graph, ane_backend backend, ane_weights weights,
                                const char *rung) {
    ane_config config = config_on(backend);
    config.weights = weights;
    config.rung = rung;
    ane_session *session;
    assert_ok(ane_session_create(graph, &config, &session));
    vary_batch_norms(session);
    feed_all(session, 1);
    return session;
}

static int count_in_programs(ane_session *session, const char *text) {
    int count = 0;
    const ane_program_info *program;
    for (size_t i = 0; (program = ane_session_program(session, i)); i++)
        for (const char *at = program->text; (at = strstr(at, text)); at++) count++;
    return count;
}

static bool uses_patches(ane_session *session) {
    const ane_program_info *program;
    for (size_t i = 0; (program = ane_session_program(session, i)); i++)
        if (strstr(program->ports, "\"patches\"")) return true;
    return false;
}

// Evaluates the graph with baked weights, fails unless "out" is the CPU's, and returns the session.
static ane_session *evaluate_like_cpu(const ane_graph *graph, const char *rung, double tolerance) {
    ane_session *sessions[2];
    float *outputs[2];
    size_t count = 0;
    for (int on_sim = 0; on_sim < 2; on_sim++) {
        ane_session *session = sessions[on_sim] =
            fed_session(graph, on_sim ? ANE_BACKEND_SIM : ANE_BACKEND_CPU, ANE_WEIGHTS_BAKED, rung);
        const ane_pass_info *pass;
        ane_session_set_training(session, false);
        assert_ok(ane_session_forward(session, &pass));
        assert_false(pass->overflowed);
        const char *fallback = ane_session_describe(session)->fallback;
        if (fallback) fail_msg("%s", fallback);
        count = tensor_named(session, "out")->count;
        outputs[on_sim] = calloc(count, sizeof(float));
        assert_ok(ane_session_read(session, "out", outputs[on_sim], count));
    }
    assert_close(outputs[1], outputs[0], count, tolerance);
    assert_checker_accepts(sessions[1], WARNINGS);
    free(outputs[0]);
    free(outputs[1]);
    ane_session_free(sessions[0]);
    return sessions[1];
}

// The bias leaves the gaps between images far from zero, and the first layer's outputs are mostly
// below zero, so a gap that entered the second layer's window would show.
static void every_window_slides_over_each_image_alone(void **state) {
    (void)state;
    enum { CONV, MAX_POOL, AVG_POOL, KINDS };
    static const char *const ops[KINDS] = {"= conv(", "= max_pool(", "= avg_pool("};
    for (int i = 0; i < KINDS * 5 * 2 * 3; i++) {
        int kind = i % KINDS, kernel = 1 + i / KINDS % 5, stride = 1 + i / 15 % 2, padding = i / 30;
        if (kind == CONV ? padding >= kernel : kernel > 3 || padding > kernel / 2) continue;
        for (int batch = 1; batch <= 3; batch += 2) {
            ane_graph *g = new_graph(batch);
            ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 2, 6 + i % 2, 9));
            x = ane_sub(g, ane_conv(g, "first", x, 3, 3, 1, 1, true), ane_scalar(g, 0.5f));
            x = kind == CONV       ? ane_conv(g, "second", x, 4, kernel, stride, padding, true)
                : kind == MAX_POOL ? ane_max_pool_padded(g, x, kernel, stride, padding)
                                   : ane_avg_pool_padded(g, x, kernel, stride, padding);
            ane_output(g, "out", x);
            ane_session *session = evaluate_like_cpu(g, NULL, 3e-3);
            assert_int_equal(count_programs(session), 1);
            assert_int_equal(count_in_programs(session, ops[kind]), kind == CONV ? 2 : 1);
            assert_false(uses_patches(session));
            ane_session_free(session);
            ane_graph_free(g);
        }
    }
}

static void windows_without_a_report_take_patches(void **state) {
    (void)state;
    const struct {
        int batch, kernel, stride, padding;
    } cases[] = {{2, 14, 1, 0}, {2, 3, 3, 1}, {2, 1, 1, 1}, {1100, 3, 2, 1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ane_graph *g = new_graph(cases[i].batch);
        ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 1, 14, 14));
        ane_output(
            g, "out",
            ane_conv(g, "0", x, 2, cases[i].kernel, cases[i].stride, cases[i].padding, true));
        ane_session *session = evaluate_like_cpu(g, NULL, 3e-3);
        assert_true(uses_patches(session));
        ane_session_free(session);
        ane_graph_free(g);
    }
}

typedef struct {
    ane_graph *graph;
    uint64_t seed, draws;
    char name[32];
} chooser;

static int pick(chooser *c, int count) {
    return (int)(ane_random(c->seed, c->draws++) % (uint64_t)count);
}

static const char *next_name(chooser *c) {
    snprintf(c->name, sizeof c->name, "backbone.%d", (int)c->draws++);
    return c->name;
}

static ane_value *some_layer(chooser *c, ane_value *x) {
    ane_graph *g = c->graph;
    ane_shape shape = ane_value_shape(x);
    int channels = shape.dims[1], kernel = 1 + pick(c, 3), stride = 1 + pick(c, 2);
    int padding =
        kernel > shape.dims[2] || kernel > shape.dims[3] ? kernel / 2 : pick(c, kernel / 2 + 1);
    int filters = 1 + pick(c, 5);
    switch (pick(c, 12)) {
        case 0: return ane_avg_pool_padded(g, x, kernel, stride, padding);
        case 1: return ane_batch_norm(g, next_name(c), x);
        case 2: return ane_add(g, x, ane_conv(g, next_name(c), x, channels, 3, 1, 1, true));
        case 3: return ane_concat(g, x, ane_conv(g, next_name(c), x, filters, 3, 1, 1, true), 1);
        case 4: return ane_slice(g, x, 1, channels / 2, channels - channels / 2);
        case 5: return ane_tanh(g, x);
        case 6: return ane_div(g, x, ane_add(g, ane_exp(g, x), ane_scalar(g, 1)));
        case 7: return ane_mul(g, x, ane_sigmoid(g, ane_global_avg_pool(g, x)));
        case 8: return ane_upsample(g, x, 2);
        case 9: return ane_max_pool_padded(g, x, kernel, stride, padding);
        default: return ane_conv(g, next_name(c), x, filters, kernel, stride, padding, true);
    }
}

// Builds a frozen convolution, more frozen layers, and a trained linear layer.
static ane_graph *random_backbone(uint64_t seed) {
    chooser c = {.graph = new_graph(1 + (int)(seed % 3)), .seed = seed};
    ane_graph *g = c.graph;
    int height = 1 + pick(&c, 9), width = 1 + pick(&c, 9);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 2, height, width));
    x = ane_conv(g, next_name(&c), ane_sub(g, x, ane_scalar(g, 0.25f)), 3, 3, 1, 1, true);
    for (int i = 0; i < 5; i++) x = some_layer(&c, x);
    int ending = pick(&c, 3);
    if (ending) x = (ending == 1 ? ane_global_avg_pool : ane_global_max_pool)(g, x);
    x = ane_output(g, "out", ane_linear(g, "head", ane_flatten(g, x), 3, true));
    ane_graph_set_loss(g, ane_mse(g, x, ane_input(g, "y", ane_value_shape(x))));
    ane_graph_freeze(g, "backbone");
    assert_ok(ane_graph_status(g));
    return g;
}

static void random_backbones_give_the_results_of_the_cpu(void **state) {
    (void)state;
    static const char *const rungs[] = {"packed", "channel-ports", "host-copies", "dialect-1.0"};
    for (int seed = 0; seed < (is_thorough_run() ? 3000 : 60); seed++) {
        ane_graph *graph = random_backbone((uint64_t)seed);
        ane_session *session =
            evaluate_like_cpu(graph, seed % 2 ? rungs[seed / 2 % 4] : NULL, 2e-2);
        assert_false(uses_patches(session));
        ane_session_free(session);
        // Rounding and the functions' tables put one gradient in a thousand over 2% off.
        compare_with_cpu(graph, (comparison){.weights = ANE_WEIGHTS_MIXED,
                                             .loss_scale = 256,
                                             .tolerance = 0.05,
                                             .warnings = WARNINGS});
        ane_graph_free(graph);
    }
}

// The gradient passes through a frozen convolution to a trained one, and to trained pixels.
static void gradients_pass_through_constant_convolutions(void **state) {
    (void)state;
    ane_graph *g = new_graph(3);
    ane_value *x = ane_parameter(g, "offsets", ANE_SHAPE(2, 6, 5), ANE_INIT_UNIFORM, 1);
    x = ane_add(g, ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 2, 6, 5)), x);
    x = ane_tanh(g, ane_conv(g, "frozen.0", x, 3, 3, 1, 1, true));
    x = ane_tanh(g, ane_conv(g, "trained", x, 3, 3, 1, 1, true));
    x = ane_batch_norm(g, "norm", ane_conv(g, "frozen.1", x, 4, 3, 2, 1, false));
    ane_graph_set_loss(g, ane_mse(g, ane_tanh(g, x), ane_input(g, "y", ane_value_shape(x))));
    ane_graph_freeze(g, "frozen");
    compare_with_cpu(g, (comparison){.weights = ANE_WEIGHTS_MIXED, .warnings = WARNINGS});
    compare_with_cpu(g, (comparison){.weights = ANE_WEIGHTS_BAKED, .warnings = WARNINGS});
    ane_graph_free(g);
}

static void trained_pointwise_convolutions_need_no_patches(void **state) {
    (void)state;
    ane_graph *g = new_graph(3);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 2, 6, 5));
    x = ane_conv(g, "1", ane_tanh(g, ane_conv(g, "0", x, 7, 1, 1, 0, true)), 4, 1, 1, 0, true);
    ane_graph_set_loss(g, ane_mse(g, x, ane_input(g, "y", ane_value_shape(x))));
    assert_int_equal(compare_with_cpu(g, (comparison){0}).programs, 1);
    compare_with_cpu(g, (comparison){.weights = ANE_WEIGHTS_BAKED});
    compare_with_cpu(g, (comparison){.rung = "packed,products-only"});
    ane_graph_free(g);
}

// Builds a ResNet whose head alone is trained. Its pooled features are "out".
static ane_graph *frozen_resnet(const char *spec, int batch, int side) {
    ane_graph *g = new_graph(batch);
    ane_value *logits =
        ane_layers(g, spec, ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 3, side, side)), 3);
    ane_output(g, "out", ane_graph_find(g, "global_pool"));
    ane_value *labels = ane_index_input(g, "labels", ANE_SHAPE(ANE_BATCH), 3);
    ane_graph_set_loss(g, ane_cross_entropy(g, logits, labels, 0));
    static const char *const backbone[] = {"conv1", "bn1", "layer1", "layer2", "layer3", "layer4"};
    for (size_t i = 0; i < sizeof backbone / sizeof *backbone; i++)
        ane_graph_freeze(g, backbone[i]);
    assert_ok(ane_graph_status(g));
    return g;
}

static const char SMALL_RESNET[] = "resnet:1,1,1,1,width=4";
enum { SMALL_RESNET_CONVS = 1 + 4 * 2 + 3 };

static void a_frozen_batch_norm_leaves_only_a_bias(void **state) {
    (void)state;
    ane_graph *graph = frozen_resnet(SMALL_RESNET, 1, 64);
    ane_session *session = evaluate_like_cpu(graph, NULL, 1e-2);
    assert_int_equal(count_programs(session), 1);
    // The head is a conv and a bias too, and each block adds its shortcut.
    assert_int_equal(count_in_programs(session, "= conv("), SMALL_RESNET_CONVS + 1);
    assert_int_equal(count_in_programs(session, "= add("), SMALL_RESNET_CONVS + 1 + 4);
    // The blob has each weight and bias, but for the head's bias, which is as large as its result.
    assert_int_equal(count_in_programs(session, "BLOBFILE"), 2 * SMALL_RESNET_CONVS + 1);
    ane_session_free(session);
    ane_graph_free(graph);
}

static void lower_rungs_use_patches_and_host_pools(void **state) {
    (void)state;
    ane_graph *graph = frozen_resnet(SMALL_RESNET, 2, 32);
    for (int i = 0; i < 3; i++) {
        ane_session *session = evaluate_like_cpu(
            graph, (const char *[]){"patches", "basic-ops", "one-product"}[i], 1e-2);
        assert_true(uses_patches(session));
        assert_int_equal(count_in_programs(session, "custom"), 0);
        assert_int_equal(count_in_programs(session, "_pool("), 0);
        ane_session_free(session);
    }
    ane_graph_free(graph);
}

static void a_frozen_backbone_is_baked_once_and_again_when_it_is_written(void **state) {
    (void)state;
    ane_graph *graph = frozen_resnet(SMALL_RESNET, 2, 32);
    ane_session *session = fed_session(graph, ANE_BACKEND_SIM, ANE_WEIGHTS_MIXED, NULL);
    const float first[3] = {1, 0, 0}, mean[4] = {9, 9, 9, 9};
    const ane_pass_info *pass;
    assert_ok(ane_session_backward(session, NULL));
    int64_t compiles = ane_session_describe(session)->compiles;
    assert_ok(ane_session_write(session, "fc.bias", first, 3));
    assert_ok(ane_session_backward(session, &pass));
    float loss = pass->loss;
    assert_int_equal(ane_session_describe(session)->compiles, compiles);
    assert_ok(ane_session_write(session, "layer1.0.bn1.running_mean", mean, 4));
    assert_ok(ane_session_backward(session, &pass));
    assert_true(pass->loss != loss);
    ane_session_free(session);
    ane_graph_free(graph);
}

// This only compiles, so it can use the real sizes.
static void the_host_touches_nothing_between_an_image_and_its_features(void **state) {
    (void)state;
    enum { BATCH = 64, SIDE = 224 };
    for (int i = 0; i < 2; i++) {
        ane_graph *graph = frozen_resnet(i ? "resnet50" : "resnet18", BATCH, SIDE);
        ane_pass_request request = {.training = true, .with_loss = true, .backward = true};
        ane_pass *pass;
        ane_compiler_result result;
        assert_ok(ane_pass_build(graph, &request, &pass));
        assert_ok(ane_compiler_compile(pass, graph, 0, ANE_WEIGHTS_MIXED, &result));
        // Beside the images, the host moves only the features, and the head's few small tensors.
        size_t images = (size_t)BATCH * 3 * SIDE * SIDE,
               features = (size_t)BATCH * (i ? 2048 : 512);
        assert_between(result.host_bytes, 2 * (images + features), 2 * (images + features * 1.25));
        assert_between(result.program_count, 1, i ? 4 : 1);
        ane_compiler_result_free(&result);
        ane_pass_free(pass);
        ane_graph_free(graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_window_slides_over_each_image_alone),
        cmocka_unit_test(windows_without_a_report_take_patches),
        cmocka_unit_test(random_backbones_give_the_results_of_the_cpu),
        cmocka_unit_test(gradients_pass_through_constant_convolutions),
        cmocka_unit_test(trained_pointwise_convolutions_need_no_patches),
        cmocka_unit_test(a_frozen_batch_norm_leaves_only_a_bias),
        cmocka_unit_test(lower_rungs_use_patches_and_host_pools),
        cmocka_unit_test(a_frozen_backbone_is_baked_once_and_again_when_it_is_written),
        cmocka_unit_test(the_host_touches_nothing_between_an_image_and_its_features),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
