// Checks timm's own ResNet-18 and ResNet-50 against timm. It needs ANE_TRAIN_PYTHON and
// ANE_TRAIN_REAL_MODELS=1, and downloads the models if the hub client's cache lacks them.
#include "tests/cli/command.h"
#include "tests/support/photos.h"
#include "tests/support/sessions.h"

enum { PHOTOS = 10, VALUES = 3 * 224 * 224, CLASSES = 1000 };

static void make_references(void) {
    const char *python = real_models_python_or_skip();
    if (exists("regression.json")) return;
    command_result made = shell("'%s' '%s/tests/cli/timm_reference.py' . '%s/datasets/sample'",
                                python, SOURCE_DIR, SOURCE_DIR);
    if (made.status) fail_msg("%s", made.err);
}

static ane_array *reference(const char *model, const char *what) {
    char name[64];
    snprintf(name, sizeof name, "%s-%s.npy", model, what);
    ane_array *array;
    assert_ok(ane_array_load(temp_path(name), &array));
    return array;
}

static void check_logits(const char *model, const char *source, ane_backend backend) {
    ane_array *x = reference(model, "x"), *expected = reference(model, "logits");
    ane_config config = config_on(backend);
    bool on_cpu = backend == ANE_BACKEND_CPU;
    config.weights = ANE_WEIGHTS_BAKED;
    config.batch = 1;
    ane_model *loaded;
    assert_ok(ane_model_load(source, &config, &loaded));
    ane_session *session = ane_model_session(loaded);
    double worst = 0;
    for (size_t i = 0; i < (on_cpu ? PHOTOS : 1); i += 2) {
        float logits[CLASSES];
        assert_ok(ane_session_write(session, "x", x->values + i * VALUES, VALUES));
        assert_ok(ane_session_forward(session, NULL));
        assert_ok(ane_session_read(session, "output", logits, CLASSES));
        assert_close(logits, expected->values + i * CLASSES, CLASSES, on_cpu ? 1e-3 : 3e-2);
        worst = fmax(worst, relative_error(logits, expected->values + i * CLASSES, CLASSES));
    }
    print_message("%s on %s: logits differ by %.1e of their norm\n", model,
                  ane_session_describe(session)->backend, worst);
    ane_model_free(loaded);
    ane_array_free(expected);
    ane_array_free(x);
}

// Every second photo is a PNG, which has the same pixels in any decoder.
static void check_preprocessing(const char *model, const char *source) {
    ane_array *expected = reference(model, "x");
    ane_data_options options = ane_data_options_default();
    options.for_prediction = true;
    ane_data *photos = open_photos_for(source, temp_path("photos"), options);
    static float x[VALUES];
    for (size_t i = 1; i < PHOTOS; i += 2) {
        assert_ok(ane_data_read(photos, i, x, NULL));
        assert_close(x, expected->values + i * VALUES, VALUES, 1e-6);
    }
    ane_data_free(photos);
    ane_array_free(expected);
}

static void check_predictions(const char *model, const char *source) {
    ane_array *expected = reference(model, "probabilities");
    const cJSON *predictions =
        member(json_of(0, "predict %s photos --backend cpu", source), "predictions");
    double worst = 0;
    for (int i = 0; i < PHOTOS; i++) {
        const cJSON *prediction = cJSON_GetArrayItem(predictions, i);
        const float *theirs = expected->values + i * CLASSES;
        int index = (int)number(prediction, "index");
        for (int other = 0; other < CLASSES; other++) assert_true(theirs[other] <= theirs[index]);
        assert_near(number(prediction, "probability"), theirs[index], 0.05);
        worst = fmax(worst, fabs(number(prediction, "probability") - theirs[index]));
    }
    print_message("%s: probabilities differ by %.4f\n", model, worst);
    ane_array_free(expected);
}

static void the_models_give_what_they_give_in_timm(void **state) {
    (void)state;
    make_references();
    static const char *const models[][2] = {{"resnet18", "timm/resnet18.a1_in1k"},
                                            {"resnet50", "timm/resnet50.a1_in1k"}};
    for (size_t i = 0; i < 2; i++) {
        check_logits(models[i][0], models[i][1], ANE_BACKEND_CPU);
        check_logits(models[i][0], models[i][1], ANE_BACKEND_SIM);
        check_preprocessing(models[i][0], models[i][1]);
        check_predictions(models[i][0], models[i][1]);
    }
}

static void the_default_head_does_as_well_as_logistic_regression(void **state) {
    (void)state;
    make_references();
    const cJSON *result = json_of(
        0, "train --init timm/resnet18.a1_in1k --freeze backbone --data digits --backend cpu");
    double ours = number(result, "test_accuracy");
    double theirs = number(parse(contents("regression.json")), "accuracy");
    print_message("accuracy %.3f, and %.3f by logistic regression\n", ours, theirs);
    assert_true(ours >= theirs - 0.03);
}

// The package takes a photo's pixels, which are timm's tensor with ImageNet's scaling undone.
static void the_core_ml_package_gives_timms_probabilities(void **state) {
    (void)state;
    make_references();
    static const float means[] = {0.485f, 0.456f, 0.406f}, deviations[] = {0.229f, 0.224f, 0.225f};
    ane_array *x = reference("resnet18", "x"), *expected = reference("resnet18", "probabilities");
    for (size_t i = 0; i < VALUES; i++) {
        size_t channel = i / (VALUES / 3);
        x->values[i] = 255 * (x->values[i] * deviations[channel] + means[channel]);
    }
    assert_ok(ane_array_save(temp_path("net.raw.npy"), x->values, ANE_SHAPE(1, VALUES)));
    assert_ok(
        ane_array_save(temp_path("net.prediction.npy"), expected->values, ANE_SHAPE(1, CLASSES)));
    json_of(0, "export timm/resnet18.a1_in1k --coreml net.mlpackage");
    json_of(0, "export timm/resnet18.a1_in1k --coreml net.half.mlpackage --half");
    command_result result =
        shell("'%s' '" SOURCE_DIR "/tests/models/export/run_coreml.py' .", python_or_skip());
    if (result.status) fail_msg("%s", result.err);
    assert_contains(result.out, "\"net\", \"inputs\": \"image:imageType\"");
    assert_contains(result.out, "\"net.half\", \"inputs\": \"image:imageType\"");
    ane_array_free(expected);
    ane_array_free(x);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_models_give_what_they_give_in_timm),
        cmocka_unit_test(the_default_head_does_as_well_as_logistic_regression),
        cmocka_unit_test(the_core_ml_package_gives_timms_probabilities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
