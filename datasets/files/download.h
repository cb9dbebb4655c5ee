// Downloading through libcurl, which is opened at run time so that nothing else depends on it.
#pragma once

#include "ane_train/base/text.h"

typedef struct {
    const char *name;  // For `progress`, which may be NULL.
    ane_download_fn progress;
    void *context;
    size_t limit;

    ane_text body;  // The caller frees it.
    bool cancelled;
} ane_download;

// Replaces `body`. Gives ANE_E_UNAVAILABLE without libcurl.
ane_status ane_download_run(const char *url, ane_download *download);
