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

static void ops_made_of_others_report_under_their_own_names(void **state) {
    (void)state;
    assert_refused(ane_minimum(g, x, w), "minimum: the shapes do not broadcast: [4, 6] and [5, 3]");
    assert_refused(ane_less(g, x, w), "less: the shapes do not broadcast: [4, 6] and [5, 3]");
    assert_refused(ane_where(g, w, x, x), "where: the shapes do not broadcast: [5, 3] and [4, 6]");
    assert_refused(ane_where(g, x, x, y), "where: takes numbers, not indices");
    assert_refused(ane_clamp(g, x, 1, 0), "clamp: no number is from 1 to 0");
    assert_refused(ane_pow(g, x, NAN), "pow: the exponent");
    assert_refused(ane_gather(g, w, 1, y), "gather: the other axes differ: [5, 3] and [4]");
    assert_refused(ane_gather(g, x, 1, y), "gather: axis 1 of [4, 6] cannot cover 9 classes");
    assert_refused(ane_one_hot(g, x),
                   "one_hot: takes indices, from ane_index_input, not numbers of [4, 6]");
    assert_refused(ane_lookup(g, w, x),
                   "lookup: takes indices, from ane_index_input, not numbers of [4, 6]");
    assert_refused(ane_logsumexp(g, x, 2), "logsumexp: [4, 6] has no axis 2");
    assert_refused(ane_log_softmax(g, ane_scalar(g, 1)), "log_softmax: [] has no axis -1");
    assert_refused(ane_argmax(g, x, -3), "argmax: [4, 6] has no axis -3");
    assert_refused(ane_permute(g, x, (int[]){1, 1}), "permute: axis 1 of [4, 6] is named twice");
    assert_refused(ane_pad(g, x, 1, -1, 0), "pad: cannot add -1 and 0 to axis 1 of [4, 6]");
    assert_refused(ane_upsample(g, x, 2),
                   "upsample: takes [batch, channels, height, width], not [4, 6]");
    assert_refused(ane_global_avg_pool(g, x), "global_avg_pool: takes");
    assert_refused(ane_max_pool_padded(g, image, 2, 1, 2), "max_pool: padding 2 is over half");
    assert_refused(ane_group_norm(g, "n", x, 4, 1e-5f),
                   "group_norm: 4 groups do not divide the channels of [4, 6]");
    assert_refused(ane_layer_norm(g, "n", y, true), "layer_norm: takes numbers, not indices");
    assert_refused(ane_rms_norm(g, "n", ane_scalar(g, 1)), "rms_norm: [] has no axis -1");
    assert_refused(ane_rotary(g, x, 1, 100, NULL), "rotary: [4, 6] is not [batch, time, width]");
    assert_refused(ane_huber(g, x, w, 1, ANE_REDUCE_MEAN),
                   "huber: the shapes differ: [4, 6] and [5, 3]");
    assert_refused(ane_l1(g, x, x, (ane_reduction)9), "l1: 9 is not an ane_reduction");
    assert_refused(ane_kl_divergence(g, x, w, ANE_REDUCE_SUM), "kl_divergence: the shapes differ");
    assert_refused(ane_cross_entropy_with(g, x, w, NULL), "cross_entropy: the shapes differ");
    assert_refused(ane_gru(g, "r", x, 3, 1, NULL), "gru: takes [batch, time, inputs]");
    assert_refused(ane_lstm(g, "r", ane_reshape(g, x, ANE_SHAPE(4, 2, 3)), 5, 1, NULL, &w),
                   "lstm: a state must be [batch, width]: [5, 3] and [4, 5]");
    assert_refused(ane_convolve_with(g, ane_reshape(g, x, ANE_SHAPE(4, 3, 2)),
                                     ane_reshape(g, w, ANE_SHAPE(1, 3, 5)), NULL),
                   "conv: the kernel is longer than the padded input: [4, 3, 2] and [1, 3, 5]");
    assert_refused(ane_attend(g, x, x, x, 4, false),
                   "attend: 4 heads do not divide width 6 of [4, 6]");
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
        cmocka_unit_test(ops_made_of_others_report_under_their_own_names),
        cmocka_unit_test(impossible_arguments_are_named),
        cmocka_unit_test(a_chain_reports_its_first_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
