// Checks an image file's kind and outer structure before stb_image sees it. That library fills in
// what is missing from a short file, and its release 2.27 overruns its tables on some damaged ones.
#pragma once

#include "ane_train/base/memory.h"

typedef enum {
    ANE_IMAGE_NONE,
    ANE_IMAGE_JPEG,
    ANE_IMAGE_PNG,
    ANE_IMAGE_GIF,
    ANE_IMAGE_BMP,
    ANE_IMAGE_PNM,
} ane_image_kind;

typedef struct {
    ane_image_kind kind;
    bool damaged, cut_short;
    int white;  // The value of white is 0 unless the header gives it.
} ane_image_header_check;

// Tells the kind from a file's first few bytes.
ane_image_kind ane_image_kind_of(const uint8_t *start, size_t size);
ane_image_header_check ane_image_check_header(ane_bytes file);
