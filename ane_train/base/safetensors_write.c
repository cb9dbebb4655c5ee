#include <string.h>

#include "ane_train/base/file.h"
#include "ane_train/base/safetensors.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Stored numbers are little-endian, and are copied as they lie in memory."
#endif

static void append_escaped(ane_text *json, const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') ane_text_append(json, "\\", 1);
        if ((unsigned char)*text < ' ')
            ane_text_printf(json, "\\u%04x", (unsigned)*text);
        else
            ane_text_append(json, text, 1);
    }
}

void ane_tensor_writer_note(ane_tensor_writer *writer, const char *key, const char *value) {
    ane_text *json = &writer->metadata;
    ane_text_printf(json, "%s\"%s\":\"", json->length ? "," : "", key);
    append_escaped(json, value);
    ane_text_append(json, "\"", 1);
}

float *ane_tensor_writer_add(ane_tensor_writer *writer, const char *prefix, const char *name,
                             ane_shape shape) {
    size_t start = writer->count, end = start + ane_shape_count(shape);
    writer->failed =
        writer->failed || ane_reserve(&writer->values, &writer->capacity, end, sizeof(float));
    if (writer->failed) return NULL;
    writer->count = end;
    ane_text *json = &writer->entries;
    ane_text_printf(json, ",\"%s", prefix);
    append_escaped(json, name);
    ane_text_printf(json, "\":{\"dtype\":\"F32\",\"shape\":[");
    for (int i = 0; i < shape.rank; i++) ane_text_printf(json, "%s%d", i ? "," : "", shape.dims[i]);
    ane_text_printf(json, "],\"data_offsets\":[%zu,%zu]}", start * sizeof(float),
                    end * sizeof(float));
    return writer->values + start;
}

ane_status ane_tensor_writer_save(const ane_tensor_writer *writer, const char *path) {
    if (writer->failed || writer->metadata.failed || writer->entries.failed)
        return ane_fail_memory();
    uint64_t header_length = 0;
    ane_text header = {0};
    ane_text_append(&header, &header_length, sizeof header_length);
    ane_text_printf(&header, "{\"__metadata__\":{%s}%s}",
                    writer->metadata.length ? writer->metadata.data : "",
                    writer->entries.length ? writer->entries.data : "");
    // Spaces align the data. The reference reader refuses any other padding.
    ane_text_printf(&header, "%*s", (int)(ane_round_up(header.length, 8) - header.length), "");
    header_length = header.length - sizeof header_length;
    ane_status status = ane_text_status(&header);
    if (!status) {
        memcpy(header.data, &header_length, sizeof header_length);
        status = ane_file_replace_with_header(path, header.data, header.length, writer->values,
                                              writer->count * sizeof(float));
    }
    ane_text_free(&header);
    return status;
}

void ane_tensor_writer_free(ane_tensor_writer *writer) {
    ane_text_free(&writer->metadata);
    ane_text_free(&writer->entries);
    free(writer->values);
    *writer = (ane_tensor_writer){0};
}
