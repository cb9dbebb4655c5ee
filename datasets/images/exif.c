#include "datasets/images/exif.h"

#include <stdbool.h>
#include <string.h>

enum { UPRIGHT = 1, ORIENTATIONS = 8, ORIENTATION_TAG = 0x112, SHORT_TYPE = 3, ENTRY_BYTES = 12 };

typedef struct {
    const uint8_t *bytes;
    size_t size;
    bool big_endian;
} block;

// 0 outside the block.
static size_t number_at(block from, size_t offset, size_t size) {
    if (offset > from.size || size > from.size - offset) return 0;
    size_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | from.bytes[offset + (from.big_endian ? i : size - 1 - i)];
    return value;
}

static bool has_at(block from, size_t offset, const char *bytes, size_t size) {
    return offset + size <= from.size && memcmp(from.bytes + offset, bytes, size) == 0;
}

// EXIF is a TIFF header, which points to a list of tags.
static int read_tiff(block file, size_t offset, size_t size) {
    if (offset > file.size || size > file.size - offset) return UPRIGHT;
    block tiff = {file.bytes + offset, size, false};
    tiff.big_endian = has_at(tiff, 0, "MM\0*", 4);
    if (!tiff.big_endian && !has_at(tiff, 0, "II*\0", 4)) return UPRIGHT;
    size_t list = number_at(tiff, 4, 4), count = number_at(tiff, list, 2);
    for (size_t entry = list + 2; count && entry < size; count--, entry += ENTRY_BYTES) {
        if (number_at(tiff, entry, 2) != ORIENTATION_TAG) continue;
        size_t value = number_at(tiff, entry + 8, 2);
        bool sound = number_at(tiff, entry + 2, 2) == SHORT_TYPE && value && value <= ORIENTATIONS;
        return sound ? (int)value : UPRIGHT;
    }
    return UPRIGHT;
}

// A segment is 0xFF, a marker and a length that counts itself.
static int search_jpeg(block file) {
    enum { APP1 = 0xE1, START_OF_SCAN = 0xDA, PADDING = 0xFF };
    for (size_t at = 2; number_at(file, at, 1) == 0xFF;) {
        size_t marker = number_at(file, at + 1, 1), length = number_at(file, at + 2, 2);
        if (marker == START_OF_SCAN) break;
        if (marker == APP1 && length >= 8 && has_at(file, at + 4, "Exif\0\0", 6))
            return read_tiff(file, at + 10, length - 8);
        at += marker == PADDING ? 1 : 2 + length;
    }
    return UPRIGHT;
}

// A chunk is a length, a name, the data and a checksum.
static int search_png(block file) {
    for (size_t at = 8; at < file.size; at += 12 + number_at(file, at, 4))
        if (has_at(file, at + 4, "eXIf", 4)) return read_tiff(file, at + 8, number_at(file, at, 4));
    return UPRIGHT;
}

int ane_exif_orientation(const uint8_t *file, size_t size) {
    block whole = {file, size, true};
    if (has_at(whole, 0, "\xFF\xD8", 2)) return search_jpeg(whole);
    return has_at(whole, 0, "\x89PNG", 4) ? search_png(whole) : UPRIGHT;
}
