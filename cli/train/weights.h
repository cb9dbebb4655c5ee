// Finds and opens the weights that --init or a RUN operand stands for.
#pragma once

#include "cli/support/output.h"

// Says whether the folder is laid out as the hub's models are. A run has files of the same names.
bool cli_is_pretrained_folder(const char *folder);
// Gives what the library opens for `run`: a file, or a pretrained model's folder or name, as it is,
// and for a run's folder the newer of its model and its checkpoint. It warns if it takes the
// latter.
cli_status cli_run_weights(const char *run, const char **out);
// Makes baked weights the default, for a command in which the weights never change.
void cli_run_inference_defaults(void);
// Opens those weights on the backend that the flags name.
cli_status cli_run_open_model(const char *run, ane_model **out);
