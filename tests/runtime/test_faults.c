// A device that misbehaves: the self-check, the ladder, and the step that must not be lost.
#include "tests/runtime/spy.h"

enum { STEPS = 10, PAST_A_SAMPLED_CHECK = 260 };

static ane_data *data;
static float expected[STEPS];

static int set_up(void **state) {
    (void)state;
    data = workload_data(MLP);
    cpu_losses(data, workload_config(MLP, 0, NULL), STEPS, expected);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    ane_data_free(data);
    return 0;
}

static ane_trainer *mlp_trainer(ane_weights weights, event_log *log) {
    ane_config config = workload_config(MLP, weights, log);
    return new_trainer(data, &config);
}

static void swapped_ports_are_caught_and_packed(void **state) {
    (void)state;
    spy_start(NULL)->swaps_ports = true;
    ane_trainer *trainer = mlp_trainer(ANE_WEIGHTS_INPUTS, NULL);
    follow_losses(trainer, expected, STEPS, 0.01);
    assert_contains(info_of(trainer)->rung, "packed");
    assert_contains(info_of(trainer)->fallback, "wrong values");
    ane_trainer_free(trainer);
    spy_stop();
}

static void assert_refused_at_once(const char *why) {
    for (ane_weights weights = 0; weights < 2; weights++) {
        ane_trainer *trainer = mlp_trainer(weights, NULL);
        assert_fails(ane_trainer_step(trainer, NULL), ANE_E_DEVICE, why);
        assert_contains(ane_last_error(), "M9 Test, 99Z9");
        assert_int_equal(info_of(trainer)->evaluations, 0);
        ane_trainer_free(trainer);
    }
    spy_stop();
}

static void a_wrong_stride_is_caught(void **state) {
    (void)state;
    spy_start("M9 Test, 99Z9")->doubles_strides = true;
    assert_refused_at_once("wrong values");
}

static void an_output_left_as_it_was_is_caught(void **state) {
    (void)state;
    spy_start("M9 Test, 99Z9")->skips_evaluations = true;
    assert_refused_at_once("did not write output");
}

static void a_device_that_compiles_nothing_is_named_with_its_words(void **state) {
    (void)state;
    spy *device = spy_start("M9 Test, 99Z9");
    device->refuses = "program";
    assert_refused_at_once("the spy refuses");
    assert_false(device->hurried);
}

static void one_output_of_many_that_is_a_tenth_off_is_caught(void **state) {
    (void)state;
    spy_start(NULL)->scales_last_output = true;
    ane_trainer *trainer = mlp_trainer(ANE_WEIGHTS_INPUTS, NULL);
    follow_losses(trainer, expected, STEPS, 0.01);
    assert_contains(info_of(trainer)->fallback, "wrong values");
    ane_trainer_free(trainer);
    spy_stop();
}

static void a_device_that_goes_wrong_later_is_caught_by_a_sampled_check(void **state) {
    (void)state;
    for (ane_weights weights = 0; weights < 2; weights++) {
        spy *device = spy_start(NULL);
        ane_trainer *trainer = mlp_trainer(weights, NULL);
        take_steps(trainer, PAST_A_SAMPLED_CHECK);
        assert_null(info_of(trainer)->fallback);
        device->scales_last_output = true;
        take_steps(trainer, PAST_A_SAMPLED_CHECK);
        assert_contains(info_of(trainer)->fallback, "wrong values");
        ane_trainer_free(trainer);
        spy_stop();
    }
}

static void a_failed_step_7_leaves_all_as_after_step_6(void **state) {
    (void)state;
    for (int silently = 0; silently < 2; silently++) {
        spy *device = spy_start(NULL);
        bool *fault = silently ? &device->skips_evaluations : &device->fails_evaluations;
        ane_trainer *unbroken = mlp_trainer(ANE_WEIGHTS_INPUTS, NULL);
        ane_trainer *trainer = mlp_trainer(ANE_WEIGHTS_INPUTS, NULL);
        take_steps(unbroken, 6);
        take_steps(trainer, 6);
        *fault = true;
        assert_fails(ane_trainer_step(trainer, NULL), ANE_E_DEVICE,
                     silently ? "did not write output" : "0x1d");
        assert_same_weights(session_of(trainer), session_of(unbroken));
        assert_int_equal(ane_trainer_progress(trainer)->step->step, 6);
        assert_string_equal(info_of(trainer)->rung, "whole");
        *fault = false;
        take_steps(unbroken, 3);
        take_steps(trainer, 3);
        assert_same_weights(session_of(trainer), session_of(unbroken));
        ane_trainer_free(trainer);
        ane_trainer_free(unbroken);
        spy_stop();
    }
}

static void one_failure_at_any_call_loses_no_step(void **state) {
    (void)state;
    for (ane_weights weights = 0; weights < 2; weights++) {
        bool failed = true;
        for (int call = 1; failed; call++) {
            spy *device = spy_start(NULL);
            event_log log = {0};
            ane_trainer *trainer = mlp_trainer(weights, &log);
            device->calls_until_failure = call;
            follow_losses(trainer, expected, 2, 0.002);
            failed = device->calls_until_failure == 0;
            device->calls_until_failure = 0;
            assert_int_equal(log.counts[ANE_EVENT_FALLBACK], failed);
            follow_losses(trainer, expected + 2, 1, 0.002);
            ane_trainer_free(trainer);
            spy_stop();
            assert_true(failed || call > 50);
        }
    }
}

static void an_explicit_route_is_never_left(void **state) {
    (void)state;
    spy_start(NULL)->only_route = "client";
    ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, NULL);
    config.route = ANE_ROUTE_MEMORY;
    config.rung = "other-route";
    ane_trainer *trainer = new_trainer(data, &config);
    assert_fails(ane_trainer_step(trainer, NULL), ANE_E_DEVICE, "the spy refuses");
    assert_string_equal(info_of(trainer)->route, "memory");
    ane_trainer_free(trainer);
    spy_stop();
}

// Gives how many compiles were refused on the way.
static int train_on_machine(const char *machine, const char *rung) {
    spy *device = spy_start(machine);
    device->refuses = "ios18";
    device->only_route = "client";
    ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, NULL);
    config.rung = rung;
    ane_trainer *trainer = new_trainer(data, &config);
    follow_losses(trainer, expected, 2, 0.01);
    assert_string_equal(info_of(trainer)->rung, "dialect-1.0,other-route");
    assert_string_equal(info_of(trainer)->route, "client");
    assert_non_null(info_of(trainer)->fallback);
    assert_false(device->hurried);
    ane_trainer_free(trainer);
    spy_stop();
    return device->refusals;
}

static void the_rung_is_remembered_for_its_machine(void **state) {
    (void)state;
    assert_int_equal(train_on_machine("M1, build A", NULL), 4);
    assert_int_equal(train_on_machine("M1, build A", NULL), 0);
    assert_int_equal(train_on_machine("M1, build B", NULL), 4);
    assert_int_equal(train_on_machine("M1, build A", "whole"), 4);
}

// The spy refuses each program whose first port is [1, 1, R, W].
static void ports_of_another_shape_are_tried_and_remembered(void **state) {
    (void)state;
    for (int again = 0; again < 2; again++) {
        spy *device = spy_start("M1, build C");
        device->refuses = ">(tensor<fp16, [1, 1, ";
        ane_trainer *trainer = mlp_trainer(ANE_WEIGHTS_INPUTS, NULL);
        follow_losses(trainer, expected, 2, 0.01);
        assert_string_equal(info_of(trainer)->rung, "channel-ports");
        assert_int_equal(device->refusals, again ? 0 : 5);
        ane_trainer_free(trainer);
        spy_stop();
    }
}

static void an_unknown_rung_is_named(void **state) {
    (void)state;
    ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, NULL);
    config.rung = "packed,tiny";
    ane_trainer *trainer;
    assert_fails(ane_trainer_create(data, &config, &trainer), ANE_E_ARGUMENT, "\"tiny\"");
    assert_contains(ane_last_error(), "one-product");
}

// Gradients that underflow, and sums that overflow, are fp16's doing and no fault of the device.
static void honest_loss_is_no_fault(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) {
        ane_config config = workload_config(MLP, i % 2, NULL);
        config.model = i < 4 ? "linear:64,sigmoid,linear:64,sigmoid,linear:64,sigmoid,linear:64,"
                               "sigmoid,linear:64,sigmoid,linear:64,sigmoid,linear:64,sigmoid,"
                               "linear:64,sigmoid,linear:5"
                             : "mlp:64,64,64";
        config.batch = i % 4 < 2 ? 346 : 3;
        config.loss_scale = 1;
        ane_trainer *trainer = new_trainer(data, &config);
        float huge[64 * 64];
        fill_uniform(huge, sizeof huge / sizeof *huge, 1, 3000);
        for (int layer = 0; i >= 4 && layer < 2; layer++)
            assert_ok(ane_session_write(session_of(trainer), layer ? "4.weight" : "2.weight", huge,
                                        sizeof huge / sizeof *huge));
        assert_int_equal(take_steps(trainer, 1)->skipped, i >= 4);
        assert_null(info_of(trainer)->fallback);
        ane_trainer_free(trainer);
    }
}

static void the_wait_after_a_refused_compile_is_announced(void **state) {
    (void)state;
    spy *device = spy_start(NULL);
    device->refuses = " = softmax(";
    device->refuses_squares = true;  // The probe must not depend on one.
    event_log log = {0};
    ane_data *samples = workload_data(MLP);
    ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, &log);
    ane_trainer *trainer = new_trainer(samples, &config);
    take_steps(trainer, 1);
    assert_int_equal(device->refusals, 2);
    assert_int_equal(log.waits, 2);
    assert_string_equal(info_of(trainer)->rung, "host-softmax");
    ane_trainer_free(trainer);
    ane_data_free(samples);
    spy_stop();
}

int main(void) {
    // Those that refuse programs come before those that compile many, or it would look like a cap.
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_wait_after_a_refused_compile_is_announced),
        cmocka_unit_test(honest_loss_is_no_fault),
        cmocka_unit_test(an_unknown_rung_is_named),
        cmocka_unit_test(an_explicit_route_is_never_left),
        cmocka_unit_test(the_rung_is_remembered_for_its_machine),
        cmocka_unit_test(ports_of_another_shape_are_tried_and_remembered),
        cmocka_unit_test(swapped_ports_are_caught_and_packed),
        cmocka_unit_test(a_wrong_stride_is_caught),
        cmocka_unit_test(an_output_left_as_it_was_is_caught),
        cmocka_unit_test(a_device_that_compiles_nothing_is_named_with_its_words),
        cmocka_unit_test(one_output_of_many_that_is_a_tenth_off_is_caught),
        cmocka_unit_test(a_device_that_goes_wrong_later_is_caught_by_a_sampled_check),
        cmocka_unit_test(a_failed_step_7_leaves_all_as_after_step_6),
        cmocka_unit_test(one_failure_at_any_call_loses_no_step),

    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
