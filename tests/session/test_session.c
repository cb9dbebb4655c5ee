// Checks passes and named tensors, on graphs small enough to work out by hand.
#include "tests/support/sessions.h"

#define FLOATS(...) \
    (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float)

static void expect(ane_session *session, bool gradient, const char *name, const float *expected,
                   size_t count) {
    float actual[16];
    assert_ok(
        (gradient ? ane_session_read_gradient : ane_session_read)(session, name, actual, count));
    assert_close(actual, expected, count, 2e-3);
}

#define assert_value(session, name, ...) expect(session, false, name, FLOATS(__VA_ARGS__))
#define assert_gradient(session, name, ...) expect(session, true, name, FLOATS(__VA_ARGS__))

typedef struct {
    ane_graph *graph;
    ane_session *session;
} rig;

static void start(rig *r, void **state) {
    r->session = new_session(r->graph, config_for(state).backend);
}

static void free_rig(rig *r) {
    ane_session_free(r->session);
    ane_graph_free(r->graph);
}

// loss = sum(3 h), h = x w, with w = [1, 2] and x = [[1, 2], [3, 4]].
static rig line(void **state) {
    ane_graph *g = new_graph(2);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 2));
    ane_value *h = ane_name(
        g, "h", ane_matmul(g, x, ane_parameter(g, "w", ANE_SHAPE(2, 1), ANE_INIT_CONSTANT, 0)));
    ane_graph_set_loss(g, ane_sum(g, ane_output(g, "out", ane_mul(g, h, ane_scalar(g, 3)))));
    rig r = {g, NULL};
    start(&r, state);
    assert_ok(ane_session_write(r.session, "w", FLOATS(1, 2)));
    assert_ok(ane_session_write(r.session, "x", FLOATS(1, 2, 3, 4)));
    return r;
}

static void values_and_gradients_are_read_by_name(void **state) {
    rig r = line(state);
    float two[2];
    const ane_pass_info *pass;
    assert_ok(ane_session_forward(r.session, &pass));
    assert_near(pass->loss, 48, 1e-4);
    assert_value(r.session, "out", 15, 33);
    assert_fails(ane_session_read(r.session, "h", two, 2), ANE_E_ARGUMENT, "watch it");
    assert_fails(ane_session_read_gradient(r.session, "w", two, 2), ANE_E_ARGUMENT, "backward");

    assert_ok(ane_session_watch(r.session, "h"));
    assert_ok(ane_session_watch(r.session, "x"));
    assert_ok(ane_session_backward(r.session, NULL));
    assert_value(r.session, "h", 5, 11);
    assert_gradient(r.session, "h", 3, 3);
    assert_gradient(r.session, "x", 3, 6, 3, 6);
    assert_gradient(r.session, "w", 12, 18);
    free_rig(&r);
}

static void a_written_activation_stands_until_released(void **state) {
    rig r = line(state);
    assert_ok(ane_session_write(r.session, "h", FLOATS(-1, 2)));
    assert_ok(ane_session_backward(r.session, NULL));
    assert_value(r.session, "out", -3, 6);
    assert_gradient(r.session, "w", 0, 0);
    assert_ok(ane_session_write(r.session, "h", NULL, 0));
    assert_ok(ane_session_forward(r.session, NULL));
    assert_value(r.session, "out", 15, 33);
    free_rig(&r);
}

static void descend(const void *rate, const ane_span *span) {
    for (size_t i = 0; i < span->count; i++) {
        span->state[0][i] += span->gradient[i];
        span->value[i] -= *(const float *)rate * span->state[0][i];
    }
}

static void gradients_accumulate_and_feed_an_own_update(void **state) {
    rig r = line(state);
    const float rate = 0.125f;
    assert_ok(ane_session_backward(r.session, NULL));
    assert_ok(ane_session_write(r.session, "x", FLOATS(2, -2)));
    assert_ok(ane_session_accumulate(r.session, 0.5f, NULL));
    assert_gradient(r.session, "w", 15, 15);
    assert_near(ane_session_gradient_norm(r.session), 15 * sqrt(2), 1e-4);

    assert_ok(ane_session_write_gradient(r.session, "w", FLOATS(16, -16)));
    ane_session_scale_gradients(r.session, 0.5f);
    assert_ok(ane_session_update(r.session, descend, &rate));
    assert_value(r.session, "w", 0, 3);
    assert_ok(ane_session_step(r.session, descend, &rate, NULL));
    assert_value(r.session, "w", -1.75f, 4.75f);
    assert_fails(ane_session_update(r.session, descend, &rate), ANE_E_ARGUMENT, "keeps none");
    free_rig(&r);
}

static void rows_fed_early_serve_the_next_pass(void **state) {
    rig r = line(state);
    const uint8_t bytes[] = {255, 51};
    const void *rows[] = {bytes};
    assert_ok(ane_session_feed_next(r.session, "x", (ane_rows){ANE_U8, 1, rows, 2}));
    const ane_pass_info *pass;
    assert_ok(ane_session_forward(r.session, &pass));
    assert_near(pass->loss, 48, 1e-4);
    // The weights change after the rows were staged, and the pass must see both.
    assert_ok(ane_session_write(r.session, "w", FLOATS(1, 5)));
    assert_ok(ane_session_forward(r.session, &pass));
    assert_int_equal(pass->rows, 1);
    assert_near(pass->loss, 6, 0.01);
    assert_value(r.session, "x", 1, 0.2f);
    free_rig(&r);
}

static void gradients_stop_freeze_and_share(void **state) {
    ane_graph *g = new_graph(1);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 1));
    ane_value *twice = ane_linear(g, "shared", ane_linear(g, "shared", x, 1, false), 1, false);
    ane_value *stopped = ane_stop_gradient(g, ane_linear(g, "stopped", x, 1, false));
    ane_graph_set_loss(g,
                       ane_sum(g, ane_linear(g, "frozen", ane_mul(g, twice, stopped), 1, false)));
    ane_graph_freeze(g, "frozen");
    rig r = {g, NULL};
    start(&r, state);
    assert_ok(ane_session_write(r.session, "x", FLOATS(1)));
    assert_ok(ane_session_write(r.session, "shared.weight", FLOATS(3)));
    assert_ok(ane_session_write(r.session, "stopped.weight", FLOATS(2)));
    assert_ok(ane_session_write(r.session, "frozen.weight", FLOATS(0.5f)));
    assert_ok(ane_session_backward(r.session, NULL));
    assert_gradient(r.session, "shared.weight", 6);
    assert_gradient(r.session, "stopped.weight", 0);
    assert_ok(ane_session_step(r.session, descend, &(float){1}, NULL));
    assert_value(r.session, "shared.weight", -3);
    assert_value(r.session, "frozen.weight", 0.5f);
    assert_false(tensor_named(r.session, "frozen.weight")->trainable);
    free_rig(&r);
}

static void batch_norm_tracks_only_the_rows_given(void **state) {
    ane_graph *g = new_graph(5);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 1));
    ane_graph_set_loss(g, ane_mean(g, ane_output(g, "out", ane_batch_norm(g, "n", x))));
    rig r = {g, NULL};
    start(&r, state);
    assert_ok(ane_session_write(r.session, "x", FLOATS(1, 3, 8)));  // Mean 4, variance 26 / 3.
    assert_ok(ane_session_backward(r.session, NULL));
    float spread = sqrtf(26.0f / 3);
    assert_value(r.session, "out", -3 / spread, -1 / spread, 4 / spread);
    assert_value(r.session, "n.running_mean", 0.4f);
    assert_value(r.session, "n.running_var", 0.9f + 1.3f);

    ane_session_set_training(r.session, false);
    assert_ok(ane_session_backward(r.session, NULL));
    assert_value(r.session, "out", 0.6f / sqrtf(2.2f));
    assert_value(r.session, "n.running_mean", 0.4f);

    ane_session_set_training(r.session, true);
    assert_ok(ane_session_write(r.session, "x", FLOATS(1)));  // One row has no variance to track.
    assert_ok(ane_session_backward(r.session, NULL));
    assert_value(r.session, "n.running_var", 2.2f);
    free_rig(&r);
}

static void dropout_changes_each_step_and_rests_in_evaluation(void **state) {
    enum { COUNT = 4000 };
    ane_graph *g = new_graph(1);
    ane_value *ones = ane_parameter(g, "ones", ANE_SHAPE(40, 100), ANE_INIT_CONSTANT, 1);
    ane_graph_set_loss(g, ane_mean(g, ane_output(g, "out", ane_dropout(g, ones, 0.75f))));
    rig r = {g, NULL};
    start(&r, state);
    static float first[COUNT], second[COUNT];
    const ane_pass_info *pass;
    assert_ok(ane_session_backward(r.session, &pass));
    assert_near(pass->loss, 1, 0.1);
    assert_ok(ane_session_read(r.session, "out", first, COUNT));
    for (int i = 0; i < COUNT; i++) assert_true(first[i] == 0 || first[i] == 4);
    assert_ok(ane_session_backward(r.session, NULL));
    assert_ok(ane_session_read(r.session, "out", second, COUNT));
    assert_true(relative_error(first, second, COUNT) > 1);
    ane_session_set_training(r.session, false);
    assert_ok(ane_session_forward(r.session, NULL));
    assert_ok(ane_session_read(r.session, "out", first, COUNT));
    for (int i = 0; i < COUNT; i++) assert_true(first[i] == 1);
    free_rig(&r);
}

static void large_logits_give_a_finite_loss_and_gradient(void **state) {
    ane_graph *g = new_graph(2);
    ane_value *logits = ane_linear(g, "l", ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 2)), 32, false);
    ane_graph_set_loss(
        g, ane_cross_entropy(g, logits, ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH), 32), 0));
    rig r = {g, NULL};
    start(&r, state);
    float weights[32][2] = {{12, 1000}, {0, -1000}}, gradient[32][2];
    assert_ok(ane_session_write(r.session, "l.weight", weights[0], 64));
    assert_ok(ane_session_write(r.session, "x", FLOATS(1, 0, 0, 1)));
    assert_ok(ane_session_write_indices(r.session, "y", (const int32_t[]){1, 1}, 2));
    const ane_pass_info *pass;
    assert_ok(ane_session_backward(r.session, &pass));
    assert_false(pass->overflowed);
    assert_near(pass->loss, (log(exp(12) + 31) + 2000) / 2, 1e-3);
    assert_ok(ane_session_read_gradient(r.session, "l.weight", gradient[0], 64));
    const float expected[64] = {0.5f, 0.5f, -0.5f, -0.5f};
    assert_close(gradient[0], expected, 64, 2e-3);
    free_rig(&r);
}

static void wrong_inputs_are_refused(void **state) {
    ane_graph *g = new_graph(3);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 2));
    ane_value *y = ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH), 3);
    ane_value *pairs = ane_output(g, "pairs", ane_matmul(g, x, ane_transpose(g, x, 0, 1)));
    ane_graph_set_loss(g, ane_cross_entropy(g, pairs, y, 0));
    rig r = {g, NULL};
    start(&r, state);
    ane_session *s = r.session;
    assert_fails(ane_session_forward(s, NULL), ANE_E_ARGUMENT, "x is not set");
    assert_fails(ane_session_write(s, "x", FLOATS(1, 2, 3)), ANE_E_ARGUMENT,
                 "[3, 2], which 3 values");
    assert_fails(ane_session_write(s, "z", FLOATS(1)), ANE_E_ARGUMENT, "\"z\"");
    assert_fails(ane_session_write_indices(s, "y", (const int32_t[]){0, -1}, 2), ANE_E_ARGUMENT,
                 "row 1 holds -1");
    assert_fails(ane_session_write(s, "y", FLOATS(0.5f)), ANE_E_ARGUMENT, "not an index");
    assert_ok(ane_session_write(s, "x", FLOATS(1, 2, 3, 4)));
    assert_fails(ane_session_forward(s, NULL), ANE_E_ARGUMENT, "matmul mixes the rows");
    assert_ok(ane_session_write(s, "x", FLOATS(1, 0, 0, 1, 1, 1)));
    assert_ok(ane_session_forward(s, NULL));  // Outputs need no labels.
    assert_value(s, "pairs", 1, 0, 1, 0, 1, 1, 1, 1, 2);
    assert_ok(ane_session_write(s, "y", FLOATS(0, 1)));
    assert_fails(ane_session_backward(s, NULL), ANE_E_ARGUMENT, "x has 3 rows, but y has 2");
    ane_name(g, "late", x);
    assert_fails(ane_session_forward(s, NULL), ANE_E_ARGUMENT, "has grown");
    free_rig(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(values_and_gradients_are_read_by_name),
        ON_BOTH_BACKENDS(a_written_activation_stands_until_released),
        ON_BOTH_BACKENDS(gradients_accumulate_and_feed_an_own_update),
        ON_BOTH_BACKENDS(rows_fed_early_serve_the_next_pass),
        ON_BOTH_BACKENDS(gradients_stop_freeze_and_share),
        ON_BOTH_BACKENDS(batch_norm_tracks_only_the_rows_given),
        ON_BOTH_BACKENDS(dropout_changes_each_step_and_rests_in_evaluation),
        ON_BOTH_BACKENDS(large_logits_give_a_finite_loss_and_gradient),
        ON_BOTH_BACKENDS(wrong_inputs_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
