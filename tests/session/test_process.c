// Checks sessions against the process around them: a fork, and its limits on memory.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/sessions.h"

static void a_forked_child_can_free_a_trainer_and_the_parent_goes_on(void **state) {
    ane_data *data = toy_data(256, 64, 3);
    ane_config config = config_for(state);
    config.threads = 2;
    config.model = "mlp:512";
    ane_trainer *trainer = new_trainer(data, &config), *unforked = new_trainer(data, &config);
    take_steps(trainer, 2);
    float next_loss = take_steps(unforked, 3)->loss;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(20);  // A hang ends the child with a signal.
        const ane_step *step;
        ane_status status = ane_trainer_step(trainer, &step);
        bool as_documented = config.backend == ANE_BACKEND_CPU ? !status && step->loss == next_loss
                                                               : status == ANE_E_UNAVAILABLE;
        ane_trainer_free(trainer);
        _exit(!as_documented);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    take_steps(trainer, 1);
    assert_same_weights(session_of(trainer), session_of(unforked));
    ane_trainer_free(trainer);
    ane_trainer_free(unforked);
    ane_data_free(data);
}

// Gives the status of making a trainer whose model repeats `layer` this many times.
static ane_status try_trainer(const char *layer, int repeats, int batch) {
    char spec[8192];
    size_t length = 0;
    for (int i = 0; i < repeats; i++)
        length += (size_t)snprintf(spec + length, sizeof spec - length, "%s,", layer);
    snprintf(spec + length, sizeof spec - length, "linear");
    ane_data *data = toy_data(8, 4, 2);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.model = spec;
    config.batch = batch;
    ane_trainer *trainer;
    ane_status status = ane_trainer_create(data, &config, &trainer);
    ane_trainer_free(trainer);
    ane_data_free(data);
    return status;
}

static void what_no_machine_can_hold_is_refused_with_both_figures(void **state) {
    (void)state;
    // There are 399 matrices of 30,000 x 30,000, and each element takes 16 bytes.
    assert_fails(try_trainer("linear:30000", 400, 1), ANE_E_MEMORY, "at least 5745.8 GB");
    assert_contains(ane_last_error(), "of memory, but this ");
    // Here the weights take 0.1 GB, and 400 activations of [2^20, 128] take 214.7 GB.
    if ((double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE) < 200e9)
        assert_fails(try_trainer("linear:128,tanh", 400, 1 << 20), ANE_E_MEMORY,
                     "activations need at least 214.9 GB");
}

static void a_limit_on_the_process_counts_too(void **state) {
    (void)state;
#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && \
    !defined(__clang__)
    // Sanitizers reserve more address space than such a limit allows.
    struct rlimit before, lowered;
    assert_int_equal(getrlimit(RLIMIT_DATA, &before), 0);
    lowered = (struct rlimit){500000000, before.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_DATA, &lowered), 0);
    ane_status status = try_trainer("linear:4000", 5, 1);
    assert_int_equal(setrlimit(RLIMIT_DATA, &before), 0);
    assert_fails(status, ANE_E_MEMORY, "1.0 GB of memory, but this process's data");
    assert_contains(ane_last_error(), "500 MB");
#else
    skip();
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(a_forked_child_can_free_a_trainer_and_the_parent_goes_on),
        cmocka_unit_test(what_no_machine_can_hold_is_refused_with_both_figures),
        cmocka_unit_test(a_limit_on_the_process_counts_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
