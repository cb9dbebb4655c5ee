// Parses the header of an IDX file: two zeros, a type, a rank, and each dimension in four bytes.
#include "datasets/arrays/array_file.h"

enum { MAGIC_BYTES = 4, DIMENSION_BYTES = 4 };

typedef struct {
    uint8_t code;
    char kind;
    uint8_t size;
} idx_type;

static const idx_type *find_type(uint8_t code) {
    static const idx_type types[] = {{0x08, 'u', 1}, {0x09, 'i', 1}, {0x0B, 'i', 2},
                                     {0x0C, 'i', 4}, {0x0D, 'f', 4}, {0x0E, 'f', 8}};
    for (size_t i = 0; i < ANE_LENGTH(types); i++)
        if (types[i].code == code) return &types[i];
    return NULL;
}

bool ane_array_is_idx(const uint8_t *start, size_t size) {
    return size >= MAGIC_BYTES && !start[0] && !start[1] && find_type(start[2]) && start[3];
}

ane_status ane_array_parse_idx_header(const uint8_t *start, size_t size, ane_array_file *array) {
    const idx_type *type = find_type(start[2]);
    array->format = "idx";
    array->kind = type->kind;
    array->item_size = type->size;
    array->big_endian = true;
    array->rank = start[3];
    array->header_size = MAGIC_BYTES + (size_t)array->rank * DIMENSION_BYTES;
    if (array->rank > ANE_ARRAY_MAX_RANK)
        return ane_fail(ANE_E_FORMAT, "%s: its %d dimensions are over the limit of %d", array->name,
                        array->rank, ANE_ARRAY_MAX_RANK);
    if (size < array->header_size)
        return ane_fail(ANE_E_FORMAT, "%s: the file is cut short within its header", array->name);
    for (size_t i = 0; i < array->header_size - MAGIC_BYTES; i++) {
        uint64_t *dim = &array->dims[i / DIMENSION_BYTES];
        *dim = *dim << 8 | start[MAGIC_BYTES + i];
    }
    return ANE_OK;
}
