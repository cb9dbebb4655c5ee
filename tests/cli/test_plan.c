// `plan` and `bench` take train's options, and describe the step that train takes.
#include "tests/cli/command.h"

#define OPTIONS "--data flowers.csv --model mlp:48,48 --batch 20 --weights mixed --freeze 0"

// The BLAS must be the faster at the advised size and all larger ones, and not at the one before.
static void assert_blas_advice_follows_the_times(const cJSON *bench) {
    const cJSON *rows = member(bench, "blas");
    if (cJSON_IsNull(member(bench, "blas_from"))) return;  // This build has no BLAS.
    assert_true(cJSON_GetArraySize(rows) > 1);
    double advice = number(bench, "blas_from");
    for (const cJSON *row = rows->child; row; row = row->next) {
        double gain = number(row, "kernels_us") - number(row, "blas_us");
        if (advice > 0 && number(row, "multiply_adds") >= advice)
            assert_true(gain >= 0);
        else if (row->next ? number(row->next, "multiply_adds") == advice : advice == 0)
            assert_true(gain <= 0);
    }
}

static void plan_and_bench_count_what_train_does(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    const cJSON *train = json_of(0, "train " OPTIONS " --backend sim --steps 2");
    const cJSON *plan = json_of(0, "plan " OPTIONS);
    const cJSON *bench = json_of(0, "bench " OPTIONS " --backend sim");
    const cJSON *rows = member(bench, "steps");
    assert_blas_advice_follows_the_times(bench);
    assert_int_equal(cJSON_GetArraySize(rows), 2);
    const cJSON *on_cpu = rows->child, *simulated = on_cpu->next;
    assert_string_equal(text(simulated, "weights"), "mixed");
    const char *keys[] = {"programs_per_step", "host_bytes_per_step"};
    for (int i = 0; i < 2; i++) {
        assert_true(number(train, keys[i]) > 0);
        assert_int_equal(number(plan, keys[i]), number(train, keys[i]));
        assert_int_equal(number(simulated, keys[i]), number(train, keys[i]));
    }
    assert_int_equal(number(plan, "parameters"), number(train, "parameters"));
    assert_true(number(plan, "trainable_parameters") < number(plan, "parameters"));
    assert_true(
        cJSON_Compare(member(plan, "estimated_us"), member(simulated, "estimated_us"), true));
    assert_true(
        cJSON_Compare(member(plan, "estimated_cpu_us"), member(on_cpu, "estimated_us"), true));
}

static void a_plan_ends_with_advice(void **state) {
    (void)state;
    static const struct {
        const char *options, *advice;
    } cases[] = {
        {"--model mlp:2048,2048 --batch 2048", "Use the Neural Engine"},
        {"--model mlp:1024,1024 --batch 8", "should win from a batch of"},
        {"--model linear --batch 2048", "Use the CPU"},
        {"--model mlp:32768,32768,32768", "A step needs about"},
        {"--model resnet:1,width=8 --freeze backbone", "runs once for each sample"},
        {"--weights baked", "use the weight mode inputs"},
        {"--weights baked --freeze 0", "use the weight mode mixed"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        command_result result = shell("ane_train plan %s | tail -n 1", cases[i].options);
        assert_contains(result.out, cases[i].advice);
    }
    assert_contains(shell("ane_train plan").out, "a model, not a measurement");
    assert_refused(2, "nothing", "plan --model nothing");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plan_and_bench_count_what_train_does),
        cmocka_unit_test(a_plan_ends_with_advice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
