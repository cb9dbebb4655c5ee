// Slices, concats, permutations and reshapes of awkward sizes stay on the device, and are right.
#include "ane_train/base/random.h"
#include "tests/compiler/compare.h"

typedef struct {
    ane_graph *graph;
    uint64_t seed, draws;
} chooser;

static int pick(chooser *c, int count) {
    return (int)(ane_random(c->seed, c->draws++) % (uint64_t)count);
}

static ane_value *move_somehow(chooser *c, ane_value *x) {
    ane_graph *g = c->graph;
    ane_shape shape = ane_value_shape(x);
    int axis = pick(c, shape.rank), other = pick(c, shape.rank), length = shape.dims[axis];
    int start = pick(c, length), count = 1 + pick(c, length - start);
    switch (pick(c, 5)) {
        case 0: return ane_slice(g, x, axis, start, count);
        case 1: return ane_concat(g, ane_slice(g, x, axis, start, count), x, axis);
        case 2: return ane_transpose(g, x, axis, other);
        case 3:
            shape.dims[axis] = shape.dims[other];
            shape.dims[other] = length;
            return ane_reshape(g, x, shape);
        // Adding 1 leaves padding that is not zero, which no later op may take for elements.
        default: return ane_add(g, x, ane_scalar(g, 1));
    }
}

// Builds a linear layer, some movements and another linear layer.
static ane_graph *random_movements(uint64_t seed) {
    static const int leading[] = {1, 2, 3, 5}, widths[] = {2, 7, 32, 50};
    chooser c = {new_graph(1), seed, 0};
    ane_shape shape = {.rank = 2 + pick(&c, 3)};
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = leading[pick(&c, 4)];
    ane_value *x =
        ane_linear(c.graph, "in", ane_input(c.graph, "x", shape), widths[pick(&c, 4)], true);
    for (int i = 0; i < 4; i++) x = move_somehow(&c, x);
    x = ane_linear(c.graph, "out", x, 3, true);
    ane_graph_set_loss(c.graph, ane_mse(c.graph, x, ane_input(c.graph, "y", ane_value_shape(x))));
    assert_ok(ane_graph_status(c.graph));
    return c.graph;
}

static void random_movements_give_the_gradients_of_the_cpu(void **state) {
    (void)state;
    int graphs = is_thorough_run() ? 2000 : 60, in_one_program = 0;
    for (int seed = 0; seed < graphs; seed++) {
        ane_graph *graph = random_movements((uint64_t)seed);
        comparison how = {.loss_scale = 256, .warnings = "last-axis"};
        in_one_program += compare_with_cpu(graph, how).programs == 1;
        how.weights = ANE_WEIGHTS_BAKED;
        if (seed % 4 == 0) compare_with_cpu(graph, how);
        if (seed % 4 == 1)
            compare_with_cpu(graph, (comparison){.rung = "basic-ops", .loss_scale = 256});
        ane_graph_free(graph);
    }
    assert_between(in_one_program, 0.9 * graphs, graphs);
}

// An M3 Ultra is reported to refuse small pieces of the last axis, and M1 and M2 to overflow in a
// slice that starts inside it. The checker would warn of either.
static void gates_of_any_width_are_cut_from_the_channels(void **state) {
    (void)state;
    for (int width = 1; width < 100; width += 49) {
        ane_graph *g = new_graph(6);
        ane_value *x =
            ane_linear(g, "in", ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 9)), 3 * width, true);
        ane_value *gate = ane_sigmoid(g, ane_slice(g, x, 1, 2 * width, width));
        x = ane_concat(g, ane_mul(g, ane_slice(g, x, 1, 0, width), gate), gate, 1);
        x = ane_linear(g, "out", x, 3, true);
        ane_graph_set_loss(g, ane_mse(g, x, ane_input(g, "y", ane_value_shape(x))));
        assert_int_equal(compare_with_cpu(g, (comparison){0}).programs, 1);
        ane_graph_free(g);
    }
}

// Only the middle third of the concat is used, and it was there before the concat was.
static void a_slice_of_a_concat_moves_nothing(void **state) {
    (void)state;
    ane_graph *g = new_graph(6);
    ane_value *x = ane_linear(g, "in", ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 9)), 64, true);
    x = ane_concat(g, ane_concat(g, x, ane_tanh(g, x), 1), x, 1);
    x = ane_slice(g, ane_slice(g, x, 1, 60, 100), 1, 4, 64);
    ane_output(g, "out", ane_linear(g, "head", x, 3, true));
    ane_session *session = new_session(g, ANE_BACKEND_SIM);
    feed_all(session, 1);
    assert_ok(ane_session_forward(session, NULL));
    const char *text = ane_session_program(session, 0)->text;
    assert_contains(text, "= tanh(");
    assert_null(strstr(text, "= concat("));
    assert_null(strstr(text, "= slice_by_size("));
    ane_session_free(session);
    ane_graph_free(g);
}

static void a_column_and_a_row_broadcast_on_the_device(void **state) {
    (void)state;
    ane_graph *g = new_graph(4);
    ane_value *x = ane_linear(g, "in", ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 6, 9)), 20, true);
    x = ane_sub(g, ane_mean_axis(g, x, 2), ane_mean_axis(g, ane_tanh(g, x), 1));
    x = ane_linear(g, "out", x, 3, true);
    ane_graph_set_loss(g, ane_mse(g, x, ane_input(g, "y", ane_value_shape(x))));
    assert_int_equal(compare_with_cpu(g, (comparison){.warnings = "last-axis"}).programs, 1);
    ane_graph_free(g);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_movements_give_the_gradients_of_the_cpu),
        cmocka_unit_test(gates_of_any_width_are_cut_from_the_channels),
        cmocka_unit_test(a_slice_of_a_concat_moves_nothing),
        cmocka_unit_test(a_column_and_a_row_broadcast_on_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
