// Fails each allocation of the bridge and the probes in turn. The stand-in's own are left alone.
#include <stdatomic.h>

#include "tests/standin/suite/helpers.h"

static atomic_long countdown;  // The allocation that takes it to 0 fails.

static bool fails_now(void) {
    return countdown > 0 && --countdown == 0;
}

void *__real_calloc(size_t count, size_t size), *__real_realloc(void *memory, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return fails_now() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return fails_now() ? NULL : __real_realloc(memory, size);
}

// Returns whether that allocation was reached. A lack of memory must never be reported as the
// device's fault.
static bool probe_with_failure(const char *name, ane_route route, long failing) {
    ane_config config = ane_config_default();
    config.route = route;
    ane_machine *machine;
    const ane_probe_result *result = NULL;
    countdown = failing;
    ane_status status = ane_machine_open(&config, &machine);
    if (!status) status = ane_machine_probe(machine, name, NULL, &result);
    bool reached = atomic_exchange(&countdown, 0) == 0;
    if (status ? status != ANE_E_MEMORY || !reached : !result->passed)
        fail_msg("%s, allocation %ld: %s", name, failing, ane_last_error());
    ane_machine_free(machine);
    assert_nothing_left();
    return reached;
}

static void any_allocation_can_fail(void **state) {
    (void)state;
    const char *names[] = {"threads", "order"};
    for (int i = 0; i < 4; i++) {
        long failing = 1;
        while (probe_with_failure(names[i / 2], both_routes[i % 2], failing)) failing++;
        assert_true(failing > 30);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {machine_test(any_allocation_can_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
