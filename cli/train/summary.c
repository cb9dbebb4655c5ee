// What `train` says before the first step and after the last.
#include <math.h>
#include <string.h>

#include "cli/report/report.h"
#include "cli/support/paths.h"
#include "cli/train/run_folder.h"
#include "cli/train/train.h"

static const char *describe_data(const ane_data_info *info) {
    int64_t samples = (int64_t)info->samples;
    if (info->task == ANE_TASK_TEXT)
        return cli_format("%s, %d distinct", cli_plural(samples, "character"), info->outputs);
    const char *targets = info->task == ANE_TASK_CLASSES
                              ? cli_plural(info->outputs, "class")
                              : cli_format("%s to predict", cli_plural(info->outputs, "number"));
    return cli_format("%s of %s%s, %s%s", cli_plural(samples, info->images ? "image" : "sample"),
                      cli_shape(info->shape), info->images ? "" : " values", targets,
                      info->label ? cli_format(" in \"%s\"", cli_safe(info->label)) : "");
}

static void estimate_baked_time(int64_t updates) {
    // These are the seconds that others report a compile to take on hardware.
    const double quick_compile = 0.01, slow_compile = 0.5;
    if ((double)updates * slow_compile < 60) return;
    cli_warn(
        "Baked weights are compiled again on each of %s. On a Neural Engine that is an "
        "estimated %s to %s. For the same samples --accumulate %d compiles an eighth as often, "
        "and --weights inputs only once.",
        cli_plural(updates, "update"), cli_duration((double)updates * quick_compile),
        cli_duration((double)updates * slow_compile), 8 * cli_settings.config.accumulate);
}

void cli_train_announce(const cli_train *train) {
    const cli_training *training = &train->training;
    const ane_data_info *data = ane_data_describe(training->data);
    const ane_model_info *model = ane_model_describe(ane_trainer_model(training->trainer));
    const ane_session_info *session = ane_session_describe(cli_session(training->trainer));
    const ane_step *step = ane_trainer_progress(training->trainer)->step;
    cli_note("data      %s: %s", cli_safe(cli_settings.data), describe_data(data));
    cli_note_lines("          ", data->notes);
    cli_note("model     %s: %s", cli_safe(cli_settings.config.model),
             cli_plural((int64_t)model->parameters, "parameter"));
    cli_note("backend   %s", cli_describe_backend(session));
    if (!session->half_precision && (cli_settings.config.quirks || cli_settings.config.weights))
        cli_warn("--%s has no effect on the CPU; --backend sim runs the MIL.",
                 cli_settings.config.quirks ? "quirk" : "weights");
    if (step->step >= step->total_steps || ane_trainer_progress(training->trainer)->finished)
        cli_note("The run has finished, at step %s. More --epochs or --steps would extend it.",
                 cli_count(step->step));
    else if (step->step)
        cli_note("resuming  from step %s of %s", cli_count(step->step),
                 cli_count(step->total_steps));
    if (cli_settings.config.weights == ANE_WEIGHTS_BAKED && session->half_precision)
        estimate_baked_time(step->total_steps - step->step);
}

static double microseconds_each(double seconds, double steps) {
    return steps > 0 ? round(seconds / steps * 1e8) / 100 : NAN;
}

static void summarise_device(const cli_train *train, const ane_session_info *info, cJSON *result) {
    cli_totals totals = cli_train_totals(train);
    bool device = info->half_precision, simulated = strcmp(info->backend, "ane") != 0;
    cli_json_text(result, "weights",
                  !device ? NULL : cli_word("inputs|baked", (int)cli_settings.config.weights));
    cJSON_AddNumberToObject(result, "compiles", totals.compiles);
    cJSON_AddNumberToObject(result, "cache_hits", totals.cache_hits);
    cJSON_AddNumberToObject(result, "evaluations", totals.evaluations);
    cJSON_AddNumberToObject(result, "restarts", totals.restarts);
    cJSON_AddNumberToObject(result, "device_share", info->device_share);
    cJSON_AddNumberToObject(result, "programs_per_step", (double)info->programs_per_step);
    cJSON_AddNumberToObject(result, "host_bytes_per_step", (double)info->host_bytes_per_step);
    cJSON_AddNumberToObject(result, "loss_scale", device ? info->loss_scale : NAN);
    cJSON_AddNumberToObject(result, "host_us_per_step",
                            device ? microseconds_each(totals.host_seconds, totals.steps) : NAN);
    // A simulator's times say nothing of a Neural Engine's.
    cJSON_AddNumberToObject(
        result, "device_us_per_step",
        simulated ? NAN : microseconds_each(totals.device_seconds, totals.steps));
    cJSON_AddNumberToObject(result, "compile_seconds", simulated ? NAN : totals.compile_seconds);
}

void cli_train_summarise(const cli_train *train, cJSON *result) {
    ane_trainer *trainer = train->training.trainer;
    const ane_progress *progress = ane_trainer_progress(trainer);
    const ane_session_info *info = ane_session_describe(cli_session(trainer));
    const ane_step *step = progress->step;
    bool has_accuracy = step->step && train->task != ANE_TASK_NUMBERS;
    cli_json_backend(result, info);
    cli_json_text(result, "kernels", info->kernels);
    cJSON_AddNumberToObject(result, "threads", info->threads);
    cli_json_text(result, "model", cli_settings.config.model);
    cJSON_AddNumberToObject(result, "parameters",
                            (double)ane_model_describe(ane_trainer_model(trainer))->parameters);
    cJSON_AddNumberToObject(result, "samples",
                            (double)ane_data_describe(train->training.data)->samples);
    cJSON_AddNumberToObject(result, "steps", (double)step->step);
    cJSON_AddNumberToObject(result, "skipped_steps", (double)step->skipped_steps);
    cJSON_AddNumberToObject(result, "epochs", step->epoch);
    cJSON_AddNumberToObject(result, "best_epoch",
                            progress->best_epoch ? (double)progress->best_epoch : NAN);
    cJSON_AddBoolToObject(result, "finished", progress->finished);
    cJSON_AddNumberToObject(result, "train_loss", step->step ? progress->epoch_loss : NAN);
    cJSON_AddNumberToObject(result, "train_accuracy",
                            has_accuracy ? progress->epoch_accuracy : NAN);
    cJSON_AddNumberToObject(result, "train_seconds", progress->train_seconds);
    cJSON_AddNumberToObject(result, "us_per_step",
                            microseconds_each(progress->train_seconds, (double)step->step));
    summarise_device(train, info, result);
    cli_json_text(result, "out", train->temporary ? NULL : train->folder);
}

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
    const char *name, *title;
    const ane_data *data;
    ane_score score;
} held_out;

static void show_score(const held_out *set, ane_task task, cJSON *result) {
    cli_json_score(result, cli_format("%s_", set->name), set->data ? &set->score : NULL, task);
    if (set->data) cli_print_score(set->title, &set->score, task);
}

static void advise(const cli_train *train, bool saved) {
    enum { ENOUGH_STEPS = 50 };
    const ane_progress *progress = ane_trainer_progress(train->training.trainer);
    const ane_config *config = &cli_settings.config;
    int64_t steps = progress->step->step;
    bool from_scratch = train->first_step == 0 && !cli_settings.init;
    if (steps < ENOUGH_STEPS && !cli_given(&config->epochs) && !cli_given(&config->steps))
        cli_note("That was only %s: so few samples need more --epochs.", cli_plural(steps, "step"));
    if (steps >= ENOUGH_STEPS && from_scratch && progress->epoch_loss >= train->first_loss)
        cli_warn("The loss did not fall from its first value, %.4g. Try another --lr.",
                 train->first_loss);
    if (!train->training.test && !train->training.validation)
        cli_note("Nothing was held out to score the model on: see --validation and --test.");
    if (!saved) cli_note("Nothing was saved: add --out RUN to keep the model.");
}

static cli_status write_report(const cli_train *train, const cli_report *start,
                               const cJSON *result) {
    cli_report report = *start;
    report.folder = train->folder;
    report.model = ane_trainer_model(train->training.trainer);
    report.task = train->task;
    report.summary = result;
    CLI_TRY(cli_report_write(&report));
    const char *folder = cli_quoted(train->folder);
    bool text = train->task == ANE_TASK_TEXT;
    cli_print("Saved in %s\n", folder);
    cli_note("Open %s, or try: ane-train %s %s%s",
             cli_quoted(cli_join(train->folder, CLI_REPORT_FILE)), text ? "sample" : "predict",
             folder, text ? "" : " FILE");
    return CLI_DONE;
}

// Keeps a status in `*library`, and reports any failure but the compile limit.
static cli_status check_unless_limit(ane_status status, ane_status *library) {
    *library = status;
    return status == ANE_E_COMPILE_LIMIT ? CLI_FAILED : cli_check(status);
}

cli_status cli_train_conclude(const cli_train *train, cJSON *result, ane_status *library) {
    const cli_training *training = &train->training;
    ane_model *model = ane_trainer_model(training->trainer);
    held_out sets[] = {{"validation", "Validation", training->validation, {0}},
                       {"test", "Test", training->test, {0}}};
    cli_report report = {.data = training->data, .data_name = "training"};
    for (size_t i = 0; i < ANE_LENGTH(sets); i++) {
        if (!sets[i].data) continue;
        const ane_score *score;
        CLI_TRY(check_unless_limit(ane_model_evaluate(model, sets[i].data, &score), library));
        sets[i].score = *score;
        report = (cli_report){.data = sets[i].data, .data_name = sets[i].name};
    }
    bool reported = train->folder && !train->temporary;
    ane_metrics *metrics = NULL;
    if (reported && train->task != ANE_TASK_TEXT)
        CLI_TRY(check_unless_limit(ane_metrics_create(model, report.data, &metrics), library));
    report.metrics = metrics;
    cli_train_summarise(train, result);
    print_speed(train);
    for (size_t i = 0; i < ANE_LENGTH(sets); i++) show_score(&sets[i], train->task, result);
    advise(train, reported);
    cli_status status = reported ? write_report(train, &report, result) : CLI_DONE;
    ane_metrics_free(metrics);
    return status;
}
