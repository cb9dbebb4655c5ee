// Language models on the simulator, at the loss scale that a session picks by itself.
#include "ane_train/base/memory.h"
#include "ane_train/base/random.h"
#include "tests/support/sessions.h"
#include "tests/support/tensors.h"

typedef struct {
    const char *spec;
    int vocabulary, window;
} llama_size;

static ane_graph *language_model(llama_size size) {
    ane_graph *graph = new_graph(1);
    ane_shape shape = ANE_SHAPE(ANE_BATCH, size.window);
    ane_value *x = ane_index_input(graph, "x", shape, size.vocabulary);
    ane_value *y = ane_index_input(graph, "y", shape, size.vocabulary);
    ane_value *logits = ane_layers(graph, size.spec, x, size.vocabulary);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, logits, y, 0));
    return graph;
}

// As in real text, a few tokens are frequent and most are rare.
static void write_tokens(ane_session *session, llama_size size) {
    size_t window = (size_t)size.window;
    int32_t *tokens = calloc(window + 1, sizeof *tokens);
    for (size_t i = 0; i <= window; i++)
        tokens[i] = (int32_t)powf((float)size.vocabulary - 1, ane_random_uniform(1, i));
    assert_ok(ane_session_write_indices(session, "x", tokens, window));
    assert_ok(ane_session_write_indices(session, "y", tokens + 1, window));
    free(tokens);
}

static void a_llama_follows_the_cpu_with_few_programs(void **state) {
    (void)state;
    llama_size size = is_thorough_run()
                          ? (llama_size){"llama:layers=12:heads=12:width=768", 32000, 256}
                          : (llama_size){"llama:layers=6:heads=2:width=128", 1024, 64};
    ane_graph *graph = language_model(size);
    tensor_list gradients[2];
    for (int on_sim = 0; on_sim < 2; on_sim++) {
        ane_session *session = new_session(graph, on_sim ? ANE_BACKEND_SIM : ANE_BACKEND_CPU);
        write_tokens(session, size);
        const ane_pass_info *pass;
        assert_ok(ane_session_backward(session, &pass));
        assert_false(pass->overflowed);
        gradients[on_sim] = read_gradients(session);
        const ane_session_info *info = ane_session_describe(session);
        assert_null(info->fallback);
        if (on_sim) assert_between(info->compiles, 1, ANE_MIN(12, info->programs_per_step - 1));
        if (on_sim) assert_true(info->device_share == 1);
        ane_session_free(session);
    }
    // Each gradient is held to its own norm, since those of queries and keys are tiny at the start.
    for (size_t i = 0; i < gradients[0].count; i++) {
        const named_tensor *expected = &gradients[0].tensors[i];
        double error =
            relative_error(gradients[1].tensors[i].values, expected->values, expected->count);
        if (!(error <= 0.1)) fail_msg("%s is %.0f%% off", expected->name, 100 * error);
    }
    for (int i = 0; i < 2; i++) tensor_list_free(&gradients[i]);
    ane_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_llama_follows_the_cpu_with_few_programs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
