// Whole files and folders. Errors name the path.
#pragma once

#include "ane_train/base/memory.h"

// Refuses a file over `limit` bytes. A NUL follows the data, uncounted. The caller frees *out.
ane_status ane_file_read(const char *path, size_t limit, ane_bytes *out);
// Writes beside `path`, flushes to the disk and renames: a failure leaves the old file whole.
ane_status ane_file_replace(const char *path, const void *data, size_t size);
// Creates the folder and any missing parents.
ane_status ane_folder_create(const char *path);
// Names, without creating it, `name` in the user's cache folder: $ANE_TRAIN_CACHE, else ane-train
// under ~/Library/Caches on a Mac and $XDG_CACHE_HOME or ~/.cache elsewhere. The caller frees *out.
ane_status ane_cache_path(const char *name, char **out);
