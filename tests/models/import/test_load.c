// Loads weights that other frameworks named and laid out.
#include "ane_train/base/safetensors.h"
#include "ane_train/graph/graph.h"
#include "tests/support/sessions.h"

typedef struct {
    const char *name;
    ane_shape shape;
} entry;

static char notice[256];

static void keep_notice(void *context, ane_event event, const char *message) {
    (void)context, (void)event;
    snprintf(notice, sizeof notice, "%s", message);
}

// Entry i holds 100 i, 100 i + 1, and so on. Gives the model's weights after loading them.
static float *load(const char *spec, const entry *entries, size_t count, ane_status expected) {
    ane_tensor_writer writer = {0};
    for (size_t i = 0; i < count; i++) {
        float *values = ane_tensor_writer_add(&writer, "", entries[i].name, entries[i].shape);
        for (size_t j = 0; j < ane_shape_count(entries[i].shape); j++)
            values[j] = (float)(100 * i + j);
    }
    assert_ok(ane_tensor_writer_save(&writer, temp_path("foreign")));
    ane_tensor_writer_free(&writer);

    ane_graph *graph = new_graph(1);
    ane_layers(graph, spec, ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 2, 1, 3)), 1);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.on_event = keep_notice;
    ane_session *session, *untouched = new_session(graph, ANE_BACKEND_CPU);
    assert_ok(ane_session_create(graph, &config, &session));
    notice[0] = '\0';
    assert_int_equal(ane_session_load(session, temp_path("foreign")), expected);
    if (expected) assert_same_weights(session, untouched);
    float *weights = expected ? NULL : all_weights(session, &count);
    ane_session_free(session);
    ane_session_free(untouched);
    ane_graph_free(graph);
    return weights;
}

#define ENTRIES(...) (entry[]){__VA_ARGS__}, ANE_LENGTH(((entry[]){__VA_ARGS__}))
#define assert_loaded(weights, ...)                             \
    do {                                                        \
        const float expected[] = {__VA_ARGS__};                 \
        float *actual = (weights);                              \
        assert_memory_equal(actual, expected, sizeof expected); \
        free(actual);                                           \
    } while (0)

static const char CHAIN[] = "linear:1:bias=0,relu,linear:1:bias=0,linear:1:bias=0";

static void equal_names_match_silently(void **state) {
    (void)state;
    assert_loaded(load(CHAIN,
                       ENTRIES({"3.weight", ANE_SHAPE(1, 1)}, {"2.weight", ANE_SHAPE(1, 1)},
                               {"0.weight", ANE_SHAPE(1, 6)}, {"1.num_batches_tracked", {0}}),
                       ANE_OK),
                  200, 201, 202, 203, 204, 205, 100, 0);
    assert_string_equal(notice, "");
}

static void other_names_match_by_shape_and_number(void **state) {
    (void)state;
    assert_loaded(load(CHAIN,
                       ENTRIES({"fc10.weight", ANE_SHAPE(1, 1)}, {"fc9.weight", ANE_SHAPE(1, 1)},
                               {"first.weight", ANE_SHAPE(1, 6)}),
                       ANE_OK),
                  200, 201, 202, 203, 204, 205, 100, 0);
    assert_contains(notice, "matched by shape and order");
}

static void channels_last_weights_are_turned(void **state) {
    (void)state;
    assert_loaded(load("conv:2:1:bias=0,flatten,dropout,linear:1:bias=0",
                       ENTRIES({"layers.0.weight", ANE_SHAPE(2, 1, 1, 2)},
                               {"layers.3.weight", ANE_SHAPE(1, 6)}),
                       ANE_OK),
                  0, 1, 2, 3, 100, 102, 104, 101, 103, 105);
    assert_contains(notice, "channels moved first");
}

static void what_does_not_fit_changes_nothing(void **state) {
    (void)state;
    free(load(CHAIN,
              ENTRIES({"in.weight", ANE_SHAPE(1, 6)}, {"enc.weight", ANE_SHAPE(1, 1)},
                      {"dec.weight", ANE_SHAPE(1, 1)}),
              ANE_E_FORMAT));
    assert_contains(ane_last_error(), "dec.weight or enc.weight could be 2.weight");
    free(load("linear:1", ENTRIES({"0.weight", ANE_SHAPE(1, 7)}, {"0.bias", ANE_SHAPE(1)}),
              ANE_E_FORMAT));
    assert_contains(ane_last_error(), "0.weight is [1, 7], but this model's is [1, 6]");
    free(load("linear:1", ENTRIES({"0.weight", ANE_SHAPE(1, 6)}), ANE_E_FORMAT));
    assert_contains(ane_last_error(), "no tensor for 0.bias");
    free(load("linear:1:bias=0", ENTRIES({"0.weight", ANE_SHAPE(1, 6)}, {"0.bias", ANE_SHAPE(1)}),
              ANE_E_FORMAT));
    assert_contains(ane_last_error(), "no place for the tensor 0.bias");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_names_match_silently),
        cmocka_unit_test(other_names_match_by_shape_and_number),
        cmocka_unit_test(channels_last_weights_are_turned),
        cmocka_unit_test(what_does_not_fit_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
