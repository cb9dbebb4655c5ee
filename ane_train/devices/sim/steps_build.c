// Builds a plan's steps.
#include "ane_train/devices/sim/steps.h"

#include <math.h>

#include "ane_train/base/memory.h"

static ane_status add_buffer(sim_plan *plan, sim_storage storage, double count) {
    if (count > SIM_MAX_ELEMENTS)
        return ane_fail(ANE_E_DEVICE, "a tensor of %.0f elements is too large to simulate", count);
    ANE_TRY(ane_reserve(&plan->buffers, &plan->buffer_capacity, plan->buffer_count + 1,
                        sizeof *plan->buffers));
    sim_buffer buffer = {.storage = storage, .count = (size_t)count, .first_step = SIZE_MAX};
    if (storage == SIM_CONSTANT) {
        buffer.data = ane_alloc(buffer.count, sizeof *buffer.data);
        if (!buffer.data) return ANE_E_MEMORY;
    }
    plan->buffers[plan->buffer_count++] = buffer;
    return ANE_OK;
}

sim_view ane_sim_tensor(sim_plan *plan, sim_storage storage, const mil_shape *shape) {
    sim_view view = ane_sim_dense_view(shape);
    view.buffer = plan->buffer_count;
    if (!plan->status) plan->status = add_buffer(plan, storage, ane_mil_shape_count(shape));
    return view;
}

sim_view ane_sim_unsupported(sim_plan *plan, mil_opcode op) {
    if (!plan->status)
        plan->status =
            ane_fail(ANE_E_DEVICE, "the simulator cannot run %s", ane_mil_op_of(op)->name);
    return (sim_view){0};
}

sim_view ane_sim_scalar(sim_plan *plan, float value) {
    sim_view view = ane_sim_tensor(plan, SIM_CONSTANT, &(mil_shape){0});
    if (!plan->status)
        ane_sim_rows_portable.narrow(&value, plan->buffers[view.buffer].data, 1, false);
    return view;
}

void ane_sim_add_step(sim_plan *plan, sim_step step) {
    if (!plan->status)
        plan->status = ane_reserve(&plan->steps, &plan->step_capacity, plan->step_count + 1,
                                   sizeof *plan->steps);
    if (plan->status) return;
    for (int i = 0; i < step.view_count; i++) {
        sim_buffer *buffer = &plan->buffers[step.views[i].buffer];
        buffer->first_step = ANE_MIN(buffer->first_step, plan->step_count);
        buffer->last_step = plan->step_count;
    }
    plan->steps[plan->step_count++] = step;
}

// Tells whether `axis` can be collapsed into the last axis of `collapsed`. It can if, in every
// view, that axis has the stride strides[axis] * dims[axis].
static bool can_collapse(const sim_step *step, const sim_step *collapsed, int axis) {
    for (int i = 0; i < step->view_count; i++) {
        const sim_view *view = &step->views[i], *so_far = &collapsed->views[i];
        if (so_far->strides[so_far->rank - 1] != view->strides[axis] * view->dims[axis])
            return false;
    }
    return true;
}

// Collapses the axes of a step whose views all have one shape, so that they are as few and as long
// as they can be. For example, dense [2, 3, 4] views become [1, 24], as at least two axes remain.
static sim_step collapse_axes(const sim_step *step) {
    sim_step collapsed = *step;
    for (int i = 0; i < step->view_count; i++) collapsed.views[i].rank = 0;
    for (int axis = 0; axis < step->views[0].rank; axis++) {
        if (step->views[0].dims[axis] == 1) continue;
        bool joins = collapsed.views[0].rank > 0 && can_collapse(step, &collapsed, axis);
        for (int i = 0; i < step->view_count; i++) {
            sim_view *view = &collapsed.views[i];
            if (!joins) view->dims[view->rank++] = 1;
            view->dims[view->rank - 1] *= step->views[i].dims[axis];
            view->strides[view->rank - 1] = step->views[i].strides[axis];
        }
    }
    for (int i = 0; i < step->view_count; i++) {
        sim_view *view = &collapsed.views[i];
        while (view->rank < 2) {
            view->dims[view->rank] = view->strides[view->rank] = 1;
            *view = ane_sim_swap_axes(*view, 0, view->rank);
            view->rank++;
        }
    }
    return collapsed;
}

void ane_sim_move(sim_plan *plan, sim_step_kind kind, sim_view from, sim_view to) {
    if (plan->status) return;
    if (from.rank < to.rank) {
        mil_shape shape = ane_sim_shape_of(&to);
        from = ane_sim_broadcast(from, &shape);
    }
    sim_step step = collapse_axes(&(sim_step){.kind = kind, .view_count = 2, .views = {to, from}});
    // In a transposition, make the source's contiguous axis one of the last two, so that the copy
    // kernel can transpose whole blocks.
    int beside = step.views[1].rank - 2;
    for (int axis = 0; axis < beside; axis++) {
        if (step.views[1].strides[axis] != 1) continue;
        for (int i = 0; i < 2; i++) step.views[i] = ane_sim_swap_axes(step.views[i], axis, beside);
        break;
    }
    ane_sim_add_step(plan, step);
}

sim_view ane_sim_reshape(sim_plan *plan, sim_view x, const mil_shape *shape) {
    if (ane_sim_is_dense(&x)) {
        sim_view result = ane_sim_dense_view(shape);
        result.buffer = x.buffer;
        result.offset = x.offset;
        return result;
    }
    sim_view result = ane_sim_tensor(plan, SIM_TEMPORARY, shape), to = x;
    if (plan->status) return result;
    to.buffer = result.buffer;
    to.offset = 0;
    ptrdiff_t stride = 1;
    for (int i = to.rank - 1; i >= 0; i--) {
        to.strides[i] = stride;
        stride *= to.dims[i];
    }
    ane_sim_move(plan, SIM_COPY, x, to);
    return result;
}

sim_view ane_sim_densify(sim_plan *plan, sim_view x) {
    mil_shape shape = ane_sim_shape_of(&x);
    return ane_sim_reshape(plan, x, &shape);
}

// Gives the shape that the step's operands broadcast to.
static mil_shape common_shape(const sim_step *step) {
    mil_shape shape = {0};
    for (int i = 1; i < step->view_count; i++)
        shape.rank = ANE_MAX(shape.rank, step->views[i].rank);
    for (int back = 1; back <= shape.rank; back++) {
        int64_t *dim = &shape.dims[shape.rank - back];
        for (int i = 1; i < step->view_count; i++) {
            const sim_view *view = &step->views[i];
            if (back <= view->rank) *dim = ANE_MAX(*dim, view->dims[view->rank - back]);
        }
    }
    return shape;
}

// Adds an elementwise step, and creates its result, views[0]. The operands are made dense and then
// broadcast, so their rows have a stride of 0 or 1.
static sim_view add_elementwise(sim_plan *plan, sim_step step) {
    mil_shape shape = common_shape(&step);
    for (int i = 1; i < step.view_count; i++)
        step.views[i] = ane_sim_broadcast(ane_sim_densify(plan, step.views[i]), &shape);
    step.views[0] = ane_sim_tensor(plan, SIM_TEMPORARY, &shape);
    if (!plan->status) ane_sim_add_step(plan, collapse_axes(&step));
    return step.views[0];
}

sim_view ane_sim_map(sim_plan *plan, sim_function function, sim_view x) {
    return add_elementwise(
        plan, (sim_step){.kind = SIM_MAP, .function = function, .view_count = 2, .views[1] = x});
}

sim_view ane_sim_combine(sim_plan *plan, mil_opcode op, sim_view x, sim_view y) {
    if (!ane_sim_rows_portable.combine[op]) return ane_sim_unsupported(plan, op);
    return add_elementwise(
        plan, (sim_step){.kind = SIM_COMBINE, .op = op, .view_count = 3, .views = {{0}, x, y}});
}

sim_view ane_sim_select(sim_plan *plan, sim_view condition, sim_view yes, sim_view no) {
    return add_elementwise(
        plan, (sim_step){.kind = SIM_SELECT, .view_count = 4, .views = {{0}, condition, yes, no}});
}

// A reduction takes two steps: one sums or compares into fp32 totals, and one rounds those to fp16.
// Buffers hold fp16, so the totals get an extra axis of size 2.
sim_view ane_sim_reduce(sim_plan *plan, mil_opcode op, sim_view x, unsigned axes) {
    mil_shape whole = ane_sim_shape_of(&x), reduced = whole;
    for (int i = 0; i < x.rank; i++)
        if (axes >> i & 1) reduced.dims[i] = 1;
    mil_shape pairs = reduced;
    pairs.dims[pairs.rank++] = 2;
    sim_view totals = ane_sim_tensor(plan, SIM_TEMPORARY, &pairs);
    sim_view result = ane_sim_tensor(plan, SIM_TEMPORARY, &reduced);
    x = ane_sim_densify(plan, x);
    if (plan->status) return result;
    totals.rank--;

    sim_step reduction = {.kind = SIM_REDUCE, .view_count = 2};
    switch (op) {
        case MIL_REDUCE_SUM:
        case MIL_REDUCE_MEAN: reduction.op = MIL_ADD; break;
        case MIL_REDUCE_MAX:
            reduction.op = MIL_MAXIMUM;
            reduction.number = -INFINITY;
            break;
        case MIL_REDUCE_MIN:
            reduction.op = MIL_MINIMUM;
            reduction.number = INFINITY;
            break;
        default: return ane_sim_unsupported(plan, op);
    }
    reduction.views[0] = ane_sim_broadcast(totals, &whole);
    reduction.views[1] = x;
    ane_sim_add_step(plan, collapse_axes(&reduction));

    sim_step round = {.kind = SIM_ROUND, .number = 1, .view_count = 2, .views = {result, totals}};
    if (op == MIL_REDUCE_MEAN)
        round.number = (float)(ane_mil_shape_count(&whole) / ane_mil_shape_count(&reduced));
    ane_sim_add_step(plan, collapse_axes(&round));
    return result;
}

// Broadcasts all but the last two axes to those of `shape`.
static sim_view broadcast_batch(sim_view x, mil_shape shape) {
    for (int back = 1; back <= 2; back++) shape.dims[shape.rank - back] = x.dims[x.rank - back];
    sim_view result = ane_sim_broadcast(x, &shape);
    for (int back = 1; back <= 2; back++)
        result.strides[shape.rank - back] = x.strides[x.rank - back];
    return result;
}

sim_view ane_sim_matmul(sim_plan *plan, sim_view a, sim_view b, sim_view bias) {
    sim_step step = {.kind = SIM_MATMUL, .view_count = 3, .views = {{0}, a, b}};
    mil_shape shape = common_shape(&step);
    shape.dims[shape.rank - 2] = a.dims[a.rank - 2];
    shape.dims[shape.rank - 1] = b.dims[b.rank - 1];
    step.views[0] = ane_sim_tensor(plan, SIM_TEMPORARY, &shape);
    step.views[1] = broadcast_batch(a, shape);
    step.views[2] = broadcast_batch(b, shape);
    step.views[step.view_count++] = ane_sim_broadcast(bias, &shape);
    ane_sim_add_step(plan, step);
    return step.views[0];
}
