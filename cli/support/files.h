// Files of the command's own.
#pragma once

#include "cli/support/output.h"

bool cli_exists(const char *path);
bool cli_is_folder(const char *path);
// "FOLDER/NAME". Like the next, it lives until the program ends.
const char *cli_join(const char *folder, const char *name);
// A path that means the same from any working folder.
const char *cli_absolute(const char *path);
// The path as it would be typed in a shell.
const char *cli_quoted(const char *path);

// Makes its parents too.
cli_status cli_make_folder(const char *path);
// Free `out->data` even after a failure.
cli_status cli_read_file(const char *path, size_t limit, cli_text *out);
// Sets errno if it returns false.
bool cli_write_all(int file, const char *data, size_t size);
// Writes beside `path`, flushes and renames, so that a failure keeps the old file.
cli_status cli_replace_file(const char *path, const cli_text *text);
