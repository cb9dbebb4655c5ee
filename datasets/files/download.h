// Downloads a file through libcurl.
#pragma once

#include "ane_train/base/text.h"

typedef struct {
    const char *name;  // It is passed to `progress`, which may be NULL.
    ane_download_fn progress;
    void *context;
    size_t limit;  // A download of more bytes than this fails.
    // This bearer token goes to the URL's own scheme, host and port, and to no other that a
    // redirect names. It may be NULL.
    const char *token;
    // If this is set, it is given the bytes as they arrive. `body` and `limit` are then unused.
    ane_status (*write)(void *destination, const void *bytes, size_t size);
    void *destination;

    ane_text body;  // The caller frees it.
    bool cancelled;
    long http_status;  // It is 0 if no server answered.
    ane_status write_status;
} ane_data_download;

// Replaces `download->body` with the bytes at `url`.
ane_status ane_data_download_run(const char *url, ane_data_download *download);
