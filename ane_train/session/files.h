// Writes and opens safetensors files of weights. Ours carry a checksum of their tensors.
#pragma once

#include "ane_train/graph/store.h"
#include "ane_train/session/metadata.h"

// A writer starts as {0}.
typedef struct {
    ane_tensor_writer file;
    uint64_t checksum;  // This covers the tensors that were added so far.
    bool with_base;     // Parameters that are `in_base` are written too.
} ane_session_writer;

// Adds the tensor PREFIXNAME. This and the next three fail if any value is not finite.
ane_status ane_session_add_tensor(const char *prefix, const char *name, ane_shape shape,
                                  const float *given, ane_session_writer *writer);
// Adds one array of a parameter.
ane_status ane_session_add_array(const ane_store_entry *parameter, ane_store_array array,
                                 const char *prefix, ane_session_writer *writer);
// Adds one array of every parameter that is not left out as `in_base`.
ane_status ane_session_add_arrays(const ane_session *session, ane_store_array array,
                                  const char *prefix, ane_session_writer *writer);
// Does the same for values that ane_session_get_arrays() gave earlier.
ane_status ane_session_add_values(const ane_session *session, const float *values,
                                  const char *prefix, ane_session_writer *writer);
// If `status` is ANE_OK, adds the checksum and replaces `path` in one step. It frees the writer in
// any case, and returns the first failure.
ane_status ane_session_finish_file(ane_session_writer *writer, ane_status status, const char *path);

// Opens anyone's file, and checks the checksum if the file has one.
ane_status ane_session_open_file(const char *path, ane_tensor_file *out);
// Does the same for a model file or a checkpoint, which must be in a format version that we know.
ane_status ane_session_open_own_file(const char *path, ane_tensor_file *out);
// Reads the tensor PREFIXNAME of one parameter, which must have its shape and be finite.
ane_status ane_session_read_array(const ane_tensor_info *parameter, const ane_tensor_file *file,
                                  const char *prefix, float *values);
// Reads the tensors PREFIXNAME of all parameters, as ane_session_set_arrays() takes them.
ane_status ane_session_read_arrays(const ane_session *session, const ane_tensor_file *file,
                                   const char *prefix, float *values);
// Reads one tensor, and fails if any of its values is not finite.
ane_status ane_session_read_finite(const ane_tensor_file *file, const ane_file_tensor *tensor,
                                   float *values);
