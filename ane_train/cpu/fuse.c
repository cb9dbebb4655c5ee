// Fusion. Each rule rewrites one step so that it also does an earlier step's work, or reads that
// step's operand directly. No rule deletes a step. The earlier step is pruned once nothing reads
// it, so a tensor that the user watches is still computed.
//
// For example, with x [128, 784], w [784, 256] and b [256], the rule fuse_epilogue visits:
//
//     t1 = matmul(x, w)    unchanged
//     t2 = t1 + b          becomes t2 = matmul(x, w) with bias b
//     t3 = relu(t2)        becomes t3 = matmul(x, w) with bias b and the epilogue relu
//
// Nothing then reads t1 or t2, so one step is left and [128, 256] is written once. If the user
// watched t2, it would have two readers, and the relu would stay a step of its own.
#include "ane_train/cpu/fuse.h"

// Rules for gradients that come through a max pool

// Rewrites f'(y) * unpool(g) as unpool(f'(pool(y)) * g), where y is the operand of a max pool. The
// two are equal because unpool(g) is zero except at each window's argmax, where y = pool(y). With 2
// by 2 windows over y [n, 28, 28, c], the derivative is then taken on [n, 14, 14, c], and y need
// not be kept for the backward pass.
static void differentiate_before_unpooling(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_CPU_KERNEL_UNARY_GRAD) return;
    ane_cpu_step *unpool = sole_producer(plan, step->reads[1], ANE_CPU_KERNEL_UNPOOL);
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

// Lets a step read a pooled gradient g in place of unpool(g). The sum over pixels that gives a
// bias's gradient is the same for both. A convolution's gradients take g and the argmax.
static void read_pooled_gradient(ane_cpu_plan *plan, ane_cpu_step *step) {
    int operand = step->kind == ANE_CPU_KERNEL_CONV_GRAD_WEIGHT;
    const ane_cpu_step *unpool = producer(plan, step->reads[operand], ANE_CPU_KERNEL_UNPOOL);
    if (!unpool || !unpool->reads[1]) return;
    const ane_cpu_window *pool = &unpool->pool;
    if (step->kind == ANE_CPU_KERNEL_SUM_TO &&
        ane_cpu_loop_nest_sums_rows(&step->loops, pool->channels)) {
        step->reads[0] = unpool->reads[0];
        step->loops = ane_cpu_loop_nest_over_rows(pool->images * pool->out_height * pool->out_width,
                                                  pool->channels);
    }
    if (step->kind != ANE_CPU_KERNEL_CONV_GRAD_WEIGHT &&
        step->kind != ANE_CPU_KERNEL_CONV_GRAD_INPUT)
        return;
    if (pool->padding || pool->height != step->conv.out_height ||
        pool->width != step->conv.out_width || pool->channels != step->conv.out_channels)
        return;
    step->reads[operand] = unpool->reads[0];
    step->reads[ANE_CPU_IN_ARGMAX] = unpool->reads[1];
    step->pool = *pool;
}

// Rules that give a matmul or a convolution an epilogue

// Returns the matmul or convolution that writes `tensor`, if the tensor has a single reader and the
// step has no epilogue or pool yet. Otherwise it returns NULL.
static const ane_cpu_step *producer_without_epilogue(const ane_cpu_plan *plan, size_t tensor) {
    const ane_cpu_step *step = sole_producer(plan, tensor, ANE_CPU_KERNEL_MATMUL);
    if (!step) step = sole_producer(plan, tensor, ANE_CPU_KERNEL_CONV_GRAD_INPUT);
    if (!step) step = sole_producer(plan, tensor, ANE_CPU_KERNEL_CONV);
    if (!step || step->epilogue || (step->kind == ANE_CPU_KERNEL_CONV && step->pool.stride))
        return NULL;
    return step;
}

// Whether operand `side` of an addition can be the bias of the step `sums`: it must have one value
// for each column, repeated for every row.
static bool is_bias(const ane_cpu_loop_nest *loops, int side, const ane_cpu_step *sums) {
    if (sums->kind == ANE_CPU_KERNEL_CONV_GRAD_INPUT || sums->reads[ANE_CPU_IN_BIAS]) return false;
    size_t columns = sums->kind == ANE_CPU_KERNEL_CONV ? sums->conv.out_channels : sums->matmul.n;
    const size_t *strides = loops->strides[side + 1];
    if (loops->dims[0] * loops->dims[1] != 1 || strides[2] != 0) return false;
    return columns == 1 ? loops->dims[2] == 1 && strides[3] == 0
                        : loops->dims[3] == columns && strides[3] == 1;
}

// Fuses an addition into the step that gives one of its operands. The other operand becomes that
// step's bias or, if it has the full size as a residual does, is added by the epilogue.
static void fuse_sum(ane_cpu_plan *plan, ane_cpu_step *step) {
    for (int side = 0; side < 2; side++) {
        const ane_cpu_step *sums = producer_without_epilogue(plan, step->reads[!side]);
        if (!sums || sums->count != step->count) continue;
        size_t other = step->reads[side];
        bool bias = is_bias(&step->loops, side, sums);
        if (!bias && plan->tensors[other].size != step->count) continue;
        take_over(step, sums);
        step->reads[bias ? ANE_CPU_IN_BIAS : ANE_CPU_IN_OTHER] = other;
        if (!bias) step->epilogue = ANE_CPU_EPILOGUE_ADD;
        return;
    }
}

static void fuse_function(ane_cpu_plan *plan, ane_cpu_step *step) {
    bool gradient = step->kind == ANE_CPU_KERNEL_UNARY_GRAD;
    const ane_cpu_step *sums = producer_without_epilogue(plan, step->reads[gradient]);
    if (!sums) return;
    ane_cpu_step function = *step;
    take_over(step, sums);
    step->epilogue = gradient ? ANE_CPU_EPILOGUE_UNARY_GRAD : ANE_CPU_EPILOGUE_UNARY;
    step->function = function.function;
    if (gradient) step->reads[ANE_CPU_IN_OTHER] = function.reads[0];
}

// Fuses a ReLU into the step that adds a residual, as at the end of a ResNet's block.
static void fuse_relu_of_sum(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_CPU_KERNEL_UNARY || step->function != ANE_UNARY_RELU) return;
    const ane_cpu_step *sums = sole_producer(plan, step->reads[0], ANE_CPU_KERNEL_CONV);
    if (!sums || sums->epilogue != ANE_CPU_EPILOGUE_ADD || sums->pool.stride) return;
    take_over(step, sums);
    step->epilogue = ANE_CPU_EPILOGUE_ADD_RELU;
}

// Fuses a max pool into its convolution, if each row of the image is in one row of windows.
static void fuse_pool(ane_cpu_plan *plan, ane_cpu_step *step) {
    const ane_cpu_step *conv = sole_producer(plan, step->reads[0], ANE_CPU_KERNEL_CONV);
    ane_cpu_window pool = step->pool;
    if (!conv || conv->pool.stride || pool.padding) return;
    if (pool.kernel_height != pool.stride || pool.height != conv->conv.out_height ||
        pool.width != conv->conv.out_width || pool.channels != conv->conv.out_channels)
        return;
    take_over(step, conv);
    step->pool = pool;
}

static void fuse_epilogue(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind == ANE_CPU_KERNEL_BINARY && step->node->op == ANE_OP_ADD)
        fuse_sum(plan, step);
    else if (step->kind == ANE_CPU_KERNEL_UNARY || step->kind == ANE_CPU_KERNEL_UNARY_GRAD)
        fuse_function(plan, step);
    else if (step->kind == ANE_CPU_KERNEL_MAX_POOL)
        fuse_pool(plan, step);
}

// Rules that use the store and the feeds in place

static bool reads_store(const ane_cpu_plan *plan, const ane_cpu_step *step) {
    return plan->tensors[step->reads[0]].parameter || plan->tensors[step->reads[1]].parameter;
}

// Turns C = A B into C^T = B^T A^T, which is how a weight in panels lies.
static void transpose_matmul(ane_cpu_step *step) {
    ane_cpu_step was = *step;
    ane_cpu_matmul *matmul = &step->matmul;
    matmul->m = was.matmul.n;
    matmul->n = was.matmul.m;
    matmul->a = was.matmul.b;
    matmul->b = was.matmul.a;
    matmul->a.transposed = !matmul->a.transposed;
    matmul->b.transposed = !matmul->b.transposed;
    step->reads[0] = was.reads[1];
    step->reads[1] = was.reads[0];
}

// Fuses the step that applies a weight's gradient with the matmul that computes it. Each strip of
// the gradient is then applied as soon as it is complete, and the whole is never written out.
static void fuse_gradient_step(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_CPU_KERNEL_APPLY_GRADIENT) return;
    const ane_cpu_step *sums = sole_producer(plan, step->reads[0], ANE_CPU_KERNEL_MATMUL);
    if (!sums || sums->epilogue || sums->reads[ANE_CPU_IN_BIAS] || sums->matmul.matrices > 1)
        return;
    // The fused step runs last, when a weight that it reads may be updated.
    if (reads_store(plan, sums)) return;
    ane_cpu_view view;
    bool row_major = !step->scratch;
    if (!row_major && !(ane_cpu_panel_view(step->parameter, &view) &&
                        ane_shape_equal(sums->node->shape, step->parameter->info.shape)))
        return;
    take_over(step, sums);
    if (row_major) return;
    transpose_matmul(step);
    step->matmul.c = view;
}

// Lets a matmul read a weight's panels from the store, in place of a row-major copy.
static void read_weights_in_place(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_CPU_KERNEL_MATMUL || ane_cpu_step_applies_gradient(step)) return;
    const ane_cpu_step *copy = producer(plan, step->reads[1], ANE_CPU_KERNEL_PARAMETER);
    ane_cpu_view view;
    if (!copy || copy->node != step->node->operands[1] ||
        !ane_cpu_panel_view(copy->parameter, &view))
        return;
    size_t tensor = ane_cpu_plan_add_tensor(plan, copy->parameter->layout.size);
    if (!tensor) return;
    plan->tensors[tensor].parameter = copy->parameter;
    view.transposed = !step->matmul.b.transposed;
    step->matmul.b = view;
    step->reads[1] = tensor;
}

// Lets a matmul read an input's rows from where they were fed, in place of a copy as floats.
static void read_feeds_in_place(ane_cpu_plan *plan, ane_cpu_step *step) {
    if (step->kind != ANE_CPU_KERNEL_MATMUL || step->matmul.matrices > 1) return;
    for (int side = 0; side < 2; side++) {
        const ane_cpu_step *copy = producer(plan, step->reads[side], ANE_CPU_KERNEL_INPUT);
        ane_cpu_view *view = side ? &step->matmul.b : &step->matmul.a;
        if (!copy || copy->node->batch_axis != 0 || copy->node->classes ||
            view->row_stride * (size_t)plan->pass->graph->batch != copy->count)
            continue;
        view->input = copy->node;
        step->reads[side] = 0;
    }
}

void ane_cpu_plan_fuse(ane_cpu_plan *plan) {
    static ane_cpu_fusion_rule *const rules[] = {
        ane_cpu_fuse_attention, differentiate_before_unpooling,
        read_pooled_gradient,   fuse_epilogue,
        fuse_relu_of_sum,       fuse_gradient_step,
        read_weights_in_place,  read_feeds_in_place,
    };
    for (size_t r = 0; r < ANE_LENGTH(rules) && !plan->status; r++) {
        for (size_t i = 0; i < plan->step_count; i++) rules[r](plan, &plan->steps[i]);
        ane_cpu_plan_prune(plan);
    }
}
