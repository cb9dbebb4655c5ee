// The planner: fusion, layouts and threads change the time that a pass takes, and nothing else.
#include "tests/cpu/graphs.h"

// ThreadSanitizer is thirty times slower, and a race shows in few problems.
#ifdef __SANITIZE_THREAD__
enum { PROBLEM_DIVISOR = 6 };
#else
enum { PROBLEM_DIVISOR = 1 };
#endif

typedef problem problem_maker(uint64_t seed, int largest);

static cpu_settings fast_settings(int threads) {
    return (cpu_settings){
        .isa = ane_isa_best(), .fuse = true, .use_panels = true, .threads = threads};
}

// Both runs use one instruction set and add in nearly the same order, so rounding does not change
// the sign before a ReLU or the argmax of a pool.
static void check_fusion(problem_maker *make, int largest, uint64_t problems) {
    for (uint64_t seed = 0; seed < problems / PROBLEM_DIVISOR; seed++) {
        char what[32];
        snprintf(what, sizeof what, "seed %d", (int)seed);
        problem p = make(seed, largest);
        cpu_settings fast = fast_settings(1 + (int)(seed % 4));
        fast.use_panels = seed % 5 != 0;
        fast.fuse = seed % 7 != 0;
        assert_settings_agree(&p, fast, (cpu_settings){.isa = fast.isa, .threads = 1}, 2e-4, what);
        problem_free(&p);
    }
}

static void dense_networks_match_unfused_plans(void **state) {
    (void)state;
    check_fusion(random_dense_problem, 530, 100);
}

static void image_networks_match_unfused_plans(void **state) {
    (void)state;
    check_fusion(random_image_problem, 97, 120);
}

static void sequence_networks_match_unfused_plans(void **state) {
    (void)state;
    check_fusion(random_sequence_problem, 65, 20);
}

static problem spec_problem(const char *spec, int batch, ane_shape sample, const char *watch) {
    problem_options options = {.element = ANE_U8, .density = 0.2f, .watch = watch};
    return problem_create(classifier(spec, batch, sample, 10), options);
}

static void an_mlp_is_fused_into_its_matmuls_and_its_loss(void **state) {
    (void)state;
    problem p = spec_problem("mlp:70,20", 9, ANE_SHAPE(ANE_BATCH, 50), NULL);
    trial t = trial_create(&p, fast_settings(2));
    assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_MATMUL), 8);
    assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_INPUT), 1);           // The labels.
    assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_APPLY_GRADIENT), 3);  // The biases.
    assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_PARAMETER), 0);
    assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_UNARY), 0);
    assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_UNARY_GRAD), 0);
    trial_free(&t);
    problem_free(&p);
}

static void pools_are_fused_unless_watched(void **state) {
    (void)state;
    const char *spec = "conv:16,relu,maxpool,conv:5,tanh,maxpool,flatten,linear:10";
    for (size_t watched = 0; watched < 2; watched++) {
        problem p = spec_problem(spec, 3, ANE_SHAPE(ANE_BATCH, 1, 12, 12), watched ? "1" : NULL);
        trial t = trial_create(&p, fast_settings(2));
        assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_MAX_POOL), watched);
        assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_UNPOOL), watched);
        assert_int_equal(trial_count_steps(&t, ANE_CPU_KERNEL_TRANSPOSE), 2 + 2 * watched);
        trial_free(&t);
        problem_free(&p);
    }
}

// Every convolution is frozen with its batch norm, whose statistics differ from the identity.
static ane_graph *frozen_resnet(const char *spec) {
    ane_graph *graph = classifier(spec, 3, ANE_SHAPE(ANE_BATCH, 3, 37, 30), 10);
    for (size_t i = 0; i < graph->name_count; i++) {
        ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_PARAMETER || strstr(entry->name, "fc.")) continue;
        entry->frozen = true;
        if (entry->value->shape.rank > 1) continue;
        entry->init = strstr(entry->name, "running_var") ? ANE_INIT_CONSTANT : ANE_INIT_UNIFORM;
        entry->init_scale = 0.7f;
    }
    return graph;
}

static void frozen_resnets_match_unfused_plans(void **state) {
    (void)state;
    static const char *const specs[] = {"resnet:1,1,width=40", "resnet:2,1,width=20,bottleneck=1"};
    for (size_t i = 0; i < ANE_LENGTH(specs); i++) {
        problem p = problem_create(frozen_resnet(specs[i]),
                                   (problem_options){.element = ANE_U8, .density = 1});
        assert_settings_agree(&p, fast_settings(2 + 2 * (int)i), REFERENCE_SETTINGS, 2e-4,
                              specs[i]);
        problem_free(&p);
    }
}

static void prepared_weights_follow_every_change_of_a_parameter(void **state) {
    (void)state;
    problem p = problem_create(frozen_resnet("resnet:1,width=8"),
                               (problem_options){.element = ANE_U8, .density = 1});
    trial used = trial_create(&p, fast_settings(1));
    assert_true(((const ane_cpu_plan *)used.plan)->weight_steps > 0);
    for (size_t changed = 0; changed < used.store->count; changed++) {
        assert_false(trial_run(&used, ANE_GRADIENTS_REPLACE, 1));
        trial fresh = trial_create(&p, fast_settings(1));
        for (size_t i = 0; i <= changed; i++) {
            float *values = trial_read(&used, i, ANE_STORE_VALUE);
            if (i == changed) {
                for (size_t j = 0; j < used.store->parameters[i].info.count; j++) values[j] *= 1.5f;
                ane_store_write(&used.store->parameters[i], ANE_STORE_VALUE, values);
            }
            ane_store_write(&fresh.store->parameters[i], ANE_STORE_VALUE, values);
            free(values);
        }
        assert_false(trial_run(&used, ANE_GRADIENTS_REPLACE, 1));
        assert_false(trial_run(&fresh, ANE_GRADIENTS_REPLACE, 1));
        assert_trials_agree(&used, &fresh, true, 0, used.store->parameters[changed].info.name);
        trial_free(&fresh);
    }
    trial_free(&used);
    problem_free(&p);
}

// Returns the most threads that any step uses with the default options, when eight are available.
static int threads_used(const char *spec, int batch, int inputs) {
    problem p = spec_problem(spec, batch, ANE_SHAPE(ANE_BATCH, inputs), NULL);
    ane_cpu_plan plan = {.pass = p.pass, .options = ane_cpu_options_for(NULL), .threads = 8};
    plan.options.blas_from = 0;
    assert_ok(ane_store_create(p.graph, 0, &plan.store));
    assert_ok(ane_cpu_plan_build(&plan));
    int most = 0;
    for (size_t i = 0; i < plan.step_count; i++) most = ANE_MAX(most, plan.steps[i].parts);
    ane_cpu_plan_release(&plan);
    ane_store_free(plan.store);
    problem_free(&p);
    return most;
}

static void small_graphs_stay_on_one_thread(void **state) {
    (void)state;
    assert_int_equal(threads_used("mlp:64,64", 128, 37), 1);
    assert_int_equal(threads_used("mlp:64", 64, 784), 1);
    assert_true(threads_used("mlp:64", 512, 784) > 1);
    assert_int_equal(threads_used("mlp:512", 128, 784), 8);
}

static void the_bits_are_the_same_however_a_run_is_shared(void **state) {
    (void)state;
    static problem_maker *const makers[] = {random_dense_problem, random_image_problem,
                                            random_sequence_problem};
    for (uint64_t seed = 0; seed < 90 / PROBLEM_DIVISOR; seed++) {
        problem p = makers[seed % 3](seed, seed % 3 ? 49 : 200);
        cpu_settings even = fast_settings(2 + (int)(seed % 2)), skewed = even;
        skewed.skewed = true;
        assert_settings_agree(&p, skewed, even, 0, "unequal portions");
        problem_free(&p);
    }
}

// The first thread's portion, after runs of this much work on cores of these speeds. At speed 1,
// one core would do the work in `work` seconds.
static double first_portion(ane_cpu_balance *balance, double work, const double speeds[2]) {
    for (int run = 0; run < 700; run++) {
        double longest = 0;
        for (int i = 0; i < 2; i++) {
            ane_cpu_portion p = balance->workers[i].portion;
            double seconds = work * (double)(p.end - p.begin) / (double)p.whole / speeds[i];
            if (i == 0 && run % 7 == 0) seconds *= 20;  // It was interrupted.
            if (balance->timing) balance->workers[i].seconds = seconds;
            longest = ANE_MAX(longest, seconds);
        }
        ane_cpu_balance_record(balance, longest);
    }
    ane_cpu_portion first = balance->workers[0].portion, second = balance->workers[1].portion;
    assert_true(first.begin == 0 && first.end == second.begin && second.end == first.whole);
    return (double)first.end / (double)first.whole;
}

static void portions_follow_the_speeds_of_the_cores(void **state) {
    (void)state;
    ane_cpu_balance balance;
    assert_ok(ane_cpu_balance_create(2, &balance));
    assert_near(first_portion(&balance, 0.01, (double[]){3, 2}), 0.6, 0.02);
    assert_near(first_portion(&balance, 0.01, (double[]){1, 2}), 1 / 3.0, 0.02);
    assert_near(first_portion(&balance, 0.01, (double[]){1, 1000}), 0.17, 0.02);
    assert_near(first_portion(&balance, 0.01, (double[]){1.02, 1}), 0.5, 0);
    assert_near(first_portion(&balance, 0.01, (double[]){1, 2}), 1 / 3.0, 0.02);
    assert_near(first_portion(&balance, 4e-4, (double[]){1, 2}), 0.5, 0);
    free(balance.workers);
}

static void a_plan_follows_the_store_into_a_new_layout(void **state) {
    (void)state;
    problem p = spec_problem("mlp:33", 5, ANE_SHAPE(ANE_BATCH, 20), NULL);
    trial moved = trial_create(&p, fast_settings(2)),
          row_major = trial_create(&p, REFERENCE_SETTINGS);
    ane_store_layout padded_rows = {
        .block = 1, .block_stride = 32, .strides = {32, 1}, .size = 33 * 32};
    assert_ok(ane_store_set_layout(&moved.store->parameters[0], padded_rows));
    uint64_t version = moved.store->parameters[0].version;
    assert_false(trial_run(&moved, ANE_GRADIENTS_UPDATE, 1));
    assert_false(trial_run(&row_major, ANE_GRADIENTS_UPDATE, 1));
    assert_trials_agree(&moved, &row_major, false, 1e-5, "padded rows");
    assert_true(moved.store->parameters[0].version > version);
    trial_free(&moved);
    trial_free(&row_major);
    problem_free(&p);
}

static void a_loss_that_is_not_finite_updates_nothing(void **state) {
    (void)state;
    static const char *const specs[] = {"flatten,linear:64,relu,linear:10",
                                        "conv:3,relu,maxpool,flatten,linear:10",
                                        "conv:3,tanh,maxpool,flatten,linear:10"};
    for (size_t i = 0; i < ANE_LENGTH(specs); i++) {
        problem p = problem_create(classifier(specs[i], 4, ANE_SHAPE(ANE_BATCH, 1, 8, 8), 10),
                                   (problem_options){.element = ANE_F32, .density = 0.1f});
        ((float *)p.data[0])[77] = NAN;
        trial t = trial_create(&p, fast_settings(2));
        float *before = trial_read(&t, 0, ANE_STORE_VALUE);
        assert_true(trial_run(&t, ANE_GRADIENTS_UPDATE, 1));
        float *after = trial_read(&t, 0, ANE_STORE_VALUE);
        assert_memory_equal(before, after, t.store->parameters[0].info.count * sizeof(float));
        free(before);
        free(after);
        trial_free(&t);
        problem_free(&p);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_networks_match_unfused_plans),
        cmocka_unit_test(image_networks_match_unfused_plans),
        cmocka_unit_test(sequence_networks_match_unfused_plans),
        cmocka_unit_test(an_mlp_is_fused_into_its_matmuls_and_its_loss),
        cmocka_unit_test(pools_are_fused_unless_watched),
        cmocka_unit_test(frozen_resnets_match_unfused_plans),
        cmocka_unit_test(prepared_weights_follow_every_change_of_a_parameter),
        cmocka_unit_test(small_graphs_stay_on_one_thread),
        cmocka_unit_test(the_bits_are_the_same_however_a_run_is_shared),
        cmocka_unit_test(portions_follow_the_speeds_of_the_cores),
        cmocka_unit_test(a_plan_follows_the_store_into_a_new_layout),
        cmocka_unit_test(a_loss_that_is_not_finite_updates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
