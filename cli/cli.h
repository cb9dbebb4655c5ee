// This header has what every command is built from. A command is a `cli_command`, listed in
// main.c. Its tables drive the parser, --help, --config, the man page and shell completion.
#pragma once

#include <ane_train.h>
#include <cjson/cJSON.h>

#include "cli/support/options.h"
#include "cli/support/output.h"
#include "cli/support/process.h"
#include "cli/support/table.h"
#include "cli/support/text.h"
#include "cli/train/setup.h"
#include "cli/train/shared_options.h"
#include "cli/train/weights.h"

extern const cli_command cli_program;  // Its subcommands are the commands below.
extern const cli_command cli_train_command, cli_eval_command, cli_predict_command,
    cli_sample_command, cli_export_command, cli_compare_command, cli_completion_command,
    cli_complete_command, cli_man_command;
extern const cli_command cli_data_command, cli_model_command;
extern const cli_command cli_mil_command;
extern const cli_command cli_doctor_command;
extern const cli_command cli_plan_command, cli_bench_command;

// Call this before any use of the device. On a machine that it has not seen, it tries the device in
// a child process first, and may change the backend, the route or the rung.
cli_status cli_guard_device(ane_config *config);
