// Training under each quirk, alone and in seeded combinations. Those that end or hang a process
// need the command's guard, and are tested with it. With ANE_TRAIN_THOROUGH set, the model is
// larger, every run takes all 130 steps, and there are more combinations.
#include "ane_train/base/random.h"
#include "ane_train/devices/sim/quirks.h"
#include "tests/standin/suite/helpers.h"
#include "tests/support/tensors.h"

enum { FULL_STEPS = 130, FEW_STEPS = 4 };

static float cpu_losses[FULL_STEPS];
static tensor_list first_weights, cpu_movement;  // The movement is that of the first FEW_STEPS.

// The optimizer is SGD, because Adam would hide a gradient of the wrong scale.
static ane_config config_for(ane_weights weights, const char *quirks) {
    ane_config config = small_config(weights, ANE_ROUTE_AUTO);
    config.quirks = quirks;
    config.optimizer = ANE_SGD;
    config.lr = 0.05f;
    if (is_thorough_run()) {
        config.model = "mlp:256";
        config.batch = 128;
    }
    return config;
}

static tensor_list movement_of_weights(ane_trainer *trainer) {
    tensor_list weights = read_parameters(session_of(trainer));
    tensor_list_subtract(&weights, &first_weights);
    return weights;
}

static int train_on_cpu(void **state) {
    (void)state;
    ane_config config = config_for(ANE_WEIGHTS_INPUTS, NULL);
    config.backend = ANE_BACKEND_CPU;
    ane_trainer *trainer = new_trainer(&config);
    first_weights = read_parameters(session_of(trainer));
    for (int i = 0; i < FULL_STEPS; i++) {
        cpu_losses[i] = take_steps(trainer, 1);
        if (i + 1 == FEW_STEPS) cpu_movement = movement_of_weights(trainer);
    }
    ane_trainer_free(trainer);
    return 0;
}

static int free_cpu_results(void **state) {
    (void)state;
    tensor_list_free(&first_weights);
    tensor_list_free(&cpu_movement);
    return 0;
}

static ane_trainer *resume_afresh(ane_trainer *trainer, const ane_config *config) {
    assert_ok(ane_trainer_save(trainer, temp_path("checkpoint")));
    ane_trainer_free(trainer);
    standin_restart();
    trainer = new_trainer(config);
    assert_ok(ane_trainer_restore(trainer, temp_path("checkpoint")));
    return trainer;
}

// Two quirks show only after many compiles.
static int steps_for(ane_weights weights, const char *quirks) {
    bool baked = weights == ANE_WEIGHTS_BAKED;
    if (is_thorough_run() || (baked && strcmp(quirks, "compile-cap") == 0)) return FULL_STEPS;
    return baked && strstr(quirks, "value-dependent") ? 45 : FEW_STEPS;
}

// The tolerance allows for the few ReLU inputs whose sign fp16 changes.
static void assert_weights_moved_as_on_cpu(ane_trainer *trainer, const char *quirks) {
    tensor_list movement = movement_of_weights(trainer);
    assert_tensors_close(&movement, &cpu_movement, 8e-2, quirks);
    tensor_list_free(&movement);
}

// Without a fallback, a step of this model is one program, or two if the weights are baked.
static void assert_runs_on_device(ane_trainer *trainer, ane_weights weights) {
    const ane_session_info *info = ane_session_describe(session_of(trainer));
    int fewest = weights == ANE_WEIGHTS_BAKED ? 2 : 1, matmuls = 5;
    assert_string_equal(info->backend, "standin");
    assert_between(info->programs_per_step, fewest, info->fallback ? matmuls : fewest);
}

static void assert_trains(ane_weights weights, const char *quirks) {
    new_machine(NULL);
    standin_restart();
    ane_config config = config_for(weights, quirks);
    ane_trainer *trainer = new_trainer(&config);
    for (int i = 0; i < steps_for(weights, quirks); i++) {
        const ane_step *step;
        ane_status status = ane_trainer_step(trainer, &step);
        if (status == ANE_E_COMPILE_LIMIT && strstr(quirks, "compile-cap")) {
            trainer = resume_afresh(trainer, &config);
            status = ane_trainer_step(trainer, &step);
        }
        if (status) fail_msg("%s, weights %d, step %d: %s", quirks, weights, i, ane_last_error());
        double gap = fabsf(step->loss - cpu_losses[i]);
        if (!(gap <= 0.01))
            fail_msg("%s, weights %d, step %d: the loss is off by %g", quirks, weights, i, gap);
        assert_runs_on_device(trainer, weights);
        if (i + 1 == FEW_STEPS) assert_weights_moved_as_on_cpu(trainer, quirks);
    }
    ane_trainer_free(trainer);
    assert_nothing_left();
}

static bool is_survivable(ane_quirk quirk) {
    return quirk != ANE_QUIRK_WRONG_VALUES && quirk != ANE_QUIRK_THROWS && quirk != ANE_QUIRK_HANGS;
}

static void trains_under_each_quirk(void **state) {
    (void)state;
    for (int baked = 0; baked < 2; baked++) {
        for (ane_quirk quirk = 0; quirk < ANE_QUIRK_COUNT; quirk++)
            if (is_survivable(quirk)) assert_trains(baked, ane_quirk_name(quirk));
        assert_trains(baked, "no-cache");
    }
}

static void draw_quirks(uint64_t seed, char names[1024]) {
    ane_quirks set = 0;
    *names = '\0';
    for (uint64_t i = 0; i < 3 + seed % 12; i++) {
        ane_quirk quirk = ane_random(ane_random(seed, 0), i) % ANE_QUIRK_COUNT;
        bool fits = is_survivable(quirk) && !ane_quirk_on(set, quirk);
        for (ane_quirk other = 0; other < ANE_QUIRK_COUNT; other++)
            fits = fits && !(ane_quirk_on(set, other) && ane_quirks_contradict(quirk, other));
        if (!fits) continue;
        size_t used = strlen(names);
        snprintf(names + used, 1024 - used, set ? ",%s" : "%s", ane_quirk_name(quirk));
        set |= ane_quirk_bit(quirk);
    }
}

static void trains_under_combinations(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < (is_thorough_run() ? 48 : 24); seed++) {
        char names[1024];
        draw_quirks(seed, names);
        for (int baked = 0; baked < 2; baked++) assert_trains(baked, names);
    }
}

static void wrong_values_are_refused_before_the_first_update(void **state) {
    (void)state;
    for (int baked = 0; baked < 2; baked++) {
        ane_config config = config_for(baked, "wrong-values");
        ane_trainer *trainer = new_trainer(&config);
        assert_int_equal(ane_trainer_step(trainer, NULL), ANE_E_DEVICE);
        assert_int_equal(ane_trainer_progress(trainer)->step->step, 0);
        ane_trainer_free(trainer);
        assert_nothing_left();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trains_under_each_quirk),
        cmocka_unit_test(trains_under_combinations),
        machine_test(wrong_values_are_refused_before_the_first_update),
    };
    return cmocka_run_group_tests(tests, train_on_cpu, free_cpu_results);
}
