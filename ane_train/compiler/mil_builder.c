#include "ane_train/compiler/mil_builder.h"

#include <string.h>

ane_compiler_padded ane_compiler_padded_of(const ane_compiler_layout *layout) {
    ane_compiler_padded padded = {0};
    for (int axis = 0; axis < ANE_AXES; axis++) {
        padded.dims[ane_compiler_layout_axis(layout, axis)] = layout->padded[axis];
        padded.valid[ane_compiler_layout_axis(layout, axis)] = layout->size[axis];
    }
    return padded;
}

static bool same_instruction(const ane_compiler_instruction *a, const ane_compiler_instruction *b) {
    if (a->operands[0] != b->operands[0] || a->operands[1] != b->operands[1] ||
        a->kind != b->kind || a->scalar != b->scalar || a->index != b->index ||
        !ane_shape_equal(a->shape, b->shape) || (a->op && strcmp(a->op, b->op) != 0))
        return false;
    for (int i = 0; i < ANE_COMPILER_MAX_ATTRIBUTES; i++) {
        const ane_mil_arg *left = &a->attributes[i], *right = &b->attributes[i];
        if (!left->key || !right->key) return left->key == right->key;
        if (!ane_mil_arg_equal(left, right)) return false;
    }
    return true;
}

static ane_shape shape_of(ane_compiler_padded x) {
    return (ane_shape){4, {1, x.dims[0], x.dims[1], x.dims[2]}};
}

ane_compiler_padded ane_compiler_mil_append(ane_compiler_mil_builder *mil,
                                            ane_compiler_instruction instruction,
                                            ane_compiler_padded result) {
    if (!mil->status)
        mil->status = ane_reserve(&mil->instructions, &mil->instruction_capacity,
                                  (size_t)mil->instruction_count + 1, sizeof instruction);
    if (mil->status) return result;
    if (!instruction.shape.rank) instruction.shape = shape_of(result);
    int at = ANE_MAX(instruction.operands[0], instruction.operands[1]);
    while (at < mil->instruction_count && !same_instruction(&mil->instructions[at], &instruction))
        at++;
    if (at == mil->instruction_count) mil->instructions[mil->instruction_count++] = instruction;
    result.instruction = at;
    return result;
}

ane_compiler_instruction ane_compiler_call1(const char *op, ane_compiler_padded x) {
    return (ane_compiler_instruction){
        .op = op, .operand_count = 1, .operands = {x.instruction}, .keys = {"x"}};
}

ane_compiler_instruction ane_compiler_call2(const char *op, ane_compiler_padded x,
                                            ane_compiler_padded y) {
    return (ane_compiler_instruction){.op = op,
                                      .operand_count = 2,
                                      .operands = {x.instruction, y.instruction},
                                      .keys = {"x", "y"}};
}

static ane_compiler_instruction movement(const char *op, ane_compiler_padded x,
                                         ane_mil_arg attribute) {
    ane_compiler_instruction instruction = ane_compiler_call1(op, x);
    instruction.kind = ANE_INSTRUCTION_MOVE;
    instruction.attributes[0] = attribute;
    return instruction;
}

static bool is_made_by(const ane_compiler_mil_builder *mil, ane_compiler_padded x, const char *op) {
    const char *maker = mil->status ? NULL : mil->instructions[x.instruction].op;
    return maker && !strcmp(maker, op);
}

ane_compiler_padded ane_compiler_mil_scalar(ane_compiler_mil_builder *mil, float value) {
    ane_compiler_padded scalar = {.dims = {1, 1, 1}, .valid = {1, 1, 1}};
    return ane_compiler_mil_append(
        mil, (ane_compiler_instruction){.kind = ANE_INSTRUCTION_SCALAR, .scalar = value}, scalar);
}

ane_compiler_padded ane_compiler_mil_unary(ane_compiler_mil_builder *mil, ane_compiler_mil_op op,
                                           ane_compiler_padded x) {
    if (!strcmp(op.name, "relu") && is_made_by(mil, x, "relu")) return x;
    ane_compiler_padded result = x;
    for (int axis = 0; axis < ANE_AXES; axis++) result.dirty[axis] |= op.zero == ANE_ZERO_UNKNOWN;
    return ane_compiler_mil_append(mil, ane_compiler_call1(op.name, x), result);
}

ane_compiler_padded ane_compiler_mil_binary(ane_compiler_mil_builder *mil, ane_compiler_mil_op op,
                                            ane_compiler_padded a, ane_compiler_padded b) {
    ane_compiler_padded result = {0};
    for (int axis = 0; axis < ANE_AXES; axis++) {
        int length = ANE_MAX(a.dims[axis], b.dims[axis]);
        // An operand that is broadcast along the axis repeats its values into the padding.
        bool a_dirty = a.dirty[axis] || a.dims[axis] < length;
        bool b_dirty = b.dirty[axis] || b.dims[axis] < length;
        result.dims[axis] = length;
        result.valid[axis] = ANE_MAX(a.valid[axis], b.valid[axis]);
        result.dirty[axis] =
            op.zero == ANE_ZERO_IF_ANY_ZERO ? a_dirty && b_dirty : a_dirty || b_dirty;
        result.dirty[axis] |= op.zero == ANE_ZERO_UNKNOWN;
    }
    return ane_compiler_mil_append(mil, ane_compiler_call2(op.name, a, b), result);
}

ane_compiler_padded ane_compiler_mil_add(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                         ane_compiler_padded b) {
    return ane_compiler_mil_binary(mil, (ane_compiler_mil_op){"add", ANE_ZERO_IF_ALL_ZERO}, a, b);
}

ane_compiler_padded ane_compiler_mil_mul(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                         ane_compiler_padded b) {
    return ane_compiler_mil_binary(mil, (ane_compiler_mil_op){"mul", ANE_ZERO_IF_ANY_ZERO}, a, b);
}

ane_compiler_padded ane_compiler_mil_reshape(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             ane_compiler_padded like) {
    if (is_made_by(mil, x, "reshape")) x.instruction = mil->instructions[x.instruction].operands[0];
    like.instruction = x.instruction;
    if (mil->status) return like;
    const int *shape = mil->instructions[x.instruction].shape.dims;
    if (!memcmp(shape + 1, like.dims, sizeof like.dims)) return like;
    return ane_compiler_mil_append(
        mil, movement("reshape", x, ane_mil_ints("shape", shape_of(like).dims, 4)), like);
}

ane_compiler_padded ane_compiler_mil_slice(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           int first_channel, ane_compiler_padded like) {
    like.instruction = x.instruction;
    if (!memcmp(x.dims, like.dims, sizeof x.dims)) return like;
    ane_compiler_instruction instruction =
        movement("slice_by_size", x, ane_mil_ints("begin", (int[]){0, first_channel, 0, 0}, 4));
    instruction.attributes[1] = ane_mil_ints("size", shape_of(like).dims, 4);
    return ane_compiler_mil_append(mil, instruction, like);
}

ane_compiler_padded ane_compiler_mil_concat(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                            ane_compiler_padded b, int axis) {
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

ane_compiler_padded ane_compiler_mil_swap(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                          int axis) {
    ane_compiler_padded result = x;
    for (int i = 0; i < 2; i++) {
        result.dims[axis + i] = x.dims[axis + !i];
        result.valid[axis + i] = x.valid[axis + !i];
        result.dirty[axis + i] = x.dirty[axis + !i];
    }
    if (axis == 0) return ane_compiler_mil_reshape(mil, x, result);
    if (!is_made_by(mil, x, "transpose"))
        return ane_compiler_mil_append(
            mil, movement("transpose", x, ane_mil_ints("perm", (int[]){0, 1, 3, 2}, 4)), result);
    result.instruction = mil->instructions[x.instruction].operands[0];
    return result;
}

// Sums are reported to work over the channels and over the last axis, so a sum over the middle axis
// first swaps it with one of those.
ane_compiler_padded ane_compiler_mil_sum(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                         int axis) {
    if (x.dims[axis] == 1) return x;
    if (axis == 1) {
        int swapped = x.dims[0] == 1 ? 0 : 1;
        ane_compiler_padded sum =
            ane_compiler_mil_sum(mil, ane_compiler_mil_swap(mil, x, swapped), 2 * swapped);
        return ane_compiler_mil_swap(mil, sum, swapped);
    }
    ane_compiler_padded result = x;
    result.dims[axis] = result.valid[axis] = 1;
    ane_compiler_instruction instruction = ane_compiler_call1("reduce_sum", x);
    instruction.attributes[0] = ane_mil_ints("axes", (int[]){axis == 0 ? 1 : -1}, 1);
    instruction.attributes[1] = ane_mil_bool("keep_dims", true);
    return ane_compiler_mil_append(mil, instruction, result);
}

ane_compiler_padded ane_compiler_mil_convert(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             const ane_compiler_layout *from,
                                             const ane_compiler_layout *to) {
    if (ane_compiler_layout_equal(from, to)) return x;
    bool transposed = from->transposed;
    if (from->channels) x = ane_compiler_mil_swap(mil, x, 0);
    if (from->size[ANE_GROUPS] != to->size[ANE_GROUPS]) {
        if (transposed) x = ane_compiler_mil_swap(mil, x, 1);
        transposed = false;
        ane_compiler_layout plain = ane_compiler_layout_plain(*to);
        ane_compiler_padded like = ane_compiler_padded_of(&plain);
        like.dirty[ANE_COLUMNS] = x.dirty[ANE_COLUMNS];
        x = ane_compiler_mil_reshape(mil, x, like);
    }
    if (transposed != to->transposed) x = ane_compiler_mil_swap(mil, x, 1);
    return to->channels ? ane_compiler_mil_swap(mil, x, 0) : x;
}
