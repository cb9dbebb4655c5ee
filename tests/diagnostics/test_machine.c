// The released library and command, on the simulator and on a machine without a Neural Engine.
#include "tests/support/support.h"

static void skip_where_there_may_be_a_neural_engine(void) {
#if defined(__APPLE__) && defined(__aarch64__)
    skip();
#endif
}

static void asking_for_a_missing_neural_engine_fails_in_one_line(void **state) {
    (void)state;
    skip_where_there_may_be_a_neural_engine();
    ane_machine *machine;
    assert_fails(ane_machine_open(NULL, &machine), ANE_E_UNAVAILABLE, "no Neural Engine: this ");
    assert_null(machine);
    assert_null(strchr(ane_last_error(), '\n'));
    const char *commands[] = {"train --steps 1", "doctor", "bench", "doctor --probe interface"};
    for (int i = 0; i < 4; i++) {
        command_result result = run_command(ANE_TRAIN " %s --backend ane", commands[i]);
        assert_int_equal(result.status, 1);
        assert_contains(result.err, "no Neural Engine");
    }
}

static void every_command_names_the_cpu_when_it_falls_back(void **state) {
    (void)state;
    skip_where_there_may_be_a_neural_engine();
    const char *commands[] = {"train --steps 1", "doctor", "bench"};
    for (int i = 0; i < 3; i++) {
        command_result result = run_command(
            "(" ANE_TRAIN " %s --json; echo \"status $?\") | tr -d ' \\t'", commands[i]);
        assert_contains(result.out, "status0");
        assert_contains(result.out, "\"backend\":\"cpu\"");
        assert_null(strstr(result.out, "\"backend\":\"ane\""));
        assert_contains(result.err, "no Neural Engine");
    }
}

static void the_simulator_gives_counts_and_no_times(void **state) {
    (void)state;
    command_result result = run_command(ANE_TRAIN " bench --backend sim --json");
    assert_int_equal(result.status, 0);
    assert_contains(result.out, "\"evaluations\"");
    assert_contains(result.out, "\"baked\"");
    const char *times[] = {"us_per_evaluation", "ms_per_program", "tflops", "gb_per_second"};
    for (int i = 0; i < 4; i++) assert_null(strstr(result.out, times[i]));
    const char *cpu_time = strstr(result.out, "us_per_step");
    assert_non_null(cpu_time);
    assert_null(strstr(cpu_time + 1, "us_per_step"));
    assert_null(strstr(result.err, "TFLOPS"));
}

static void probes_run_on_the_simulator(void **state) {
    (void)state;
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_SIM;
    config.quirks = "only-dialect-1.0,wide-rows";
    ane_machine *machine;
    const ane_probe_result *result;
    assert_ok(ane_machine_open(&config, &machine));
    assert_string_equal(ane_machine_describe(machine)->backend, "sim");
    assert_ok(ane_machine_probe(machine, "product", NULL, &result));
    assert_false(result->passed);
    assert_contains(result->details, "program(1.3) is not supported");
    assert_ok(ane_machine_probe(machine, "strides", "1.0", &result));
    assert_true(result->passed);
    assert_string_equal(result->quirks, "wide-rows");

    assert_fails(ane_machine_probe(machine, "nothing", NULL, &result), ANE_E_ARGUMENT, "nothing");
    assert_null(result);
    assert_fails(ane_machine_probe(machine, "order", "2", &result), ANE_E_ARGUMENT, "dialect");
    assert_fails(ane_machine_probe(NULL, "order", NULL, &result), ANE_E_ARGUMENT, "NULL");
    ane_machine_free(machine);
    config.quirks = "wide-row";
    assert_fails(ane_machine_open(&config, &machine), ANE_E_ARGUMENT, "unknown quirk");
    config.backend = ANE_BACKEND_CPU;
    assert_fails(ane_machine_open(&config, &machine), ANE_E_ARGUMENT, "have a device");
    assert_int_equal(run_command(ANE_TRAIN " doctor --probe nothing").status, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(asking_for_a_missing_neural_engine_fails_in_one_line),
        cmocka_unit_test(every_command_names_the_cpu_when_it_falls_back),
        cmocka_unit_test(the_simulator_gives_counts_and_no_times),
        cmocka_unit_test(probes_run_on_the_simulator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
