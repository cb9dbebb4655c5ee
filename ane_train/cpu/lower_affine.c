// Folds arithmetic with one number for each channel into the convolution before it. A batch norm
// that uses its stored statistics is such a chain. For y = conv(x), the nodes
//
//     ((y - mean) * gain) * weight + bias
//
// become y * s + b in the convolution's epilogue, with s = gain * weight and
// b = (0 - mean) * gain * weight + bias. Only the vectors s and b need steps of their own.
#include "ane_train/cpu/plan.h"

static bool is_per_channel(const ane_value *vector, const ane_value *images) {
    return vector->shape.rank == images->shape.rank &&
           ane_cpu_dim(vector, 1) == ane_cpu_dim(images, 1) &&
           ane_cpu_dims_from(vector, 0) == ane_cpu_dim(images, 1);
}

// Adds the step that applies the node's op to two vectors with a number for each channel.
static size_t combine(ane_cpu_plan *plan, const ane_value *node, size_t a, size_t b) {
    size_t channels = ane_cpu_dim(node, 1);
    ane_cpu_loop_nest loops = {{1, 1, 1, channels}, {{0, 0, 0, 1}, {0, 0, 0, 1}, {0, 0, 0, 1}}};
    return ane_cpu_plan_add_step(plan, (ane_cpu_step){.kind = ANE_CPU_KERNEL_BINARY,
                                                      .parts = 1,
                                                      .count = channels,
                                                      .node = node,
                                                      .loops = loops,
                                                      .reads = {a, b}});
}

static size_t zeros(ane_cpu_plan *plan, size_t count) {
    static const ane_value zero = {.op = ANE_OP_CONSTANT};
    return ane_cpu_plan_add_step(
        plan,
        (ane_cpu_step){.kind = ANE_CPU_KERNEL_CONSTANT, .parts = 1, .count = count, .node = &zero});
}

// Returns the step that gives the node's first operand, if it is a convolution that only this node
// reads. Otherwise it returns NULL.
static const ane_cpu_step *sole_conv(const ane_cpu_lowering *lowering, const ane_value *node) {
    const ane_cpu_lowered *operand = &lowering->nodes[node->operands[0]->id];
    const ane_cpu_plan *plan = lowering->plan;
    if (operand->users != 1 || !operand->channels_last) return NULL;
    size_t tensor = operand->tensors[ANE_CPU_CHANNELS_LAST];
    const ane_cpu_step *step = &plan->steps[plan->tensors[tensor].producer];
    return step->kind == ANE_CPU_KERNEL_CONV && step->result == tensor ? step : NULL;
}

size_t ane_cpu_lower_into_conv(ane_cpu_lowering *lowering, const ane_value *node) {
    ane_cpu_plan *plan = lowering->plan;
    bool affine = node->op == ANE_OP_ADD || node->op == ANE_OP_SUB || node->op == ANE_OP_MUL;
    const ane_cpu_step *earlier = affine && plan->options.fuse ? sole_conv(lowering, node) : NULL;
    if (!earlier || !is_per_channel(node->operands[1], node->operands[0])) return 0;
    ane_cpu_step conv = *earlier;  // The earlier step is pruned, since nothing reads it any more.
    size_t *scale = &conv.reads[ANE_CPU_IN_SCALE], *bias = &conv.reads[ANE_CPU_IN_BIAS];
    size_t vector = ane_cpu_lowered_tensor(lowering, node->operands[1], ANE_CPU_ROW_MAJOR);
    if (node->op == ANE_OP_MUL) *scale = *scale ? combine(plan, node, *scale, vector) : vector;
    if (node->op == ANE_OP_SUB && !*bias) *bias = zeros(plan, ane_cpu_dim(node, 1));
    if (*bias)
        *bias = combine(plan, node, *bias, vector);
    else if (node->op == ANE_OP_ADD)
        *bias = vector;
    return ane_cpu_plan_add_step(plan, conv);
}
