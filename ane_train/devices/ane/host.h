// The machine under the bridge: what it is, and where its frameworks are. The tests link their own
// ane_host_find in place of host.c, so the library itself has no way to name another framework.
#pragma once

#include <limits.h>

#include "ane_train/base/error.h"

typedef enum {
    ANE_LIBRARY_OBJC,
    ANE_LIBRARY_CORE_FOUNDATION,
    ANE_LIBRARY_FOUNDATION,
    ANE_LIBRARY_IO_SURFACE,
    ANE_LIBRARY_NEURAL_ENGINE,
    ANE_LIBRARY_COUNT,
} ane_library;

typedef struct {
    const char *backend;
    char machine[160];  // Such as "Apple M4, macOS 15.5 (24F74)".
    const char *libraries[ANE_LIBRARY_COUNT];
    char programs[PATH_MAX];  // The parent of the client route's folders. It may not exist yet.
    void (*pause)(double seconds);
} ane_host;

// Touches no framework. ANE_E_UNAVAILABLE says why this machine can have no Neural Engine.
ane_status ane_host_find(const char *quirks, ane_host *out);
