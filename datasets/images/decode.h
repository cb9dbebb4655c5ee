// Decodes image files through stb_image.
#pragma once

#include "ane_train/base/memory.h"

typedef struct {
    int width, height;  // The size is as stored, before any rotation.
    int channels;       // The counts 1 to 4 are grey, grey and alpha, RGB and RGBA.
    bool sixteen_bits;
    int orientation;  // This is the value of the EXIF tag, from 1 to 8.
    void *pixels;     // They are [height, width, channels]. The caller frees them.
    float white;      // A pixel of this value is white.
} ane_image_bitmap;

// Reads the header, and checks it against the limits. Errors start with `name`.
ane_status ane_image_bitmap_probe(const char *name, ane_bytes file, ane_image_bitmap *out);
ane_status ane_image_bitmap_decode(const char *name, ane_bytes file, ane_image_bitmap *out);

// Orientations from 5 on swap rows and columns.
static inline bool ane_image_bitmap_on_its_side(const ane_image_bitmap *bitmap) {
    return bitmap->orientation >= 5;
}

// Returns the position among the stored pixels of the pixel (x, y) of the upright picture.
static inline ptrdiff_t ane_image_bitmap_pixel(const ane_image_bitmap *bitmap, int x, int y) {
    int turn = bitmap->orientation;
    bool swap = ane_image_bitmap_on_its_side(bitmap);
    ptrdiff_t column = swap ? y : x, row = swap ? x : y;
    if (turn == 2 || turn == 3 || turn == 7 || turn == 8) column = bitmap->width - 1 - column;
    if (turn == 3 || turn == 4 || turn == 6 || turn == 7) row = bitmap->height - 1 - row;
    return row * bitmap->width + column;
}

// Returns one of the [height, width, channels] values.
static inline float ane_image_bitmap_value(const ane_image_bitmap *bitmap, size_t index) {
    return bitmap->sixteen_bits ? ((const uint16_t *)bitmap->pixels)[index]
                                : ((const uint8_t *)bitmap->pixels)[index];
}
