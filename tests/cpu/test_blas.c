// Products that go to the system's BLAS, and doing without it.
#include "tests/cpu/trial.h"

#if !defined(__APPLE__) && !defined(ANE_WITHOUT_BLAS)
#define USES_OPENBLAS
#include <cblas.h>
#endif

static way with_blas(int threads) {
    return (way){ane_isa_best(), .fuse = true, .threads = threads, .blas_from = 1};
}

// Of its three products, and their five gradients, those of the last layer are narrow.
static problem two_hidden_layers(void) {
    ane_graph *graph =
        classifier("linear:70,tanh,linear:33,tanh,linear:10", 50, ANE_SHAPE(ANE_BATCH, 41), 10);
    return problem_create(graph, (problem_options){ANE_U8, .density = 1});
}

static size_t blas_steps(const problem *p, way how) {
    trial t = trial_create(p, how);
    size_t steps = trial_count_steps(&t, ANE_KERNEL_BLAS);
    trial_free(&t);
    return steps;
}

static void require_blas(void) {
#if defined(ANE_WITHOUT_BLAS)
    skip();
#elif defined(USES_OPENBLAS)
    if (openblas_get_parallel() != OPENBLAS_THREAD) skip();
#endif
}

static void blas_takes_large_products_and_agrees_with_the_kernels(void **state) {
    (void)state;
    require_blas();
    problem p = two_hidden_layers();
    way how = with_blas(3);
    assert_int_equal(blas_steps(&p, how), 5);
    assert_ways_agree(&p, how, PLAIN_WAY, 1e-5, "BLAS");
    how.blas_from = 50 * 70 * 41;
    assert_int_equal(blas_steps(&p, how), 2);
    how.blas_from = 0;
    assert_int_equal(blas_steps(&p, how), 0);
    problem_free(&p);
}

static void blas_multiplies_stacks_of_matrices(void **state) {
    (void)state;
    require_blas();
    ane_graph *graph;
    assert_ok(ane_graph_create(2, &graph));
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 35, 66));
    ane_graph_set_loss(graph, ane_mse(graph, ane_attention(graph, "a", x, 2, true), x));
    problem p = problem_create(graph, (problem_options){ANE_F32, .density = 1});
    assert_int_equal(blas_steps(&p, with_blas(2)), 11);
    assert_ways_agree(&p, with_blas(2), PLAIN_WAY, 1e-5, "BLAS");
    problem_free(&p);
}

static void the_hosts_thread_setting_is_left_as_found(void **state) {
    (void)state;
    require_blas();
#ifdef USES_OPENBLAS
    openblas_set_num_threads(3);
    problem p = two_hidden_layers();
    trial t = trial_create(&p, with_blas(2));
    assert_false(trial_run(&t, ANE_GRADIENTS_UPDATE, 1));
    assert_int_equal(openblas_get_num_threads(), 3);

    ane_blas_enter();  // As another session would, in the middle of a product.
    assert_false(trial_run(&t, ANE_GRADIENTS_UPDATE, 1));
    assert_int_equal(openblas_get_num_threads(), 1);
    ane_blas_leave();
    assert_int_equal(openblas_get_num_threads(), 3);
    trial_free(&t);
    problem_free(&p);
#else
    skip();
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blas_takes_large_products_and_agrees_with_the_kernels),
        cmocka_unit_test(blas_multiplies_stacks_of_matrices),
        cmocka_unit_test(the_hosts_thread_setting_is_left_as_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
