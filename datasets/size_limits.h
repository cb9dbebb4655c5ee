// These are the limits on what is read. docs/data.md lists them for users.
#pragma once

#include "ane_train/base/memory.h"

#define ANE_DATA_MAX_FILE_BYTES ((uint64_t)64 << 30)  // A file may unpack to this size.

enum {
    ANE_DATA_MAX_SAMPLES = INT32_MAX,
    ANE_DATA_MAX_SAMPLE_VALUES = 1 << 24,
    ANE_DATA_MAX_SAMPLE_RANK = 3,
    ANE_DATA_MAX_OUTPUTS = 1 << 18,
    ANE_DATA_MAX_COLUMNS = 1 << 20,
    ANE_DATA_MAX_CATEGORIES = 1000,  // One column may have this many different words.
    ANE_DATA_MAX_ROW_BYTES = 32 << 20,
    ANE_DATA_MAX_TEXT_BYTES = 1 << 30,
    ANE_DATA_MAX_TOKENIZER_BYTES = 15 << 20,  // It must fit in the header of a model file.
    ANE_DATA_MAX_SCHEMA_BYTES = 96 << 20,
    // This holds for the file and for its decoded pixels.
    ANE_DATA_MAX_IMAGE_BYTES = 512 << 20,
    ANE_DATA_MAX_IMAGE_PIXELS = 110 * 1000 * 1000,
    ANE_DATA_MAX_IMAGE_SIDE = 1 << 15,
    // A loader that shuffles photos keeps this much of them decoded.
    ANE_DATA_KEPT_PHOTO_BYTES = 256 << 20,
    // Beyond its first ANE_DATA_FREE_GZIP_BYTES, gzip may unpack to this many times its size.
    ANE_DATA_MAX_GZIP_RATIO = 200,
    ANE_DATA_FREE_GZIP_BYTES = 64 << 20,
};

// Returns the most bytes that a gzip file or a zip archive of `packed` bytes may unpack to.
static inline uint64_t ane_data_unpacked_limit(uint64_t packed) {
    return ANE_MIN(ANE_MAX(packed * ANE_DATA_MAX_GZIP_RATIO, ANE_DATA_FREE_GZIP_BYTES),
                   ANE_DATA_MAX_FILE_BYTES);
}
