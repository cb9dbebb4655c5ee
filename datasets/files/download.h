// Downloads a file into memory, through libcurl.
#pragma once

#include "ane_train/base/text.h"

typedef struct {
    const char *name;  // It is passed to `progress`, which may be NULL.
    ane_download_fn progress;
    void *context;
    size_t limit;  // A download of more bytes than this fails.

    ane_text body;  // The caller frees it.
    bool cancelled;
} ane_data_download;

// Replaces `download->body` with the bytes at `url`.
ane_status ane_data_download_run(const char *url, ane_data_download *download);
