// Apple's weight blob: a 64-byte header, then for each tensor a 64-byte record and its data, each
// starting on a multiple of 64. MIL's BLOBFILE names a tensor by the position of its record.
#pragma once

#include "ane_train/base/memory.h"

typedef struct {
    const char *path;  // The path as the text spells it, without "@model_path/".
    const void *data;
    size_t size;
} ane_mil_weight_file;

// These are the element types that we use, by the codes that the file stores. A file may hold other
// codes, from 1 to ANE_MIL_BLOB_LAST_TYPE.
typedef enum {
    ANE_MIL_BLOB_FP16 = 1,
    ANE_MIL_BLOB_FP32 = 2,
    ANE_MIL_BLOB_UINT8 = 3,
    ANE_MIL_BLOB_INT8 = 4,
    ANE_MIL_BLOB_INT32 = 14,
    ANE_MIL_BLOB_LAST_TYPE = 17,
} ane_mil_blob_type;

// Writing. Add every tensor once, then fill them as often as needed through ane_mil_blob_data().

// Start from {0}. After any ane_mil_blob_add(), `data` and `size` are a whole, valid file.
typedef struct {
    uint8_t *data;
    size_t size, capacity;
} ane_mil_blob;

// Appends a tensor of `bytes` zero bytes. *record is the `offset` for its BLOBFILE. A failure
// leaves the blob as it was.
ane_status ane_mil_blob_add(ane_mil_blob *blob, ane_mil_blob_type type, size_t bytes,
                            size_t *record);
// Gives the tensor's data, which is dense and row-major. The pointer is valid until another tensor
// is added.
void *ane_mil_blob_data(const ane_mil_blob *blob, size_t record);
void ane_mil_blob_free(ane_mil_blob *blob);
// Gives the offset that ane_mil_blob_add() will give the tensor after one of `bytes` bytes at
// `record`.
size_t ane_mil_blob_next_record(size_t record, size_t bytes);

// Reading. The file is untrusted, and a damaged one is ANE_E_FORMAT.

typedef struct {
    ane_mil_blob_type type;
    const uint8_t *data;  // This points into the file. Some writers leave it unaligned.
    size_t bytes;
    uint64_t next;  // The offset at which the next record would be.
} ane_mil_blob_tensor;

enum { ANE_MIL_BLOB_FIRST_RECORD = 64 };

// Gives the number of tensors that the header claims. Some writers get it wrong, and Apple's reader
// does not check it.
ane_status ane_mil_blob_count(const void *file, size_t size, size_t *out);
ane_status ane_mil_blob_read(const void *file, size_t size, uint64_t record,
                             ane_mil_blob_tensor *out);
