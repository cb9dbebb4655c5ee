// Every private method that the bridge sends, and the check of each against this system's.
#pragma once

#include "ane_train/devices/ane/objc.h"

typedef enum {
    ANE_BRIDGE_HAS_ANE,
    ANE_BRIDGE_IS_VIRTUAL,
    ANE_BRIDGE_CORE_COUNT,
    ANE_BRIDGE_ARCHITECTURE,
    ANE_BRIDGE_WRAP_SURFACE,
    ANE_BRIDGE_MAKE_REQUEST,
    ANE_BRIDGE_MEMORY_DESCRIBE,
    ANE_BRIDGE_MEMORY_MAKE,
    ANE_BRIDGE_MEMORY_IDENTIFIER,
    ANE_BRIDGE_MEMORY_PATH,
    ANE_BRIDGE_MEMORY_EXISTS,
    ANE_BRIDGE_MEMORY_COMPILE,
    ANE_BRIDGE_MEMORY_LOAD,
    ANE_BRIDGE_MEMORY_ATTRIBUTES,
    ANE_BRIDGE_MEMORY_EVALUATE,
    ANE_BRIDGE_MEMORY_UNLOAD,
    ANE_BRIDGE_MEMORY_PURGE,
    ANE_BRIDGE_CLIENT_CONNECT,
    ANE_BRIDGE_CLIENT_MAKE,
    ANE_BRIDGE_CLIENT_EXISTS,
    ANE_BRIDGE_CLIENT_COMPILE,
    ANE_BRIDGE_CLIENT_LOAD,
    ANE_BRIDGE_CLIENT_ATTRIBUTES,
    ANE_BRIDGE_CLIENT_EVALUATE,
    ANE_BRIDGE_CLIENT_UNLOAD,
    ANE_BRIDGE_CLIENT_PURGE,
    ANE_BRIDGE_METHOD_COUNT,
} ane_bridge_method_id;

typedef enum {
    ANE_BRIDGE_NEEDED_BY_NONE,  // The bridge works without this method.
    ANE_BRIDGE_NEEDED_BY_BOTH,
    ANE_BRIDGE_NEEDED_BY_MEMORY,
    ANE_BRIDGE_NEEDED_BY_CLIENT,
} ane_bridge_method_need;

typedef struct {
    const char *owner;
    char kind;  // '+' for a class method, '-' for an instance method.
    const char *name;
    const char *types;  // The type encoding on arm64, without its offsets.
    bool types_proven;  // Others have seen this encoding on a Mac, so any other is refused.
    ane_bridge_method_need need;
} ane_bridge_method_spec;

typedef struct {
    const ane_bridge_method_spec *spec;
    ane_objc_id owner;
    ane_objc_sel selector;  // NULL unless the method may be sent.
    char types[48];         // This system's encoding. It is empty if the method is missing.
} ane_bridge_method;

void ane_bridge_methods_find(const ane_objc *objc,
                             ane_bridge_method methods[ANE_BRIDGE_METHOD_COUNT]);
// Checks that every method with this `need` may be sent. If not, the error names the first that may
// not.
ane_status ane_bridge_methods_check(const ane_bridge_method methods[ANE_BRIDGE_METHOD_COUNT],
                                    ane_bridge_method_need need);
