// A matmul that is too long for the device is split, and the host must not copy its pieces.
#include "ane_train/compiler/compiler.h"
#include "tests/compiler/compare.h"

// The head is split twice, so that its slices and concats nest.
static ane_graph *long_head(void) {
    enum { CLASSES = 33000 };
    ane_graph *graph = new_graph(2);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 4));
    x = ane_linear(graph, "head", ane_linear(graph, "body", x, 4, false), CLASSES, false);
    ane_value *labels = ane_index_input(graph, "labels", ANE_SHAPE(ANE_BATCH), CLASSES);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, x, labels, 0));
    return graph;
}

static void pieces_are_converted_in_place(void **state) {
    (void)state;
    ane_graph *graph = long_head();
    ane_pass_request request = {.training = true, .with_loss = true, .backward = true};
    ane_pass *pass;
    assert_ok(ane_pass_build(graph, &request, &pass));
    ane_compiler_result result;
    assert_ok(ane_compiler_compile(pass, graph, 0, ANE_WEIGHTS_INPUTS, &result));
    int staged = 0;
    for (int id = 0; id < result.graph.count; id++) {
        const ane_compiler_node *node = &result.graph.nodes[id];
        staged += node->target == ANE_TARGET_STAGED;
        if (node->op == ANE_OP_SLICE || node->op == ANE_OP_CONCAT)
            assert_int_not_equal(node->target, ANE_TARGET_CPU);
    }
    // The weights and the logits' gradient have 4 slices each. The logits and the weights' gradient
    // have 3 concats each.
    assert_int_equal(staged, 14);
    ane_compiler_result_free(&result);
    ane_pass_free(pass);
    compare_with_cpu(graph, (comparison){0});
    ane_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(pieces_are_converted_in_place)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
