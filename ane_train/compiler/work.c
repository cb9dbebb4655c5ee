// Building a work graph.
#include <string.h>

#include "ane_train/compiler/expand.h"

static bool same_node(const ane_node *a, const ane_node *b) {
    if (a->op != b->op || a->exact != b->exact || !ane_shape_equal(a->shape, b->shape))
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i].node != b->operands[i].node ||
            !ane_shape_equal(a->operands[i].shape, b->operands[i].shape))
            return false;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no padding, and 0 is not -0 here.
    return memcmp(&a->attributes, &b->attributes, sizeof a->attributes) == 0;
}

static unsigned own_dependence(const ane_node *node) {
    switch (node->op) {
        case ANE_OP_INPUT: return node->classes ? ANE_ON_INDICES : ANE_ON_FEEDS;
        case ANE_OP_PARAMETER: return ANE_ON_PARAMETERS;
        case ANE_OP_ROW_MASK: return ANE_ON_ROWS;
        case ANE_OP_LOSS_SCALE: return ANE_ON_SEED;
        case ANE_OP_DROPOUT_MASK: return ANE_ON_CHANCE;
        default: return 0;
    }
}

ane_operand ane_work_add(ane_expansion *e, ane_node node) {
    ane_work *work = e->work;
    if (!e->status)
        e->status =
            ane_reserve(&work->nodes, &work->capacity, (size_t)work->count + 1, sizeof node);
    if (e->status) return (ane_operand){0, node.shape};
    int first = 0;
    node.depends = own_dependence(&node);
    node.part = -1;
    for (int i = 0; i < node.operand_count; i++) {
        node.depends |= ane_operand_node(work, &node, i)->depends;
        first = ANE_MAX(first, node.operands[i].node + 1);
    }
    for (int id = first; id < work->count; id++)
        if (same_node(&work->nodes[id], &node)) return (ane_operand){id, node.shape};
    work->nodes[work->count] = node;
    return (ane_operand){work->count++, node.shape};
}

ane_operand ane_work_unary(ane_expansion *e, int op, ane_operand x, ane_shape shape,
                           ane_attributes attributes) {
    return ane_work_add(e, (ane_node){.op = op,
                                      .attributes = attributes,
                                      .shape = shape,
                                      .operand_count = 1,
                                      .operands = {x}});
}

ane_node ane_node_of_pair(int op, ane_operand a, ane_operand b, ane_shape shape) {
    return (ane_node){.op = op, .shape = shape, .operand_count = 2, .operands = {a, b}};
}

ane_operand ane_work_arithmetic(ane_expansion *e, ane_op op, ane_operand a, ane_operand b) {
    return ane_work_add(e, ane_node_of_pair((int)op, a, b, a.shape));
}

ane_operand ane_work_scale(ane_expansion *e, ane_operand x, float factor) {
    if (factor == 1) return x;
    ane_operand constant =
        ane_work_add(e, (ane_node){.op = ANE_OP_CONSTANT, .attributes.scalar = factor});
    return ane_work_arithmetic(e, ANE_OP_MUL, x, constant);
}

ane_operand ane_work_sum_to(ane_expansion *e, ane_operand x, ane_shape shape) {
    if (ane_shape_count(x.shape) == ane_shape_count(shape)) return ane_operand_as(x, shape);
    return ane_work_unary(e, ANE_OP_SUM_TO, x, shape, ANE_NO_ATTRIBUTES);
}

ane_operand ane_work_slice(ane_expansion *e, ane_operand x, int axis, int start, int length) {
    ane_shape shape = x.shape;
    shape.dims[axis] = length;
    return ane_work_unary(e, ANE_OP_SLICE, x, shape,
                          (ane_attributes){.axis = axis, .start = start});
}

ane_operand ane_work_concat(ane_expansion *e, ane_operand a, ane_operand b, int axis) {
    ane_node node = ane_node_of_pair(ANE_OP_CONCAT, a, b, a.shape);
    node.shape.dims[axis] += b.shape.dims[axis];
    node.attributes.axis = axis;
    return ane_work_add(e, node);
}

int ane_work_computed(ane_expansion *e, int id) {
    if (e->status || e->work->nodes[id].op > ANE_OP_CONSTANT) return id;
    ane_shape shape = e->work->nodes[id].shape;
    return ane_work_unary(e, ANE_OP_IDENTITY, (ane_operand){id, shape}, shape, ANE_NO_ATTRIBUTES)
        .node;
}

void ane_work_free(ane_work *work) {
    free(work->nodes);
    free(work->results);
}
