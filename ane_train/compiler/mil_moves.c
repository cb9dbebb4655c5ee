// The MIL builder's instructions that only move elements, and the changes of layout made of them.
// None of them rounds a value.
#include <string.h>

#include "ane_train/compiler/image.h"
#include "ane_train/compiler/ports.h"

enum { MIDDLE = 1, LAST = ANE_AXES - 1 };

static ane_compiler_instruction movement(const char *op, ane_compiler_padded x,
                                         ane_mil_arg attribute) {
    ane_compiler_instruction instruction = ane_compiler_call1(op, x);
    instruction.kind = ANE_INSTRUCTION_MOVE;
    instruction.attributes[0] = attribute;
    return instruction;
}

ane_compiler_padded ane_compiler_mil_reshape(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             ane_compiler_padded like) {
    if (ane_compiler_mil_is_made_by(mil, x, "reshape"))
        x.instruction = mil->instructions[x.instruction].operands[0];
    like.instruction = x.instruction;
    if (mil->status) return like;
    const int *shape = mil->instructions[x.instruction].shape.dims;
    if (!memcmp(shape + 1, like.dims, sizeof like.dims)) return like;
    return ane_compiler_mil_append(
        mil, movement("reshape", x, ane_mil_ints("shape", ane_compiler_padded_shape(like).dims, 4)),
        like);
}

ane_compiler_padded ane_compiler_mil_swap(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                          int axis) {
    ane_compiler_padded result = x;
    for (int i = 0; i < 2; i++) {
        result.dims[axis + i] = x.dims[axis + !i];
        result.valid[axis + i] = x.valid[axis + !i];
        result.dirty[axis + i] = x.dirty[axis + !i];
    }
    if (axis == 0) return ane_compiler_mil_reshape(mil, x, result);
    if (!ane_compiler_mil_is_made_by(mil, x, "transpose"))
        return ane_compiler_mil_append(
            mil, movement("transpose", x, ane_mil_ints("perm", (int[]){0, 1, 3, 2}, 4)), result);
    result.instruction = mil->instructions[x.instruction].operands[0];
    return result;
}

static ane_compiler_padded slice_from(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                      int axis, int start, ane_compiler_padded like) {
    like.instruction = x.instruction;
    if (!memcmp(x.dims, like.dims, sizeof x.dims)) return like;
    int begin[4] = {0};
    begin[1 + axis] = start;
    ane_compiler_instruction instruction =
        movement("slice_by_size", x, ane_mil_ints("begin", begin, 4));
    instruction.attributes[1] = ane_mil_ints("size", ane_compiler_padded_shape(like).dims, 4);
    return ane_compiler_mil_append(mil, instruction, like);
}

ane_compiler_padded ane_compiler_mil_slice(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           int first_channel, ane_compiler_padded like) {
    return slice_from(mil, x, 0, first_channel, like);
}

// Whether `axis` is the middle one, and a reshape can make it the channels. Slices and concats of
// the channels are reported to run on every chip.
static bool is_single_matrix(ane_compiler_padded x, int axis) {
    return axis == MIDDLE && x.dims[0] == 1;
}

ane_compiler_padded ane_compiler_mil_cut(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                         int axis, int start, int length) {
    if (length == x.dims[axis]) return x;
    if (is_single_matrix(x, axis)) {
        x = ane_compiler_mil_cut(mil, ane_compiler_mil_swap(mil, x, 0), 0, start, length);
        return ane_compiler_mil_swap(mil, x, 0);
    }
    ane_compiler_padded like = x;
    like.dims[axis] = length;
    like.valid[axis] = ANE_MIN(length, x.valid[axis] - start);
    like.dirty[axis] &= like.valid[axis] < length;
    return slice_from(mil, x, axis, start, like);
}

ane_compiler_padded ane_compiler_mil_concat(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                            ane_compiler_padded b, int axis) {
    if (is_single_matrix(a, axis)) {
        a = ane_compiler_mil_swap(mil, a, 0);
        b = ane_compiler_mil_swap(mil, b, 0);
        return ane_compiler_mil_swap(mil, ane_compiler_mil_concat(mil, a, b, 0), 0);
    }
    ane_compiler_padded result = a;
    result.dims[axis] += b.dims[axis];
    result.valid[axis] = a.dims[axis] + b.valid[axis];
    for (int i = 0; i < ANE_AXES; i++) result.dirty[i] |= b.dirty[i];
    ane_compiler_instruction instruction = {
        .kind = ANE_INSTRUCTION_MOVE,
        .op = "concat",
        .operand_count = 2,
        .operands = {a.instruction, b.instruction},
        .keys = {"values", "values"},
        .attributes = {ane_mil_int("axis", axis + 1), ane_mil_bool("interleave", false)}};
    return ane_compiler_mil_append(mil, instruction, result);
}

// The zeros are a piece of x minus itself, so they need no port.
ane_compiler_padded ane_compiler_mil_zeros(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           int axis, int length) {
    x = ane_compiler_mil_cut(mil, x, axis, 0, ANE_MIN(length, x.dims[axis]));
    ane_compiler_padded zeros = ane_compiler_mil_sub(mil, x, x);
    while (zeros.dims[axis] < length) {
        int more = ANE_MIN(zeros.dims[axis], length - zeros.dims[axis]);
        zeros = ane_compiler_mil_concat(mil, zeros, ane_compiler_mil_cut(mil, zeros, axis, 0, more),
                                        axis);
    }
    zeros.valid[axis] = length;
    memset(zeros.dirty, 0, sizeof zeros.dirty);
    return zeros;
}

ane_compiler_padded ane_compiler_mil_resize(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                            int axis, int length) {
    // A last axis of length 1 is made by a sum and padded by a mask, as a port's is.
    if (axis == LAST && length == 1)
        return ane_compiler_mil_sum(mil, ane_compiler_mil_clean(mil, x, axis), axis);
    if (length <= x.dims[axis]) return ane_compiler_mil_cut(mil, x, axis, 0, length);
    ane_compiler_padded like = x;
    like.dims[axis] = length;
    like.dirty[axis] &= x.valid[axis] < x.dims[axis];
    if (axis == LAST && x.dims[axis] == 1)
        return ane_compiler_mil_mul(mil, x, ane_compiler_mil_mask(mil, like, axis));
    ane_compiler_padded zeros = ane_compiler_mil_zeros(mil, x, axis, length - x.dims[axis]);
    like.instruction = ane_compiler_mil_concat(mil, x, zeros, axis).instruction;
    return like;
}

ane_compiler_padded ane_compiler_mil_trim(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                          int axis) {
    return ane_compiler_mil_resize(mil, x, axis, x.valid[axis]);
}

ane_compiler_padded ane_compiler_mil_regroup(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             int groups) {
    if (x.dims[0] == groups) return x;
    x = ane_compiler_mil_trim(mil, x, MIDDLE);
    int rows = x.dims[0] * x.dims[MIDDLE] / groups;
    ane_compiler_padded like = {.dims = {groups, rows, x.dims[LAST]},
                                .valid = {groups, rows, x.valid[LAST]},
                                .dirty[LAST] = x.dirty[LAST]};
    return ane_compiler_mil_reshape(mil, x, like);
}

ane_compiler_padded ane_compiler_mil_reshape_elements(ane_compiler_mil_builder *mil,
                                                      ane_compiler_padded x, const int *size) {
    if (x.valid[LAST] == size[LAST]) return ane_compiler_mil_regroup(mil, x, size[0]);
    x = ane_compiler_mil_trim(mil, ane_compiler_mil_trim(mil, x, MIDDLE), LAST);
    ane_compiler_padded like = {0};
    memcpy(like.dims, size, sizeof like.dims);
    memcpy(like.valid, size, sizeof like.valid);
    return ane_compiler_mil_reshape(mil, x, like);
}

// Whether one layout's matrices are single rows, and the other's are the same vectors as columns.
static bool turns_vectors(const int *from, const int *to) {
    return from[ANE_ROWS] == to[ANE_COLUMNS] && from[ANE_COLUMNS] == to[ANE_ROWS] &&
           (from[ANE_ROWS] == 1) != (from[ANE_COLUMNS] == 1);
}

ane_compiler_padded ane_compiler_mil_convert(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             const ane_compiler_layout *from,
                                             const ane_compiler_layout *to) {
    if (ane_compiler_layout_equal(from, to)) return x;
    if (from->images) return ane_compiler_mil_convert_images(mil, x, to);
    bool transposed = from->transposed;
    if (from->channels) x = ane_compiler_mil_swap(mil, x, 0);
    if (turns_vectors(from->size, to->size)) {
        transposed = !transposed;
    } else if (memcmp(from->size, to->size, sizeof to->size) != 0) {
        if (transposed) x = ane_compiler_mil_swap(mil, x, MIDDLE);
        transposed = false;
        x = ane_compiler_mil_reshape_elements(mil, x, to->size);
    }
    // If the last two axes change places, each gets its padding while it is the middle one.
    int middle = to->padded[transposed ? ANE_COLUMNS : ANE_ROWS];
    int last = to->padded[transposed ? ANE_ROWS : ANE_COLUMNS];
    x = ane_compiler_mil_resize(mil, x, MIDDLE, middle);
    if (transposed == to->transposed)
        x = ane_compiler_mil_resize(mil, x, LAST, last);
    else
        x = ane_compiler_mil_resize(mil, ane_compiler_mil_swap(mil, x, MIDDLE), MIDDLE, last);
    return to->channels ? ane_compiler_mil_swap(mil, x, 0) : x;
}
