// What the files of shape rules share. Each rule starts with the result like the first operand.
#pragma once

#include "ane_train/mil/ops.h"

#define mil_misfit(...) ane_fail(ANE_E_FORMAT, __VA_ARGS__)
#define mil_no_shape_rule(call) mil_misfit("the checker has no shape rule for %s", (call)->op->name)
#define MIL_SHAPE(shape) ane_mil_shape_name(shape).text

// A list that must have `count` items. If it was left out, they are all `otherwise`.
ane_status ane_mil_sized_list(const mil_call *call, const char *parameter, int count,
                              int64_t otherwise, mil_list *out);
// Counts a negative axis from the end, and adds it to the set `axes`, where it must be new.
ane_status ane_mil_add_axis(int64_t axis, int rank, unsigned *axes, int *out);
// Sets call->axes from the parameter `axes`.
ane_status ane_mil_read_axes(mil_call *call, int rank);
// If the parameter was given, it must have this shape.
ane_status ane_mil_expect_shape(const mil_call *call, const char *parameter, mil_shape shape);

ane_status ane_mil_infer_conv(mil_call *call);
ane_status ane_mil_infer_pool(mil_call *call);
// For the groups MIL_RENAMING and MIL_MOVEMENT.
ane_status ane_mil_infer_movement(mil_call *call);
