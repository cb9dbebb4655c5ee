// Memory and strings. The command, unlike the library, exits when memory runs out.
#pragma once

#include <ane_train.h>

#include "ane_train/base/memory.h"
#include "ane_train/base/text.h"
#include "ane_train/base/unicode.h"

#define CLI_NEVER_NULL __attribute__((returns_nonnull))

// Returns zeroed memory, which the caller frees.
void *cli_alloc(size_t count, size_t size) CLI_NEVER_NULL;
// Makes room for one more item in an array of `count` items that only this function has grown.
void *cli_grow(void *items, size_t count, size_t size) CLI_NEVER_NULL;
// Returns the text's characters, which the text still owns. Use it in place of `text->data`: it
// gives "" for an empty text, and exits if an append ran out of memory.
char *cli_string(ane_text *text) CLI_NEVER_NULL;

// The strings that the functions below return are kept strings. Nobody frees them: they live until
// the program ends, or until cli_release_kept().

// Makes a kept string of a text, which is left empty, or of a string from malloc().
char *cli_keep(ane_text *text) CLI_NEVER_NULL;
char *cli_keep_string(char *allocated) CLI_NEVER_NULL;
char *cli_format(const char *format, ...) ANE_PRINTF(1, 2) CLI_NEVER_NULL;
// Puts a user's text on one line. Control characters and broken UTF-8 become escapes such as \x1b.
const char *cli_safe(const char *text);
// Gives a count with commas, such as "60,000".
const char *cli_count(int64_t count);
// Gives a count and its noun, such as "1 step" or "2,345 steps".
const char *cli_plural(int64_t count, const char *noun);
// Rounds a number to about five digits, such as "0.012346" or "297,280".
const char *cli_figure(double value);
// Gives a shape such as "1x28x28".
const char *cli_shape(ane_shape shape);
// Gives a share as a percentage such as "97.51%", or "-" for NaN.
const char *cli_percent(double share);
// Gives a time such as "740 us", "1.5 s" or "2 h 05 min".
const char *cli_duration(double seconds);
// Gives an amount with a decimal prefix, such as "1.25 MB" for the unit "B".
const char *cli_amount(double amount, const char *unit);

// A long loop takes a mark, and later frees the kept strings that were made since.
typedef size_t cli_mark;
cli_mark cli_kept_mark(void);
void cli_release_kept(cli_mark mark);

enum { CLI_INVALID_BYTE = 0x110000 };
// Reads one character of UTF-8 and moves past it. A byte that is not UTF-8 gives CLI_INVALID_BYTE
// plus its value.
uint32_t cli_next_character(const char **text);
// Says whether a terminal or a browser would act on this character in place of showing it.
bool cli_is_control(uint32_t code);
// Appends what cli_safe() would return. With `keep_lines`, newlines and tabs stay as they are.
void cli_add_safe(ane_text *text, const char *raw, bool keep_lines);
// Returns how many columns of a terminal the text fills.
int cli_width(const char *text);
