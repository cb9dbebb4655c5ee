// Products that go to the system's BLAS, and doing without it.
#include <dlfcn.h>

#include "tests/cpu/trial.h"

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
    problem p = two_hidden_layers();
    size_t steps = blas_steps(&p, with_blas(1));
    problem_free(&p);
    if (!steps) skip();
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
    void *library = dlopen("libopenblas.so.0", RTLD_NOW);
    if (!library) skip();
    void (*set_threads)(int) = dlsym(library, "openblas_set_num_threads");
    int (*get_threads)(void) = dlsym(library, "openblas_get_num_threads");
    set_threads(3);
    problem p = two_hidden_layers();
    trial t = trial_create(&p, with_blas(2));
    assert_false(trial_run(&t, ANE_GRADIENTS_UPDATE, 1));
    assert_int_equal(get_threads(), 3);

    ane_blas_enter();  // As another session would, in the middle of a product.
    assert_false(trial_run(&t, ANE_GRADIENTS_UPDATE, 1));
    assert_int_equal(get_threads(), 1);
    ane_blas_leave();
    assert_int_equal(get_threads(), 3);
    trial_free(&t);
    problem_free(&p);
}

// The portable kernels are the ones that would use OpenBLAS.
static void training_needs_no_blas(void **state) {
    (void)state;
#ifdef __APPLE__
    skip();
#endif
    write_text(temp_path("libopenblas.so.0"), "This hides the real library.");
    const char *train =
        "ANE_TRAIN_KERNELS=portable " ANE_TRAIN " train --backend cpu --steps 3 --json";
    command_result with = run_command("%s", train);
    command_result without = run_command("LD_LIBRARY_PATH='%s' %s", temp_path(""), train);
    assert_int_equal(with.status, 0);
    assert_int_equal(without.status, 0);
    const char *key = "\"train_loss\":", *found = strstr(with.out, key);
    assert_non_null(found);
    double loss = strtod(found + strlen(key), NULL);
    found = strstr(without.out, key);
    assert_non_null(found);
    assert_near(strtod(found + strlen(key), NULL), loss, 1e-4);
    assert_near(loss, 2.2, 0.2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blas_takes_large_products_and_agrees_with_the_kernels),
        cmocka_unit_test(blas_multiplies_stacks_of_matrices),
        cmocka_unit_test(the_hosts_thread_setting_is_left_as_found),
        cmocka_unit_test(training_needs_no_blas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
