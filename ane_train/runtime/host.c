#include "ane_train/runtime/host.h"

#include "ane_train/runtime/patches.h"

static ane_status run_on_cpu(ane_runtime_workspace *workspace, ane_runtime_subpass *subpass,
                             const ane_executor_run *run) {
    for (int i = 0; i < subpass->feed_count; i++)
        subpass->feeds[i] = ane_runtime_source_of(workspace, subpass->fed[i], &run->inputs).rows;
    ANE_TRY(ane_runtime_subpass_run(workspace, subpass, run));
    for (size_t i = 0; i < subpass->pass->result_count; i++)
        workspace->values[subpass->returned[i]] = ane_runtime_subpass_result(workspace, subpass, i);
    return ANE_OK;
}

typedef struct {
    const ane_compiler_node *node;
    ane_runtime_source from;
    float *images;  // Each thread has scratch space for one image here.
    size_t image_size;
    float *to;
} job;

static void one_hot(const ane_compiler_node *node, const ane_runtime_source *labels, float *to) {
    size_t rows = (size_t)node->shape.dims[0], classes = (size_t)node->shape.dims[1];
    float smoothing = node->attributes.scalar, others = smoothing / (float)classes;
    for (size_t i = 0; i < rows * classes; i++) to[i] = others;
    for (size_t row = 0; row < rows; row++)
        to[row * classes + (size_t)ane_runtime_source_at(labels, row)] += 1 - smoothing;
}

// Extracts the patches of this thread's images or, for PATCHES_GRAD, sums patches back into them.
static void move_patches(void *context, int thread, int threads) {
    const job *j = context;
    bool extracts = j->node->op == ANE_OP_PATCHES;
    ane_runtime_window window = ane_runtime_window_of(j->node);
    size_t images = (size_t)j->node->shape.dims[0], pixels = ane_runtime_window_image_size(&window);
    size_t per_image =
        ane_shape_count(extracts ? j->node->shape : j->node->operands[0].shape) / images;
    float *image = j->images + (size_t)thread * j->image_size;
    for (size_t i = (size_t)thread; i < images; i += (size_t)threads) {
        if (!extracts) {
            const float *patches = j->from.rows.rows[0];
            ane_runtime_patches_sum(&window, patches + i * per_image, j->to + i * pixels);
            continue;
        }
        for (size_t k = 0; k < pixels; k++)
            image[k] = ane_runtime_source_at(&j->from, i * pixels + k);
        ane_runtime_patches_extract(&window, image, j->to + i * per_image,
                                    (size_t)window.down * (size_t)window.across, sizeof(float));
    }
}

static void run_helper(const ane_runtime_workspace *workspace, int id,
                       const ane_executor_run *run) {
    const ane_compiler_node *node = &workspace->graph->nodes[id];
    ane_runtime_source source =
        ane_runtime_source_of(workspace, node->operands[0].node, &run->inputs);
    if (node->op == ANE_OP_ONE_HOT) {
        one_hot(node, &source, workspace->owned[id]);
        return;
    }
    job j = {node, source, workspace->images, workspace->image_size, workspace->owned[id]};
    int threads = ane_runtime_threads_for(ane_shape_count(node->shape));
    ane_pool_run_on(workspace->runtime->context.pool, threads, move_patches, &j);
}

ane_status ane_runtime_host_run(ane_runtime_workspace *workspace, int partition,
                                ane_runtime_host_partition *state, const ane_executor_run *run) {
    const ane_compiler_partition *self = &workspace->compiled->partitions[partition];
    uint64_t version = ane_runtime_version(workspace, self->depends, run);
    if (version && version == state->version) return ANE_OK;
    state->version = 0;
    if (self->target == ANE_TARGET_CPU) ANE_TRY(run_on_cpu(workspace, &state->subpass, run));
    for (int id = 0; self->target == ANE_TARGET_HELPER && id < workspace->graph->count; id++)
        if (workspace->graph->nodes[id].partition == partition) run_helper(workspace, id, run);
    state->version = version;
    return ANE_OK;
}
