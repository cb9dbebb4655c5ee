#include "tests/support/sessions.h"

static ane_config small(void **state) {
    ane_config config = config_for(state);
    config.model = "mlp:16";
    config.batch = 16;
    config.lr = 0.02f;
    return config;
}

static bool count_validations(void *count, const ane_progress *progress) {
    *(int *)count += progress->validation != NULL;
    return true;
}

static void a_fit_learns_and_counts(void **state) {
    ane_data *data = toy_data(200, 6, 3), *test = toy_data(90, 6, 3);
    ane_config config = small(state);
    ane_trainer *trainer = new_trainer(data, &config);
    int validations = 0;
    assert_ok(ane_trainer_fit(trainer, test, count_validations, &validations));
    const ane_progress *progress = ane_trainer_progress(trainer);
    assert_int_equal(validations, 5);
    assert_int_equal(progress->step->step, 5 * 13);
    assert_int_equal(progress->step->samples, 8);
    assert_true(progress->finished && progress->epoch_accuracy > 0.9);
    assert_true(progress->validation->accuracy > 0.85);
    assert_int_equal(progress->validation->samples, 90);
    ane_trainer_free(trainer);
    ane_data_free(data);
    ane_data_free(test);
}

static void five_samples_train_in_a_batch_of_128(void **state) {
    ane_data *data = toy_data(5, 4, 2);
    ane_config config = small(state);
    config.batch = 128;
    ane_trainer *trainer = new_trainer(data, &config);
    const ane_step *step = take_steps(trainer, 40);
    assert_int_equal(step->samples, 5);
    assert_true(step->accuracy == 1 && step->loss < 0.1);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void accumulating_equals_a_larger_batch(void **state) {
    ane_data *data = toy_data(70, 6, 3);  // Epochs end on 22 rows: 16 and 6.
    ane_config config = small(state);
    config.optimizer = ANE_SGD;
    config.lr = 0.3f;
    config.accumulate = 3;
    ane_trainer *pieces = new_trainer(data, &config);
    config.accumulate = 1;
    config.batch = 48;
    ane_trainer *whole = new_trainer(data, &config);
    double tolerance = config.backend == ANE_BACKEND_CPU ? 1e-5 : 3e-3;
    for (int i = 0; i < 6; i++) {
        const ane_step *a = take_steps(pieces, 1), *b = take_steps(whole, 1);
        assert_int_equal(a->samples, b->samples);
        assert_near(a->loss, b->loss, tolerance);
    }
    size_t count;
    float *actual = all_weights(session_of(pieces), &count),
          *expected = all_weights(session_of(whole), &count);
    assert_close(actual, expected, count, tolerance);
    free(actual), free(expected);
    ane_trainer_free(pieces);
    ane_trainer_free(whole);
    ane_data_free(data);
}

static void evaluating_between_steps_changes_nothing(void **state) {
    ane_data *data = toy_data(50, 6, 3), *test = toy_data(21, 6, 3);
    ane_config config = small(state);
    config.model = "linear:16,batchnorm,relu,dropout:0.2,linear";
    ane_trainer *plain = new_trainer(data, &config), *watched = new_trainer(data, &config);
    take_steps(plain, 9);
    for (int i = 0; i < 9; i++) {
        const ane_score *score;
        take_steps(watched, 1);
        assert_ok(ane_model_evaluate(ane_trainer_model(watched), test, &score));
    }
    assert_same_weights(session_of(plain), session_of(watched));
    ane_trainer_free(plain);
    ane_trainer_free(watched);
    ane_data_free(data);
    ane_data_free(test);
}

static bool keep_lowest(void *lowest, const ane_progress *progress) {
    if (progress->validation)
        *(double *)lowest = fmin(*(double *)lowest, progress->validation->loss);
    return true;
}

static void patience_stops_early_with_the_best_weights(void **state) {
    ane_data *data = toy_data(24, 30, 3), *test = toy_data(100, 30, 3);
    ane_config config = small(state);
    config.epochs = 200;
    config.patience = 3;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_fails(ane_trainer_fit(trainer, NULL, NULL, NULL), ANE_E_ARGUMENT, "validation");
    double lowest = INFINITY;
    assert_ok(ane_trainer_fit(trainer, test, keep_lowest, &lowest));
    const ane_progress *progress = ane_trainer_progress(trainer);
    assert_int_equal(progress->step->epoch, progress->best_epoch + 3);
    const ane_score *score;
    assert_ok(ane_model_evaluate(ane_trainer_model(trainer), test, &score));
    assert_true(score->loss == lowest);
    ane_trainer_free(trainer);
    ane_data_free(data);
    ane_data_free(test);
}

static void schedules_give_their_rates(void **state) {
    (void)state;
    ane_data *data = toy_data(8, 4, 2);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.lr = 0.9f;
    config.optimizer = ANE_SGD;
    config.warmup_steps = 2;
    config.decay_every = 2;
    config.decay_factor = 0.5f;
    config.final_lr = 0.1f;
    config.steps = 6;
    const float rates[][7] = {
        [ANE_SCHEDULE_CONSTANT] = {0.3f, 0.6f, 0.9f, 0.9f, 0.9f, 0.9f, 0.9f},
        [ANE_SCHEDULE_STEP] = {0.3f, 0.6f, 0.9f, 0.9f, 0.45f, 0.45f, 0.225f},
        [ANE_SCHEDULE_COSINE] = {0.3f, 0.6f, 0.9f, 0.78284f, 0.5f, 0.21716f, 0.1f}};
    for (config.schedule = 0; config.schedule <= ANE_SCHEDULE_COSINE; config.schedule++) {
        ane_trainer *trainer = new_trainer(data, &config);
        for (int i = 0; i < 7; i++)
            assert_near(take_steps(trainer, 1)->lr, rates[config.schedule][i], 1e-5);
        ane_trainer_free(trainer);
    }
    ane_data_free(data);
}

static ane_status erase_gradients(void *calls, ane_session *session, bool *skip) {
    ane_session_scale_gradients(session, 0);
    *skip = ++*(int *)calls == 2;
    return *(int *)calls == 3 ? ANE_E_IO : ANE_OK;
}

static void the_hook_can_change_skip_or_fail_a_step(void **state) {
    ane_data *data = toy_data(20, 4, 2);
    ane_config config = small(state);
    ane_trainer *untouched = new_trainer(data, &config);
    int calls = 0;
    config.on_gradients = erase_gradients;
    config.context = &calls;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_false(take_steps(trainer, 1)->skipped);
    assert_true(take_steps(trainer, 1)->skipped);
    assert_fails(ane_trainer_step(trainer, NULL), ANE_E_IO, "hook");
    assert_int_equal(ane_trainer_progress(trainer)->step->step, 2);
    assert_same_weights(session_of(trainer), session_of(untouched));
    ane_trainer_free(trainer);
    ane_trainer_free(untouched);
    ane_data_free(data);
}

static void decay_can_spare_vectors(void **state) {
    ane_data *data = toy_data(20, 4, 2);
    ane_config config = small(state);
    int calls = 0;
    config.on_gradients = erase_gradients;
    config.context = &calls;
    config.optimizer = ANE_ADAMW;
    config.weight_decay = 25;
    config.decay_matrices_only = true;
    ane_trainer *trainer = new_trainer(data, &config);
    size_t count;
    float *before = all_weights(session_of(trainer), &count);
    take_steps(trainer, 1);
    float *after = all_weights(session_of(trainer), &count);
    assert_near(after[0], before[0] / 2, 1e-6);
    assert_true(after[count - 1] == before[count - 1]);
    free(before), free(after);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void impossible_settings_are_named(void **state) {
    (void)state;
    ane_data *data = toy_data(8, 4, 3);
#define assert_refused(field, value, message)                                               \
    do {                                                                                    \
        ane_config config = config_on(ANE_BACKEND_CPU);                                     \
        ane_trainer *trainer;                                                               \
        config.field = value;                                                               \
        assert_fails(ane_trainer_create(data, &config, &trainer), ANE_E_ARGUMENT, message); \
        assert_null(trainer);                                                               \
    } while (0)
    assert_refused(size, 0, "ane_config_default");
    assert_refused(batch, 0, "batch");
    assert_refused(lr, NAN, "lr must be");
    assert_refused(momentum, 1, "momentum must be 0 or more and under 1");
    assert_refused(epsilon, 0, "epsilon");
    assert_refused(nesterov, true, "nesterov needs");
    assert_refused(epochs, 0, "epochs");
    assert_refused(accumulate, -1, "accumulate");
    assert_refused(threads, -1, "threads");
    assert_refused(loss_scale, 0, "loss_scale");
    assert_refused(optimizer, 9, "optimizer");
    assert_refused(model, "linear:2", "the data has 3 classes");
    assert_refused(model, NULL, "expected a layer's name");
    assert_refused(freeze, "0,2", "no parameters to train");
    assert_refused(freeze, "7", "\"7\"");
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(a_fit_learns_and_counts),
        ON_BOTH_BACKENDS(five_samples_train_in_a_batch_of_128),
        ON_BOTH_BACKENDS(accumulating_equals_a_larger_batch),
        ON_BOTH_BACKENDS(evaluating_between_steps_changes_nothing),
        ON_BOTH_BACKENDS(patience_stops_early_with_the_best_weights),
        ON_BOTH_BACKENDS(the_hook_can_change_skip_or_fail_a_step),
        ON_BOTH_BACKENDS(decay_can_spare_vectors),
        cmocka_unit_test(schedules_give_their_rates),
        cmocka_unit_test(impossible_settings_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
