#include "cli/train/setup.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/train/run_folder.h"

cli_status cli_open_held_out(const char *source, const char *schema, const char *label,
                             ane_data **out) {
    ane_data_options options = cli_settings.reading;
    options.label = label;
    options.threads = cli_settings.config.threads;
    options.schema = schema;
    options.split = ANE_SPLIT_TEST;
    ane_status status = ane_data_open_with(source, &options, out);
    options.split = ANE_SPLIT_TRAIN;
    if (status == ANE_E_ARGUMENT) status = ane_data_open_with(source, &options, out);
    return cli_check(status);
}

void cli_note_lines(const char *prefix, const char *lines) {
    while (lines && *lines) {
        int length = (int)strcspn(lines, "\n");
        cli_note("%s%.*s", prefix, length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static cli_status open_validation(cli_training *training) {
    const char *source = cli_settings.validation;
    if (!source) return CLI_DONE;
    char *end;
    double share = strtod(source, &end);
    bool percent = strcmp(end, "%") == 0;
    if (end == source || (*end && !percent))
        return cli_open_held_out(source, ane_data_describe(training->data)->schema, NULL,
                                 &training->validation);
    if (percent) share /= 100;
    if (share == 0) return CLI_DONE;
    if (!(share > 0 && share < 1))
        return cli_usage("--validation must be a file or a share below 1, such as 0.1, not %s",
                         cli_safe(source));
    return cli_check(
        ane_data_split(training->data, share, cli_settings.config.seed, &training->validation));
}

// Our own files name their model, so that --init needs no --model.
static void adopt_model(const char *weights) {
    if (cli_given(&cli_settings.config.model)) return;
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    ane_model *model = NULL;
    if (ane_model_load(weights, &config, &model) == ANE_OK && ane_model_describe(model)->spec)
        cli_settings.config.model = cli_format("%s", ane_model_describe(model)->spec);
    ane_model_free(model);
}

cli_status cli_training_add_trainer(const cli_training *training, const ane_config *config,
                                    ane_trainer **out) {
    ane_config guarded = *config;
    CLI_TRY(cli_guard_device(&guarded));
    return cli_check(ane_trainer_create(training->data, &guarded, out));
}

cli_status cli_training_open(cli_training *training) {
    *training = (cli_training){0};
    if (cli_given(&cli_settings.config.epochs) && cli_given(&cli_settings.config.steps))
        return cli_usage("give --epochs or --steps, not both");
    const char *weights = NULL;
    if (cli_settings.init) CLI_TRY(cli_run_weights(cli_settings.init, &weights));
    if (weights) adopt_model(weights);
    ane_data_options options = cli_settings.reading;
    options.threads = cli_settings.config.threads;
    CLI_TRY(cli_check(ane_data_open_with(cli_settings.data, &options, &training->data)));
    bool is_text = ane_data_describe(training->data)->task == ANE_TASK_TEXT;
    if (is_text && !weights && !cli_given(&cli_settings.config.model))
        cli_settings.config.model = "gpt";
    CLI_TRY(open_validation(training));
    CLI_TRY(cli_training_add_trainer(training, &cli_settings.config, &training->trainer));
    if (!weights) return CLI_DONE;
    return cli_check(ane_session_load(cli_session(training->trainer), weights));
}

void cli_training_close(cli_training *training) {
    ane_trainer_free(training->trainer);
    ane_data_free(training->validation);
    ane_data_free(training->test);
    ane_data_free(training->data);
    *training = (cli_training){0};
}

ane_session *cli_session(ane_trainer *trainer) {
    return ane_model_session(ane_trainer_model(trainer));
}

const char *cli_describe_backend(const ane_session_info *info) {
    if (strcmp(info->backend, "cpu") == 0)
        return cli_format("cpu (%s, %s)", info->kernels, cli_plural(info->threads, "thread"));
    if (strcmp(info->backend, "sim") == 0) return "sim (the Neural Engine, simulated on the CPU)";
    return info->route ? cli_format("%s (%s route)", info->backend, info->route) : info->backend;
}

void cli_json_backend(cJSON *object, const ane_session_info *info) {
    cli_json_text(object, "backend", info->backend);
    cli_json_text(object, "route", info->route);
    cli_json_text(object, "rung", info->rung);
    cli_json_text(object, "fallback", info->fallback ? info->fallback : cli_settings.fallback);
}
