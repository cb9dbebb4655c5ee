// The files in a run's folder, and the weights that a RUN operand stands for.
#pragma once

#include "cli/support/output.h"

#define CLI_CONFIG_FILE "config.json"
#define CLI_CHECKPOINT_FILE "checkpoint.safetensors"
#define CLI_MODEL_FILE "model.safetensors"
#define CLI_METRICS_FILE "metrics.jsonl"
#define CLI_REPORT_FILE "report.html"
// This file exists while the checkpoint may be newer than the model.
#define CLI_UNFINISHED_FILE "unfinished.txt"

// Keeps other runs out of the folder until the descriptor in `*lock` is closed, as any exit does.
cli_status cli_run_lock(const char *folder, int *lock);
// Returns the name of the first of a run's files that is in the folder, or NULL.
const char *cli_run_first_file(const char *folder);
// Removes the temporary files that killed saves left behind. The caller must hold the lock.
void cli_run_tidy(const char *folder);
// Removes a run's files, and no others.
cli_status cli_run_clear(const char *folder);
// Removes a run's files and temporary files, and then the folder unless it holds anything else.
cli_status cli_run_remove(const char *folder);

// Saves the trainer's checkpoint in the folder. If there is a model, it is first marked as older.
cli_status cli_run_save_checkpoint(const char *folder, ane_trainer *trainer);
// Saves the trainer's model in the folder, and then takes that mark away.
cli_status cli_run_save_model(const char *folder, ane_trainer *trainer);

// Finds the weights that `run` stands for: a file itself, or the newer of a folder's model and
// its checkpoint. It warns if it takes the checkpoint.
cli_status cli_run_weights(const char *run, const char **out);
// Makes baked weights the default, for a command in which the weights never change.
void cli_run_inference_defaults(void);
// Opens those weights on the backend that the flags name.
cli_status cli_run_open_model(const char *run, ane_model **out);
