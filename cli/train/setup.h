// Turns the shared options into the library's data sets and trainer.
#pragma once

#include "cli/support/output.h"

typedef struct {
    ane_data *data;
    ane_data *test, *validation;    // Either is NULL if there is none.
    const char *validation_source;  // This is NULL unless the validation data has its own file.
    // This is the file of --init if --model names another model than the file's, so that the
    // config's `init` cannot. Otherwise it is NULL.
    const char *initial_weights;
    ane_trainer *trainer;
} cli_training;

// Opens --data, and takes --validation out of it. With --init RUN the data is read with that run's
// columns, scaling, classes and vocabulary. A `checkpoint`, which may be NULL, takes the place of
// --init for that. Call cli_training_close() even after a failure.
cli_status cli_training_open_data(cli_training *training, const char *checkpoint);
// Guards the device, and makes a trainer from cli_settings.config.
cli_status cli_training_open_trainer(cli_training *training);
// Does both of the above, with no checkpoint.
cli_status cli_training_open(cli_training *training);
void cli_training_close(cli_training *training);
// Makes another trainer on the same data, which the caller frees.
cli_status cli_training_add_trainer(const cli_training *training, const ane_config *config,
                                    ane_trainer **out);
// Makes a trainer on `data`, with the initial weights and the groups of --group. It reports no
// failure and does not guard the device. The caller frees *out even after a failure.
ane_status cli_training_create(const cli_training *training, const ane_data *data,
                               const ane_config *config, ane_trainer **out);
// Opens a source's test split, or all of it if it has none, with the columns, scaling and classes
// of `schema`. `label` may be NULL, since the schema names a table's label column.
cli_status cli_open_held_out(const char *source, const char *schema, const char *label,
                             ane_data **out);
// Does the same for --test or --validation. If that is a file of tokens other than the training
// data, all of it is read.
cli_status cli_training_open_held_out(const cli_training *training, const char *source,
                                      const char *label, ane_data **out);
// Replaces a pretrained model's name in --tokenizer by its folder.
cli_status cli_find_tokenizer(void);
// Shows each line of a data set's notes after `prefix`.
void cli_note_lines(const char *prefix, const char *lines);
// Warns, after `prefix`, if the window cuts any of the records of `data`, which may be NULL.
void cli_note_window(const char *prefix, const ane_data *data, int window);

ane_session *cli_session(ane_trainer *trainer);
// Gives a phrase such as "cpu (avx2, 8 threads)".
const char *cli_describe_backend(const ane_session_info *info);
// Adds the keys "backend", "route", "rung" and "fallback".
void cli_json_backend(cJSON *object, const ane_session_info *info);
