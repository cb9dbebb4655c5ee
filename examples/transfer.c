// Teaches a pretrained ResNet new classes from a few photos of each, and saves it. The backbone is
// frozen, so each photo goes through it once and only a new head is trained.
//
//     ane-train model fetch timm/resnet18.a1_in1k
//     transfer timm/resnet18.a1_in1k photos birds.safetensors
//
// `photos` has a subfolder for each class.
#include <ane_train.h>
#include <stdio.h>
#include <stdlib.h>

static bool show_progress(void *context, const char *work, size_t done, size_t total) {
    (void)context;
    fprintf(stderr, "\r%s: %zu of %zu%s", work, done, total, done == total ? "\n" : "");
    return true;
}

// The model's schema says how to resize, crop and standardise. The classes are the photos' own.
static ane_status open_photos(const char *model, const char *folder, ane_data **out) {
    char *spec, *schema;
    int lora_rank;
    ane_status s = ane_model_inspect(model, &spec, &schema, &lora_rank);
    ane_data_options options = ane_data_options_default();
    options.schema = schema;
    options.extend_schema = true;
    options.on_progress = show_progress;
    if (!s) s = ane_data_open_with(folder, &options, out);
    free(spec);
    free(schema);
    return s;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: transfer MODEL PHOTOS OUT.safetensors\n");
        return 2;
    }
    ane_data *photos = NULL, *held_out = NULL;
    ane_trainer *trainer = NULL;
    const ane_score *score = NULL;
    ane_config config = ane_config_default();
    config.init = argv[1];
    config.freeze = "backbone";
    config.weights = ANE_WEIGHTS_MIXED;
    config.batch = 16;
    config.lr = 0.003f;
    config.schedule = ANE_SCHEDULE_COSINE;
    config.steps = 500;

    ane_status s = open_photos(argv[1], argv[2], &photos);
    if (!s) s = ane_data_split(photos, 0.2, config.seed, &held_out);
    if (!s) s = ane_trainer_create(photos, &config, &trainer);
    if (!s) s = ane_trainer_fit(trainer, NULL, NULL, NULL);
    if (!s) s = ane_model_evaluate(ane_trainer_model(trainer), held_out, &score);
    if (!s) s = ane_model_save(ane_trainer_model(trainer), argv[3]);
    if (!s)
        printf("%zu photos held out: accuracy %.4f on %s\n", score->samples, score->accuracy,
               ane_trainer_progress(trainer)->step->backend);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(trainer);
    ane_data_free(held_out);
    ane_data_free(photos);
    return s != ANE_OK;
}
