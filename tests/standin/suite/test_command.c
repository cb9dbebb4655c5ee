// The command on the stand-in: what lasts between processes, the guard, and the benchmark.
#include "tests/standin/suite/helpers.h"

#define TRAIN STANDIN " train --json --model mlp:32 --batch 32 --threads 1 "

static int count_waits(const char *messages) {
    int count = 0;
    for (; (messages = strstr(messages, "waiting 15 s")); messages++) count++;
    return count;
}

static void a_second_process_compiles_nothing(void **state) {
    (void)state;
    const char *routes[] = {"memory", "client"};
    for (int i = 0; i < 4; i++) {
        command_result result = run_command(TRAIN "--steps 3 --route %s", routes[i / 2]);
        const cJSON *json = json_of(result, 0);
        assert_string_equal(text_at(json, "backend"), "standin");
        assert_string_equal(text_at(json, "route"), routes[i / 2]);
        assert_int_equal(number_at(json, "compiles"), i % 2 ? 0 : 1);
        assert_int_equal(strstr(result.err, "in a child process") != NULL, i % 2 == 0);
        assert_nothing_left();
    }
}

// The guard's child finds the dialect, so not even the first run has a compile of its own fail.
static void the_dialect_is_remembered_for_that_machine_alone(void **state) {
    (void)state;
    for (int again = 0; again < 2; again++) {
        command_result result = run_command(TRAIN "--steps 3 --quirk only-dialect-1.0");
        assert_string_equal(text_at(json_of(result, 0), "rung"), "dialect-1.0");
        assert_int_equal(strstr(result.err, "is not supported") != NULL, !again);
        assert_int_equal(count_waits(result.err), again ? 0 : 2);
    }
    assert_string_equal(text_at(json_of(run_command(TRAIN "--steps 3"), 0), "rung"), "whole");
}

static void the_second_route_is_tried_only_when_it_is_needed(void **state) {
    (void)state;
    command_result result = run_command(TRAIN "--steps 1 --quirk no-client-route");
    assert_string_equal(text_at(json_of(result, 0), "route"), "memory");
    assert_null(strstr(result.err, "client"));
    result = run_command(TRAIN "--steps 1 --quirk no-memory-route");
    assert_string_equal(text_at(json_of(result, 0), "route"), "client");
    assert_int_equal(count_waits(result.err), 4);
}

static void a_machine_on_which_nothing_works_is_not_tried_in_every_run(void **state) {
    (void)state;
    for (int again = 0; again < 2; again++) {
        command_result result = run_command(TRAIN "--steps 1 --quirk wrong-values");
        const cJSON *json = json_of(result, 0);
        assert_string_equal(text_at(json, "backend"), "cpu");
        assert_contains(text_at(json, "fallback"), "and the client route failed");
        assert_int_equal(strstr(result.err, "in a child process") != NULL, !again);
    }
    command_result result = run_command(TRAIN "--steps 1 --quirk wrong-values --backend ane");
    assert_contains(text_at(json_of(result, 1), "error"), "no rung works");
}

static void a_capped_run_carries_on_in_a_fresh_process(void **state) {
    (void)state;
    const char *baked = "--weights baked --steps 130";
    double loss = number_at(json_of(run_command(TRAIN "%s", baked), 0), "train_loss");
    command_result capped = run_command(TRAIN "%s --quirk compile-cap", baked);
    const cJSON *json = json_of(capped, 0);
    assert_string_equal(text_at(json, "backend"), "standin");
    assert_int_equal(number_at(json, "steps"), 130);
    assert_near(number_at(json, "train_loss"), loss, 0);
    assert_contains(capped.err, "process");
    assert_nothing_left();
}

static void survives(const char *quirk, const char *symptom) {
    for (int baked = 0; baked < 2; baked++) {
        command_result result = run_command(TRAIN "--steps 3 --weights %s --quirk %s",
                                            baked ? "baked" : "inputs", quirk);
        const cJSON *json = json_of(result, 0);
        assert_string_equal(text_at(json, "backend"), "standin");
        assert_string_equal(text_at(json, "route"), "client");
        assert_contains(text_at(json, "fallback"), symptom);
        assert_int_equal(strstr(result.err, "in a child process") != NULL, !baked);
    }
    command_result result = run_command(TRAIN "--backend ane --route memory --quirk %s", quirk);
    assert_contains(text_at(json_of(result, 1), "error"), symptom);
    result = run_command(TRAIN "--steps 3 --route memory --quirk %s", quirk);
    assert_string_equal(text_at(json_of(result, 0), "backend"), "cpu");
    assert_contains(result.err, "so using the CPU");
}

static void survives_an_exception(void **state) {
    (void)state;
    survives("throws", "the memory route crashed");
}

static void survives_a_hang(void **state) {
    (void)state;
    // Long enough for a healthy child on a busy machine, and short enough to wait out.
    setenv("ANE_TRAIN_TIMEOUT", "5", 1);
    survives("hangs", "the memory route hung");
    unsetenv("ANE_TRAIN_TIMEOUT");
}

static void the_guard_tries_again_without_a_good_record(void **state) {
    (void)state;
    json_of(run_command(TRAIN "--steps 1 --quirk throws"), 0);
    run_command("for f in \"$ANE_TRAIN_CACHE\"/machines/*/*; do printf '{\"ver' >\"$f\"; done");
    command_result result = run_command(TRAIN "--steps 1 --quirk throws");
    assert_string_equal(text_at(json_of(result, 0), "route"), "client");
    assert_contains(result.err, "in a child process");
}

// Makes the records two hours old, trains, and returns whether a route was tried again.
static bool tries_again_later(void) {
    run_command("touch -d '2 hours ago' \"$ANE_TRAIN_CACHE\"/machines/*/*");
    command_result result = run_command(TRAIN "--steps 1");
    json_of(result, 0);
    return strstr(result.err, "in a child process") != NULL;
}

static void one_hang_is_tried_again_later_and_two_are_not(void **state) {
    (void)state;
    ane_machine *machine;
    assert_ok(ane_machine_open(NULL, &machine));
    assert_ok(ane_machine_write_route(machine, ANE_ROUTE_CLIENT, "passed", ""));
    assert_ok(ane_machine_write_route(machine, ANE_ROUTE_MEMORY, "hung", "no answer in 30 s"));
    assert_string_equal(text_at(json_of(run_command(TRAIN "--steps 1"), 0), "route"), "client");
    assert_true(tries_again_later());
    assert_string_equal(text_at(json_of(run_command(TRAIN "--steps 1"), 0), "route"), "memory");
    for (int i = 0; i < 2; i++)
        assert_ok(ane_machine_write_route(machine, ANE_ROUTE_MEMORY, "hung", "no answer in 30 s"));
    assert_false(tries_again_later());
    ane_machine_free(machine);
}

static void a_virtual_mac_trains_on_the_cpu_and_says_why(void **state) {
    (void)state;
    const cJSON *json = json_of(run_command(TRAIN "--steps 1 --quirk virtual-machine"), 0);
    assert_string_equal(text_at(json, "backend"), "cpu");
    assert_contains(text_at(json, "fallback"), "virtual machine");
}

static const cJSON *row_of(const cJSON *json, const char *key, int index) {
    const cJSON *row = cJSON_GetArrayItem(cJSON_GetObjectItem(json, key), index);
    assert_non_null(row);
    return row;
}

static void bench_times_every_part_and_says_whose_times_they_are(void **state) {
    (void)state;
    command_result result = run_command(STANDIN " bench --json --quirk no-memory-route");
    const cJSON *json = json_of(result, 0);
    assert_string_equal(text_at(json, "backend"), "standin");
    assert_string_equal(text_at(json, "route"), "client");
    assert_contains(result.err, "nothing here is a Neural Engine's time");
    const int depths[] = {1, 2, 8};
    for (int i = 0; i < 3; i++) {
        assert_int_equal(number_at(row_of(json, "dispatch", i), "in_flight"), depths[i]);
        assert_true(number_at(row_of(json, "dispatch", i), "us_per_evaluation") > 0);
        assert_string_equal(text_at(row_of(json, "steps", i), "backend"), i ? "standin" : "cpu");
        assert_true(number_at(row_of(json, "steps", i), "us_per_step") > 0);
    }
    assert_string_equal(text_at(row_of(json, "compile", 1), "kind"), "cached");
    assert_int_equal(number_at(row_of(json, "compile", 1), "programs"), 5);
    const cJSON *product = row_of(json, "products", 0), *baked = row_of(json, "steps", 2);
    assert_near(number_at(product, "tflops"),
                2 * pow(256, 3) / number_at(product, "us_per_evaluation") / 1e6, 1e-4);
    assert_contains(result.out, "\"conv\"");
    assert_int_equal(number_at(row_of(json, "steps", 1), "compiles"), 0);
    assert_int_equal(number_at(baked, "compiles"), number_at(baked, "steps"));
    assert_nothing_left();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(a_second_process_compiles_nothing),
        machine_test(the_dialect_is_remembered_for_that_machine_alone),
        machine_test(the_second_route_is_tried_only_when_it_is_needed),
        machine_test(a_machine_on_which_nothing_works_is_not_tried_in_every_run),
        machine_test(a_capped_run_carries_on_in_a_fresh_process),
        machine_test(survives_an_exception),
        machine_test(survives_a_hang),
        machine_test(the_guard_tries_again_without_a_good_record),
        machine_test(one_hang_is_tried_again_later_and_two_are_not),
        machine_test(a_virtual_mac_trains_on_the_cpu_and_says_why),
        machine_test(bench_times_every_part_and_says_whose_times_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
