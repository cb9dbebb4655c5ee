// Translates the ops that only move elements. Most become views of their operands.
#include "ane_train/devices/sim/translate.h"

static sim_view transpose(const mil_call *call, sim_view x) {
    sim_view result = x;
    for (int i = 0; i < x.rank; i++) {
        result.dims[i] = x.dims[call->step[i]];
        result.strides[i] = x.strides[call->step[i]];
    }
    return result;
}

static sim_view slice(sim_translator *t, const mil_call *call, sim_view x) {
    for (int i = 0; i < x.rank; i++)
        x = ane_sim_slice(x, i, call->begin[i], call->step[i], call->extent[i]);
    if (ane_quirk_on(t->quirks, ANE_QUIRK_SLICE_OVERFLOW) && call->begin[x.rank - 1])
        return ane_sim_map(t->plan, ane_sim_crop_overflow, x);
    return x;
}

// Repeats x by splitting each axis in two, one of which has a stride of 0. A tile turns [n] into
// [repeats, n], and an upsampling turns it into [n, repeats].
static sim_view repeat(const mil_call *call, sim_view x) {
    sim_view result = {.buffer = x.buffer, .offset = x.offset, .rank = 2 * x.rank};
    int own = call->code == MIL_TILE;
    for (int i = 0; i < x.rank; i++) {
        result.dims[2 * i + own] = x.dims[i];
        result.strides[2 * i + own] = x.strides[i];
        result.dims[2 * i + 1 - own] = call->step[i];
    }
    return result;
}

static sim_view concat(sim_translator *t, const mil_call *call) {
    sim_view result = ane_sim_tensor(t->plan, SIM_TEMPORARY, &call->shape);
    int axis = __builtin_ctz(call->axes);
    bool interleave = ane_mil_number(call, "interleave") != 0;
    ptrdiff_t begin = 0;
    for (const mil_operand *each = call->operands[0]; each; each = each->next) {
        sim_view part = ane_sim_view_of(t, each->variable);
        ptrdiff_t count = part.rank ? part.dims[axis] : 1;
        ptrdiff_t step = interleave ? result.dims[axis] / count : 1;
        ane_sim_move(t->plan, SIM_COPY, part, ane_sim_slice(result, axis, begin, step, count));
        begin += interleave ? 1 : count;
    }
    return result;
}

// Gives the `count` elements that pad one side of an axis. `edge` is the index of the element of x
// that is next to them.
static sim_view border(sim_translator *t, const mil_call *call, sim_view x, int axis,
                       ptrdiff_t edge, bool is_before, ptrdiff_t count) {
    if (ane_mil_string_is(call, "mode", "replicate")) return ane_sim_slice(x, axis, edge, 0, count);
    if (ane_mil_string_is(call, "mode", "reflect"))
        return ane_sim_slice(x, axis, is_before ? count : edge - 1, -1, count);
    return ane_sim_view_of(t, ane_mil_argument(call, "constant_val"));
}

static sim_view pad_axis(sim_translator *t, const mil_call *call, sim_view x, int axis) {
    mil_shape shape = ane_sim_shape_of(&x);
    shape.dims[axis] = call->shape.dims[axis];
    sim_view result = ane_sim_tensor(t->plan, SIM_TEMPORARY, &shape);
    ptrdiff_t size = x.dims[axis], before = call->begin[axis];
    ptrdiff_t after = result.dims[axis] - size - before;
    ane_sim_move(t->plan, SIM_COPY, x, ane_sim_slice(result, axis, before, 1, size));
    if (before)
        ane_sim_move(t->plan, SIM_COPY, border(t, call, x, axis, 0, true, before),
                     ane_sim_slice(result, axis, 0, 1, before));
    if (after)
        ane_sim_move(t->plan, SIM_COPY, border(t, call, x, axis, size - 1, false, after),
                     ane_sim_slice(result, axis, before + size, 1, after));
    return result;
}

static sim_view pad(sim_translator *t, const mil_call *call, sim_view x) {
    for (int axis = 0; axis < x.rank; axis++)
        if (x.dims[axis] != call->shape.dims[axis]) x = pad_axis(t, call, x, axis);
    return x;
}

sim_view ane_sim_translate_movement(sim_translator *t, const mil_call *call, sim_view x) {
    switch (call->code) {
        case MIL_TRANSPOSE: return transpose(call, x);
        case MIL_SLICE_BY_SIZE:
        case MIL_SLICE_BY_INDEX: return slice(t, call, x);
        case MIL_TILE:
        case MIL_UPSAMPLE: return repeat(call, x);
        case MIL_CONCAT: return concat(t, call);
        case MIL_PAD: return pad(t, call, x);
        default: return ane_sim_unsupported(t->plan, call->code);
    }
}
