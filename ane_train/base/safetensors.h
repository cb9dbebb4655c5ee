// The safetensors format: a length, a JSON header, then the tensors' bytes.
#pragma once

#include "ane_train/base/memory.h"
#include "ane_train/base/text.h"

struct cJSON;

typedef struct {
    const char *name, *dtype;
    ane_shape shape;
    size_t count;
    const uint8_t *data;  // At any alignment.
} ane_file_tensor;

typedef struct {
    char *path;
    ane_bytes bytes;
    struct cJSON *header;
    ane_file_tensor *tensors;  // Sorted by name.
    size_t count;
} ane_tensor_file;

// Both check every shape and offset. A failure leaves nothing to close.
ane_status ane_tensor_file_open(const char *path, ane_tensor_file *out);
// Takes over `bytes`, whatever the status. `path` is for errors.
ane_status ane_tensor_file_parse(const char *path, ane_bytes bytes, ane_tensor_file *out);
void ane_tensor_file_close(ane_tensor_file *file);

// Both give NULL for what is absent.
const char *ane_tensor_file_metadata(const ane_tensor_file *file, const char *key);
const ane_file_tensor *ane_tensor_file_find(const ane_tensor_file *file, const char *name);
// Converts from F16, BF16, F32, F64 or I32.
ane_status ane_tensor_file_read(const ane_tensor_file *file, const ane_file_tensor *tensor,
                                float *values);

// Starts as {0}. A failed allocation sticks, and is reported by ane_tensor_writer_save().
typedef struct {
    ane_text metadata, entries;
    float *values;
    size_t count, capacity;
    bool failed;
} ane_tensor_writer;

void ane_tensor_writer_note(ane_tensor_writer *writer, const char *key, const char *value);
// Adds the F32 tensor PREFIXNAME. Gives the place for its values, valid until the next, or NULL.
float *ane_tensor_writer_add(ane_tensor_writer *writer, const char *prefix, const char *name,
                             ane_shape shape);
// Replaces `path` in one step.
ane_status ane_tensor_writer_save(const ane_tensor_writer *writer, const char *path);
void ane_tensor_writer_free(ane_tensor_writer *writer);
