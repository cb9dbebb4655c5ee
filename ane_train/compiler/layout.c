#include "ane_train/compiler/layout.h"

#include "ane_train/base/memory.h"

int ane_compiler_pad(int size, int multiple) {
    return (int)ane_round_up((size_t)ANE_MIN(size, 2 * ANE_MIL_MAX_AXIS), (size_t)multiple);
}

// A size that needs padding goes to a multiple of 64, which leaves no gaps even on a device whose
// rows are multiples of 128 bytes. A legal size is kept, so that the tensor can be reshaped.
int ane_compiler_pad_wide(int size) {
    bool is_legal = size >= ANE_MIN_PORT_WIDTH && size % ANE_ALIGNMENT == 0;
    return is_legal ? size : ane_compiler_pad(size, ANE_MIN_PORT_WIDTH);
}

// A single matrix's rows often meet another's columns in a matmul, so both are padded alike. The
// rows of a stack of matrices are usually an image's few channels, so they get less padding.
ane_compiler_layout ane_compiler_layout_of(int groups, int rows, int columns) {
    int padded_rows =
        groups == 1 ? ane_compiler_pad_wide(rows) : ane_compiler_pad(rows, ANE_ALIGNMENT);
    return (ane_compiler_layout){.size = {groups, rows, columns},
                                 .padded = {groups, padded_rows, ane_compiler_pad_wide(columns)}};
}

// A stack far over the axis limit gives some length over the limit.
ane_compiler_layout ane_compiler_layout_of_images(ane_shape shape, int pitch) {
    const int *dims = shape.dims;
    int rows = (int)ANE_MIN((int64_t)dims[0] * pitch, 2 * ANE_MIL_MAX_AXIS);
    return (ane_compiler_layout){.size = {dims[1], dims[0] * dims[2], dims[3]},
                                 .padded = {dims[1], rows, dims[3]},
                                 .images = dims[0]};
}

bool ane_compiler_layout_flatten(const ane_compiler_layout *images, ane_compiler_layout *out) {
    int count = images->images;
    *out = ane_compiler_layout_of(1, count, (int)ane_compiler_layout_count(images) / count);
    out->transposed = true;
    return ane_compiler_layout_fits(out) &&
           images->padded[ANE_ROWS] / count * images->size[ANE_COLUMNS] <= ANE_MIL_MAX_AXIS;
}

ane_compiler_layout ane_compiler_layout_plain(ane_compiler_layout layout) {
    layout.transposed = layout.channels = false;
    return layout;
}

size_t ane_compiler_layout_count(const ane_compiler_layout *layout) {
    const int *size = layout->size;
    return (size_t)size[ANE_GROUPS] * (size_t)size[ANE_ROWS] * (size_t)size[ANE_COLUMNS];
}

size_t ane_compiler_layout_padded_count(const ane_compiler_layout *layout) {
    const int *padded = layout->padded;
    return (size_t)padded[ANE_GROUPS] * (size_t)padded[ANE_ROWS] * (size_t)padded[ANE_COLUMNS];
}

bool ane_compiler_layout_fits(const ane_compiler_layout *layout) {
    for (int axis = 0; axis < ANE_AXES; axis++)
        if (layout->padded[axis] > ANE_MIL_MAX_AXIS) return false;
    return true;
}

bool ane_compiler_layout_is_compact(const ane_compiler_layout *layout) {
    enum { SMALL = 1 << 20 };
    size_t limit = ANE_MAX((size_t)SMALL, ANE_ALIGNMENT * ane_compiler_layout_count(layout));
    return ane_compiler_layout_fits(layout) && ane_compiler_layout_padded_count(layout) <= limit;
}

static bool same_axis(const ane_compiler_layout *a, const ane_compiler_layout *b, int axis) {
    return a->size[axis] == b->size[axis] && a->padded[axis] == b->padded[axis];
}

bool ane_compiler_layout_equal(const ane_compiler_layout *a, const ane_compiler_layout *b) {
    for (int axis = 0; axis < ANE_AXES; axis++)
        if (!same_axis(a, b, axis)) return false;
    return a->transposed == b->transposed && a->channels == b->channels && a->images == b->images;
}

int ane_compiler_layout_axis(const ane_compiler_layout *layout, int axis) {
    if (layout->transposed && axis != ANE_GROUPS) axis = ANE_ROWS + ANE_COLUMNS - axis;
    if (layout->channels && axis != ANE_COLUMNS) axis = ANE_GROUPS + ANE_ROWS - axis;
    return axis;
}

static bool interleaves_groups(const ane_compiler_layout *layout) {
    return layout->channels && layout->size[ANE_GROUPS] > 1;
}

bool ane_compiler_layout_reshapes(const ane_compiler_layout *from, const ane_compiler_layout *to) {
    if (ane_compiler_layout_equal(from, to)) return true;
    ane_compiler_layout flat;
    if (to->images || (from->images && !ane_compiler_layout_flatten(from, &flat))) return false;
    return !interleaves_groups(from) && !interleaves_groups(to) &&
           ane_compiler_layout_count(from) == ane_compiler_layout_count(to);
}

static bool has_dense_rows(const ane_compiler_layout *layout) {
    return layout->padded[ANE_ROWS] == layout->size[ANE_ROWS];
}

bool ane_compiler_layout_converts(const ane_compiler_layout *from, const ane_compiler_layout *to) {
    if (from->images) return ane_compiler_layout_equal(from, to);
    if (!ane_compiler_layout_reshapes(from, to) || !same_axis(from, to, ANE_COLUMNS)) return false;
    return same_axis(from, to, ANE_ROWS) || (has_dense_rows(from) && has_dense_rows(to));
}

// To find which axes of `shape` make up an axis of the layout, give each axis the span from the
// product of the lengths before it to the product that includes its own. For [8, 4, 16] collapsed
// to {1, 32, 16}, the rows span 1 to 32, which overlaps axis 0 (1 to 8) and axis 1 (8 to 32).
bool ane_compiler_layout_for_broadcast(const ane_compiler_layout *layout, ane_shape shape,
                                       ane_shape small, ane_compiler_layout *out) {
    *out = *layout;
    size_t start = 1;
    for (int axis = 0; axis < ANE_AXES; axis++) {
        size_t end = start * (size_t)layout->size[axis], before = 1;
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
