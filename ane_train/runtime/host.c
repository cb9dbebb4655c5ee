// Runs the parts that stay on the host.
#include "ane_train/runtime/patches.h"
#include "ane_train/runtime/plan.h"

static ane_status run_on_cpu(ane_plan *plan, ane_subpass *subpass, const ane_executor_run *run) {
    for (int i = 0; i < subpass->feed_count; i++)
        subpass->feeds[i] = ane_plan_source(plan, subpass->fed[i], &run->inputs).rows;
    ANE_TRY(ane_subpass_run(plan, subpass, run));
    for (size_t i = 0; i < subpass->pass->result_count; i++)
        plan->values[subpass->returned[i]] = ane_subpass_result(plan, subpass, i);
    return ANE_OK;
}

typedef struct {
    const ane_node *node;
    ane_source from;
    float *images;  // Scratch.
    size_t image_size;
    float *to;
} job;

static void one_hot(const ane_node *node, const ane_source *labels, float *to) {
    size_t rows = (size_t)node->shape.dims[0], classes = (size_t)node->shape.dims[1];
    float smoothing = node->attributes.scalar, others = smoothing / (float)classes;
    for (size_t i = 0; i < rows * classes; i++) to[i] = others;
    for (size_t row = 0; row < rows; row++)
        to[row * classes + (size_t)ane_source_at(labels, row)] += 1 - smoothing;
}

static void move_patches(void *context, int thread, int threads) {
    const job *j = context;
    bool extracts = j->node->op == ANE_OP_PATCHES;
    ane_window window = ane_window_of(j->node);
    size_t images = (size_t)j->node->shape.dims[0], pixels = ane_window_image_size(&window);
    size_t cells = ane_shape_count(extracts ? j->node->shape : j->node->operands[0].shape) / images;
    float *image = j->images + (size_t)thread * j->image_size;
    for (size_t i = (size_t)thread; i < images; i += (size_t)threads) {
        if (!extracts) {
            const float *patches = j->from.rows.rows[0];
            ane_patches_sum(&window, patches + i * cells, j->to + i * pixels);
            continue;
        }
        for (size_t k = 0; k < pixels; k++) image[k] = ane_source_at(&j->from, i * pixels + k);
        ane_patches_extract(&window, image, j->to + i * cells,
                            (size_t)window.down * (size_t)window.across, sizeof(float));
    }
}

static void run_own_op(const ane_plan *plan, int id, const ane_executor_run *run) {
    const ane_node *node = &plan->work.nodes[id];
    ane_source source = ane_plan_source(plan, node->operands[0].node, &run->inputs);
    if (node->op == ANE_OP_ONE_HOT) {
        one_hot(node, &source, plan->owned[id]);
        return;
    }
    job j = {node, source, plan->images, plan->image_size, plan->owned[id]};
    int threads = ane_threads_for(ane_shape_count(node->shape));
    ane_pool_run_on(plan->engine->context.pool, threads, move_patches, &j);
}

ane_status ane_host_run(ane_plan *plan, int part, const ane_executor_run *run) {
    ane_part *self = &plan->parts[part];
    uint64_t stamp = ane_plan_stamp(plan, self->depends, run);
    if (stamp && stamp == self->stamp) return ANE_OK;
    self->stamp = 0;
    if (self->place == ANE_CPU) ANE_TRY(run_on_cpu(plan, &self->subpass, run));
    for (int id = 0; self->place == ANE_HOST && id < plan->work.count; id++)
        if (plan->work.nodes[id].part == part) run_own_op(plan, id, run);
    self->stamp = stamp;
    return ANE_OK;
}
