// From a decoded image to a sample.
#pragma once

#include "datasets/images/decode.h"
#include "datasets/schema.h"

// What was done to a picture, as bits.
enum {
    ANE_DID_TURN = 1 << 0,
    ANE_DID_BLEND = 1 << 1,
    ANE_DID_STRETCH_RANGE = 1 << 2,
    ANE_DID_GREY = 1 << 3,
    ANE_DID_LEVEL = 1 << 4,
    ANE_DID_INVERT = 1 << 5,
    ANE_DID_CLEAN = 1 << 6,
    ANE_DID_THICKEN = 1 << 7,
    ANE_DID_CENTRE = 1 << 8,
    ANE_DID_SCALE = 1 << 9,
    ANE_DID_FIND_NOTHING = 1 << 10,
    ANE_DEEDS = 11,
};

// Fills `out` with the bytes of an image of `shape`, and adds to *deeds. With a `look`, a picture
// that does not have it already is made to.
ane_status ane_picture_render(const ane_bitmap *bitmap, ane_shape shape, const ane_look *look,
                              uint8_t *out, unsigned *deeds);
