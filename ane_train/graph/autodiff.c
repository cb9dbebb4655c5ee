#include "ane_train/graph/autodiff.h"

#include "ane_train/graph/ops.h"

// Marks every node that depends on a wanted one, since the wanted node's gradient flows through it.
static void mark_dependents(const ane_graph *graph, bool *wanted) {
    for (size_t id = 0; id < graph->node_count; id++) {
        const ane_value *node = graph->nodes[id];
        if (!ane_op_gradient(node->op)) continue;
        for (int i = 0; i < node->operand_count; i++) wanted[id] |= wanted[node->operands[i]->id];
    }
}

static void pass_back(ane_value *node, const bool *wanted, ane_value **gradients) {
    ane_gradient_rule *rule = ane_op_gradient(node->op);
    node->graph->block = node->block;
    for (int i = 0; rule && i < node->operand_count; i++) {
        const ane_value *operand = node->operands[i];
        if (!wanted[operand->id] || operand->classes) continue;
        ane_value *share = rule(node, i, gradients[node->id]);
        ane_value **sum = &gradients[operand->id];
        if (share) *sum = *sum ? ane_add(node->graph, *sum, share) : share;
    }
}

ane_status ane_autodiff(ane_value *loss, bool *wanted, ane_value **gradients) {
    ane_graph *graph = loss->graph;
    mark_dependents(graph, wanted);
    ane_value *loss_scale =
        ane_graph_append(graph, ANE_OP_LOSS_SCALE, NULL, 0, (ane_shape){0}, ANE_NO_ATTRIBUTES);
    gradients[loss->id] = ane_reshape(graph, loss_scale, loss->shape);
    for (int id = loss->id; id >= 0 && !graph->status; id--)
        if (gradients[id]) pass_back(graph->nodes[id], wanted, gradients);
    ane_graph_end_block(graph);
    return ane_graph_status(graph);
}
