// Commands and their options, as tables.
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>

#include "cli/support/output.h"

// Each says what an option's `target` points to.
typedef enum {
    CLI_FLAG,    // bool. --no-NAME clears it.
    CLI_INT,     // int
    CLI_INT64,   // int64_t
    CLI_SEED,    // uint64_t
    CLI_FLOAT,   // float. If `value` ends in "|auto", that word gives ANE_AUTO.
    CLI_CHOICE,  // An int or an enum: the position of the word in `value`, such as "sgd|adam".
    CLI_TEXT,    // const char *
    CLI_PATH,    // const char *. Completes as a file, or as a word of `value`: "sample|PATH".
    CLI_LIST,    // const char *. May be repeated, and is joined by commas.
} cli_type;

typedef struct {
    const char *name;  // Without the dashes.
    cli_type type;
    void *target;       // Static storage that holds the default, which --help shows unless it is 0.
    const char *value;  // What follows the flag in --help, such as "N". NULL for a CLI_FLAG.
    const char *help;   // One phrase, with no full stop.
    double least, most;  // Of a number. A `most` of 0 means no limit.
    bool hidden;         // From --help, the man page, completion and config files.
} cli_option;

typedef struct {
    const char *title;
    const cli_option *options;  // Ends with {0}.
} cli_group;

typedef struct {
    int count;  // Of operands: the arguments that are not options.
    char **operands;
    cJSON *result;  // The object that --json prints. A failure adds "error" to it.
} cli_call;

typedef struct cli_command {
    const char *name;
    const char *operands;  // Such as "RUN FILE..." or "[RUN]". The parser checks their number.
    const char *summary;   // One phrase, with no full stop.
    const char *details;   // Sentences for --help. May be NULL, as may all below.
    const char *examples;  // Whole command lines, separated by newlines.
    const cli_group *groups[12];
    void (*set_defaults)(void);  // Where they differ from those in the shared tables.
    cli_status (*run)(const cli_call *call);
    const struct cli_command *subcommands[16];
    bool hidden;
} cli_command;

// Runs the statement that follows for each option of a command.
#define CLI_EACH_OPTION(option, command)                                        \
    for (const cli_group *const *group_ = (command)->groups; *group_; group_++) \
        for (const cli_option *(option) = (*group_)->options; (option)->name; (option)++)

extern const cli_group cli_common_options;  // Every command takes these without listing them.

// Fills the options' targets and `call`. `title` is how the command is typed: "ane-train mil emit".
cli_status cli_parse(const cli_command *command, const char *title, int count, char **arguments,
                     cli_call *call);
// Whether a flag or a config file set the option that has this target.
bool cli_given(const void *target);

const cli_command *cli_find_subcommand(const cli_command *command, const char *name);
// Letter case is ignored, and an underscore stands for a dash. NULL if there is none.
const cli_option *cli_find_option(const cli_command *command, const char *name);
// The option that a mistyped name is closest to. NULL if none is close.
const cli_option *cli_nearest_option(const cli_command *command, const char *name);
// Stores a value. Returns NULL, or what is wrong with it, worded to follow the option's name.
const char *cli_option_set(const cli_option *option, const char *text);
// The value, as cli_option_set() reads it. NULL for text that is not set.
const char *cli_option_text(const cli_option *option);
// The word at `index` in a list such as "sgd|adam". NULL past the last one.
const char *cli_word(const char *words, int index);
// A word in lower case stands for itself, and one in upper case for what the user supplies.
bool cli_is_keyword(const char *word);
