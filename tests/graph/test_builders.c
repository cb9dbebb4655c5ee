// What builders refuse, and how they say it.
#include "tests/support/sessions.h"

// Builds `call` on a new graph with x [4, 6], w [5, 3], an image and labels.
#define assert_refused(call, message)                                              \
    do {                                                                           \
        ane_graph *g = new_graph(4);                                               \
        ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 6));                 \
        ane_value *w = ane_parameter(g, "w", ANE_SHAPE(5, 3), ANE_INIT_NORMAL, 1); \
        ane_value *image = ane_input(g, "image", ANE_SHAPE(ANE_BATCH, 2, 3, 3));   \
        ane_value *y = ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH), 9);           \
        assert_true(x &&w &&image &&y);                                            \
        (void)(call);                                                              \
        assert_fails(ane_graph_status(g), ANE_E_ARGUMENT, message);                \
        ane_graph_free(g);                                                         \
    } while (0)

static void a_shape_error_names_the_op_and_both_shapes(void **state) {
    (void)state;
    assert_refused(ane_add(g, x, w), "add: the shapes do not broadcast: [4, 6] and [5, 3]");
    assert_refused(ane_matmul(g, x, w), "matmul: the inner sizes differ: [4, 6] and [5, 3]");
    assert_refused(ane_matmul(g, x, image), "[4, 6] and [4, 2, 3, 3]");
    assert_refused(ane_concat(g, x, w, 1), "concat: the other axes differ: [4, 6] and [5, 3]");
    assert_refused(ane_reshape(g, x, ANE_SHAPE(5, 5)),
                   "reshape: the sizes differ: [4, 6] and [5, 5]");
    assert_refused(ane_mse(g, x, ane_sum_axis(g, x, 1)),
                   "mse: the shapes differ: [4, 6] and [4, 1]");
    assert_refused(ane_cross_entropy(g, w, y, 0), "[5, 3] and [4]");
    assert_refused(ane_convolve(g, image, w, 1, 0), "[4, 2, 3, 3] and [5, 3]");
    assert_refused(ane_attend(g, x, x, x, 1, true), "attend");
}

static void impossible_arguments_are_named(void **state) {
    (void)state;
    assert_refused(ane_cross_entropy(g, x, y, 0), "cannot cover 9 classes");
    assert_refused(ane_relu(g, y), "relu: takes numbers, not indices");
    assert_refused(ane_lookup(g, w, y), "lacks a row for each of 9 classes");
    assert_refused(ane_slice(g, x, 1, 4, 3), "3 from 4 does not fit axis 1 of [4, 6]");
    assert_refused(ane_transpose(g, x, 0, 2), "[4, 6] has no axis 2");
    assert_refused(ane_max_pool(g, image, 4, 1), "4 by 4 does not fit in [4, 2, 3, 3]");
    assert_refused(ane_conv(g, "c", image, 2, 3, 0, 1, true), "stride 0");
    assert_refused(ane_dropout(g, x, 1), "rate");
    assert_refused(ane_linear(g, "l", x, 0, true), "at least 1");
    assert_refused(ane_linear(g, "l", x, INT32_MAX, true),
                   "l.weight: [2147483647, 6] is over the limit");
    assert_refused(ane_input(g, "z", ANE_SHAPE(3, 0, 2)), "must be positive");
    assert_refused(ane_name(g, "w", x), "two tensors are named \"w\"");
    assert_refused(ane_linear(g, "l", ane_linear(g, "l", x, 2, true), 2, true),
                   "[2, 6] and [2, 2]");
    assert_refused(ane_graph_set_loss(g, x), "one number, not [4, 6]");
    assert_refused(ane_graph_freeze(g, "x"), "no parameter");
    assert_refused(ane_graph_find(g, "nobody"), "nobody");
    assert_refused(ane_relu(g, NULL), "is NULL");
}

static void a_chain_reports_its_first_failure(void **state) {
    (void)state;
    assert_refused(
        ane_graph_set_loss(
            g, ane_mean(g, ane_batch_norm(g, "n", ane_linear(g, "l", ane_sub(g, x, w), 3, true)))),
        "sub: the shapes");
    assert_null(ane_linear(NULL, "l", ane_input(NULL, "x", ANE_SHAPE(1)), 3, true));

    ane_graph *a = new_graph(1), *b = new_graph(1);
    assert_null(ane_relu(b, ane_scalar(a, 1)));
    ane_session *session;
    assert_fails(ane_session_create(b, NULL, &session), ANE_E_ARGUMENT, "another graph");
    assert_null(session);
    ane_graph_free(a);
    ane_graph_free(b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_error_names_the_op_and_both_shapes),
        cmocka_unit_test(impossible_arguments_are_named),
        cmocka_unit_test(a_chain_reports_its_first_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
