#include "ane_train/session/metadata.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

// This is far above any real count, and low enough that arithmetic on counts cannot overflow.
static const uint64_t MAX_COUNT = (uint64_t)1 << 53;

typedef struct {
    char text[64];
} full_key;

static full_key prefixed(const char *key) {
    full_key full;
    snprintf(full.text, sizeof full.text, ANE_STORED_PREFIX "%s", key);
    return full;
}

void ane_metadata_write_text(ane_tensor_writer *writer, const char *key, const char *text) {
    ane_tensor_writer_note(writer, prefixed(key).text, text);
}

void ane_metadata_write(ane_tensor_writer *writer, const ane_metadata_field *fields, size_t count) {
    locale_t previous = ane_c_locale_enter();
    for (const ane_metadata_field *field = fields; field < fields + count; field++) {
        char text[40];
        if (field->real)
            snprintf(text, sizeof text, "%.17g", *field->real);
        else
            snprintf(text, sizeof text, "%" PRIu64,
                     field->bits ? *field->bits : (uint64_t)*field->count);
        ane_metadata_write_text(writer, field->key, text);
    }
    ane_c_locale_leave(previous);
}

void ane_metadata_write_version(ane_tensor_writer *writer) {
    int64_t version = ANE_FORMAT_VERSION;
    ane_tensor_writer_note(writer, "format", "pt");  // The layouts are PyTorch's.
    ane_metadata_write(writer, &(ane_metadata_field){"version", .count = &version}, 1);
}

const char *ane_metadata_text(const ane_tensor_file *file, const char *key) {
    return ane_tensor_file_metadata(file, prefixed(key).text);
}

static bool parse_field(const char *text, const ane_metadata_field *field) {
    char *end;
    if (field->real) {
        *field->real = ane_strtod(text, &end);
        return end != text && !*end;
    }
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno) return false;
    if (field->bits) *field->bits = value;
    if (field->count) *field->count = (int64_t)value;
    return field->bits || value <= MAX_COUNT;
}

ane_status ane_metadata_read(const ane_tensor_file *file, const ane_metadata_field *fields,
                             size_t count) {
    for (const ane_metadata_field *field = fields; field < fields + count; field++) {
        const char *text = ane_metadata_text(file, field->key);
        if (!text || !parse_field(text, field))
            return ane_fail(ANE_E_FORMAT, "%s: its metadata has no valid \"%s\"", file->path,
                            prefixed(field->key).text);
    }
    return ANE_OK;
}

ane_status ane_metadata_check_version(const ane_tensor_file *file) {
    if (!ane_metadata_text(file, "version"))
        return ane_fail(ANE_E_FORMAT,
                        "%s: holds weights, but is not an ane-train model or checkpoint",
                        file->path);
    int64_t version = 0;
    ANE_TRY(ane_metadata_read(file, &(ane_metadata_field){"version", .count = &version}, 1));
    if (version > ANE_FORMAT_VERSION)
        return ane_fail(ANE_E_FORMAT,
                        "%s: is in format %lld, which needs an ane-train newer than %s", file->path,
                        (long long)version, ane_version());
    return ANE_OK;
}
