// The doctor's probes of layers really send each layer's MIL to the device, and the rung that they
// name really does without it.
#include "ane_train/base/memory.h"
#include "ane_train/diagnostics/probes/probe.h"
#include "tests/runtime/spy.h"

static const struct {
    const char *probe, *mil, *label, *rung;
} CASES[] = {
    {"functions", " = exp(", "exp", "basic-ops"},
    {"functions", " = log(", "log", "basic-ops"},
    {"functions", " = softmax(", "softmax over 200 columns", "host-softmax"},
};

static void a_refused_op_is_blamed_and_its_rung_named(void **state) {
    (void)state;
    for (size_t i = 0; i < ANE_LENGTH(CASES); i++) {
        spy_start(NULL)->refuses = CASES[i].mil;
        ane_config config = config_on(ANE_BACKEND_SIM);
        ane_machine *machine;
        const ane_probe_result *result;
        assert_ok(ane_machine_open(&config, &machine));
        assert_ok(ane_machine_probe(machine, CASES[i].probe, NULL, &result));
        char expected[160];
        snprintf(expected, sizeof expected, "%s: not compiled; the rung %s does without it",
                 CASES[i].label, CASES[i].rung);
        assert_contains(result->summary, expected);
        assert_false(result->passed);
        ane_machine_free(machine);
        spy_stop();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_refused_op_is_blamed_and_its_rung_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
