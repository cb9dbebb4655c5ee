// Tunes a pretrained language model on a text with adapters (LoRA), and writes more of it.
// Usage: lora MODEL FILE.txt OUT [STEPS]
// MODEL is a folder, or a name that `ane-train model fetch` has downloaded. OUT opens in PEFT.
#include <ane_train.h>
#include <stdio.h>
#include <stdlib.h>

static bool report(void *file, const ane_progress *progress) {
    const ane_step *step = progress->step;
    if (step->step % 10 == 1 || progress->finished)
        fprintf(file, "step %4d  loss %.4f  on %s\n", (int)step->step, step->loss, step->backend);
    return true;
}

static bool show(void *file, const char *text) {
    return fputs(text, file) >= 0 && fflush(file) == 0;
}

// The model's schema holds its tokenizer, with which the text must be read.
static ane_status open_text(const char *model, const char *path, ane_data **out) {
    char *spec, *schema;
    int rank;
    ane_status s = ane_model_inspect(model, &spec, &schema, &rank);
    ane_data_options options = ane_data_options_default();
    options.schema = schema;
    if (!s) s = ane_data_open_with(path, &options, out);
    free(spec);
    free(schema);
    return s;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fputs("usage: lora MODEL FILE.txt OUT [STEPS]\n", stderr);
        return 2;
    }
    ane_config config = ane_config_default();
    config.init = argv[1];
    config.lora_rank = 8;
    config.weights = ANE_WEIGHTS_MIXED;  // The frozen weights are compiled in, once.
    config.steps = argc > 4 ? strtol(argv[4], NULL, 10) : 100;
    config.batch = 1;
    ane_sample_options sampling = ane_sample_options_default();
    sampling.length = 60;
    sampling.top_p = 0.9f;
    sampling.on_text = show;
    sampling.context = stdout;
    ane_data *text = NULL;
    ane_trainer *trainer = NULL;

    ane_status s = open_text(argv[1], argv[2], &text);
    if (!s) s = ane_trainer_create(text, &config, &trainer);
    if (!s) s = ane_trainer_fit(trainer, NULL, report, stdout);
    if (!s) s = ane_model_export_adapter(ane_trainer_model(trainer), argv[3]);
    if (!s) s = ane_model_sample_with(ane_trainer_model(trainer), "", &sampling, NULL);
    if (!s) putchar('\n');
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(trainer);
    ane_data_free(text);
    return s != ANE_OK;
}
