// The files in a run's folder.
#pragma once

#include "cli/support/output.h"

#define CLI_CONFIG_FILE "config.json"
#define CLI_CHECKPOINT_FILE "checkpoint.safetensors"
#define CLI_MODEL_FILE "model.safetensors"
#define CLI_METRICS_FILE "metrics.jsonl"
#define CLI_REPORT_FILE "report.html"
#define CLI_ADAPTER_FOLDER "adapter"
#define CLI_REPLACED_PREFIX "replaced-"  // A number follows.
// This file exists while the checkpoint may be newer than the model.
#define CLI_UNFINISHED_FILE "unfinished.txt"

// Keeps other runs out of the folder until the descriptor in `*lock` is closed, as any exit does.
cli_status cli_run_lock(const char *folder, int *lock);
// Returns the name of the first of a run's files that is in the folder, or NULL.
const char *cli_run_first_file(const char *folder);
// Says whether `path` is one of the files of the run in the folder, or of a run that it replaced.
bool cli_run_holds(const char *folder, const char *path);
// Removes the temporary files that killed saves left behind. The caller must hold the lock.
void cli_run_tidy(const char *folder);
// Removes a run's files, and no others.
cli_status cli_run_clear(const char *folder);
// Removes a run's files and temporary files, and then the folder unless it holds anything else.
cli_status cli_run_remove(const char *folder);

// Saves the trainer's checkpoint in the folder. If there is a model, it is first marked as older.
cli_status cli_run_save_checkpoint(const char *folder, ane_trainer *trainer);
// Saves the trainer's model and any adapters in the folder, and then takes that mark away.
cli_status cli_run_save_model(const char *folder, ane_trainer *trainer);
