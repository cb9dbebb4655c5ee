// Resizes and crops a photo as a pretrained model's own preprocessing does.
#pragma once

#include "datasets/images/decode.h"
#include "datasets/schema.h"

// Fills `out` with the bytes [3, height, width] of `shape`. The picture is turned upright, and what
// is transparent in it is blended onto white.
ane_status ane_image_resize_and_crop(const ane_image_bitmap *bitmap,
                                     const ane_photo_preprocessing *how, ane_shape shape,
                                     uint8_t *out);
