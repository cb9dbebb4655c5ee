// Training a new head on a frozen ResNet, whose features are computed once.
#include "ane_train/base/file.h"
#include "ane_train/session/session.h"
#include "tests/support/photos.h"
#include "tests/support/sessions.h"

enum { EACH = 5, SAMPLES = 3 * EACH, BATCH = 4, HEAD = 3 * TINY_RESNET_FEATURES };
static const char *const PETS[] = {"cat", "dog", "eel", NULL};

static bool count_passes(void *passes, const char *work, size_t done, size_t total) {
    (void)total;
    *(int *)passes += done == 0 && strstr(work, "running the model");
    return true;
}

// *passes counts how often all of the photos go through the backbone outside a training step.
static ane_data *open_pets(const char *name, int *passes) {
    ane_data_options options = ane_data_options_default();
    options.on_progress = count_passes;
    options.context = passes;
    return open_photos_for(temp_path("model"), make_photos(name, PETS, EACH), options);
}

static ane_config head_config(void **state) {
    ane_config config = config_for(state);
    config.init = temp_path("model");
    config.freeze = "backbone";
    config.weights = ANE_WEIGHTS_MIXED;
    config.batch = BATCH;
    config.optimizer = ANE_SGD;
    config.lr = 0.5f;
    return config;
}

static ane_status read_pet(void *pets, size_t index, float *x, float *target) {
    return ane_data_read(pets, index, x, target);
}

// A callback's samples go through the whole network in every step.
static void kept_features_train_the_head_as_whole_passes_do(void **state) {
    int passes = 0;
    ane_data *pets = open_pets("pets", &passes), *called;
    assert_ok(ane_data_from_callback(read_pet, pets, SAMPLES, ane_data_describe(pets)->shape,
                                     ANE_TASK_CLASSES, 3, &called));
    for (int accumulate = 1; accumulate <= 2; accumulate++) {
        ane_config config = head_config(state);
        config.accumulate = accumulate;
        ane_trainer *trainers[] = {new_trainer(pets, &config), new_trainer(called, &config)};
        float moves[2][HEAD], start[HEAD];
        for (int i = 0; i < 2; i++) {
            assert_ok(ane_session_read(session_of(trainers[i]), "fc.weight", start, HEAD));
            take_steps(trainers[i], 6);
            assert_ok(ane_session_read(session_of(trainers[i]), "fc.weight", moves[i], HEAD));
            for (int j = 0; j < HEAD; j++) moves[i][j] -= start[j];
            ane_trainer_free(trainers[i]);
        }
        assert_true(moves[1][0] != 0 || moves[1][1] != 0 || moves[1][2] != 0);
        assert_close(moves[0], moves[1], HEAD, config.backend == ANE_BACKEND_CPU ? 1e-5 : 2e-2);
        assert_int_equal(passes, accumulate);
    }
    ane_data_free(called);
    ane_data_free(pets);
}

static int64_t count_compiles(ane_trainer *trainer) {
    const ane_session_info *info = ane_session_describe(session_of(trainer));
    return info->compiles + info->other_compiles;
}

static bool stop_after_an_epoch(void *context, const ane_progress *progress) {
    (void)context;
    return !progress->step->ends_epoch;
}

static void each_photo_goes_through_the_backbone_once(void **state) {
    int passes = 0;
    ane_data *pets = open_pets("once", &passes), *held;
    assert_ok(ane_data_split(pets, 0.3, 0, &held));
    ane_config config = head_config(state);
    config.epochs = 4;
    config.patience = 4;  // The best weights are written back at the end, with the backbone's.
    ane_trainer *trainer = new_trainer(pets, &config);
    assert_ok(ane_trainer_fit(trainer, held, stop_after_an_epoch, NULL));
    int64_t programs = count_compiles(trainer);
    ane_folder_remove(temp_path("once"));
    assert_ok(ane_trainer_fit(trainer, held, NULL, NULL));
    const ane_score *score;
    float predictions[3 * SAMPLES];
    assert_ok(ane_model_evaluate(ane_trainer_model(trainer), held, &score));
    assert_int_equal(count_compiles(trainer), programs);
    assert_ok(ane_model_predict(ane_trainer_model(trainer), pets, predictions, 3 * SAMPLES));
    assert_int_equal(passes, 2);
    // The plan that runs the backbone has outlasted the steps that start from its features.
    assert_non_null(session_of(trainer)->objective.planned[false][false][ANE_PASS_OUTPUTS].plan);
    ane_trainer_free(trainer);
    ane_data_free(held);
    ane_data_free(pets);
}

static void a_change_to_the_backbone_is_followed(void **state) {
    int passes = 0;
    ane_data *pets = open_pets("pets", &passes);
    ane_config config = head_config(state);
    ane_trainer *trainer = new_trainer(pets, &config);
    take_steps(trainer, 1);
    float bias[TINY_RESNET_FEATURES];
    fill_uniform(bias, TINY_RESNET_FEATURES, 1, 1);
    assert_ok(ane_session_write(session_of(trainer), "layer4.0.bn2.bias", bias, sizeof bias / 4));
    take_steps(trainer, 2);
    assert_int_equal(passes, 2);
    ane_trainer_free(trainer);
    ane_data_free(pets);
}

static void between_steps_the_session_runs_the_whole_network(void **state) {
    int passes = 0;
    ane_data *pets = open_pets("pets", &passes);
    ane_config config = head_config(state);
    ane_trainer *trainer = new_trainer(pets, &config);
    ane_session *session = session_of(trainer);
    float x[3 * TINY_RESNET_SIDE * TINY_RESNET_SIDE], logits[3], predictions[SAMPLES][3];
    take_steps(trainer, 1);
    assert_ok(ane_data_read(pets, 7, x, NULL));
    assert_ok(ane_session_write(session, "x", x, sizeof x / sizeof *x));
    assert_ok(ane_session_feed(session, "y", (ane_rows){0}));
    assert_ok(ane_session_forward(session, NULL));
    assert_ok(ane_session_read(session, "output", logits, 3));
    assert_ok(ane_model_predict(ane_trainer_model(trainer), pets, predictions[0], 3 * SAMPLES));
    assert_near(logits[0] - logits[1], logf(predictions[7][0] / predictions[7][1]),
                config.backend == ANE_BACKEND_CPU ? 1e-5 : 2e-3);
    ane_trainer_free(trainer);
    ane_data_free(pets);
}

static void augmented_photos_and_a_trained_backbone_keep_no_features(void **state) {
    for (int augmented = 0; augmented < 2; augmented++) {
        int passes = 0;
        ane_data *pets = open_pets("pets", &passes);
        ane_config config = head_config(state);
        config.flip = augmented;
        config.freeze = augmented ? "backbone" : "layer1";
        config.lr = 0.01f;
        ane_trainer *trainer = new_trainer(pets, &config);
        take_steps(trainer, 1);
        assert_int_equal(passes, 0);
        ane_trainer_free(trainer);
        ane_data_free(pets);
    }
}

static int make_model(void **state) {
    (void)state;
    make_tiny_resnet("model");
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(kept_features_train_the_head_as_whole_passes_do),
        ON_BOTH_BACKENDS(each_photo_goes_through_the_backbone_once),
        ON_BOTH_BACKENDS(a_change_to_the_backbone_is_followed),
        ON_BOTH_BACKENDS(between_steps_the_session_runs_the_whole_network),
        ON_BOTH_BACKENDS(augmented_photos_and_a_trained_backbone_keep_no_features),
    };
    return cmocka_run_group_tests(tests, make_model, NULL);
}
