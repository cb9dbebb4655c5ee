// Files, folders and paths. Every error names the path.
#pragma once

#include "ane_train/base/memory.h"
#include "ane_train/base/text.h"

// Reads a whole file, and refuses one of more than `limit` bytes. A NUL follows the data, and is
// not counted in its size. The caller frees *out, which is empty after a failure.
ane_status ane_file_read(const char *path, size_t limit, ane_bytes *out);
// Does the same for a file that a person saved as UTF-8, UTF-16 or Windows-1252. The result is
// UTF-8 with no byte-order mark.
ane_status ane_file_read_text(const char *path, size_t limit, ane_text *out);
// Writes a new file beside `path`, flushes it to the disk and renames it, so that a failure leaves
// the old file whole.
ane_status ane_file_replace(const char *path, const void *data, size_t size);
// Does the same with `header` and then `data`, which saves joining them in memory.
ane_status ane_file_replace_with_header(const char *path, const void *header, size_t header_size,
                                        const void *data, size_t size);
// Does the same as ane_file_replace() for the file FOLDER/NAME.
ane_status ane_file_replace_in(const char *folder, const char *name, const void *data, size_t size);
// Writes all the bytes to a file descriptor. It records no error: after false, errno has the cause.
bool ane_file_write_all(int file, const void *bytes, size_t size);

// Creates the folder and any missing parents.
ane_status ane_folder_create(const char *path);
// Removes a folder with all that it holds, as far as it can, and follows no link.
void ane_folder_remove(const char *path);
// Renames the folder `staged` to `path`. A folder that was at `path` is removed afterwards, and is
// left as it was after a failure.
ane_status ane_folder_replace(const char *staged, const char *path);
// Calls `visit` for each entry but "." and "..", in no set order, and stops at its first failure. A
// link to a folder counts as a folder.
typedef ane_status (*ane_folder_visitor)(void *context, const char *name, bool is_folder);
ane_status ane_folder_visit(const char *path, ane_folder_visitor visit, void *context);

// These three follow links.
bool ane_path_exists(const char *path);
bool ane_is_folder(const char *path);
bool ane_is_file(const char *path);
// Returns whether both paths lead to one file or folder.
bool ane_is_same_file(const char *a, const char *b);

// Returns "FOLDER/NAME", which the caller frees, or NULL if there is no memory.
char *ane_path_join(const char *folder, const char *name);
// Returns the part of `path` after its last slash.
const char *ane_path_name(const char *path);
// Returns a path that means the same from any working folder, or a copy of `path` if its folder
// does not exist. The last name is kept even if it is a link, because its ending may tell the
// file's format. The caller frees the result, which is NULL if there is no memory.
char *ane_path_absolute(const char *path);
// Gives the path of `name` in the user's cache folder, without creating it. The folder is
// $ANE_TRAIN_CACHE, or else ane-train under ~/Library/Caches on a Mac and under $XDG_CACHE_HOME or
// ~/.cache elsewhere. The caller frees *out.
ane_status ane_cache_path(const char *name, char **out);
