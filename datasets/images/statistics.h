// Measuring what a set of images has in common.
#pragma once

#include "datasets/images/channel.h"
#include "datasets/schema.h"

// Where the foreground is.
typedef struct {
    int left, top, width, height;  // The bounding box. Empty if there is no foreground.
    double x, y;                   // The centre of mass, where the first pixel spans 0 to 1.
    double stroke;                 // The mean width of its lines, in pixels.
} ane_image_figure;

// The channel holds foreground, from 0 for the bare background to 1.
ane_image_figure ane_image_measure_figure(ane_image_channel channel);
// Whether a grey picture could be one of the images. With `strict`, its pen must be like theirs
// too.
bool ane_image_matches(const ane_image_statistics *statistics, ane_image_channel picture,
                       bool strict);
// From a spread of the images of `data`, which are in memory.
ane_status ane_image_measure(const ane_data *data, ane_image_statistics *out);
