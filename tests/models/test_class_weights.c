#include "tests/support/sessions.h"

enum { ROWS = 8 };

// With zero weights and inputs, only the two biases have a gradient. Six samples are of class 0 and
// two of class 1, so the gradient is 0 exactly if the classes pull equally.
static float bias_gradient(ane_config config, float *loss) {
    ane_data *data;
    assert_ok(ane_data_from_labels((float[ROWS]){0}, (int32_t[ROWS]){0, 1, 0, 0, 1}, ROWS,
                                   ANE_SHAPE(1), 2, &data));
    config.model = "linear";
    config.batch = 2 * ROWS;
    config.optimizer = ANE_SGD;
    config.lr = 1;
    ane_trainer *trainer = new_trainer(data, &config);
    float start = config.loss == ANE_LOSS_MSE ? 0.5f : 0, bias[2] = {start, start};
    assert_ok(ane_session_write(session_of(trainer), "0.bias", bias, 2));
    *loss = take_steps(trainer, 1)->loss;
    assert_ok(ane_session_read(session_of(trainer), "0.bias", bias, 2));
    ane_trainer_free(trainer);
    ane_data_free(data);
    return start - bias[1];
}

static void balanced_classes_pull_equally_under_every_loss(void **state) {
    ane_config config = config_for(state);
    const float unweighted[] = {
        [ANE_LOSS_CROSS_ENTROPY] = 0.25f, [ANE_LOSS_MSE] = 0.25f, [ANE_LOSS_BCE] = 0.125f};
    for (config.loss = ANE_LOSS_CROSS_ENTROPY; config.loss <= ANE_LOSS_BCE; config.loss++) {
        float plain_loss, balanced_loss;
        config.class_weights = ANE_CLASS_WEIGHTS_NONE;
        assert_near(bias_gradient(config, &plain_loss), unweighted[config.loss], 1e-3);
        config.class_weights = ANE_CLASS_WEIGHTS_BALANCED;
        assert_near(bias_gradient(config, &balanced_loss), 0, 1e-3);
        assert_near(balanced_loss, plain_loss, 1e-3);
    }
}

static void the_weights_have_a_mean_of_1_and_need_classes(void **state) {
    (void)state;
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.class_weights = ANE_CLASS_WEIGHTS_BALANCED;
    ane_data *classes, *numbers;
    float x[4] = {0}, weights[3];
    assert_ok(ane_data_from_labels(x, (int32_t[]){0, 2, 0, 0}, 4, ANE_SHAPE(1), 3, &classes));
    assert_ok(ane_data_from_targets(x, x, 4, ANE_SHAPE(1), 1, &numbers));
    ane_model *model;
    assert_fails(ane_model_create(numbers, &config, &model), ANE_E_ARGUMENT, "are classes");
    assert_ok(ane_model_create(classes, &config, &model));
    assert_ok(ane_session_read(ane_model_session(model), "class_weights", weights, 3));
    assert_close(weights, ((float[]){2.0f / 3, 1, 2}), 3, 1e-6);

    // The saved model needs no weights to be evaluated.
    assert_ok(ane_model_save(model, temp_path("model")));
    ane_model_free(model);
    const ane_score *score;
    assert_ok(ane_model_load(temp_path("model"), &config, &model));
    assert_ok(ane_model_evaluate(model, classes, &score));
    ane_model_free(model);
    ane_data_free(classes);
    ane_data_free(numbers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(balanced_classes_pull_equally_under_every_loss),
        cmocka_unit_test(the_weights_have_a_mean_of_1_and_need_classes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
