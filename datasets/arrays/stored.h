// An array as an IDX or NumPy file holds it.
#pragma once

#include "datasets/files/stream.h"

enum { ANE_STORED_MOST_RANK = 7, ANE_STORED_HEADER_BYTES = 4096 };

typedef struct {
    const char *name;    // Borrowed from the input.
    const char *format;  // "idx" or "npy".
    char kind;           // As NumPy has it: 'u', 'i', 'f' or 'b'.
    size_t item_size;
    bool big_endian, column_major;
    int rank;
    uint64_t dims[ANE_STORED_MOST_RANK];
    size_t header_size;

    size_t count;
    ane_bytes items;  // Row-major once loaded.
} ane_array_file;

bool ane_is_idx(const uint8_t *start, size_t size);
bool ane_is_npy(const uint8_t *start, size_t size);
// These fill in all up to `header_size`, from a file's first ANE_STORED_HEADER_BYTES.
ane_status ane_idx_parse_header(const uint8_t *start, size_t size, ane_array_file *array);
ane_status ane_npy_parse_header(const uint8_t *start, size_t size, ane_array_file *array);

// Reads and checks the header of either format. Allocates nothing.
ane_status ane_stored_open(ane_stream *input, ane_array_file *out);
// Reads `items`, which the caller frees.
ane_status ane_stored_load(ane_stream *input, ane_array_file *array);
double ane_stored_value(const ane_array_file *array, size_t index);
