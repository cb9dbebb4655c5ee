// The subcommands of `ane-train mil`.
#pragma once

#include "cli/cli.h"

extern const cli_command cli_mil_check_command, cli_mil_run_command, cli_mil_emit_command;
