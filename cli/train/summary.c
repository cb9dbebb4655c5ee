// What `train` says before the first step, and the figures that its JSON has for any run.
#include <math.h>
#include <string.h>

#include "cli/support/samples.h"
#include "cli/train/defaults.h"
#include "cli/train/train.h"

static const char *describe_data(const ane_data_info *info) {
    int64_t samples = (int64_t)info->samples;
    if (info->task == ANE_TASK_TEXT)
        return cli_format(info->tokenized ? "%s, from a vocabulary of %s" : "%s, %s distinct",
                          cli_count_samples(info, info->samples), cli_count(info->outputs));
    const char *targets = info->task == ANE_TASK_CLASSES
                              ? cli_plural(info->outputs, "class")
                              : cli_format("%s to predict", cli_plural(info->outputs, "number"));
    const char *unit = info->images ? "" : ane_shape_count(info->shape) == 1 ? " value" : " values";
    return cli_format("%s of %s%s, %s%s", cli_plural(samples, info->images ? "image" : "sample"),
                      cli_shape(info->shape), unit, targets,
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

static void announce_model(const ane_model_info *model) {
    cli_note("model     %s: %s", cli_safe(cli_model_name(model)),
             cli_plural((int64_t)model->parameters, "parameter"));
    if (cli_settings.init) cli_note("          It starts from %s.", cli_safe(cli_settings.init));
    if (model->lora_rank || model->trainable_parameters < model->parameters)
        cli_note(
            "          It trains %s%s.",
            cli_plural((int64_t)model->trainable_parameters, "parameter"),
            model->lora_rank ? cli_format(", with adapters of rank %d", model->lora_rank) : "");
    if (model->lora_rank && !model->base)
        cli_warn(
            "The weights under the adapters are random and stay so: --init names a model to "
            "adapt.");
}

void cli_train_announce(const cli_train *train) {
    const cli_training *training = &train->training;
    const ane_data_info *data = ane_data_describe(training->data);
    const ane_model_info *model = ane_model_describe(ane_trainer_model(training->trainer));
    const ane_session_info *session = ane_session_describe(cli_session(training->trainer));
    const ane_step *step = ane_trainer_progress(training->trainer)->step;
    cli_note("data      %s: %s", cli_safe(cli_settings.data), describe_data(data));
    cli_note_lines("          ", data->notes);
    if (data->task == ANE_TASK_TEXT && data->has_test_split)
        cli_note("          The text's last tenth is held out; --whole-text trains on all of it.");
    if (training->validation_source)
        cli_note_lines("          validation: ", ane_data_describe(training->validation)->notes);
    if (training->test && (cli_settings.test || data->task != ANE_TASK_TEXT))
        cli_note_lines("          test: ", ane_data_describe(training->test)->notes);
    cli_note_window("          ", training->data, model->window);
    cli_note_window("          validation: ", training->validation, model->window);
    cli_note_window("          test: ", training->test, model->window);
    announce_model(model);
    if (train->length_reason)
        cli_note("length    %s (%s), %s", cli_plural(cli_settings.config.epochs, "epoch"),
                 cli_plural(step->total_steps, "step"), train->length_reason);
    cli_note("backend   %s", cli_describe_backend(session));
    if (session->expectation) cli_note("          %s", session->expectation);
    bool unusual_weights =
        cli_settings.config.weights && cli_settings.config.weights != cli_usual_weights();
    if (!session->half_precision && (cli_settings.config.quirks || unusual_weights))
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
    cli_json_text(
        result, "weights",
        !device ? NULL : cli_word("inputs|baked|mixed", (int)cli_settings.config.weights));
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
    cli_json_text(result, "expectation", info->half_precision ? info->expectation : NULL);
    cli_json_text(result, "kernels", info->kernels);
    cJSON_AddNumberToObject(result, "threads", info->threads);
    const ane_model_info *model = ane_model_describe(ane_trainer_model(trainer));
    cli_json_text(result, "model", model->spec);
    cJSON_AddNumberToObject(result, "parameters", (double)model->parameters);
    cJSON_AddNumberToObject(result, "trainable_parameters", (double)model->trainable_parameters);
    cli_json_text(result, "base", model->base);
    cJSON_AddNumberToObject(result, "samples",
                            (double)ane_data_describe(train->training.data)->samples);
    cli_json_text(result, "notes", ane_data_describe(train->training.data)->notes);
    cJSON_AddNumberToObject(result, "steps", (double)step->step);
    cJSON_AddNumberToObject(result, "skipped_steps", (double)step->skipped_steps);
    cJSON_AddNumberToObject(result, "epochs", step->epoch);
    cli_json_text(result, "length_reason", train->length_reason);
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
