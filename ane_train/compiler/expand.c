// Rewrites a pass as a work graph.
#include "ane_train/compiler/expand.h"

#include <math.h>

// Batch norm, with x seen as [batch, channels, cells] and a statistic as [channels, 1].

static ane_operand as_cells(ane_operand x) {
    const int *dims = x.shape.dims;
    int cells = 1;
    for (int axis = 2; axis < x.shape.rank; axis++) cells *= dims[axis];
    return ane_operand_as(x, ANE_SHAPE(dims[0], dims[1], cells));
}

static ane_operand by_row(ane_operand mask) {
    return ane_operand_as(mask, ANE_SHAPE(mask.shape.dims[0], 1, 1));
}

// In two stages, since neither the whole sum nor one over its length would fit fp16.
static ane_operand channel_mean(ane_expansion *e, ane_operand x, ane_operand mask, float factor) {
    const int *dims = x.shape.dims;
    ane_operand shares =
        ane_work_arithmetic(e, ANE_OP_DIV, mask, ane_work_sum_to(e, mask, (ane_shape){0}));
    ane_operand rows = ane_work_sum_to(e, x, ANE_SHAPE(dims[0], dims[1], 1));
    rows = ane_work_arithmetic(e, ANE_OP_MUL, rows, by_row(shares));
    return ane_work_scale(e, ane_work_sum_to(e, rows, ANE_SHAPE(dims[1], 1)),
                          factor / (float)dims[2]);
}

static ane_operand batch_statistics(ane_expansion *e, const ane_node *node) {
    ane_operand x = as_cells(node->operands[0]), mask = node->operands[1];
    ane_operand mean = channel_mean(e, x, mask, 1);
    // Shrunk so that a row's sum of squares is no more than a few times their mean.
    float shrink = exp2f(floorf(log2f(fminf(1, 16 / (float)x.shape.dims[2])) / 2));
    ane_operand centered = ane_work_scale(e, ane_work_arithmetic(e, ANE_OP_SUB, x, mean), shrink);
    ane_operand squares = ane_work_arithmetic(e, ANE_OP_MUL, centered, centered);
    ane_operand variance = channel_mean(e, squares, mask, 1 / (shrink * shrink));
    ane_shape row = ANE_SHAPE(1, x.shape.dims[1]);
    return ane_work_concat(e, ane_operand_as(mean, row), ane_operand_as(variance, row), 0);
}

static ane_operand statistic(ane_expansion *e, ane_operand both, int which) {
    int channels = both.shape.dims[1];
    const ane_node *node = &e->work->nodes[both.node];
    bool joined = node->op == ANE_OP_CONCAT && node->attributes.axis == 0 &&
                  ane_shape_count(node->operands[0].shape) == (size_t)channels;
    ane_operand row = joined ? node->operands[which] : ane_work_slice(e, both, 0, which, 1);
    return ane_operand_as(row, ANE_SHAPE(channels, 1));
}

static ane_operand inverse_deviation(ane_expansion *e, const ane_node *node) {
    ane_operand variance = statistic(e, node->operands[1], 1);
    ane_attributes epsilon = {.scalar = node->attributes.scalar};
    return ane_work_unary(e, ANE_OP_RSQRT, variance, variance.shape, epsilon);
}

static ane_operand batch_norm(ane_expansion *e, const ane_node *node) {
    ane_operand mean = statistic(e, node->operands[1], 0);
    ane_operand centered = ane_work_arithmetic(e, ANE_OP_SUB, as_cells(node->operands[0]), mean);
    return ane_work_arithmetic(e, ANE_OP_MUL, centered, inverse_deviation(e, node));
}

static ane_operand batch_norm_gradient(ane_expansion *e, const ane_node *node) {
    ane_operand n = as_cells(node->operands[0]), g = as_cells(node->operands[3]);
    ane_operand mask = node->operands[2];
    ane_operand along = channel_mean(e, ane_work_arithmetic(e, ANE_OP_MUL, g, n), mask, 1);
    ane_operand rest = ane_work_arithmetic(e, ANE_OP_SUB, g, channel_mean(e, g, mask, 1));
    rest = ane_work_arithmetic(e, ANE_OP_SUB, rest, ane_work_arithmetic(e, ANE_OP_MUL, n, along));
    rest = ane_work_arithmetic(e, ANE_OP_MUL, rest, inverse_deviation(e, node));
    return ane_work_arithmetic(e, ANE_OP_MUL, rest, by_row(mask));
}

// The rest

static ane_operand cross_entropy_gradient(ane_expansion *e, const ane_node *node) {
    ane_operand chances =
        ane_work_unary(e, ANE_OP_SOFTMAX, node->operands[0], node->shape, ANE_NO_ATTRIBUTES);
    ane_operand target =
        ane_work_unary(e, ANE_OP_ONE_HOT, node->operands[1], node->shape, node->attributes);
    ane_operand weights = ane_operand_as(node->operands[2], ANE_SHAPE(node->shape.dims[0], 1));
    return ane_work_arithmetic(e, ANE_OP_MUL, ane_work_arithmetic(e, ANE_OP_SUB, chances, target),
                               weights);
}

// The device has no division, but it can multiply by the reciprocal of a constant.
static ane_operand quotient(ane_expansion *e, const ane_node *node) {
    const ane_node *divisor = ane_operand_node(e->work, node, 1);
    if (divisor->op != ANE_OP_CONSTANT || !isnormal(1 / divisor->attributes.scalar) ||
        !ane_shape_equal(node->operands[0].shape, node->shape))
        return ane_work_add(e, *node);
    return ane_work_scale(e, node->operands[0], 1 / divisor->attributes.scalar);
}

// Whether a permutation moves only axes of length 1.
static bool keeps_order(const ane_node *node) {
    int previous = -1;
    for (int i = 0; i < node->shape.rank; i++) {
        if (node->shape.dims[i] == 1) continue;
        if (node->attributes.order[i] < previous) return false;
        previous = node->attributes.order[i];
    }
    return true;
}

static ane_operand rewrite(ane_expansion *e, const ane_node *node) {
    bool only_products = e->work->rung & ANE_RUNG_PRODUCTS_ONLY;
    const ane_operand *operands = node->operands;
    switch (node->op) {
        case ANE_OP_RESHAPE: return operands[0];
        case ANE_OP_PERMUTE: return keeps_order(node) ? operands[0] : ane_work_add(e, *node);
        case ANE_OP_MATMUL:
        case ANE_OP_CONV:
        case ANE_OP_CONV_GRAD_INPUT:
        case ANE_OP_CONV_GRAD_WEIGHT: return ane_expand_product(e, node);
        default: break;
    }
    if (only_products || node->exact) return ane_work_add(e, *node);
    switch (node->op) {
        case ANE_OP_DIV: return quotient(e, node);
        case ANE_OP_BATCH_STATS: return batch_statistics(e, node);
        case ANE_OP_BATCH_NORM: return batch_norm(e, node);
        case ANE_OP_BATCH_NORM_GRAD: return batch_norm_gradient(e, node);
        case ANE_OP_CROSS_ENTROPY_GRAD:
            if (e->work->rung & ANE_RUNG_HOST_SOFTMAX) break;
            return cross_entropy_gradient(e, node);
        default: break;
    }
    return ane_work_add(e, *node);
}

// `made` has the work graph's node for each earlier value of the pass.
static int translate(ane_expansion *e, const ane_value *value, const int *made, bool exact) {
    ane_node node = {.op = (int)value->op,
                     .attributes = value->attributes,
                     .shape = value->shape,
                     .operand_count = value->operand_count,
                     .classes = value->classes,
                     .batch_axis = value->batch_axis,
                     .exact = exact};
    for (int i = 0; i < value->operand_count; i++)
        node.operands[i] = (ane_operand){made[value->operands[i]->id], value->operands[i]->shape};
    return e->status ? 0 : rewrite(e, &node).node;
}

static bool is_loss_arithmetic(const ane_value *value) {
    switch (value->op) {
        case ANE_OP_SUM_TO:
        case ANE_OP_RESHAPE:
        case ANE_OP_SUB:
        case ANE_OP_MUL:
        case ANE_OP_CROSS_ENTROPY:
        case ANE_OP_BINARY_CROSS_ENTROPY: return true;
        case ANE_OP_ADD:
        case ANE_OP_DIV:
        case ANE_OP_UNARY: return ane_shape_count(value->shape) == 1;
        default: return false;
    }
}

// The reported loss gets its own copy, in fp32, of all that follows the model's outputs.
static int exact_loss(ane_expansion *e, const ane_pass *pass, int *made) {
    const ane_value *loss = pass->results[pass->loss].value;
    bool *in_loss = ane_alloc(pass->graph->node_count, sizeof *in_loss);
    if (!in_loss) {
        e->status = ANE_E_MEMORY;
        return 0;
    }
    in_loss[loss->id] = true;
    for (int id = loss->id; id >= 0; id--) {
        const ane_value *value = pass->graph->nodes[id];
        bool is_data = e->work->nodes[made[id]].depends & ~(unsigned)ANE_ON_SETTINGS;
        in_loss[id] = in_loss[id] && is_data && is_loss_arithmetic(value);
        for (int i = 0; in_loss[id] && i < value->operand_count; i++)
            in_loss[value->operands[i]->id] = true;
    }
    for (int id = 0; id <= loss->id; id++)
        if (in_loss[id]) made[id] = translate(e, pass->graph->nodes[id], made, true);
    free(in_loss);
    return made[loss->id];
}

ane_status ane_work_expand(const ane_pass *pass, ane_rung rung, bool baked, ane_work *work) {
    *work = (ane_work){.rung = rung, .baked = baked, .backward = pass->backward};
    work->result_count = pass->result_count;
    work->results = ane_alloc(pass->result_count, sizeof *work->results);
    int *made = ane_alloc(pass->graph->node_count, sizeof *made);
    ane_expansion e = {work, made && work->results ? ANE_OK : ANE_E_MEMORY};
    for (size_t id = 0; !e.status && id < pass->graph->node_count; id++)
        made[id] = translate(&e, pass->graph->nodes[id], made, false);
    for (size_t i = 0; !e.status && i < pass->result_count; i++)
        work->results[i] = ane_work_computed(&e, made[pass->results[i].value->id]);
    if (!e.status && pass->loss >= 0)
        work->results[pass->loss] = ane_work_computed(&e, exact_loss(&e, pass, made));
    free(made);
    return e.status;
}
