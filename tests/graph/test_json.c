// A graph that is written as JSON and read again is the same graph, at any batch size.
#include "ane_train/graph/graph_json.h"
#include "tests/graph/random_graph.h"
#include "tests/support/sessions.h"

static char *json_of(const ane_graph *graph) {
    char *json;
    assert_ok(ane_graph_status(graph));
    assert_ok(ane_graph_to_json(graph, graph->nodes[0], &json));
    return json;
}

static void assert_same_node(const ane_value *a, const ane_value *b) {
    ane_attributes first = a->attributes, second = b->attributes;
    assert_true(a->op == b->op && ane_shape_equal(a->shape, b->shape));
    assert_true(a->classes == b->classes && a->ignorable == b->ignorable);
    assert_true(a->batch_axis == b->batch_axis && a->block == b->block);
    assert_int_equal(a->operand_count, b->operand_count);
    for (int i = 0; i < a->operand_count; i++)
        assert_int_equal(a->operands[i]->id, b->operands[i]->id);
    if (first.values)
        assert_memory_equal(first.values, second.values, ane_shape_count(a->shape) * sizeof(float));
    // A mean divides by a number that was worked out in floats from the batch size.
    assert_near(first.scalar, second.scalar, 1e-6f * fabsf(first.scalar));
    first.values = second.values;
    first.scalar = second.scalar;
    assert_memory_equal(&first, &second, offsetof(ane_attributes, centered) + sizeof(bool));
}

static void assert_same_graph(const ane_graph *a, const ane_graph *b) {
    assert_true(a->node_count == b->node_count && a->name_count == b->name_count);
    for (size_t id = 0; id < a->node_count; id++) assert_same_node(a->nodes[id], b->nodes[id]);
    for (size_t i = 0; i < a->name_count; i++) {
        const ane_graph_name *first = &a->names[i], *second = ane_graph_named(b, first->name);
        assert_non_null(second);
        assert_true(first->value->id == second->value->id && first->kind == second->kind);
        assert_true(first->output == second->output && first->frozen == second->frozen);
        assert_true(first->init == second->init && first->init_scale == second->init_scale);
        assert_int_equal(first->next_state ? first->next_state->id : -1,
                         second->next_state ? second->next_state->id : -1);
    }
    assert_int_equal(a->loss->id, b->loss->id);
}

static void a_random_graph_reads_as_if_built_for_another_batch(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        ane_graph *written = make_random_graph(seed, 4).graph, *read = new_graph(7);
        ane_graph *expected = make_random_graph(seed, 7).graph;
        char *json = json_of(written);
        ane_value *result;
        assert_ok(ane_graph_from_json(read, json, &result));
        assert_same_graph(expected, read);
        free(json);
        ane_graph_free(written);
        ane_graph_free(read);
        ane_graph_free(expected);
    }
}

static void a_graph_that_is_tied_to_its_batch_size_keeps_it(void **state) {
    (void)state;
    for (int mixes_rows = 0; mixes_rows < 2; mixes_rows++) {
        ane_graph *g = new_graph(4), *other = new_graph(5), *same = new_graph(4);
        ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 3)), *result;
        ane_value *w = ane_parameter(g, "w", ANE_SHAPE(4, 3), ANE_INIT_NORMAL, 1);
        ane_graph_freeze(g, "w");
        ane_graph_set_loss(g,
                           ane_mean(g, mixes_rows ? ane_slice(g, x, 0, 1, 2) : ane_add(g, x, w)));
        char *json = json_of(g);
        int batch = 5;
        assert_ok(ane_graph_json_fix_batch(json, &batch));
        assert_int_equal(batch, 4);
        assert_fails(ane_graph_from_json(other, json, &result), ANE_E_FORMAT,
                     "batch size of 4, not 5");
        assert_ok(ane_graph_from_json(same, json, &result));
        assert_same_graph(g, same);
        assert_int_equal(same->mixes_rows != NULL, mixes_rows);
        free(json);
        ane_graph_free(g);
        ane_graph_free(other);
        ane_graph_free(same);
    }
}

// Node 0 is numbers [2, 3], and node 1 is indices [2] of 4 classes.
static void assert_node_refused(const char *node, const char *message) {
    char json[512];
    snprintf(json, sizeof json,
             "{'batch':2,'result':0,'nodes':[{'op':'input','name':'x','shape':[2,3]},"
             "{'op':'input','name':'y','shape':[2],'classes':4},{%s}]}",
             node);
    for (char *quote = json; (quote = strchr(quote, '\''));) *quote = '"';
    ane_graph *graph = new_graph(2);
    ane_value *result;
    assert_fails(ane_graph_from_json(graph, json, &result), ANE_E_FORMAT, message);
    assert_contains(ane_last_error(), "node 2");
    ane_graph_free(graph);
}

static void a_damaged_node_is_refused_by_number(void **state) {
    (void)state;
    assert_node_refused("'op':'fft'", "no op \"fft\"");
    assert_node_refused("'op':'add','operands':[0,2],'shape':[2,3]", "\"operands\"");
    assert_node_refused("'op':'add','operands':[0],'shape':[2,3]", "cannot give [2, 3]");
    assert_node_refused("'op':'matmul','operands':[0,0],'shape':[2,3]", "matmul");
    assert_node_refused("'op':'slice','operands':[0],'shape':[2,2],'axis':1,'start':2", "slice");
    assert_node_refused("'op':'lookup','operands':[0,1],'shape':[2,3]", "lookup");
    assert_node_refused("'op':'cross_entropy','operands':[0,1],'shape':[2]", "cross_entropy");
    assert_node_refused("'op':'permute','operands':[0],'shape':[2,2],'order':[0,0]", "permute");
    assert_node_refused("'op':'constant_tensor','shape':[3],'values':[1,2]", "\"values\"");
    assert_node_refused("'op':'constant','shape':[],'scalar':1e99", "\"scalar\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_random_graph_reads_as_if_built_for_another_batch),
        cmocka_unit_test(a_graph_that_is_tied_to_its_batch_size_keeps_it),
        cmocka_unit_test(a_damaged_node_is_refused_by_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
