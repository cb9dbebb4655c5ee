// The programs that the compiler emits: their results on every rung, their text, and where their
// tensors lie on the surfaces.
#include "ane_train/base/fp16.h"
#include "tests/compiler/compare.h"
#include "tests/support/workloads.h"

static const char *const RUNGS[] = {"whole",
                                    "dialect-1.0",
                                    "basic-ops",
                                    "packed",
                                    "host-softmax",
                                    "one-product",
                                    "products-only",
                                    "unbaked",
                                    "packed,one-product",
                                    "packed,products-only"};
enum { RUNG_COUNT = sizeof RUNGS / sizeof *RUNGS };

static ane_graph *classifier(int batch, ane_shape sample, const char *spec) {
    ane_graph *graph = new_graph(batch);
    bool text = strncmp(spec, "gpt", 3) == 0;
    ane_value *x =
        text ? ane_index_input(graph, "tokens.in", sample, 3) : ane_input(graph, "x", sample);
    ane_value *logits = ane_output(graph, "logits", ane_layers(graph, spec, x, 3));
    ane_value *labels = ane_index_input(graph, "labels", text ? sample : ANE_SHAPE(ANE_BATCH), 3);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, logits, labels, 0));
    assert_ok(ane_graph_status(graph));
    return graph;
}

static void every_rung_gives_the_gradients_of_the_cpu(void **state) {
    (void)state;
    const struct {
        ane_shape sample;
        const char *spec;
        int programs;          // On the rung "whole", with weights as inputs.
        const char *warnings;  // The checker gives none of these on the rung basic-ops.
    } models[] = {
        {ANE_SHAPE(ANE_BATCH, 33), "linear:100,silu,linear:31,sigmoid,linear:3", 1, NULL},
        {ANE_SHAPE(ANE_BATCH, 20), "linear:40,batchnorm,tanh,dropout,linear:50,layernorm,linear:3",
         1, NULL},
        {ANE_SHAPE(ANE_BATCH, 2, 9, 7),
         "conv:5,batchnorm,gelu,avgpool,conv:6,tanh,flatten,linear:3", 3, "last-axis"},
        {ANE_SHAPE(ANE_BATCH, 32), "gpt:layers=2:heads=2:width=64:bias=true", 2, NULL},
        {ANE_SHAPE(ANE_BATCH, 7), "gpt:layers=1:heads=3:width=18", 1, NULL},
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        ane_graph *graph = classifier(6, models[i].sample, models[i].spec);
        const char *warnings = models[i].warnings;
        assert_int_equal(compare_with_cpu(graph, (comparison){.warnings = warnings}).programs,
                         models[i].programs);
        for (int j = 1; j < 2 * RUNG_COUNT; j++)
            compare_with_cpu(
                graph,
                (comparison){.rung = RUNGS[j / 2],
                             .weights = j % 2,
                             .warnings = strcmp(RUNGS[j / 2], "basic-ops") ? warnings : NULL});
        ane_graph_free(graph);
    }
}

static void long_axes_are_split(void **state) {
    (void)state;
    const struct {
        int batch;
        ane_shape sample;
        const char *spec;
    } models[] = {
        {2, ANE_SHAPE(ANE_BATCH, 16400), "linear:3"},
        {16400, ANE_SHAPE(ANE_BATCH, 2), "linear:3"},
        {2, ANE_SHAPE(ANE_BATCH, 2), "linear:16400,linear:3"},
        {2, ANE_SHAPE(ANE_BATCH, 1, 130, 130), "conv:2,avgpool:13,flatten,linear:3"},
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        ane_graph *graph = classifier(models[i].batch, models[i].sample, models[i].spec);
        compare_with_cpu(graph, (comparison){0});
        compare_with_cpu(graph, (comparison){.weights = ANE_WEIGHTS_BAKED});
        ane_graph_free(graph);
    }
}

static partitioning partitioning_of_gpt(const char *spec) {
    ane_graph *graph = classifier(1, ANE_SHAPE(ANE_BATCH, 32), spec);
    partitioning result = compare_with_cpu(graph, (comparison){0});
    ane_graph_free(graph);
    return result;
}

// One layer fits in one program, so only its size can be what cuts twelve.
static void a_deep_model_is_cut_before_it_has_too_many_ports(void **state) {
    (void)state;
    enum { MOST_PORTS = 100 };  // Others have run programs with about this many on hardware.
    assert_int_equal(partitioning_of_gpt("gpt:layers=1:heads=2:width=64:bias=true").programs, 1);
    partitioning deep = partitioning_of_gpt("gpt:layers=12:heads=2:width=64:bias=true");
    assert_between(deep.most_inputs, 1, MOST_PORTS);
    assert_between(deep.most_outputs, 1, MOST_PORTS);
    assert_between(deep.programs, 2, 2 * 12 + 1);
}

static void a_packed_input_may_have_more_rows_than_an_axis(void **state) {
    (void)state;
    ane_graph *graph =
        classifier(300, ANE_SHAPE(ANE_BATCH, 1, 4, 4), "conv:2,tanh,flatten,linear:3");
    compare_with_cpu(graph, (comparison){.rung = "packed,basic-ops"});
    ane_graph_free(graph);
}

static void norms_take_values_whose_squares_overflow(void **state) {
    (void)state;
    ane_graph *graph = classifier(5, ANE_SHAPE(ANE_BATCH, 200), "layernorm,linear:3");
    compare_with_cpu(graph, (comparison){.input_bound = 2000});
    compare_with_cpu(graph, (comparison){.input_bound = 0.01f});
    ane_graph_free(graph);
}

static void large_logits_give_the_loss_and_gradient_of_fp32(void **state) {
    (void)state;
    enum { CLASSES = 32 };
    ane_graph *graph = new_graph(2);
    ane_value *logits = ane_parameter(graph, "z", ANE_SHAPE(2, CLASSES), ANE_INIT_CONSTANT, 0);
    ane_value *labels = ane_index_input(graph, "labels", ANE_SHAPE(2), CLASSES);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, logits, labels, 0));
    ane_session *session = new_session(graph, ANE_BACKEND_SIM);
    float z[2][CLASSES] = {{12}, {1000, -1000}}, gradient[2][CLASSES];
    const float expected[2][CLASSES] = {{0.5f, -0.5f}, {0.5f, -0.5f}};
    const ane_pass_info *pass;
    assert_ok(ane_session_write(session, "z", z[0], sizeof z / sizeof(float)));
    assert_ok(ane_session_write_indices(session, "labels", (int32_t[]){1, 1}, 2));
    assert_ok(ane_session_backward(session, &pass));
    assert_false(pass->overflowed);
    assert_contains(ane_session_program(session, 0)->text, "softmax");
    assert_near(pass->loss, (12.0002 + 2000) / 2, 1e-3);
    assert_ok(ane_session_read_gradient(session, "z", gradient[0], sizeof z / sizeof(float)));
    assert_close(gradient[0], expected[0], sizeof z / sizeof(float), 1e-3);
    ane_session_free(session);
    ane_graph_free(graph);
}

// The device would turn this infinity into zeros, and every output would look fine.
static void an_input_beyond_fp16_is_an_overflow(void **state) {
    (void)state;
    ane_graph *graph = new_graph(2);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 3));
    ane_output(graph, "out", ane_tanh(graph, ane_linear(graph, "0", x, 2, false)));
    ane_session *session = new_session(graph, ANE_BACKEND_SIM);
    const ane_pass_info *pass;
    for (int i = 0; i < 4; i++) {
        if (i != 2)
            assert_ok(ane_session_write(session, "x", (float[]){1, 2, i == 1 ? 1e5f : 3}, 3));
        assert_ok(ane_session_forward(session, &pass));
        assert_int_equal(pass->overflowed, i == 1 || i == 2);
    }
    ane_session_free(session);
    ane_graph_free(graph);
}

static void scalars_are_exact_hex_floats(void **state) {
    (void)state;
    const struct {
        float value;
        const char *text;
    } cases[] = {{0, "(0x0p+0)"},
                 {-2, "(-0x1p+1)"},
                 {0.1f, "(0x1.998p-4)"},
                 {1.5f, "(0x1.8p+0)"},
                 {1.0009765625f, "(0x1.004p+0)"},
                 {0x1p-14f, "(0x1p-14)"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ane_graph *graph = new_graph(1);
        ane_value *x = ane_input(graph, "x", ANE_SHAPE(3));
        ane_output(graph, "out", ane_add(graph, x, ane_scalar(graph, cases[i].value)));
        ane_session *session = new_session(graph, ANE_BACKEND_SIM);
        feed_all(session, 1);
        assert_ok(ane_session_forward(session, NULL));
        assert_contains(ane_session_program(session, 0)->text, cases[i].text);
        ane_session_free(session);
        ane_graph_free(graph);
    }
}

static void assert_lies_on_its_surface(ane_session *session, const char *name) {
    const ane_tensor_info *tensor = tensor_named(session, name);
    float *values = calloc(tensor->count, sizeof *values);
    const ane_surface_info *surface;
    assert_ok(ane_session_read(session, name, values, tensor->count));
    assert_ok(ane_session_surface(session, name, &surface));
    assert_int_equal(surface->rows * surface->columns, tensor->count);
    for (size_t i = 0; i < tensor->count; i++) {
        size_t at = surface->offset + i / surface->columns * surface->row_stride +
                    i % surface->columns * surface->column_stride;
        assert_true(at < surface->bytes);
        assert_int_equal(((ane_half *)surface->base)[at / 2], ane_float_to_half(values[i]));
    }
    free(values);
}

static void tensors_can_be_found_on_their_surfaces(void **state) {
    (void)state;
    ane_graph *graph = classifier(5, ANE_SHAPE(ANE_BATCH, 70), "linear:3");
    for (int i = 0; i < 3; i++) {
        ane_config config = workload_config(MLP, i == 2, NULL);
        config.rung = (const char *[]){"whole", "packed", "products-only"}[i];
        config.quirks = "wide-rows";
        ane_session *session;
        const ane_surface_info *surface;
        assert_ok(ane_session_create(graph, &config, &session));
        feed_all(session, 1);
        assert_ok(ane_session_forward(session, NULL));
        assert_lies_on_its_surface(session, "x");
        if (i < 2) assert_lies_on_its_surface(session, "logits");
        if (i < 2) assert_lies_on_its_surface(session, "0.weight");
        assert_fails(ane_session_surface(session, "labels", &surface), ANE_E_ARGUMENT, "no port");
        ane_session_free(session);
    }
    ane_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rung_gives_the_gradients_of_the_cpu),
        cmocka_unit_test(long_axes_are_split),
        cmocka_unit_test(a_deep_model_is_cut_before_it_has_too_many_ports),
        cmocka_unit_test(a_packed_input_may_have_more_rows_than_an_axis),
        cmocka_unit_test(norms_take_values_whose_squares_overflow),
        cmocka_unit_test(large_logits_give_the_loss_and_gradient_of_fp32),
        cmocka_unit_test(an_input_beyond_fp16_is_an_overflow),
        cmocka_unit_test(scalars_are_exact_hex_floats),
        cmocka_unit_test(tensors_can_be_found_on_their_surfaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
