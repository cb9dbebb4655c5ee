// Loads weights that other frameworks named and laid out.
#include "ane_train/base/safetensors.h"
#include "ane_train/graph/graph.h"
#include "tests/support/sessions.h"

typedef struct {
    const char *name;
    ane_shape shape;
} entry;

static char notice[1024];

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

static void whole_layers_tell_a_convolution_from_its_batch_norm(void **state) {
    (void)state;
    assert_loaded(
        load("conv:1:1,batchnorm",
             ENTRIES({"bn1.bias", ANE_SHAPE(1)}, {"bn1.weight", ANE_SHAPE(1)},
                     {"bn1.running_mean", ANE_SHAPE(1)}, {"bn1.running_var", ANE_SHAPE(1)},
                     {"conv1.bias", ANE_SHAPE(1)}, {"conv1.weight", ANE_SHAPE(1, 2, 1, 1)}),
             ANE_OK),
        500, 501, 400, 100, 0, 200, 300);
}

static void the_layout_of_keras_is_named(void **state) {
    (void)state;
    free(load("linear:1", ENTRIES({"dense/kernel", ANE_SHAPE(6, 1)}, {"dense/bias", ANE_SHAPE(1)}),
              ANE_E_FORMAT));
    assert_contains(ane_last_error(), "dense/kernel is in the transposed layout of Keras");
}

// Loads a convolution [1, 2, 2, 2], which holds 0 to 7 in a file with this header. Gives the
// model's second weight, which is 1 if the file was read as it lies and 2 if it was turned.
static float second_weight(const char *header) {
    char bytes[512];
    const float values[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    uint64_t length = (uint64_t)snprintf(bytes + 8, sizeof bytes - 8, "%s", header);
    memcpy(bytes, &length, 8);
    memcpy(bytes + 8 + length, values, sizeof values);
    write_file(temp_path("conv"), bytes, 8 + length + sizeof values);
    ane_graph *graph = new_graph(1);
    ane_layers(graph, "conv:1:2:bias=0", ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 2, 2, 2)), 1);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.on_event = keep_notice;
    ane_session *session;
    float weights[8];
    assert_ok(ane_session_create(graph, &config, &session));
    assert_ok(ane_session_load(session, temp_path("conv")));
    assert_ok(ane_session_read(session, "0.weight", weights, 8));
    ane_session_free(session);
    ane_graph_free(graph);
    return weights[1];
}

#define SORTED_KEYS "\"c.weight\":{\"data_offsets\":[0,32],\"dtype\":\"F32\",\"shape\":[1,2,2,2]}}"
#define USUAL_KEYS "\"c.weight\":{\"dtype\":\"F32\",\"shape\":[1,2,2,2],\"data_offsets\":[0,32]}}"

static void the_writer_settles_a_shape_that_reads_both_ways(void **state) {
    (void)state;
    assert_true(second_weight("{\"__metadata__\":null," SORTED_KEYS) == 2);
    assert_true(second_weight("{\"__metadata__\":{\"epoch\":\"3\"}," SORTED_KEYS) == 2);
    assert_true(second_weight("{\"__metadata__\":{\"format\":\"mlx\"}," USUAL_KEYS) == 2);
    assert_true(second_weight("{\"__metadata__\":{\"format\":\"pt\"}," SORTED_KEYS) == 1);
    assert_null(strstr(notice, "taken to be"));
    assert_true(second_weight("{" USUAL_KEYS) == 1);
    assert_contains(notice, "taken to be in PyTorch's layout");
}

static ane_model *model_of(const char *name, const char *content, const char *spec, uint64_t seed) {
    ane_data *data;
    ane_model *model;
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.model = spec;
    config.seed = seed;
    config.on_event = keep_notice;
    write_text(temp_path(name), content);
    assert_ok(ane_data_open(temp_path(name), ANE_SPLIT_TRAIN, &data));
    assert_ok(ane_model_create(data, &config, &model));
    ane_data_free(data);
    return model;
}

// Reads the first element of a row of a parameter.
static float row_of(ane_model *model, const char *name, size_t row) {
    float values[64];
    const ane_tensor_info *tensor = tensor_named(ane_model_session(model), name);
    assert_ok(ane_session_read(ane_model_session(model), name, values, tensor->count));
    return values[row * tensor->count / (size_t)tensor->shape.dims[0]];
}

static void another_number_of_classes_gets_a_new_last_layer(void **state) {
    (void)state;
    const char *two = "x,kind\n1.5,cat\n2.5,dog\n0.5,cat\n3.5,dog\n";
    const char *three = "x,kind\n1.5,ant\n2.5,bee\n0.5,cat\n3.5,ant\n4.5,bee\n0.7,cat\n";
    ane_model *old = model_of("2.csv", two, "mlp:4", 1),
              *tuned = model_of("3.csv", three, "mlp:4", 2);
    float fresh[] = {row_of(tuned, "2.weight", 0), row_of(tuned, "2.weight", 2)};

    assert_ok(ane_session_save(ane_model_session(old), temp_path("unnamed")));
    assert_fails(ane_session_load(ane_model_session(tuned), temp_path("unnamed")), ANE_E_FORMAT,
                 "2.weight is [2, 4]");
    assert_ok(ane_model_load_weights(tuned, temp_path("unnamed")));
    assert_contains(notice, "layer 2 is new");
    assert_true(row_of(tuned, "0.weight", 3) == row_of(old, "0.weight", 3));
    assert_true(row_of(tuned, "2.weight", 2) == fresh[1]);

    // Our own file names its classes, so "cat" moves from row 0 to row 2.
    assert_ok(ane_model_save(old, temp_path("named")));
    assert_ok(ane_model_load_weights(tuned, temp_path("named")));
    assert_contains(notice, "1 were loaded by name");
    assert_true(row_of(tuned, "2.weight", 0) == fresh[0]);
    assert_true(row_of(tuned, "2.weight", 2) == row_of(old, "2.weight", 0));
    assert_true(row_of(tuned, "2.bias", 2) == row_of(old, "2.bias", 0));
    ane_model_free(tuned);

    tuned = model_of("3.csv", three, "mlp:5", 2);
    assert_fails(ane_model_load_weights(tuned, temp_path("named")), ANE_E_FORMAT,
                 "0.weight is [4, 1]");
    ane_model_free(tuned);
    ane_model_free(old);
}

static void known_characters_keep_their_embedding(void **state) {
    (void)state;
    const char *spec = "gpt:layers=1,heads=1,width=4,context=2";
    ane_model *old = model_of("1.txt", "bcdbcdbcdbcdbcdbcdbcdbcdbcdbcdbcdbcd", spec, 1);
    ane_model *tuned = model_of("2.txt", "abcdabcdabcdabcdabcdabcdabcdabcdabcd", spec, 2);
    float fresh = row_of(tuned, "tokens.weight", 0);
    assert_ok(ane_model_save(old, temp_path("gpt")));
    assert_ok(ane_model_load_weights(tuned, temp_path("gpt")));
    assert_true(row_of(tuned, "tokens.weight", 0) == fresh);
    assert_true(row_of(tuned, "tokens.weight", 3) == row_of(old, "tokens.weight", 2));
    assert_true(row_of(tuned, "blocks.0.down.weight", 1) == row_of(old, "blocks.0.down.weight", 1));
    ane_model_free(tuned);
    ane_model_free(old);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_names_match_silently),
        cmocka_unit_test(other_names_match_by_shape_and_number),
        cmocka_unit_test(channels_last_weights_are_turned),
        cmocka_unit_test(what_does_not_fit_changes_nothing),
        cmocka_unit_test(whole_layers_tell_a_convolution_from_its_batch_norm),
        cmocka_unit_test(the_layout_of_keras_is_named),
        cmocka_unit_test(the_writer_settles_a_shape_that_reads_both_ways),
        cmocka_unit_test(another_number_of_classes_gets_a_new_last_layer),
        cmocka_unit_test(known_characters_keep_their_embedding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
