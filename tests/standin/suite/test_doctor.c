// The doctor on the stand-in.
#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/quirks.h"
#include "tests/standin/suite/helpers.h"

#define DOCTOR STANDIN " doctor --json "

// This table has the probe that shows each quirk. Quirks of routes and dialects show only across
// several probes.
static const struct {
    const char *probe, *quirks;
} showings[] = {
    {"product", "wrong-values"},
    {"weights", "one-blob-file one-tensor-per-file"},
    {"order", "declared-port-order no-attributes"},
    {"sizes", "uniform-surfaces ordered-surfaces"},
    {"strides", "wide-rows dense-rows wide-ports"},
    {"ports", "single-input"},
    {"ops", "tier-0-only no-large-programs"},
    {"disputes",
     "no-conv-bias no-constant-matmul no-inline-operands aligned-matmul no-sqrt "
     "fragile-fusion whole-rows softmax-power-of-two"},
    {"arithmetic", "slice-overflow wide-accumulator round-even"},
    {"updates", "value-dependent-compile"},
    {"cycles", "compile-cap"},
    {"extras", "tile-poisons"},
    {"recovery", "stall-after-failure"},
    {"pool", "small-pool slow-release"},
};
static const char ACROSS[] =
    "only-dialect-1.0 only-dialect-1.3 no-memory-route no-client-route throws hangs";

static void assert_probe_names(const char *probe, const char *quirks, const char *expected) {
    ane_config config = ane_config_default();
    config.quirks = quirks;
    ane_machine *machine;
    const ane_probe_result *result;
    assert_ok(ane_machine_open(&config, &machine));
    assert_ok(ane_machine_probe(machine, probe, NULL, &result));
    assert_string_equal(result->quirks, expected);
    ane_machine_free(machine);
    assert_nothing_left();
}

static void assert_doctor_names(const char *arguments, const char *quirk) {
    int timeout = strcmp(quirk, "hangs") == 0 ? 5 : 30;
    command_result result =
        run_command(DOCTOR "%s --quirk %s --timeout %d", arguments, quirk, timeout);
    const cJSON *found = cJSON_GetObjectItem(json_of(result, result.status), "quirks");
    assert_int_equal(cJSON_GetArraySize(found), 1);
    assert_string_equal(cJSON_GetStringValue(cJSON_GetArrayItem(found, 0)), quirk);
}

static void names_each_quirk(void **state) {
    (void)state;
    for (ane_quirk quirk = 0; quirk < ANE_QUIRK_COUNT; quirk++) {
        const char *name = ane_quirk_name(quirk);
        size_t i = 0;
        while (i < ANE_LENGTH(showings) && !strstr(showings[i].quirks, name)) i++;
        if (i < ANE_LENGTH(showings))
            assert_probe_names(showings[i].probe, name, name);
        else if (!strstr(ACROSS, name))
            fail_msg("no probe shows %s", name);
        if (full_size || i == ANE_LENGTH(showings))
            assert_doctor_names(full_size ? "" : "--probe product", name);
    }
    assert_doctor_names("--probe cache", "no-cache");
    assert_probe_names("arithmetic", "wrong-values", "");
}

static void finds_a_layout_that_the_device_does_not_report(void **state) {
    (void)state;
    assert_probe_names("order", "no-attributes,declared-port-order",
                       "no-attributes,declared-port-order");
    assert_probe_names("strides", "no-attributes,wide-rows", "wide-rows");
    assert_probe_names("strides", "no-attributes,dense-rows", "dense-rows");
}

static void a_healthy_machine_passes_every_probe(void **state) {
    (void)state;
    command_result result = run_command(DOCTOR);
    const cJSON *json = json_of(result, 0), *probe;
    assert_string_equal(text_at(json, "backend"), "standin");
    assert_contains(text_at(json, "machine"), "Stand-in");
    assert_string_equal(text_at(json, "rung"), "whole");
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(json, "quirks")), 0);
    cJSON_ArrayForEach(probe, cJSON_GetObjectItem(
                                  json, "probes")) if (strcmp(text_at(probe, "status"), "passed") !=
                                                       0) fail_msg("%s", cJSON_Print(probe));
    for (size_t i = 0; ane_probe_list(i); i++) assert_contains(result.err, ane_probe_list(i)->name);
    assert_contains(result.out, "LiveInputList");
    assert_contains(result.out, "ANECCompile(<path>) FAILED");
    assert_null(strstr(result.out, temp_path("")));
    assert_nothing_left();
}

// A thorough run really sleeps, with the waits and the limit on silence both cut to a fifth.
static void trains_on_the_route_and_dialect_that_it_found(void **state) {
    (void)state;
    const char *quirks[] = {"no-memory-route", "no-client-route", "only-dialect-1.0"};
    for (size_t i = 0; i < ANE_LENGTH(quirks); i++) {
        command_result result = run_command(
            "%s " DOCTOR "--probe train,train-baked --quirk %s",
            full_size ? "ANE_TRAIN_STANDIN_SLEEP=0.2 ANE_TRAIN_TIMEOUT=6" : "", quirks[i]);
        const cJSON *probes = cJSON_GetObjectItem(json_of(result, 0), "probes");
        for (int back = 1; back <= 2; back++) {
            const cJSON *run = cJSON_GetArrayItem(probes, cJSON_GetArraySize(probes) - back);
            assert_contains(text_at(run, "probe"), "train");
            const cJSON *details = cJSON_GetObjectItem(run, "details");
            assert_string_equal(text_at(details, "fallback"), "");
            assert_true(number_at(details, "host_bytes_per_step") > 0);
        }
    }
}

static void one_refused_compile_in_the_product_probe_changes_no_ports(void **state) {
    (void)state;
    ane_config config = ane_config_default();
    ane_machine *machine;
    const ane_probe_result *result;
    assert_ok(ane_machine_open(&config, &machine));
    standin_inject((standin_fault){.call = 1, .only = "compileModel"});
    assert_ok(ane_machine_probe(machine, "product", NULL, &result));
    assert_true(standin_inject((standin_fault){0}));
    assert_true(result->passed);
    assert_contains(result->details, "not compiled");
    assert_null(strstr(result->summary, "channel-ports"));
    ane_machine_free(machine);
}

static void a_machine_with_wrong_values_fails(void **state) {
    (void)state;
    const cJSON *json = json_of(run_command(DOCTOR "--probe train --quirk wrong-values"), 1);
    assert_true(cJSON_IsFalse(cJSON_GetObjectItem(json, "trains")));
}

static void checks_the_interface_on_a_mac_without_a_neural_engine(void **state) {
    (void)state;
    command_result result = run_command(DOCTOR "--probe interface --quirk virtual-machine");
    assert_contains(text_at(json_of(result, 0), "unavailable"), "virtual machine");
    assert_contains(result.out, "B@:@@I^@");
    json_of(run_command(DOCTOR "--backend ane --quirk virtual-machine"), 1);
}

static void lists_its_own_bundles_and_no_other_programs(void **state) {
    (void)state;
    const char *home = temp_path("a user");
    run_command(
        "for p in ane-train diary; do mkdir -p '%s'/Library/Caches/$p/"
        "com.apple.e5rt.e5bundlecache/24F74/ABC; done",
        home);
    command_result result = run_command("HOME='%s' " DOCTOR "--probe product", home);
    const cJSON *bundles = cJSON_GetObjectItem(json_of(result, 0), "bundles");
    assert_int_equal(cJSON_GetArraySize(bundles), 1);
    assert_string_equal(cJSON_GetStringValue(bundles->child),
                        "~/Library/Caches/ane-train/com.apple.e5rt.e5bundlecache/24F74/ABC");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(finds_a_layout_that_the_device_does_not_report),
        machine_test(a_healthy_machine_passes_every_probe),
        machine_test(trains_on_the_route_and_dialect_that_it_found),
        machine_test(one_refused_compile_in_the_product_probe_changes_no_ports),
        machine_test(a_machine_with_wrong_values_fails),
        machine_test(checks_the_interface_on_a_mac_without_a_neural_engine),
        machine_test(lists_its_own_bundles_and_no_other_programs),
        machine_test(names_each_quirk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
