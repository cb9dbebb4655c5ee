#include "ane_train/runtime/workspace.h"

#include <string.h>

#include "ane_train/base/memory.h"

// Parameters are read in place: the runtime never rearranges the store, so its arrays stay put.
ane_status ane_runtime_workspace_init(ane_runtime_workspace *workspace, ane_runtime_state *runtime,
                                      const ane_compiler_result *compiled) {
    *workspace = (ane_runtime_workspace){
        .runtime = runtime, .compiled = compiled, .graph = &compiled->graph};
    const ane_store *store = workspace->runtime->context.store;
    const ane_compiler_graph *graph = workspace->graph;
    workspace->values = ane_alloc((size_t)graph->count, sizeof *workspace->values);
    workspace->owned = ane_alloc((size_t)graph->count, sizeof *workspace->owned);
    workspace->buffers = ane_alloc((size_t)compiled->buffer_count, sizeof *workspace->buffers);
    if (!workspace->values || !workspace->owned || !workspace->buffers) return ANE_E_MEMORY;
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->op == ANE_OP_PATCHES && node->target != ANE_TARGET_UNUSED)
            workspace->image_size =
                ANE_MAX(workspace->image_size,
                        ane_shape_count(node->operands[0].shape) / (size_t)node->shape.dims[0]);
        if (node->op == ANE_OP_PARAMETER)
            workspace->values[id] =
                store->parameters[node->attributes.index].arrays[ANE_STORE_VALUE];
        if (node->target != ANE_TARGET_HELPER && !compiled->crossings[id].to_host) continue;
        int whole = compiled->pieces[id].whole;
        if (workspace->owned[whole]) continue;
        workspace->values[whole] = workspace->owned[whole] =
            ane_alloc_aligned(ane_shape_count(graph->nodes[whole].shape), sizeof(float));
        if (!workspace->owned[whole]) return ANE_E_MEMORY;
    }
    size_t threads = (size_t)ane_pool_threads(workspace->runtime->context.pool);
    workspace->images = ane_alloc_aligned(workspace->image_size * threads, sizeof(float));
    return workspace->images ? ANE_OK : ANE_E_MEMORY;
}

void ane_runtime_workspace_free(ane_runtime_workspace *workspace) {
    for (int id = 0; workspace->owned && id < workspace->graph->count; id++)
        free(workspace->owned[id]);
    for (int i = 0; workspace->buffers && i < workspace->compiled->buffer_count; i++)
        for (int buffer_set = 0; buffer_set < ANE_DEVICE_BUFFER_SETS; buffer_set++)
            ane_device_cache_free_surface(workspace->runtime->cache,
                                          workspace->buffers[i].surfaces[buffer_set]);
    free(workspace->buffers);
    free(workspace->saved);
    free(workspace->images);
    free(workspace->owned);
    free((void *)workspace->values);
}

ane_runtime_source ane_runtime_source_of(const ane_runtime_workspace *workspace, int node,
                                         const ane_executor_inputs *inputs) {
    const ane_compiler_node *source = &workspace->graph->nodes[node];
    if (source->op == ANE_OP_INPUT)
        return (ane_runtime_source){inputs->feeds[source->attributes.index],
                                    source->classes ? 1 : ANE_BYTE_SCALE};
    return (ane_runtime_source){
        {ANE_F32, 1, &workspace->values[node], ane_shape_count(source->shape)}, 1};
}

ane_runtime_range ane_runtime_run_in_whole(const ane_compiler_piece *piece, size_t start,
                                           size_t end) {
    size_t offset = start % piece->length;
    return (ane_runtime_range){piece->start + start / piece->length * piece->stride + offset,
                               ANE_MIN(piece->length - offset, end - start)};
}

uint64_t ane_runtime_version(const ane_runtime_workspace *workspace, unsigned depends,
                             const ane_executor_run *run) {
    if (depends == 0) return 1;
    if (!(depends & ~(unsigned)ANE_DEPENDS_ON_WEIGHTS)) {
        const ane_store *store = workspace->runtime->context.store;
        uint64_t versions = 1;
        for (size_t i = 0; i < store->count; i++)
            if (depends & (workspace->compiled->frozen[i] ? ANE_DEPENDS_ON_FROZEN
                                                          : ANE_DEPENDS_ON_PARAMETERS))
                versions += store->parameters[i].version;
        return versions;
    }
    if (depends & ~(unsigned)ANE_DEPENDS_ON_ROWS_OR_SCALE) return 0;
    uint32_t scale_bits;
    memcpy(&scale_bits, &run->loss_scale, sizeof scale_bits);
    return (uint64_t)scale_bits << 32 | (uint32_t)run->inputs.rows;
}
