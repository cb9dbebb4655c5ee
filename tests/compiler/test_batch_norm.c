// Batch statistics on the simulator, at the sizes that a pretrained ResNet has.
#include "ane_train/base/memory.h"
#include "tests/support/sessions.h"

// Each channel has its own mean and spread. The larger ones would overflow a plain sum.
static void channels_of_any_mean_and_variance_are_normalised(void **state) {
    (void)state;
    enum { BATCH = 2, CHANNELS = 4 };
    static const float means[CHANNELS] = {0, 99, -20, 0.5f}, bounds[CHANNELS] = {1, 80, 200, 0.2f};
    static const int sides[] = {3, 7, 112};
    for (size_t i = 0; i < ANE_LENGTH(sides); i++) {
        size_t area = (size_t)sides[i] * (size_t)sides[i], count = BATCH * CHANNELS * area;
        float *x = ane_alloc(3 * count, sizeof *x), *results[] = {x + count, x + 2 * count};
        assert_non_null(x);
        fill_uniform(x, count, i, 1);
        for (size_t at = 0; at < count; at++)
            x[at] = means[at / area % CHANNELS] + bounds[at / area % CHANNELS] * x[at];
        ane_graph *graph = new_graph(BATCH);
        ane_value *input =
            ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, CHANNELS, sides[i], sides[i]));
        ane_output(graph, "output", ane_batch_norm(graph, "norm", input));
        for (int on_sim = 0; on_sim < 2; on_sim++) {
            ane_session *session = new_session(graph, on_sim ? ANE_BACKEND_SIM : ANE_BACKEND_CPU);
            assert_ok(ane_session_write(session, "x", x, count));
            assert_ok(ane_session_forward(session, NULL));
            assert_ok(ane_session_read(session, "output", results[on_sim], count));
            assert_null(ane_session_describe(session)->fallback);
            ane_session_free(session);
        }
        assert_close(results[1], results[0], count, 1e-2);
        ane_graph_free(graph);
        free(x);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(channels_of_any_mean_and_variance_are_normalised),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
