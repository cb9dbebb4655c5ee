// Images that arrive as rows of values, from arrays and tables.
#pragma once

#include "datasets/dataset.h"

// The side of the square image that `count` bytes are taken for, or 0.
int ane_image_square_side(size_t count);
// The image shape with the options' width and height. If one is given, the other follows it.
ane_shape ane_image_shape_asked(ane_shape shape, const ane_data_options *options);
// `data->x` holds rows of `shape`. Tells whether they are images, and if so puts their channels
// first, transposes them and scales them as the options or the schema ask. Then sets the shape.
ane_status ane_data_shape_rows(ane_data *data, const char *source, ane_shape shape,
                               const ane_data_options *options);
