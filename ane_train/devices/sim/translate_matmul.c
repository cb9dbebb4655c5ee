// Translates matmuls and convolutions, which sum in the fixed-point accumulator.
#include "ane_train/devices/sim/translate.h"

// Gives the axis of the result along which the op's constant weights have their output channels, or
// -1 if it has no constant weights.
static int channel_axis(const mil_call *call) {
    if (call->code == MIL_CONV || call->code == MIL_CONV_TRANSPOSE) return 1;
    bool has_weights =
        ane_mil_is_constant(mil_input(call, 1)) && mil_input_shape(call, 1)->rank > 1;
    return has_weights ? call->shape.rank - 1 : -1;
}

// Tells whether a variable is a constant that, broadcast to `shape`, varies only along `axis`.
static bool is_constant_along(const mil_variable *variable, const mil_shape *shape, int axis) {
    const mil_shape *own = &variable->type->shape;
    return variable->value && own->rank <= shape->rank &&
           ane_mil_shape_count(own) == (double)shape->dims[axis] &&
           mil_dim_from_end(own, shape->rank - axis) == shape->dims[axis];
}

// Gives the values that the op's sums start from, one for each output channel, in the given shape.
// Gives the scalar 0 if there are none. They are the op's bias, or else a constant that the one
// reader of its result adds to each channel, since Apple's compiler makes that a bias too.
static sim_view bias_of(sim_translator *t, const mil_statement *statement, const mil_shape *shape) {
    const mil_call *call = statement->call;
    const mil_variable *bias = ane_mil_argument(call, "bias");
    sim_variable *result = &t->variables[statement->results->index];
    const mil_call *reader = result->reads == 1 ? result->last_reader : NULL;
    int axis = channel_axis(call);
    if (!bias && axis >= 0 && reader && reader->code == MIL_ADD &&
        is_constant_along(mil_input(reader, 1), &call->shape, axis)) {
        bias = mil_input(reader, 1);
        result->includes_bias = true;
    }
    if (!bias) return ane_sim_scalar(t->plan, 0);
    return ane_sim_reshape(t->plan, ane_sim_view_of(t, bias), shape);
}

static sim_view as_matrix(sim_view x, bool transpose) {
    if (x.rank == 1) {
        mil_shape row = {2, {1, x.dims[0]}};
        x = ane_sim_broadcast(x, &row);
        x.strides[1] = 1;
    }
    return transpose ? ane_sim_swap_axes(x, x.rank - 2, x.rank - 1) : x;
}

static sim_view matmul(sim_translator *t, const mil_statement *statement, sim_view x) {
    const mil_call *call = statement->call;
    if (ane_quirk_on(t->quirks, ANE_QUIRK_ALIGNED_MATMUL) && (int64_t)call->terms % 32)
        return ane_sim_broadcast(ane_sim_scalar(t->plan, 0), &call->shape);
    sim_view y = sim_argument(t, call, "y");
    x = as_matrix(x, x.rank > 1 && ane_mil_number(call, "transpose_x") != 0);
    y = as_matrix(y, y.rank == 1 || ane_mil_number(call, "transpose_y") != 0);
    mil_shape channels = {1, {y.dims[y.rank - 1]}};
    return ane_sim_matmul(t->plan, x, y, bias_of(t, statement, &channels));
}

static sim_view linear(sim_translator *t, const mil_statement *statement, sim_view x) {
    sim_view weight = as_matrix(sim_argument(t, statement->call, "weight"), true);
    sim_view bias = bias_of(t, statement, &(mil_shape){1, {weight.dims[1]}});
    return ane_sim_matmul(t->plan, as_matrix(x, false), weight, bias);
}

// Gives the patches of x as [batch, channels, taps, positions], where a tap is one element of the
// kernel. For a 1x1 kernel with stride 1 and no padding, x itself has that layout.
static sim_view patches(sim_translator *t, const mil_call *call, sim_view x) {
    const mil_window *window = &call->window;
    mil_shape shape = {4,
                       {x.dims[0], x.dims[1], window->size[0] * window->size[1],
                        call->shape.dims[2] * call->shape.dims[3]}};
    bool is_pointwise = shape.dims[2] == 1;
    for (int i = 0; i < 2; i++)
        is_pointwise &= window->stride[i] == 1 && !window->before[i] && !window->after[i];
    if (is_pointwise) return x;
    sim_view result = ane_sim_tensor(t->plan, SIM_TEMPORARY, &shape);
    ane_sim_add_step(t->plan, (sim_step){.kind = SIM_PATCHES,
                                         .op = call->code,
                                         .view_count = 2,
                                         .views = {result, x},
                                         .window = *window,
                                         .width = (ptrdiff_t)call->shape.dims[3]});
    return result;
}

static sim_view conv(sim_translator *t, const mil_statement *statement, sim_view x) {
    const mil_call *call = statement->call;
    sim_plan *plan = t->plan;
    int64_t groups = (int64_t)ane_mil_number(call, "groups");
    int64_t in = x.dims[1] / groups, out = call->shape.dims[1] / groups;
    int64_t taps = call->window.size[0] * call->window.size[1];
    sim_view weight = sim_argument(t, call, "weight");
    if (call->code == MIL_CONV_TRANSPOSE) {
        weight = ane_sim_reshape(plan, weight, &(mil_shape){4, {groups, in, out, taps}});
        weight = ane_sim_swap_axes(weight, 1, 2);
    }
    weight = ane_sim_reshape(plan, weight, &(mil_shape){3, {groups, out, in * taps}});
    mil_shape columns = {4,
                         {x.dims[0], groups, in * taps, call->shape.dims[2] * call->shape.dims[3]}};
    sim_view bias = bias_of(t, statement, &(mil_shape){3, {groups, out, 1}});
    return ane_sim_matmul(plan, weight, ane_sim_reshape(plan, patches(t, call, x), &columns), bias);
}

sim_view ane_sim_translate_matmul(sim_translator *t, const mil_statement *statement, sim_view x) {
    switch (statement->call->code) {
        case MIL_MATMUL: return matmul(t, statement, x);
        case MIL_LINEAR: return linear(t, statement, x);
        case MIL_CONV:
        case MIL_CONV_TRANSPOSE: return conv(t, statement, x);
        default: return ane_sim_unsupported(t->plan, statement->call->code);
    }
}
