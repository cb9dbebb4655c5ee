// How a tensor lies on a device. Its row-major elements are folded into groups of matrices, each
// axis is padded, and the three axes become the last three of a MIL tensor [1, _, _, _].
#pragma once

#include "ane_train/graph/graph.h"

enum { ANE_GROUPS, ANE_ROWS, ANE_COLUMNS, ANE_AXES };

enum {
    ANE_ALIGNMENT = 32,        // Of a product's inner axis, and of a row on a surface.
    ANE_LEAST_WIDTH = 64,      // Of a port.
    ANE_LONGEST_AXIS = 16384,  // That every chip compiles.
};

// An axis padded to 1 is thin: it broadcasts. Groups are never padded.
typedef struct {
    int size[ANE_AXES], padded[ANE_AXES];
    bool flipped;   // Each matrix is transposed.
    bool channels;  // The groups then change places with the axis after them, as conv wants.
} ane_form;

// A size that is far too long comes back too long, not exact.
int ane_pad(int size, int multiple);
// To a length that a port's rows may have.
int ane_pad_wide(int size);
// The usual form of that fold, neither flipped nor in channels.
ane_form ane_form_of(int groups, int rows, int columns);
ane_form ane_form_plain(ane_form form);
size_t ane_form_count(const ane_form *form);
bool ane_form_fits(const ane_form *form);
bool ane_form_equal(const ane_form *a, const ane_form *b);
// Which of the MIL tensor's last three axes holds this axis of the fold.
int ane_form_place(const ane_form *form, int axis);
// Whether reshapes that keep the last axis, and swaps of the last two, lead from one to the other.
bool ane_form_converts(const ane_form *from, const ane_form *to);
// The form of a tensor of shape `small` that broadcasts against one of `shape` in `form`. False if
// the fold merges an axis that is broadcast with one that is not.
bool ane_form_shrink(const ane_form *form, ane_shape shape, ane_shape small, ane_form *out);
