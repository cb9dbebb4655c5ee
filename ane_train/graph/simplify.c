// Rebuilds a pass without what is repeated, does nothing, or is never used.
#include <string.h>

#include "ane_train/graph/ops.h"
#include "ane_train/graph/pass.h"

static bool same_node(const ane_value *a, const ane_value *b) {
    if (a->op != b->op || !ane_shape_equal(a->shape, b->shape)) return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i]) return false;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no padding, and 0 is not -0 here.
    return memcmp(&a->attributes, &b->attributes, sizeof a->attributes) == 0;
}

// Returns the graph's node that equals `node`, and appends one if there is none.
static ane_value *intern(ane_graph *graph, const ane_value *node) {
    size_t first = 0;
    for (int i = 0; i < node->operand_count; i++)
        first = ANE_MAX(first, (size_t)node->operands[i]->id + 1);
    for (size_t id = first; id < graph->node_count; id++)
        if (same_node(graph->nodes[id], node)) return graph->nodes[id];
    return ane_graph_copy_node(graph, node, node->operands);
}

static ane_value *emit(ane_graph *graph, ane_value node);

// Turns `node` into `op` of `operand`, with the same shape.
static ane_value *emit_as(ane_graph *graph, ane_value node, ane_op op, ane_value *operand,
                          ane_attributes attributes) {
    node.op = op;
    node.operands[0] = operand;
    node.operands[1] = NULL;
    node.operand_count = 1;
    node.attributes = attributes;
    return operand ? emit(graph, node) : NULL;
}

static ane_value *unbroadcast(ane_value *x) {
    return x->op == ANE_OP_BROADCAST ? x->operands[0] : x;
}

// Rewrites op(broadcast(a), b) as broadcast(op(a, b)). A binary op broadcasts by itself, so the
// outer broadcast disappears unless the result must still grow.
static ane_value *emit_before_broadcast(ane_graph *graph, ane_value node) {
    ane_value small = node;
    small.operands[0] = unbroadcast(node.operands[0]);
    small.operands[1] = unbroadcast(node.operands[1]);
    ane_shape_broadcast(small.operands[0]->shape, small.operands[1]->shape, &small.shape);
    if (!ane_shape_equal(small.shape, node.shape)) small.batch_axis = -1;
    return emit_as(graph, node, ANE_OP_BROADCAST, emit(graph, small), ANE_NO_ATTRIBUTES);
}

// Whether a and b are UNSLICE nodes on one axis, and b's range starts where a's ends.
static bool is_followed_by(const ane_value *a, const ane_value *b) {
    int axis = a->attributes.axis;
    return a->op == ANE_OP_UNSLICE && b->op == ANE_OP_UNSLICE && axis == b->attributes.axis &&
           ane_shape_equal(a->shape, b->shape) &&
           a->attributes.start + a->operands[0]->shape.dims[axis] == b->attributes.start;
}

// Rewrites unslice(a) + unslice(b) as unslice(concat(a, b)), for ranges that touch. This is the
// gradient of a tensor that was cut into slices, as qkv is in attention.
static ane_value *emit_joined(ane_graph *graph, ane_value sum, ane_value *first,
                              ane_value *second) {
    ane_value *joined =
        ane_concat(graph, first->operands[0], second->operands[0], first->attributes.axis);
    return emit_as(graph, sum, ANE_OP_UNSLICE, joined, first->attributes);
}

// Joins the unslices in (g + unslice(a)) + unslice(b), if their ranges touch. This is the gradient
// of a tensor that was also used whole, as it is in rotary positions.
static ane_value *emit_sum_of_three(ane_graph *graph, ane_value sum) {
    ane_value *inner = sum.operands[0], *a = inner->operands[1], *b = sum.operands[1];
    bool in_order = is_followed_by(a, b);
    if (!in_order && !is_followed_by(b, a)) return intern(graph, &sum);
    sum.operands[0] = inner->operands[0];
    sum.operands[1] = emit_joined(graph, *b, in_order ? a : b, in_order ? b : a);
    return sum.operands[1] ? intern(graph, &sum) : NULL;
}

static bool is_scalar_one(const ane_value *x) {
    return x->op == ANE_OP_CONSTANT && x->shape.rank == 0 && x->attributes.scalar == 1;
}

static ane_value *emit_arithmetic(ane_graph *graph, ane_value node) {
    ane_value *a = node.operands[0], *b = node.operands[1];
    if (a->op == ANE_OP_BROADCAST || b->op == ANE_OP_BROADCAST)
        return emit_before_broadcast(graph, node);
    if (node.op == ANE_OP_MUL && is_scalar_one(b)) return a;
    if (node.op == ANE_OP_ADD && is_followed_by(a, b)) return emit_joined(graph, node, a, b);
    if (node.op == ANE_OP_ADD && is_followed_by(b, a)) return emit_joined(graph, node, b, a);
    if (node.op == ANE_OP_ADD && a->op == ANE_OP_ADD) return emit_sum_of_three(graph, node);
    return intern(graph, &node);
}

// Adds `node`, or something simpler with the same value, to `graph`, which already holds its
// operands.
static ane_value *emit(ane_graph *graph, ane_value node) {
    ane_value *x = node.operands[0];
    if (node.operand_count == 2 && ane_op_class_of(node.op) == ANE_CLASS_BINARY)
        return emit_arithmetic(graph, node);
    switch (node.op) {
        case ANE_OP_IDENTITY:
        case ANE_OP_STOP_GRADIENT: return x;
        case ANE_OP_RESHAPE:
            if (x->op == ANE_OP_RESHAPE) node.operands[0] = x = x->operands[0];
            return ane_shape_equal(x->shape, node.shape) ? x : intern(graph, &node);
        case ANE_OP_SLICE:
        case ANE_OP_UNSLICE:
        case ANE_OP_BROADCAST:
        case ANE_OP_SUM_TO:
            if (ane_shape_count(x->shape) != ane_shape_count(node.shape)) break;
            return emit_as(graph, node, ANE_OP_RESHAPE, x, ANE_NO_ATTRIBUTES);
        default: break;  // No other op has a rewrite.
    }
    return intern(graph, &node);
}

static void mark_used(const ane_pass *pass, bool *used) {
    for (size_t i = 0; i < pass->result_count; i++) used[pass->results[i].value->id] = true;
    for (size_t id = pass->graph->node_count; id-- > 0;) {
        const ane_value *node = pass->graph->nodes[id];
        for (int i = 0; used[id] && i < node->operand_count; i++)
            used[node->operands[i]->id] = true;
    }
}

static ane_status emit_used(const ane_graph *old, const bool *used, ane_graph *graph,
                            ane_value **emitted) {
    for (size_t id = 0; id < old->node_count && !graph->status; id++) {
        if (!used[id]) continue;
        ane_value node = *old->nodes[id];
        for (int i = 0; i < node.operand_count; i++)
            node.operands[i] = emitted[node.operands[i]->id];
        graph->block = node.block;
        emitted[id] = emit(graph, node);
    }
    ane_graph_end_block(graph);
    return ane_graph_status(graph);
}

static ane_status rebuild(ane_pass *pass) {
    ane_graph *old = pass->graph, *graph = NULL;
    bool *used = ane_alloc(old->node_count, sizeof *used);
    ane_value **emitted = ane_alloc(old->node_count, sizeof *emitted);
    ane_status status = used && emitted ? ane_graph_create(old->batch, &graph) : ANE_E_MEMORY;
    if (!status) {
        mark_used(pass, used);
        status = emit_used(old, used, graph, emitted);
    }
    if (!status) {
        for (size_t i = 0; i < pass->result_count; i++)
            pass->results[i].value = emitted[pass->results[i].value->id];
        pass->graph = graph;
    }
    ane_graph_free(status ? graph : old);
    free(emitted);
    free(used);
    return status;
}

ane_status ane_pass_simplify(ane_pass *pass) {
    ANE_TRY(ane_graph_status(pass->graph));
    ANE_TRY(rebuild(pass));
    return rebuild(pass);  // A second round drops the nodes that the rewrites left unused.
}
