// Looking through folders.
#pragma once

#include "datasets/names.h"

// Both lists are sorted. Hidden entries, and what archivers and Windows leave about, are left out.
typedef struct {
    ane_names files, folders;
} ane_listing;

// *out is empty on failure.
ane_status ane_folder_list(const char *path, ane_listing *out);
void ane_listing_free(ane_listing *listing);
bool ane_is_folder(const char *path);
bool ane_is_file(const char *path);

// The caller frees the result, which is NULL if there is no memory.
char *ane_path_join(const char *folder, const char *name);
// What follows the last slash.
const char *ane_path_name(const char *path);
// Whether the name ends in one of `endings`, such as ".csv", in any case and before any ".gz".
bool ane_path_has_ending(const char *path, const char *const *endings);
