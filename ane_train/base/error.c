#include "ane_train/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/text.h"

static _Thread_local char last_error[ANE_ERROR_CAPACITY];

void ane_set_error(const char *format, ...) {
    char message[ANE_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    locale_t previous = ane_c_locale_enter();
    vsnprintf(message, sizeof message, format, arguments);
    ane_c_locale_leave(previous);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

const char *ane_last_error(void) {
    return last_error;
}
