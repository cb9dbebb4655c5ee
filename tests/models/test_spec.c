#include "ane_train/base/text.h"
#include "ane_train/graph/graph.h"
#include "tests/support/sessions.h"

static ane_graph *build(const char *spec, bool text) {
    ane_graph *graph = new_graph(2);
    ane_value *x = text ? ane_index_input(graph, "x", ANE_SHAPE(ANE_BATCH, 6), 10)
                        : ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 1, 8, 8));
    ane_output(graph, "output", ane_layers(graph, spec, x, 10));
    return graph;
}

static void assert_parameters(const char *spec, bool text, const char *expected) {
    ane_graph *graph = build(spec, text);
    assert_ok(ane_graph_status(graph));
    ane_text list = {0};
    for (size_t i = 0; i < graph->name_count; i++)
        if (graph->names[i].kind == ANE_TENSOR_PARAMETER)
            ane_text_printf(&list, "%s%s ", graph->names[i].name,
                            ane_shape_print(graph->names[i].value->shape).text);
    assert_string_equal(list.data, expected);
    ane_text_free(&list);
    ane_graph_free(graph);
}

static void layers_are_named_and_shaped_as_in_pytorch(void **state) {
    (void)state;
    const char *mlp =
        "0.weight[5, 64] 0.bias[5] 2.weight[3, 5] 2.bias[3] 4.weight[10, 3] 4.bias[10] ";
    assert_parameters("mlp:5,3", false, mlp);
    assert_parameters(" Linear:5, ReLU, linear : outputs=3, relu, linear ", false, mlp);
    assert_parameters("mlp", false, "0.weight[10, 64] 0.bias[10] ");
    assert_parameters("cnn:4", false,
                      "0.weight[4, 1, 3, 3] 0.bias[4] 4.weight[10, 64] 4.bias[10] ");
    assert_parameters("conv:2:5:stride=2:padding=0:bias=false,batch_norm,flatten,linear:10,bias=0",
                      false,
                      "0.weight[2, 1, 5, 5] 1.weight[2] 1.bias[2] 1.running_mean[2] "
                      "1.running_var[2] 3.weight[10, 8] ");
    assert_parameters("avgpool:4,flatten,residual(rmsnorm,linear:4,dropout:0.1)", false,
                      "2.0.weight[4] 2.1.weight[4, 4] 2.1.bias[4] ");
    assert_parameters(
        "embedding:4,attention:2:bias=0,linear", true,
        "0.weight[10, 4] 1.qkv.weight[12, 4] 1.proj.weight[4, 4] 2.weight[10, 4] 2.bias[10] ");
    assert_parameters(
        "gpt:layers=1,heads=2,width=4", true,
        "tokens.weight[10, 4] positions.weight[6, 4] blocks.0.norm1.weight[4] "
        "blocks.0.qkv.weight[12, 4] blocks.0.proj.weight[4, 4] blocks.0.norm2.weight[4] "
        "blocks.0.up.weight[16, 4] blocks.0.down.weight[4, 16] norm.weight[4] ");
}

static double deviation(ane_session *session, const char *name) {
    size_t count = tensor_named(session, name)->count;
    float *values = calloc(count, sizeof *values);
    assert_ok(ane_session_read(session, name, values, count));
    double squares = 0;
    for (size_t i = 0; i < count; i++) squares += (double)values[i] * values[i];
    free(values);
    return sqrt(squares / (double)count);
}

static void weights_start_at_their_usual_sizes(void **state) {
    (void)state;
    ane_graph *mlp = build("mlp:300", false), *gpt = build("gpt:2:2:64:bias=1", true);
    ane_session *a = new_session(mlp, ANE_BACKEND_CPU), *b = new_session(gpt, ANE_BACKEND_CPU);
    assert_near(deviation(a, "0.weight"), 1 / sqrt(3 * 64), 1e-3);
    assert_near(deviation(b, "blocks.1.up.weight"), 0.02, 5e-4);
    assert_near(deviation(b, "blocks.1.down.weight"), 0.01, 3e-4);
    assert_true(deviation(b, "blocks.1.up.bias") == 0 && deviation(b, "norm.weight") == 1);
    ane_session_free(a), ane_session_free(b);
    ane_graph_free(mlp), ane_graph_free(gpt);
}

static void assert_refused(const char *spec, bool text, const char *message) {
    ane_graph *graph = build(spec, text);
    assert_fails(ane_graph_status(graph), ANE_E_ARGUMENT, message);
    ane_graph_free(graph);
}

static void an_impossible_model_is_explained(void **state) {
    (void)state;
    assert_refused("linear:5,rellu", false,
                   "layer 1: \"rellu\" is not a layer; the layers are linear,");
    assert_refused("", false, "expected a layer's name at its end");
    assert_refused("linear:5,,relu", false, "at \",relu\"");
    assert_refused("linear:5;relu", false, "expected its end at \";relu\"");
    assert_refused("linear:abc", false, "expected a number");
    assert_refused("mlp:0", false, "whole number from 1");
    assert_refused("linear:2.5", false, "whole number");
    assert_refused("linear:1e12", false, "whole number");
    assert_refused("linear:2000000000", false, "over the limit");
    assert_refused("linear:5,10", false, "too many arguments");
    assert_refused("mlp:5,relu", false, "expected its end");
    assert_refused("conv", false, "\"channels\"");
    assert_refused("conv:4:kernal=5", false, "no argument \"kernal\"");
    assert_refused("linear:5,conv:4", false,
                   "layer 1: conv: takes [batch, channels, height, width], not [2, 5]");
    assert_refused("maxpool,maxpool,maxpool,maxpool", false,
                   "layer 3: max_pool: a window of 2 by 2");
    assert_refused("flatten,residual(linear:5)", false, "[2, 64] and [2, 5]");
    assert_refused("residual(relu,dropout:2)", false, "layer 0.1: dropout");
    assert_refused("residual(relu", false, "expected residual(");
    assert_refused("gpt", false, "takes text");
    assert_refused("mlp:5", true, "text needs gpt");
    assert_refused("gpt:heads=5", true, "5 heads do not divide width 128");
    assert_refused("gpt:context=9", true, "the context is 9");
    ane_text deep = {0};
    for (int i = 0; i < 5000; i++) ane_text_printf(&deep, "residual(");
    assert_refused(deep.data, false, "nest at most");
    ane_text_free(&deep);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_are_named_and_shaped_as_in_pytorch),
        cmocka_unit_test(weights_start_at_their_usual_sizes),
        cmocka_unit_test(an_impossible_model_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
