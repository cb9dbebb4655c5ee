// Infers the result shapes of convolutions and pools, over one spatial axis or two.
#include <inttypes.h>

#include "ane_train/base/memory.h"
#include "ane_train/mil/infer.h"

// Reads a setting for the window's height and width. With one spatial axis, the height's is 1.
static ane_status read_pair(const mil_call *call, const char *parameter, int64_t out[2]) {
    int spatial = call->shape.rank - 2;
    mil_list list;
    ANE_TRY(ane_mil_sized_list(call, parameter, spatial, 1, &list));
    out[0] = spatial == 2 ? list.items[0] : 1;
    out[1] = list.items[spatial - 1];
    return out[0] > 0 && out[1] > 0 ? ANE_OK : mil_type_error("%s must be positive", parameter);
}

static int64_t span_of(const mil_window *window, int axis) {
    return (window->size[axis] - 1) * window->dilation[axis] + 1;
}

static ane_status read_custom_padding(mil_call *call) {
    int spatial = call->shape.rank - 2;
    mil_list pad;
    ANE_TRY(ane_mil_sized_list(call, "pad", 2 * spatial, 0, &pad));
    if (!ane_mil_string_is(call, "pad_type", "custom")) return ANE_OK;
    for (int i = 0; i < spatial; i++) {
        if (pad.items[2 * i] < 0 || pad.items[2 * i + 1] < 0)
            return mil_type_error("pad is negative");
        call->window.before[2 - spatial + i] = pad.items[2 * i];
        call->window.after[2 - spatial + i] = pad.items[2 * i + 1];
    }
    return ANE_OK;
}

// Reads the window's strides, dilations and padding. Its size must be set already.
static ane_status read_window(mil_call *call) {
    mil_window *window = &call->window;
    ANE_TRY(read_pair(call, "strides", window->stride));
    ANE_TRY(read_pair(call, "dilations", window->dilation));
    ANE_TRY(read_custom_padding(call));
    if (ane_mil_string_is(call, "pad_type", "custom") ||
        ane_mil_string_is(call, "pad_type", "valid"))
        return ANE_OK;
    bool lower = ane_mil_string_is(call, "pad_type", "same_lower");
    if (!lower && !ane_mil_string_is(call, "pad_type", "same"))
        return mil_type_error("pad_type must be valid, custom, same or same_lower");
    for (int i = 2 - (call->shape.rank - 2); i < 2; i++) {
        int64_t stride = window->stride[i], in = mil_dim_from_end(&call->shape, 2 - i);
        int64_t last = call->code == MIL_CONV_TRANSPOSE ? stride : (in - 1) % stride + 1;
        int64_t total = ANE_MAX(span_of(window, i) - last, 0);
        window->before[i] = (total + lower) / 2;
        window->after[i] = total - window->before[i];
    }
    return ANE_OK;
}

static int64_t positions(const mil_call *call, int axis, int64_t in) {
    const mil_window *window = &call->window;
    int64_t stride = window->stride[axis], padding = window->before[axis] + window->after[axis];
    if (call->code == MIL_CONV_TRANSPOSE)
        return (in - 1) * stride + span_of(window, axis) - padding;
    int64_t slack = in + padding - span_of(window, axis);
    if (slack < 0) return 0;
    int64_t count = slack / stride + 1;
    // With ceil_mode, a last partial window counts if it starts before the padding at the end.
    bool extra = slack % stride && count * stride < in + window->before[axis];
    return count + (extra && ane_mil_number(call, "ceil_mode") != 0);
}

static ane_status slide(mil_call *call) {
    ANE_TRY(read_window(call));
    int rank = call->shape.rank;
    for (int axis = 2; axis < rank; axis++) {
        call->shape.dims[axis] = positions(call, 2 - rank + axis, call->shape.dims[axis]);
        if (call->shape.dims[axis] < 1)
            return mil_type_error("the kernel does not fit on axis %d", axis);
    }
    call->terms *= (double)call->window.size[0] * (double)call->window.size[1];
    return ANE_OK;
}

static ane_status expect_spatial(const mil_call *call) {
    if (call->shape.rank == 3 || call->shape.rank == 4) return ANE_OK;
    return mil_type_error("x has rank %d, but needs 4", call->shape.rank);
}

// A transposed convolution may be up to a stride longer than its inputs reach.
static ane_status take_output_shape(mil_call *call) {
    if (!ane_mil_argument(call, "output_shape")) return ANE_OK;
    int rank = call->shape.rank;
    mil_list wanted;
    ANE_TRY(ane_mil_sized_list(call, "output_shape", rank, 0, &wanted));
    for (int axis = 0; axis < rank; axis++) {
        int64_t more = wanted.items[axis] - call->shape.dims[axis];
        if (more < 0 || more >= (axis < 2 ? 1 : call->window.stride[2 - rank + axis]))
            return mil_type_error("output_shape does not fit the result %s",
                                  MIL_SHAPE(&call->shape));
        call->shape.dims[axis] += more;
    }
    return ANE_OK;
}

ane_status ane_mil_infer_conv(mil_call *call) {
    ANE_TRY(expect_spatial(call));
    const mil_shape *x = mil_input_shape(call, 0), *weight = mil_input_shape(call, 1);
    int64_t groups = (int64_t)ane_mil_number(call, "groups"), in = x->dims[1];
    bool transposed = call->code == MIL_CONV_TRANSPOSE;
    if (weight->rank != x->rank)
        return mil_type_error("the weight has rank %d, and x has %d", weight->rank, x->rank);
    if (groups < 1 || in % groups || weight->dims[0] % groups)
        return mil_type_error("%" PRId64 " groups do not divide the channels", groups);
    if (in != (transposed ? weight->dims[0] : weight->dims[1] * groups))
        return mil_type_error("the weight %s does not take the %" PRId64 " channels of x",
                              MIL_SHAPE(weight), in);
    int64_t group_in = in / groups;
    call->terms = (double)group_in;
    call->shape.dims[1] = transposed ? weight->dims[1] * groups : weight->dims[0];
    call->window.size[0] = x->rank == 4 ? weight->dims[2] : 1;
    call->window.size[1] = mil_dim_from_end(weight, 1);
    ANE_TRY(slide(call));
    ANE_TRY(take_output_shape(call));
    return ane_mil_expect_shape(call, "bias", (mil_shape){1, {call->shape.dims[1]}});
}

ane_status ane_mil_infer_pool(mil_call *call) {
    ANE_TRY(expect_spatial(call));
    ANE_TRY(read_pair(call, "kernel_sizes", call->window.size));
    return slide(call);
}
