// Opening an optional library at run time.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    void *function;  // The address of a pointer to a function.
} ane_import;

// Fills the pointers from the first of `paths`, which ends in NULL, that has them all. That
// library stays open.
bool ane_import_functions(const char *const *paths, const ane_import *imports, size_t count);
