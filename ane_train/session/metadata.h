// This library's entries in a safetensors file's metadata. Numbers are stored as text that reads
// back exactly, since a JSON number cannot hold 64 bits.
#pragma once

#include "ane_train/base/safetensors.h"

// Starts the metadata keys, and the names of the tensors that are not weights.
#define ANE_STORED_PREFIX "ane_train."

// Of model files and checkpoints (docs/formats.md).
enum { ANE_FORMAT_VERSION = 1 };

// A number, by one of the three pointers.
typedef struct {
    const char *key;
    int64_t *count;  // Not negative.
    uint64_t *bits;
    double *real;
} ane_metadata_field;

void ane_metadata_write_version(ane_tensor_writer *writer);
void ane_metadata_write_text(ane_tensor_writer *writer, const char *key, const char *text);
void ane_metadata_write(ane_tensor_writer *writer, const ane_metadata_field *fields, size_t count);

// Opens a file that this library wrote, in a version that it knows.
ane_status ane_metadata_open(const char *path, ane_tensor_file *out);
// NULL if it is absent.
const char *ane_metadata_text(const ane_tensor_file *file, const char *key);
ane_status ane_metadata_read(const ane_tensor_file *file, const ane_metadata_field *fields,
                             size_t count);
