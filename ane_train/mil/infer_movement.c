// Infers the result shapes of ops that only move elements.
#include <inttypes.h>

#include "ane_train/base/memory.h"
#include "ane_train/mil/infer.h"

// In a reshape, a size of -1 takes the elements that are left, and 0 keeps the operand's size.
static ane_status infer_reshape(mil_call *call) {
    const mil_shape *x = mil_input_shape(call, 0);
    mil_list sizes = ane_mil_list(call, "shape");
    if (sizes.count > MIL_MAX_RANK) return mil_type_error("shape has %d axes", sizes.count);
    mil_shape *shape = &call->shape;
    shape->rank = sizes.count;
    int open_axis = -1;
    for (int i = 0; i < sizes.count; i++) {
        int64_t size = sizes.items[i];
        if (size == 0 && sizes.count == x->rank) size = x->dims[i];
        if (size == -1 && open_axis < 0) {
            open_axis = i;
            size = 1;
        }
        if (size < 1) return mil_type_error("shape has %" PRId64 " on axis %d", size, i);
        shape->dims[i] = size;
    }
    double count = ane_mil_shape_count(x), rest = count / ane_mil_shape_count(shape);
    if (open_axis >= 0 && rest >= 1 && rest <= INT32_MAX) shape->dims[open_axis] = (int64_t)rest;
    if (ane_mil_shape_count(shape) == count) return ANE_OK;
    return mil_type_error("%s and %s differ in their number of elements", MIL_SHAPE(x),
                          MIL_SHAPE(shape));
}

static void drop_axes(mil_shape *shape, unsigned axes) {
    int rank = 0;
    for (int i = 0; i < shape->rank; i++)
        if (!(axes >> i & 1)) shape->dims[rank++] = shape->dims[i];
    shape->rank = rank;
}

static ane_status infer_squeeze(mil_call *call) {
    ANE_TRY(ane_mil_read_axes(call, call->shape.rank));
    bool all = !ane_mil_argument(call, "axes");
    for (int i = 0; i < call->shape.rank; i++) {
        bool single = call->shape.dims[i] == 1;
        if (all && single) call->axes |= 1u << i;
        if (!single && call->axes >> i & 1) return mil_type_error("axis %d is not of size 1", i);
    }
    drop_axes(&call->shape, call->axes);
    return ANE_OK;
}

static ane_status infer_expand_dims(mil_call *call) {
    const mil_shape *x = mil_input_shape(call, 0);
    int rank = x->rank + ane_mil_list(call, "axes").count;
    if (rank > MIL_MAX_RANK) return mil_type_error("the result would have %d axes", rank);
    ANE_TRY(ane_mil_read_axes(call, rank));
    call->shape.rank = rank;
    for (int i = 0, from = 0; i < rank; i++)
        call->shape.dims[i] = call->axes >> i & 1 ? 1 : x->dims[from++];
    return ANE_OK;
}

static ane_status infer_transpose(mil_call *call) {
    const mil_shape *x = mil_input_shape(call, 0);
    mil_list perm;
    ANE_TRY(ane_mil_sized_list(call, "perm", x->rank, 0, &perm));
    for (int i = 0; i < x->rank; i++) {
        int axis;
        ANE_TRY(ane_mil_add_axis(perm.items[i], x->rank, &call->axes, &axis));
        call->step[i] = axis;
        call->shape.dims[i] = x->dims[axis];
    }
    return ANE_OK;
}

static ane_status set_slice(mil_call *call, int axis, int64_t begin, int64_t step, int64_t extent) {
    int64_t size = call->shape.dims[axis], last = begin + (extent - 1) * step;
    if (extent < 1 || ANE_MIN(begin, last) < 0 || ANE_MAX(begin, last) >= size)
        return mil_type_error("on axis %d, %" PRId64 " elements from %" PRId64
                              " do not fit in a size of %" PRId64,
                              axis, ANE_MAX(extent, 0), begin, size);
    call->begin[axis] = begin;
    call->step[axis] = step;
    call->extent[axis] = call->shape.dims[axis] = extent;
    return ANE_OK;
}

static ane_status infer_slice_by_size(mil_call *call) {
    mil_list begins, sizes;
    ANE_TRY(ane_mil_sized_list(call, "begin", call->shape.rank, 0, &begins));
    ANE_TRY(ane_mil_sized_list(call, "size", call->shape.rank, 0, &sizes));
    for (int i = 0; i < call->shape.rank; i++) {
        int64_t dim = call->shape.dims[i];
        int64_t begin = begins.items[i] < 0 ? begins.items[i] + dim : begins.items[i];
        ANE_TRY(set_slice(call, i, begin, 1, sizes.items[i] == -1 ? dim - begin : sizes.items[i]));
    }
    return ANE_OK;
}

// Clamps the begin or end of a slice as Python does. A negative index counts from the end.
static int64_t clamp_index(int64_t index, int64_t size, int64_t step) {
    if (index < 0) index += size;
    int64_t lowest = step < 0 ? -1 : 0;
    return ANE_MIN(ANE_MAX(index, lowest), size + lowest);
}

static ane_status infer_slice_by_index(mil_call *call) {
    int rank = call->shape.rank;
    mil_list begins, ends, steps, from_start, to_end, squeezed;
    ANE_TRY(ane_mil_sized_list(call, "begin", rank, 0, &begins));
    ANE_TRY(ane_mil_sized_list(call, "end", rank, 0, &ends));
    ANE_TRY(ane_mil_sized_list(call, "stride", rank, 1, &steps));
    ANE_TRY(ane_mil_sized_list(call, "begin_mask", rank, 0, &from_start));
    ANE_TRY(ane_mil_sized_list(call, "end_mask", rank, 0, &to_end));
    ANE_TRY(ane_mil_sized_list(call, "squeeze_mask", rank, 0, &squeezed));
    for (int i = 0; i < rank; i++) {
        int64_t size = call->shape.dims[i], step = squeezed.items[i] ? 1 : steps.items[i];
        if (step == 0) return mil_type_error("stride is 0 on axis %d", i);
        int64_t beyond = step < 0 ? -2 * size : 2 * size;
        int64_t begin = clamp_index(from_start.items[i] ? -beyond : begins.items[i], size, step);
        int64_t end = clamp_index(to_end.items[i] ? beyond : ends.items[i], size, step);
        int64_t extent = (end - begin + step + (step < 0 ? 1 : -1)) / step;
        if (squeezed.items[i]) call->axes |= 1u << i;
        ANE_TRY(set_slice(call, i, begin, step, squeezed.items[i] ? 1 : extent));
    }
    drop_axes(&call->shape, call->axes);
    return ANE_OK;
}

// A scalar is joined as if it had one axis.
static const mil_shape *shape_to_join(const mil_operand *operand) {
    static const mil_shape single = {1, {1}};
    const mil_shape *shape = &operand->variable->type->shape;
    return shape->rank ? shape : &single;
}

static ane_status infer_concat(mil_call *call) {
    const mil_shape *first = shape_to_join(call->operands[0]);
    call->shape = *first;
    bool interleave = ane_mil_number(call, "interleave") != 0;
    int axis;
    ANE_TRY(
        ane_mil_add_axis((int64_t)ane_mil_number(call, "axis"), first->rank, &call->axes, &axis));
    for (const mil_operand *each = call->operands[0]->next; each; each = each->next) {
        const mil_shape *other = shape_to_join(each);
        mil_shape expected = *first;
        if (!interleave) expected.dims[axis] = other->dims[axis];
        if (!ane_mil_shape_equal(other, &expected))
            return mil_type_error("%s and %s cannot be joined on axis %d", MIL_SHAPE(first),
                                  MIL_SHAPE(other), axis);
        call->shape.dims[axis] += other->dims[axis];
    }
    return ANE_OK;
}

static ane_status infer_pad(mil_call *call) {
    mil_list pad = ane_mil_list(call, "pad");
    bool reflect = ane_mil_string_is(call, "mode", "reflect");
    if (!reflect && !ane_mil_string_is(call, "mode", "constant") &&
        !ane_mil_string_is(call, "mode", "replicate"))
        return mil_type_error("mode must be constant, reflect or replicate");
    if (pad.count % 2 || pad.count / 2 > call->shape.rank)
        return mil_type_error("pad has %d items, but needs a pair for each of the last axes",
                              pad.count);
    for (int i = 0; i < pad.count; i += 2) {
        int axis = call->shape.rank - (pad.count - i) / 2;
        int64_t before = pad.items[i], after = pad.items[i + 1];
        if (before < 0 || after < 0) return mil_type_error("pad is negative");
        if (reflect && ANE_MAX(before, after) >= call->shape.dims[axis])
            return mil_type_error("axis %d is too short to reflect", axis);
        call->begin[axis] = before;
        call->shape.dims[axis] += before + after;
    }
    return ANE_OK;
}

static ane_status repeat(mil_call *call, const mil_list *counts) {
    for (int i = 0; i < call->shape.rank; i++) {
        if (counts->items[i] < 1)
            return mil_type_error("the factor for axis %d is not positive", i);
        call->step[i] = counts->items[i];
        call->shape.dims[i] *= counts->items[i];
    }
    return ANE_OK;
}

static ane_status infer_tile(mil_call *call) {
    mil_list counts;
    ANE_TRY(ane_mil_sized_list(call, "reps", call->shape.rank, 1, &counts));
    return repeat(call, &counts);
}

static ane_status infer_upsample(mil_call *call) {
    int rank = call->shape.rank;
    if (rank < 3) return mil_type_error("x has rank %d, but needs 3 or more", rank);
    mil_list counts = {0};
    while (counts.count < rank - 2) counts.items[counts.count++] = 1;
    counts.items[counts.count++] = (int64_t)ane_mil_number(call, "scale_factor_height");
    counts.items[counts.count++] = (int64_t)ane_mil_number(call, "scale_factor_width");
    return repeat(call, &counts);
}

ane_status ane_mil_infer_movement(mil_call *call) {
    switch (call->code) {
        case MIL_IDENTITY: return ANE_OK;
        case MIL_RESHAPE: return infer_reshape(call);
        case MIL_SQUEEZE: return infer_squeeze(call);
        case MIL_EXPAND_DIMS: return infer_expand_dims(call);
        case MIL_TRANSPOSE: return infer_transpose(call);
        case MIL_SLICE_BY_SIZE: return infer_slice_by_size(call);
        case MIL_SLICE_BY_INDEX: return infer_slice_by_index(call);
        case MIL_CONCAT: return infer_concat(call);
        case MIL_PAD: return infer_pad(call);
        case MIL_TILE: return infer_tile(call);
        case MIL_UPSAMPLE: return infer_upsample(call);
        default: return mil_no_shape_rule(call);
    }
}
