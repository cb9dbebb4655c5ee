#include "ane_train/runtime/outputs.h"

#include <stdatomic.h>

#include "ane_train/runtime/surfaces.h"

// This is a NaN, which the device never writes.
static const ane_half UNWRITTEN = 0x7D5A;

typedef struct {
    ane_runtime_workspace *workspace;
    ane_runtime_program *program;
    atomic_bool overflowed;
} transfer;

// Whether a tensor is an output that the host reads.
static bool is_read(const ane_runtime_program *program, int tensor) {
    const ane_compiler_port_tensor *held = &program->compiled->tensors[tensor];
    return held->kind == ANE_PORT_TENSOR_OUTPUT && (!held->resident || program->checking);
}

ane_status ane_runtime_outputs_mark(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                    int buffer_set) {
    ane_status status = ANE_OK;
    for (int i = 0; !status && i < program->compiled->tensor_count; i++) {
        if (!is_read(program, i)) continue;
        status = ane_runtime_tensor_lock(workspace, program, i, buffer_set, true);
        if (!status) *ane_runtime_tensor_buffer(program, i)->base = UNWRITTEN;
    }
    return ane_runtime_surfaces_unlock(workspace, program, buffer_set, true, status);
}

ane_status ane_runtime_outputs_lock(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                    int buffer_set) {
    for (int i = 0; i < program->compiled->tensor_count; i++) {
        if (!is_read(program, i)) continue;
        ANE_TRY(ane_runtime_tensor_lock(workspace, program, i, buffer_set, false));
        if (*ane_runtime_tensor_buffer(program, i)->base != UNWRITTEN) continue;
        workspace->runtime->fault = ANE_RUNTIME_FAULT_EVALUATION;
        return ane_fail(
            ANE_E_DEVICE, "an evaluation did not write output %s",
            program->compiled
                ->ports[ane_compiler_port_index(program->compiled, &program->compiled->tensors[i])]
                .name);
    }
    return ANE_OK;
}

static void read_output(const ane_runtime_workspace *workspace, int node,
                        const ane_runtime_view *view, ane_runtime_range range) {
    const ane_compiler_piece *piece = &workspace->compiled->pieces[node];
    for (size_t at = range.start, end = at + range.count; at < end;) {
        ane_runtime_range run = ane_runtime_run_in_whole(piece, at, end);
        ane_runtime_view_read(view, (ane_runtime_range){at, run.count}, 1,
                              workspace->owned[piece->whole] + run.start);
        at += run.count;
    }
}

static void collect_outputs(void *context, int thread, int threads) {
    transfer *t = context;
    float limit = ane_compiler_overflow_limit(t->workspace->graph);
    for (int i = 0; i < t->program->compiled->tensor_count; i++) {
        if (!is_read(t->program, i)) continue;
        const ane_compiler_port_tensor *tensor = &t->program->compiled->tensors[i];
        const ane_compiler_node *node = &t->workspace->graph->nodes[tensor->node];
        ane_runtime_view view = ane_runtime_tensor_view(t->program, i);
        ane_runtime_range range =
            ane_runtime_share(ane_compiler_layout_count(&tensor->layout), i, thread, threads);
        float peak = node->partly_used ? 0 : ane_runtime_view_peak(&view, range);
        bool is_guard = t->program->compiled->guard && tensor->node == t->program->compiled->guard;
        if (is_guard ? peak > 0 : peak >= limit) atomic_store(&t->overflowed, true);
        if (t->workspace->compiled->crossings[tensor->node].to_host)
            read_output(t->workspace, tensor->node, &view, range);
    }
}

ane_status ane_runtime_outputs_collect(ane_runtime_workspace *workspace,
                                       ane_runtime_program *program, bool *overflowed) {
    size_t count = 0;
    for (int i = 0; i < program->compiled->tensor_count; i++) {
        if (is_read(program, i))
            count += ane_compiler_layout_count(&program->compiled->tensors[i].layout);
        *overflowed |=
            program->states[i].overflowed[ane_runtime_tensor_copy(program, i, program->buffer_set)];
    }
    ane_status status = ane_runtime_outputs_lock(workspace, program, program->buffer_set);
    transfer t = {workspace, program, false};
    if (!status)
        ane_pool_run_on(workspace->runtime->context.pool, ane_runtime_threads_for(count),
                        collect_outputs, &t);
    *overflowed |= atomic_load(&t.overflowed);
    return ane_runtime_surfaces_unlock(workspace, program, program->buffer_set, false, status);
}
