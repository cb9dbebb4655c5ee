// Commands and their options, as tables.
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>

#include "cli/support/output.h"
#include "cli/support/spelling.h"

// Each comment gives the type that an option's `target` points to.
typedef enum {
    CLI_FLAG,    // A bool, which --no-NAME clears.
    CLI_INT,     // An int.
    CLI_INT64,   // An int64_t.
    CLI_SEED,    // A uint64_t.
    CLI_FLOAT,   // A float. If `value` ends in "|auto", that word stores ANE_AUTO.
    CLI_CHOICE,  // An int or an enum, which gets the word's position in a `value` like "sgd|adam".
    CLI_TEXT,    // A const char *.
    CLI_PATH,    // A const char *: a file, or a lower-case word of a `value` like "sample|PATH".
    CLI_LIST,    // A const char *. The option may be repeated, and its values are joined by commas.
} cli_type;

typedef struct {
    const char *name;  // The name has no leading dashes.
    cli_type type;
    void *target;        // This static variable starts as the default, which --help shows unless 0.
    const char *value;   // This follows the flag in --help, as "N" does. A CLI_FLAG has none.
    const char *help;    // This is one phrase, with no full stop.
    double least, most;  // These limit a number. A `most` of 0 means no limit.
    bool hidden;         // --help, the man page, completion and config files leave the option out.
} cli_option;

typedef struct {
    const char *title;
    const cli_option *options;  // The list ends with {0}.
} cli_group;

typedef struct {
    int count;  // This counts the operands, which are the arguments that are not options.
    char **operands;
    cJSON *result;  // --json prints this object. A failure adds "error" to it.
} cli_call;

// Every field but `name` and `summary` may be left out.
typedef struct cli_command {
    const char *name;
    const char *operands;  // The parser checks their number against a list like "RUN FILE...".
    const char *summary;   // This is one phrase, with no full stop.
    const char *details;   // --help shows these sentences after the summary.
    const char *examples;  // These are whole command lines, separated by newlines.
    const cli_group *groups[12];
    void (*set_defaults)(void);  // This changes the shared options' defaults for this command.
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
// Says whether a flag or a config file set the option that has this target.
bool cli_given(const void *target);

const cli_command *cli_find_subcommand(const cli_command *command, const char *name);
// Finds an option by cli_same_name(), or returns NULL.
const cli_option *cli_find_option(const cli_command *command, const char *name);
// Returns the option that a mistyped name is closest to, or NULL if none is close.
const cli_option *cli_nearest_option(const cli_command *command, const char *name);
// Stores a value. Returns NULL, or what is wrong with it, worded to follow the option's name.
const char *cli_option_set(const cli_option *option, const char *text);
// Returns the value in the form that cli_option_set() reads, or NULL for a text that is not set.
const char *cli_option_text(const cli_option *option);
// Returns the word at `index` in a list such as "sgd|adam", or NULL past the last one.
const char *cli_word(const char *words, int index);
// Says whether a word of a `value` is in lower case. Such a word stands for itself,
// and one in upper case for what the user supplies.
bool cli_is_keyword(const char *word);
