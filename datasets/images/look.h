// Measuring what a set of images has in common.
#pragma once

#include "datasets/images/plane.h"
#include "datasets/schema.h"

// Where the ink is.
typedef struct {
    int left, top, width, height;  // The bounding box. Empty if there is no ink.
    double x, y;                   // The centre of mass, where the first pixel spans 0 to 1.
    double stroke;                 // The mean width of its lines, in pixels.
} ane_figure;

// The plane holds ink, from 0 for the bare ground to 1.
ane_figure ane_figure_measure(ane_image_channel plane);
// Whether a grey picture could be one of the images. With `strict`, its pen must be like theirs
// too.
bool ane_look_matches(const ane_look *look, ane_image_channel picture, bool strict);
// From a spread of the images of `data`, which are in memory.
ane_status ane_look_measure(const ane_data *data, ane_look *out);
