// A convolution's patches (im2col). An image has a row for each channel and kernel element, and a
// column for each position of the kernel. A [3, 32, 32] image under a 3x3 kernel gives [27, 900].
#pragma once

#include "ane_train/compiler/device_graph.h"

typedef struct {
    int channels, height, width;  // These describe an image.
    int kernel_height, kernel_width, stride, padding;
    int down, across;  // The kernel has this many positions in each direction.
} ane_runtime_window;

// Returns the window of a PATCHES or a PATCHES_GRAD node.
ane_runtime_window ane_runtime_window_of(const ane_compiler_node *node);
size_t ane_runtime_window_image_size(const ane_runtime_window *window);
// Writes one image's patches. Elements outside the image are not written, so they must be zero
// already. Elements are floats or halves, as `element_size` says, and `row_stride` counts them.
void ane_runtime_patches_extract(const ane_runtime_window *window, const void *image, void *patches,
                                 size_t row_stride, size_t element_size);
// Sets `image` to the sum of the patches' elements, each put back where it came from.
void ane_runtime_patches_sum(const ane_runtime_window *window, const float *patches, float *image);
