#include "cli/train/setup.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/paths.h"
#include "cli/train/defaults.h"
#include "cli/train/groups.h"
#include "cli/train/run_folder.h"

static cli_status open_held_out(const char *source, const char *schema, const char *label,
                                bool whole_text, ane_data **out) {
    ane_data_options options = cli_settings.reading;
    options.whole_text |= whole_text;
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

cli_status cli_open_held_out(const char *source, const char *schema, const char *label,
                             ane_data **out) {
    return open_held_out(source, schema, label, false, out);
}

cli_status cli_training_open_held_out(const cli_training *training, const char *source,
                                      const char *label, ane_data **out) {
    const ane_data_info *info = ane_data_describe(training->data);
    bool whole_text = info->tokenized && !ane_is_same_file(source, cli_settings.data);
    return open_held_out(source, info->schema, label, whole_text, out);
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
        return cli_training_open_held_out(training, source, NULL, &training->validation);
    }
    if (share == 0) return CLI_DONE;
    if (!(share > 0 && share < 1))
        return cli_usage("--validation must be a file or a share below 1, such as 0.1, not %s",
                         cli_safe(source));
    return cli_check(
        ane_data_split(training->data, share, cli_settings.config.seed, &training->validation));
}

// What a checkpoint or the source of --init says of its model. Weights from elsewhere say nothing.
typedef struct {
    const char *source, *spec, *schema;
    int lora_rank;
} saved_model;

static ane_status inspect(const char *source, saved_model *out) {
    char *spec, *schema;
    *out = (saved_model){.source = source};
    ane_status status = ane_model_inspect(source, &spec, &schema, &out->lora_rank);
    if (spec) out->spec = cli_keep_string(spec);
    if (schema) out->schema = cli_keep_string(schema);
    return status;
}

static cli_status inspect_init(saved_model *out) {
    const char *source;
    CLI_TRY(cli_run_weights(cli_settings.init, &source));
    ane_status status = inspect(source, out);
    // With --model, a folder whose config.json we cannot follow is still a source of weights.
    const char *file = cli_join(source, CLI_MODEL_FILE);
    if (status && cli_given(&cli_settings.config.model) && ane_is_file(file))
        status = inspect(file, out);
    return cli_check(status);
}

// Returns the number of values in a sample of a model file's own data, or 0 if it does not open.
static size_t count_inputs(const char *path) {
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.batch = config.threads = 1;
    ane_model *model;
    if (ane_model_load(path, &config, &model)) return 0;
    size_t count = ane_shape_count(ane_model_describe(model)->shape);
    ane_model_free(model);
    return count;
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
    if (status != ANE_E_FORMAT || !ane_is_file(init->source)) return cli_check(status);
    const char *reason = cli_format("%s", ane_last_error());
    if (read_training_data(NULL, false, out) != ANE_OK ||
        ane_data_describe(*out)->task == ANE_TASK_TEXT ||
        ane_shape_count(ane_data_describe(*out)->shape) != count_inputs(init->source))
        return cli_fail("%s", reason);
    cli_warn(
        "The data cannot be read as %s read its own (%s). It is read and scaled afresh, so the "
        "weights may not suit it.",
        cli_safe(cli_settings.init), reason);
    return CLI_DONE;
}

ane_status cli_training_create(const cli_training *training, const ane_data *data,
                               const ane_config *config, ane_trainer **out) {
    ane_status status = ane_trainer_create(data, config, out);
    if (!status && training->initial_weights)
        status = ane_model_load_weights(ane_trainer_model(*out), training->initial_weights);
    return status ? status : cli_groups_apply(*out);
}

cli_status cli_training_add_trainer(const cli_training *training, const ane_config *config,
                                    ane_trainer **out) {
    ane_config guarded = *config;
    CLI_TRY(cli_guard_device(&guarded));
    return cli_check(cli_training_create(training, training->data, &guarded, out));
}

// Says where the model's first weights come from. A checkpoint's are restored later, but its
// adapters need their base first.
static cli_status choose_start(cli_training *training, const saved_model *saved, bool resuming) {
    ane_config *config = &cli_settings.config;
    bool same_model = !saved->spec || strcmp(saved->spec, config->model) == 0;
    config->init = same_model && (!resuming || saved->lora_rank) ? saved->source : NULL;
    if (same_model || resuming) return CLI_DONE;
    if (!ane_is_file(saved->source) || saved->lora_rank)
        return cli_usage("%s is a %s, which --model cannot change", cli_safe(cli_settings.init),
                         cli_safe(saved->spec));
    training->initial_weights = saved->source;
    return CLI_DONE;
}

cli_status cli_training_open_data(cli_training *training, const char *checkpoint) {
    *training = (cli_training){0};
    ane_config *config = &cli_settings.config;
    if (cli_given(&config->epochs) && cli_given(&config->steps))
        return cli_usage("give --epochs or --steps, not both");
    CLI_TRY(cli_groups_parse());
    saved_model saved = {0};
    if (checkpoint) {
        CLI_TRY(cli_check(inspect(checkpoint, &saved)));
    } else {
        CLI_TRY(cli_find_tokenizer());
        if (cli_settings.init) CLI_TRY(inspect_init(&saved));
    }
    if (saved.schema && !saved.spec && !checkpoint && !cli_given(&config->model))
        cli_warn("%s was built in code: to train it further, --model must list the same layers.",
                 cli_safe(cli_settings.init));
    if (saved.schema && !ane_is_file(saved.source) && !cli_given(&cli_settings.data))
        return cli_usage("--data is missing: a pretrained model needs your text or your photos");
    if (!config->lora_rank) config->lora_rank = saved.lora_rank;
    if (!config->lora_rank && (config->lora_alpha != 0 || config->lora_targets))
        return cli_usage("--lora-alpha and --lora-targets need --lora RANK");
    if (saved.schema && !checkpoint)
        CLI_TRY(read_data_for_init(&saved, &training->data));
    else
        CLI_TRY(cli_check(read_training_data(saved.schema, false, &training->data)));
    cli_choose_defaults(ane_data_describe(training->data), saved.spec);
    CLI_TRY(choose_start(training, &saved, checkpoint != NULL));
    return open_validation(training);
}

cli_status cli_training_open_trainer(cli_training *training) {
    return cli_training_add_trainer(training, &cli_settings.config, &training->trainer);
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
