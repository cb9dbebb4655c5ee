// Matmuls that go to the system's BLAS.
#include "ane_train/session/session.h"
#include "tests/cpu/trial.h"

#if !defined(__APPLE__) && !defined(ANE_WITHOUT_BLAS)
#define USES_OPENBLAS
#include <cblas.h>
#include <sys/stat.h>
#endif

static cpu_settings with_blas(int threads) {
    return (cpu_settings){ane_isa_best(), .fuse = true, .threads = threads, .blas_from = 1};
}

// This has three matmuls and five more for their gradients. The last layer's are too narrow for
// BLAS.
static problem two_hidden_layers(void) {
    ane_graph *graph =
        classifier("linear:70,tanh,linear:33,tanh,linear:10", 50, ANE_SHAPE(ANE_BATCH, 41), 10);
    return problem_create(graph, (problem_options){ANE_U8, .density = 1});
}

static size_t blas_steps(const problem *p, cpu_settings how) {
    trial t = trial_create(p, how);
    size_t steps = trial_count_steps(&t, ANE_CPU_KERNEL_BLAS);
    trial_free(&t);
    return steps;
}

static void require_blas(void) {
#if defined(ANE_WITHOUT_BLAS)
    skip();
#elif defined(USES_OPENBLAS)
    if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL) skip();
#endif
}

static void blas_takes_large_matmuls_and_agrees_with_the_kernels(void **state) {
    (void)state;
    require_blas();
    problem p = two_hidden_layers();
    cpu_settings how = with_blas(3);
    assert_int_equal(blas_steps(&p, how), 5);
    assert_settings_agree(&p, how, REFERENCE_SETTINGS, 1e-5, "BLAS");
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
    assert_settings_agree(&p, with_blas(2), REFERENCE_SETTINGS, 1e-5, "BLAS");
    problem_free(&p);
}

static void openblas_starts_no_threads_and_keeps_the_hosts_setting(void **state) {
    (void)state;
    require_blas();
#ifdef USES_OPENBLAS
    openblas_set_num_threads(3);
    // Each thread's share is large enough that OpenBLAS would divide it if it were allowed to.
    ane_graph *graph =
        classifier("linear:200,tanh,linear:100,tanh,linear:10", 192, ANE_SHAPE(ANE_BATCH, 150), 10);
    problem p = problem_create(graph, (problem_options){ANE_F32, .density = 1});
    trial t = trial_create(&p, with_blas(3));
    struct stat before, after;  // The folder has one link for each thread of the process.
    assert_int_equal(stat("/proc/self/task", &before), 0);
    for (int i = 0; i < 10; i++) assert_false(trial_run(&t, ANE_GRADIENTS_UPDATE, 1));
    assert_int_equal(stat("/proc/self/task", &after), 0);
    assert_true(after.st_nlink <= before.st_nlink);
    assert_int_equal(openblas_get_num_threads(), 3);
    trial_free(&t);
    assert_settings_agree(&p, with_blas(3), REFERENCE_SETTINGS, 1e-5, "concurrent calls of BLAS");
    problem_free(&p);
#else
    skip();
#endif
}

// Gives the number of BLAS steps in a session's plan of one linear layer, 40 x 50 x 60.
static ane_status count_in_session(float blas_from, size_t *steps) {
    ane_graph *graph = classifier("linear:60", 40, ANE_SHAPE(ANE_BATCH, 50), 60);
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.blas_from = blas_from;
    ane_session *session;
    ane_status status = ane_session_create(graph, &config, &session);
    if (!status) {
        assert_ok(ane_session_ensure_executor(session));
        ane_pass *pass;
        assert_ok(ane_pass_build(graph, &(ane_pass_request){0}, &pass));
        trial t = {.executor = session->executor};
        assert_ok(t.executor->ops->plan(t.executor, pass, &t.plan));
        *steps = trial_count_steps(&t, ANE_CPU_KERNEL_BLAS);
        t.executor->ops->free_plan(t.executor, t.plan);
        ane_pass_free(pass);
    }
    ane_session_free(session);
    ane_graph_free(graph);
    return status;
}

static void the_config_moves_the_rule(void **state) {
    (void)state;
    size_t steps = SIZE_MAX;
    assert_fails(count_in_session(-2, &steps), ANE_E_ARGUMENT, "blas_from must be 0 or more");
#ifdef ANE_WITHOUT_BLAS
    assert_fails(count_in_session(1, &steps), ANE_E_UNAVAILABLE, "-DANE_TRAIN_BLAS=ON");
#endif
    require_blas();
    assert_ok(count_in_session(40 * 50 * 60, &steps));
    assert_int_equal(steps, 1);
    assert_ok(count_in_session(40 * 50 * 60 + 1, &steps));
    assert_int_equal(steps, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blas_takes_large_matmuls_and_agrees_with_the_kernels),
        cmocka_unit_test(the_config_moves_the_rule),
        cmocka_unit_test(blas_multiplies_stacks_of_matrices),
        cmocka_unit_test(openblas_starts_no_threads_and_keeps_the_hosts_setting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
