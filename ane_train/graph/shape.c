#include <stdio.h>

#include "ane_train/base/memory.h"
#include "ane_train/graph/graph.h"

ane_shape ane_shape_of(int d0, int d1, int d2, int d3) {
    ane_shape shape = {.rank = 4, .dims = {d0, d1, d2, d3}};
    // A zero before the last dimension stays, so that it is refused rather than skipped.
    while (shape.rank > 0 && shape.dims[shape.rank - 1] == 0) shape.rank--;
    return shape;
}

static int bounded_rank(ane_shape shape) {
    return ANE_MIN(shape.rank, (int)ANE_LENGTH(shape.dims));
}

size_t ane_shape_count(ane_shape shape) {
    size_t count = 1;
    for (int i = 0; i < bounded_rank(shape); i++) {
        if (shape.dims[i] < 0) return 0;
        if (__builtin_mul_overflow(count, (size_t)shape.dims[i], &count)) return SIZE_MAX;
    }
    return count;
}

bool ane_shape_equal(ane_shape a, ane_shape b) {
    if (a.rank != b.rank) return false;
    for (int i = 0; i < a.rank; i++)
        if (a.dims[i] != b.dims[i]) return false;
    return true;
}

ane_shape_text ane_shape_print(ane_shape shape) {
    ane_shape_text out = {"["};
    size_t length = 1;
    for (int i = 0; i < bounded_rank(shape); i++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%d",
                                   i ? ", " : "", shape.dims[i]);
    out.text[length] = ']';
    return out;
}
