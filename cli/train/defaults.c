#include "cli/train/defaults.h"

#include <string.h>

#include "cli/cli.h"

// A row of tokens has a logit for each of tens of thousands of tokens at each of its positions, so
// a batch of 128 rows would take many gigabytes.
enum { TOKEN_BATCH = 4, FINE_TUNING_TOKEN_BATCH = 1 };
// The usual rate suits adapters, but on the weights themselves it would undo a language model.
static const float FINE_TUNING_RATE = 3e-5f;
// A small batch of photos keeps the memory low, and gives a few dozen photos several steps an
// epoch.
enum { PHOTO_BATCH = 16 };
static const float NEW_HEAD_RATE = 3e-3f;
// Lion moves every weight by the whole rate in each step, and so needs a lower one than Adam.
static const float LION_RATE_SHARE = 0.2f;

ane_weights cli_usual_weights(void) {
    const ane_config *config = &cli_settings.config;
    bool frozen_backbone = config->freeze && strstr(config->freeze, "backbone");
    return config->lora_rank || frozen_backbone ? ANE_WEIGHTS_MIXED : ANE_WEIGHTS_INPUTS;
}

static void choose_for_tokens(ane_config *config) {
    bool fine_tuning = cli_settings.init || config->lora_rank;
    if (!cli_given(&config->batch))
        config->batch = fine_tuning ? FINE_TUNING_TOKEN_BATCH : TOKEN_BATCH;
    if (!cli_given(&config->lr) && fine_tuning && !config->lora_rank) config->lr = FINE_TUNING_RATE;
}

static void choose_for_photos(ane_config *config) {
    if (!cli_given(&config->batch)) config->batch = PHOTO_BATCH;
    if (!cli_given(&config->schedule)) config->schedule = ANE_SCHEDULE_COSINE;
    if (!cli_given(&config->lr) && cli_usual_weights() == ANE_WEIGHTS_MIXED)
        config->lr = NEW_HEAD_RATE;
}

void cli_choose_defaults(const ane_data_info *data, const char *spec) {
    ane_config *config = &cli_settings.config;
    if (!cli_given(&config->model) && (spec || data->task == ANE_TASK_TEXT))
        config->model = spec ? spec : "gpt";
    if (!cli_given(&config->weights) && config->weights == ANE_WEIGHTS_INPUTS)
        config->weights = cli_usual_weights();
    if (!cli_given(&config->lr)) config->lr = ane_config_default().lr;
    if (data->tokenized) choose_for_tokens(config);
    if (data->channel_mean) choose_for_photos(config);
    if (!cli_given(&config->lr) && config->optimizer == ANE_LION) config->lr *= LION_RATE_SHARE;
}
