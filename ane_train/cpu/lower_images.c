// Steps for the ops that always work channels last.
#include "ane_train/cpu/plan.h"
#include "ane_train/cpu/scratch.h"

static size_t image_operand(ane_cpu_lowering *lowering, const ane_value *node, int operand) {
    return ane_cpu_lowered_tensor(lowering, node->operands[operand], ANE_CPU_CHANNELS_LAST);
}

// Returns the sizes of the node's window, which slides over the images x to give y.
static ane_cpu_window window_of(const ane_value *node, const ane_value *x, const ane_value *y) {
    const ane_attributes *a = &node->attributes;
    return (ane_cpu_window){.images = ane_cpu_dim(x, 0),
                            .height = ane_cpu_dim(x, 2),
                            .width = ane_cpu_dim(x, 3),
                            .channels = ane_cpu_dim(x, 1),
                            .out_height = ane_cpu_dim(y, 2),
                            .out_width = ane_cpu_dim(y, 3),
                            .out_channels = ane_cpu_dim(y, 1),
                            .kernel_height = (size_t)a->kernel_height,
                            .kernel_width = (size_t)a->kernel_width,
                            .stride = (size_t)a->stride,
                            .padding = (size_t)a->padding};
}

// Makes a step whose parts divide the batch, so it has no more parts than there are images.
static ane_cpu_step step_over_rows(const ane_cpu_plan *plan, ane_cpu_kernel_kind kind,
                                   const ane_value *node, double cycles) {
    int parts = ane_cpu_plan_parts(plan, cycles);
    return (ane_cpu_step){.kind = kind,
                          .parts = ANE_MIN(parts, node->operands[0]->shape.dims[0]),
                          .count = ane_cpu_dims_from(node, 0),
                          .node = node};
}

static ane_cpu_step conv_step(const ane_cpu_plan *plan, ane_cpu_kernel_kind kind,
                              const ane_value *node, const ane_value *x, const ane_value *y) {
    ane_cpu_step step = step_over_rows(plan, kind, node, ane_value_multiply_adds(node) / 16);
    step.conv = window_of(node, x, y);
    return step;
}

// Returns loops over the filters [out_channels, channels, kernel_height, kernel_width], with the
// strides of their packed form. That form is [filters, patch] for the input's gradient, [terms,
// filters] for their own, and [panels, terms, panel] for the convolution. In that last form the
// first stride holds within a panel. scratch.h defines those sizes.
static ane_cpu_loop_nest filter_loops(const ane_cpu_step *conv) {
    const ane_cpu_window *w = &conv->conv;
    ane_cpu_conv_scratch size = ane_cpu_conv_scratch_of(conv);
    ane_cpu_loop_nest loops = {
        .dims = {w->out_channels, w->channels, w->kernel_height, w->kernel_width}};
    bool by_term = conv->kind != ANE_CPU_KERNEL_CONV_GRAD_INPUT;
    size_t term = by_term ? size.panel : 1;
    loops.strides[0][0] = by_term ? 1 : size.patch;
    loops.strides[0][1] = term;
    loops.strides[0][2] = by_term ? size.run * term : size.padded_run;
    loops.strides[0][3] = w->channels * term;
    return loops;
}

// Adds a step that packs the filters, which are operand 1, and then `step`, which reads them.
static size_t lower_with_filters(ane_cpu_lowering *lowering, ane_cpu_step step) {
    ane_cpu_conv_scratch size = ane_cpu_conv_scratch_of(&step);
    const ane_value *filters = step.node->operands[1];
    bool forward = step.kind == ANE_CPU_KERNEL_CONV;
    ane_cpu_step pack = {
        .kind = ANE_CPU_KERNEL_PACK_FILTERS,
        .parts = 1,
        .count = forward ? size.terms * size.filters : ane_cpu_dim(filters, 0) * size.patch,
        .node = filters,
        .panel = forward ? size.panel : ane_cpu_dim(filters, 0),
        .loops = filter_loops(&step),
        .reads = {ane_cpu_lowered_tensor(lowering, filters, ANE_CPU_ROW_MAJOR)}};
    step.reads[0] = image_operand(lowering, step.node, 0);
    step.reads[1] = ane_cpu_plan_add_step(lowering->plan, pack);
    return ane_cpu_plan_add_step(lowering->plan, step);
}

// Filters that fit the L1 cache form one panel. Others are cut into the widest panels that divide
// them and that the inner loop covers with one tile, so that it reads a panel straight through.
static size_t choose_panel(const ane_cpu_plan *plan, const ane_cpu_step *conv) {
    ane_cpu_conv_scratch size = ane_cpu_conv_scratch_of(conv);
    if (size.terms * size.filters <= (size_t)ANE_CPU_DEPTH * ANE_CPU_PANEL) return size.filters;
    size_t panel = plan->options.isa == ANE_ISA_AVX512 ? ANE_CPU_PANEL : ANE_CPU_LINE;
    while (panel > ANE_CPU_LINE && size.filters % panel) panel -= ANE_CPU_LINE;
    return panel;
}

size_t ane_cpu_lower_conv(ane_cpu_lowering *lowering, const ane_value *node) {
    ane_cpu_step step =
        conv_step(lowering->plan, ANE_CPU_KERNEL_CONV, node, node->operands[0], node);
    step.conv.panel = choose_panel(lowering->plan, &step);
    return lower_with_filters(lowering, step);
}

void ane_cpu_conv_divide(const ane_cpu_plan *plan, ane_cpu_step *step) {
    ane_cpu_conv_scratch size = ane_cpu_conv_scratch_of(step);
    size_t parts = (size_t)ane_cpu_plan_parts(plan, ane_value_multiply_adds(step->node) / 16);
    step->parts = (int)ANE_MIN(parts, step->conv.images * (size.filters / size.slice));
    step->scratch = size.total;
}

size_t ane_cpu_lower_conv_grad_input(ane_cpu_lowering *lowering, const ane_value *node) {
    return lower_with_filters(lowering, conv_step(lowering->plan, ANE_CPU_KERNEL_CONV_GRAD_INPUT,
                                                  node, node, node->operands[0]));
}

// Each part sums the gradient over its own images, and a second step adds up those sums.
size_t ane_cpu_lower_conv_grad_weight(ane_cpu_lowering *lowering, const ane_value *node) {
    ane_cpu_plan *plan = lowering->plan;
    ane_cpu_step step = conv_step(plan, ANE_CPU_KERNEL_CONV_GRAD_WEIGHT, node, node->operands[0],
                                  node->operands[1]);
    ane_cpu_conv_scratch size = ane_cpu_conv_scratch_of(&step);
    ane_cpu_step sum = {.kind = ANE_CPU_KERNEL_SUM_FILTERS,
                        .parts = ane_cpu_plan_parts(plan, 2 * (double)step.count),
                        .count = step.count,
                        .node = node,
                        .partials = (size_t)step.parts,
                        .loops = filter_loops(&step)};
    step.count = (size_t)step.parts * size.terms * size.filters;
    step.reads[0] = image_operand(lowering, node, 0);
    step.reads[1] = image_operand(lowering, node, 1);
    sum.reads[0] = ane_cpu_plan_add_step(plan, step);
    return ane_cpu_plan_add_step(plan, sum);
}

static ane_cpu_step pool_step(const ane_cpu_plan *plan, ane_cpu_kernel_kind kind,
                              const ane_value *node, const ane_value *x, const ane_value *y) {
    ane_cpu_step step = step_over_rows(plan, kind, node, (double)ane_cpu_dims_from(x, 0));
    step.pool = window_of(node, x, y);
    step.count = ane_cpu_dims_from(kind == ANE_CPU_KERNEL_UNPOOL ? x : y, 0);
    return step;
}

// Returns the step that max-pools the node's first operand to the shape of y, and adds it if there
// is none. A pool and its gradient thus share one step and its argmax. Returns NULL on failure.
static const ane_cpu_step *max_pool(ane_cpu_lowering *lowering, const ane_value *node,
                                    const ane_value *y) {
    ane_cpu_plan *plan = lowering->plan;
    ane_cpu_step step = pool_step(plan, ANE_CPU_KERNEL_MAX_POOL, node, node->operands[0], y);
    step.reads[0] = image_operand(lowering, node, 0);
    for (size_t i = 0; i < plan->step_count; i++) {
        const ane_cpu_step *made = &plan->steps[i];
        if (made->result_argmax && made->node->operands[0] == node->operands[0] &&
            made->pool.stride == step.pool.stride && made->pool.padding == step.pool.padding &&
            made->pool.kernel_height == step.pool.kernel_height &&
            made->pool.kernel_width == step.pool.kernel_width)
            return made;
    }
    step.result_argmax = ane_cpu_plan_add_tensor(plan, step.count);
    return ane_cpu_plan_add_step(plan, step) ? &plan->steps[plan->step_count - 1] : NULL;
}

size_t ane_cpu_lower_max_pool(ane_cpu_lowering *lowering, const ane_value *node) {
    const ane_cpu_step *pool = max_pool(lowering, node, node);
    return pool ? pool->result : 0;
}

size_t ane_cpu_lower_max_pool_grad(ane_cpu_lowering *lowering, const ane_value *node) {
    const ane_value *g = node->operands[1];
    ane_cpu_step step = pool_step(lowering->plan, ANE_CPU_KERNEL_UNPOOL, node, node, g);
    step.reads[0] = image_operand(lowering, node, 1);
    const ane_cpu_step *pool = max_pool(lowering, node, g);
    step.reads[1] = pool ? pool->result_argmax : 0;
    return ane_cpu_plan_add_step(lowering->plan, step);
}

size_t ane_cpu_lower_avg_pool(ane_cpu_lowering *lowering, const ane_value *node) {
    ane_cpu_step step =
        pool_step(lowering->plan, ANE_CPU_KERNEL_AVG_POOL, node, node->operands[0], node);
    step.reads[0] = image_operand(lowering, node, 0);
    return ane_cpu_plan_add_step(lowering->plan, step);
}

size_t ane_cpu_lower_avg_pool_grad(ane_cpu_lowering *lowering, const ane_value *node) {
    ane_cpu_step step =
        pool_step(lowering->plan, ANE_CPU_KERNEL_UNPOOL, node, node, node->operands[0]);
    step.reads[0] = image_operand(lowering, node, 0);
    return ane_cpu_plan_add_step(lowering->plan, step);
}

// Adds the steps that give [2, channels]: each channel's mean of a, and then its variance or, if b
// is not 0, its mean of a * b.
static size_t channel_means(ane_cpu_plan *plan, const ane_value *node, size_t a, size_t mask,
                            size_t b) {
    const ane_value *x = node->operands[0];
    ane_cpu_step sums =
        step_over_rows(plan, ANE_CPU_KERNEL_BATCH_SUMS, node, (double)ane_cpu_dims_from(x, 0));
    sums.count = (size_t)sums.parts * 3 * ane_cpu_dim(x, 1);
    sums.reads[0] = a;
    sums.reads[1] = mask;
    sums.reads[2] = b;
    return ane_cpu_plan_add_step(plan,
                                 (ane_cpu_step){.kind = ANE_CPU_KERNEL_BATCH_MEANS,
                                                .parts = 1,
                                                .count = 2 * ane_cpu_dim(x, 1),
                                                .node = node,
                                                .partials = (size_t)sums.parts,
                                                .reads = {ane_cpu_plan_add_step(plan, sums)}});
}

size_t ane_cpu_lower_batch_stats(ane_cpu_lowering *lowering, const ane_value *node) {
    size_t x = image_operand(lowering, node, 0), mask = image_operand(lowering, node, 1);
    return channel_means(lowering->plan, node, x, mask, 0);
}

// The step's scratch holds one scale for each channel.
static ane_cpu_step batch_norm_step(ane_cpu_lowering *lowering, ane_cpu_kernel_kind kind,
                                    const ane_value *node) {
    ane_cpu_step step =
        step_over_rows(lowering->plan, kind, node, (double)ane_cpu_dims_from(node, 0));
    for (int i = 0; i < node->operand_count; i++) step.reads[i] = image_operand(lowering, node, i);
    step.scratch = ane_cpu_dim(node, 1);
    return step;
}

size_t ane_cpu_lower_batch_norm(ane_cpu_lowering *lowering, const ane_value *node) {
    return ane_cpu_plan_add_step(lowering->plan,
                                 batch_norm_step(lowering, ANE_CPU_KERNEL_BATCH_NORM, node));
}

size_t ane_cpu_lower_batch_norm_grad(ane_cpu_lowering *lowering, const ane_value *node) {
    ane_cpu_step step = batch_norm_step(lowering, ANE_CPU_KERNEL_BATCH_NORM_GRAD, node);
    size_t normalized = step.reads[0], mask = step.reads[2], g = step.reads[3];
    step.reads[4] = channel_means(lowering->plan, node, g, mask, normalized);
    return ane_cpu_plan_add_step(lowering->plan, step);
}
