// From nodes to steps. Images stay channels last from one op to the next where they can.
#include "ane_train/cpu/plan.h"

typedef struct {
    ane_kernel_kind kind;
    double cycles;  // For each element of the larger of the result and the first operand.
} simple_op;

static const simple_op SIMPLE_OPS[ANE_OPS] = {
    [ANE_OP_INPUT] = {ANE_KERNEL_INPUT, 0.5},
    [ANE_OP_PARAMETER] = {ANE_KERNEL_PARAMETER, 0},
    [ANE_OP_CONSTANT] = {ANE_KERNEL_CONSTANT, 0.2},
    [ANE_OP_ROW_MASK] = {ANE_KERNEL_ROW_MASK, 0.2},
    [ANE_OP_LOSS_SCALE] = {ANE_KERNEL_SEED, 0},
    [ANE_OP_DROPOUT_MASK] = {ANE_KERNEL_DROPOUT_MASK, 2},
    [ANE_OP_ADD] = {ANE_KERNEL_BINARY, 0.5},
    [ANE_OP_SUB] = {ANE_KERNEL_BINARY, 0.5},
    [ANE_OP_MUL] = {ANE_KERNEL_BINARY, 0.5},
    [ANE_OP_DIV] = {ANE_KERNEL_BINARY, 1},
    [ANE_OP_UNARY] = {ANE_KERNEL_UNARY, 1},
    [ANE_OP_UNARY_GRAD] = {ANE_KERNEL_UNARY_GRAD, 1},
    [ANE_OP_PERMUTE] = {ANE_KERNEL_GATHER, 0.5},
    [ANE_OP_BROADCAST] = {ANE_KERNEL_GATHER, 0.2},
    [ANE_OP_SLICE] = {ANE_KERNEL_SPLICE, 0.3},
    [ANE_OP_UNSLICE] = {ANE_KERNEL_SPLICE, 0.3},
    [ANE_OP_CONCAT] = {ANE_KERNEL_SPLICE, 0.3},
    [ANE_OP_SUM_TO] = {ANE_KERNEL_SUM_TO, 0.5},
    [ANE_OP_SOFTMAX] = {ANE_KERNEL_SOFTMAX, 2},
    [ANE_OP_SOFTMAX_GRAD] = {ANE_KERNEL_SOFTMAX_GRAD, 1},
    [ANE_OP_NORMALIZE] = {ANE_KERNEL_NORMALIZE, 1},
    [ANE_OP_NORMALIZE_GRAD] = {ANE_KERNEL_NORMALIZE_GRAD, 2},
    [ANE_OP_LOOKUP] = {ANE_KERNEL_LOOKUP, 0.3},
    [ANE_OP_LOOKUP_GRAD] = {ANE_KERNEL_LOOKUP_GRAD, 0.5},
    [ANE_OP_CROSS_ENTROPY] = {ANE_KERNEL_CROSS_ENTROPY, 3},
    [ANE_OP_CROSS_ENTROPY_GRAD] = {ANE_KERNEL_CROSS_ENTROPY_GRAD, 3},
    [ANE_OP_BINARY_CROSS_ENTROPY] = {ANE_KERNEL_BINARY_CROSS_ENTROPY, 30},
};

static bool formats_differ(const ane_value *node) {
    return node->shape.rank > 2 && ane_dim(node, 1) > 1 && ane_dims_from(node, 2) > 1;
}

static void set_tensor(ane_lowering *lowering, const ane_value *node, ane_format_kind format,
                       size_t tensor) {
    ane_lowered *lowered = &lowering->nodes[node->id];
    lowered->channels_last = format == ANE_CHANNELS_LAST;
    lowered->tensors[format] = tensor;
    if (!formats_differ(node)) lowered->tensors[!format] = tensor;
}

size_t ane_lowered_tensor(ane_lowering *lowering, const ane_value *node, ane_format_kind format) {
    size_t *tensors = lowering->nodes[node->id].tensors;
    if (tensors[format] || lowering->plan->status) return tensors[format];
    size_t channels = ane_dim(node, 1), cells = ane_dims_from(node, 2);
    ane_cpu_step step = {.kind = ANE_KERNEL_TRANSPOSE,
                         .count = ane_dims_from(node, 0),
                         .node = node,
                         .product = {.matrices = ane_dim(node, 0),
                                     .m = format == ANE_PLAIN ? cells : channels,
                                     .n = format == ANE_PLAIN ? channels : cells},
                         .reads = {tensors[!format]}};
    step.parts = ane_plan_parts(lowering->plan, (double)step.count);
    return tensors[format] = ane_plan_add_step(lowering->plan, step);
}

// Ops that treat all axes alike follow an operand that is channels last.
static ane_format_kind format_for(const ane_lowering *lowering, const ane_value *node) {
    ane_kernel_kind kind = SIMPLE_OPS[node->op].kind;
    if (kind != ANE_KERNEL_BINARY && kind != ANE_KERNEL_UNARY && kind != ANE_KERNEL_UNARY_GRAD &&
        kind != ANE_KERNEL_SUM_TO)
        return ANE_PLAIN;
    bool follows = false;
    for (int i = 0; i < node->operand_count; i++) {
        const ane_value *operand = node->operands[i];
        if (ane_dims_from(operand, 0) == 1) continue;
        if (operand->shape.rank != node->shape.rank) return ANE_PLAIN;
        follows |= lowering->nodes[operand->id].channels_last;
    }
    return follows ? ANE_CHANNELS_LAST : ANE_PLAIN;
}

static ane_cpu_step simple_step(const ane_cpu_plan *plan, const ane_value *node,
                                ane_format_kind format) {
    simple_op op = SIMPLE_OPS[node->op];
    ane_cpu_step step = {.kind = op.kind,
                         .count = ane_dims_from(node, 0),
                         .node = node,
                         .function = node->attributes.function};
    size_t read = node->operand_count ? ane_dims_from(node->operands[0], 0) : 0;
    step.parts = ane_plan_parts(plan, op.cycles * (double)ANE_MAX(step.count, read));
    if (op.kind == ANE_KERNEL_BINARY || op.kind == ANE_KERNEL_GATHER ||
        op.kind == ANE_KERNEL_SUM_TO)
        step.walk = ane_walk_of(node, format);
    if (node->op == ANE_OP_PARAMETER)
        step.parameter = &plan->store->parameters[node->attributes.index];
    return step;
}

static void lower_computed(ane_lowering *lowering, const ane_value *node) {
    ane_cpu_plan *plan = lowering->plan;
    ane_format_kind format = format_for(lowering, node);
    ane_cpu_step step =
        node->op == ANE_OP_MATMUL ? ane_product_step(plan, node) : simple_step(plan, node, format);
    for (int i = 0; i < node->operand_count; i++)
        step.reads[i] = ane_lowered_tensor(lowering, node->operands[i], format);
    bool in_place = step.parameter && ane_store_is_row_major(&step.parameter->layout, node->shape);
    size_t tensor =
        in_place ? ane_plan_add_tensor(plan, step.count) : ane_plan_add_step(plan, step);
    if (tensor && in_place) plan->tensors[tensor].parameter = step.parameter;
    set_tensor(lowering, node, format, tensor);
}

static void lower_node(ane_lowering *lowering, const ane_value *node) {
    switch (node->op) {
        case ANE_OP_MODE_SELECT:
        case ANE_OP_STOP_GRADIENT:
        case ANE_OP_IDENTITY:
        case ANE_OP_RESHAPE:
            set_tensor(lowering, node, ANE_PLAIN,
                       ane_lowered_tensor(lowering, node->operands[0], ANE_PLAIN));
            break;
        case ANE_OP_BATCH_STATS:
        case ANE_OP_CONV_GRAD_WEIGHT:
            set_tensor(lowering, node, ANE_PLAIN, ane_lower_image_op(lowering, node));
            break;
        case ANE_OP_BATCH_NORM:
        case ANE_OP_BATCH_NORM_GRAD:
        case ANE_OP_CONV:
        case ANE_OP_CONV_GRAD_INPUT:
        case ANE_OP_MAX_POOL:
        case ANE_OP_MAX_POOL_GRAD:
        case ANE_OP_AVG_POOL:
        case ANE_OP_AVG_POOL_GRAD:
            set_tensor(lowering, node, node->shape.rank > 2 ? ANE_CHANNELS_LAST : ANE_PLAIN,
                       ane_lower_image_op(lowering, node));
            break;
        default: lower_computed(lowering, node);
    }
}

// A result that is a weight is copied, as an update would change it.
static size_t result_tensor(ane_lowering *lowering, const ane_value *node) {
    ane_cpu_plan *plan = lowering->plan;
    size_t tensor = ane_lowered_tensor(lowering, node, ANE_PLAIN);
    if (plan->status || !plan->tensors[tensor].parameter) return tensor;
    return ane_plan_add_step(plan, (ane_cpu_step){.kind = ANE_KERNEL_COPY,
                                                  .parts = 1,
                                                  .count = plan->tensors[tensor].size,
                                                  .node = node,
                                                  .reads = {tensor}});
}

static void add_delivery(ane_cpu_plan *plan, size_t index) {
    const ane_result *result = &plan->pass->results[index];
    ane_store_entry *parameter = &plan->store->parameters[result->parameter];
    bool plain = ane_store_is_row_major(&parameter->layout, parameter->info.shape);
    ane_plan_add_step(
        plan,
        (ane_cpu_step){.kind = ANE_KERNEL_DELIVER,
                       .parts = plain ? ane_plan_parts(plan, (double)parameter->info.count) : 1,
                       .node = result->value,
                       .parameter = parameter,
                       .reads = {plan->results[index]},
                       .scratch = plain ? 0 : parameter->layout.size});
    plan->results[index] = 0;
}

void ane_plan_lower(ane_cpu_plan *plan) {
    const ane_pass *pass = plan->pass;
    ane_lowering lowering = {plan, ane_alloc(pass->graph->node_count, sizeof(ane_lowered))};
    if (!lowering.nodes) plan->status = ANE_E_MEMORY;
    for (size_t id = 0; !plan->status && id < pass->graph->node_count; id++)
        lower_node(&lowering, pass->graph->nodes[id]);
    for (size_t i = 0; !plan->status && i < pass->result_count; i++)
        plan->results[i] = result_tensor(&lowering, pass->results[i].value);
    // The last layers first: their operands were used most recently.
    for (size_t i = pass->result_count; !plan->status && i-- > 0;)
        if (pass->results[i].kind == ANE_RESULT_PARAMETER_GRADIENT) add_delivery(plan, i);
    free(lowering.nodes);
}
