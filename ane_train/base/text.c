#include "ane_train/base/text.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/memory.h"

static locale_t c_locale;

static void create_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

locale_t ane_c_locale_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_c_locale);
    return uselocale(c_locale);
}

void ane_c_locale_leave(locale_t previous) {
    uselocale(previous);
}

double ane_strtod(const char *text, char **end) {
    locale_t previous = ane_c_locale_enter();
    double value = strtod(text, end);
    ane_c_locale_leave(previous);
    return value;
}

static bool make_room(ane_text *text, size_t more) {
    if (!text->failed && ane_reserve(&text->data, &text->capacity, text->length + more + 1, 1))
        text->failed = true;
    return !text->failed;
}

void ane_text_append(ane_text *text, const void *bytes, size_t length) {
    if (!make_room(text, length)) return;
    if (length) memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void ane_text_vprintf(ane_text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    locale_t previous = ane_c_locale_enter();
    int length = vsnprintf(NULL, 0, format, arguments);
    if (length < 0) text->failed = true;
    if (make_room(text, (size_t)length)) {
        vsnprintf(text->data + text->length, (size_t)length + 1, format, again);
        text->length += (size_t)length;
    }
    ane_c_locale_leave(previous);
    va_end(again);
}

void ane_text_printf(ane_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ane_text_vprintf(text, format, arguments);
    va_end(arguments);
}

char *ane_format(const char *format, ...) {
    ane_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    ane_text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

ane_status ane_text_status(const ane_text *text) {
    return text->failed ? ane_fail_memory() : ANE_OK;
}

void ane_text_free(ane_text *text) {
    free(text->data);
    *text = (ane_text){0};
}
