#include "datasets/text/pattern.h"

#include <string.h>

#include "ane_train/base/text.h"
#include "datasets/names.h"

ane_status ane_pattern_fail(int code) {
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED) return ane_fail_memory();
    PCRE2_UCHAR message[256];
    pcre2_get_error_message(code, message, sizeof message);
    return ane_fail(ANE_E_FORMAT, "a splitting pattern failed: %s", (const char *)message);
}

static bool is_one_of(char c, const char *set) {
    return c && strchr(set, c);
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

// Returns the length of the escape at `at`, or 0 unless both libraries give it the same meaning.
// They agree on general categories, such as \p{Lu}, but not on scripts, such as \p{Han}.
static size_t escape_length(const char *at) {
    if (is_one_of(at[1], "pP")) {
        size_t length = strcspn(at, "}");
        return at[2] == '{' && length <= 5 && at[length] && is_one_of(at[3], "CLMNPSZ") ? length + 1
                                                                                        : 0;
    }
    return is_one_of(at[1], "sSdDfnrt !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~") ? 2 : 0;
}

// Returns the length of the piece of syntax at `at`, or 0 if the libraries read it differently.
static size_t syntax_length(const char *at, bool in_class) {
    if (*at == '\\') return escape_length(at);
    // Oniguruma nests and intersects classes.
    if (in_class) return *at == '[' || starts_with(at, "&&") ? 0 : 1;
    if (starts_with(at, "(?")) return is_one_of(at[2], ":=!<>i") ? 2 : 0;
    return starts_with(at, "}+") || starts_with(at, "{,") || starts_with(at, "(*") ? 0 : 1;
}

static ane_status translate(const char *pattern, ane_text *out) {
    bool in_class = false;
    ane_text_append(out, "", 0);
    for (const char *at = pattern; *at;) {
        size_t length = syntax_length(at, in_class);
        if (!length)
            return ane_fail(ANE_E_FORMAT, "a splitting pattern's syntax at %s is not supported",
                            ane_data_quote(at, strlen(at)).text);
        // PCRE2's \s also matches U+180E, which Unicode no longer counts as white space.
        if (starts_with(at, "\\s") || starts_with(at, "\\S"))
            ane_text_printf(out, "\\%c{White_Space}", at[1] == 's' ? 'p' : 'P');
        else
            ane_text_append(out, at, length);
        if (is_one_of(*at, "[]")) in_class = *at == '[';
        at += length;
    }
    return ane_text_status(out);
}

static ane_status compile(const char *pattern, uint32_t options, pcre2_code **out) {
    int error;
    PCRE2_SIZE offset;
    *out = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options | PCRE2_UTF, &error,
                         &offset, NULL);
    if (!*out) return ane_pattern_fail(error);
    // Where machine code cannot be made, pcre2_match() interprets the pattern to the same effect.
    pcre2_jit_compile(*out, PCRE2_JIT_COMPLETE);
    return ANE_OK;
}

ane_status ane_pattern_compile(const char *pattern, bool literal, pcre2_code **out) {
    *out = NULL;
    if (literal) return compile(pattern, PCRE2_LITERAL, out);
    ane_text translated = {0};
    ane_status status = translate(pattern, &translated);
    if (!status) status = compile(translated.data, PCRE2_UCP | PCRE2_MULTILINE, out);
    ane_text_free(&translated);
    return status;
}
