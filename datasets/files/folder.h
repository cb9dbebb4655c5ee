// Lists the files and subfolders of a data set's folder.
#pragma once

#include "ane_train/base/file.h"
#include "datasets/names.h"

// Both lists are sorted. They omit hidden entries, and clutter such as __MACOSX and Thumbs.db.
typedef struct {
    ane_names files, folders;
} ane_data_listing;

// *out is empty on failure.
ane_status ane_data_list_folder(const char *path, ane_data_listing *out);
void ane_data_listing_free(ane_data_listing *listing);
// Returns whether the path ends in one of `endings`, such as ".csv", in any case and before any
// ".gz".
bool ane_data_has_ending(const char *path, const char *const *endings);
