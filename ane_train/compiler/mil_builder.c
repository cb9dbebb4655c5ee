#include "ane_train/compiler/mil_builder.h"

#include <string.h>

ane_compiler_padded ane_compiler_padded_of(const ane_compiler_layout *layout) {
    ane_compiler_padded padded = {.images = layout->images};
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

ane_shape ane_compiler_padded_shape(ane_compiler_padded x) {
    return (ane_shape){4, {1, x.dims[0], x.dims[1], x.dims[2]}};
}

ane_compiler_padded ane_compiler_mil_append(ane_compiler_mil_builder *mil,
                                            ane_compiler_instruction instruction,
                                            ane_compiler_padded result) {
    if (!mil->status)
        mil->status = ane_reserve(&mil->instructions, &mil->instruction_capacity,
                                  (size_t)mil->instruction_count + 1, sizeof instruction);
    if (mil->status) return result;
    if (!instruction.shape.rank) instruction.shape = ane_compiler_padded_shape(result);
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

bool ane_compiler_mil_is_made_by(const ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                 const char *op) {
    const char *maker = mil->status ? NULL : mil->instructions[x.instruction].op;
    return maker && !strcmp(maker, op);
}

bool ane_compiler_mil_is_scalar(const ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                float value) {
    return !mil->status && mil->instructions[x.instruction].kind == ANE_INSTRUCTION_SCALAR &&
           mil->instructions[x.instruction].scalar == value;
}

ane_compiler_padded ane_compiler_mil_scalar(ane_compiler_mil_builder *mil, float value) {
    ane_compiler_padded scalar = {.dims = {1, 1, 1}, .valid = {1, 1, 1}};
    return ane_compiler_mil_append(
        mil, (ane_compiler_instruction){.kind = ANE_INSTRUCTION_SCALAR, .scalar = value}, scalar);
}

ane_compiler_padded ane_compiler_mil_unary(ane_compiler_mil_builder *mil, ane_compiler_mil_op op,
                                           ane_compiler_padded x) {
    if (!strcmp(op.name, "relu") && ane_compiler_mil_is_made_by(mil, x, "relu")) return x;
    ane_compiler_padded result = x;
    for (int axis = 0; axis < ANE_AXES; axis++) result.dirty[axis] |= op.zero == ANE_ZERO_UNKNOWN;
    return ane_compiler_mil_append(mil, ane_compiler_call1(op.name, x), result);
}

ane_compiler_padded ane_compiler_mil_binary(ane_compiler_mil_builder *mil, ane_compiler_mil_op op,
                                            ane_compiler_padded a, ane_compiler_padded b) {
    ane_compiler_padded result = {.images = ANE_MAX(a.images, b.images)};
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

ane_compiler_padded ane_compiler_mil_sub(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                         ane_compiler_padded b) {
    return ane_compiler_mil_binary(mil, (ane_compiler_mil_op){"sub", ANE_ZERO_IF_ALL_ZERO}, a, b);
}

// Reductions are reported to work over the channels and over the last axis, so one over the middle
// axis first swaps it with one of those.
ane_compiler_padded ane_compiler_mil_reduce(ane_compiler_mil_builder *mil, const char *op,
                                            ane_compiler_padded x, int axis) {
    if (x.dims[axis] == 1) return x;
    if (axis == 1) {
        int swapped = x.dims[0] == 1 ? 0 : 1;
        x = ane_compiler_mil_reduce(mil, op, ane_compiler_mil_swap(mil, x, swapped), 2 * swapped);
        return ane_compiler_mil_swap(mil, x, swapped);
    }
    ane_compiler_padded result = x;
    result.dims[axis] = result.valid[axis] = 1;
    ane_compiler_instruction instruction = ane_compiler_call1(op, x);
    instruction.attributes[0] = ane_mil_ints("axes", (int[]){axis == 0 ? 1 : -1}, 1);
    instruction.attributes[1] = ane_mil_bool("keep_dims", true);
    return ane_compiler_mil_append(mil, instruction, result);
}

ane_compiler_padded ane_compiler_mil_sum(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                         int axis) {
    return ane_compiler_mil_reduce(mil, "reduce_sum", x, axis);
}
