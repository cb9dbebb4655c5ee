// Checks the table of optimizers, and each instruction set's build of the formulas.
#include "optim/table.h"
#include "tests/support/sessions.h"

enum { SPAN = 45 };

// Runs three updates, with gradients from zero to large. `value` has room for SPAN + 1 elements.
static void update_three_times(ane_isa isa, ane_optimizer_kind kind,
                               const ane_optim_step_settings *settings, float *value) {
    const ane_optim_table *table = ANE_ISA_PICK(ane_optimizers, isa);
    const ane_optim_row *row = &table->rows[kind];
    float gradient[SPAN], state[2][SPAN] = {{0}}, zeros[SPAN] = {0};
    for (int i = 0; i < SPAN; i++) gradient[i] = i ? powf(-2, (float)(i - 36)) : 0;
    fill_uniform(value, SPAN + 1, 1, 1);
    ane_tensor_info info = {.shape = ANE_SHAPE(SPAN)};
    for (int i = 0; i < 3; i++)
        row->update(settings, &(ane_span){value, gradient, {state[0], state[1]}, SPAN, &info});
    // A checkpoint would lose any state beyond the row's count.
    for (int i = row->state_count; i < 2; i++) assert_memory_equal(state[i], zeros, sizeof zeros);
}

static void compare_with_portable(ane_optimizer_kind kind,
                                  const ane_optim_step_settings *settings) {
    float expected[SPAN + 1], actual[SPAN + 1], before[SPAN + 1];
    fill_uniform(before, SPAN + 1, 1, 1);
    update_three_times(ANE_ISA_PORTABLE, kind, settings, expected);
    for (ane_isa isa = 0; isa < ANE_ISAS; isa++) {
        if (!ane_isa_supported(isa)) continue;
        update_three_times(isa, kind, settings, actual);
        for (int i = 0; i < SPAN; i++)
            assert_near(actual[i], expected[i], 1e-6 * (1 + fabsf(expected[i] - before[i])));
        assert_true(actual[SPAN] == before[SPAN]);
        // The first element has no gradient, so only weight decay moves it.
        assert_int_equal(actual[0] == before[0], settings->weight_decay == 0);
    }
}

static void every_instruction_set_matches_the_portable_formulas(void **state) {
    (void)state;
    for (ane_optimizer_kind kind = 0; ane_optimizer_name(kind); kind++) {
        for (int variant = 0; variant < 6; variant++) {
            ane_optim_step_settings settings = {.lr = 0.1f,
                                                .momentum = variant < 2 ? 0 : 0.9f,
                                                .beta2 = 0.99f,
                                                .epsilon = 1e-8f,
                                                .weight_decay = variant % 2 ? 0 : 0.01f,
                                                .first_correction = 0.1f,
                                                .second_correction = 0.01f,
                                                .nesterov = variant >= 4};
            compare_with_portable(kind, &settings);
        }
    }
}

static void each_optimizer_has_its_name_and_any_other_is_refused(void **state) {
    (void)state;
    assert_string_equal(ane_optimizer_name(ANE_SGD), "sgd");
    assert_string_equal(ane_optimizer_name(ANE_ADAM), "adam");
    assert_string_equal(ane_optimizer_name(ANE_ADAMW), "adamw");
    assert_string_equal(ane_optimizer_name(ANE_RMSPROP), "rmsprop");
    ane_config config = config_on(ANE_BACKEND_CPU);
    while (ane_optimizer_name(config.optimizer)) config.optimizer++;
    ane_data *data = toy_data(8, 4, 2);
    ane_trainer *trainer;
    assert_fails(ane_trainer_create(data, &config, &trainer), ANE_E_ARGUMENT, "no optimizer");
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_set_matches_the_portable_formulas),
        cmocka_unit_test(each_optimizer_has_its_name_and_any_other_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
