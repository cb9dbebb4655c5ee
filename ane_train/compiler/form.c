#include "ane_train/compiler/form.h"

#include "ane_train/base/memory.h"

int ane_pad(int size, int multiple) {
    return (int)ane_round_up((size_t)ANE_MIN(size, 2 * ANE_LONGEST_AXIS), (size_t)multiple);
}

// What must be padded goes to a multiple of 64, which is dense even where rows take 128 bytes. What
// need not be stays as it is, so that it can be reshaped.
int ane_pad_wide(int size) {
    bool is_legal = size >= ANE_LEAST_WIDTH && size % ANE_ALIGNMENT == 0;
    return is_legal ? size : ane_pad(size, ANE_LEAST_WIDTH);
}

// The rows of a lone matrix often meet another's columns, so they are padded alike. Those of a
// stack are mostly an image's channels, which are few.
ane_form ane_form_of(int groups, int rows, int columns) {
    int padded_rows = groups == 1 ? ane_pad_wide(rows) : ane_pad(rows, ANE_ALIGNMENT);
    return (ane_form){.size = {groups, rows, columns},
                      .padded = {groups, padded_rows, ane_pad_wide(columns)}};
}

ane_form ane_form_plain(ane_form form) {
    form.flipped = form.channels = false;
    return form;
}

size_t ane_form_count(const ane_form *form) {
    const int *size = form->size;
    return (size_t)size[ANE_GROUPS] * (size_t)size[ANE_ROWS] * (size_t)size[ANE_COLUMNS];
}

bool ane_form_fits(const ane_form *form) {
    for (int axis = 0; axis < ANE_AXES; axis++)
        if (form->padded[axis] > ANE_LONGEST_AXIS) return false;
    return true;
}

static bool same_axis(const ane_form *a, const ane_form *b, int axis) {
    return a->size[axis] == b->size[axis] && a->padded[axis] == b->padded[axis];
}

bool ane_form_equal(const ane_form *a, const ane_form *b) {
    for (int axis = 0; axis < ANE_AXES; axis++)
        if (!same_axis(a, b, axis)) return false;
    return a->flipped == b->flipped && a->channels == b->channels;
}

int ane_form_place(const ane_form *form, int axis) {
    if (form->flipped && axis != ANE_GROUPS) axis = ANE_ROWS + ANE_COLUMNS - axis;
    if (form->channels && axis != ANE_COLUMNS) axis = ANE_GROUPS + ANE_ROWS - axis;
    return axis;
}

static bool interleaves_groups(const ane_form *form) {
    return form->channels && form->size[ANE_GROUPS] > 1;
}

static bool has_dense_rows(const ane_form *form) {
    return form->padded[ANE_ROWS] == form->size[ANE_ROWS];
}

bool ane_form_converts(const ane_form *from, const ane_form *to) {
    if (ane_form_equal(from, to)) return true;
    if (interleaves_groups(from) || interleaves_groups(to)) return false;
    if (ane_form_count(from) != ane_form_count(to) || !same_axis(from, to, ANE_COLUMNS))
        return false;
    return same_axis(from, to, ANE_ROWS) || (has_dense_rows(from) && has_dense_rows(to));
}

// An axis spans from the product of the lengths before it to the product that includes its own.
// An axis of the fold is made of the axes of the shape whose spans overlap its own.
bool ane_form_shrink(const ane_form *form, ane_shape shape, ane_shape small, ane_form *out) {
    *out = *form;
    size_t start = 1;
    for (int axis = 0; axis < ANE_AXES; axis++) {
        size_t end = start * (size_t)form->size[axis], before = 1;
        bool kept = false, broadcast = false;
        for (int i = 0; i < shape.rank; i++) {
            size_t after = before * (size_t)shape.dims[i];
            int small_axis = i - (shape.rank - small.rank);
            if (ANE_MAX(start, before) < ANE_MIN(end, after)) {
                bool has_it = small_axis >= 0 && small.dims[small_axis] > 1;
                kept |= has_it;
                broadcast |= !has_it;
            }
            before = after;
        }
        if (kept && broadcast) return false;
        if (broadcast) out->size[axis] = out->padded[axis] = 1;
        start = end;
    }
    return true;
}
