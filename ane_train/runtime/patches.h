// A convolution's patches: for each image, a row for each channel and kernel cell, and a column for
// each position.
#pragma once

#include "ane_train/compiler/work.h"

typedef struct {
    int channels, height, width;  // Of an image.
    int kernel_height, kernel_width, stride, padding;
    int down, across;  // Positions.
} ane_window;

// For a PATCHES or a PATCHES_GRAD node.
ane_window ane_window_of(const ane_node *node);
size_t ane_window_image_size(const ane_window *window);
// Both take one image. Cells that fall outside it are not written, so they must be zero already.
// Elements are floats or halves, by `element_size`, and `row_stride` counts them.
void ane_patches_extract(const ane_window *window, const void *image, void *patches,
                         size_t row_stride, size_t element_size);
// Sets `image` to the sum of the patches' cells, each put back where it came from.
void ane_patches_sum(const ane_window *window, const float *patches, float *image);
