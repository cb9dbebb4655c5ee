// Checks loss scaling, and that a run that goes wrong fails.
#include "tests/support/sessions.h"

static void too_large_a_scale_skips_steps_and_comes_down(void **state) {
    (void)state;
    ane_data *data = toy_data(16, 6, 3);  // In one batch, a skipped step misses no sample.
    ane_config config = config_on(ANE_BACKEND_SIM);
    config.model = "mlp:16";
    config.batch = 16;
    config.shuffle = false;
    config.loss_scale = 0x1p26f;
    ane_trainer *trainer = new_trainer(data, &config);
    const ane_step *step;
    for (float scale = config.loss_scale; (step = take_steps(trainer, 1))->skipped; scale /= 2)
        assert_true(step->loss_scale == scale);
    assert_between(step->skipped_steps, 5, 16);

    // The skipped steps left no trace in the weights or the moments.
    config.loss_scale = step->loss_scale;
    ane_trainer *direct = new_trainer(data, &config);
    take_steps(direct, 1);
    assert_same_weights(session_of(trainer), session_of(direct));
    ane_trainer_free(direct);
    ane_trainer_free(trainer);

    config.loss_scale = 0x1p26f;
    config.fixed_loss_scale = true;
    config.steps = 100;
    trainer = new_trainer(data, &config);
    assert_fails(ane_trainer_fit(trainer, NULL, NULL, NULL), ANE_E_DIVERGED, "still overflow");
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void a_quiet_run_raises_its_scale(void **state) {
    (void)state;
    ane_data *data = toy_data(4, 4, 2);
    ane_config config = config_on(ANE_BACKEND_SIM);
    config.model = "linear";
    config.batch = 4;
    config.loss_scale = 32;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_true(take_steps(trainer, 1000)->loss_scale == 32);
    assert_true(take_steps(trainer, 1)->loss_scale == 64);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void unscaled_pixels_at_rate_ten_stop_with_a_failure(void **state) {
    enum { ROWS = 64, PIXELS = 50 };
    static float pixels[ROWS * PIXELS];
    int32_t labels[ROWS];
    fill_uniform(pixels, ROWS * PIXELS, 1, 255);
    for (int i = 0; i < ROWS * PIXELS; i++) pixels[i] = fabsf(pixels[i]);
    for (int i = 0; i < ROWS; i++) labels[i] = i % 10;
    ane_data *data;
    assert_ok(ane_data_from_labels(pixels, labels, ROWS, ANE_SHAPE(PIXELS), 10, &data));
    ane_config config = config_for(state);
    config.model = "linear:32,linear";
    config.optimizer = ANE_SGD;
    config.lr = 10;
    config.batch = 16;
    config.steps = 500;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_fails(ane_trainer_fit(trainer, NULL, NULL, NULL), ANE_E_DIVERGED, "diverged");
    assert_true(ane_trainer_progress(trainer)->step->step < 100);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void a_loss_that_blows_up_but_stays_finite_is_a_failure(void **state) {
    (void)state;
    ane_data *data = toy_data(256, 20, 10);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.model = "linear";  // Its gradient is bounded, so its loss stays finite at any rate.
    config.optimizer = ANE_SGD;
    config.lr = 1e6f;
    for (config.steps = 10; config.steps <= 1000; config.steps *= 100) {
        ane_trainer *trainer = new_trainer(data, &config);
        assert_fails(ane_trainer_fit(trainer, NULL, NULL, NULL), ANE_E_DIVERGED, "has grown");
        ane_trainer_free(trainer);
    }
    ane_data_free(data);
}

static void weights_that_are_not_finite_never_replace_a_checkpoint(void **state) {
    (void)state;
    ane_data *data = toy_data(8, 4, 2);
    ane_config config = config_on(ANE_BACKEND_CPU);
    ane_trainer *trainer = new_trainer(data, &config);
    const char *path = temp_path("good.safetensors");
    assert_ok(ane_trainer_save(trainer, path));
    assert_ok(ane_session_write(session_of(trainer), "2.bias", (const float[]){NAN, 0}, 2));
    assert_true(take_steps(trainer, 1)->skipped);
    assert_fails(ane_trainer_save(trainer, path), ANE_E_DIVERGED, "2.bias is no longer finite");
    assert_ok(ane_trainer_restore(trainer, path));
    assert_false(take_steps(trainer, 1)->skipped);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void adam_leaves_the_weights_of_blank_pixels_alone(void **state) {
    ane_data *data;
    assert_ok(ane_data_open("sample", ANE_SPLIT_TRAIN, &data));
    ane_config config = config_for(state);
    config.model = "mlp:8";
    ane_trainer *trainer = new_trainer(data, &config);
    size_t count, corner = 0, centre = 14 * 28 + 14;
    float *before = all_weights(session_of(trainer), &count);
    take_steps(trainer, 1);
    float *after = all_weights(session_of(trainer), &count);
    for (size_t i = 0; i < count; i++) assert_true(isfinite(after[i]));
    for (size_t unit = 0; unit < 8; unit++)
        assert_true(after[unit * 784 + corner] == before[unit * 784 + corner]);
    assert_near(fabsf(after[centre] - before[centre]), config.lr, 1e-5);
    free(before), free(after);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(too_large_a_scale_skips_steps_and_comes_down),
        cmocka_unit_test(a_quiet_run_raises_its_scale),
        cmocka_unit_test(a_loss_that_blows_up_but_stays_finite_is_a_failure),
        cmocka_unit_test(weights_that_are_not_finite_never_replace_a_checkpoint),
        ON_BOTH_BACKENDS(unscaled_pixels_at_rate_ten_stop_with_a_failure),
        ON_BOTH_BACKENDS(adam_leaves_the_weights_of_blank_pixels_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
