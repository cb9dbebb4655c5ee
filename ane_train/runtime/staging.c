// Each port tensor records the version of the value that it holds, and is written only when that is
// out of date. For an MLP with a batch of 100 images, the inputs are staged so:
//
//     tensor       shape       its version is          so it is written
//     images       [100, 784]  the batch's serial      every step, or during the step before
//     one-hot      [100, 10]   the run's number        every step
//     weights      [256, 784]  the parameter's         by the update, and here only the first time
//     row weights  [100, 1]    rows and loss scale     when either changes
//     a mask       [1, 10]     1                       once
//
// Only real elements are written. The padding stays as the surface was created, which is zero.
#include "ane_train/runtime/staging.h"

#include <math.h>
#include <stdatomic.h>

#include "ane_train/runtime/patches.h"
#include "ane_train/runtime/surfaces.h"

// Staging ahead overlaps an evaluation and is not urgent, so it takes this many times more elements
// to be worth another thread.
enum { AHEAD_DISCOUNT = 8 };

typedef struct {
    ane_runtime_workspace *workspace;
    ane_runtime_program *program;
    const ane_executor_inputs *inputs;
    atomic_bool overflowed;
} transfer;

static const ane_compiler_node *node_of(const ane_runtime_workspace *workspace,
                                        const ane_compiler_port_tensor *tensor) {
    return &workspace->graph->nodes[tensor->node];
}

bool ane_runtime_tensor_is_early(const ane_runtime_workspace *workspace,
                                 const ane_compiler_port_tensor *tensor) {
    if (tensor->kind != ANE_PORT_TENSOR_INPUT) return false;
    const ane_compiler_node *node = node_of(workspace, tensor);
    if (node->target == ANE_TARGET_STAGED)
        node = ane_compiler_operand_node(workspace->graph, node, 0);
    return node->op == ANE_OP_INPUT;
}

// Returns the version that a port tensor should have in this run. A value that may change on
// every run takes the run's number, so that programs that share its surface write it once.
static uint64_t version_of(const ane_runtime_workspace *workspace,
                           const ane_compiler_port_tensor *tensor, const ane_executor_run *run) {
    if (tensor->node < 0) return 1;
    if (ane_runtime_tensor_is_early(workspace, tensor)) return run->inputs.serial;
    const ane_compiler_node *node = node_of(workspace, tensor);
    if (node->op == ANE_OP_PARAMETER)
        return workspace->runtime->context.store->parameters[node->attributes.index].version + 1;
    uint64_t version = ane_runtime_version(workspace, node->depends, run);
    return version ? version : workspace->runs;
}

// Writes a range of a fill or of a triangle.
static void stage_pattern(const ane_compiler_port_tensor *tensor, const ane_runtime_view *view,
                          ane_runtime_range range) {
    enum { CHUNK = 512 };
    float values[CHUNK];
    size_t columns = (size_t)tensor->layout.size[ANE_COLUMNS], end = range.start + range.count;
    for (size_t at = range.start; at < end; at += CHUNK) {
        ane_runtime_range chunk = {at, ANE_MIN(CHUNK, end - at)};
        for (size_t i = 0; i < chunk.count; i++) {
            bool below = (at + i) % columns <= (at + i) / columns;
            values[i] = tensor->kind == ANE_PORT_TENSOR_TRIANGLE ? (float)below : tensor->scalar;
        }
        ane_runtime_view_write(view, chunk, values);
    }
}

// Converts each of this thread's images to fp16, and extracts its patches straight into the port.
static void stage_patches(transfer *t, int index, int thread, int threads) {
    const ane_compiler_port_tensor *tensor = &t->program->compiled->tensors[index];
    const ane_compiler_node *node = node_of(t->workspace, tensor);
    ane_runtime_source source =
        ane_runtime_source_of(t->workspace, node->operands[0].node, t->inputs);
    ane_runtime_window window = ane_runtime_window_of(node);
    size_t pixels = ane_runtime_window_image_size(&window), strides[ANE_AXES];
    ane_half *base = ane_runtime_tensor_buffer(t->program, index)->base;
    base += ane_runtime_tensor_strides(t->program, index, strides);
    ane_half *image = (ane_half *)t->workspace->images + (size_t)thread * t->workspace->image_size;
    ane_runtime_view scratch = ane_runtime_view_of_array(image, pixels);
    for (size_t i = (size_t)thread; i < (size_t)node->shape.dims[0]; i += (size_t)threads) {
        ane_runtime_view_load(&scratch, &source, (ane_runtime_range){i * pixels, pixels}, 0);
        if (isinf(ane_halves_max_abs(image, pixels))) atomic_store(&t->overflowed, true);
        ane_runtime_patches_extract(
            &window, image,
            base + i * strides[ane_compiler_layout_axis(&tensor->layout, ANE_GROUPS)],
            strides[ane_compiler_layout_axis(&tensor->layout, ANE_ROWS)], sizeof *image);
    }
}

static void stage_values(transfer *t, int index, int thread, int threads) {
    const ane_compiler_port_tensor *tensor = &t->program->compiled->tensors[index];
    const ane_compiler_node *node = node_of(t->workspace, tensor);
    ane_runtime_view view = ane_runtime_tensor_view(t->program, index);
    const ane_compiler_piece *piece = &t->workspace->compiled->pieces[tensor->node];
    ane_runtime_source source = ane_runtime_source_of(t->workspace, piece->whole, t->inputs);
    size_t count = ane_shape_count(node->shape);
    ane_runtime_range range = ane_runtime_share(count, index, thread, threads);
    for (size_t at = range.start, end = at + range.count; at < end;) {
        ane_runtime_range run = ane_runtime_run_in_whole(piece, at, end);
        for (size_t copy = 0; copy < ane_compiler_layout_count(&tensor->layout); copy += count)
            ane_runtime_view_load(&view, &source, run, copy + at);
        at += run.count;
    }
    // Skip the overflow scan for bytes, which always fit fp16, and for parameters, whose overflow
    // the scan of the outputs catches.
    bool may_overflow = t->workspace->graph->nodes[piece->whole].op != ANE_OP_PARAMETER &&
                        source.rows.element != ANE_U8;
    if (may_overflow && isinf(ane_runtime_view_peak(&view, range)))
        atomic_store(&t->overflowed, true);
}

static bool is_staged_patches(const ane_compiler_node *node) {
    return node->op == ANE_OP_PATCHES && node->target == ANE_TARGET_STAGED;
}

static void stage_stale_tensors(void *context, int thread, int threads) {
    transfer *t = context;
    for (int i = 0; i < t->program->compiled->tensor_count; i++) {
        const ane_compiler_port_tensor *tensor = &t->program->compiled->tensors[i];
        if (!t->program->states[i].stale) continue;
        if (tensor->node < 0) {
            ane_runtime_view view = ane_runtime_tensor_view(t->program, i);
            stage_pattern(
                tensor, &view,
                ane_runtime_share(ane_compiler_layout_count(&tensor->layout), i, thread, threads));
        } else if (is_staged_patches(node_of(t->workspace, tensor))) {
            stage_patches(t, i, thread, threads);
        } else {
            stage_values(t, i, thread, threads);
        }
    }
}

static size_t stale_elements(const ane_runtime_program *program) {
    size_t count = 0;
    for (int i = 0; i < program->compiled->tensor_count; i++)
        if (program->states[i].stale)
            count += ane_compiler_layout_count(&program->compiled->tensors[i].layout);
    return count;
}

// Writes the stale tensors and records their versions. The threads do not say which tensor
// overflowed, so an overflow marks them all, and they are all written again next time.
static void write_stale(ane_runtime_workspace *workspace, ane_runtime_program *program,
                        int buffer_set, const ane_executor_run *run, int threads) {
    transfer t = {workspace, program, &run->inputs, false};
    ane_pool_run_on(workspace->runtime->context.pool, threads, stage_stale_tensors, &t);
    bool overflowed = atomic_load(&t.overflowed);
    for (int i = 0; i < program->compiled->tensor_count; i++) {
        ane_runtime_tensor_state *state = &program->states[i];
        if (!state->stale) continue;
        int own = ane_runtime_tensor_copy(program, i, buffer_set);
        state->versions[own] =
            overflowed ? 0 : version_of(workspace, &program->compiled->tensors[i], run);
        state->overflowed[own] = overflowed;
    }
}

ane_status ane_runtime_stage(ane_runtime_workspace *workspace, ane_runtime_program *program,
                             int buffer_set, const ane_executor_run *run, bool only_early) {
    ane_status status = ANE_OK;
    for (int i = 0; i < program->compiled->tensor_count; i++) {
        const ane_compiler_port_tensor *tensor = &program->compiled->tensors[i];
        ane_runtime_tensor_state *state = &program->states[i];
        state->stale = false;
        if (tensor->kind == ANE_PORT_TENSOR_BAKED || tensor->kind == ANE_PORT_TENSOR_OUTPUT ||
            tensor->resident || (only_early && !ane_runtime_tensor_is_early(workspace, tensor)))
            continue;
        state->stale = version_of(workspace, tensor, run) !=
                       state->versions[ane_runtime_tensor_copy(program, i, buffer_set)];
        if (state->stale && !status)
            status = ane_runtime_tensor_lock(workspace, program, i, buffer_set, true);
    }
    size_t elements = stale_elements(program) / (only_early ? AHEAD_DISCOUNT : 1);
    if (!status)
        write_stale(workspace, program, buffer_set, run, ane_runtime_threads_for(elements));
    return ane_runtime_surfaces_unlock(workspace, program, buffer_set, false, status);
}

void ane_runtime_stage_blob(ane_runtime_workspace *workspace, ane_runtime_program *program,
                            const ane_executor_run *run) {
    for (int i = 0; i < program->compiled->tensor_count; i++) {
        const ane_compiler_port_tensor *tensor = &program->compiled->tensors[i];
        ane_runtime_tensor_state *state = &program->states[i];
        state->stale = tensor->kind == ANE_PORT_TENSOR_BAKED &&
                       version_of(workspace, tensor, run) != state->versions[0];
    }
    write_stale(workspace, program, 0, run, ane_runtime_threads_for(stale_elements(program)));
}
