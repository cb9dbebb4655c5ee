// Fusion. Each rule rewrites one step to do an earlier step's work too, or to read past it. The
// earlier step is pruned once nothing reads it, so whatever a user watches is still computed.
#include "ane_train/cpu/plan.h"

typedef void rule(ane_cpu_plan *plan, ane_cpu_step *step);

// The step that gives `tensor` as its result, if it is of this kind.
static ane_cpu_step *producer(const ane_cpu_plan *plan, size_t tensor, ane_kernel_kind kind) {
    if (!tensor || plan->tensors[tensor].parameter) return NULL;
    ane_cpu_step *step = &plan->steps[plan->tensors[tensor].producer];
    return step->kind == kind && step->result == tensor ? step : NULL;
}

static ane_cpu_step *sole_producer(const ane_cpu_plan *plan, size_t tensor, ane_kernel_kind kind) {
    return plan->tensors[tensor].readers == 1 ? producer(plan, tensor, kind) : NULL;
}

// Makes `step` a copy of `earlier` that gives step's results.
static void take_over(ane_cpu_step *step, const ane_cpu_step *earlier) {
    ane_cpu_step fused = *earlier;
    fused.result = step->result;
    fused.result_choices = step->result_choices;
    fused.parameter = step->parameter;
    *step = fused;
}

// Pooled gradients

// f'(y) unpool(g) is unpool(f'(pool(y)) g), so the two steps swap, and y need not be kept.
static void differentiate_before_unpooling(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_KERNEL_UNARY_GRAD) return;
    ane_cpu_step *unpool = sole_producer(plan, step->reads[1], ANE_KERNEL_UNPOOL);
    if (!unpool || !unpool->reads[1]) return;
    const ane_cpu_step *pool = &plan->steps[plan->tensors[unpool->reads[1]].producer];
    if (pool->reads[0] != step->reads[0]) return;
    ane_cpu_step small = *step;
    small.count = plan->tensors[unpool->result].size = pool->count;
    small.reads[0] = pool->result;
    small.reads[1] = unpool->reads[0];
    small.result = unpool->result;
    take_over(step, unpool);
    step->reads[0] = small.result;
    *unpool = small;
}

// Whether the walk sums a matrix with this many columns to one row.
static bool sums_rows(const ane_walk *walk, size_t columns) {
    return walk->dims[0] * walk->dims[1] == 1 && walk->dims[3] == columns &&
           walk->strides[0][2] == 0 && walk->strides[0][3] == 1;
}

static void read_pooled_gradient(ane_cpu_plan *plan, ane_cpu_step *step) {
    int operand = step->kind == ANE_KERNEL_CONV_GRAD_WEIGHT;
    const ane_cpu_step *unpool = producer(plan, step->reads[operand], ANE_KERNEL_UNPOOL);
    if (!unpool || !unpool->reads[1]) return;
    const ane_cpu_window *pool = &unpool->pool;
    if (step->kind == ANE_KERNEL_SUM_TO && sums_rows(&step->walk, pool->channels)) {
        step->reads[0] = unpool->reads[0];
        step->walk =
            ane_walk_over_rows(pool->images * pool->out_height * pool->out_width, pool->channels);
    }
    if (step->kind != ANE_KERNEL_CONV_GRAD_WEIGHT && step->kind != ANE_KERNEL_CONV_GRAD_INPUT)
        return;
    if (pool->height != step->conv.out_height || pool->width != step->conv.out_width ||
        pool->channels != step->conv.out_channels)
        return;
    step->reads[operand] = unpool->reads[0];
    step->reads[ANE_IN_CHOICES] = unpool->reads[1];
    step->pool = *pool;
}

// Finishes

// A product or a convolution that only this reader reads, and that has no finish yet.
static const ane_cpu_step *unfinished(const ane_cpu_plan *plan, size_t tensor) {
    const ane_cpu_step *step = sole_producer(plan, tensor, ANE_KERNEL_MATMUL);
    if (!step) step = sole_producer(plan, tensor, ANE_KERNEL_CONV_GRAD_INPUT);
    if (!step) step = sole_producer(plan, tensor, ANE_KERNEL_CONV);
    if (!step || step->finish || (step->kind == ANE_KERNEL_CONV && step->pool.stride)) return NULL;
    return step;
}

// Whether operand `side` of the walk is one value for each of the sums' columns.
static bool is_bias(const ane_walk *walk, int side, const ane_cpu_step *sums) {
    if (sums->kind == ANE_KERNEL_CONV_GRAD_INPUT || sums->reads[ANE_IN_BIAS]) return false;
    size_t columns = sums->kind == ANE_KERNEL_CONV ? sums->conv.out_channels : sums->product.n;
    const size_t *strides = walk->strides[side + 1];
    if (walk->dims[0] * walk->dims[1] != 1 || strides[2] != 0) return false;
    return columns == 1 ? walk->dims[2] == 1 && strides[3] == 0
                        : walk->dims[3] == columns && strides[3] == 1;
}

static void fuse_sum(ane_cpu_plan *plan, ane_cpu_step *step) {
    for (int side = 0; side < 2; side++) {
        const ane_cpu_step *sums = unfinished(plan, step->reads[!side]);
        if (!sums || sums->count != step->count) continue;
        size_t other = step->reads[side];
        bool bias = is_bias(&step->walk, side, sums);
        if (!bias && plan->tensors[other].size != step->count) continue;
        take_over(step, sums);
        step->reads[bias ? ANE_IN_BIAS : ANE_IN_OTHER] = other;
        if (!bias) step->finish = ANE_FINISH_ADD;
        return;
    }
}

static void fuse_function(ane_cpu_plan *plan, ane_cpu_step *step) {
    bool gradient = step->kind == ANE_KERNEL_UNARY_GRAD;
    const ane_cpu_step *sums = unfinished(plan, step->reads[gradient]);
    if (!sums) return;
    ane_cpu_step function = *step;
    take_over(step, sums);
    step->finish = gradient ? ANE_FINISH_UNARY_GRAD : ANE_FINISH_UNARY;
    step->function = function.function;
    if (gradient) step->reads[ANE_IN_OTHER] = function.reads[0];
}

static void fuse_pool(ane_cpu_plan *plan, ane_cpu_step *step) {
    const ane_cpu_step *conv = sole_producer(plan, step->reads[0], ANE_KERNEL_CONV);
    ane_cpu_window pool = step->pool;
    if (!conv || conv->pool.stride) return;
    if (pool.kernel_height != pool.stride || pool.height != conv->conv.out_height ||
        pool.width != conv->conv.out_width || pool.channels != conv->conv.out_channels)
        return;
    take_over(step, conv);
    step->pool = pool;
}

static void fuse_finish(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind == ANE_KERNEL_BINARY && step->node->op == ANE_OP_ADD)
        fuse_sum(plan, step);
    else if (step->kind == ANE_KERNEL_UNARY || step->kind == ANE_KERNEL_UNARY_GRAD)
        fuse_function(plan, step);
    else if (step->kind == ANE_KERNEL_MAX_POOL)
        fuse_pool(plan, step);
}

// The store and the feeds

static bool reads_store(const ane_cpu_plan *plan, const ane_cpu_step *step) {
    return plan->tensors[step->reads[0]].parameter || plan->tensors[step->reads[1]].parameter;
}

static void transpose_product(ane_cpu_step *step) {
    ane_cpu_step was = *step;
    ane_product *product = &step->product;
    product->m = was.product.n;
    product->n = was.product.m;
    product->a = was.product.b;
    product->b = was.product.a;
    product->a.transposed = !product->a.transposed;
    product->b.transposed = !product->b.transposed;
    step->reads[0] = was.reads[1];
    step->reads[1] = was.reads[0];
}

// A product that is a weight's gradient hands over each strip as it is finished.
static void fuse_delivery(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_KERNEL_APPLY_GRADIENT) return;
    const ane_cpu_step *sums = sole_producer(plan, step->reads[0], ANE_KERNEL_MATMUL);
    if (!sums || sums->finish || sums->reads[ANE_IN_BIAS] || sums->product.matrices > 1) return;
    if (reads_store(plan, sums)) return;  // By then, its operand might have been updated.
    ane_cpu_view view;
    bool plain = !step->scratch;
    if (!plain && !(ane_arranged_view(step->parameter, &view) &&
                    ane_shape_equal(sums->node->shape, step->parameter->info.shape)))
        return;
    take_over(step, sums);
    if (plain) return;
    transpose_product(step);
    step->product.c = view;
}

static void read_weights_in_place(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_KERNEL_MATMUL || ane_step_delivers(step)) return;
    const ane_cpu_step *copy = producer(plan, step->reads[1], ANE_KERNEL_PARAMETER);
    ane_cpu_view view;
    if (!copy || copy->node != step->node->operands[1] ||
        !ane_arranged_view(copy->parameter, &view))
        return;
    size_t tensor = ane_plan_add_tensor(plan, copy->parameter->layout.size);
    if (!tensor) return;
    plan->tensors[tensor].parameter = copy->parameter;
    view.transposed = !step->product.b.transposed;
    step->product.b = view;
    step->reads[1] = tensor;
}

static void read_feeds_in_place(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_KERNEL_MATMUL || step->product.matrices > 1) return;
    for (int side = 0; side < 2; side++) {
        const ane_cpu_step *copy = producer(plan, step->reads[side], ANE_KERNEL_INPUT);
        ane_cpu_view *view = side ? &step->product.b : &step->product.a;
        if (!copy || copy->node->batch_axis != 0 || copy->node->classes ||
            view->row_stride * (size_t)plan->pass->graph->batch != copy->count)
            continue;
        view->input = copy->node;
        step->reads[side] = 0;
    }
}

void ane_plan_fuse(ane_cpu_plan *plan) {
    static rule *const rules[] = {
        differentiate_before_unpooling, read_pooled_gradient, fuse_finish, fuse_delivery,
        read_weights_in_place,          read_feeds_in_place,
    };
    for (size_t r = 0; r < ANE_LENGTH(rules) && !plan->status; r++) {
        for (size_t i = 0; i < plan->step_count; i++) rules[r](plan, &plan->steps[i]);
        ane_plan_prune(plan);
    }
}
