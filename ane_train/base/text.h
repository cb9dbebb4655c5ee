// Building text and reading numbers, the same in every locale.
#pragma once

#include <locale.h>
#include <stdarg.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "ane_train/base/error.h"

// A string that grows. Start it as {0}. After a failed allocation later appends do nothing, so one
// call of ane_text_status() checks a whole series of them.
typedef struct {
    char *data;  // It ends in a NUL once anything has been appended.
    size_t length, capacity;
    bool failed;
} ane_text;

void ane_text_append(ane_text *text, const void *bytes, size_t length);
void ane_text_printf(ane_text *text, const char *format, ...) ANE_PRINTF(2, 3);
void ane_text_vprintf(ane_text *text, const char *format, va_list arguments) ANE_PRINTF(2, 0);
ane_status ane_text_status(const ane_text *text);
void ane_text_free(ane_text *text);
// Returns a new string that the caller frees, or NULL with the error recorded.
char *ane_format(const char *format, ...) ANE_PRINTF(1, 2);

// Calls strtod() in the C locale.
double ane_strtod(const char *text, char **end);

// Puts this thread, and no other, in the C locale until ane_c_locale_leave(). Use the pair around
// calls whose results depend on the locale, such as cJSON's.
locale_t ane_c_locale_enter(void);
void ane_c_locale_leave(locale_t previous);
