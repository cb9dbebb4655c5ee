// The programs that the probes write, as a device sees them.
#include "ane_train/diagnostics/probes/probe.h"
#include "tests/support/support.h"

static const ane_device_ops *simulator;
static bool refuses_matmul;
static int matmuls_seen;

// Fails the test on a matmul whose two operands are one tensor.
static ane_status checking_load(ane_device *device, const ane_device_source *source,
                                ane_device_program **out) {
    for (const char *at = source->text; (at = strstr(at, "matmul(")); at++) {
        char x[16], y[16];
        assert_int_equal(sscanf(strstr(at, ", x = "), ", x = %15[^,], y = %15[^)]", x, y), 2);
        assert_string_not_equal(x, y);
        matmuls_seen++;
        if (refuses_matmul) return ane_fail(ANE_E_DEVICE, "this device has no matmul");
    }
    return simulator->load(device, source, out);
}

// Returns the probe's details, which the caller frees.
static cJSON *run(void (*run_probe)(ane_probe *), bool should_pass) {
    ane_probe probe = {.route = ANE_ROUTE_MEMORY,
                       .simulated = true,
                       .passed = true,
                       .details = cJSON_CreateObject()};
    assert_ok(ane_device_open(ANE_BACKEND_SIM, NULL, &probe.device));
    simulator = probe.device->ops;
    ane_device_ops ops = *simulator;
    ops.load = checking_load;
    probe.device->ops = &ops;
    matmuls_seen = 0;
    run_probe(&probe);
    simulator->close(probe.device);
    assert_int_equal(probe.passed, should_pass);
    assert_true(matmuls_seen > 0);
    ane_text_free(&probe.summary);
    ane_text_free(&probe.quirks);
    return probe.details;
}

static void no_matmul_takes_one_tensor_twice(void **state) {
    (void)state;
    refuses_matmul = false;
    cJSON_Delete(run(ane_probe_product, true));
    cJSON_Delete(run(ane_probe_ops, true));
    cJSON_Delete(run(ane_probe_disputes, true));
    cJSON_Delete(run(ane_probe_arithmetic, true));
}

static void the_convolution_is_tried_when_the_matmul_is_refused(void **state) {
    (void)state;
    refuses_matmul = true;
    cJSON *details = run(ane_probe_product, false);
    const cJSON *checks = cJSON_GetObjectItem(details, "checks");
    // Once the convolution has worked, the matmul is tried again, and then with other ports.
    const char *expected[] = {"not compiled", "right", "not compiled", "not compiled"};
    assert_int_equal(cJSON_GetArraySize(checks), ANE_LENGTH(expected));
    for (int i = 0; i < (int)ANE_LENGTH(expected); i++) {
        const cJSON *outcome = cJSON_GetObjectItem(cJSON_GetArrayItem(checks, i), "outcome");
        assert_string_equal(cJSON_GetStringValue(outcome), expected[i]);
    }
    cJSON_Delete(details);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_matmul_takes_one_tensor_twice),
        cmocka_unit_test(the_convolution_is_tried_when_the_matmul_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
