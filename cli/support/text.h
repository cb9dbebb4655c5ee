// Memory and strings. The command, unlike the library, exits when memory runs out.
#pragma once

#include <ane_train.h>

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLI_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define CLI_COUNT(array) (sizeof(array) / sizeof *(array))

// Zeroed, and never NULL. The caller frees it.
void *cli_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
// Makes room for one more item in an array of `count` that only this function has grown.
void *cli_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

// Start from {0}, and free `data`, which always ends in a NUL once anything has been added.
typedef struct {
    char *data;
    size_t length, capacity;
} cli_text;

void cli_append(cli_text *text, const void *bytes, size_t length);
void cli_add(cli_text *text, const char *format, ...) CLI_PRINTF(2, 3);
void cli_add_list(cli_text *text, const char *format, va_list arguments) CLI_PRINTF(2, 0);
void cli_add_character(cli_text *text, uint32_t code);

// The strings below live until the program ends.

char *cli_keep(cli_text *text) __attribute__((returns_nonnull));
char *cli_format(const char *format, ...) CLI_PRINTF(1, 2) __attribute__((returns_nonnull));
// A user's text on one line: control characters and broken UTF-8 become escapes such as \x1b.
const char *cli_safe(const char *text);
// Such as "60,000".
const char *cli_count(int64_t count);
// Such as "1 step" or "2,345 steps".
const char *cli_plural(int64_t count, const char *noun);
// To five digits or so, for people: "0.012346" or "297,280".
const char *cli_figure(double value);
// Such as "1x28x28".
const char *cli_shape(ane_shape shape);
// Such as "97.51%", or "-" for NaN.
const char *cli_percent(double share);
// Such as "740 us", "1.5 s" or "2 h 05 min".
const char *cli_duration(double seconds);

// For a long loop: frees the strings that were made since the mark was taken.
typedef size_t cli_mark;
cli_mark cli_kept_mark(void);
void cli_release_kept(cli_mark mark);

enum { CLI_BROKEN = 0x110000 };
// Reads one character of UTF-8 and moves past it. A stray byte gives CLI_BROKEN plus its value.
uint32_t cli_next_character(const char **text);
// Whether a terminal or a browser would act on this character, in place of showing it.
bool cli_is_control(uint32_t code);
// As cli_safe(), but it may keep newlines and tabs.
void cli_add_safe(cli_text *text, const char *raw, bool keep_lines);
// In a terminal's columns.
int cli_width(const char *text);

// Ignores letter case, and takes an underscore or a space for a dash.
bool cli_same_name(const char *a, const char *b);

// Finds what a mistyped word was meant to be. Start from {.typed = word}, and offer each candidate.
typedef struct {
    const char *typed;
    const char *best;  // NULL while none is close.
    int distance;
} cli_guess;

// Returns whether the candidate is the best so far.
bool cli_guess_offer(cli_guess *guess, const char *candidate);
