// All that a command prints. Control characters other than newlines and tabs are always shown as
// escapes, so that no file can take over the terminal.
#pragma once

#include <ane_train.h>
#include <cjson/cJSON.h>

#include "cli/support/text.h"

typedef enum { CLI_DONE, CLI_FAILED, CLI_USAGE } cli_status;  // Also the exit status.

typedef struct {
    bool json, quiet, verbose;
} cli_output_flags;
extern cli_output_flags cli_output;

// Results for people: on standard output, or under --json on standard error. Adds no newline.
void cli_print(const char *format, ...) CLI_PRINTF(1, 2);
typedef enum { CLI_PLAIN, CLI_BOLD, CLI_DIM, CLI_RED, CLI_GREEN, CLI_YELLOW } cli_look;
// Sets the look of later cli_print() calls, where they go to a terminal that takes colour.
void cli_style(cli_look look);
// A line of progress on standard error, unless --quiet.
void cli_note(const char *format, ...) CLI_PRINTF(1, 2);
// A line on standard error that even --quiet shows.
void cli_warn(const char *format, ...) CLI_PRINTF(1, 2);

// Prints the message and keeps it for --json.
void cli_set_error(const char *format, ...) CLI_PRINTF(1, 2);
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

// Whether standard error is a terminal that can redraw a line, and --quiet is off.
bool cli_has_bar(void);
// Draws a progress bar between two texts, if cli_has_bar(). Any other output erases it.
void cli_bar(const char *before, double done, const char *format, ...) CLI_PRINTF(3, 4);
void cli_bar_erase(void);

// Start from {.align = "lrr"}: a letter for each column, left or right. The first row is the head.
typedef struct {
    const char *align;
    const char **cells;
    size_t count;
} cli_table;

void cli_table_cell(cli_table *table, const char *format, ...) CLI_PRINTF(2, 3);
// Adds a cell for each of the words, such as "class|samples".
void cli_table_head(cli_table *table, const char *words);
// Prints through cli_print(), and frees the cells.
void cli_table_print(cli_table *table);

// Adds an empty object to an array, and returns it.
cJSON *cli_json_item(cJSON *array);
// Adds null for NULL.
void cli_json_text(cJSON *object, const char *key, const char *text);
// The double that prints as short as this float does: 0.001, not 0.0010000000474974513.
double cli_short(float value);
// As valid UTF-8 with no raw control characters, whatever the strings hold. The caller frees it.
char *cli_json_print(const cJSON *json, bool indented);

// Prints `result` under --json, and turns output that could not be written into a failure.
cli_status cli_output_finish(cli_status status, cJSON *result);
