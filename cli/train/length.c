// Chooses how long to train when the user gives no length.
//
// Five epochs of 150 rows are ten steps, which is far too few, but a fixed larger number would
// overfit noisy data. So a small data set first gets trial runs on the CPU. Each trains on four
// fifths of the training samples, and is scored on the other fifth after every epoch. The real run
// then trains on all the samples, for the length that gave the lowest mean loss. The trials never
// see --validation or --test, so those scores stay fair.
#include <math.h>
#include <string.h>

#include "cli/train/defaults.h"
#include "cli/train/train.h"

enum {
    LARGEST_SMALL_SET = 20000,    // A set with more samples than this keeps the default length.
    LARGEST_SMALL_TEXT = 100000,  // This is the same limit for text, in characters.
    MOST_TRIALS = 5,
    ENOUGH_HELD_OUT = 500,  // Trials are added until they hold out this many samples in all.
    MOST_STEPS = 4000,
    LEAST_STEPS_WAITED = 200,
};
static const double HELD_OUT_SHARE = 0.2;
// This limits the trials' work, counted as parameters times samples seen. It is a count and not a
// time, so that the same command always chooses the same length.
static const double MOST_WORK = 1e11;

typedef struct {
    ane_data *training, *held_out;
    ane_trainer *trainer;
} trial;

typedef struct {
    int64_t best_step;     // The mean held-out loss was lowest after this step.
    bool still_improving;  // A limit ended the trials while that loss was still falling.
} trial_outcome;

static ane_status open_trial(const cli_training *source, int index, trial *out) {
    ane_config config = cli_settings.config;
    config.backend = ANE_BACKEND_CPU;
    config.weights = ANE_WEIGHTS_INPUTS;
    config.quirks = config.rung = NULL;
    config.on_event = NULL;
    config.steps = INT32_MAX;
    config.seed += (uint64_t)index;
    ANE_TRY(ane_data_copy(source->data, &out->training));
    ANE_TRY(ane_data_split(out->training, HELD_OUT_SHARE, config.seed, &out->held_out));
    return cli_training_create(source, out->training, &config, &out->trainer);
}

static void close_trial(trial *t) {
    ane_trainer_free(t->trainer);
    ane_data_free(t->held_out);
    ane_data_free(t->training);
}

// Trains every trial for one more epoch, and gives the mean of their held-out losses.
static ane_status run_epoch(const trial *trials, int count, double *loss) {
    *loss = 0;
    for (const trial *t = trials; t < trials + count; t++) {
        const ane_step *step;
        do ANE_TRY(ane_trainer_step(t->trainer, &step));
        while (!step->ends_epoch);
        const ane_score *score;
        ANE_TRY(ane_model_evaluate(ane_trainer_model(t->trainer), t->held_out, &score));
        *loss += score->loss / count;
    }
    return ANE_OK;
}

// Runs the trials until the loss stalls, or until a limit. The loss has stalled once it has gone
// without a real gain (of 1% plus 0.0001) for half as many steps as it took to get there.
static ane_status run_trials(const trial *trials, int count, trial_outcome *out) {
    double parameters = (double)ane_model_describe(ane_trainer_model(trials->trainer))->parameters;
    double work_per_epoch =
        count * parameters * (double)ane_data_describe(trials->training)->samples;
    double lowest = INFINITY, loss_at_gain = INFINITY;
    int64_t step_at_gain = 0;
    *out = (trial_outcome){.still_improving = true};
    for (int epoch = 1; epoch * work_per_epoch <= MOST_WORK; epoch++) {
        double loss;
        ANE_TRY(run_epoch(trials, count, &loss));
        int64_t step = ane_trainer_progress(trials->trainer)->step->step;
        if (loss < lowest) {
            lowest = loss;
            out->best_step = step;
        }
        if (loss < 0.99 * loss_at_gain - 1e-4) {
            loss_at_gain = loss;
            step_at_gain = step;
        }
        out->still_improving = step - step_at_gain < ANE_MAX(LEAST_STEPS_WAITED, step_at_gain / 2);
        if (!out->still_improving || step >= MOST_STEPS) break;
    }
    return ANE_OK;
}

// Gives the number of epochs of the whole data that come to at least `steps` steps.
static ane_status epochs_for_steps(const ane_data *data, int window, double steps, int *out) {
    ane_config config = cli_settings.config;
    if (window) config.window = window;
    ane_loader *loader;
    ANE_TRY(ane_loader_create(data, &config, &loader));
    double steps_per_epoch = ceil((double)ane_loader_batches_per_epoch(loader) / config.accumulate);
    ane_loader_free(loader);
    *out = (int)ceil(steps / steps_per_epoch);
    return ANE_OK;
}

static ane_status choose_by_trials(const cli_training *training, int *epochs, const char **reason) {
    const ane_data_info *info = ane_data_describe(training->data);
    // Text is always split at the same place, so that more trials would score the same characters.
    double wanted = ceil((double)ENOUGH_HELD_OUT / (HELD_OUT_SHARE * (double)info->samples));
    int count = info->task == ANE_TASK_TEXT ? 1 : (int)fmin(wanted, MOST_TRIALS);
    trial trials[MOST_TRIALS] = {0};
    trial_outcome outcome = {0};
    ane_status status = open_trial(training, 0, &trials[0]);
    for (int i = 1; !status && i < count; i++) status = open_trial(training, i, &trials[i]);
    if (!status) status = run_trials(trials, count, &outcome);
    // The real run has a quarter more samples than a trial, and gets a quarter more steps.
    if (!status)
        status = epochs_for_steps(training->data,
                                  ane_model_describe(ane_trainer_model(trials->trainer))->window,
                                  (double)outcome.best_step / (1 - HELD_OUT_SHARE), epochs);
    for (int i = 0; i < count; i++) close_trial(&trials[i]);
    *reason = outcome.still_improving
                  ? "as far as trial runs on the CPU went; more --epochs may do better"
                  : "where trial runs on the CPU did best on samples that they held out";
    return status;
}

// The data sets that go by a name keep the length with which their published figures were made.
static bool is_small(const ane_data_info *info) {
    static const char *const named[] = {"sample", "mnist", "fashion-mnist"};
    for (size_t i = 0; i < ANE_LENGTH(named); i++)
        if (strcmp(cli_settings.data, named[i]) == 0) return false;
    return info->samples <= (info->task == ANE_TASK_TEXT ? LARGEST_SMALL_TEXT : LARGEST_SMALL_SET);
}

// Returns the epochs for a small data set, and says why in `*reason`.
static int choose_epochs(const cli_training *training, const char **reason) {
    const ane_config *config = &cli_settings.config;
    int epochs = 0;
    ane_status status;
    if (config->patience) {
        *reason = "unless --patience stops the run sooner";
        status = epochs_for_steps(training->data, 0, MOST_STEPS, &epochs);
    } else {
        status = choose_by_trials(training, &epochs, reason);
    }
    if (status)
        *reason = cli_format("the default, since a trial run failed: %s", ane_last_error());
    else if (epochs <= config->epochs)
        *reason = "the default, since trial runs on the CPU found no better length";
    return ANE_MAX(epochs, config->epochs);
}

// Returns the passes over a text that come to `tokens` tokens, or `most` if that is fewer.
static int count_passes(const ane_data_info *text, size_t tokens, size_t most) {
    return (int)ANE_MIN(ane_round_up(tokens, text->samples) / text->samples, most);
}

// A trial run of a language model would cost as much as the run. One pass over a long text is
// enough, and after a few the model starts to learn a text by heart. But three passes over a page
// or two are too few steps to change what it writes.
static int choose_fine_tuning_epochs(const ane_data_info *info, const char **reason) {
    enum { USUAL_EPOCHS = 3, ENOUGH_TOKENS = 250000, MOST_EPOCHS = 10, FEWEST_TOKENS = 25000 };
    *reason = "which suits a pretrained model and this much text; --epochs or --steps sets another";
    return ANE_MAX(count_passes(info, ENOUGH_TOKENS, USUAL_EPOCHS),
                   count_passes(info, FEWEST_TOKENS, MOST_EPOCHS));
}

// A trial run would send every photo through the network again. Steps that train only the head, on
// features that are kept, cost next to nothing, so there can be more of them.
static int choose_photo_epochs(const ane_data_info *info, const char **reason) {
    enum { HEAD_STEPS = 500, WHOLE_NETWORK_STEPS = 100 };
    const ane_config *config = &cli_settings.config;
    bool only_head = cli_usual_weights() == ANE_WEIGHTS_MIXED && !config->flip && !config->shift;
    double steps_per_epoch =
        ceil((double)info->samples / fmax(config->batch, 1) / fmax(config->accumulate, 1));
    *reason =
        "which suits a pretrained model and this many photos; --epochs or --steps sets another";
    return (int)fmax(ceil((only_head ? HEAD_STEPS : WHOLE_NETWORK_STEPS) / steps_per_epoch),
                     config->epochs);
}

void cli_train_choose_length(cli_train *train) {
    ane_config *config = &cli_settings.config;
    if (cli_given(&config->epochs) || cli_given(&config->steps)) return;
    const ane_data_info *info = ane_data_describe(train->training.data);
    if (info->tokenized) {
        if (cli_settings.init && !config->patience)
            config->epochs = choose_fine_tuning_epochs(info, &train->length_reason);
    } else if (info->channel_mean) {
        config->epochs = choose_photo_epochs(info, &train->length_reason);
    } else if (is_small(info)) {
        cli_bar("choosing a length", 0, "%s", "");
        config->epochs = choose_epochs(&train->training, &train->length_reason);
    }
}
