// Turns each node of a pass into steps, by the table OPS, which has a row for each op. Images stay
// channels last from one op to the next where they can.
#include "ane_train/cpu/binary_ops.h"
#include "ane_train/cpu/plan.h"

// Moving axis 1 to the end changes the order of the elements only if it passes a longer axis.
static bool formats_differ(const ane_value *node) {
    return node->shape.rank > 2 && ane_cpu_dim(node, 1) > 1 && ane_cpu_dims_from(node, 2) > 1;
}

static ane_cpu_format other_format(ane_cpu_format format) {
    return format == ANE_CPU_ROW_MAJOR ? ANE_CPU_CHANNELS_LAST : ANE_CPU_ROW_MAJOR;
}

static void set_tensor(ane_cpu_lowering *lowering, const ane_value *node, ane_cpu_format format,
                       size_t tensor) {
    ane_cpu_lowered *lowered = &lowering->nodes[node->id];
    lowered->channels_last = format == ANE_CPU_CHANNELS_LAST;
    lowered->tensors[format] = tensor;
    if (!formats_differ(node)) lowered->tensors[other_format(format)] = tensor;
}

size_t ane_cpu_lowered_tensor(ane_cpu_lowering *lowering, const ane_value *node,
                              ane_cpu_format format) {
    size_t *tensors = lowering->nodes[node->id].tensors;
    if (tensors[format] || lowering->plan->status) return tensors[format];
    size_t channels = ane_cpu_dim(node, 1), pixels = ane_cpu_dims_from(node, 2);
    ane_cpu_step step = {.kind = ANE_CPU_KERNEL_TRANSPOSE,
                         .count = ane_cpu_dims_from(node, 0),
                         .node = node,
                         .matmul = {.matrices = ane_cpu_dim(node, 0),
                                    .m = format == ANE_CPU_ROW_MAJOR ? pixels : channels,
                                    .n = format == ANE_CPU_ROW_MAJOR ? channels : pixels},
                         .reads = {tensors[other_format(format)]}};
    step.parts = ane_cpu_plan_parts(lowering->plan, (double)step.count);
    return tensors[format] = ane_cpu_plan_add_step(lowering->plan, step);
}

typedef enum {
    ROW_MAJOR,      // The op takes and gives row-major tensors.
    EITHER_FORMAT,  // The op treats all axes alike, so it works in the format of its operands.
    CHANNELS_LAST,  // The op gives an image with its channels last.
} format_rule;

// A row either has `lower`, for an op that needs steps of its own making, or is made by ONE_STEP.
typedef struct {
    ane_cpu_lower_fn *lower;
    format_rule format;
    bool one_step;  // The op is one call of `kernel` on its operands.
    ane_cpu_kernel_kind kernel;
    // This is an estimate for each element of the larger of the result and the first operand.
    double cycles;
} op_row;

// Channels last is kept if an operand has it, and all operands but single numbers have the node's
// rank.
static ane_cpu_format format_of_operands(const ane_cpu_lowering *lowering, const ane_value *node) {
    bool channels_last = false;
    for (int i = 0; i < node->operand_count; i++) {
        const ane_value *operand = node->operands[i];
        if (ane_cpu_dims_from(operand, 0) == 1) continue;
        if (operand->shape.rank != node->shape.rank) return ANE_CPU_ROW_MAJOR;
        channels_last |= lowering->nodes[operand->id].channels_last;
    }
    return channels_last ? ANE_CPU_CHANNELS_LAST : ANE_CPU_ROW_MAJOR;
}

static ane_cpu_format format_for(const ane_cpu_lowering *lowering, const ane_value *node,
                                 format_rule rule) {
    switch (rule) {
        case ROW_MAJOR: break;
        case EITHER_FORMAT: return format_of_operands(lowering, node);
        case CHANNELS_LAST: return node->shape.rank > 2 ? ANE_CPU_CHANNELS_LAST : ANE_CPU_ROW_MAJOR;
    }
    return ANE_CPU_ROW_MAJOR;
}

// Adds `step`, making it read its node's operands in `format`.
static size_t add_with_operands(ane_cpu_lowering *lowering, ane_cpu_step step,
                                ane_cpu_format format) {
    for (int i = 0; i < step.node->operand_count; i++)
        step.reads[i] = ane_cpu_lowered_tensor(lowering, step.node->operands[i], format);
    return ane_cpu_plan_add_step(lowering->plan, step);
}

static size_t lower_to_one_step(ane_cpu_lowering *lowering, const ane_value *node,
                                const op_row *row, ane_cpu_format format) {
    ane_cpu_step step = {.kind = row->kernel,
                         .count = ane_cpu_dims_from(node, 0),
                         .node = node,
                         .function = node->attributes.function};
    size_t read = node->operand_count ? ane_cpu_dims_from(node->operands[0], 0) : 0;
    step.parts =
        ane_cpu_plan_parts(lowering->plan, row->cycles * (double)ANE_MAX(step.count, read));
    if (step.kind == ANE_CPU_KERNEL_BINARY || step.kind == ANE_CPU_KERNEL_GATHER ||
        step.kind == ANE_CPU_KERNEL_SUM_TO)
        step.loops = ane_cpu_loop_nest_of(node, format);
    return add_with_operands(lowering, step, format);
}

// A row-major parameter is read where it lies in the store. Any other is copied out by a step.
static size_t lower_parameter(ane_cpu_lowering *lowering, const ane_value *node) {
    ane_cpu_plan *plan = lowering->plan;
    ane_store_entry *parameter = &plan->store->parameters[node->attributes.index];
    size_t count = ane_cpu_dims_from(node, 0);
    if (!ane_store_is_row_major(&parameter->layout, node->shape))
        return ane_cpu_plan_add_step(plan, (ane_cpu_step){.kind = ANE_CPU_KERNEL_PARAMETER,
                                                          .parts = 1,
                                                          .count = count,
                                                          .node = node,
                                                          .parameter = parameter});
    size_t tensor = ane_cpu_plan_add_tensor(plan, count);
    if (tensor) plan->tensors[tensor].parameter = parameter;
    return tensor;
}

// A constant tensor is read where the graph holds it.
static size_t lower_constant_tensor(ane_cpu_lowering *lowering, const ane_value *node) {
    size_t tensor = ane_cpu_plan_add_tensor(lowering->plan, ane_cpu_dims_from(node, 0));
    if (tensor) lowering->plan->tensors[tensor].constant = node->attributes.values;
    return tensor;
}

// The result is the operand's own row-major tensor, so no step is needed.
static size_t lower_alias(ane_cpu_lowering *lowering, const ane_value *node) {
    return ane_cpu_lowered_tensor(lowering, node->operands[0], ANE_CPU_ROW_MAJOR);
}

static size_t lower_matmul(ane_cpu_lowering *lowering, const ane_value *node) {
    return add_with_operands(lowering, ane_cpu_matmul_step(lowering->plan, node),
                             ANE_CPU_ROW_MAJOR);
}

#define ONE_STEP(name, cycles_each, rule) \
    { .one_step = true, .kernel = ANE_CPU_KERNEL_##name, .cycles = (cycles_each), .format = (rule) }
#define BINARY_ROW(op, cycles, formula) [op] = ONE_STEP(BINARY, cycles, EITHER_FORMAT),

static const op_row OPS[ANE_OPS] = {
    [ANE_OP_INPUT] = ONE_STEP(INPUT, 0.5, ROW_MAJOR),
    [ANE_OP_PARAMETER] = {.lower = lower_parameter, .format = ROW_MAJOR},
    [ANE_OP_CONSTANT] = ONE_STEP(CONSTANT, 0.2, ROW_MAJOR),
    [ANE_OP_CONSTANT_TENSOR] = {.lower = lower_constant_tensor, .format = ROW_MAJOR},
    [ANE_OP_ROW_MASK] = ONE_STEP(ROW_MASK, 0.2, ROW_MAJOR),
    [ANE_OP_LOSS_SCALE] = ONE_STEP(LOSS_SCALE, 0, ROW_MAJOR),
    [ANE_OP_DROPOUT_MASK] = ONE_STEP(DROPOUT_MASK, 2, ROW_MAJOR),
    [ANE_OP_UNIFORM_NOISE] = ONE_STEP(UNIFORM_NOISE, 2, ROW_MAJOR),
    [ANE_OP_NORMAL_NOISE] = ONE_STEP(NORMAL_NOISE, 60, ROW_MAJOR),
    [ANE_OP_MODE_SELECT] = {.lower = lower_alias, .format = ROW_MAJOR},
    [ANE_OP_STOP_GRADIENT] = {.lower = lower_alias, .format = ROW_MAJOR},
    [ANE_OP_IDENTITY] = {.lower = lower_alias, .format = ROW_MAJOR},
    [ANE_OP_UNARY] = ONE_STEP(UNARY, 1, EITHER_FORMAT),
    [ANE_OP_UNARY_GRAD] = ONE_STEP(UNARY_GRAD, 1, EITHER_FORMAT),
    [ANE_OP_MATMUL] = {.lower = lower_matmul, .format = ROW_MAJOR},
    [ANE_OP_RESHAPE] = {.lower = lower_alias, .format = ROW_MAJOR},
    [ANE_OP_PERMUTE] = ONE_STEP(GATHER, 0.5, ROW_MAJOR),
    [ANE_OP_SLICE] = ONE_STEP(SLICE, 0.3, ROW_MAJOR),
    [ANE_OP_UNSLICE] = ONE_STEP(UNSLICE, 0.3, ROW_MAJOR),
    [ANE_OP_CONCAT] = ONE_STEP(CONCAT, 0.3, ROW_MAJOR),
    [ANE_OP_BROADCAST] = ONE_STEP(GATHER, 0.2, ROW_MAJOR),
    [ANE_OP_SUM_TO] = ONE_STEP(SUM_TO, 0.5, EITHER_FORMAT),
    [ANE_OP_ROW_MAX] = ONE_STEP(ROW_MAX, 1, ROW_MAJOR),
    [ANE_OP_ARGMAX] = ONE_STEP(ARGMAX, 1, ROW_MAJOR),
    [ANE_OP_SOFTMAX] = ONE_STEP(SOFTMAX, 2, ROW_MAJOR),
    [ANE_OP_SOFTMAX_GRAD] = ONE_STEP(SOFTMAX_GRAD, 1, ROW_MAJOR),
    [ANE_OP_NORMALIZE] = ONE_STEP(NORMALIZE, 1, ROW_MAJOR),
    [ANE_OP_NORMALIZE_GRAD] = ONE_STEP(NORMALIZE_GRAD, 2, ROW_MAJOR),
    [ANE_OP_BATCH_STATS] = {.lower = ane_cpu_lower_batch_stats, .format = ROW_MAJOR},
    [ANE_OP_BATCH_NORM] = {.lower = ane_cpu_lower_batch_norm, .format = CHANNELS_LAST},
    [ANE_OP_BATCH_NORM_GRAD] = {.lower = ane_cpu_lower_batch_norm_grad, .format = CHANNELS_LAST},
    [ANE_OP_CONV] = {.lower = ane_cpu_lower_conv, .format = CHANNELS_LAST},
    [ANE_OP_CONV_GRAD_INPUT] = {.lower = ane_cpu_lower_conv_grad_input, .format = CHANNELS_LAST},
    [ANE_OP_CONV_GRAD_WEIGHT] = {.lower = ane_cpu_lower_conv_grad_weight, .format = ROW_MAJOR},
    [ANE_OP_MAX_POOL] = {.lower = ane_cpu_lower_max_pool, .format = CHANNELS_LAST},
    [ANE_OP_MAX_POOL_GRAD] = {.lower = ane_cpu_lower_max_pool_grad, .format = CHANNELS_LAST},
    [ANE_OP_AVG_POOL] = {.lower = ane_cpu_lower_avg_pool, .format = CHANNELS_LAST},
    [ANE_OP_AVG_POOL_GRAD] = {.lower = ane_cpu_lower_avg_pool_grad, .format = CHANNELS_LAST},
    [ANE_OP_LOOKUP] = ONE_STEP(LOOKUP, 0.3, ROW_MAJOR),
    [ANE_OP_LOOKUP_GRAD] = ONE_STEP(LOOKUP_GRAD, 0.5, ROW_MAJOR),
    [ANE_OP_CROSS_ENTROPY] = ONE_STEP(CROSS_ENTROPY, 3, ROW_MAJOR),
    [ANE_OP_CROSS_ENTROPY_GRAD] = ONE_STEP(CROSS_ENTROPY_GRAD, 3, ROW_MAJOR),
    [ANE_OP_BINARY_CROSS_ENTROPY] = ONE_STEP(BINARY_CROSS_ENTROPY, 3, ROW_MAJOR),
    ANE_CPU_BINARY_OPS(BINARY_ROW)  // These rows are in binary_ops.h.
};

static void lower_node(ane_cpu_lowering *lowering, const ane_value *node) {
    const op_row *row = &OPS[node->op];
    if (!row->lower && !row->one_step) {
        lowering->plan->status =
            ane_fail(ANE_E_UNAVAILABLE, "the CPU backend has no kernel for the op %s",
                     ane_op_name(node->op));
        return;
    }
    ane_cpu_format format = format_for(lowering, node, row->format);
    size_t tensor = format == ANE_CPU_CHANNELS_LAST ? ane_cpu_lower_into_conv(lowering, node) : 0;
    if (!tensor)
        tensor = row->lower ? row->lower(lowering, node)
                            : lower_to_one_step(lowering, node, row, format);
    set_tensor(lowering, node, format, tensor);
}

static void count_users(const ane_pass *pass, ane_cpu_lowered *nodes) {
    for (size_t id = 0; id < pass->graph->node_count; id++) {
        const ane_value *node = pass->graph->nodes[id];
        for (int i = 0; i < node->operand_count; i++) nodes[node->operands[i]->id].users++;
    }
    for (size_t i = 0; i < pass->result_count; i++) nodes[pass->results[i].value->id].users++;
}

// Returns the tensor of one of the pass's results. A result that is a parameter is copied, since an
// update would change it before it is read.
static size_t result_tensor(ane_cpu_lowering *lowering, const ane_value *node) {
    ane_cpu_plan *plan = lowering->plan;
    size_t tensor = ane_cpu_lowered_tensor(lowering, node, ANE_CPU_ROW_MAJOR);
    if (plan->status || !plan->tensors[tensor].parameter) return tensor;
    return ane_cpu_plan_add_step(plan, (ane_cpu_step){.kind = ANE_CPU_KERNEL_COPY,
                                                      .parts = 1,
                                                      .count = plan->tensors[tensor].size,
                                                      .node = node,
                                                      .reads = {tensor}});
}

static void add_gradient_step(ane_cpu_plan *plan, size_t index) {
    const ane_result *result = &plan->pass->results[index];
    ane_store_entry *parameter = &plan->store->parameters[result->parameter];
    bool row_major = ane_store_is_row_major(&parameter->layout, parameter->info.shape);
    ane_cpu_plan_add_step(
        plan, (ane_cpu_step){
                  .kind = ANE_CPU_KERNEL_APPLY_GRADIENT,
                  .parts = row_major ? ane_cpu_plan_parts(plan, (double)parameter->info.count) : 1,
                  .node = result->value,
                  .parameter = parameter,
                  .reads = {plan->results[index]},
                  .scratch = row_major ? 0 : parameter->layout.size});
    plan->results[index] = 0;
}

void ane_cpu_plan_lower(ane_cpu_plan *plan) {
    const ane_pass *pass = plan->pass;
    ane_cpu_lowering lowering = {plan, ane_alloc(pass->graph->node_count, sizeof(ane_cpu_lowered))};
    if (lowering.nodes)
        count_users(pass, lowering.nodes);
    else
        plan->status = ANE_E_MEMORY;
    for (size_t id = 0; !plan->status && id < pass->graph->node_count; id++)
        lower_node(&lowering, pass->graph->nodes[id]);
    for (size_t i = 0; !plan->status && i < pass->result_count; i++)
        plan->results[i] = result_tensor(&lowering, pass->results[i].value);
    // The last layers' gradients are applied first, as their operands are likeliest to be cached.
    for (size_t i = pass->result_count; !plan->status && i-- > 0;)
        if (pass->results[i].kind == ANE_RESULT_PARAMETER_GRADIENT) add_gradient_step(plan, i);
    free(lowering.nodes);
}
