// Runs examples/data_parallel_mpi.c on several ranks, and compares it with one process.
#include "tests/support/support.h"

// These have Open MPI use only shared memory and loopback, and run as any user on few cores.
#define MPI_SETTINGS                                                              \
    "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 " \
    "OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=127.0.0.0/8 "            \
    "OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_plm_rsh_agent= "      \
    "OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1"

// Each epoch ends with a batch of one row, which leaves a rank without a share.
enum { SAMPLES = 4 * 128 + 1, WIDTH = 20, CLASSES = 4, HIDDEN = 256 };

// Writes the data, with one sample multiplied by `outlier`.
static const char *write_samples(float outlier) {
    static float x[SAMPLES * WIDTH];
    float labels[SAMPLES];
    fill_uniform(x, (size_t)SAMPLES * WIDTH, 1, 1);
    for (int i = 0; i < SAMPLES; i++) {
        labels[i] = (float)(i % CLASSES);
        x[i * WIDTH + i % CLASSES] += 2;
    }
    for (int i = 0; i < WIDTH; i++) x[i] = copysignf(outlier, x[i]);
    assert_ok(ane_array_save(temp_path("x_train.npy"), x, ANE_SHAPE(SAMPLES, WIDTH)));
    assert_ok(ane_array_save(temp_path("y_train.npy"), labels, ANE_SHAPE(SAMPLES)));
    return temp_path("x_train.npy");
}

typedef struct {
    const char *printed;
    float weights[HIDDEN * (WIDTH + CLASSES)];
} run;

static void run_ranks(int ranks, const char *data, const char *backend, run *out) {
    const char *file = temp_path("model.safetensors");
    command_result result = run_command(
        MPI_SETTINGS " '" MPIEXEC "' -n %d '" EXAMPLE "' '%s' %s '%s'", ranks, data, backend, file);
    if (result.status) fail_msg("%s", result.err);
    assert_contains(result.out, backend);
    out->printed = result.out;

    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    ane_model *model;
    assert_ok(ane_model_load(file, &config, &model));
    size_t first = (size_t)HIDDEN * WIDTH, second = (size_t)HIDDEN * CLASSES;
    assert_ok(ane_session_read(ane_model_session(model), "0.weight", out->weights, first));
    assert_ok(ane_session_read(ane_model_session(model), "2.weight", out->weights + first, second));
    ane_model_free(model);
    assert_int_equal(remove(file), 0);
}

// Gives a bit for each step that the rank skipped.
static uint64_t skipped_by(const run *result, int rank) {
    char start[32];
    int length = snprintf(start, sizeof start, "rank %d skipped step ", rank);
    uint64_t steps = 0;
    for (const char *at = result->printed; (at = strstr(at, start)); at += length)
        steps |= (uint64_t)1 << strtol(at + length, NULL, 10);
    return steps;
}

// Gives the steps that all of them skipped.
static uint64_t compare(int ranks, const char *backend, float outlier, double tolerance) {
    static run alone, together;
    const char *data = write_samples(outlier);
    run_ranks(1, data, backend, &alone);
    run_ranks(ranks, data, backend, &together);
    size_t count = sizeof alone.weights / sizeof(float);
    print_message("%s, %d ranks: the weights differ by %.1e\n", backend, ranks,
                  relative_error(together.weights, alone.weights, count));
    assert_close(together.weights, alone.weights, count, tolerance);
    for (int rank = 0; rank < ranks; rank++)
        assert_int_equal(skipped_by(&together, rank), skipped_by(&alone, 0));
    return skipped_by(&alone, 0);
}

static void ranks_give_the_weights_of_one_process(void **state) {
    (void)state;
    assert_int_equal(compare(2, "cpu", 1, 1e-6), 0);
    assert_int_equal(compare(3, "cpu", 1, 1e-6), 0);
    assert_int_equal(compare(2, "sim", 1, 5e-4), 0);
}

// The outlier overflows fp16 in one share of one batch, in each of the three epochs.
static void all_ranks_skip_a_step_that_overflows_in_one(void **state) {
    (void)state;
    assert_int_equal(__builtin_popcountll(compare(2, "sim", 6e4f, 5e-4)), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_give_the_weights_of_one_process),
        cmocka_unit_test(all_ranks_skip_a_step_that_overflows_in_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
