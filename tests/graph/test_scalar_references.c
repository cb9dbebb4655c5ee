// The CPU backend against a scalar reference, node by node. Each reference is given the operands
// that the backend computed, so a failure names the op at fault.
#include "ane_train/base/memory.h"
#include "ane_train/cpu/cpu.h"
#include "ane_train/graph/ops.h"
#include "tests/graph/random_graph.h"
#include "tests/graph/scalar_reference.h"

enum { BATCH = 4, ROWS = 3, MOST_INPUTS = 2 };

// What has been compared so far.
typedef struct {
    bool ops[ANE_OPS], functions[ANE_UNARIES], derivatives[ANE_UNARIES];
} coverage;

// A short batch for each input of a graph.
typedef struct {
    ane_rows feeds[MOST_INPUTS];
    const void *rows[MOST_INPUTS][BATCH];
    float *data[MOST_INPUTS];
} random_inputs;

static void draw_input(const ane_value *input, float bound, random_inputs *inputs) {
    int index = input->attributes.index;
    assert_true(index < MOST_INPUTS && input->batch_axis == 0);
    size_t count = ane_shape_count(input->shape), row_length = count / BATCH;
    float *values = calloc(count, sizeof *values);
    assert_non_null(values);
    fill_uniform(values, count, count + index, input->classes ? 0.999f * input->classes : bound);
    for (size_t i = 0; input->classes && i < count; i++)
        memcpy(&values[i], &(int32_t){(int32_t)fabsf(values[i])}, sizeof(int32_t));
    for (int row = 0; row < BATCH; row++)
        inputs->rows[index][row] = values + (row < ROWS ? row : 0) * row_length;
    inputs->feeds[index] =
        (ane_rows){input->classes ? ANE_I32 : ANE_F32, BATCH, inputs->rows[index], row_length};
    inputs->data[index] = values;
}

static const char *name_of(const ane_value *node) {
    return node->op == ANE_OP_UNARY ? ane_unary_name(node->attributes.function)
                                    : ane_op_name(node->op);
}

// An fp32 sum can lose a share of its terms' size, so the tolerance grows with the operands, and
// with the largest result.
static double absolute_tolerance(const op_call *call, const double *expected) {
    if (call->node->op == ANE_OP_UNARY) return 1e-6;
    double largest = 0;
    for (int operand = 0; operand < call->node->operand_count; operand++)
        for (size_t i = 0; i < ane_shape_count(call->node->operands[operand]->shape); i++)
            largest = fmax(largest, fabsf(call->operands[operand][i]));
    for (size_t i = 0; i < ane_shape_count(call->node->shape); i++)
        largest = fmax(largest, fabs(expected[i]));
    return 1e-5 * largest;
}

static void check_node(const op_call *call, const float *actual, coverage *covered) {
    const ane_value *node = call->node;
    size_t count = ane_shape_count(node->shape);
    double *expected = calloc(count, sizeof *expected);
    assert_true(expected && OP_REFERENCES[node->op]);
    OP_REFERENCES[node->op](call, expected);
    double tolerance = absolute_tolerance(call, expected);
    for (size_t i = 0; i < count; i++)
        if (!(fabs(actual[i] - expected[i]) <= tolerance + 1e-5 * fabs(expected[i])))
            fail_msg("%s to %s: element %zu is %.9g, not %.9g", name_of(node),
                     ane_shape_print(node->shape).text, i, actual[i], expected[i]);
    free(expected);
    covered->ops[node->op] = true;
    if (node->op == ANE_OP_UNARY) covered->functions[node->attributes.function] = true;
    if (node->op == ANE_OP_UNARY_GRAD) covered->derivatives[node->attributes.function] = true;
}

// Makes a backward pass whose result number i is the value of node i.
static ane_pass *pass_with_every_node_as_result(const ane_graph *graph) {
    ane_pass *pass;
    assert_ok(
        ane_pass_build(graph, &(ane_pass_request){.training = true, .backward = true}, &pass));
    pass->result_count = 0;
    pass->loss = -1;
    pass->backward = false;
    for (size_t id = 0; id < pass->graph->node_count; id++) {
        ane_result result = {.kind = ANE_RESULT_VALUE, .value = pass->graph->nodes[id], .name = ""};
        assert_ok(ane_pass_add_result(pass, result));
    }
    return pass;
}

static void check_every_node(const ane_graph *graph, float input_bound, coverage *covered) {
    random_inputs inputs = {0};
    for (size_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op == ANE_OP_INPUT)
            draw_input(graph->nodes[id], input_bound, &inputs);
    ane_pass *pass = pass_with_every_node_as_result(graph);
    ane_executor_context context = {.graph = graph};
    assert_ok(ane_store_create(graph, graph->node_count, &context.store));
    assert_ok(ane_pool_create(1, &context.pool));
    ane_executor *cpu;
    void *plan;
    bool overflowed = false;
    ane_executor_run run = {.inputs = {inputs.feeds, ROWS, .random_key = 7, .serial = 1},
                            .loss_scale = 256};
    assert_ok(ane_cpu_create(&context, &cpu));
    assert_ok(cpu->ops->plan(cpu, pass, &plan));
    assert_ok(cpu->ops->run(cpu, plan, &run, &overflowed));

    for (size_t id = 0; id < pass->graph->node_count; id++) {
        op_call call = {.node = pass->graph->nodes[id], .run = &run, .store = context.store};
        for (int i = 0; i < call.node->operand_count; i++)
            call.operands[i] = cpu->ops->result(cpu, plan, call.node->operands[i]->id);
        check_node(&call, cpu->ops->result(cpu, plan, id), covered);
    }
    cpu->ops->free_plan(cpu, plan);
    cpu->ops->free(cpu);
    ane_pool_free(context.pool);
    ane_store_free(context.store);
    ane_pass_free(pass);
    for (int i = 0; i < MOST_INPUTS; i++) free(inputs.data[i]);
}

// This is the group's set-up, because the other tests call the references.
static int every_op_and_function_has_a_reference(void **state) {
    (void)state;
    for (ane_op op = 0; op < ANE_OPS; op++)
        if (!OP_REFERENCES[op] && ane_op_class_of(op) != ANE_CLASS_ALIAS)
            fail_msg("scalar_ops.c has no reference for %s", ane_op_name(op));
    for (ane_unary function = 0; function < ANE_UNARIES; function++) {
        const unary_reference *row = &UNARY_REFERENCES[function];
        if (!row->value || !row->derivative ||
            (ane_unary_grad_reads_result(function) && !row->inverse))
            fail_msg("scalar_functions.c has no whole row for %s", ane_unary_name(function));
    }
    return 0;
}

static void every_op_matches_its_reference_in_random_graphs(void **state) {
    (void)state;
    coverage covered = {0};
    for (uint64_t seed = 0; seed < RANDOM_GRAPHS; seed++) {
        ane_graph *graph = make_random_graph(seed, BATCH).graph;
        check_every_node(graph, 1, &covered);
        ane_graph_free(graph);
    }
    for (ane_op op = 0; op < ANE_OPS; op++)
        if (!covered.ops[op] && ane_op_class_of(op) != ANE_CLASS_ALIAS)
            fail_msg("no graph of random_graph.c has %s", ane_op_name(op));
    for (ane_unary function = 0; function < ANE_UNARIES; function++)
        if (!covered.functions[function])
            fail_msg("no graph of random_graph.c has %s", ane_unary_name(function));
}

// The random graphs keep their values near 1. These are small, moderate and saturating.
static void every_function_matches_its_reference_over_a_wide_range(void **state) {
    (void)state;
    static const float bounds[] = {1e-3f, 4, 30};
    for (ane_unary function = 0; function < ANE_UNARIES; function++) {
        ane_graph *graph = new_graph(BATCH);
        ane_value *x = ane_mul(graph, ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 201)),
                               ane_parameter(graph, "one", ANE_SHAPE(1), ANE_INIT_CONSTANT, 1));
        if (UNARY_REFERENCES[function].needs_positive_input) x = ane_abs(graph, x);
        ane_attributes attributes = {.function = function};
        ane_value *y = ane_graph_append(graph, ANE_OP_UNARY, &x, 1, x->shape, attributes);
        ane_graph_set_loss(graph, ane_sum(graph, y));
        for (size_t i = 0; i < ANE_LENGTH(bounds); i++) {
            coverage covered = {0};
            check_every_node(graph, bounds[i], &covered);
            assert_true(covered.functions[function] && covered.derivatives[function]);
        }
        ane_graph_free(graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_matches_its_reference_in_random_graphs),
        cmocka_unit_test(every_function_matches_its_reference_over_a_wide_range),
    };
    return cmocka_run_group_tests(tests, every_op_and_function_has_a_reference, NULL);
}
