// Whatever the device's quirks, training runs its matmuls there and follows the CPU's loss. With
// ANE_TRAIN_THOROUGH set, every workload takes all 130 steps, and there are more combinations.
#include "ane_train/base/random.h"
#include "ane_train/base/text.h"
#include "ane_train/devices/sim/sim.h"
#include "tests/support/workloads.h"

enum { STEPS = 130, FEW_STEPS = 6, STEPS_PAST_40_PROGRAMS = 42 };

// The programs in a step when there is no fallback, with weights as inputs and with them baked.
static const int PROGRAMS_PER_STEP[WORKLOADS][2] = {[MLP] = {1, 2}, [CNN] = {3, 6}, [GPT] = {1, 2}};

static ane_data *data[WORKLOADS];
static float expected[WORKLOADS][STEPS];

static int set_up(void **state) {
    (void)state;
    for (workload kind = 0; kind < WORKLOADS; kind++) {
        data[kind] = workload_data(kind);
        cpu_losses(data[kind], workload_config(kind, 0, NULL), STEPS, expected[kind]);
        assert_true(expected[kind][STEPS - 1] < expected[kind][0] - 0.2);
    }
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    for (workload kind = 0; kind < WORKLOADS; kind++) ane_data_free(data[kind]);
    return 0;
}

// Resumes from a checkpoint with the count of compiles at zero, as the command does in a new
// process.
static ane_trainer *restart(ane_trainer *trainer, workload kind, const ane_config *config) {
    const char *path = temp_path("capped.safetensors");
    assert_ok(ane_trainer_save(trainer, path));
    ane_trainer_free(trainer);
    ane_sim_forget_compiles();
    trainer = new_trainer(data[kind], config);
    assert_ok(ane_trainer_restore(trainer, path));
    return trainer;
}

static int steps_for(workload kind, ane_weights weights, ane_quirks quirks) {
    if (kind == MLP || is_thorough_run()) return STEPS;
    bool counts_programs = ane_quirk_on(quirks, ANE_QUIRK_VALUE_DEPENDENT_COMPILE);
    return counts_programs && weights == ANE_WEIGHTS_BAKED ? STEPS_PAST_40_PROGRAMS : FEW_STEPS;
}

static void train_under(ane_quirks quirks, workload kind, ane_weights weights) {
    ane_text names = {0};
    for (ane_quirk quirk = 0; quirk < ANE_QUIRK_COUNT; quirk++)
        if (ane_quirk_on(quirks, quirk)) ane_text_printf(&names, "%s,", ane_quirk_name(quirk));
    ane_config config = workload_config(kind, weights, NULL);
    config.quirks = names.data;
    ane_sim_forget_compiles();
    ane_trainer *trainer = new_trainer(data[kind], &config);
    for (int i = 0; i < steps_for(kind, weights, quirks); i++) {
        const ane_step *step;
        ane_status status = ane_trainer_step(trainer, &step);
        if (status == ANE_E_COMPILE_LIMIT && ane_quirk_on(quirks, ANE_QUIRK_COMPILE_CAP)) {
            trainer = restart(trainer, kind, &config);
            status = ane_trainer_step(trainer, &step);
        }
        if (status || !(fabsf(step->loss - expected[kind][i]) <= 0.03) || step->skipped)
            fail_msg("%s with weights %d under %s at step %d: %s", workload_name(kind), weights,
                     names.data, i, status ? ane_last_error() : "the loss is not the CPU's");
    }
    assert_string_equal(info_of(trainer)->backend, "sim");
    if (info_of(trainer)->fallback)
        assert_true(info_of(trainer)->programs_per_step >=
                    PROGRAMS_PER_STEP[kind][ANE_WEIGHTS_INPUTS]);
    else
        assert_int_equal(info_of(trainer)->programs_per_step, PROGRAMS_PER_STEP[kind][weights]);
    ane_trainer_free(trainer);
    ane_text_free(&names);
}

static void train_all_under(ane_quirks quirks) {
    for (workload kind = 0; kind < WORKLOADS; kind++) {
        train_under(quirks, kind, ANE_WEIGHTS_INPUTS);
        train_under(quirks, kind, ANE_WEIGHTS_BAKED);
    }
}

// Training cannot go on under wrong-values or the quirks after it, or only the stand-in has them.
enum { SURVIVABLE = ANE_QUIRK_WRONG_VALUES };

static void each_quirk_alone_is_survived(void **state) {
    (void)state;
    for (int quirk = 0; quirk < SURVIVABLE; quirk++) train_all_under(ane_quirk_bit(quirk));
}

static ane_quirks random_quirks(uint64_t seed) {
    ane_quirks set = 0;
    for (int quirk = 0; quirk < SURVIVABLE; quirk++) {
        bool wanted = ane_random_uniform(seed, quirk) < 0.3f;
        for (int other = 0; other < quirk; other++)
            wanted &= !(ane_quirk_on(set, other) && ane_quirks_contradict(quirk, other));
        if (wanted) set |= ane_quirk_bit(quirk);
    }
    return set;
}

static void combinations_are_survived(void **state) {
    (void)state;
    train_all_under(ane_quirk_bit(ANE_QUIRK_SINGLE_INPUT) | ane_quirk_bit(ANE_QUIRK_TIER_0_ONLY));
    for (uint64_t seed = 0; seed < (is_thorough_run() ? 40 : 6); seed++)
        train_all_under(random_quirks(ane_random(seed, 0)));
}

static void wrong_values_are_refused_before_any_update(void **state) {
    (void)state;
    for (int i = 0; i < 2 * WORKLOADS; i++) {
        ane_config config = workload_config(i / 2, i % 2, NULL);
        ane_trainer *untouched = new_trainer(data[i / 2], &config);
        config.quirks = "wrong-values";
        ane_trainer *trainer = new_trainer(data[i / 2], &config);
        assert_fails(ane_trainer_step(trainer, NULL), ANE_E_DEVICE, "wrong values");
        assert_same_weights(session_of(trainer), session_of(untouched));
        assert_int_equal(ane_trainer_progress(trainer)->step->step, 0);
        ane_trainer_free(trainer);
        ane_trainer_free(untouched);
    }
}

static void each_quirk_costs_no_more_rungs_than_it_must(void **state) {
    (void)state;
    static const struct {
        const char *quirk;
        ane_weights weights;
        const char *rung;
        int fallbacks, programs_per_step;
    } cases[] = {
        {"wide-rows,uniform-surfaces,small-pool", ANE_WEIGHTS_INPUTS, "whole", 0, 1},
        {"only-dialect-1.0,stall-after-failure", ANE_WEIGHTS_INPUTS, "dialect-1.0", 1, 1},
        {"no-memory-route", ANE_WEIGHTS_INPUTS, "other-route", 1, 1},
        {"no-memory-route", ANE_WEIGHTS_BAKED, "whole", 0, 2},
        {"single-input", ANE_WEIGHTS_INPUTS, "packed", 1, 1},
        {"no-large-programs", ANE_WEIGHTS_INPUTS, "host-softmax,one-product", 2, 5},
        {"value-dependent-compile", ANE_WEIGHTS_BAKED, "host-softmax", 1, 3},
        {"tier-0-only", ANE_WEIGHTS_BAKED, "host-softmax,one-product,products-only", 3, 5},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        event_log log = {0};
        ane_config config = workload_config(MLP, cases[i].weights, &log);
        config.quirks = cases[i].quirk;
        ane_trainer *trainer = new_trainer(data[MLP], &config);
        take_steps(trainer, STEPS_PAST_40_PROGRAMS);
        assert_string_equal(info_of(trainer)->rung, cases[i].rung);
        assert_int_equal(info_of(trainer)->programs_per_step, cases[i].programs_per_step);
        assert_int_equal(log.counts[ANE_EVENT_FALLBACK], cases[i].fallbacks);
        assert_int_equal(info_of(trainer)->fallback != NULL, cases[i].fallbacks > 0);
        ane_trainer_free(trainer);
    }
}

// If all surfaces must have one size, each of this model's 37 surfaces takes 8 MB.
static void large_programs_mix_sizes_if_the_device_allows(void **state) {
    (void)state;
    for (int uniform = 0; uniform < 2; uniform++) {
        ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, NULL);
        config.model =
            "linear:2048,linear:2048,linear:8,linear:8,linear:8,linear:8,linear:8,linear:5";
        config.quirks = uniform ? "uniform-surfaces" : NULL;
        ane_trainer *trainer = new_trainer(data[MLP], &config);
        take_steps(trainer, 1);
        const ane_surface_info *surface;
        assert_ok(ane_session_surface(session_of(trainer), "0.bias", &surface));
        assert_int_equal(surface->bytes, uniform ? 8 << 20 : 64 << 10);
        assert_string_equal(info_of(trainer)->rung, uniform ? "one-size" : "whole");
        ane_trainer_free(trainer);
    }
}

static void a_cap_on_compiles_has_its_own_status(void **state) {
    (void)state;
    ane_config config = workload_config(MLP, ANE_WEIGHTS_BAKED, NULL);
    config.quirks = "compile-cap";
    ane_sim_forget_compiles();
    ane_trainer *trainer = new_trainer(data[MLP], &config);
    take_steps(trainer, ANE_SIM_COMPILE_CAP - 1);
    assert_fails(ane_trainer_step(trainer, NULL), ANE_E_COMPILE_LIMIT, "compiles no more");
    assert_string_equal(info_of(trainer)->rung, "whole");
    assert_int_equal(ane_trainer_progress(trainer)->step->step, ANE_SIM_COMPILE_CAP - 1);
    ane_trainer_free(trainer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_quirk_costs_no_more_rungs_than_it_must),
        cmocka_unit_test(wrong_values_are_refused_before_any_update),
        cmocka_unit_test(large_programs_mix_sizes_if_the_device_allows),
        cmocka_unit_test(a_cap_on_compiles_has_its_own_status),
        cmocka_unit_test(each_quirk_alone_is_survived),
        cmocka_unit_test(combinations_are_survived),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
