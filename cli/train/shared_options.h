// The options that several commands share, and the settings that they fill.
#pragma once

#include <ane_train.h>

#include "cli/support/options.h"

typedef struct {
    ane_config config;  // Its `on_event` shows fallbacks, and under --verbose everything.
    ane_data_options reading;
    const char *config_file;
    const char *data, *test, *test_label;
    const char *validation;  // This is a path, or a share of the training data.
    const char *init, *groups;
    const char *fallback;  // cli_guard_device() says here why it changed the backend.
} cli_shared_settings;

extern cli_shared_settings cli_settings;
void cli_settings_start(void);

// These rows of an options table are for the commands that choose a table's columns or a text's
// tokens. The others take them from a model.
#define CLI_TOKENIZER_OPTION                                                               \
    {                                                                                      \
        "tokenizer", CLI_PATH, &cli_settings.reading.tokenizer, "FOLDER",                  \
            .help =                                                                        \
                "Read text with the tokenizer of this folder or pretrained model, not as " \
                "characters"                                                               \
    }
#define CLI_IGNORE_OPTION                                                                        \
    {                                                                                            \
        "ignore", CLI_LIST, &cli_settings.reading.ignore, "COLUMN",                              \
            .help = "Leave out a table's column, by name or by position from 1; may be repeated" \
    }

extern const cli_group cli_backend_options;  // --backend, --weights, --route, --threads, ...
extern const cli_group cli_reading_options;  // --label, --task, --dates, --width, ...
extern const cli_group cli_source_options, cli_model_options, cli_optimizer_options,
    cli_loop_options;
// Put this in a command's `groups` to give it train's options, except those for the run's folder.
#define CLI_TRAINING_OPTIONS                                                          \
    &cli_source_options, &cli_reading_options, &cli_model_options, &cli_loop_options, \
        &cli_optimizer_options, &cli_backend_options
