// Every private method that the bridge sends, and the check of each against this system's.
#pragma once

#include "ane_train/devices/ane/objc.h"

typedef enum {
    ANE_HAS_ANE,
    ANE_IS_VIRTUAL,
    ANE_CORE_COUNT,
    ANE_ARCHITECTURE,
    ANE_WRAP_SURFACE,
    ANE_MAKE_REQUEST,
    ANE_MEMORY_DESCRIBE,
    ANE_MEMORY_MAKE,
    ANE_MEMORY_IDENTIFIER,
    ANE_MEMORY_PATH,
    ANE_MEMORY_EXISTS,
    ANE_MEMORY_COMPILE,
    ANE_MEMORY_LOAD,
    ANE_MEMORY_ATTRIBUTES,
    ANE_MEMORY_EVALUATE,
    ANE_MEMORY_UNLOAD,
    ANE_MEMORY_PURGE,
    ANE_CLIENT_CONNECT,
    ANE_CLIENT_MAKE,
    ANE_CLIENT_EXISTS,
    ANE_CLIENT_COMPILE,
    ANE_CLIENT_LOAD,
    ANE_CLIENT_ATTRIBUTES,
    ANE_CLIENT_EVALUATE,
    ANE_CLIENT_UNLOAD,
    ANE_CLIENT_PURGE,
    ANE_METHOD_COUNT,
} ane_method_id;

typedef enum {
    ANE_NEEDED_BY_NONE,  // The bridge does without it.
    ANE_NEEDED_BY_BOTH,
    ANE_NEEDED_BY_MEMORY,
    ANE_NEEDED_BY_CLIENT,
} ane_method_need;

typedef struct {
    const char *owner;
    char kind;  // '+' for a class method, '-' for an instance method.
    const char *name;
    const char *types;  // The encoding on arm64, less its offsets.
    bool types_proven;  // Seen on a Mac, and not just in a class dump: so another is refused.
    ane_method_need need;
} ane_method_spec;

typedef struct {
    const ane_method_spec *spec;
    ane_id owner;
    ane_sel selector;  // NULL unless the method may be sent.
    char types[48];    // As found. Empty if the method is missing.
} ane_method;

void ane_methods_find(const ane_objc *objc, ane_method methods[ANE_METHOD_COUNT]);
// ANE_E_DEVICE names the first method of that need which may not be sent.
ane_status ane_methods_check(const ane_method methods[ANE_METHOD_COUNT], ane_method_need need);
