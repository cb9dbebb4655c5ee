// Resamples and filters one channel of a picture, held as floats.
#pragma once

#include "ane_train/base/memory.h"

typedef struct {
    float *values;
    int width, height;
} ane_image_channel;

// Allocates a channel of zeros. The caller frees `values`.
ane_status ane_image_channel_create(int width, int height, ane_image_channel *out);

static inline int ane_image_channel_area(ane_image_channel channel) {
    return channel.width * channel.height;
}

// A row source gives a picture's rows on demand, so that a large one is never held as floats.
typedef struct {
    int width, height;
    void (*read_row)(const void *context, int y, float *row);
    const void *context;
} ane_image_row_source;

// A crop is a part of a picture, measured in the picture's pixels.
typedef struct {
    double left, top, width, height;
} ane_image_crop;

// The result points at `channel`, which must outlive it.
ane_image_row_source ane_image_channel_rows(const ane_image_channel *channel);
// Fills `to` from the window, by averaging where it shrinks and by linear interpolation where it
// grows. What is outside the picture counts as 0. A NULL window is all of the picture.
ane_status ane_image_resample(ane_image_row_source from, const ane_image_crop *window,
                              ane_image_channel to);
// Gives each value the largest, or the smallest, in the square within `radius` of it.
ane_status ane_image_channel_spread(ane_image_channel channel, int radius, bool largest);
// Gives each value the largest in a shape close to a disc.
ane_status ane_image_channel_thicken(ane_image_channel channel, int radius);
void ane_image_channel_invert(ane_image_channel channel);
void ane_image_channel_to_bytes(ane_image_channel channel, uint8_t *out);
