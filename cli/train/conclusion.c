// The end of a finished run: scoring the model, saying how it did and writing the report.
#include <math.h>
#include <string.h>

#include "cli/report/report.h"
#include "cli/support/paths.h"
#include "cli/support/scores.h"
#include "cli/train/run_folder.h"
#include "cli/train/train.h"

static void print_speed(const cli_train *train) {
    ane_trainer *trainer = train->training.trainer;
    const ane_progress *progress = ane_trainer_progress(trainer);
    const ane_session_info *info = ane_session_describe(cli_session(trainer));
    const ane_step *step = progress->step;
    if (progress->best_epoch && cli_settings.config.patience)
        cli_print("Kept the weights of epoch %d, which had the best validation loss.\n",
                  progress->best_epoch);
    cli_print("Trained %s on %s in %s (%s a step%s).\n", cli_plural(step->step, "step"),
              info->backend, cli_duration(progress->train_seconds),
              cli_duration(progress->train_seconds / fmax((double)step->step, 1)),
              strcmp(info->backend, "sim") == 0 ? ": the simulator's time, not an ANE's" : "");
    cli_totals totals = cli_train_totals(train);
    if (info->half_precision && totals.steps > 0)
        cli_print("%s, %s, %s. A step runs %s, and moves %s to and from the host.\n",
                  cli_plural((int64_t)totals.compiles, "compile"),
                  cli_plural((int64_t)totals.cache_hits, "cache hit"),
                  cli_plural((int64_t)totals.evaluations, "evaluation"),
                  cli_plural(info->programs_per_step, "program"),
                  cli_amount((double)info->host_bytes_per_step, "B"));
    if (step->skipped_steps)
        cli_print("Skipped %s that overflowed.\n", cli_plural(step->skipped_steps, "step"));
}

typedef struct {
    const char *name, *title, *key_prefix;
    const ane_data *data;  // This is NULL if the model is not measured on this set.
    ane_score score;
    ane_metrics *metrics;
} scored_set;

enum { TRAINING_SET, VALIDATION_SET, TEST_SET, SET_COUNT };

static void show_scores(const cli_train *train, const scored_set *sets, cJSON *result) {
    const ane_model_info *model = ane_model_describe(ane_trainer_model(train->training.trainer));
    for (const scored_set *set = sets; set < sets + SET_COUNT; set++) {
        // The JSON's train_loss and train_accuracy are means over the last epoch, from the summary.
        if (set != &sets[TRAINING_SET])
            cli_json_score(result, set->key_prefix, set->data ? &set->score : NULL, train->task);
        cli_json_balance(result, set->key_prefix, set->metrics);
        if (!set->data) continue;
        cli_print_score(set->title, &set->score, ane_data_describe(set->data));
        cli_print_balance(model, set->metrics, !cli_settings.config.class_weights);
    }
}

static void advise(const cli_train *train, bool saved) {
    enum { ENOUGH_STEPS = 50 };
    const ane_progress *progress = ane_trainer_progress(train->training.trainer);
    int64_t steps = progress->step->step;
    bool from_scratch = train->first_step == 0 && !cli_settings.init;
    if (steps >= ENOUGH_STEPS && from_scratch && progress->epoch_loss >= train->first_loss)
        cli_warn("The loss did not fall from its first value, %.4g. Try another --lr.",
                 train->first_loss);
    if (!train->training.test && !train->training.validation)
        cli_note("Nothing was held out to score the model on: see --validation and --test.");
    if (!saved) cli_note("Nothing was saved: add --out RUN to keep the model.");
}

static cli_status write_report(const cli_train *train, const scored_set *set, const cJSON *result) {
    cli_report report = {.folder = train->folder,
                         .model = ane_trainer_model(train->training.trainer),
                         .task = train->task,
                         .summary = result,
                         .data = set->data ? set->data : train->training.data,
                         .data_name = set->name,
                         .metrics = set->metrics};
    CLI_TRY(cli_report_write(&report));
    const char *folder = cli_quoted(train->folder);
    bool text = train->task == ANE_TASK_TEXT;
    cli_print("Saved in %s\n", folder);
    cli_note("Open %s, or try: ane-train %s %s%s",
             cli_quoted(cli_join(train->folder, CLI_REPORT_FILE)), text ? "sample" : "predict",
             folder, text ? "" : " FILE");
    return CLI_DONE;
}

static ane_status measure(const cli_train *train, scored_set *set, bool reported) {
    ane_model *model = ane_trainer_model(train->training.trainer);
    const ane_score *score;
    ANE_TRY(ane_model_evaluate(model, set->data, &score));
    set->score = *score;
    bool wanted = train->task == ANE_TASK_CLASSES || (train->task == ANE_TASK_NUMBERS && reported);
    return wanted ? ane_metrics_create(model, set->data, &set->metrics) : ANE_OK;
}

cli_status cli_train_conclude(const cli_train *train, cJSON *result, ane_status *library) {
    const cli_training *training = &train->training;
    bool saved = train->folder && !train->temporary;
    // The report is about the last of the sets that there is. The training set is measured only if
    // it is that set, and only if the report or the figures by class need it.
    size_t main_set = training->test         ? TEST_SET
                      : training->validation ? VALIDATION_SET
                                             : TRAINING_SET;
    bool measures_training =
        main_set == TRAINING_SET &&
        (train->task == ANE_TASK_CLASSES || (train->task == ANE_TASK_NUMBERS && saved));
    scored_set sets[SET_COUNT] = {
        {"training", "Training", "train_", .data = measures_training ? training->data : NULL},
        {"validation", "Validation", "validation_", .data = training->validation},
        {"test", "Test", "test_", .data = training->test}};
    *library = ANE_OK;
    for (size_t i = 0; !*library && i < SET_COUNT; i++)
        if (sets[i].data) *library = measure(train, &sets[i], saved && i == main_set);
    cli_status status = *library == ANE_E_COMPILE_LIMIT ? CLI_FAILED : cli_check(*library);
    if (!status) {
        cli_train_summarise(train, result);
        print_speed(train);
        show_scores(train, sets, result);
        advise(train, saved);
        if (saved) status = write_report(train, &sets[main_set], result);
    }
    for (size_t i = 0; i < SET_COUNT; i++) ane_metrics_free(sets[i].metrics);
    return status;
}
