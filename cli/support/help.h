// Describing commands from their tables.
#pragma once

#include "cli/support/options.h"

void cli_print_help(const cli_command *command, const char *title);
// Gives the option as it is typed: "--batch N", or "--no-shuffle" for a flag that is on by default.
const char *cli_option_synopsis(const cli_option *option);
// Gives the option's help, with its default.
const char *cli_option_description(const cli_option *option);

typedef void (*cli_command_fn)(void *context, const cli_command *command, const char *title);
// Visits a command and all its subcommands, except hidden ones.
void cli_visit_commands(const cli_command *command, const char *title, cli_command_fn visit,
                        void *context);
// Prints a generated file, or under --json gives it as "text". It empties `text`.
void cli_print_document(ane_text *text, cJSON *result);
