// Turns a decoded image into a sample.
#pragma once

#include "datasets/images/decode.h"
#include "datasets/schema.h"

// Each bit stands for one change that was made to a picture.
enum {
    ANE_IMAGE_TURNED = 1 << 0,
    ANE_IMAGE_BLENDED = 1 << 1,
    ANE_IMAGE_RANGE_STRETCHED = 1 << 2,
    ANE_IMAGE_MADE_GREY = 1 << 3,
    ANE_IMAGE_LIGHT_EVENED = 1 << 4,
    ANE_IMAGE_INVERTED = 1 << 5,
    ANE_IMAGE_SPECKS_REMOVED = 1 << 6,
    ANE_IMAGE_THICKENED = 1 << 7,
    ANE_IMAGE_CENTRED = 1 << 8,
    ANE_IMAGE_SCALED = 1 << 9,
    ANE_IMAGE_NO_FIGURE = 1 << 10,
    ANE_IMAGE_CHANGE_COUNT = 11,
};

// Fills `out` with the bytes of an image of `shape`, and sets bits in *changes. If `statistics` is
// not NULL, a picture that does not match them is redrawn so that it does.
ane_status ane_image_render(const ane_image_bitmap *bitmap, ane_shape shape,
                            const ane_image_statistics *statistics, uint8_t *out,
                            unsigned *changes);
