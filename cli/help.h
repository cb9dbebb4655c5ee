// Describing commands from their tables.
#pragma once

#include "options.h"

void cli_print_help(const cli_command *command, const char *title);
// Such as "--batch N", or "--no-shuffle" for a flag that is on by default.
const char *cli_option_synopsis(const cli_option *option);
// The option's help, with its default.
const char *cli_option_description(const cli_option *option);
