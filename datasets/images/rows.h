// Handles images that arrive as rows of values, from arrays and tables.
#pragma once

#include "datasets/dataset.h"

// Returns the side of the square image that `count` bytes are taken for, or 0 if there is none.
int ane_image_square_side(size_t count);
// Returns the shape with the options' width and height. If only one is given, the other keeps the
// image's proportions.
ane_shape ane_image_shape_asked(ane_shape shape, const ane_data_options *options);
// Sets the data set's shape, given that `data->x` holds rows of `shape`. If they are images, this
// first moves their channels to the front, and transposes and scales them as the options or the
// schema ask.
ane_status ane_data_shape_rows(ane_data *data, const char *source, ane_shape shape,
                               const ane_data_options *options);
