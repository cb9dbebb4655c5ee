// Training on a device whose calls fail.
#include "ane_train/base/hash.h"
#include "tests/standin/suite/helpers.h"

static uint64_t hash_weights(ane_trainer *trainer) {
    static float values[32 * 784];
    ane_session *session = session_of(trainer);
    ane_hash hash = {0};
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
        if (tensor->kind != ANE_TENSOR_PARAMETER) continue;
        assert_ok(ane_session_read(session, tensor->name, values, tensor->count));
        hash = ane_hash_bytes(hash, values, tensor->count * sizeof *values);
    }
    return hash.low;
}

static int64_t steps_taken(const ane_trainer *trainer) {
    return ane_trainer_progress(trainer)->step->step;
}

// Takes a step, which must either count or change nothing. Returns whether it counted.
static bool step_or_stand_still(ane_trainer *trainer) {
    uint64_t weights = hash_weights(trainer);
    int64_t steps = steps_taken(trainer);
    ane_status status = ane_trainer_step(trainer, NULL);
    assert_int_equal(steps_taken(trainer), steps + !status);
    assert_int_equal(hash_weights(trainer) == weights, status != ANE_OK);
    return !status;
}

static void one_refused_compile_costs_no_rung(void **state) {
    (void)state;
    ane_config config = small_config(ANE_WEIGHTS_INPUTS, ANE_ROUTE_AUTO);
    standin_inject((standin_fault){.call = 1, .only = "compileModel"});
    ane_trainer *trainer = new_trainer(&config);
    take_steps(trainer, 2);
    assert_true(standin_inject((standin_fault){0}));
    const ane_session_info *info = ane_session_describe(session_of(trainer));
    assert_string_equal(info->backend, "standin");
    assert_string_equal(info->rung, "whole");
    assert_int_equal(count_cached("machines/*/rung-*"), 0);
    ane_trainer_free(trainer);
    assert_nothing_left();
}

static void a_device_that_compiles_nothing_is_named_with_its_words(void **state) {
    (void)state;
    ane_config config = small_config(ANE_WEIGHTS_INPUTS, ANE_ROUTE_AUTO);
    standin_inject((standin_fault){.call = 1, .from_then_on = true, .only = "compileModel"});
    ane_trainer *trainer = new_trainer(&config);
    assert_fails(ane_trainer_step(trainer, NULL), ANE_E_DEVICE, "an injected failure");
    assert_contains(ane_last_error(), "Stand-in, no macOS");
    ane_trainer_free(trainer);

    config.backend = ANE_BACKEND_AUTO;
    trainer = new_trainer(&config);
    take_steps(trainer, 2);
    assert_string_equal(ane_trainer_progress(trainer)->step->backend, "cpu");
    const ane_session_info *info = ane_session_describe(session_of(trainer));
    assert_string_equal(info->backend, "cpu");
    assert_contains(info->fallback, "an injected failure");
    ane_trainer_free(trainer);
    assert_nothing_left();
}

// A failed evaluation leaves step 6's results in the output surfaces.
static void a_device_that_fails_on_step_7_leaves_step_6(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        ane_config config = small_config(i / 2, both_routes[i % 2]);
        ane_trainer *trainer = new_trainer(&config);
        take_steps(trainer, 6);
        standin_inject((standin_fault){.call = 1, .from_then_on = true, .only = "evaluate"});
        assert_false(step_or_stand_still(trainer));
        assert_contains(ane_last_error(), "an injected failure");
        assert_int_equal(steps_taken(trainer), 6);
        standin_inject((standin_fault){0});
        ane_trainer_free(trainer);
        assert_nothing_left();
    }
}

// Makes a trainer, trains and frees it under the fault. Returns whether the fault was reached.
static bool train_with_fault(const ane_config *config, standin_fault fault, float right_loss,
                             int *failures) {
    new_machine(NULL);
    standin_inject(fault);
    ane_trainer *trainer;
    bool whole = ane_trainer_create(digits(), config, &trainer) == ANE_OK;
    for (int i = 0; whole && i < 2; i++) whole = step_or_stand_still(trainer);
    if (whole) assert_near(ane_trainer_progress(trainer)->step->loss, right_loss, 0.01);
    *failures += !whole;
    ane_trainer_free(trainer);
    bool reached = standin_inject((standin_fault){0});
    assert_nothing_left();
    return reached;
}

static void each_call_of_the_bridge_can_fail_once_or_for_good(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        // A short run covers each route and each weight mode once. A thorough run covers every
        // pair.
        if (!full_size && i != 0 && i != 3) continue;
        ane_config config = small_config(i / 2, both_routes[i % 2]);
        config.model = "mlp:8";
        ane_trainer *trainer = new_trainer(&config);
        float right_loss = take_steps(trainer, 2);
        ane_trainer_free(trainer);
        for (int for_good = 0; for_good < 2; for_good++) {
            standin_fault fault = {1, for_good, full_size, NULL};
            int tried = 0, failures = 0;
            for (; train_with_fault(&config, fault, right_loss, &failures); tried++)
                fault.call += full_size ? 1 : 7;
            print_message("%d calls failed, and %d gave the caller a status\n", tried, failures);
            assert_true(tried > 10 && (!for_good || failures > tried / 2));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(one_refused_compile_costs_no_rung),
        machine_test(a_device_that_compiles_nothing_is_named_with_its_words),
        machine_test(a_device_that_fails_on_step_7_leaves_step_6),
        machine_test(each_call_of_the_bridge_can_fail_once_or_for_good),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
