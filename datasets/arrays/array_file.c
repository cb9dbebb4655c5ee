#include "datasets/arrays/array_file.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/fp16.h"
#include "ane_train/base/unicode.h"
#include "datasets/names.h"
#include "datasets/size_limits.h"

static ane_data_phrase dims_phrase(const ane_array_file *array) {
    ane_data_phrase phrase = {"1"};
    size_t used = 0;
    for (int i = 0; i < array->rank; i++)
        used += (size_t)snprintf(phrase.text + used, sizeof phrase.text - used, "%s%llu",
                                 i ? "x" : "", (unsigned long long)array->dims[i]);
    return phrase;
}

static ane_status count_items(ane_array_file *array) {
    uint64_t bytes = array->item_size;
    for (int i = 0; i < array->rank; i++)
        if (array->dims[i] > INT32_MAX || __builtin_mul_overflow(bytes, array->dims[i], &bytes) ||
            bytes > ANE_DATA_MAX_FILE_BYTES)
            return ane_fail(ANE_E_FORMAT,
                            "%s: its header promises %s values, over the limit of %d GB or of %d "
                            "in one dimension",
                            array->name, dims_phrase(array).text,
                            (int)(ANE_DATA_MAX_FILE_BYTES >> 30), INT32_MAX);
    array->count = (size_t)(bytes / array->item_size);
    return ANE_OK;
}

static size_t promised_size(const ane_array_file *array) {
    return array->header_size + array->count * array->item_size;
}

static ane_status check_size(const ane_array_file *array, uint64_t size) {
    if (size == promised_size(array)) return ANE_OK;
    if (size > promised_size(array))
        return ane_fail(ANE_E_FORMAT,
                        "%s: the file is longer than the %zu bytes that its header promises for %s "
                        "values",
                        array->name, promised_size(array), dims_phrase(array).text);
    return ane_fail(
        ANE_E_FORMAT, "%s: the file is cut short: expected %zu bytes for %s values, found %llu",
        array->name, promised_size(array), dims_phrase(array).text, (unsigned long long)size);
}

ane_status ane_array_file_open(ane_data_stream *input, ane_array_file *out) {
    *out = (ane_array_file){.name = ane_data_stream_name(input)};
    uint8_t start[ANE_ARRAY_HEADER_BYTES];
    size_t size;
    ANE_TRY(ane_data_stream_peek(input, start, sizeof start, &size));
    if (ane_array_is_idx(start, size))
        ANE_TRY(ane_array_parse_idx_header(start, size, out));
    else if (ane_array_is_npy(start, size))
        ANE_TRY(ane_array_parse_npy_header(start, size, out));
    else
        return ane_fail(ANE_E_FORMAT, "%s: expected an IDX or NumPy array, found %s", out->name,
                        ane_data_format_phrase(start, size));
    ANE_TRY(count_items(out));
    uint64_t bound = ane_data_stream_size_bound(input);
    if (!ane_data_stream_gzipped(input)) return check_size(out, bound);
    if (promised_size(out) <= bound) return ANE_OK;
    return ane_fail(ANE_E_FORMAT,
                    "%s: its header promises %s values, over the limit of %d times the size of "
                    "the gzip file; it is cut short, or must be unpacked first",
                    out->name, dims_phrase(out).text, ANE_DATA_MAX_GZIP_RATIO);
}

static ane_status make_row_major(ane_array_file *array) {
    uint8_t *items = ane_alloc(array->count, array->item_size);
    if (!items) return ANE_E_MEMORY;
    for (size_t from = 0; from < array->count; from++) {
        size_t to = 0, rest = from;
        for (int axis = 0; axis < array->rank; axis++) {
            to = (size_t)(to * array->dims[axis] + rest % array->dims[axis]);
            rest /= (size_t)array->dims[axis];
        }
        memcpy(items + to * array->item_size, array->items.data + from * array->item_size,
               array->item_size);
    }
    free(array->items.data);
    array->items.data = items;
    return ANE_OK;
}

ane_status ane_array_file_load(ane_data_stream *input, ane_array_file *array) {
    ane_bytes *items = &array->items;
    ANE_TRY(ane_data_stream_read_all(input, promised_size(array), items));
    ANE_TRY(check_size(array, items->size));
    items->size -= array->header_size;
    memmove(items->data, items->data + array->header_size, items->size);
    return array->column_major ? make_row_major(array) : ANE_OK;
}

static double float_value(uint64_t bits, size_t size) {
    if (size == sizeof(uint16_t)) return ane_half_to_float((uint16_t)bits);
    if (size == sizeof(float)) {
        uint32_t narrow = (uint32_t)bits;
        float value;
        memcpy(&value, &narrow, sizeof value);
        return value;
    }
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double ane_array_file_value(const ane_array_file *array, size_t index) {
    size_t size = array->item_size;
    const uint8_t *item = array->items.data + index * size;
    bool negative = array->kind == 'i' && item[array->big_endian ? 0 : size - 1] >> 7;
    uint64_t bits = negative ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++) bits = bits << 8 | item[array->big_endian ? i : size - 1 - i];
    if (array->kind == 'f') return float_value(bits, size);
    if (array->kind == 'b') return bits != 0;
    return negative ? (double)(int64_t)bits : (double)bits;
}

// An item is bytes ('S') or code points of four bytes each ('U'), and zeros pad it to its size.
void ane_array_file_word(const ane_array_file *array, size_t index, ane_text *out) {
    const uint8_t *item = array->items.data + index * array->item_size;
    if (array->kind == 'S') {
        ane_utf8_repair((const char *)item, strnlen((const char *)item, array->item_size), out);
        return;
    }
    ane_text_append(out, "", 0);
    for (size_t at = 0; at < array->item_size; at += 4) {
        uint32_t code = 0;
        for (size_t i = 0; i < 4; i++)
            code = code << 8 | item[at + (array->big_endian ? i : 3 - i)];
        if (!code) return;
        bool valid = code < 0xD800 || (code >= 0xE000 && code <= 0x10FFFF);
        ane_utf8_append(out, valid ? code : ANE_REPLACEMENT_CHARACTER);
    }
}
