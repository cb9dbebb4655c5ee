// Describes an array as an IDX or NumPy file holds it.
#pragma once

#include "ane_train/base/text.h"
#include "datasets/files/stream.h"

enum { ANE_ARRAY_MAX_RANK = 7, ANE_ARRAY_HEADER_BYTES = 4096 };

typedef struct {
    const char *name;    // The input stream owns this.
    const char *format;  // It is "idx" or "npy".
    char kind;  // NumPy's letters are used: 'u', 'i', 'f' or 'b', and 'U' or 'S' for words.
    size_t item_size;
    bool big_endian, column_major;
    int rank;
    uint64_t dims[ANE_ARRAY_MAX_RANK];
    size_t header_size;

    size_t count;
    ane_bytes items;  // They are in row-major order once loaded.
} ane_array_file;

bool ane_array_is_idx(const uint8_t *start, size_t size);
bool ane_array_is_npy(const uint8_t *start, size_t size);
bool ane_array_is_npz(const uint8_t *start, size_t size);
// These two fill in the fields up to `header_size`, from a file's first ANE_ARRAY_HEADER_BYTES.
ane_status ane_array_parse_idx_header(const uint8_t *start, size_t size, ane_array_file *array);
ane_status ane_array_parse_npy_header(const uint8_t *start, size_t size, ane_array_file *array);

// Reads and checks the header of either format, and allocates nothing.
ane_status ane_array_file_open(ane_data_stream *input, ane_array_file *out);
// Reads `items`, which the caller frees.
ane_status ane_array_file_load(ane_data_stream *input, ane_array_file *array);
double ane_array_file_value(const ane_array_file *array, size_t index);

static inline bool ane_array_file_holds_words(const ane_array_file *array) {
    return array->kind == 'U' || array->kind == 'S';
}

// Appends one item of an array of words as UTF-8.
void ane_array_file_word(const ane_array_file *array, size_t index, ane_text *out);
