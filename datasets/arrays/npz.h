// Unpacks the arrays of a NumPy .npz archive, through libzip.
#pragma once

#include "datasets/files/folder.h"
#include "datasets/files/stream.h"

typedef struct {
    const char *path;
    struct zip *zip;
    uint64_t packed_size;
    ane_bytes bytes;           // These hold an archive that is not a plain file.
    ane_data_listing listing;  // Its files are the archive's members.
} ane_array_archive;

// Call ane_array_archive_free() afterwards, even after a failure.
ane_status ane_array_archive_open(ane_data_stream *input, ane_array_archive *out);
// Unpacks one member into memory.
ane_status ane_array_archive_read(const ane_array_archive *archive, const char *member,
                                  ane_data_stream **out);
void ane_array_archive_free(ane_array_archive *archive);
