#include "ane_train/base/unicode.h"

#include <string.h>

static bool is_surrogate(uint32_t code) {
    return code >= 0xD800 && code < 0xE000;
}

size_t ane_utf8_decode(const char *text, size_t length, uint32_t *code) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = (uint8_t)text[0];
    *code = first;
    if (first < 0x80) return 1;
    size_t size = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
    if (first < 0xC0 || first > 0xF4 || size > length) return 0;
    uint32_t value = first & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xC0) != 0x80) return 0;
        value = value << 6 | (uint32_t)(text[i] & 0x3F);
    }
    if (value < lowest[size] || value > 0x10FFFF || is_surrogate(value)) return 0;
    *code = value;
    return size;
}

size_t ane_utf8_encode(uint32_t code, char *out) {
    static const uint8_t leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--) {
        out[i] = (char)(0x80 | (code & 0x3F));
        code >>= 6;
    }
    out[0] = (char)(leads[size] | code);
    return size;
}

bool ane_utf8_valid(const char *text, size_t length) {
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t code;
        size = ane_utf8_decode(text + at, length - at, &code);
        if (!size) return false;
    }
    return true;
}

static void append_character(ane_text *out, uint32_t code) {
    char bytes[ANE_UTF8_LONGEST];
    ane_text_append(out, bytes, ane_utf8_encode(code, bytes));
}

void ane_utf8_repair(const char *text, size_t length, ane_text *out) {
    // Where Windows-1252 differs from Latin-1: the bytes from 0x80.
    static const uint16_t windows[] = {
        0x20AC, 0x81,   0x201A, 0x192,  0x201E, 0x2026, 0x2020, 0x2021, 0x2C6,  0x2030, 0x160,
        0x2039, 0x152,  0x8D,   0x17D,  0x8F,   0x90,   0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x2DC,  0x2122, 0x161,  0x203A, 0x153,  0x9D,   0x17E,  0x178};
    ane_text_append(out, "", 0);
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t size = ane_utf8_decode(text + at, length - at, &code);
        append_character(out, !size && code < 0xA0 ? windows[code - 0x80] : code);
        at += size ? size : 1;
    }
}

ane_encoding ane_encoding_detect(const uint8_t *start, size_t size, size_t *mark) {
    *mark = size >= 3 && memcmp(start, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    if (size < 2) return ANE_UTF8;
    bool little = memcmp(start, "\xFF\xFE", 2) == 0, big = memcmp(start, "\xFE\xFF", 2) == 0;
    if (little || big) {
        *mark = 2;
    } else if (size >= 4) {
        // Without a mark, Latin letters and digits show by their zero bytes.
        little = start[0] && !start[1] && start[2] && !start[3];
        big = !start[0] && start[1] && !start[2] && start[3];
    }
    return little ? ANE_UTF16_LITTLE : big ? ANE_UTF16_BIG : ANE_UTF8;
}

static uint32_t unit_at(const uint8_t *bytes, ane_encoding encoding) {
    bool big = encoding == ANE_UTF16_BIG;
    return (uint32_t)bytes[!big] << 8 | bytes[big];
}

size_t ane_utf16_convert(const uint8_t *bytes, size_t size, ane_encoding encoding, ane_text *out) {
    size_t at = 0;
    for (; at + 2 <= size; at += 2) {
        uint32_t code = unit_at(bytes + at, encoding);
        if (code >= 0xD800 && code < 0xDC00) {
            if (at + 4 > size) break;
            uint32_t low = unit_at(bytes + at + 2, encoding);
            if (low >= 0xDC00 && low < 0xE000) {
                code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
                at += 2;
            }
        }
        append_character(out, is_surrogate(code) ? ANE_REPLACEMENT_CHARACTER : code);
    }
    return at;
}
