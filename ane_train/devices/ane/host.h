// Describes the machine that the bridge runs on, and where its frameworks are. The tests link their
// own ane_bridge_host_find in place of host.c, so the library itself has no way to name another
// framework.
#pragma once

#include <limits.h>

#include "ane_train/base/error.h"

typedef enum {
    ANE_BRIDGE_LIBRARY_OBJC,
    ANE_BRIDGE_LIBRARY_CORE_FOUNDATION,
    ANE_BRIDGE_LIBRARY_FOUNDATION,
    ANE_BRIDGE_LIBRARY_IO_SURFACE,
    ANE_BRIDGE_LIBRARY_NEURAL_ENGINE,
    ANE_BRIDGE_LIBRARY_COUNT,
} ane_bridge_library;

typedef struct {
    const char *backend;
    char machine[160];  // Such as "Apple M4, macOS 15.5 (24F74)".
    const char *libraries[ANE_BRIDGE_LIBRARY_COUNT];
    char programs[PATH_MAX];  // The parent of the client route's folders. It may not exist yet.
    void (*pause)(double seconds);
} ane_bridge_host;

// Touches no framework. ANE_E_UNAVAILABLE says why this machine can have no Neural Engine.
ane_status ane_bridge_host_find(const char *quirks, ane_bridge_host *out);
