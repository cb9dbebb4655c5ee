// Shows the progress of downloads.
#pragma once

#include "cli/cli.h"

typedef struct {
    const char *file;  // This is the latest file, or NULL if none has been downloaded.
    double drawn_at;
    cJSON *downloaded;  // Each file's name is appended to this array.
} cli_download_display;

// This is an ane_download_fn, whose context is a cli_download_display.
bool cli_show_download(void *context, const char *file, uint64_t done, uint64_t total);
