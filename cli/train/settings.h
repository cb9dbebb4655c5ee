// The options that several commands share, and the library's objects made from them.
#pragma once

#include <ane_train.h>

#include "cli/support/options.h"

typedef struct {
    ane_config config;  // Its `on_event` shows fallbacks, and under --verbose everything.
    ane_data_options reading;
    const char *config_file;
    const char *data, *test, *test_label;
    const char *validation;  // A path, or a share of the training data.
    const char *init;
    const char *fallback;  // Set by cli_guard_device(): why it changed the backend.
} cli_shared_settings;

extern cli_shared_settings cli_settings;
void cli_settings_start(void);

extern const cli_group cli_backend_options;  // --backend, --weights, --route, --threads, ...
extern const cli_group cli_reading_options;  // --label, --task, --transpose, --width, --height
extern const cli_group cli_source_options, cli_model_options, cli_optimizer_options,
    cli_loop_options;
// In a command's `groups`: train's flags, but for those of the run's folder.
#define CLI_TRAINING_OPTIONS                                                          \
    &cli_source_options, &cli_reading_options, &cli_model_options, &cli_loop_options, \
        &cli_optimizer_options, &cli_backend_options

typedef struct {
    ane_data *data;
    ane_data *test, *validation;  // NULL where there is none.
    ane_trainer *trainer;
} cli_training;

// Opens --data, takes --validation out of it, guards the device, makes a trainer from
// cli_settings.config and loads --init. Call cli_training_close() even after a failure.
cli_status cli_training_open(cli_training *training);
void cli_training_close(cli_training *training);
// Another trainer on the same data. The caller frees it.
cli_status cli_training_add_trainer(const cli_training *training, const ane_config *config,
                                    ane_trainer **out);
// A source's test split, or all of it if it has none, read in the terms of `schema`.
// `label` may be NULL: the schema names a table's.
cli_status cli_open_held_out(const char *source, const char *schema, const char *label,
                             ane_data **out);
// Shows a data set's notes.
void cli_note_lines(const char *prefix, const char *lines);

ane_session *cli_session(ane_trainer *trainer);
// Such as "cpu (avx2, 8 threads)".
const char *cli_describe_backend(const ane_session_info *info);
// Adds "backend", "route", "rung" and "fallback".
void cli_json_backend(cJSON *object, const ane_session_info *info);
