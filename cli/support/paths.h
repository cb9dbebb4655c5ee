// Paths as kept strings (see text.h). Reading and writing files is in ane_train/base/file.h.
#pragma once

#include "ane_train/base/file.h"
#include "cli/support/text.h"

// Gives "FOLDER/NAME".
const char *cli_join(const char *folder, const char *name);
// Gives the path as it would be typed in a shell.
const char *cli_quoted(const char *path);
