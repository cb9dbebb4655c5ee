// The optimizers' flags: Lion, Muon, groups of parameters and the moving average.
#include "tests/cli/command.h"

#define TRAIN "train --data flowers.csv --model mlp:8 --batch 16 --backend cpu --threads 1 "

static int write_data(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    return 0;
}

static double loss_after(const char *flags) {
    return number(json_of(0, TRAIN "--test flowers.csv %s", flags), "test_loss");
}

static void lion_and_muon_learn(void **state) {
    (void)state;
    assert_true(loss_after("--optimizer lion --lr 0.01 --steps 100") < 0.1);
    assert_true(loss_after("--optimizer muon --lr 0.05 --steps 100") < 0.1);
    json_of(0, TRAIN "--optimizer lion --steps 1 --out lion");
    assert_near(number(parse(contents("lion/config.json")), "lr"), 2e-4, 1e-9);
}

static void a_group_has_its_own_rate_and_decay(void **state) {
    (void)state;
    assert_near(loss_after("--steps 9 --group 0:0"), loss_after("--steps 9 --freeze 0"), 1e-6);
    assert_near(loss_after("--steps 9 --group '0,2.bias:0.1:0.5' --group 2.weight:0.1:0.5"),
                loss_after("--steps 9 --lr 0.1 --weight-decay 0.5"), 1e-6);
    assert_refused(2, "NAMES:LR", TRAIN "--group 0");
    assert_refused(2, "the decay must be a number", TRAIN "--group 0:0.1:x");
    assert_refused(2, "head", TRAIN "--steps 1 --group head:0.1");
}

static void the_saved_model_is_the_average_and_resumes_to_the_same_bytes(void **state) {
    (void)state;
#define RUN TRAIN "--optimizer muon --lr 0.02 --group '*.bias:0.005' "
    json_of(0, RUN "--average 0.9 --steps 20 --out whole");
    json_of(0, RUN "--average 0.9 --steps 7 --out halves");
    json_of(0, "train --out halves --resume --steps 20");
    assert_same_file("halves/model.safetensors", "whole/model.safetensors");
    // While the loss is still falling fast, the average lags behind the weights.
    assert_true(number(json_of(0, "eval whole --data flowers.csv"), "loss") >
                number(json_of(0, RUN "--steps 20 --test flowers.csv"), "test_loss") + 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lion_and_muon_learn),
        cmocka_unit_test(a_group_has_its_own_rate_and_decay),
        cmocka_unit_test(the_saved_model_is_the_average_and_resumes_to_the_same_bytes),
    };
    return cmocka_run_group_tests(tests, write_data, NULL);
}
