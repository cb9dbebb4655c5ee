// Cuts a placed work graph into parts. Each part takes every node that is ready for it, so that
// the parts are few.
#include "ane_train/base/memory.h"
#include "ane_train/compiler/work.h"

// Programs with about a hundred ports are known to run. Masks and repeats take a few more.
enum { MOST_INPUTS = 80, MOST_OUTPUTS = 96, MOST_NODES = 2048 };

typedef struct {
    bool done;
    bool late;       // It waits until the last program with weights has run.
    int users_left;  // Results count, and never run.
    int entered;     // One more than the last part that took it as an input.
} progress;

typedef struct {
    ane_work *work;
    progress *states;
    int nodes_left, early_left;  // The second counts those on the device that are not late.
    bool has_products;
} scheduler;

typedef struct {
    int nodes, products, inputs, outputs;
} usage;

// In baked mode, what no weight depends on goes last, into programs that need no recompiling.
static void mark_late(scheduler *s) {
    const ane_work *work = s->work;
    for (int id = 0; id < work->count; id++) s->states[id].late = work->baked && work->backward;
    for (int id = work->count - 1; id >= 0; id--) {
        const ane_node *node = &work->nodes[id];
        if (node->place == ANE_DEVICE && (node->baked[0] || node->baked[1]))
            s->states[id].late = false;
        for (int i = 0; !s->states[id].late && i < node->operand_count; i++)
            s->states[node->operands[i].node].late = false;
    }
}

static void prepare(scheduler *s) {
    const ane_work *work = s->work;
    mark_late(s);
    for (size_t i = 0; i < work->result_count; i++) s->states[work->results[i]].users_left++;
    for (int id = 0; id < work->count; id++) {
        const ane_node *node = &work->nodes[id];
        s->states[id].done = node->place == ANE_UNUSED || node->place == ANE_LEAF;
        if (s->states[id].done) continue;
        s->nodes_left++;
        s->early_left += node->place == ANE_DEVICE && !s->states[id].late;
        s->has_products |= node->op == ANE_OP_MATMUL;
        for (int i = 0; i < node->operand_count; i++)
            s->states[node->operands[i].node].users_left++;
    }
}

static bool is_ready(const scheduler *s, int id, ane_place place) {
    const ane_node *node = &s->work->nodes[id];
    if (node->place != place || s->states[id].done) return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!s->states[node->operands[i].node].done) return false;
    return true;
}

static void take(scheduler *s, int id, int part) {
    ane_node *node = &s->work->nodes[id];
    node->part = part;
    s->states[id].done = true;
    s->nodes_left--;
    s->early_left -= node->place == ANE_DEVICE && !s->states[id].late;
    for (int i = 0; i < node->operand_count; i++) s->states[node->operands[i].node].users_left--;
}

// Takes what is ready for `place` and depends on nothing but `allowed`.
static bool take_host_part(scheduler *s, ane_place place, unsigned allowed) {
    ane_work *work = s->work;
    int before = s->nodes_left, part = place == ANE_STAGED ? -1 : work->part_count;
    for (int id = 0; id < work->count; id++)
        if (is_ready(s, id, place) && !(work->nodes[id].depends & ~allowed)) take(s, id, part);
    work->part_count += s->nodes_left < before && part >= 0;
    return s->nodes_left < before;
}

static bool may_join(const scheduler *s, int id, const usage *used) {
    const ane_work *work = s->work;
    const ane_node *node = &work->nodes[id];
    if (node->op == ANE_OP_MATMUL && used->products &&
        work->rung & (ANE_RUNG_ONE_PRODUCT | ANE_RUNG_PRODUCTS_ONLY))
        return false;
    for (int i = 0; i < node->operand_count; i++) {
        const ane_node *source = ane_operand_node(work, node, i);
        if (source->part == work->part_count &&
            (node->baked[i] || !ane_form_converts(&source->form, &node->wants[i])))
            return false;
    }
    return true;
}

static void count_ports(scheduler *s, int id, usage *used) {
    const ane_node *node = &s->work->nodes[id];
    used->nodes++;
    used->outputs++;
    used->products += node->op == ANE_OP_MATMUL;
    for (int i = 0; i < node->operand_count; i++) {
        int source = node->operands[i].node;
        progress *state = &s->states[source];
        if (i > 0 && source == node->operands[0].node) continue;
        if (s->work->nodes[source].part == node->part) {
            used->outputs -= state->users_left == 0;
        } else if (!node->baked[i] && !ane_is_immediate(s->work, node, i)) {
            used->inputs += state->entered != node->part + 1;
            state->entered = node->part + 1;
        }
    }
}

static void take_device_part(scheduler *s) {
    ane_work *work = s->work;
    usage used = {0};
    bool late = s->early_left == 0;
    for (int id = 0; id < work->count; id++) {
        if (used.inputs >= MOST_INPUTS || used.outputs >= MOST_OUTPUTS || used.nodes >= MOST_NODES)
            break;
        if (!is_ready(s, id, ANE_DEVICE) || s->states[id].late != late || !may_join(s, id, &used))
            continue;
        take(s, id, work->part_count);
        count_ports(s, id, &used);
    }
    if (used.nodes == 0) return;
    // Between products, a program without one costs more in transfers than it saves.
    for (int id = 0; s->has_products && !used.products && id < work->count; id++)
        if (work->nodes[id].part == work->part_count) work->nodes[id].place = ANE_CPU;
    work->part_count++;
}

// A parameter's gradient is used where it lies, on a surface or not.
static void mark_crossings(ane_work *work, const ane_pass *pass) {
    for (int id = 0; id < work->count; id++) {
        const ane_node *node = &work->nodes[id];
        for (int i = 0; node->place != ANE_UNUSED && i < node->operand_count; i++) {
            ane_node *source = ane_operand_node(work, node, i);
            source->crosses |= source->part >= 0 && source->part != node->part;
        }
    }
    for (size_t i = 0; i < work->result_count; i++) {
        ane_node *node = &work->nodes[work->results[i]];
        node->crosses |=
            node->place != ANE_DEVICE || pass->results[i].kind != ANE_RESULT_PARAMETER_GRADIENT;
    }
}

ane_status ane_work_schedule(ane_work *work, const ane_pass *pass) {
    scheduler s = {.work = work, .states = ane_alloc((size_t)work->count, sizeof *s.states)};
    if (!s.states) return ANE_E_MEMORY;
    prepare(&s);
    // A part of its own, which need not run again while the settings stay the same.
    take_host_part(&s, ANE_CPU, ANE_ON_SETTINGS);
    while (s.nodes_left > 0)
        if (!take_host_part(&s, ANE_CPU, ~0u) && !take_host_part(&s, ANE_HOST, ~0u) &&
            !take_host_part(&s, ANE_STAGED, ~0u))
            take_device_part(&s);
    mark_crossings(work, pass);
    free(s.states);
    return ANE_OK;
}
