// The bridge as a device, on both routes.
#include "ane_train/devices/ane/bridge.h"
#include "ane_train/devices/queue.h"
#include "ane_train/devices/sim/sim.h"
#include "ane_train/diagnostics/probes/probe.h"
#include "tests/standin/suite/helpers.h"

// These tests borrow the probes' trials to write programs and to check their values.
static ane_probe open_probe(const char *quirks, ane_route route) {
    static const ane_config config = {0};
    ane_probe probe = {.config = &config, .route = route, .details = cJSON_CreateObject()};
    assert_ok(ane_bridge_open(quirks, &probe.device));
    return probe;
}

static void close_probe(ane_probe *probe) {
    probe->device->ops->close(probe->device);
    cJSON_Delete(probe->details);
    ane_text_free(&probe->summary);
    assert_nothing_left();
}

static void assert_right(ane_probe *probe, ane_probe_trial *trial) {
    if (ane_probe_trial_run(probe, trial) != ANE_PROBE_RIGHT) fail_msg("%s", ane_last_error());
}

static void runs_a_program_with_weights_and_then_finds_it_compiled(void **state) {
    (void)state;
    for (int r = 0; r < 2; r++) {
        ane_probe probe = open_probe(NULL, both_routes[r]);
        assert_string_equal(probe.device->backend, "standin");
        long compiles = standin_count().compiles;
        ane_probe_trial trial = ane_probe_trial_conv(&probe, 64, 64, 1);
        trial.keep_compiled = true;
        assert_right(&probe, &trial);
        assert_false(trial.program->was_cached || trial.program->layout_assumed);
        ane_probe_trial_unload(&probe, &trial);
        assert_right(&probe, &trial);
        assert_true(trial.program->was_cached);
        assert_int_equal(standin_count().compiles, compiles + 1);

        ane_probe_trial other = ane_probe_trial_conv(&probe, 64, 64, 2);  // The same text.
        assert_right(&probe, &other);
        assert_false(other.program->was_cached);
        ane_probe_trial_free(&probe, &other);
        trial.keep_compiled = false;
        ane_probe_trial_free(&probe, &trial);
        assert_int_equal(count_cached("standin/*/compiled/*"), 0);
        close_probe(&probe);
    }
}

static void compiles_again_when_the_cached_copy_will_not_load(void **state) {
    (void)state;
    for (int r = 0; r < 2; r++) {
        ane_probe probe = open_probe(NULL, both_routes[r]);
        ane_probe_trial trial = ane_probe_trial_numbered(&probe, 3);
        trial.keep_compiled = true;
        assert_right(&probe, &trial);
        ane_probe_trial_unload(&probe, &trial);
        assert_int_equal(run_command("rm \"$ANE_TRAIN_CACHE\"/standin/*/compiled/*/*.mil").status,
                         0);
        assert_int_equal(ane_probe_trial_load_at_once(&probe, &trial), ANE_PROBE_RIGHT);
        assert_false(trial.program->was_cached);
        assert_right(&probe, &trial);
        ane_probe_trial_free(&probe, &trial);
        close_probe(&probe);
    }
}

static void a_full_pool_is_worth_retrying_and_costs_one_compile(void **state) {
    (void)state;
    for (int r = 0; r < 2; r++) {
        ane_probe probe = open_probe(NULL, both_routes[r]);
        long compiles = standin_count().compiles;
        ane_probe_trial trial = ane_probe_trial_conv(&probe, 64, 64, 1);
        ane_device_source source;
        assert_ok(ane_probe_builder_finish(&trial.builder, both_routes[r], &source));
        standin_occupy(ANE_SIM_POOL);
        for (int i = 0; i < 3; i++)
            assert_fails(probe.device->ops->load(probe.device, &source, &trial.program),
                         ANE_E_UNAVAILABLE, "Program load failure (0x50004)");
        standin_occupy(0);
        assert_right(&probe, &trial);
        assert_false(trial.program->was_cached);
        assert_int_equal(standin_count().compiles, compiles + 1);
        ane_probe_trial_free(&probe, &trial);
        close_probe(&probe);
    }
}

static void errors_carry_apples_text_on_one_line(void **state) {
    (void)state;
    for (int r = 0; r < 2; r++) {
        ane_probe probe = open_probe("only-dialect-1.0", both_routes[r]);
        ane_probe_trial trial = ane_probe_trial_numbered(&probe, 0);
        assert_int_equal(ane_probe_trial_run(&probe, &trial), ANE_PROBE_NOT_COMPILED);
        assert_contains(ane_last_error(), r ? "-[_ANEClient compileModel:" : "compileWithQoS:");
        assert_contains(ane_last_error(), "Domain=com.apple.appleneuralengine.compiler Code=1");
        assert_contains(ane_last_error(), "FAILED: err=( ");
        ane_probe_trial_free(&probe, &trial);

        probe.old_dialect = true;
        trial = ane_probe_trial_numbered(&probe, 0);
        trial.sizing = ANE_PROBE_SIZE_HALF;
        assert_int_equal(ane_probe_trial_run(&probe, &trial), ANE_PROBE_NOT_EVALUATED);
        assert_contains(ane_last_error(), "status=0x1d");
        ane_probe_trial_free(&probe, &trial);
        close_probe(&probe);
    }
}

static float difference(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    return ane_probe_value(0, index) - ane_probe_value(1, index);
}

static void takes_order_and_strides_from_the_device_or_else_assumes_them(void **state) {
    (void)state;
    const struct {
        const char *quirks, *first;
        size_t row_stride;
        ane_probe_outcome outcome;
    } cases[] = {
        {"", "a", 64, ANE_PROBE_RIGHT},
        {"declared-port-order,wide-rows", "b", 128, ANE_PROBE_RIGHT},
        {"no-attributes", "a", 64, ANE_PROBE_RIGHT},
        {"no-attributes,declared-port-order", "a", 64, ANE_PROBE_WRONG},
    };
    for (size_t i = 0; i < 2 * ANE_LENGTH(cases); i++) {
        ane_probe probe = open_probe(cases[i / 2].quirks, both_routes[i % 2]);
        ane_probe_trial trial = ane_probe_trial_start(&probe, difference);
        ane_probe_write_input(&trial.builder, "b", ANE_PROBE_PLANES(8, 20));
        ane_probe_write_input(&trial.builder, "a", ANE_PROBE_PLANES(8, 20));
        ane_probe_write_binary(&trial.builder, "o", ANE_PROBE_PLANES(8, 20), "sub", "b", "a");
        ane_probe_write_output(&trial.builder, "o");
        assert_int_equal(ane_probe_trial_run(&probe, &trial), cases[i / 2].outcome);
        const ane_device_port *port = &trial.program->inputs[0];
        assert_string_equal(port->name, cases[i / 2].first);
        assert_string_equal(trial.program->outputs[0].name, "o");
        assert_int_equal(port->row_stride, cases[i / 2].row_stride);
        assert_int_equal(port->bytes, 8 * cases[i / 2].row_stride);
        assert_int_equal(trial.program->layout_assumed, i >= 4);
        ane_probe_trial_free(&probe, &trial);
        close_probe(&probe);
    }
}

static void eight_requests_are_in_the_framework_at_once(void **state) {
    (void)state;
    for (int r = 0; r < 2; r++) {
        ane_probe probe = open_probe(NULL, both_routes[r]);
        static ane_probe_trial trials[8];
        for (size_t i = 0; i < 8; i++) {
            trials[i] = ane_probe_trial_numbered(&probe, i);
            assert_int_equal(ane_probe_trial_load(&probe, &trials[i]), ANE_PROBE_RIGHT);
            assert_int_equal(ane_probe_trial_bind(&probe, &trials[i]), ANE_PROBE_RIGHT);
        }
        ane_device_queue *queue;
        assert_ok(ane_device_queue_create(probe.device, &queue));
        standin_gather(8);
        for (int i = 0; i < 8; i++) assert_ok(ane_device_queue_submit(queue, trials[i].binding));
        for (int i = 0; i < 8; i++) assert_ok(ane_device_queue_wait(queue, trials[i].binding));
        assert_int_equal(standin_count().most_in_flight, 8);
        ane_device_queue_free(queue);
        for (int i = 0; i < 8; i++) {
            assert_int_equal(ane_probe_trial_compare(&probe, &trials[i]), ANE_PROBE_RIGHT);
            ane_probe_trial_free(&probe, &trials[i]);
        }
        close_probe(&probe);
    }
}

// Returns whether the fault was reached. A failure may be absorbed, but never gives wrong values.
static bool run_with_fault(ane_route route, standin_fault fault, int *failures) {
    ane_probe probe = open_probe(NULL, route);
    ane_probe_trial trial = ane_probe_trial_conv(&probe, 32, 64, 1);
    standin_inject(fault);
    ane_set_error("none");
    ane_probe_outcome outcome = ane_probe_trial_load_at_once(&probe, &trial);
    if (!outcome) outcome = ane_probe_trial_run(&probe, &trial);
    if (outcome && (strcmp(ane_last_error(), "none") == 0 || strstr(ane_last_error(), "is off by")))
        fail_msg("call %ld: %s", fault.call, ane_last_error());
    *failures += outcome != ANE_PROBE_RIGHT;
    ane_probe_trial_free(&probe, &trial);
    bool reached = standin_inject((standin_fault){0});
    close_probe(&probe);
    return reached;
}

static void every_call_can_fail_without_a_leak(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        standin_fault fault = {.call = 1, .from_then_on = i / 2, .foundation = true};
        int failures = 0;
        while (run_with_fault(both_routes[i % 2], fault, &failures)) fault.call++;
        assert_true(fault.call > 100 && failures > 50);
    }
}

static const ane_objc *real;
static const char *altered;

static void *hiding_method(ane_objc_id owner, ane_objc_sel selector) {
    return selector == real->selector(altered) ? NULL : real->instance_method(owner, selector);
}

static const char *widening_encoding(void *method) {
    const char *types = real->encoding(method);
    return strstr(types, "I") && *types == 'B' ? "B48@0:8@16@24Q32^@40" : types;
}

static void a_missing_or_changed_method_closes_its_route_alone(void **state) {
    (void)state;
    ane_bridge bridge = {0};
    assert_ok(ane_bridge_connect(NULL, &bridge));
    for (int i = 0; i < ANE_BRIDGE_METHOD_COUNT; i++)
        assert_string_equal(bridge.methods[i].types, bridge.methods[i].spec->types);
    real = &bridge.objc;
    ane_objc other = bridge.objc;
    other.encoding = widening_encoding;
    ane_bridge_methods_find(&other, bridge.methods);
    assert_fails(ane_bridge_methods_check(bridge.methods, ANE_BRIDGE_NEEDED_BY_CLIENT),
                 ANE_E_DEVICE,
                 "changed -[_ANEClient compileModel:options:qos:error:] from B@:@@I^@ to B@:@@Q^@");
    assert_ok(ane_bridge_check(&bridge));  // The memory route's encodings are only logged.

    altered = "loadWithQoS:options:error:";
    other.instance_method = hiding_method;
    ane_bridge_methods_find(&other, bridge.methods);
    assert_fails(ane_bridge_check(&bridge), ANE_E_UNAVAILABLE,
                 "lacks -[_ANEInMemoryModel loadWith");
}

static void does_without_each_method_that_is_optional(void **state) {
    (void)state;
    for (int r = 0; r < 2; r++) {
        ane_probe probe = open_probe(NULL, both_routes[r]);
        ane_bridge_method *methods = ((ane_bridge *)probe.device)->methods;
        for (int i = 0; i < ANE_BRIDGE_METHOD_COUNT; i++)
            if (methods[i].spec->need == ANE_BRIDGE_NEEDED_BY_NONE) methods[i].selector = NULL;
        ane_probe_trial trial = ane_probe_trial_conv(&probe, 64, 64, 1);
        assert_right(&probe, &trial);
        ane_probe_trial_free(&probe, &trial);
        close_probe(&probe);
    }
}

static void says_why_a_mac_has_no_neural_engine(void **state) {
    (void)state;
    ane_device *device;
    assert_fails(ane_bridge_open("virtual-machine", &device), ANE_E_UNAVAILABLE, "virtual machine");
    assert_null(device);
    setenv("ANE_TRAIN_ALLOW_VM", "1", 1);
    assert_ok(ane_bridge_open("virtual-machine", &device));
    device->ops->close(device);
    unsetenv("ANE_TRAIN_ALLOW_VM");
    standin_inject((standin_fault){.call = 1, .only = "hasANE"});
    assert_fails(ane_bridge_open(NULL, &device), ANE_E_UNAVAILABLE, "macOS reports none");
    assert_fails(ane_bridge_open("no-such", &device), ANE_E_ARGUMENT, "unknown quirk");
    assert_nothing_left();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(runs_a_program_with_weights_and_then_finds_it_compiled),
        machine_test(compiles_again_when_the_cached_copy_will_not_load),
        machine_test(a_full_pool_is_worth_retrying_and_costs_one_compile),
        machine_test(errors_carry_apples_text_on_one_line),
        machine_test(takes_order_and_strides_from_the_device_or_else_assumes_them),
        machine_test(eight_requests_are_in_the_framework_at_once),
        machine_test(every_call_can_fail_without_a_leak),
        machine_test(a_missing_or_changed_method_closes_its_route_alone),
        machine_test(does_without_each_method_that_is_optional),
        machine_test(says_why_a_mac_has_no_neural_engine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
