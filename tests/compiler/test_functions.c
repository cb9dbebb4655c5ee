// Functions such as exp and log run on the device where that saves a program and loses no range.
#include "tests/compiler/compare.h"

enum { BATCH = 6, WIDTH = 20 };

typedef ane_value *function(ane_graph *g, ane_value *x);

static ane_value *positive(ane_graph *g, ane_value *x) {
    return ane_add(g, ane_mul(g, x, x), ane_scalar(g, 0.25f));
}

static ane_value *logarithm(ane_graph *g, ane_value *x) {
    return ane_log(g, positive(g, x));
}

static ane_value *root(ane_graph *g, ane_value *x) {
    return ane_sqrt(g, positive(g, x));
}

static ane_value *shares(ane_graph *g, ane_value *x) {
    return ane_div(g, x, ane_sum_axis(g, positive(g, x), 1));
}

static ane_value *reciprocal(ane_graph *g, ane_value *x) {
    return ane_div(g, ane_scalar(g, 1), positive(g, x));
}

static ane_value *clamped(ane_graph *g, ane_value *x) {
    return ane_clamp(g, x, -0.25f, 0.5f);
}

static ane_value *chosen(ane_graph *g, ane_value *x) {
    return ane_where(g, ane_greater(g, x, ane_scalar(g, 0.25f)), x, ane_neg(g, x));
}

// Every element is under 0, so padding that counted would be the maximum.
static ane_value *largest(ane_graph *g, ane_value *x) {
    return ane_mul(g, x, ane_max_axis(g, ane_neg(g, ane_abs(g, x)), 1));
}

// Most of these probabilities are too small for fp16.
static ane_value *log_of_sharp_softmax(ane_graph *g, ane_value *x) {
    ane_value *logs = ane_log(g, ane_softmax(g, ane_mul(g, x, ane_scalar(g, 32))));
    return ane_mul(g, logs, ane_scalar(g, 1.0f / 32));
}

// softplus is about 0.0003 here, which 1 + exp(x) would lose in fp16.
static ane_value *small_softplus(ane_graph *g, ane_value *x) {
    ane_value *small =
        ane_softplus(g, ane_sub(g, ane_mul(g, x, ane_scalar(g, 0.25f)), ane_scalar(g, 8)));
    return ane_add(g, x, ane_mul(g, small, ane_scalar(g, 1024)));
}

static ane_value *first_layer(ane_graph *g) {
    return ane_linear(g, "in", ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 9)), WIDTH, true);
}

static ane_graph *between_layers(function *f) {
    ane_graph *g = new_graph(BATCH);
    ane_value *y = ane_linear(g, "out", f(g, first_layer(g)), 3, true);
    ane_graph_set_loss(g, ane_mse(g, y, ane_input(g, "y", ane_value_shape(y))));
    assert_ok(ane_graph_status(g));
    return g;
}

static bool some_program_has(const ane_graph *graph, const char *rung, const char *op) {
    ane_config config = config_on(ANE_BACKEND_SIM);
    config.rung = rung;
    ane_session *session;
    assert_ok(ane_session_create(graph, &config, &session));
    feed_all(session, 1);
    assert_ok(ane_session_backward(session, NULL));
    bool found = false;
    const ane_program_info *program;
    for (size_t i = 0; (program = ane_session_program(session, i)); i++)
        found |= strstr(program->text, op) != NULL;
    ane_session_free(session);
    return found;
}

static void each_function_joins_the_program_unless_the_rung_forbids(void **state) {
    (void)state;
    const struct {
        function *f;
        const char *op;
    } cases[] = {{ane_exp, "= exp("},
                 {logarithm, "= log("},
                 {root, "= real_div("},
                 {ane_abs, "= abs("},
                 {shares, "= real_div("},
                 {reciprocal, "= real_div("},
                 {clamped, "= maximum("},
                 {chosen, "= sign("},
                 {largest, "= reduce_max("},
                 {ane_log_softmax, "= reduce_max("},
                 {log_of_sharp_softmax, "= log("},
                 {ane_softplus, "= log("},
                 {small_softplus, "= log("}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ane_graph *graph = between_layers(cases[i].f);
        assert_int_equal(compare_with_cpu(graph, (comparison){0}).programs, 1);
        compare_with_cpu(graph, (comparison){.weights = ANE_WEIGHTS_BAKED});
        // With a program for each matmul, the self-check must itself draw the operands of log.
        compare_with_cpu(graph, (comparison){.rung = "one-product"});
        compare_with_cpu(graph, (comparison){.rung = "basic-ops"});
        assert_true(some_program_has(graph, "whole", cases[i].op));
        assert_false(some_program_has(graph, "basic-ops", cases[i].op));
        ane_graph_free(graph);
    }
}

static ane_value *largest_of_one(ane_graph *g, ane_value *x) {
    return ane_max_axis(g, ane_linear(g, "one", x, 1, true), 1);
}

static void the_maximum_of_one_element_is_that_element(void **state) {
    (void)state;
    ane_graph *graph = between_layers(largest_of_one);
    assert_int_equal(compare_with_cpu(graph, (comparison){0}).programs, 1);
    ane_graph_free(graph);
}

// Returns the loss of a pass with random inputs, in which the first layer's weights are zero.
static float loss_with_bias(ane_graph *graph, float bias, bool backward) {
    ane_session *session = new_session(graph, ANE_BACKEND_SIM);
    float zeros[WIDTH * 9] = {0}, biases[WIDTH];
    for (int i = 0; i < WIDTH; i++) biases[i] = bias;
    assert_ok(ane_session_write(session, "in.weight", zeros, sizeof zeros / sizeof *zeros));
    assert_ok(ane_session_write(session, "in.bias", biases, WIDTH));
    feed_all(session, 1);
    const ane_pass_info *pass;
    assert_ok(backward ? ane_session_backward(session, &pass)
                       : ane_session_forward(session, &pass));
    assert_false(pass->overflowed);
    float loss = pass->loss;
    ane_session_free(session);
    ane_graph_free(graph);
    return loss;
}

static void a_last_exponential_may_exceed_fp16(void **state) {
    (void)state;
    ane_graph *g = new_graph(BATCH);
    ane_graph_set_loss(g, ane_mean(g, ane_output(g, "price", ane_exp(g, first_layer(g)))));
    assert_near(loss_with_bias(g, 13, false), exp(13), 1);
}

// In fp16, 1 + exp(-9) is 1 and this loss would be 0.
static void the_reported_loss_is_computed_in_fp32(void **state) {
    (void)state;
    ane_graph *g = new_graph(BATCH);
    ane_value *sum = ane_add(g, ane_exp(g, first_layer(g)), ane_scalar(g, 1));
    ane_graph_set_loss(g, ane_mean(g, ane_log(g, sum)));
    assert_near(loss_with_bias(g, -9, true), log1p(exp(-9)), 2e-7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_function_joins_the_program_unless_the_rung_forbids),
        cmocka_unit_test(the_maximum_of_one_element_is_that_element),
        cmocka_unit_test(a_last_exponential_may_exceed_fp16),
        cmocka_unit_test(the_reported_loss_is_computed_in_fp32),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
