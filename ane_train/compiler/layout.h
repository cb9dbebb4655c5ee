// A device layout says how a tensor is stored on the device. The tensor's row-major axes are
// collapsed into three (groups, rows and columns), each of those is padded, and they become the
// last three axes of a MIL tensor [1, _, _, _].
//
// For example, a batch of logits [100, 10] has size {1, 100, 10} and is padded to {1, 128, 64}:
//
//     plain                          [1, 1, 128, 64]
//     transposed                     [1, 1, 64, 128]
//     transposed and in channels     [1, 64, 1, 128]
//
// A bias [10] that is added to it has size {1, 1, 10} and is padded to {1, 1, 64}. An axis that is
// padded to 1, as the bias's rows are, is a broadcast axis.
#pragma once

#include "ane_train/graph/graph.h"
#include "ane_train/mil/hardware_limits.h"

// The three axes of a layout, from outermost to innermost.
enum { ANE_GROUPS, ANE_ROWS, ANE_COLUMNS, ANE_AXES };

enum {
    ANE_ALIGNMENT = 32,       // A matmul's inner axis and a port's rows are multiples of this.
    ANE_MIN_PORT_WIDTH = 64,  // A port's rows are at least this long.
};

typedef struct {
    int size[ANE_AXES], padded[ANE_AXES];  // Groups are never padded.
    bool transposed;                       // The rows and the columns change places.
    bool channels;  // The groups then change places with the next axis, as conv needs.
    // If this is not 0, the tensor is that many images, one below the other, as image.h describes.
    // The groups are then the channels, and each image has an equal share of the rows' padding.
    int images;
} ane_compiler_layout;

// Rounds `size` up to a multiple. A size far over the axis limit gives some length over the limit.
int ane_compiler_pad(int size, int multiple);
// Rounds `size` up to a length that a port's rows may have.
int ane_compiler_pad_wide(int size);
// Returns the plain layout of that size, with the usual padding.
ane_compiler_layout ane_compiler_layout_of(int groups, int rows, int columns);
// Returns the layout of [images, channels, height, width], with `pitch` rows for each image.
ane_compiler_layout ane_compiler_layout_of_images(ane_shape shape, int pitch);
// Finds the layout with a row for each image, by way of which stacked images convert to any other
// layout. Returns false if they are too large for that.
bool ane_compiler_layout_flatten(const ane_compiler_layout *images, ane_compiler_layout *out);
// Returns the same sizes and padding, neither transposed nor in channels.
ane_compiler_layout ane_compiler_layout_plain(ane_compiler_layout layout);
// Counts the elements without the padding.
size_t ane_compiler_layout_count(const ane_compiler_layout *layout);
size_t ane_compiler_layout_padded_count(const ane_compiler_layout *layout);
// Whether every padded axis is within the limit that all chips compile.
bool ane_compiler_layout_fits(const ane_compiler_layout *layout);
// Whether the layout fits and, unless it is small, at least a 32nd of it is elements.
bool ane_compiler_layout_is_compact(const ane_compiler_layout *layout);
bool ane_compiler_layout_equal(const ane_compiler_layout *a, const ane_compiler_layout *b);
// Returns which of the MIL tensor's last three axes holds this axis of the layout.
int ane_compiler_layout_axis(const ane_compiler_layout *layout, int axis);
// Whether a program can turn one layout into the other, if it may also move padding and reshape
// the last axis.
bool ane_compiler_layout_reshapes(const ane_compiler_layout *from, const ane_compiler_layout *to);
// Whether it can do so cheaply, and with basic ops: it may only swap the last two axes, and reshape
// without changing the last axis.
bool ane_compiler_layout_converts(const ane_compiler_layout *from, const ane_compiler_layout *to);
// Finds the layout of a tensor of shape `small` that broadcasts against a tensor of `shape` in
// `layout`. Returns false if `layout` collapses an axis that is broadcast with one that is not.
bool ane_compiler_layout_for_broadcast(const ane_compiler_layout *layout, ane_shape shape,
                                       ane_shape small, ane_compiler_layout *out);
