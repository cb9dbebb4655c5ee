// The subcommands of `ane-train data`.
#pragma once

#include "cli/cli.h"

extern const cli_command cli_data_show_command;
