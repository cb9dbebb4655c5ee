#include "ane_train/runtime/gradients.h"

#include <math.h>
#include <stdatomic.h>

#include "ane_train/runtime/surfaces.h"

// A tile of this many elements is long enough to prefetch, and small enough for a core's own cache.
enum { TILE = 8192, MAX_PAIRS = 16 };

static int node_of_parameter(const ane_compiler_graph *graph, int parameter) {
    for (int id = 0; id < graph->count; id++)
        if (graph->nodes[id].op == ANE_OP_PARAMETER &&
            graph->nodes[id].attributes.index == parameter)
            return id;
    return -1;
}

// Finds the first port tensor of this kind that holds exactly one copy of `node`.
static ane_runtime_tensor_ref find_tensor(const ane_runtime_workspace *workspace,
                                          ane_runtime_program *programs, int node,
                                          ane_compiler_port_tensor_kind kind) {
    size_t count = ane_shape_count(workspace->graph->nodes[node].shape);
    for (int partition = 0; partition < workspace->graph->partition_count; partition++) {
        ane_runtime_program *program = &programs[partition];
        for (int i = 0; program->compiled && i < program->compiled->tensor_count; i++) {
            const ane_compiler_port_tensor *tensor = &program->compiled->tensors[i];
            if (tensor->kind == kind && tensor->node == node &&
                ane_compiler_layout_count(&tensor->layout) == count)
                return (ane_runtime_tensor_ref){program, i};
        }
    }
    return (ane_runtime_tensor_ref){0};
}

ane_status ane_runtime_find_gradients(const ane_runtime_workspace *workspace,
                                      ane_runtime_program *programs,
                                      ane_runtime_gradient_list *out) {
    *out = (ane_runtime_gradient_list){.programs = programs};
    const ane_pass *pass = workspace->compiled->pass;
    out->entries = ane_alloc(pass->result_count, sizeof *out->entries);
    if (!out->entries) return ANE_E_MEMORY;
    for (size_t i = 0; i < pass->result_count; i++) {
        if (pass->results[i].kind != ANE_RESULT_PARAMETER_GRADIENT) continue;
        int parameter = pass->results[i].parameter;
        int weights = node_of_parameter(workspace->graph, parameter);
        ane_runtime_gradient *entry = &out->entries[out->count++];
        entry->node = workspace->graph->results[i];
        entry->parameter = &workspace->runtime->context.store->parameters[parameter];
        entry->gradient = find_tensor(workspace, programs, entry->node, ANE_PORT_TENSOR_OUTPUT);
        if (weights >= 0)
            entry->weights = find_tensor(workspace, programs, weights, ANE_PORT_TENSOR_INPUT);
    }
    return ANE_OK;
}

bool ane_runtime_gradients_are_finite(const ane_runtime_workspace *workspace,
                                      const ane_runtime_gradient_list *list) {
    int not_finite = 0;
    for (size_t i = 0; i < list->count; i++) {
        const ane_runtime_gradient *entry = &list->entries[i];
        const float *values = workspace->values[entry->node];
        size_t count = entry->gradient.program ? 0 : entry->parameter->info.count;
        for (size_t j = 0; j < count; j++) not_finite |= !(fabsf(values[j]) < INFINITY);
    }
    return !not_finite;
}

typedef struct {
    const ane_runtime_workspace *workspace;
    const ane_runtime_gradient_list *list;
    const ane_executor_run *run;
    size_t tiles;
    atomic_size_t taken[MAX_PAIRS];
} job;

static void apply_range(const job *j, const ane_runtime_gradient *entry, ane_runtime_range tile) {
    const ane_executor_run *run = j->run;
    ane_runtime_tensor_ref from = entry->gradient, to = entry->weights;
    bool writes = run->use == ANE_GRADIENTS_UPDATE && to.program;
    ane_runtime_view gradients =
        from.program ? ane_runtime_tensor_view(from.program, from.tensor) : (ane_runtime_view){0};
    ane_runtime_view weights =
        writes ? ane_runtime_tensor_view(to.program, to.tensor) : (ane_runtime_view){0};
    const float *on_host = j->workspace->values[entry->node];
    float factor = (run->use == ANE_GRADIENTS_ADD ? run->weight : 1) / run->loss_scale;
    _Alignas(64) float scratch[TILE];
    float *stored = entry->parameter->arrays[ANE_STORE_GRADIENT] + tile.start;
    float *gradient = run->use == ANE_GRADIENTS_REPLACE ? stored : scratch;
    if (from.program)
        ane_runtime_view_read(&gradients, tile, factor, gradient);
    else
        for (size_t i = 0; i < tile.count; i++) gradient[i] = on_host[tile.start + i] * factor;
    if (run->use == ANE_GRADIENTS_ADD)
        for (size_t i = 0; i < tile.count; i++) stored[i] += gradient[i];
    if (run->use != ANE_GRADIENTS_UPDATE) return;
    ane_span span = ane_store_span(entry->parameter, tile.start, tile.count, gradient);
    run->update(run->update_context, &span);
    if (writes) ane_runtime_view_write(&weights, tile, span.value);
}

static size_t tiles_of(const ane_runtime_gradient *entry) {
    return (entry->parameter->info.count + TILE - 1) / TILE;
}

static void apply_tile(const job *j, size_t tile) {
    const ane_runtime_gradient *entry = j->list->entries;
    for (; tile >= tiles_of(entry); entry++) tile -= tiles_of(entry);
    size_t start = tile * TILE;
    apply_range(j, entry,
                (ane_runtime_range){start, ANE_MIN(TILE, entry->parameter->info.count - start)});
}

// Each pair of threads shares a stretch of tiles, and works toward the middle from its two ends. A
// thread that wakes late then does less, and most tiles still go to the core that had them last
// step.
static void apply_tiles(void *context, int thread, int threads) {
    job *j = context;
    size_t begin = j->tiles * (size_t)(thread & ~1) / (size_t)threads;
    size_t end = j->tiles * (size_t)ANE_MIN((thread & ~1) + 2, threads) / (size_t)threads;
    for (size_t done = 0; atomic_fetch_add(&j->taken[thread / 2], 1) < end - begin; done++)
        apply_tile(j, thread % 2 ? end - 1 - done : begin + done);
}

static ane_status lock(const ane_runtime_workspace *workspace, ane_runtime_tensor_ref ref,
                       bool write) {
    if (!ref.program) return ANE_OK;
    return ane_runtime_tensor_lock(workspace, ref.program, ref.tensor, ref.program->buffer_set,
                                   write);
}

// Advances a parameter's version, and records that its port already holds the new value.
static void note_update(const ane_runtime_gradient *entry) {
    uint64_t version = ++entry->parameter->version;
    ane_runtime_tensor_ref ref = entry->weights;
    if (!ref.program) return;
    ref.program->states[ref.tensor].versions[0] = version + 1;
    ref.program->states[ref.tensor].overflowed[0] = false;
}

ane_status ane_runtime_apply_gradients(ane_runtime_workspace *workspace,
                                       const ane_runtime_gradient_list *list,
                                       const ane_executor_run *run) {
    bool updates = run->use == ANE_GRADIENTS_UPDATE;
    ane_status status = ANE_OK;
    size_t count = 0;
    job j = {.workspace = workspace, .list = list, .run = run};
    for (size_t i = 0; !status && i < list->count; i++) {
        j.tiles += tiles_of(&list->entries[i]);
        count += list->entries[i].parameter->info.count;
        status = lock(workspace, list->entries[i].gradient, false);
        if (!status && updates) status = lock(workspace, list->entries[i].weights, true);
    }
    if (!status) {
        int threads = ANE_MIN(ane_runtime_threads_for(count), 2 * MAX_PAIRS);
        ane_pool_run_on(workspace->runtime->context.pool, threads, apply_tiles, &j);
        for (size_t i = 0; updates && i < list->count; i++) note_update(&list->entries[i]);
    }
    // The store has changed by now, so a failure to unlock marks the workspace as damaged and does
    // not fail the step.
    for (int i = 0; i < workspace->graph->partition_count; i++) {
        const ane_runtime_program *program = &list->programs[i];
        if (program->compiled &&
            ane_runtime_surfaces_unlock(workspace, program, program->buffer_set, false, ANE_OK))
            ane_runtime_notify(workspace->runtime, ANE_EVENT_FALLBACK,
                               "a surface did not unlock, so all will be made again: %s",
                               ane_last_error());
    }
    return status;
}
