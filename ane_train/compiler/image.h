// Convolutions with constant weights, and the ops around them, keep their images on the device.
//
// Nobody reports a batch on axis 0 of a MIL tensor by our route. So a batch [N, C, H, W] becomes
// one tall image [1, C, N x pitch, W], in which each image is followed by a gap of pitch - H rows:
//
//     after a ResNet's     H    pitch   MIL tensor for 8 images
//     input                224  256     [1, 3, 2048, 224]
//     first convolution    112  128     [1, 64, 1024, 112]
//     last block           7    8       [1, 512, 64, 7]
//
// A gap serves as the padding of the images above and below it, so it is zeroed before a window
// with padding slides over it. A stride divides the pitch. A batch of one image has no gap.
#pragma once

#include "ane_train/compiler/emit.h"
#include "ane_train/compiler/place.h"
#include "ane_train/compiler/rewrite.h"

// These are in image_pitch.c. A window is the kernel, stride and padding of a convolution or pool.

// Returns why the device cannot slide this window, or NULL if it can.
const char *ane_compiler_window_obstacle(int op, const ane_attributes *window);
// Returns the window's stride from row to row. That is 1 over images of a single row.
int ane_compiler_window_row_stride(const ane_attributes *window, ane_shape images);
// Returns the least pitch at which the window can slide over images of this shape.
int ane_compiler_window_least_pitch(const ane_attributes *window, ane_shape images);
// Returns a pitch for each value of the pass, which suits all the windows that come after it.
// Returns NULL if memory runs out. The caller frees the array.
int *ane_compiler_choose_pitches(const ane_graph *pass_graph);

// These are in image_rewrite.c.
ane_compiler_rewrite_rule ane_compiler_rewrite_conv, ane_compiler_decompose_avg_pool,
    ane_compiler_decompose_avg_pool_grad;
// If a binary op scales or shifts each channel of a convolution by a constant, as a frozen batch
// norm does, this folds it into the weight and the bias, sets *out and returns true.
bool ane_compiler_fold_into_conv(ane_compiler_graph_builder *e, const ane_compiler_node *node,
                                 ane_compiler_operand *out);

// These are in image_layout.c. The last three return false unless the node can work on stacked
// images, and the caller then tries the other layouts.

// Gives a pitch to the elementwise nodes that lead to a convolution.
void ane_compiler_spread_pitches(ane_compiler_graph *graph);
ane_compiler_layout_rule ane_compiler_place_conv, ane_compiler_place_pool,
    ane_compiler_place_image_elementwise, ane_compiler_place_image_channels,
    ane_compiler_place_image_reduction;

// These are in image_emit.c.
ane_compiler_emit_rule ane_compiler_emit_conv, ane_compiler_emit_pool;
// Applies the MIL reduction named `op` to the pixels of each channel of each image. The result has
// `layout`, with a row for each image and a column for each channel.
ane_compiler_padded ane_compiler_mil_reduce_pixels(ane_compiler_mil_builder *mil, const char *op,
                                                   ane_compiler_padded x,
                                                   const ane_compiler_layout *layout);
// Returns a constant [1, 1, N x pitch, W] that is 1 on the images and 0 in the gaps.
ane_compiler_padded ane_compiler_mil_image_mask(ane_compiler_mil_builder *mil,
                                                ane_compiler_padded x);
// Does what ane_compiler_mil_convert() does, for stacked images.
ane_compiler_padded ane_compiler_mil_convert_images(ane_compiler_mil_builder *mil,
                                                    ane_compiler_padded x,
                                                    const ane_compiler_layout *to);
