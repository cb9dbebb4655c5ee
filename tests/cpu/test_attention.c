// Fused attention gives what its separate ops give.
#include "ane_train/graph/ops.h"
#include "tests/cpu/trial.h"

typedef struct {
    int heads, key_heads, size, queries, keys;
    bool causal;
    bool one_projection;  // The queries, keys and values are slices of one tensor.
} attention_case;

static problem attention_problem(attention_case c) {
    ane_graph *g;
    assert_ok(ane_graph_create(2, &g));
    int width = c.heads * c.size, key_width = c.key_heads * c.size;
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, c.queries, 9)), *query, *key, *value;
    if (c.one_projection) {
        ane_value *all = ane_linear(g, "all", x, width + 2 * key_width, false);
        query = ane_slice(g, all, 2, 0, width);
        key = ane_slice(g, all, 2, width, key_width);
        value = ane_slice(g, all, 2, width + key_width, key_width);
    } else {
        ane_value *memory = ane_input(g, "memory", ANE_SHAPE(ANE_BATCH, c.keys, 7));
        query = ane_linear(g, "query", x, width, true);
        key = ane_linear(g, "key", memory, key_width, false);
        value = ane_linear(g, "value", memory, key_width, true);
    }
    ane_attend_options options = ane_attend_options_default();
    options.heads = c.heads;
    options.key_heads = c.key_heads;
    options.causal = c.causal;
    ane_value *mixed = ane_attend_with(g, ane_scale(g, query, 4), key, value, &options);
    ane_graph_set_loss(g, ane_mse(g, ane_linear(g, "out", mixed, 9, true), x));
    return problem_create(g, (problem_options){ANE_F32, .density = 1});
}

static void check_on_each_instruction_set(const problem *p) {
    for (ane_isa isa = ANE_ISA_PORTABLE; isa < ANE_ISAS; isa++) {
        if (!ane_isa_supported(isa)) continue;
        cpu_settings fused = {isa, .fuse = true, .threads = 3, .skewed = true};
        assert_settings_agree(p, fused, REFERENCE_SETTINGS, 2e-5, ane_isa_name(isa));
    }
}

static void attention_is_fused_in_both_passes(void **state) {
    (void)state;
    static const attention_case cases[] = {
        {2, 2, 32, 37, 37, true, true},  {4, 2, 16, 33, 33, true, false},
        {3, 1, 80, 16, 16, true, true},  {2, 1, 16, 5, 49, false, false},
        {2, 2, 48, 35, 3, false, false},
    };
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        problem p = attention_problem(cases[i]);
        trial t = trial_create(&p, (cpu_settings){.fuse = true, .threads = 1});
        assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_ATTENTION_WEIGHTS), 1);
        assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_ATTENTION_WEIGHTS_GRAD), 1);
        assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_ATTENTION_SUM), 4);
        assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_SOFTMAX), 0);
        trial_free(&t);
        check_on_each_instruction_set(&p);
        problem_free(&p);
    }
}

// Here the heads are not split from a wider tensor, the scale is negative, and the weights have
// another reader.
static void attention_written_by_hand_is_fused_too(void **state) {
    (void)state;
    ane_graph *g;
    assert_ok(ane_graph_create(3, &g));
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 20, 16));
    ane_value *scores = ane_append_matmul(g, ane_linear(g, "query", x, 16, true), false,
                                          ane_linear(g, "key", x, 16, false), true);
    ane_value *weights = ane_output(g, "weights", ane_softmax(g, ane_scale(g, scores, -3)));
    ane_value *mixed = ane_matmul(g, weights, ane_linear(g, "value", x, 32, true));
    ane_graph_set_loss(g, ane_mse(g, ane_linear(g, "out", mixed, 16, true), x));
    problem p = problem_create(g, (problem_options){ANE_F32, .density = 1});
    trial t = trial_create(&p, (cpu_settings){.fuse = true, .threads = 1});
    assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_ATTENTION_SUM), 4);
    trial_free(&t);
    check_on_each_instruction_set(&p);
    problem_free(&p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_is_fused_in_both_passes),
        cmocka_unit_test(attention_written_by_hand_is_fused_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
