// The comparison of two sessions, tensor by tensor.
#include "tests/support/sessions.h"

enum { BATCH = 4, WIDTH = 2 };

// Two sessions of the graph h = x * w, with the loss mean((h - y)²).
typedef struct {
    ane_graph *graph;
    ane_session *tested, *reference;
    ane_comparison *comparison;
} fixture;

static fixture open_fixture(ane_backend tested) {
    fixture f = {.graph = new_graph(BATCH)};
    const ane_shape rows = {2, {ANE_BATCH, WIDTH}};
    ane_value *h = ane_name(
        f.graph, "h", ane_linear(f.graph, "layer", ane_input(f.graph, "x", rows), WIDTH, false));
    ane_graph_set_loss(f.graph, ane_mse(f.graph, h, ane_input(f.graph, "y", rows)));
    f.tested = new_session(f.graph, tested);
    f.reference = new_session(f.graph, ANE_BACKEND_CPU);
    assert_ok(ane_session_write(f.tested, "layer.weight", (const float[]){1, 0, 0, 1}, 4));
    assert_ok(ane_comparison_create(f.tested, f.reference, &f.comparison));
    return f;
}

static void close_fixture(fixture *f) {
    ane_comparison_free(f->comparison);
    ane_session_free(f->tested);
    ane_session_free(f->reference);
    ane_graph_free(f->graph);
}

// Gives a session a short batch of one row, with a target of zero.
static void give_row(ane_session *session, float first, float second) {
    assert_ok(ane_session_write(session, "x", (const float[]){first, second}, WIDTH));
    assert_ok(ane_session_write(session, "y", (const float[]){0, 0}, WIDTH));
}

static const ane_difference *find(const fixture *f, ane_quantity quantity) {
    const ane_difference *difference;
    for (size_t i = 0; (difference = ane_comparison_tensor(f->comparison, i)); i++)
        if (difference->quantity == quantity) break;
    assert_non_null(difference);
    return difference;
}

// Both sessions are exact here, and differ only because they are given different inputs.
static void the_figures_follow_their_formulas(void **state) {
    (void)state;
    fixture f = open_fixture(ANE_BACKEND_CPU);
    assert_null(ane_comparison_tensor(f.comparison, 0));
    give_row(f.tested, 3, 0);
    give_row(f.reference, 3, 4);
    const ane_comparison_info *info;
    assert_ok(ane_comparison_run(f.comparison, 8, &info));
    assert_near(info->loss, 4.5, 1e-6);
    assert_near(info->reference_loss, 12.5, 1e-6);
    const ane_difference *h = find(&f, ANE_QUANTITY_ACTIVATION);
    assert_string_equal(h->name, "h");
    assert_near(h->relative_error, 0.8, 1e-9);
    assert_near(h->cosine, 0.6, 1e-9);
    assert_near(h->flushed, 0.5, 0);
    assert_near(h->headroom_bits, 13, 1e-9);
    assert_int_equal(h->result, ANE_DIFFERENCE_UNDERFLOW);
    assert_near(find(&f, ANE_QUANTITY_ACTIVATION_GRADIENT)->largest, 8 * 4, 1e-6);
    // The weight's gradient is [9 0; 0 0] against [9 12; 12 16].
    assert_near(info->worst_gradient_error, sqrt(544.0 / 625), 1e-6);
    assert_null(ane_comparison_tensor(f.comparison, 3));

    give_row(f.tested, 4, 3);
    assert_ok(ane_comparison_run(f.comparison, 8, NULL));
    assert_int_equal(find(&f, ANE_QUANTITY_ACTIVATION)->result, ANE_DIFFERENCE_INEXACT);
    give_row(f.reference, 0, 0);
    assert_ok(ane_comparison_run(f.comparison, 8, NULL));
    assert_int_equal(find(&f, ANE_QUANTITY_ACTIVATION)->result, ANE_DIFFERENCE_ZERO);
    close_fixture(&f);
}

static void the_loss_scale_decides_what_fp16_keeps(void **state) {
    (void)state;
    const struct {
        float loss_scale;
        ane_difference_result result;
    } cases[] = {{1, ANE_DIFFERENCE_UNDERFLOW}, {1 << 14, ANE_DIFFERENCE_OK}};
    fixture f = open_fixture(ANE_BACKEND_SIM);
    // The weight's gradient is 2^-26, which is too small for fp16.
    give_row(f.tested, 0x1p-13f, 0x1p-13f);
    give_row(f.reference, 0x1p-13f, 0x1p-13f);
    for (size_t i = 0; i < 2; i++) {
        assert_ok(ane_comparison_run(f.comparison, cases[i].loss_scale, NULL));
        assert_int_equal(find(&f, ANE_QUANTITY_PARAMETER_GRADIENT)->result, cases[i].result);
    }
    give_row(f.tested, 3, 4);
    give_row(f.reference, 3, 4);
    const ane_comparison_info *info;
    assert_ok(ane_comparison_run(f.comparison, 8192, &info));
    assert_true(info->overflowed);
    assert_int_equal(find(&f, ANE_QUANTITY_PARAMETER_GRADIENT)->result, ANE_DIFFERENCE_OVERFLOW);
    close_fixture(&f);
}

static void batches_of_different_sizes_are_refused(void **state) {
    (void)state;
    fixture f = open_fixture(ANE_BACKEND_CPU);
    const float two_rows[2 * WIDTH] = {0};
    give_row(f.tested, 1, 1);
    assert_ok(ane_session_write(f.reference, "x", two_rows, 2 * WIDTH));
    assert_ok(ane_session_write(f.reference, "y", two_rows, 2 * WIDTH));
    assert_fails(ane_comparison_run(f.comparison, 1, NULL), ANE_E_ARGUMENT, "the reference has 2");
    close_fixture(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_figures_follow_their_formulas),
        cmocka_unit_test(the_loss_scale_decides_what_fp16_keeps),
        cmocka_unit_test(batches_of_different_sizes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
