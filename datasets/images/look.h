// Measuring what a set of images has in common.
#pragma once

#include "datasets/schema.h"

// A plane of ink, from 0 for the bare ground to 1.
typedef struct {
    float *ink;
    int width, height;
} ane_plane;

// Where the ink is.
typedef struct {
    int left, top, width, height;  // The bounding box. Empty if there is no ink.
    double x, y;                   // The centre of mass, where the first pixel spans 0 to 1.
    double stroke;                 // The mean width of its lines, in pixels.
} ane_figure;

ane_figure ane_figure_measure(ane_plane plane);
// From a spread of the images of `data`, which are in memory.
ane_status ane_look_measure(const ane_data *data, ane_look *out);
