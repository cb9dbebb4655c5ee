#include "ane_train/base/unicode.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <utf8proc.h>

#include "ane_train/base/memory.h"

size_t ane_utf8_decode(const char *text, size_t length, uint32_t *code) {
    *code = (uint8_t)text[0];
    if (*code < 0x80) return 1;
    utf8proc_int32_t value;
    utf8proc_ssize_t size = utf8proc_iterate(
        (const uint8_t *)text, (utf8proc_ssize_t)ANE_MIN(length, ANE_UTF8_LONGEST), &value);
    if (size < 0) return 0;
    *code = (uint32_t)value;
    return (size_t)size;
}

size_t ane_utf8_encode(uint32_t code, char *out) {
    return (size_t)utf8proc_encode_char((utf8proc_int32_t)code, (uint8_t *)out);
}

void ane_utf8_append(ane_text *out, uint32_t code) {
    char bytes[ANE_UTF8_LONGEST];
    ane_text_append(out, bytes, ane_utf8_encode(code, bytes));
}

// Returns the number of bytes before the first one that is not UTF-8.
static size_t valid_length(const char *text, size_t length) {
    size_t at = 0;
    for (size_t size; at < length; at += size) {
        uint32_t code;
        size = ane_utf8_decode(text + at, length - at, &code);
        if (!size) break;
    }
    return at;
}

bool ane_utf8_valid(const char *text, size_t length) {
    return valid_length(text, length) == length;
}

size_t ane_utf8_width(const char *text, size_t length) {
    size_t width = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t size = ane_utf8_decode(text + at, length - at, &code);
        width += size > 1 ? (size_t)utf8proc_charwidth((utf8proc_int32_t)code) : 1;
        at += size ? size : 1;
    }
    return width;
}

static bool open_converter(const char *encoding, iconv_t *converter, ane_text *out) {
    *converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)*converter == -1) out->failed = true;
    return (intptr_t)*converter != -1;
}

// Appends the bytes as UTF-8, and returns how many it used. It stops early at a sequence that is
// not valid, which sets *invalid, and at a character that the end of the bytes cuts short.
static size_t convert(iconv_t converter, const void *bytes, size_t size, ane_text *out,
                      bool *invalid) {
    char *next;  // iconv() takes a pointer without const, but does not write through it.
    memcpy(&next, &bytes, sizeof next);
    size_t left = size;
    int error;
    do {
        char block[4096], *end = block;
        size_t room = sizeof block;
        error = iconv(converter, &next, &left, &end, &room) == (size_t)-1 ? errno : 0;
        ane_text_append(out, block, sizeof block - room);
    } while (error == E2BIG);
    *invalid = error == EILSEQ;
    return size - left;
}

void ane_utf8_repair(const char *text, size_t length, ane_text *out) {
    size_t at = valid_length(text, length);
    ane_text_append(out, text, at);
    iconv_t converter;
    if (at == length || !open_converter("WINDOWS-1252", &converter, out)) return;
    while (at < length) {
        bool unassigned;  // Five bytes mean nothing in Windows-1252. They are read as Latin-1.
        convert(converter, text + at, 1, out, &unassigned);
        if (unassigned) ane_utf8_append(out, (uint8_t)text[at]);
        at++;
        size_t valid = valid_length(text + at, length - at);
        ane_text_append(out, text + at, valid);
        at += valid;
    }
    iconv_close(converter);
}

static void normalise(const char *text, size_t length, utf8proc_option_t form, ane_text *out) {
    uint8_t *result = NULL;
    utf8proc_ssize_t size = utf8proc_map((const uint8_t *)text, (utf8proc_ssize_t)length, &result,
                                         UTF8PROC_STABLE | form);
    if (size < 0)
        out->failed = true;
    else
        ane_text_append(out, result, (size_t)size);
    free(result);
}

void ane_utf8_compose(const char *text, size_t length, ane_text *out) {
    normalise(text, length, UTF8PROC_COMPOSE, out);
}

void ane_utf8_decompose(const char *text, size_t length, ane_text *out) {
    normalise(text, length, UTF8PROC_DECOMPOSE, out);
}

ane_encoding ane_encoding_detect(const uint8_t *start, size_t size, size_t *mark) {
    *mark = size >= 3 && memcmp(start, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    if (size < 2) return ANE_UTF8;
    bool little = memcmp(start, "\xFF\xFE", 2) == 0, big = memcmp(start, "\xFE\xFF", 2) == 0;
    if (little || big) {
        *mark = 2;
    } else if (size >= 4) {
        // Without a mark, UTF-16 shows by the zero byte that each Latin letter or digit has.
        little = start[0] && !start[1] && start[2] && !start[3];
        big = !start[0] && start[1] && !start[2] && start[3];
    }
    return little ? ANE_UTF16_LITTLE : big ? ANE_UTF16_BIG : ANE_UTF8;
}

size_t ane_utf16_convert(const uint8_t *bytes, size_t size, ane_encoding encoding, ane_text *out) {
    iconv_t converter;
    if (!open_converter(encoding == ANE_UTF16_BIG ? "UTF-16BE" : "UTF-16LE", &converter, out))
        return size;
    size_t at = 0;
    for (;; at += 2) {
        bool invalid;
        at += convert(converter, bytes + at, size - at, out, &invalid);
        if (!invalid || size - at < 2) break;
        ane_utf8_append(out, ANE_REPLACEMENT_CHARACTER);
    }
    iconv_close(converter);
    return at;
}

void ane_utf8_from_file_bytes(const uint8_t *bytes, size_t size, ane_text *out) {
    size_t mark;
    ane_encoding encoding = ane_encoding_detect(bytes, size, &mark);
    if (encoding == ANE_UTF8)
        ane_utf8_repair((const char *)bytes + mark, size - mark, out);
    else
        ane_utf16_convert(bytes + mark, size - mark, encoding, out);
}
