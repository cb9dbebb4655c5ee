// Recognises the formats that are not read, so that an error can name them.
#include <string.h>

#include "datasets/files/stream.h"
#include "datasets/names.h"

static const struct {
    size_t offset;
    const char *magic, *phrase;
} formats[] = {
    {4, "ftyphei", "a HEIC photo (export it as JPEG or PNG)"},
    {4, "ftypmif", "a HEIC photo (export it as JPEG or PNG)"},
    {4, "ftypavi", "an AVIF image (export it as JPEG or PNG)"},
    {8, "WEBPVP8", "a WebP image (export it as JPEG or PNG)"},
    {0, "II*", "a TIFF image (export it as JPEG or PNG)"},
    {0, "PK\3\4", "a zip archive or a workbook (unpack it, or export it as CSV)"},
    {0, "\xD0\xCF\x11\xE0", "an Excel workbook (export it as CSV)"},
    {0, "PAR1\x15", "a Parquet file (export it as CSV)"},
    {0, "\x89HDF", "an HDF5 file (save its arrays as .npz)"},
    {0, "%PDF-", "a PDF document"},
    {0, "BZh91AY", "a bzip2 archive (unpack it)"},
    {0, "\xFD\x37zXZ", "an xz archive (unpack it)"},
    {0, "\x28\xB5\x2F\xFD", "a Zstandard archive (unpack it)"},
    {257, "ustar", "a tar archive (unpack it)"},
    {0, "version https://git-lfs", "a Git LFS pointer (run `git lfs pull`)"},
};

static bool is_web_page(const char *text, size_t size) {
    static const char *const openings[] = {"<!doctype", "<html", "<?xml", "<head"};
    while (size && (uint8_t)*text <= ' ') {
        text++;
        size--;
    }
    for (size_t i = 0; i < ANE_LENGTH(openings); i++)
        if (ane_data_same_word(text, ANE_MIN(size, strlen(openings[i])), openings[i])) return true;
    return false;
}

// A line of libsvm is a label and then pairs, as in "1 3:0.5 10:2". Times of day look like such
// pairs, so some value must have other than two characters.
static bool is_libsvm(const uint8_t *start, size_t size) {
    static const char number[] = "0123456789+-.eE";
    char line[128] = "";
    memcpy(line, start, ANE_MIN(size, sizeof line - 1));
    const char *at = line + strspn(line, "0123456789+-.eE,");
    if (at == line) return false;
    for (size_t gap; (gap = strspn(at, " \t"));) {
        at += gap;
        size_t index = strncmp(at, "qid", 3) == 0 ? 3 : strspn(at, "0123456789");
        if (!index || at[index] != ':') return false;
        size_t value = strspn(at + index + 1, number);
        at += index + 1 + value;
        if (value && value != 2) return strchr(" \t\r\n", *at) != NULL;
    }
    return false;
}

static const char *known_phrase(const uint8_t *start, size_t size) {
    for (size_t i = 0; i < ANE_LENGTH(formats); i++) {
        size_t offset = formats[i].offset, length = strlen(formats[i].magic);
        if (offset + length <= size && memcmp(start + offset, formats[i].magic, length) == 0)
            return formats[i].phrase;
    }
    if (is_libsvm(start, size)) return "a libsvm file (save it as CSV or .npz)";
    return is_web_page((const char *)start, size) ? "a web page (perhaps a failed download)" : NULL;
}

bool ane_data_is_foreign_format(const uint8_t *start, size_t size) {
    return known_phrase(start, size) != NULL;
}

const char *ane_data_format_phrase(const uint8_t *start, size_t size) {
    if (!size) return "an empty file";
    const char *phrase = known_phrase(start, size);
    if (phrase) return phrase;
    return memchr(start, 0, size) ? "binary data of an unknown kind" : "text";
}
