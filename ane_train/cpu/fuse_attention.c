// Finds attention among the steps, and gives it to three kernels. With the queries Q, the keys K,
// the values V, and the gradient G of the result, they compute
//
//     attention_weights       P = softmax(scale Q K^T)
//     attention_weights_grad  D = scale softmax_grad(P, G V^T)
//     attention_sum           P V and D K, or else P^T G and D^T Q
//
// The scores never reach memory, the half that a causal mask hides is not computed, and each head
// is read and written where it lies in a tensor [batch, time, width].
#include <string.h>

#include "ane_train/cpu/fuse.h"
#include "ane_train/cpu/scratch.h"

// Returns whether the step turns [batch, time, heads, size] into [batch, heads, time, size], or
// back.
static bool swaps_heads_and_time(const ane_cpu_step *step) {
    static const int order[] = {0, 2, 1, 3};
    return step && step->node->op == ANE_OP_PERMUTE && step->node->shape.rank == 4 &&
           memcmp(step->node->attributes.order, order, sizeof order) == 0;
}

// Lets operand `side`, a stack of matrices with this many rows, be read from before the steps that
// split it into heads and slice it from a wider tensor.
static void read_heads_in_place(const ane_cpu_plan *plan, ane_cpu_step *step, int side,
                                size_t rows) {
    size_t size = step->attention.size;
    ane_cpu_head_view *view = &step->attention.in[side];
    *view = (ane_cpu_head_view){.heads = 1, .row_stride = size};
    const ane_cpu_step *split = producer(plan, step->reads[side], ANE_CPU_KERNEL_GATHER);
    if (!swaps_heads_and_time(split) || ane_cpu_dim(split->node, 2) != rows ||
        ane_cpu_dim(split->node, 3) != size)
        return;
    view->heads = ane_cpu_dim(split->node, 1);
    view->row_stride = view->heads * size;
    step->reads[side] = split->reads[0];

    const ane_cpu_step *slice = producer(plan, step->reads[side], ANE_CPU_KERNEL_SLICE);
    if (!slice) return;
    const ane_attributes *cut = &slice->node->attributes;
    if (ane_cpu_dims_from(slice->node, cut->axis) != view->row_stride) return;
    view->offset = (size_t)cut->start * ane_cpu_dims_from(slice->node, cut->axis + 1);
    view->row_stride = ane_cpu_dims_from(slice->node->operands[0], cut->axis);
    step->reads[side] = slice->reads[0];
}

// If the step multiplies a tensor by a constant number, returns that tensor and multiplies *scale
// by the number. Otherwise it returns 0.
static size_t scaled_tensor(const ane_cpu_plan *plan, const ane_cpu_step *step, float *scale) {
    if (!step || step->node->op != ANE_OP_MUL) return 0;
    for (int side = 0; side < 2; side++) {
        const ane_cpu_step *constant = producer(plan, step->reads[side], ANE_CPU_KERNEL_CONSTANT);
        if (!constant || constant->count != 1) continue;
        *scale *= constant->node->attributes.scalar;
        return step->reads[!side];
    }
    return 0;
}

static void set_parts(const ane_cpu_plan *plan, ane_cpu_step *step) {
    const ane_cpu_attention *a = &step->attention;
    double weights = (double)a->matrices * (double)a->queries * (double)a->keys;
    step->parts = ane_cpu_plan_parts(plan, weights * (double)a->size / 32);
}

// Makes `step`, a softmax or its gradient, compute the tensor `product` itself, if that is A B^T.
static void take_product(const ane_cpu_plan *plan, ane_cpu_step *step, size_t product,
                         ane_cpu_kernel_kind kind, ane_cpu_attention attention) {
    const ane_cpu_step *scores = sole_producer(plan, product, ANE_CPU_KERNEL_MATMUL);
    if (!scores || step->node->shape.rank < 3) return;
    const ane_cpu_matmul *matmul = &scores->matmul;
    attention.queries = ane_cpu_dim(step->node, -2);
    attention.keys = ane_cpu_dim(step->node, -1);
    attention.size = matmul->k;
    if (matmul->a.transposed || !matmul->b.transposed || matmul->n != attention.keys ||
        matmul->m % attention.queries || attention.size % ANE_CPU_LINE)
        return;
    attention.group = matmul->m / attention.queries;
    attention.matrices = matmul->matrices * attention.group;
    step->reads[2] = kind == ANE_CPU_KERNEL_ATTENTION_WEIGHTS_GRAD ? step->reads[0] : 0;
    step->reads[0] = scores->reads[0];
    step->reads[1] = scores->reads[1];
    step->kind = kind;
    step->attention = attention;
    step->scratch = ane_cpu_attention_scratch_of(&attention).total;
    read_heads_in_place(plan, step, 0, attention.queries);
    read_heads_in_place(plan, step, 1, attention.keys);
    set_parts(plan, step);
}

static void fuse_weights(const ane_cpu_plan *plan, ane_cpu_step *step) {
    ane_cpu_attention attention = {.causal = step->node->attributes.causal, .scale = 1};
    size_t unscaled = scaled_tensor(
        plan, sole_producer(plan, step->reads[0], ANE_CPU_KERNEL_BINARY), &attention.scale);
    take_product(plan, step, unscaled ? unscaled : step->reads[0], ANE_CPU_KERNEL_ATTENTION_WEIGHTS,
                 attention);
}

static void fuse_weights_grad(const ane_cpu_plan *plan, ane_cpu_step *step) {
    const ane_cpu_step *weights = producer(plan, step->reads[0], ANE_CPU_KERNEL_ATTENTION_WEIGHTS);
    if (!weights) return;
    take_product(plan, step, step->reads[1], ANE_CPU_KERNEL_ATTENTION_WEIGHTS_GRAD,
                 (ane_cpu_attention){.causal = weights->attention.causal, .scale = 1});
}

static void fuse_scale_of_gradient(const ane_cpu_plan *plan, ane_cpu_step *step) {
    float scale = 1;
    const ane_cpu_step *gradient = sole_producer(plan, scaled_tensor(plan, step, &scale),
                                                 ANE_CPU_KERNEL_ATTENTION_WEIGHTS_GRAD);
    if (!gradient) return;
    take_over(step, gradient);
    step->attention.scale *= scale;
}

static void fuse_sum(const ane_cpu_plan *plan, ane_cpu_step *step) {
    const ane_cpu_step *weights = producer(plan, step->reads[0], ANE_CPU_KERNEL_ATTENTION_WEIGHTS);
    if (!weights) weights = producer(plan, step->reads[0], ANE_CPU_KERNEL_ATTENTION_WEIGHTS_GRAD);
    if (!weights) return;
    ane_cpu_matmul matmul = step->matmul;
    ane_cpu_attention a = weights->attention;
    if (matmul.b.transposed || matmul.n % ANE_CPU_LINE || matmul.a.row_stride != a.keys ||
        matmul.matrices * a.group != a.matrices)
        return;
    a.transposed = matmul.a.transposed;
    a.size = matmul.n;
    a.out = (ane_cpu_head_view){.heads = 1, .row_stride = a.size};
    step->kind = ANE_CPU_KERNEL_ATTENTION_SUM;
    step->attention = a;
    read_heads_in_place(plan, step, 1, a.transposed ? a.queries : a.keys);
    set_parts(plan, step);
}

// Lets a sum write its heads side by side, in place of the step that joins them.
static void write_heads_in_place(const ane_cpu_plan *plan, ane_cpu_step *step) {
    const ane_cpu_step *sum = sole_producer(plan, step->reads[0], ANE_CPU_KERNEL_ATTENTION_SUM);
    if (!sum || !swaps_heads_and_time(step)) return;
    const ane_cpu_attention *a = &sum->attention;
    size_t heads = ane_cpu_dim(step->node, 2);
    if (a->out.heads != 1 || ane_cpu_dim(step->node, 3) != a->size ||
        ane_cpu_dim(step->node, 1) != (a->transposed ? a->keys : a->queries))
        return;
    take_over(step, sum);
    step->attention.out = (ane_cpu_head_view){.heads = heads, .row_stride = heads * a->size};
}

void ane_cpu_fuse_attention(ane_cpu_plan *plan, ane_cpu_step *step) {
    switch (step->kind) {
        case ANE_CPU_KERNEL_SOFTMAX: fuse_weights(plan, step); break;
        case ANE_CPU_KERNEL_SOFTMAX_GRAD: fuse_weights_grad(plan, step); break;
        case ANE_CPU_KERNEL_BINARY: fuse_scale_of_gradient(plan, step); break;
        case ANE_CPU_KERNEL_MATMUL: fuse_sum(plan, step); break;
        case ANE_CPU_KERNEL_GATHER: write_heads_in_place(plan, step); break;
        default: break;  // No other step is a part of attention.
    }
}
