// Looking through folders.
#pragma once

#include "ane_train/base/file.h"
#include "datasets/names.h"

// Both lists are sorted. Hidden entries, and what archivers and Windows leave about, are left out.
typedef struct {
    ane_names files, folders;
} ane_data_listing;

// *out is empty on failure.
ane_status ane_data_list_folder(const char *path, ane_data_listing *out);
void ane_data_listing_free(ane_data_listing *listing);
// Whether the name ends in one of `endings`, such as ".csv", in any case and before any ".gz".
bool ane_data_has_ending(const char *path, const char *const *endings);
