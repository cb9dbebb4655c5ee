#include "datasets/images/exif.h"

#include <libexif/exif-data.h>
#include <string.h>

#include "ane_train/base/text.h"

enum { UPRIGHT = 1, ORIENTATIONS = 8 };

// Reads a JPEG file, or a block that starts with "Exif" and two zeros.
static ane_status read_orientation(const void *bytes, size_t size, int *out) {
    ExifData *exif = exif_data_new();
    if (!exif) return ane_fail_memory();
    // This option would add tags that the file lacks.
    exif_data_unset_option(exif, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    exif_data_load_data(exif, bytes, (unsigned)size);
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort)) {
        int value = exif_get_short(entry->data, exif_data_get_byte_order(exif));
        if (value >= 1 && value <= ORIENTATIONS) *out = value;
    }
    exif_data_unref(exif);
    return ANE_OK;
}

// A PNG's chunk lacks the six bytes that libexif expects first.
static ane_status read_png_chunk(const uint8_t *data, size_t size, int *out) {
    ane_text block = {0};
    ane_text_append(&block, "Exif\0\0", 6);
    ane_text_append(&block, data, size);
    ane_status status = ane_text_status(&block);
    if (!status) status = read_orientation(block.data, block.length, out);
    ane_text_free(&block);
    return status;
}

// After its 8-byte signature a PNG is a list of chunks. Each is a length, a name, the data and a
// checksum, and all of those but the data take 4 bytes.
static ane_status search_png(const uint8_t *file, size_t size, int *out) {
    for (size_t at = 8; at + 8 <= size;) {
        size_t length = exif_get_long(file + at, EXIF_BYTE_ORDER_MOTOROLA);
        if (length > size - at - 8) break;
        if (memcmp(file + at + 4, "eXIf", 4) == 0)
            return read_png_chunk(file + at + 8, length, out);
        at += 12 + length;
    }
    return ANE_OK;
}

ane_status ane_image_orientation(const uint8_t *file, size_t size, int *out) {
    *out = UPRIGHT;
    if (size < 4) return ANE_OK;
    if (memcmp(file, "\xFF\xD8", 2) == 0) return read_orientation(file, size, out);
    return memcmp(file, "\x89PNG", 4) == 0 ? search_png(file, size, out) : ANE_OK;
}
