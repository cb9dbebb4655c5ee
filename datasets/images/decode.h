// Image files, through stb_image.
#pragma once

#include "ane_train/base/memory.h"

typedef struct {
    int width, height;  // As stored, before any turning.
    int channels;       // Grey, grey and alpha, RGB or RGBA.
    bool sixteen_bits;  // 16 bits for each value.
    int orientation;    // EXIF's.
    void *pixels;       // Channels last. The caller frees them.
    float white;        // The value that stands for it.
} ane_image_bitmap;

// Reads the header, and checks it against the limits. `name` is for errors.
ane_status ane_image_bitmap_probe(const char *name, ane_bytes file, ane_image_bitmap *out);
ane_status ane_image_bitmap_decode(const char *name, ane_bytes file, ane_image_bitmap *out);

// Orientations from 5 on swap rows and columns.
static inline bool ane_image_bitmap_on_its_side(const ane_image_bitmap *bitmap) {
    return bitmap->orientation >= 5;
}
