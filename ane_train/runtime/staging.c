// Fills a program's inputs and blob, and empties its outputs.
#include <math.h>
#include <stdatomic.h>

#include "ane_train/runtime/patches.h"
#include "ane_train/runtime/plan.h"

// Sums overflow at 32768, and the device has no NaN to show it. Training keeps a margin, since an
// overflow inside a program may reach its outputs only as a large value.
static const float FORWARD_LIMIT = 32768, BACKWARD_LIMIT = 16384;
// A NaN, which the device never writes.
static const ane_half UNWRITTEN = 0x7D5A;

// During an evaluation there is time to spare, so it takes this much more work to wake a thread.
enum { AHEAD_DISCOUNT = 8 };

typedef struct {
    ane_plan *plan;
    ane_program *program;
    const ane_executor_inputs *inputs;
    atomic_bool overflowed;
} transfer;

static const ane_node *node_of(const ane_plan *plan, const ane_slot *slot) {
    return &plan->work.nodes[slot->node];
}

bool ane_slot_is_early(const ane_plan *plan, const ane_slot *slot) {
    if (slot->kind != ANE_SLOT_INPUT) return false;
    const ane_node *node = node_of(plan, slot);
    if (node->place == ANE_STAGED) node = ane_operand_node(&plan->work, node, 0);
    return node->op == ANE_OP_INPUT;
}

static uint64_t stamp_of(const ane_plan *plan, const ane_slot *slot, const ane_executor_run *run) {
    if (slot->node < 0) return 1;
    if (ane_slot_is_early(plan, slot)) return run->inputs.serial;
    const ane_node *node = node_of(plan, slot);
    if (node->op != ANE_OP_PARAMETER) return ane_plan_stamp(plan, node->depends, run);
    return plan->engine->context.store->parameters[node->attributes.index].version + 1;
}

static void stage_pattern(const ane_slot *slot, const ane_view *view, ane_range range) {
    enum { CHUNK = 512 };
    float values[CHUNK];
    size_t columns = (size_t)slot->form.size[ANE_COLUMNS], end = range.start + range.count;
    for (size_t at = range.start; at < end; at += CHUNK) {
        ane_range chunk = {at, ANE_MIN(CHUNK, end - at)};
        for (size_t i = 0; i < chunk.count; i++) {
            bool below = (at + i) % columns <= (at + i) / columns;
            values[i] = slot->kind == ANE_SLOT_FILL ? slot->scalar : (float)below;
        }
        ane_view_write(view, chunk, values);
    }
}

static void stage_patches(transfer *t, int index, int thread, int threads) {
    const ane_slot *slot = &t->program->code.slots[index];
    const ane_node *node = node_of(t->plan, slot);
    ane_source source = ane_plan_source(t->plan, node->operands[0].node, t->inputs);
    ane_window window = ane_window_of(node);
    size_t pixels = ane_window_image_size(&window), strides[ANE_AXES];
    ane_half *base = ane_slot_buffer(t->program, index)->base;
    base += ane_slot_layout(t->program, index, strides);
    ane_half *image = (ane_half *)t->plan->images + (size_t)thread * t->plan->image_size;
    ane_view scratch = {image, {1, 1, pixels}, {0, 0, 1}};
    for (size_t i = (size_t)thread; i < (size_t)node->shape.dims[0]; i += (size_t)threads) {
        ane_view_load(&scratch, &source, (ane_range){i * pixels, pixels}, 0);
        if (isinf(ane_halves_max_abs(image, pixels))) atomic_store(&t->overflowed, true);
        ane_patches_extract(&window, image,
                            base + i * strides[ane_form_place(&slot->form, ANE_GROUPS)],
                            strides[ane_form_place(&slot->form, ANE_ROWS)], sizeof *image);
    }
}

static void stage_values(transfer *t, int index, int thread, int threads) {
    const ane_slot *slot = &t->program->code.slots[index];
    const ane_node *node = node_of(t->plan, slot);
    ane_view view = ane_slot_view(t->program, index);
    ane_source source = ane_plan_source(t->plan, slot->node, t->inputs);
    size_t count = ane_shape_count(node->shape);
    ane_range range = ane_share(count, index, thread, threads);
    for (size_t copy = 0; copy < ane_form_count(&slot->form); copy += count)
        ane_view_load(&view, &source, range, copy + range.start);
    // Weights that large show in the outputs, and bytes cannot be.
    bool may_overflow = node->op != ANE_OP_PARAMETER && source.rows.element != ANE_U8;
    if (may_overflow && isinf(ane_view_peak(&view, range))) atomic_store(&t->overflowed, true);
}

static void stage_stale_slots(void *context, int thread, int threads) {
    transfer *t = context;
    for (int i = 0; i < t->program->code.slot_count; i++) {
        const ane_slot *slot = &t->program->code.slots[i];
        if (!t->program->states[i].stale) continue;
        if (slot->node < 0) {
            ane_view view = ane_slot_view(t->program, i);
            stage_pattern(slot, &view, ane_share(ane_form_count(&slot->form), i, thread, threads));
        } else if (node_of(t->plan, slot)->place == ANE_STAGED) {
            stage_patches(t, i, thread, threads);
        } else {
            stage_values(t, i, thread, threads);
        }
    }
}

static int lane_of(const ane_program *program, int slot, int lane) {
    bool baked = program->code.slots[slot].kind == ANE_SLOT_BAKED;
    return !baked && ane_slot_buffer(program, slot)->per_lane ? lane : 0;
}

static size_t stale_elements(const ane_program *program) {
    size_t count = 0;
    for (int i = 0; i < program->code.slot_count; i++)
        if (program->states[i].stale) count += ane_form_count(&program->code.slots[i].form);
    return count;
}

// An overflow is laid to all slots of the transfer, which are then not kept.
static void write_stale(ane_plan *plan, ane_program *program, int lane, const ane_executor_run *run,
                        int threads) {
    transfer t = {plan, program, &run->inputs, false};
    ane_pool_run_on(plan->engine->context.pool, threads, stage_stale_slots, &t);
    bool overflowed = atomic_load(&t.overflowed);
    for (int i = 0; i < program->code.slot_count; i++) {
        ane_slot_state *state = &program->states[i];
        if (!state->stale) continue;
        int own = lane_of(program, i, lane);
        state->stamps[own] = overflowed ? 0 : stamp_of(plan, &program->code.slots[i], run);
        state->overflowed[own] = overflowed;
    }
}

ane_status ane_stage(ane_plan *plan, ane_program *program, int lane, const ane_executor_run *run,
                     bool only_early) {
    ane_status status = ANE_OK;
    for (int i = 0; i < program->code.slot_count; i++) {
        const ane_slot *slot = &program->code.slots[i];
        ane_slot_state *state = &program->states[i];
        state->stale = false;
        if (slot->kind == ANE_SLOT_BAKED || slot->kind == ANE_SLOT_OUTPUT ||
            (only_early && !ane_slot_is_early(plan, slot)))
            continue;
        uint64_t stamp = stamp_of(plan, slot, run);
        state->stale = !stamp || stamp != state->stamps[lane_of(program, i, lane)];
        if (state->stale && !status) status = ane_slot_lock(plan, program, i, lane, true);
    }
    size_t work = stale_elements(program) / (only_early ? AHEAD_DISCOUNT : 1);
    if (!status) write_stale(plan, program, lane, run, ane_threads_for(work));
    return ane_surfaces_unlock(plan, program, lane, false, status);
}

void ane_stage_blob(ane_plan *plan, ane_program *program, const ane_executor_run *run) {
    for (int i = 0; i < program->code.slot_count; i++) {
        const ane_slot *slot = &program->code.slots[i];
        ane_slot_state *state = &program->states[i];
        state->stale =
            slot->kind == ANE_SLOT_BAKED && stamp_of(plan, slot, run) != state->stamps[0];
    }
    write_stale(plan, program, 0, run, ane_threads_for(stale_elements(program)));
}

static bool is_output(const ane_program *program, int slot) {
    return program->code.slots[slot].kind == ANE_SLOT_OUTPUT;
}

ane_status ane_outputs_mark(ane_plan *plan, ane_program *program, int lane) {
    ane_status status = ANE_OK;
    for (int i = 0; !status && i < program->code.slot_count; i++) {
        if (!is_output(program, i)) continue;
        status = ane_slot_lock(plan, program, i, lane, true);
        if (!status) *ane_slot_buffer(program, i)->base = UNWRITTEN;
    }
    return ane_surfaces_unlock(plan, program, lane, true, status);
}

ane_status ane_outputs_lock(ane_plan *plan, ane_program *program, int lane) {
    for (int i = 0; i < program->code.slot_count; i++) {
        if (!is_output(program, i)) continue;
        ANE_TRY(ane_slot_lock(plan, program, i, lane, false));
        if (*ane_slot_buffer(program, i)->base != UNWRITTEN) continue;
        plan->engine->fault = ANE_FAULT_EVALUATION;
        return ane_fail(
            ANE_E_DEVICE, "an evaluation left output %s as it was",
            program->code.ports[program->code.input_count + program->code.slots[i].port].name);
    }
    return ANE_OK;
}

static void collect_outputs(void *context, int thread, int threads) {
    transfer *t = context;
    float limit = t->plan->work.backward ? BACKWARD_LIMIT : FORWARD_LIMIT;
    for (int i = 0; i < t->program->code.slot_count; i++) {
        if (!is_output(t->program, i)) continue;
        const ane_slot *slot = &t->program->code.slots[i];
        const ane_node *node = node_of(t->plan, slot);
        ane_view view = ane_slot_view(t->program, i);
        ane_range range = ane_share(ane_form_count(&slot->form), i, thread, threads);
        if (!node->partly_used && ane_view_peak(&view, range) >= limit)
            atomic_store(&t->overflowed, true);
        if (node->crosses) ane_view_read(&view, range, 1, t->plan->owned[slot->node] + range.start);
    }
}

ane_status ane_outputs_collect(ane_plan *plan, ane_program *program, bool *overflowed) {
    size_t count = 0;
    for (int i = 0; i < program->code.slot_count; i++) {
        if (is_output(program, i)) count += ane_form_count(&program->code.slots[i].form);
        *overflowed |= program->states[i].overflowed[lane_of(program, i, program->lane)];
    }
    ane_status status = ane_outputs_lock(plan, program, program->lane);
    transfer t = {plan, program, NULL, false};
    if (!status)
        ane_pool_run_on(plan->engine->context.pool, ane_threads_for(count), collect_outputs, &t);
    *overflowed |= atomic_load(&t.overflowed);
    return ane_surfaces_unlock(plan, program, program->lane, false, status);
}
