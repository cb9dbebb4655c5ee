// Reads structs that start with their own size, so that a program built against any release works.
#pragma once

#include "ane_train/base/error.h"

// Copies as much of `defaults` as the caller's struct holds, and sets its size field.
void ane_sized_init(void *to, size_t size, const void *defaults, size_t defaults_size);
// Copies `given`, which may be NULL, over `full`, which holds the defaults. Error messages call the
// struct `type`.
ane_status ane_sized_read(const void *given, void *full, size_t full_size, const char *type);
// Copies the caller's config into a struct of this release's size. The caller still owns its
// strings. Code that reads a field checks that field's range.
ane_status ane_config_read(const ane_config *given, ane_config *out);
