// Steps for the ops that always work channels last.
#include "ane_train/cpu/plan.h"
#include "ane_train/cpu/scratch.h"

static size_t image_operand(ane_lowering *lowering, const ane_value *node, int operand) {
    return ane_lowered_tensor(lowering, node->operands[operand], ANE_CHANNELS_LAST);
}

// The node's window, sliding over `x` to give `y`.
static ane_cpu_window window_of(const ane_value *node, const ane_value *x, const ane_value *y) {
    const ane_attributes *a = &node->attributes;
    return (ane_cpu_window){.images = ane_dim(x, 0),
                            .height = ane_dim(x, 2),
                            .width = ane_dim(x, 3),
                            .channels = ane_dim(x, 1),
                            .out_height = ane_dim(y, 2),
                            .out_width = ane_dim(y, 3),
                            .out_channels = ane_dim(y, 1),
                            .kernel_height = (size_t)a->kernel_height,
                            .kernel_width = (size_t)a->kernel_width,
                            .stride = (size_t)a->stride,
                            .padding = (size_t)a->padding};
}

static ane_cpu_step step_over_rows(const ane_cpu_plan *plan, ane_kernel_kind kind,
                                   const ane_value *node, double cycles) {
    int parts = ane_plan_parts(plan, cycles);
    return (ane_cpu_step){.kind = kind,
                          .parts = ANE_MIN(parts, node->operands[0]->shape.dims[0]),
                          .count = ane_dims_from(node, 0),
                          .node = node};
}

static ane_cpu_step conv_step(const ane_cpu_plan *plan, ane_kernel_kind kind, const ane_value *node,
                              const ane_value *x, const ane_value *y) {
    ane_cpu_step step = step_over_rows(plan, kind, node, ane_value_multiply_adds(node) / 16);
    step.conv = window_of(node, x, y);
    return step;
}

// A walk over the filters, with their strides as [terms, filters] or else as [filters, patch].
static ane_walk filter_walk(const ane_cpu_step *conv) {
    const ane_cpu_window *w = &conv->conv;
    ane_conv_scratch size = ane_conv_scratch_of(conv);
    ane_walk walk = {.dims = {w->out_channels, w->channels, w->kernel_height, w->kernel_width}};
    bool by_term = conv->kind != ANE_KERNEL_CONV_GRAD_INPUT;
    size_t term = by_term ? size.filters : 1;
    walk.strides[0][0] = by_term ? 1 : size.patch;
    walk.strides[0][1] = term;
    walk.strides[0][2] = by_term ? size.run * term : size.padded_run;
    walk.strides[0][3] = w->channels * term;
    return walk;
}

static size_t lower_with_filters(ane_lowering *lowering, ane_cpu_step step) {
    ane_conv_scratch size = ane_conv_scratch_of(&step);
    const ane_value *filters = step.node->operands[1];
    ane_cpu_step pack = {.kind = ANE_KERNEL_PACK_FILTERS,
                         .parts = 1,
                         .count = step.kind == ANE_KERNEL_CONV ? size.terms * size.filters
                                                               : ane_dim(filters, 0) * size.patch,
                         .node = filters,
                         .walk = filter_walk(&step),
                         .reads = {ane_lowered_tensor(lowering, filters, ANE_PLAIN)}};
    step.reads[0] = image_operand(lowering, step.node, 0);
    step.reads[1] = ane_plan_add_step(lowering->plan, pack);
    return ane_plan_add_step(lowering->plan, step);
}

size_t ane_cpu_lower_conv(ane_lowering *lowering, const ane_value *node) {
    return lower_with_filters(
        lowering, conv_step(lowering->plan, ANE_KERNEL_CONV, node, node->operands[0], node));
}

size_t ane_cpu_lower_conv_grad_input(ane_lowering *lowering, const ane_value *node) {
    return lower_with_filters(lowering, conv_step(lowering->plan, ANE_KERNEL_CONV_GRAD_INPUT, node,
                                                  node, node->operands[0]));
}

// Each part sums the gradient over its own images, and a second step adds up those sums.
size_t ane_cpu_lower_conv_grad_weight(ane_lowering *lowering, const ane_value *node) {
    ane_cpu_plan *plan = lowering->plan;
    ane_cpu_step step =
        conv_step(plan, ANE_KERNEL_CONV_GRAD_WEIGHT, node, node->operands[0], node->operands[1]);
    ane_conv_scratch size = ane_conv_scratch_of(&step);
    ane_cpu_step sum = {.kind = ANE_KERNEL_SUM_FILTERS,
                        .parts = ane_plan_parts(plan, 2 * (double)step.count),
                        .count = step.count,
                        .node = node,
                        .partials = (size_t)step.parts,
                        .walk = filter_walk(&step)};
    step.count = (size_t)step.parts * size.terms * size.filters;
    step.reads[0] = image_operand(lowering, node, 0);
    step.reads[1] = image_operand(lowering, node, 1);
    sum.reads[0] = ane_plan_add_step(plan, step);
    return ane_plan_add_step(plan, sum);
}

static ane_cpu_step pool_step(const ane_cpu_plan *plan, ane_kernel_kind kind, const ane_value *node,
                              const ane_value *x, const ane_value *y) {
    ane_cpu_step step = step_over_rows(plan, kind, node, (double)ane_dims_from(x, 0));
    step.pool = window_of(node, x, y);
    step.count = ane_dims_from(kind == ANE_KERNEL_UNPOOL ? x : y, 0);
    return step;
}

// A max pool of node's first operand, which the pool and its gradient share.
static const ane_cpu_step *max_pool(ane_lowering *lowering, const ane_value *node,
                                    const ane_value *y) {
    ane_cpu_plan *plan = lowering->plan;
    ane_cpu_step step = pool_step(plan, ANE_KERNEL_MAX_POOL, node, node->operands[0], y);
    step.reads[0] = image_operand(lowering, node, 0);
    for (size_t i = 0; i < plan->step_count; i++) {
        const ane_cpu_step *made = &plan->steps[i];
        if (made->result_choices && made->node->operands[0] == node->operands[0] &&
            made->pool.stride == step.pool.stride &&
            made->pool.kernel_height == step.pool.kernel_height &&
            made->pool.kernel_width == step.pool.kernel_width)
            return made;
    }
    step.result_choices = ane_plan_add_tensor(plan, step.count);
    return ane_plan_add_step(plan, step) ? &plan->steps[plan->step_count - 1] : NULL;
}

size_t ane_cpu_lower_max_pool(ane_lowering *lowering, const ane_value *node) {
    const ane_cpu_step *pool = max_pool(lowering, node, node);
    return pool ? pool->result : 0;
}

size_t ane_cpu_lower_max_pool_grad(ane_lowering *lowering, const ane_value *node) {
    const ane_value *g = node->operands[1];
    ane_cpu_step step = pool_step(lowering->plan, ANE_KERNEL_UNPOOL, node, node, g);
    step.reads[0] = image_operand(lowering, node, 1);
    const ane_cpu_step *pool = max_pool(lowering, node, g);
    step.reads[1] = pool ? pool->result_choices : 0;
    return ane_plan_add_step(lowering->plan, step);
}

size_t ane_cpu_lower_avg_pool(ane_lowering *lowering, const ane_value *node) {
    ane_cpu_step step =
        pool_step(lowering->plan, ANE_KERNEL_AVG_POOL, node, node->operands[0], node);
    step.reads[0] = image_operand(lowering, node, 0);
    return ane_plan_add_step(lowering->plan, step);
}

size_t ane_cpu_lower_avg_pool_grad(ane_lowering *lowering, const ane_value *node) {
    ane_cpu_step step = pool_step(lowering->plan, ANE_KERNEL_UNPOOL, node, node, node->operands[0]);
    step.reads[0] = image_operand(lowering, node, 0);
    return ane_plan_add_step(lowering->plan, step);
}

// Each channel's mean of `a`, and then its variance or, given `b`, its mean of a b.
static size_t channel_means(ane_cpu_plan *plan, const ane_value *node, size_t a, size_t mask,
                            size_t b) {
    const ane_value *x = node->operands[0];
    ane_cpu_step sums =
        step_over_rows(plan, ANE_KERNEL_BATCH_SUMS, node, (double)ane_dims_from(x, 0));
    sums.count = (size_t)sums.parts * 3 * ane_dim(x, 1);
    sums.reads[0] = a;
    sums.reads[1] = mask;
    sums.reads[2] = b;
    return ane_plan_add_step(plan, (ane_cpu_step){.kind = ANE_KERNEL_BATCH_MEANS,
                                                  .parts = 1,
                                                  .count = 2 * ane_dim(x, 1),
                                                  .node = node,
                                                  .partials = (size_t)sums.parts,
                                                  .reads = {ane_plan_add_step(plan, sums)}});
}

size_t ane_cpu_lower_batch_stats(ane_lowering *lowering, const ane_value *node) {
    size_t x = image_operand(lowering, node, 0), mask = image_operand(lowering, node, 1);
    return channel_means(lowering->plan, node, x, mask, 0);
}

// The step's scratch holds one scale for each channel.
static ane_cpu_step batch_norm_step(ane_lowering *lowering, ane_kernel_kind kind,
                                    const ane_value *node) {
    ane_cpu_step step = step_over_rows(lowering->plan, kind, node, (double)ane_dims_from(node, 0));
    for (int i = 0; i < node->operand_count; i++) step.reads[i] = image_operand(lowering, node, i);
    step.scratch = ane_dim(node, 1);
    return step;
}

size_t ane_cpu_lower_batch_norm(ane_lowering *lowering, const ane_value *node) {
    return ane_plan_add_step(lowering->plan,
                             batch_norm_step(lowering, ANE_KERNEL_BATCH_NORM, node));
}

size_t ane_cpu_lower_batch_norm_grad(ane_lowering *lowering, const ane_value *node) {
    ane_cpu_step step = batch_norm_step(lowering, ANE_KERNEL_BATCH_NORM_GRAD, node);
    size_t normalized = step.reads[0], mask = step.reads[2], g = step.reads[3];
    step.reads[4] = channel_means(lowering->plan, node, g, mask, normalized);
    return ane_plan_add_step(lowering->plan, step);
}
