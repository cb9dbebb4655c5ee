// Reads and writes our entries in a safetensors file's metadata. Numbers are stored as text that
// reads back exactly, since a JSON number cannot hold 64 bits.
#pragma once

#include "ane_train/base/safetensors.h"

// This starts our metadata keys, and the names of the tensors that are not weights.
#define ANE_STORED_PREFIX "ane_train."

// This is the version of model files and checkpoints (docs/formats.md).
enum { ANE_FORMAT_VERSION = 1 };

// A field is a number in the metadata. Exactly one of its three pointers is set.
typedef struct {
    const char *key;
    int64_t *count;  // A count is never negative.
    uint64_t *bits;
    double *real;
} ane_metadata_field;

void ane_metadata_write_version(ane_tensor_writer *writer);
void ane_metadata_write_text(ane_tensor_writer *writer, const char *key, const char *text);
void ane_metadata_write(ane_tensor_writer *writer, const ane_metadata_field *fields, size_t count);

// Fails unless this library wrote the file, in a version that it knows.
ane_status ane_metadata_check_version(const ane_tensor_file *file);
// Gives NULL if the key is absent.
const char *ane_metadata_text(const ane_tensor_file *file, const char *key);
ane_status ane_metadata_read(const ane_tensor_file *file, const ane_metadata_field *fields,
                             size_t count);
