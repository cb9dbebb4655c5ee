// Measures what a set of images has in common.
#pragma once

#include "datasets/images/channel.h"
#include "datasets/schema.h"

// A figure is the foreground of one image.
typedef struct {
    int left, top, width, height;  // The bounding box is empty if there is no foreground.
    double x, y;                   // This is the centre of mass. The first pixel spans 0 to 1.
    double stroke;                 // This is the mean width of the lines, in pixels.
} ane_image_figure;

// The channel's values run from 0 for the background to 1 for the foreground.
ane_image_figure ane_image_measure_figure(ane_image_channel channel);
// Returns whether a grey picture could be one of the measured images. With `strict`, its strokes
// must be about as wide and as strong as theirs too.
bool ane_image_matches(const ane_image_statistics *statistics, ane_image_channel picture,
                       bool strict);
// Measures evenly spaced samples of `data`, which must be images in memory.
ane_status ane_image_measure(const ane_data *data, ane_image_statistics *out);
