#include "datasets/images/header_check.h"

#include <string.h>

#include "datasets/names.h"

static bool starts(const uint8_t *start, size_t size, const char *magic) {
    return size >= strlen(magic) && memcmp(start, magic, strlen(magic)) == 0;
}

ane_image_kind ane_image_kind_of(const uint8_t *start, size_t size) {
    if (starts(start, size, "\xFF\xD8\xFF")) return ANE_IMAGE_JPEG;
    if (starts(start, size, "\x89PNG")) return ANE_IMAGE_PNG;
    if (starts(start, size, "GIF87a") || starts(start, size, "GIF89a")) return ANE_IMAGE_GIF;
    if (starts(start, size, "BM") && size > 18 && !start[16] && !start[17]) return ANE_IMAGE_BMP;
    bool pnm = (starts(start, size, "P5") || starts(start, size, "P6")) && size > 3 &&
               start[2] <= ' ' && (ane_data_is_digit((char)start[3]) || start[3] == '#');
    return pnm ? ANE_IMAGE_PNM : ANE_IMAGE_NONE;
}

// Each Huffman table is one byte of name, the number of codes of each length, and a value for each
// code.
static bool huffman_tables_fit(const uint8_t *tables, size_t size) {
    enum { LENGTHS = 16, MOST_CODES = 256 };
    size_t at = 0;
    while (at + 1 + LENGTHS <= size) {
        size_t codes = 0;
        for (size_t i = 1; i <= LENGTHS; i++) codes += tables[at + i];
        if (codes > MOST_CODES) return false;
        at += 1 + LENGTHS + codes;
    }
    return at == size;
}

// Walks a JPEG's markers, each 0xFF and a code, to the one that ends the image. It steps over whole
// segments, because a thumbnail inside one has an end marker too.
static void check_jpeg(ane_bytes file, ane_image_header_check *out) {
    enum { HUFFMAN_TABLES = 0xC4, FIRST_RESTART = 0xD0, END = 0xD9 };
    const uint8_t *bytes = file.data;
    for (size_t at = 2; at + 2 <= file.size; at++) {
        uint8_t code = bytes[at + 1];
        if (bytes[at] != 0xFF) continue;
        if (code == END) return;
        if (code == 0 || code == 0xFF || (code >= FIRST_RESTART && code < END)) continue;
        size_t left = file.size - at - 2;
        size_t length = left < 2 ? SIZE_MAX : (size_t)bytes[at + 2] << 8 | bytes[at + 3];
        if (length > left) break;
        out->damaged = length < 2 ||
                       (code == HUFFMAN_TABLES && !huffman_tables_fit(bytes + at + 4, length - 2));
        if (out->damaged) return;
        at += 1 + length;
    }
    out->cut_short = true;
}

static void check_bmp(ane_bytes file, ane_image_header_check *out) {
    size_t promised = 0;
    for (size_t i = 5; i >= 2; i--) promised = promised << 8 | file.data[i];
    out->cut_short = file.size < promised;
}

// Returns the number after any spaces and comments, or 0 if it is absent or too long for an int.
static size_t next_pnm_number(ane_bytes file, size_t *at) {
    enum { LARGEST = 999999999 };
    for (bool comment = false; *at < file.size; ++*at) {
        uint8_t byte = file.data[*at];
        comment = byte == '#' || (comment && byte != '\n' && byte != '\r');
        if (!comment && byte != ' ' && (byte < '\t' || byte > '\r')) break;
    }
    size_t number = 0;
    for (; *at < file.size && ane_data_is_digit((char)file.data[*at]); ++*at) {
        number = number * 10 + (size_t)(file.data[*at] - '0');
        if (number > LARGEST) return 0;
    }
    return number;
}

// A PNM header has the width, the height and the value of white. One space and the pixels follow.
static void check_pnm(ane_bytes file, ane_image_header_check *out) {
    size_t at = 2, width = next_pnm_number(file, &at), height = next_pnm_number(file, &at);
    out->white = (int)next_pnm_number(file, &at);
    out->damaged = !width || !height || !out->white;
    out->cut_short = file.size - at <= width * height * (file.data[1] == '6' ? 3 : 1);
}

ane_image_header_check ane_image_check_header(ane_bytes file) {
    ane_image_header_check header = {.kind = ane_image_kind_of(file.data, file.size)};
    if (header.kind == ANE_IMAGE_JPEG) check_jpeg(file, &header);
    if (header.kind == ANE_IMAGE_BMP) check_bmp(file, &header);
    if (header.kind == ANE_IMAGE_PNM) check_pnm(file, &header);
    return header;
}
