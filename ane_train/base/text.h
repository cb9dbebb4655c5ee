// Building text and reading numbers, the same in every locale.
#pragma once

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "ane_train/base/error.h"

// Starts as {0}. A failed allocation sticks, so a run of appends needs one check.
typedef struct {
    char *data;  // Ends in NUL once anything was appended.
    size_t length, capacity;
    bool failed;
} ane_text;

void ane_text_append(ane_text *text, const void *bytes, size_t length);
void ane_text_printf(ane_text *text, const char *format, ...) ANE_PRINTF(2, 3);
ane_status ane_text_status(const ane_text *text);
void ane_text_free(ane_text *text);
// A new string that the caller frees, or NULL with the error recorded.
char *ane_format(const char *format, ...) ANE_PRINTF(1, 2);

// strtod in the C locale.
double ane_strtod(const char *text, char **end);

// Puts this thread alone in the C locale, around calls that follow it, such as cJSON's.
locale_t ane_c_locale_enter(void);
void ane_c_locale_leave(locale_t previous);
