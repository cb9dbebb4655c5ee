#include "ane_train/base/memory.h"
#include "ane_train/graph/graph.h"
#include "tests/support/sessions.h"

static ane_graph *build(const char *spec) {
    ane_graph *graph = new_graph(2);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 3, 224, 224));
    ane_output(graph, "output", ane_layers(graph, spec, x, 1000));
    return graph;
}

static void assert_shape(ane_graph *graph, const char *name, const char *expected) {
    assert_string_equal(ane_shape_print(ane_value_shape(ane_graph_find(graph, name))).text,
                        expected);
}

static void each_depth_has_the_published_number_of_parameters(void **state) {
    (void)state;
    static const struct {
        const char *spec;
        size_t parameters;
    } cases[] = {{"resnet18", 11689512},
                 {"ResNet34", 21797672},
                 {"resnet50", 25557032},
                 {"resnet:3,4,23,3,bottleneck=1", 44549160}};
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        ane_graph *graph = build(cases[i].spec);
        assert_ok(ane_graph_status(graph));
        size_t parameters = 0;
        for (size_t j = 0; j < graph->name_count; j++)
            if (ane_named_is_trainable(&graph->names[j]))
                parameters += ane_shape_count(graph->names[j].value->shape);
        assert_int_equal(parameters, cases[i].parameters);
        ane_graph_free(graph);
    }
}

static void tensors_are_named_and_shaped_as_in_timm(void **state) {
    (void)state;
    ane_graph *graph = build("resnet50");
    assert_shape(graph, "conv1.weight", "[64, 3, 7, 7]");
    assert_shape(graph, "maxpool", "[2, 64, 56, 56]");
    assert_shape(graph, "layer1.0.downsample.0.weight", "[256, 64, 1, 1]");
    assert_shape(graph, "layer2.0.downsample.1.running_var", "[512]");
    assert_shape(graph, "layer3.5.conv2.weight", "[256, 256, 3, 3]");
    assert_shape(graph, "layer4.2", "[2, 2048, 7, 7]");
    assert_shape(graph, "global_pool", "[2, 2048]");
    assert_shape(graph, "fc.weight", "[1000, 2048]");
    ane_graph_free(graph);
}

static void a_wrong_spec_says_what_is_expected(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"resnet", "as in resnet:2,2,2,2"},      {"resnet18:2", "as in resnet:2,2,2,2"},
        {"resnet:1,1,1,1,1", "1 to 4 stages"},   {"resnet:65", "at most 64 blocks"},
        {"resnet18:width=2000", "at most 1024"}, {"resnet19", "resnet18, resnet34 and resnet50"}};
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        ane_graph *graph = build(cases[i][0]);
        assert_fails(ane_graph_status(graph), ANE_E_ARGUMENT, cases[i][1]);
        ane_graph_free(graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_depth_has_the_published_number_of_parameters),
        cmocka_unit_test(tensors_are_named_and_shaped_as_in_timm),
        cmocka_unit_test(a_wrong_spec_says_what_is_expected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
