// Metrics by class and by target, against values worked out by hand.
#include "models/model.h"
#include "tests/support/sessions.h"

// Returns a linear model whose outputs equal its inputs, with a batch of 2 so that every data set
// here takes several batches.
static ane_model *identity_model(const ane_data *data) {
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.model = "linear";
    config.batch = 2;
    ane_model *model;
    assert_ok(ane_model_create(data, &config, &model));
    size_t size = (size_t)ane_data_describe(data)->outputs;
    float weight[16] = {0}, bias[4] = {0};
    for (size_t i = 0; i < size; i++) weight[i * size + i] = 1;
    assert_ok(ane_session_write(ane_model_session(model), "0.weight", weight, size * size));
    assert_ok(ane_session_write(ane_model_session(model), "0.bias", bias, size));
    return model;
}

static ane_metrics *metrics_of(ane_data *data) {
    ane_model *model = identity_model(data);
    ane_metrics *metrics;
    assert_ok(ane_metrics_create(model, data, &metrics));
    ane_model_free(model);
    ane_data_free(data);
    return metrics;
}

static void classes_are_counted_across_batches(void **state) {
    (void)state;
    // The model answers 1, 1, 1, 0, 0, 2 and 1, and no sample is of class 3.
    const float logits[7][4] = {{0, 1}, {0, 1}, {0, 1}, {1}, {3}, {0, 0, 2}, {0, 4}};
    const int32_t labels[7] = {1, 1, 1, 1, 1, 2, 2};
    ane_data *data;
    assert_ok(ane_data_from_labels(logits[0], labels, 7, (ane_shape){1, {4}}, 4, &data));
    ane_metrics *metrics = metrics_of(data);

    const ane_metrics_info *info = ane_metrics_describe(metrics);
    assert_near(info->accuracy, 4.0 / 7, 1e-12);
    assert_near(info->balanced_accuracy, (3.0 / 5 + 1.0 / 2) / 2, 1e-12);
    assert_int_equal(info->largest_class, 1);
    assert_near(info->largest_class_share, 5.0 / 7, 1e-12);

    const size_t confusion[4][4] = {{0}, {2, 3, 0, 0}, {0, 1, 1, 0}, {0}};
    for (int i = 0; i < 16; i++)
        assert_int_equal(ane_metrics_confusion(metrics, i / 4, i % 4), confusion[i / 4][i % 4]);
    assert_int_equal(ane_metrics_confusion(metrics, 4, 4), 0);

    const ane_class_metrics *second = ane_metrics_class(metrics, 1);
    assert_near(second->precision, 3.0 / 4, 1e-12);
    assert_near(second->recall, 3.0 / 5, 1e-12);
    assert_near(second->f1, 6.0 / 9, 1e-12);
    assert_true(isnan(ane_metrics_class(metrics, 0)->recall));
    assert_true(isnan(ane_metrics_class(metrics, 3)->precision));
    assert_null(ane_metrics_class(metrics, 4));
    assert_null(ane_metrics_target(metrics, 0));

    const size_t worst_first[] = {6, 4, 3};
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(ane_metrics_mistake(metrics, i)->sample, worst_first[i]);
    assert_null(ane_metrics_mistake(metrics, 3));
    const ane_mistake *worst = ane_metrics_mistake(metrics, 0);
    assert_true(worst->actual == 2 && worst->predicted == 1);
    assert_near(worst->predicted_value, exp(4) / (exp(4) + 3), 1e-6);
    assert_near(worst->actual_value, 1 / (exp(4) + 3), 1e-6);
    ane_metrics_free(metrics);
}

static void numbers_are_measured_for_each_target(void **state) {
    (void)state;
    // The second target's error of 30 is the largest, but is small beside that target's spread.
    const float targets[3][3] = {{1, 0, 0.1f}, {2, 1000, 0.1f}, {3, 2000, 0.1f}};
    const float answers[3][3] = {{1, 30, 0.1f}, {1, 1000, 0.1f}, {5, 2000, 0.1f}};
    ane_data *data;
    assert_ok(ane_data_from_targets(answers[0], targets[0], 3, (ane_shape){1, {3}}, 3, &data));
    ane_metrics *metrics = metrics_of(data);
    const ane_target_metrics *first = ane_metrics_target(metrics, 0);
    assert_near(first->mae, 1, 1e-6);
    assert_near(first->rmse, sqrt(5.0 / 3), 1e-6);
    assert_near(first->r2, 1 - 5.0 / 2, 1e-6);
    assert_near(ane_metrics_target(metrics, 1)->mae, 10, 1e-6);
    assert_true(isnan(ane_metrics_target(metrics, 2)->r2));
    assert_true(isnan(ane_metrics_describe(metrics)->balanced_accuracy));
    assert_null(ane_metrics_class(metrics, 0));
    const ane_mistake *worst = ane_metrics_mistake(metrics, 0);
    assert_true(worst->sample == 2 && worst->actual == 0);
    assert_true(worst->actual_value == 3 && worst->predicted_value == 5);
    assert_int_equal(ane_metrics_mistake(metrics, 2)->actual, 1);
    ane_metrics_free(metrics);
}

static void only_the_worst_mistakes_are_kept(void **state) {
    (void)state;
    enum { SAMPLES = 61 };
    float answers[SAMPLES], targets[SAMPLES] = {0};
    for (int i = 0; i < SAMPLES; i++) answers[i] = (float)(i * 17 % SAMPLES);
    ane_data *data;
    assert_ok(ane_data_from_targets(answers, targets, SAMPLES, (ane_shape){1, {1}}, 1, &data));
    ane_metrics *metrics = metrics_of(data);
    for (size_t rank = 0; rank < 24; rank++)
        assert_int_equal(ane_metrics_mistake(metrics, rank)->predicted_value, SAMPLES - 1 - rank);
    assert_null(ane_metrics_mistake(metrics, 24));
    ane_metrics_free(metrics);
}

static void data_that_does_not_fit_the_model_is_refused(void **state) {
    (void)state;
    const float x[4] = {0};
    const ane_shape shape = {1, {2}};
    ane_data *data, *unlabelled, *more_targets;
    assert_ok(ane_data_from_targets(x, x, 2, shape, 2, &data));
    assert_ok(ane_data_from_targets(x, NULL, 2, shape, 2, &unlabelled));
    assert_ok(ane_data_from_targets(x, x, 1, shape, 4, &more_targets));
    ane_model *model = identity_model(data);
    ane_metrics *metrics;
    assert_fails(ane_metrics_create(model, unlabelled, &metrics), ANE_E_ARGUMENT, "no targets");
    assert_fails(ane_metrics_create(model, more_targets, &metrics), ANE_E_ARGUMENT, "model's 2");
    assert_null(metrics);
    ane_model_free(model);
    ane_data_free(data);
    ane_data_free(unlabelled);
    ane_data_free(more_targets);
}

// The values fall, so that only the first block and the one with the peak hold a new largest value.
static void argmax_finds_the_first_peak_wherever_it_lies(void **state) {
    (void)state;
    enum { COUNT = 200 };
    for (size_t peak = 0; peak < COUNT; peak++) {
        float logits[COUNT];
        for (size_t i = 0; i < COUNT; i++) logits[i] = -(float)i;
        logits[peak] = logits[COUNT - 1] = 1;
        assert_int_equal(ane_model_argmax(logits, COUNT), peak);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(argmax_finds_the_first_peak_wherever_it_lies),
        cmocka_unit_test(classes_are_counted_across_batches),
        cmocka_unit_test(numbers_are_measured_for_each_target),
        cmocka_unit_test(only_the_worst_mistakes_are_kept),
        cmocka_unit_test(data_that_does_not_fit_the_model_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
