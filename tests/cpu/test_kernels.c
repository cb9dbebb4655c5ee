// Compares each instruction set's kernels with the portable ones, and with the definitions. Sizes
// are small, as this also runs under an emulator.
#include <float.h>

#include "tests/cpu/graphs.h"

#define FOR_EACH_ISA(isa)                            \
    for (ane_isa isa = 0; (isa) < ANE_ISAS; (isa)++) \
        if (ane_isa_supported(isa))

static cpu_settings fused(ane_isa isa) {
    return (cpu_settings){.isa = isa, .fuse = true, .use_panels = true, .threads = 2};
}

static void check_against_portable(problem p) {
    FOR_EACH_ISA(isa)
    assert_settings_agree(&p, fused(isa), REFERENCE_SETTINGS, 1e-4, ane_isa_name(isa));
    problem_free(&p);
}

static void random_graphs_match_portable(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        check_against_portable(random_dense_problem(seed, 65));
        check_against_portable(random_image_problem(seed, 17));
        if (seed < 4) check_against_portable(random_sequence_problem(seed, 17));
    }
}

static void sparse_panels_of_every_width_match_portable(void **state) {
    (void)state;
    static const char *const specs[] = {"mlp:16", "mlp:31", "mlp:48", "mlp:64,64", "mlp:130"};
    for (size_t i = 0; i < ANE_LENGTH(specs); i++) {
        ane_graph *graph = classifier(specs[i], 27, ANE_SHAPE(ANE_BATCH, 150), 3);
        check_against_portable(problem_create(graph, (problem_options){ANE_U8, .density = 0.1f}));
    }
}

// Gives each `alike` neighbouring rows of the first input the same values.
static void repeat_rows(const problem *p, int alike) {
    const ane_rows *feed = &p->feeds[0];
    size_t size = feed->row_length * (feed->element == ANE_U8 ? 1 : sizeof(float));
    for (int row = 0; row < feed->count; row++)
        if (row % alike) memcpy((void *)feed->rows[row], feed->rows[row - 1], size);
}

// Scattered zeros choose the tile of two panels, and repeated rows choose the tall ones. The sizes
// leave an odd panel, a narrow last panel, rows after the last tile, and parts of a word of terms.
// Three threads have other panels and rows, so they choose other tiles, and must give the same
// bits.
static void every_sparse_tile_gives_the_same_sums(void **state) {
    (void)state;
    static const struct {
        const char *spec;
        int batch, inputs;
    } sizes[] = {{"mlp:128", 27, 70}, {"mlp:187", 7, 200}, {"mlp:230", 67, 40}};
    for (size_t i = 0; i < ANE_LENGTH(sizes) * 6; i++) {
        ane_shape sample = ANE_SHAPE(ANE_BATCH, sizes[i / 6].inputs);
        problem p = problem_create(classifier(sizes[i / 6].spec, sizes[i / 6].batch, sample, 3),
                                   (problem_options){i % 2 ? ANE_U8 : ANE_F32, .density = 0.2f});
        repeat_rows(&p, 1 << i % 3);
        for (int use_panels = 0; use_panels < 2; use_panels++) {
            cpu_settings one = {ane_isa_best(), true, use_panels, .threads = 1}, three = one;
            three.threads = 3;
            assert_settings_agree(&p, one, REFERENCE_SETTINGS, 1e-4, "one thread");
            assert_settings_agree(&p, three, one, 0, "three threads");
        }
        problem_free(&p);
    }
}

// The first block of terms takes the sparse loop and the second the dense one, and both add to the
// sums of a last panel that is narrower than the others.
static void dense_and_sparse_blocks_add_to_the_same_sums(void **state) {
    (void)state;
    ane_graph *graph = classifier("mlp:230", 9, ANE_SHAPE(ANE_BATCH, 2 * ANE_CPU_DEPTH), 3);
    problem p = problem_create(graph, (problem_options){ANE_U8, .density = 0.1f});
    for (int row = 0; row < 9; row++)
        memset((uint8_t *)p.feeds[0].rows[row] + ANE_CPU_DEPTH, 1 + row, ANE_CPU_DEPTH);
    cpu_settings packed = {ane_isa_best(), .fuse = true, .threads = 1};
    assert_settings_agree(&p, packed, REFERENCE_SETTINGS, 1e-4, "packed weights");
    problem_free(&p);
}

// The unfused plan turns fed bytes into floats before any matmul reads them.
static void fed_bytes_of_every_density_match_their_floats(void **state) {
    (void)state;
    static const int sizes[][2] = {{16, 16}, {17, 33}, {17, 65}, {131, 15}, {15, 131}, {150, 281}};
    static const float densities[] = {0.1f, 0.9f, 1};
    for (size_t i = 0; i < ANE_LENGTH(sizes) * ANE_LENGTH(densities); i++) {
        const int *size = sizes[i % ANE_LENGTH(sizes)];
        ane_graph *graph = classifier("linear:64", size[0], ANE_SHAPE(ANE_BATCH, size[1]), 64);
        problem_options options = {ANE_U8, .density = densities[i / ANE_LENGTH(sizes)]};
        check_against_portable(problem_create(graph, options));
    }
}

// Hidden layers that are wider than a block of rows, a residual sum, and a narrow head. If `fold`
// is set, the head reads the last layer as a matrix of another width.
static problem residual_problem(ane_value *(*activate)(ane_graph *, ane_value *), bool fold,
                                const char *watch) {
    enum { ROWS = 19, WIDTH = 320 };
    ane_graph *g;
    assert_ok(ane_graph_create(ROWS, &g));
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 9));
    x = ane_name(g, "hidden", activate(g, ane_linear(g, "0", x, WIDTH, true)));
    x = ane_linear(g, "1", x, WIDTH, true);
    x = ane_add(g, x, ane_linear(g, "2", x, WIDTH, true));
    if (fold) x = ane_reshape(g, x, ANE_SHAPE(ANE_BATCH, 2, WIDTH / 2));
    ane_graph_set_loss(g, ane_mean(g, ane_tanh(g, ane_linear(g, "3", x, 3, true))));
    return problem_create(g, (problem_options){ANE_F32, .density = 1, .watch = watch});
}

static size_t count_results_in_panels(const problem *p) {
    trial t = trial_create(p, fused(ane_isa_best()));
    const ane_cpu_plan *plan = t.plan;
    size_t count = 0;
    for (const ane_cpu_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        count += step->kind == ANE_CPU_KERNEL_MATMUL && step->result && step->matmul.c.block;
    trial_free(&t);
    return count;
}

// The three layers and their gradients lie in panels, but for a layer that is folded or watched.
static void results_in_panels_match_portable(void **state) {
    (void)state;
    problem problems[] = {
        residual_problem(ane_relu, false, NULL), residual_problem(ane_tanh, false, NULL),
        residual_problem(ane_relu, true, NULL), residual_problem(ane_relu, false, "hidden")};
    static const size_t in_panels[] = {6, 6, 4, 4};
    for (size_t i = 0; i < ANE_LENGTH(problems); i++) {
        assert_int_equal(count_results_in_panels(&problems[i]), in_panels[i]);
        check_against_portable(problems[i]);
    }
}

static void pooled_gradients_of_many_filters_match_portable(void **state) {
    (void)state;
    ane_graph *graph = classifier("conv:16,relu,conv:67,relu,maxpool,flatten,linear:3", 2,
                                  ANE_SHAPE(ANE_BATCH, 1, 4, 5), 3);
    check_against_portable(problem_create(graph, (problem_options){ANE_F32, .density = 1}));
}

static const float *result_named(const trial *t, const char *name, ane_result_kind kind) {
    const ane_pass *pass = t->problem->pass;
    for (size_t i = 0; i < pass->result_count; i++)
        if (pass->results[i].kind == kind && strcmp(pass->results[i].name, name) == 0)
            return t->executor->ops->result(t->executor, t->plan, i);
    fail();
    return NULL;
}

// A graph with the input "x" and the output "y", whose loss is the sum of y.
static problem sum_of(ane_graph *graph, ane_value *y, float density) {
    ane_graph_set_loss(graph, ane_sum(graph, ane_output(graph, "y", y)));
    return problem_create(graph, (problem_options){ANE_F32, density, .watch = "x"});
}

static void check_matmul(int m, int n, int k, float density) {
    ane_graph *graph;
    assert_ok(ane_graph_create(m, &graph));
    ane_value *input = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, k));
    problem p = sum_of(graph, ane_linear(graph, "w", input, n, false), density);
    FOR_EACH_ISA(isa) {
        trial t = trial_create(&p, fused(isa));
        assert_false(trial_run(&t, ANE_GRADIENTS_REPLACE, 1));
        const float *x = p.data[0], *y = result_named(&t, "y", ANE_RESULT_VALUE);
        float *w = trial_read(&t, 0, ANE_STORE_VALUE);
        for (int i = 0; i < m * n; i++) {
            double sum = 0;
            for (int term = 0; term < k; term++) sum += x[i / n * k + term] * w[i % n * k + term];
            assert_near(y[i], sum, 1e-5);
        }
        free(w);
        trial_free(&t);
    }
    problem_free(&p);
}

static void matmuls_across_blocks_match_the_definition(void **state) {
    (void)state;
    check_matmul(1, 1, 1, 1);
    check_matmul(531, 3, 131, 1);
    check_matmul(3, 1100, 131, 0.1f);
    check_matmul(29, 70, 257, 0.3f);
}

// The weight is read in panels or as it is, by one thread or by several.
static void a_row_times_a_large_matrix_matches_the_definition(void **state) {
    (void)state;
    enum { N = 133, K = 149 };
    ane_graph *graph;
    assert_ok(ane_graph_create(1, &graph));
    ane_value *row = ane_tanh(graph, ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, K)));
    problem p = sum_of(graph, ane_linear(graph, "w", row, N, true), 1);
    FOR_EACH_ISA(isa)
    for (int way = 0; way < 4; way++) {
        trial t = trial_create(&p, (cpu_settings){isa, true, way % 2, .threads = way < 2 ? 1 : 4});
        assert_false(trial_run(&t, ANE_GRADIENTS_REPLACE, 1));
        const float *x = p.data[0], *y = result_named(&t, "y", ANE_RESULT_VALUE);
        float *w = trial_read(&t, 0, ANE_STORE_VALUE), *bias = trial_read(&t, 1, ANE_STORE_VALUE);
        for (int i = 0; i < N; i++) {
            double sum = bias[i];
            for (int term = 0; term < K; term++) sum += tanhf(x[term]) * w[i * K + term];
            assert_near(y[i], sum, 1e-5);
        }
        free(w);
        free(bias);
        trial_free(&t);
    }
    problem_free(&p);
}

static double gelu(double x) {
    return x / (1 + exp(-2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static void functions_are_accurate_over_their_range(void **state) {
    (void)state;
    enum { COUNT = 1201 };
    static const struct {
        ane_value *(*build)(ane_graph *, ane_value *);
        double (*exact)(double);
        double largest, tolerance;
    } functions[] = {{ane_exp, exp, 80, 3e-7},
                     {ane_tanh, tanh, 1e4, 4e-7},
                     {ane_sigmoid, sigmoid, 1e4, 4e-7},
                     {ane_gelu, gelu, 1e4, 3e-5}};
    for (size_t f = 0; f < ANE_LENGTH(functions); f++) {
        ane_graph *graph;
        assert_ok(ane_graph_create(1, &graph));
        ane_value *input = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, COUNT));
        problem p = sum_of(graph, functions[f].build(graph, input), 1);
        float *x = p.data[0];
        for (int i = 0; i < COUNT; i++)
            x[i] = (float)((i % 2 ? -1 : 1) * functions[f].largest * pow(0.98, i));
        FOR_EACH_ISA(isa) {
            trial t = trial_create(&p, fused(isa));
            assert_false(trial_run(&t, ANE_GRADIENTS_REPLACE, 1));
            const float *y = result_named(&t, "y", ANE_RESULT_VALUE);
            for (int i = 0; i < COUNT; i++) {
                double exact = functions[f].exact(x[i]);
                assert_near(y[i], exact, functions[f].tolerance * fabs(exact) + 100 * FLT_MIN);
            }
            trial_free(&t);
        }
        problem_free(&p);
    }
}

static void batch_norm_keeps_a_small_variance_beside_a_large_mean(void **state) {
    (void)state;
    enum { ROWS = 40, PIXELS = 9 };
    ane_graph *graph;
    assert_ok(ane_graph_create(ROWS, &graph));
    ane_value *input = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 1, 3, 3));
    problem p = sum_of(graph, ane_batch_norm(graph, "norm", input), 1);
    for (int i = 0; i < ROWS * PIXELS; i++) ((float *)p.data[0])[i] = i % 2 ? 3001 : 2999;
    FOR_EACH_ISA(isa) {
        trial t = trial_create(&p, fused(isa));
        assert_false(trial_run(&t, ANE_GRADIENTS_REPLACE, 1));
        const float *y = result_named(&t, "y", ANE_RESULT_VALUE);
        for (int i = 0; i < ROWS * PIXELS; i++) assert_near(y[i], i % 2 ? 1 : -1, 2e-3);
        trial_free(&t);
    }
    problem_free(&p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_match_portable),
        cmocka_unit_test(sparse_panels_of_every_width_match_portable),
        cmocka_unit_test(every_sparse_tile_gives_the_same_sums),
        cmocka_unit_test(dense_and_sparse_blocks_add_to_the_same_sums),
        cmocka_unit_test(fed_bytes_of_every_density_match_their_floats),
        cmocka_unit_test(results_in_panels_match_portable),
        cmocka_unit_test(pooled_gradients_of_many_filters_match_portable),
        cmocka_unit_test(matmuls_across_blocks_match_the_definition),
        cmocka_unit_test(a_row_times_a_large_matrix_matches_the_definition),
        cmocka_unit_test(functions_are_accurate_over_their_range),
        cmocka_unit_test(batch_norm_keeps_a_small_variance_beside_a_large_mean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
