// All that a command prints. Control characters other than newlines and tabs are always shown as
// escapes, so that no file can take over the terminal.
#pragma once

#include <ane_train.h>
#include <cjson/cJSON.h>

#include "cli/support/json.h"
#include "cli/support/text.h"

// These values are also the exit statuses.
typedef enum { CLI_DONE, CLI_FAILED, CLI_USAGE } cli_status;

typedef struct {
    bool json, quiet, verbose;
} cli_output_flags;
extern cli_output_flags cli_output;

// Prints results for people, on standard output, or under --json on standard error. It adds no
// newline.
void cli_print(const char *format, ...) ANE_PRINTF(1, 2);
typedef enum { CLI_PLAIN, CLI_BOLD, CLI_DIM, CLI_RED, CLI_GREEN, CLI_YELLOW } cli_font;
// Sets the font of later cli_print() calls, if they go to a terminal that takes colour.
void cli_style(cli_font font);
// Prints a line of progress on standard error, unless --quiet is given.
void cli_note(const char *format, ...) ANE_PRINTF(1, 2);
// Prints a line on standard error, even under --quiet.
void cli_warn(const char *format, ...) ANE_PRINTF(1, 2);

// Prints the message and keeps it for --json.
void cli_set_error(const char *format, ...) ANE_PRINTF(1, 2);
#define cli_fail(...) (cli_set_error(__VA_ARGS__), CLI_FAILED)
#define cli_usage(...) (cli_set_error(__VA_ARGS__), CLI_USAGE)

// Reports a library call's failure. A value that the library refuses is wrong usage.
static inline cli_status cli_check(ane_status status) {
    if (!status) return CLI_DONE;
    cli_set_error("%s", ane_last_error());
    return status == ANE_E_ARGUMENT ? CLI_USAGE : CLI_FAILED;
}

#define CLI_TRY(call)                      \
    do {                                   \
        cli_status try_status = (call);    \
        if (try_status) return try_status; \
    } while (0)

// Says whether standard error is a terminal that can redraw a line, and --quiet is off.
bool cli_has_bar(void);
// Draws a progress bar between two texts, if cli_has_bar(). Any other output erases it.
void cli_bar(const char *before, double done, const char *format, ...) ANE_PRINTF(3, 4);
void cli_bar_erase(void);

// Prints `result` under --json, and turns output that could not be written into a failure.
cli_status cli_output_finish(cli_status status, cJSON *result);
