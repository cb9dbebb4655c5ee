#include "ane_train/compiler/graph_builder.h"

#include <string.h>

#include "ane_train/compiler/ops.h"

static bool same_node(const ane_compiler_node *a, const ane_compiler_node *b) {
    if (a->op != b->op || a->exact != b->exact || !ane_shape_equal(a->shape, b->shape))
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i].node != b->operands[i].node ||
            !ane_shape_equal(a->operands[i].shape, b->operands[i].shape))
            return false;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no padding, and 0 is not -0 here.
    return memcmp(&a->attributes, &b->attributes, sizeof a->attributes) == 0;
}

// Returns what a node depends on apart from its operands.
static unsigned own_dependence(const ane_compiler_graph *graph, const ane_compiler_node *node) {
    if (node->operand_count > 0 || node->op == ANE_OP_CONSTANT ||
        node->op == ANE_OP_CONSTANT_TENSOR)
        return 0;
    if (node->op == ANE_OP_INPUT && node->classes) return ANE_DEPENDS_ON_INDICES;
    if (node->op == ANE_OP_PARAMETER && graph->frozen && graph->frozen[node->attributes.index])
        return ANE_DEPENDS_ON_FROZEN;
    // A source that the table does not describe is taken to change on every run, as dropout does.
    unsigned depends = ane_compiler_op_of(node->op)->depends;
    return depends ? depends : ANE_DEPENDS_ON_DROPOUT;
}

ane_compiler_operand ane_compiler_add_node(ane_compiler_graph_builder *e, ane_compiler_node node) {
    ane_compiler_graph *graph = e->graph;
    if (!e->status)
        e->status =
            ane_reserve(&graph->nodes, &graph->capacity, (size_t)graph->count + 1, sizeof node);
    if (e->status) return (ane_compiler_operand){0, node.shape};
    int first = 0;
    node.depends = own_dependence(graph, &node);
    node.target = ANE_TARGET_UNUSED;
    node.partition = -1;
    for (int i = 0; i < node.operand_count; i++) {
        node.depends |= ane_compiler_operand_node(graph, &node, i)->depends;
        first = ANE_MAX(first, node.operands[i].node + 1);
    }
    for (int id = first; id < graph->count; id++)
        if (same_node(&graph->nodes[id], &node)) return (ane_compiler_operand){id, node.shape};
    graph->nodes[graph->count] = node;
    return (ane_compiler_operand){graph->count++, node.shape};
}

ane_compiler_operand ane_compiler_add_unary(ane_compiler_graph_builder *e, int op,
                                            ane_compiler_operand x, ane_shape shape,
                                            ane_attributes attributes) {
    return ane_compiler_add_node(e, (ane_compiler_node){.op = op,
                                                        .attributes = attributes,
                                                        .shape = shape,
                                                        .operand_count = 1,
                                                        .operands = {x}});
}

ane_compiler_node ane_compiler_node_of_pair(int op, ane_compiler_operand a, ane_compiler_operand b,
                                            ane_shape shape) {
    return (ane_compiler_node){.op = op, .shape = shape, .operand_count = 2, .operands = {a, b}};
}

ane_compiler_operand ane_compiler_add_arithmetic(ane_compiler_graph_builder *e, ane_op op,
                                                 ane_compiler_operand a, ane_compiler_operand b) {
    return ane_compiler_add_node(e, ane_compiler_node_of_pair((int)op, a, b, a.shape));
}

ane_compiler_operand ane_compiler_add_scale(ane_compiler_graph_builder *e, ane_compiler_operand x,
                                            float factor) {
    if (factor == 1) return x;
    ane_compiler_operand constant = ane_compiler_add_node(
        e, (ane_compiler_node){.op = ANE_OP_CONSTANT, .attributes.scalar = factor});
    return ane_compiler_add_arithmetic(e, ANE_OP_MUL, x, constant);
}

ane_compiler_operand ane_compiler_add_sum_to(ane_compiler_graph_builder *e, ane_compiler_operand x,
                                             ane_shape shape) {
    if (ane_shape_count(x.shape) == ane_shape_count(shape))
        return ane_compiler_operand_as(x, shape);
    return ane_compiler_add_unary(e, ANE_OP_SUM_TO, x, shape, ANE_NO_ATTRIBUTES);
}

ane_compiler_operand ane_compiler_add_slice(ane_compiler_graph_builder *e, ane_compiler_operand x,
                                            int axis, int start, int length) {
    if (length == x.shape.dims[axis]) return x;
    const ane_compiler_node *source = e->status ? NULL : &e->graph->nodes[x.node];
    if (source && source->attributes.axis == axis && ane_shape_equal(source->shape, x.shape)) {
        ane_compiler_operand first = source->operands[0], second = source->operands[1];
        int joint = first.shape.dims[axis];
        if (source->op == ANE_OP_SLICE)
            return ane_compiler_add_slice(e, first, axis, source->attributes.start + start, length);
        if (source->op == ANE_OP_CONCAT && start + length <= joint)
            return ane_compiler_add_slice(e, first, axis, start, length);
        if (source->op == ANE_OP_CONCAT && start >= joint)
            return ane_compiler_add_slice(e, second, axis, start - joint, length);
    }
    ane_shape shape = x.shape;
    shape.dims[axis] = length;
    // A slice of a slice is taken straight from the first one's operand.
    const ane_compiler_node *outer = e->status ? NULL : &e->graph->nodes[x.node];
    if (outer && outer->op == ANE_OP_SLICE && outer->attributes.axis == axis &&
        ane_shape_equal(outer->shape, x.shape)) {
        start += outer->attributes.start;
        x = outer->operands[0];
    }
    return ane_compiler_add_unary(e, ANE_OP_SLICE, x, shape,
                                  (ane_attributes){.axis = axis, .start = start});
}

ane_compiler_operand ane_compiler_add_concat(ane_compiler_graph_builder *e, ane_compiler_operand a,
                                             ane_compiler_operand b, int axis) {
    ane_compiler_node node = ane_compiler_node_of_pair(ANE_OP_CONCAT, a, b, a.shape);
    node.shape.dims[axis] += b.shape.dims[axis];
    node.attributes.axis = axis;
    return ane_compiler_add_node(e, node);
}

int ane_compiler_materialize(ane_compiler_graph_builder *e, int id) {
    if (e->status || ane_compiler_op_of(e->graph->nodes[id].op)->host_target != ANE_TARGET_LEAF)
        return id;
    ane_shape shape = e->graph->nodes[id].shape;
    return ane_compiler_add_unary(e, ANE_OP_IDENTITY, (ane_compiler_operand){id, shape}, shape,
                                  ANE_NO_ATTRIBUTES)
        .node;
}
