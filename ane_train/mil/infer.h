// Helpers for the shape rules. When a rule starts, the call's result has the type of its first
// operand, and the rule changes what differs.
#pragma once

#include "ane_train/mil/ops.h"

#define mil_type_error(...) ane_fail(ANE_E_FORMAT, __VA_ARGS__)
#define mil_no_shape_rule(call) \
    mil_type_error("the checker has no shape rule for %s", (call)->op->name)
#define MIL_SHAPE(shape) ane_mil_shape_name(shape).text

// Reads a list parameter that must have `count` items. If the parameter was left out, every item is
// `otherwise`.
ane_status ane_mil_sized_list(const mil_call *call, const char *parameter, int count,
                              int64_t otherwise, mil_list *out);
// Adds an axis to the bit set `axes`, and fails if it is there already. A negative axis counts from
// the end, and *out is the axis counted from the start.
ane_status ane_mil_add_axis(int64_t axis, int rank, unsigned *axes, int *out);
// Sets call->axes from the parameter `axes`.
ane_status ane_mil_read_axes(mil_call *call, int rank);
// If the parameter was given, it must have this shape.
ane_status ane_mil_expect_shape(const mil_call *call, const char *parameter, mil_shape shape);

ane_status ane_mil_infer_conv(mil_call *call);
ane_status ane_mil_infer_pool(mil_call *call);
// Infers the result of an op of the group MIL_RENAMING or MIL_MOVEMENT.
ane_status ane_mil_infer_movement(mil_call *call);
