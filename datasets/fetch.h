// The data sets that are known by name, and downloading them.
#pragma once

#include "ane_train/base/error.h"

typedef struct {
    const char *name;
    // These describe the unpacked file, since mirrors differ in how they compress it.
    uint32_t size, crc32;
} ane_data_remote_file;

typedef struct {
    const char *name;
    const char *mirrors[3];         // Each is a folder's URL. The list ends in NULL.
    ane_data_remote_file files[5];  // The list ends in a file with no name.
} ane_data_remote_set;

// Returns NULL if no data set has that name.
const ane_data_remote_set *ane_data_remote_find(const char *name);
// Gives the set's folder in the cache, which may not exist. The caller frees *out.
ane_status ane_data_remote_folder(const ane_data_remote_set *set, char **out);
// Downloads the files that the cache lacks or has damaged.
ane_status ane_data_remote_fetch(const ane_data_remote_set *set, ane_download_fn progress,
                                 void *context);
