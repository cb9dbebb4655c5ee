// Taking in a struct that starts with its size, from a program built against any release.
#pragma once

#include "ane_train/base/error.h"

// For *_init(): copies as much of `defaults` as the caller's struct holds, and sets its size.
void ane_sized_init(void *to, size_t size, const void *defaults, size_t defaults_size);
// Copies `given`, which may be NULL, over `full`, which holds the defaults. `type` is for errors.
ane_status ane_sized_read(const void *given, void *full, size_t full_size, const char *type);
// The caller's config at this release's size. Strings stay borrowed. Each user checks the ranges
// of the fields that it reads.
ane_status ane_config_read(const ane_config *given, ane_config *out);
