// The compiler by itself, without a session or a device.
#include "ane_train/compiler/compiler.h"
#include "ane_train/compiler/ops.h"
#include "tests/support/sessions.h"

enum { BATCH = 8, INPUTS = 40, OUTPUTS = 10 };

// Builds mse(activation(x w), target).
static ane_graph *regression(ane_value *(*activation)(ane_graph *, ane_value *)) {
    ane_graph *graph = new_graph(BATCH);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, INPUTS));
    ane_value *target = ane_input(graph, "target", ANE_SHAPE(ANE_BATCH, OUTPUTS));
    ane_value *w = ane_parameter(graph, "w", ANE_SHAPE(INPUTS, OUTPUTS), ANE_INIT_UNIFORM, 0.1f);
    ane_graph_set_loss(graph, ane_mse(graph, activation(graph, ane_matmul(graph, x, w)), target));
    return graph;
}

typedef struct {
    ane_pass *pass;
    ane_compiler_result result;
} compiled;

static compiled compile(const ane_graph *graph, ane_weights weights) {
    compiled c;
    ane_pass_request request = {.training = true, .with_loss = true, .backward = true};
    assert_ok(ane_pass_build(graph, &request, &c.pass));
    assert_ok(ane_compiler_compile(c.pass, graph, 0, weights, &c.result));
    return c;
}

static void release(compiled *c) {
    ane_compiler_result_free(&c->result);
    ane_pass_free(c->pass);
}

static void every_row_that_places_an_op_can_emit_it(void **state) {
    (void)state;
    for (int op = 0; op < ANE_COMPILER_OPS; op++) {
        const ane_compiler_op *row = ane_compiler_op_of(op);
        assert_int_equal(row->choose_layout != NULL, row->emit != NULL);
        if (row->emit == ane_compiler_emit_binary) assert_non_null(row->mil_op.name);
    }
}

static void every_op_runs_on_the_device_or_says_why_not(void **state) {
    (void)state;
    for (int op = 0; op < ANE_COMPILER_OPS; op++) {
        const ane_compiler_op *row = ane_compiler_op_of(op);
        bool is_alias = op < ANE_OPS && ane_op_class_of((ane_op)op) == ANE_CLASS_ALIAS;
        if (is_alias || row->host_target == ANE_TARGET_LEAF) continue;
        if (!row->emit && !row->rewrite && !row->decompose && !row->host_reason)
            fail_msg("op %d has neither a rule for the device nor a reason", op);
    }
    for (int function = 0; function < ANE_UNARIES; function++) {
        const ane_compiler_activation *row = ane_compiler_activation_of((ane_unary)function);
        if (!row->forward == !row->host_reason)
            fail_msg("%s needs either a formula or a reason", ane_unary_name((ane_unary)function));
    }
}

static void a_function_without_a_row_runs_on_the_cpu(void **state) {
    (void)state;
    for (int has_row = 0; has_row < 2; has_row++) {
        ane_graph *graph = regression(has_row ? ane_tanh : ane_sin);
        compiled c = compile(graph, ANE_WEIGHTS_INPUTS);
        const ane_compiler_node *node = c.result.graph.nodes;
        while (node->op != ANE_OP_UNARY) node++;
        assert_int_equal(node->target, has_row ? ANE_TARGET_DEVICE : ANE_TARGET_CPU);
        if (!has_row) assert_contains(ane_compiler_host_reason(node), "M3");
        assert_int_equal(c.result.program_count, has_row ? 1 : 2);
        release(&c);
        ane_graph_free(graph);
    }
}

static void host_bytes_count_what_changes_each_step(void **state) {
    (void)state;
    enum { X = BATCH * INPUTS, W = INPUTS * OUTPUTS, Y = BATCH * OUTPUTS };
    // x, w and the targets go in. The outputs, for the loss, and w's gradient come out.
    ane_graph *graph = regression(ane_tanh);
    compiled c = compile(graph, ANE_WEIGHTS_INPUTS);
    assert_int_equal(c.result.host_bytes, 2 * (X + W + Y + Y + W));
    release(&c);

    ane_session *session = new_session(graph, ANE_BACKEND_SIM);
    static const float zeros[X];
    assert_ok(ane_session_write(session, "x", zeros, X));
    assert_ok(ane_session_write(session, "target", zeros, Y));
    assert_ok(ane_session_backward(session, NULL));
    assert_int_equal(ane_session_describe(session)->host_bytes_per_step, 2 * (X + W + Y + Y + W));
    ane_session_free(session);
    ane_graph_free(graph);
}

static ane_value *times_frozen_matrix(ane_graph *graph, ane_value *x) {
    ane_value *v = ane_parameter(graph, "v", ANE_SHAPE(OUTPUTS, OUTPUTS), ANE_INIT_UNIFORM, 0.1f);
    ane_graph_freeze(graph, "v");
    return ane_matmul(graph, x, v);
}

static void a_frozen_weight_adds_no_host_bytes(void **state) {
    (void)state;
    ane_graph *plain = regression(ane_tanh), *frozen = regression(times_frozen_matrix);
    compiled a = compile(plain, ANE_WEIGHTS_INPUTS), b = compile(frozen, ANE_WEIGHTS_INPUTS);
    assert_int_equal(b.result.host_bytes, a.result.host_bytes);
    release(&a);
    release(&b);
    ane_graph_free(plain);
    ane_graph_free(frozen);
}

// The weights would take 32 GiB as fp16, so this passes only if no blob is allocated.
static void a_model_larger_than_memory_compiles(void **state) {
    (void)state;
    enum { WIDTH = 16384, LAYERS = 64 };
    ane_graph *graph = new_graph(BATCH);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, WIDTH));
    for (int i = 0; i < LAYERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        x = ane_matmul(graph, x,
                       ane_parameter(graph, name, ANE_SHAPE(WIDTH, WIDTH), ANE_INIT_UNIFORM, 1));
    }
    ane_graph_set_loss(graph, ane_mean(graph, x));
    compiled c = compile(graph, ANE_WEIGHTS_BAKED);
    const ane_compiler_partition *partition = c.result.partitions;
    while (partition->target != ANE_TARGET_DEVICE) partition++;
    // The second weight follows the file's header, and the first weight's record and 512 MiB.
    assert_contains(partition->program.text.data, "offset = uint64(536871040)");
    assert_contains(partition->program.ports_json, "\"w1\"");
    release(&c);
    ane_graph_free(graph);
}

static void the_writer_takes_any_rank_and_shares_constants(void **state) {
    (void)state;
    ane_mil_writer writer = {0};
    ane_shape shape = ANE_SHAPE(2, 3);
    ane_mil_write_input(&writer, "x", shape);
    for (int i = 0; i < 2; i++)
        ane_mil_write_op(
            &writer, i ? "b" : "a", shape, "mul",
            ANE_MIL_ARGS(ane_mil_variable("x", i ? "a" : "x"), ane_mil_fp16("y", -1.5f)));
    ane_mil_write_output(&writer, "b");
    ane_text text = {0};
    assert_ok(ane_mil_writer_finish(&writer, &text));
    assert_contains(text.data,
                    "(tensor<fp16, [2, 3]> x) {\n"
                    "        fp16 k0 = const()[name = string(\"k0\"), val = fp16(-0x1.8p+0)];\n"
                    "        tensor<fp16, [2, 3]> a = mul(x = x, y = k0)[name = string(\"a\")];\n"
                    "        tensor<fp16, [2, 3]> b = mul(x = a, y = k0)[name = string(\"b\")];\n"
                    "    } -> (b);\n}\n");
    ane_text_free(&text);
    ane_mil_writer_free(&writer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_that_places_an_op_can_emit_it),
        cmocka_unit_test(every_op_runs_on_the_device_or_says_why_not),
        cmocka_unit_test(a_function_without_a_row_runs_on_the_cpu),
        cmocka_unit_test(host_bytes_count_what_changes_each_step),
        cmocka_unit_test(a_frozen_weight_adds_no_host_bytes),
        cmocka_unit_test(a_model_larger_than_memory_compiles),
        cmocka_unit_test(the_writer_takes_any_rank_and_shares_constants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
