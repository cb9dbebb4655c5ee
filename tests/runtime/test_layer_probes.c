// A device that refuses or miscompiles one of the ops with few reports: the doctor's probes blame
// that op, the self-check sees its wrong values, and a session ends on the rung that they name.
#include "ane_train/base/memory.h"
#include "ane_train/diagnostics/probes/probe.h"
#include "tests/runtime/spy.h"

static const struct {
    const char *probe, *label, *rung;
    const char *mil, *miscompiled;  // If the second is NULL, the device refuses the first.
} CASES[] = {
    {"functions", "exp", "basic-ops", " = exp(", " = abs("},
    {"functions", "log", "basic-ops", " = log(", " = rsqrt("},
    {"functions", "sqrt", "basic-ops", " = pow(", " = mul("},
    {"functions", "abs", "basic-ops", " = abs(", " = relu("},
    {"functions", "division", "basic-ops", " = real_div(", " = mul("},
    {"functions", "maximum", "basic-ops", " = maximum(", " = minimum("},
    {"functions", "the maximum of a row", "basic-ops", " = reduce_max(", " = reduce_sum("},
    {"functions", "softmax over 168 columns", "host-softmax", " = softmax(", NULL},
    {"movements", "a slice of 110 columns", "products-only", "[0, 37, 0, 0]", "[0, 36, 0, 0]"},
    {"movements", "slices and a concat of short rows", "basic-ops", "[0, 0, 7, 0]", "[0, 0, 6, 0]"},
    {"movements", "a concat of 168 columns", "products-only", " = concat(", NULL},
    {"movements", "a permutation", "basic-ops", "[1, 1, 64, 21]", NULL},
    {"convolutions", "a 7x7 convolution of stride 2", "patches", ", 3, 3])", ", 2, 4])"},
    {"convolutions", "a max pool", "patches", " = max_pool(",
     " = avg_pool(exclude_padding_from_average = bool(false), "},
    {"convolutions", "an average pool", "patches", " = avg_pool(", NULL},
};

static const char *text_at(const cJSON *check, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(check, key));
    return text ? text : "";
}

static const cJSON *find_check(const cJSON *details, const char *label) {
    const cJSON *check = cJSON_GetObjectItem(details, "checks")->child;
    while (check && strcmp(text_at(check, "check"), label) != 0) check = check->next;
    assert_non_null(check);
    return check;
}

static void a_faulty_op_is_blamed_and_its_rung_named(void **state) {
    (void)state;
    for (size_t i = 0; i < ANE_LENGTH(CASES); i++) {
        spy *device = spy_start(NULL);
        device->as = CASES[i].miscompiled;
        *(device->as ? &device->miscompiles : &device->refuses) = CASES[i].mil;
        ane_config config = config_on(ANE_BACKEND_SIM);
        ane_machine *machine;
        const ane_probe_result *result;
        assert_ok(ane_machine_open(&config, &machine));
        assert_ok(ane_machine_probe(machine, CASES[i].probe, NULL, &result));
        if (result->passed) fail_msg("a fault in %s went unseen", CASES[i].label);
        cJSON *details = cJSON_Parse(result->details);
        const cJSON *check = find_check(details, CASES[i].label);
        char advice[160];
        snprintf(advice, sizeof advice, "%s: %s; it works on the rung %s", CASES[i].label,
                 text_at(check, "outcome"), CASES[i].rung);
        assert_contains(result->summary, advice);
        // "wrong values" is the self-check's message, which comes before the probe's comparison.
        assert_contains(text_at(check, "error"), device->as ? "wrong values" : "the spy refuses");
        cJSON_Delete(details);
        ane_machine_free(machine);
        spy_stop();
    }
}

// The model has a pool and an exp. The fallback stops at the first restriction that avoids the op.
static void assert_refusal_costs(const char *mil, const char *rung) {
    spy_start(NULL)->refuses = mil;
    ane_graph *graph = new_graph(2);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 4, 8, 8));
    x = ane_max_pool_padded(graph, ane_conv(graph, "conv", x, 8, 3, 1, 1, true), 3, 2, 1);
    x = ane_exp(graph, ane_linear(graph, "first", ane_flatten(graph, x), 64, true));
    ane_output(graph, "y", ane_linear(graph, "last", x, 10, true));
    ane_config config = config_on(ANE_BACKEND_SIM);
    config.weights = ANE_WEIGHTS_BAKED;
    ane_session *session;
    assert_ok(ane_session_create(graph, &config, &session));
    float images[2 * 4 * 8 * 8];
    fill_uniform(images, ANE_LENGTH(images), 1, 1);
    assert_ok(ane_session_write(session, "x", images, ANE_LENGTH(images)));
    assert_ok(ane_session_forward(session, NULL));
    assert_string_equal(ane_session_describe(session)->rung, rung);
    ane_session_free(session);
    ane_graph_free(graph);
    spy_stop();
}

static void a_session_falls_back_to_the_rung_without_the_op(void **state) {
    (void)state;
    assert_refusal_costs(" = max_pool(", "patches");
    assert_refusal_costs(" = exp(", "basic-ops,patches");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faulty_op_is_blamed_and_its_rung_named),
        cmocka_unit_test(a_session_falls_back_to_the_rung_without_the_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
