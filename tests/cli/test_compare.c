// `compare`: what fp16 does to a step.
#include "tests/cli/command.h"

#define SIGMOID "linear:32,sigmoid,"
#define DEEP                                                                                 \
    "compare --backend sim --model " SIGMOID SIGMOID SIGMOID SIGMOID SIGMOID SIGMOID SIGMOID \
        SIGMOID "linear:10 "

static const cJSON *tensor(const cJSON *result, const char *list, const char *name) {
    for (const cJSON *item = member(result, list)->child; item; item = item->next)
        if (strcmp(text(item, "name"), name) == 0) return item;
    fail_msg("%s has no %s", list, name);
    return NULL;
}

static int count(const cJSON *result, const char *list) {
    return cJSON_GetArraySize(member(result, list));
}

static void a_healthy_model_agrees_with_the_cpu(void **state) {
    (void)state;
    const cJSON *result = json_of(0, "compare --backend sim --model mlp:32 --batch 50");
    assert_string_equal(text(result, "backend"), "sim");
    assert_string_equal(text(result, "against"), "cpu");
    assert_int_equal(count(result, "activations"), 3);
    assert_int_equal(count(result, "parameter_gradients"), 4);
    assert_int_equal(
        count(result, "underflow") + count(result, "overflow") + count(result, "inexact"), 0);
    const cJSON *weight = tensor(result, "parameter_gradients", "0.weight");
    assert_true(number(weight, "relative_error") > 0 && number(weight, "relative_error") < 0.05);
    assert_true(number(weight, "cosine") > 0.998);
    assert_near(number(weight, "headroom_bits"), log2(32768 / number(weight, "largest")), 1e-9);
    const cJSON *scales = member(result, "loss_scales");
    assert_true(number(scales, "lowest") <= number(result, "loss_scale"));
    assert_true(number(scales, "highest") >= number(result, "loss_scale"));
    result = json_of(0, "compare --backend sim --model mlp:32 --batch 50 --loss-scale %.0f",
                     8 * number(scales, "highest"));
    assert_true(cJSON_IsTrue(member(result, "overflowed")));
    assert_true(count(result, "overflow") > 0);
}

static void without_scaling_the_early_layers_underflow(void **state) {
    (void)state;
    const cJSON *result = json_of(0, DEEP "--batch 1024 --loss-scale 1");
    const cJSON *first = tensor(result, "parameter_gradients", "0.weight");
    assert_string_equal(text(first, "verdict"), "underflow");
    assert_true(number(first, "flushed") > 0.99);
    assert_string_equal(member(result, "underflow")->child->valuestring, "0");
    assert_string_equal(text(tensor(result, "activations", "1"), "verdict"), "ok");
    assert_string_equal(text(tensor(result, "activation_gradients", "16"), "verdict"), "ok");
    const cJSON *scaled = json_of(0, DEEP "--batch 64");
    assert_true(number(scaled, "loss_scale") > 1);
    assert_true(count(scaled, "underflow") < count(result, "underflow"));
}

static void a_run_is_compared_at_its_weights(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    json_of(0,
            "train --backend cpu --data flowers.csv --model "
            "linear:8,batchnorm,tanh,dropout:0.1,linear:3 "
            "--lr 0.03 --epochs 30 --out run");
    const cJSON *result = json_of(0, "compare run");  // Its 90 rows are a short batch.
    assert_string_not_equal(text(result, "backend"), "cpu");
    assert_int_equal(number(result, "samples"), 90);
    assert_true(number(result, "reference_loss") < 0.2);
    assert_near(number(result, "loss"), number(result, "reference_loss"), 0.01);
    assert_true(number(tensor(result, "activations", "3"), "relative_error") < 0.02);
    assert_string_equal(text(tensor(result, "parameter_gradients", "0.bias"), "verdict"), "zero");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_healthy_model_agrees_with_the_cpu),
        cmocka_unit_test(without_scaling_the_early_layers_underflow),
        cmocka_unit_test(a_run_is_compared_at_its_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
