// The safetensors format: a length, a JSON header, then the tensors' bytes.
#pragma once

#include <stdio.h>

#include "ane_train/base/memory.h"
#include "ane_train/base/text.h"

struct cJSON;

typedef struct {
    const char *name, *dtype;
    ane_shape shape;
    size_t count;
    size_t offset;        // The tensor starts this many bytes into the file.
    const uint8_t *data;  // This may be unaligned. It is NULL if only the header is in memory.
} ane_file_tensor;

typedef struct {
    char *path;
    ane_bytes bytes;
    FILE *stream;  // This is set if `bytes` holds only the header.
    struct cJSON *header;
    ane_file_tensor *tensors;  // These are sorted by name.
    size_t count;
} ane_tensor_file;

// All three check every shape and offset. A failure leaves nothing to close.
ane_status ane_tensor_file_open(const char *path, ane_tensor_file *out);
// This leaves the tensors on the disk until they are read, so that a large file needs no memory.
ane_status ane_tensor_file_open_header(const char *path, ane_tensor_file *out);
// This takes ownership of `bytes`, even if it fails. `path` is used only in error messages.
ane_status ane_tensor_file_parse(const char *path, ane_bytes bytes, ane_tensor_file *out);
void ane_tensor_file_close(ane_tensor_file *file);

// Both give NULL for what is absent.
const char *ane_tensor_file_metadata(const ane_tensor_file *file, const char *key);
const ane_file_tensor *ane_tensor_file_find(const ane_tensor_file *file, const char *name);
// Reads a tensor as floats. It may be stored as F16, BF16, F32, F64 or I32.
ane_status ane_tensor_file_read(const ane_tensor_file *file, const ane_file_tensor *tensor,
                                float *values);

// Start from {0}. A failed allocation is remembered, and ane_tensor_writer_save() reports it.
typedef struct {
    ane_text metadata, entries;
    float *values;
    size_t count, capacity;
    bool failed;
} ane_tensor_writer;

void ane_tensor_writer_note(ane_tensor_writer *writer, const char *key, const char *value);
// Adds an F32 tensor whose name is `prefix` followed by `name`. Gives the memory for its values,
// which is valid until the next tensor is added, or NULL if memory ran out.
float *ane_tensor_writer_add(ane_tensor_writer *writer, const char *prefix, const char *name,
                             ane_shape shape);
// Replaces `path` in one step.
ane_status ane_tensor_writer_save(const ane_tensor_writer *writer, const char *path);
void ane_tensor_writer_free(ane_tensor_writer *writer);
