// libdeflate, opened at run time. It gives the same bytes as zlib in a third of the time.
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool ane_libdeflate_present(void);
// True if `packed` is one sound gzip member that unpacks to exactly `size` bytes.
bool ane_libdeflate_gunzip(const void *packed, size_t packed_size, void *out, size_t size);
