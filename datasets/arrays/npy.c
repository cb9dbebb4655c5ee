// Reads and writes NumPy's format, in which a magic string, a version, a length and a Python
// dictionary come before the items.
#include <string.h>

#include "ane_train/base/file.h"
#include "ane_train/base/text.h"
#include "datasets/arrays/array_file.h"
#include "datasets/names.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, LENGTH_AT = MAGIC_BYTES + 2, ALIGNMENT = 64 };

bool ane_array_is_npy(const uint8_t *start, size_t size) {
    return size >= MAGIC_BYTES && memcmp(start, MAGIC, MAGIC_BYTES) == 0;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " ");
}

// Returns what follows `'key':`, or "" if that is absent.
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at) return "";
    at += strlen(key);
    at = skip_spaces(at + strspn(at, "'\""));
    return *at == ':' ? skip_spaces(at + 1) : "";
}

// Parses an element type, such as '<f4' for floats of four bytes or '<U3' for three characters.
static ane_status parse_type(const char *text, ane_array_file *array) {
    bool quoted = strlen(text) >= 5 && strchr("'\"", text[0]) && strchr("<>|=", text[1]);
    size_t digits = quoted ? strspn(text + 3, "0123456789") : 0;
    if (digits >= 1 && digits <= 4 && text[3 + digits] == text[0]) {
        size_t size = strtoul(text + 3, NULL, 10);
        array->big_endian = text[1] == '>';
        array->kind = text[2];
        array->item_size = array->kind == 'U' ? 4 * size : size;
        if (size && ane_array_file_holds_words(array)) return ANE_OK;
        bool sized = size == 2 || size == 4 || size == 8 || (size == 1 && array->kind != 'f');
        if (sized && strchr("uifb", array->kind)) return ANE_OK;
    }
    return ane_fail(ANE_E_FORMAT,
                    "%s: its elements are %s, but only numbers, booleans and strings are read; "
                    "convert it with astype(float), or with astype(str) if it holds labels",
                    array->name, ane_data_quote(text, strcspn(text, ",")).text);
}

// Parses a shape, such as (60000, 28, 28). Python 2 wrote an L after each number.
static bool parse_shape(const char *text, ane_array_file *array) {
    if (*text != '(') return false;
    for (text = skip_spaces(text + 1); *text != ')'; text += strspn(text, "L, ")) {
        if (!ane_data_is_digit(*text) || array->rank == ANE_ARRAY_MAX_RANK) return false;
        uint64_t *dim = &array->dims[array->rank++];
        for (; ane_data_is_digit(*text); text++)
            *dim = *dim >= UINT64_MAX / 10 ? UINT64_MAX : *dim * 10 + (uint64_t)(*text - '0');
    }
    return true;
}

static ane_status parse_dictionary(const char *header, ane_array_file *array) {
    const char *type = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    if (!*type || (*order != 'T' && *order != 'F') ||
        !parse_shape(value_of(header, "shape"), array))
        return ane_fail(ANE_E_FORMAT,
                        "%s: its NumPy header is damaged, or has more than %d dimensions",
                        array->name, ANE_ARRAY_MAX_RANK);
    array->column_major = *order == 'T';
    return parse_type(type, array);
}

ane_status ane_array_parse_npy_header(const uint8_t *start, size_t size, ane_array_file *array) {
    array->format = "npy";
    int version = size > MAGIC_BYTES ? start[MAGIC_BYTES] : 1;
    if (version < 1 || version > 3)
        return ane_fail(ANE_E_FORMAT, "%s: it has NumPy's format %d, but 1 to 3 are read",
                        array->name, version);
    size_t text_at = LENGTH_AT + (version == 1 ? 2 : 4), length = 0;
    for (size_t i = text_at; size >= text_at && i > LENGTH_AT; i--)
        length = length << 8 | start[i - 1];
    array->header_size = text_at + length;
    if (array->header_size > size)
        return ane_fail(ANE_E_FORMAT, "%s: its NumPy header is cut short, or longer than %d bytes",
                        array->name, ANE_ARRAY_HEADER_BYTES);
    char header[ANE_ARRAY_HEADER_BYTES];
    memcpy(header, start + text_at, length);
    header[length] = '\0';
    return parse_dictionary(header, array);
}

static ane_status convert(const ane_array_file *stored, ane_array **out) {
    if (ane_array_file_holds_words(stored))
        return ane_fail(ANE_E_FORMAT, "%s: expected numbers, found strings", stored->name);
    ane_shape shape = {.rank = stored->rank};
    for (int i = 0; i < stored->rank; i++) shape.dims[i] = (int)stored->dims[i];
    ane_array *array = ane_alloc(1, sizeof *array + stored->count * sizeof *array->values);
    if (!array) return ANE_E_MEMORY;
    *array = (ane_array){shape, stored->count, (float *)(array + 1)};
    for (size_t i = 0; i < stored->count; i++)
        array->values[i] = (float)ane_array_file_value(stored, i);
    *out = array;
    return ANE_OK;
}

ane_status ane_array_load(const char *path, ane_array **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(path);
    ane_data_stream *input;
    ANE_TRY(ane_data_stream_open(path, &input));
    ane_array_file stored;
    ane_status status = ane_array_file_open(input, &stored);
    if (!status) status = ane_array_file_load(input, &stored);
    if (!status) status = convert(&stored, out);
    ane_bytes_free(&stored.items);
    ane_data_stream_free(input);
    return status;
}

void ane_array_free(ane_array *array) {
    free(array);
}

static void print_header(ane_text *file, ane_shape shape) {
    ane_text_append(file, MAGIC "\1\0\0\0", LENGTH_AT + 2);
    ane_text_printf(file, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (int i = 0; i < shape.rank; i++)
        ane_text_printf(file, "%s%d", i ? ", " : "", shape.dims[i]);
    ane_text_printf(file, "%s), }", shape.rank == 1 ? "," : "");
    ane_text_printf(file, "%*s", (int)(ALIGNMENT - file->length % ALIGNMENT), "\n");
    // Seven dimensions fit in 255 bytes.
    if (!file->failed) file->data[LENGTH_AT] = (char)(file->length - LENGTH_AT - 2);
}

ane_status ane_array_save(const char *path, const float *values, ane_shape shape) {
    ANE_REQUIRE(path);
    ANE_REQUIRE(values);
    size_t bytes = sizeof *values;
    bool valid = shape.rank >= 0 && shape.rank <= ANE_ARRAY_MAX_RANK;
    for (int i = 0; valid && i < shape.rank; i++)
        valid = shape.dims[i] >= 0 && !__builtin_mul_overflow(bytes, shape.dims[i], &bytes);
    if (!valid || bytes > PTRDIFF_MAX)
        return ane_fail(ANE_E_ARGUMENT, "cannot write %s: the shape is not valid", path);
    ane_text file = {0};
    print_header(&file, shape);
    ane_text_append(&file, values, bytes);
    ane_status status = ane_text_status(&file);
    if (!status) status = ane_file_replace(path, file.data, file.length);
    ane_text_free(&file);
    return status;
}
