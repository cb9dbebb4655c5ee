// Infers the result types of elementwise ops, matmuls, reductions and norms.
#include "ane_train/mil/infer.h"

#include <inttypes.h>
#include <string.h>

#include "ane_train/base/memory.h"

ane_status ane_mil_sized_list(const mil_call *call, const char *parameter, int count,
                              int64_t otherwise, mil_list *out) {
    *out = ane_mil_list(call, parameter);
    if (!ane_mil_argument(call, parameter))
        while (out->count < count) out->items[out->count++] = otherwise;
    if (out->count == count) return ANE_OK;
    return mil_type_error("%s has %d items, but needs %d", parameter, out->count, count);
}

ane_status ane_mil_add_axis(int64_t axis, int rank, unsigned *axes, int *out) {
    if (axis < -rank || axis >= rank)
        return mil_type_error("there is no axis %" PRId64 " at rank %d", axis, rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    if (*axes >> *out & 1) return mil_type_error("axis %d is named twice", *out);
    *axes |= 1u << *out;
    return ANE_OK;
}

ane_status ane_mil_read_axes(mil_call *call, int rank) {
    mil_list axes = ane_mil_list(call, "axes");
    int axis;
    for (int i = 0; i < axes.count; i++)
        ANE_TRY(ane_mil_add_axis(axes.items[i], rank, &call->axes, &axis));
    return ANE_OK;
}

ane_status ane_mil_expect_shape(const mil_call *call, const char *parameter, mil_shape shape) {
    const mil_variable *given = ane_mil_argument(call, parameter);
    if (!given || ane_mil_shape_equal(&given->type->shape, &shape)) return ANE_OK;
    return mil_type_error("%s has the shape %s, but needs %s", parameter,
                          MIL_SHAPE(&given->type->shape), MIL_SHAPE(&shape));
}

// Broadcasts two shapes together, by NumPy's rules.
static ane_status broadcast(mil_shape a, mil_shape b, mil_shape *out) {
    out->rank = ANE_MAX(a.rank, b.rank);
    for (int back = 1; back <= out->rank; back++) {
        int64_t m = mil_dim_from_end(&a, back), n = mil_dim_from_end(&b, back);
        if (m != n && m != 1 && n != 1)
            return mil_type_error("the shapes %s and %s do not broadcast", MIL_SHAPE(&a),
                                  MIL_SHAPE(&b));
        out->dims[out->rank - back] = ANE_MAX(m, n);
    }
    return ANE_OK;
}

static ane_status infer_select(mil_call *call) {
    const mil_type *condition = mil_input(call, 2)->type;
    if (!mil_is(condition, MIL_BOOL))
        return mil_type_error("cond is %s, not bool", ane_mil_type_name(condition).text);
    ANE_TRY(broadcast(call->shape, *mil_input_shape(call, 1), &call->shape));
    return broadcast(call->shape, condition->shape, &call->shape);
}

static ane_status infer_cast(mil_call *call) {
    const char *name = mil_input(call, 1)->value->literal->text;
    if (ane_mil_element_parse(name, strlen(name), &call->element)) return ANE_OK;
    return mil_type_error("dtype names no element type");
}

static ane_status infer_gelu(const mil_call *call) {
    if (ane_mil_string_is(call, "mode", "EXACT") ||
        ane_mil_string_is(call, "mode", "TANH_APPROXIMATION") ||
        ane_mil_string_is(call, "mode", "SIGMOID_APPROXIMATION"))
        return ANE_OK;
    return mil_type_error("mode must be EXACT, TANH_APPROXIMATION or SIGMOID_APPROXIMATION");
}

static mil_shape batch_of(mil_shape shape) {
    shape.rank = ANE_MAX(shape.rank - 2, 0);
    return shape;
}

// An operand of rank 1 is a row on the left and a column on the right, and its axis is dropped.
static ane_status infer_matmul(mil_call *call) {
    const mil_shape *x = mil_input_shape(call, 0), *y = mil_input_shape(call, 1);
    if (x->rank == 0 || y->rank == 0) return mil_type_error("an operand is a scalar");
    bool flip_x = x->rank > 1 && ane_mil_number(call, "transpose_x") != 0;
    bool flip_y = y->rank == 1 || ane_mil_number(call, "transpose_y") != 0;
    int64_t inner = mil_dim_from_end(x, flip_x ? 2 : 1);
    int64_t other_inner = mil_dim_from_end(y, flip_y ? 1 : 2);
    if (inner != other_inner)
        return mil_type_error("%s and %s have the inner sizes %" PRId64 " and %" PRId64,
                              MIL_SHAPE(x), MIL_SHAPE(y), inner, other_inner);
    mil_shape *shape = &call->shape;
    ANE_TRY(broadcast(batch_of(*x), batch_of(*y), shape));
    if (x->rank > 1) shape->dims[shape->rank++] = mil_dim_from_end(x, flip_x ? 1 : 2);
    if (y->rank > 1) shape->dims[shape->rank++] = mil_dim_from_end(y, flip_y ? 2 : 1);
    call->terms = (double)inner;
    return ANE_OK;
}

static ane_status infer_linear(mil_call *call) {
    const mil_shape *x = mil_input_shape(call, 0), *weight = mil_input_shape(call, 1);
    if (x->rank == 0 || weight->rank != 2 || weight->dims[1] != mil_dim_from_end(x, 1))
        return mil_type_error("the weight %s is not [out, in] for %s", MIL_SHAPE(weight),
                              MIL_SHAPE(x));
    call->shape.dims[x->rank - 1] = weight->dims[0];
    call->terms = (double)weight->dims[1];
    return ane_mil_expect_shape(call, "bias", (mil_shape){1, {weight->dims[0]}});
}

static ane_status infer_attention(mil_call *call) {
    mil_shape key = *mil_input_shape(call, 0);
    int rank = key.rank;
    if (rank < 3) return mil_type_error("query has rank %d, but needs 3 or more", rank);
    int64_t length = mil_dim_from_end(mil_input_shape(call, 1), 2), depth = key.dims[rank - 1];
    int64_t width = mil_dim_from_end(mil_input_shape(call, 2), 1);
    key.dims[rank - 2] = length;
    ANE_TRY(ane_mil_expect_shape(call, "key", key));
    key.dims[rank - 1] = call->shape.dims[rank - 1] = width;
    call->terms = (double)length * (double)(depth + width) / (double)width;
    return ane_mil_expect_shape(call, "value", key);
}

static ane_status infer_reduction(mil_call *call) {
    const mil_shape *x = mil_input_shape(call, 0);
    ANE_TRY(ane_mil_read_axes(call, x->rank));
    bool keep = ane_mil_number(call, "keep_dims") != 0;
    call->shape.rank = 0;
    for (int i = 0; i < x->rank; i++) {
        bool reduced = call->axes >> i & 1;
        if (reduced) call->terms *= (double)x->dims[i];
        if (keep || !reduced) call->shape.dims[call->shape.rank++] = reduced ? 1 : x->dims[i];
    }
    return ANE_OK;
}

static ane_status expect_affine(const mil_call *call, mil_shape shape) {
    ANE_TRY(ane_mil_expect_shape(call, "gamma", shape));
    return ane_mil_expect_shape(call, "beta", shape);
}

static ane_status infer_layer_norm(mil_call *call) {
    ANE_TRY(ane_mil_read_axes(call, call->shape.rank));
    mil_shape normalised = {0};
    for (int i = 0; i < call->shape.rank; i++)
        if (call->axes >> i & 1) normalised.dims[normalised.rank++] = call->shape.dims[i];
    return expect_affine(call, normalised);
}

static ane_status infer_batch_norm(mil_call *call) {
    if (call->shape.rank < 3)
        return mil_type_error("x has rank %d, but needs 3 or more", call->shape.rank);
    mil_shape channels = {1, {call->shape.dims[1]}};
    call->axes = 1u << 1;
    ANE_TRY(ane_mil_expect_shape(call, "mean", channels));
    ANE_TRY(ane_mil_expect_shape(call, "variance", channels));
    return expect_affine(call, channels);
}

// Checks that all tensors and float settings have one element type. Conditions and masks are
// exempt.
static ane_status match_elements(const mil_call *call) {
    for (int i = 0; call->op->parameters[i].name; i++) {
        const mil_parameter *parameter = &call->op->parameters[i];
        if (ane_mil_is_setting(parameter->takes) && parameter->takes != MIL_TAKES_FLOAT) continue;
        if (strcmp(parameter->name, "cond") == 0 || strcmp(parameter->name, "attn_mask") == 0)
            continue;
        for (const mil_operand *each = call->operands[i]; each; each = each->next) {
            mil_element element = each->variable->type->element;
            if (!mil_same_element(element, call->element))
                return mil_type_error("%s is %s, among operands that are %s", parameter->name,
                                      ane_mil_element_name(element).text,
                                      ane_mil_element_name(call->element).text);
        }
    }
    return ANE_OK;
}

static ane_status infer_by_op(mil_call *call) {
    int axis;
    switch (call->code) {
        case MIL_CONV:
        case MIL_CONV_TRANSPOSE: return ane_mil_infer_conv(call);
        case MIL_MAX_POOL:
        case MIL_AVG_POOL: return ane_mil_infer_pool(call);
        case MIL_MATMUL: return infer_matmul(call);
        case MIL_LINEAR: return infer_linear(call);
        case MIL_ATTENTION: return infer_attention(call);
        case MIL_SELECT: return infer_select(call);
        case MIL_CAST: return infer_cast(call);
        case MIL_LAYER_NORM: return infer_layer_norm(call);
        case MIL_BATCH_NORM: return infer_batch_norm(call);
        case MIL_SOFTMAX:
            return ane_mil_add_axis((int64_t)ane_mil_number(call, "axis"), call->shape.rank,
                                    &call->axes, &axis);
        default: return mil_no_shape_rule(call);
    }
}

ane_status ane_mil_infer(mil_call *call) {
    call->element = mil_input(call, 0)->type->element;
    call->shape = *mil_input_shape(call, 0);
    call->terms = 1;
    ANE_TRY(match_elements(call));
    if (call->op->group == MIL_COMPARISON) call->element = (mil_element){MIL_BOOL, 0};
    switch (call->op->group) {
        case MIL_BINARY:
        case MIL_COMPARISON: return broadcast(call->shape, *mil_input_shape(call, 1), &call->shape);
        case MIL_REDUCTION: return infer_reduction(call);
        case MIL_RENAMING:
        case MIL_MOVEMENT: return ane_mil_infer_movement(call);
        case MIL_UNARY: return call->code == MIL_GELU ? infer_gelu(call) : ANE_OK;
        case MIL_MULTIPLY_ACCUMULATE:
        case MIL_OTHER: return infer_by_op(call);
    }
    return mil_no_shape_rule(call);
}
