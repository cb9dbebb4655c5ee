// A small GPT learns a text, a character at a time, and writes more of it.
// Usage: gpt FILE.txt [STEPS]
#include <ane_train.h>
#include <stdio.h>
#include <stdlib.h>

static bool report(void *file, const ane_progress *progress) {
    const ane_step *step = progress->step;
    if (step->step % 100 == 0 || progress->finished)
        fprintf(file, "step %4d  loss %.4f  on %s\n", (int)step->step, step->loss, step->backend);
    return true;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: gpt FILE.txt [STEPS]\n", stderr);
        return 2;
    }
    ane_config config = ane_config_default();
    config.model = "gpt:layers=2,heads=4,width=64,context=32";
    config.steps = argc > 2 ? strtol(argv[2], NULL, 10) : 2000;
    config.batch = 12;
    config.optimizer = ANE_ADAMW;
    config.lr = 3e-3f;
    config.schedule = ANE_SCHEDULE_COSINE;
    config.clip_norm = 1;
    ane_data *text = NULL;
    ane_trainer *trainer = NULL;
    const char *written = NULL;

    ane_status s = ane_data_open(argv[1], ANE_SPLIT_TRAIN, &text);
    if (!s) s = ane_trainer_create(text, &config, &trainer);
    if (!s) s = ane_trainer_fit(trainer, NULL, report, stdout);
    if (!s) s = ane_model_sample(ane_trainer_model(trainer), "", 200, 0.8f, config.seed, &written);
    if (!s) puts(written);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(trainer);
    ane_data_free(text);
    return s != ANE_OK;
}
