#include "cli/train/setup.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/train/defaults.h"
#include "cli/train/run_folder.h"

cli_status cli_open_held_out(const char *source, const char *schema, const char *label,
                             ane_data **out) {
    ane_data_options options = cli_settings.reading;
    options.label = label;
    options.threads = cli_settings.config.threads;
    options.schema = schema;
    options.ignore = options.tokenizer = NULL;  // The schema has settled these.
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

void cli_note_window(const char *prefix, const ane_data *data, int window) {
    if (!data || !ane_data_describe(data)->pairs) return;
    ane_config config = ane_config_default();
    config.batch = 1;
    config.window = window;
    ane_loader *loader;
    if (ane_loader_create(data, &config, &loader)) return;  // Its real use reports the failure.
    const char *notes = ane_loader_notes(loader);
    if (*notes) cli_warn("%s%.*s", prefix, (int)strlen(notes) - 1, notes);
    ane_loader_free(loader);
}

cli_status cli_find_tokenizer(void) {
    if (!cli_settings.reading.tokenizer) return CLI_DONE;
    char *folder;
    CLI_TRY(cli_check(ane_hub_find(cli_settings.reading.tokenizer, &folder)));
    cli_settings.reading.tokenizer = cli_keep_string(folder);
    return CLI_DONE;
}

// Parses a share such as "0.1" or "10%", and returns false for any other text.
static bool parse_share(const char *text, double *share) {
    char *end;
    *share = strtod(text, &end);
    bool percent = strcmp(end, "%") == 0;
    if (percent) *share /= 100;
    return end != text && (percent || !*end);
}

static cli_status open_validation(cli_training *training) {
    const char *source = cli_settings.validation;
    if (!source) return CLI_DONE;
    double share;
    if (!parse_share(source, &share)) {
        training->validation_source = source;
        return cli_open_held_out(source, ane_data_describe(training->data)->schema, NULL,
                                 &training->validation);
    }
    if (share == 0) return CLI_DONE;
    if (!(share > 0 && share < 1))
        return cli_usage("--validation must be a file or a share below 1, such as 0.1, not %s",
                         cli_safe(source));
    return cli_check(
        ane_data_split(training->data, share, cli_settings.config.seed, &training->validation));
}

// What one of our own files says of its model. For any other file both strings are NULL.
typedef struct {
    const char *spec, *schema;
    size_t inputs;
} saved_model;

// A failure is not reported here, because loading the weights later gives the better message.
static saved_model describe_saved_model(const char *path) {
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.batch = config.threads = 1;
    ane_model *model = NULL;
    saved_model saved = {0};
    if (path && ane_model_load(path, &config, &model) == ANE_OK) {
        const ane_model_info *info = ane_model_describe(model);
        saved = (saved_model){cli_format("%s", info->spec), cli_format("%s", info->schema),
                              ane_shape_count(info->shape)};
    }
    ane_model_free(model);
    return saved;
}

static ane_status read_training_data(const char *schema, bool extend_schema, ane_data **out) {
    ane_data_options options = cli_settings.reading;
    options.threads = cli_settings.config.threads;
    options.schema = schema;
    options.extend_schema = extend_schema;
    if (schema && !extend_schema) options.tokenizer = NULL;  // A checkpoint holds its own.
    return ane_data_open_with(cli_settings.data, &options, out);
}

// Reads the data in the terms of the --init run. Data that does not fit them, such as a table with
// other column names, can still start from the run's weights if it has as many inputs.
static cli_status read_data_for_init(const saved_model *init, ane_data **out) {
    ane_status status = read_training_data(init->schema, true, out);
    if (status != ANE_E_FORMAT) return cli_check(status);
    const char *reason = cli_format("%s", ane_last_error());
    if (read_training_data(NULL, false, out) != ANE_OK ||
        ane_shape_count(ane_data_describe(*out)->shape) != init->inputs)
        return cli_fail("%s", reason);
    cli_warn(
        "The data cannot be read as %s read its own (%s). It is read and scaled afresh, so the "
        "weights may not suit it.",
        cli_safe(cli_settings.init), reason);
    return CLI_DONE;
}

cli_status cli_training_add_trainer(const cli_training *training, const ane_config *config,
                                    ane_trainer **out) {
    ane_config guarded = *config;
    CLI_TRY(cli_guard_device(&guarded));
    return cli_check(ane_trainer_create(training->data, &guarded, out));
}

cli_status cli_training_open_data(cli_training *training, const char *checkpoint) {
    *training = (cli_training){0};
    ane_config *config = &cli_settings.config;
    if (cli_given(&config->epochs) && cli_given(&config->steps))
        return cli_usage("give --epochs or --steps, not both");
    if (!checkpoint) CLI_TRY(cli_find_tokenizer());
    if (cli_settings.init && !checkpoint)
        CLI_TRY(cli_run_weights(cli_settings.init, &training->initial_weights));
    saved_model saved = describe_saved_model(checkpoint ? checkpoint : training->initial_weights);
    if (saved.schema && !checkpoint)
        CLI_TRY(read_data_for_init(&saved, &training->data));
    else
        CLI_TRY(cli_check(read_training_data(saved.schema, false, &training->data)));
    cli_choose_defaults(ane_data_describe(training->data), saved.spec);
    return open_validation(training);
}

cli_status cli_training_open_trainer(cli_training *training) {
    CLI_TRY(cli_training_add_trainer(training, &cli_settings.config, &training->trainer));
    if (!training->initial_weights) return CLI_DONE;
    return cli_check(
        ane_model_load_weights(ane_trainer_model(training->trainer), training->initial_weights));
}

cli_status cli_training_open(cli_training *training) {
    CLI_TRY(cli_training_open_data(training, NULL));
    return cli_training_open_trainer(training);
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
