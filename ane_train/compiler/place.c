#include "ane_train/compiler/place.h"

#include "ane_train/compiler/ops.h"

static bool place_on_device(const ane_compiler_graph *graph, ane_compiler_node *node) {
    ane_compiler_layout_rule *choose_layout = ane_compiler_op_of(node->op)->choose_layout;
    if (!choose_layout) return false;
    if (node->op == ANE_OP_MATMUL) return choose_layout(graph, node);
    // Masks and row weights are cheap on the host. A value that will be baked must be made there.
    bool depends_on_data = node->depends & (ANE_DEPENDS_ON_FEEDS | ANE_DEPENDS_ON_WEIGHTS);
    if (node->exact || !depends_on_data || graph->rung & ANE_RUNG_PRODUCTS_ONLY ||
        ane_compiler_may_bake(graph, node))
        return false;
    return choose_layout(graph, node);
}

// Gives the nodes that the results need a provisional target, so that the rest stay unused.
static void mark_used(ane_compiler_graph *graph) {
    for (size_t i = 0; i < graph->result_count; i++)
        graph->nodes[graph->results[i]].target = ANE_TARGET_CPU;
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        for (int i = 0; node->target != ANE_TARGET_UNUSED && i < node->operand_count; i++)
            ane_compiler_operand_node(graph, node, i)->target = ANE_TARGET_CPU;
    }
}

void ane_compiler_place(ane_compiler_graph *graph) {
    mark_used(graph);
    for (int id = 0; id < graph->count; id++) {
        ane_compiler_node *node = &graph->nodes[id];
        if (node->target == ANE_TARGET_UNUSED) continue;
        node->target = place_on_device(graph, node) ? ANE_TARGET_DEVICE
                                                    : ane_compiler_op_of(node->op)->host_target;
        for (int i = 0; i < node->operand_count; i++) {
            ane_compiler_node *source = ane_compiler_operand_node(graph, node, i);
            // Patches can be staged directly only into a matmul's port that is not transposed.
            bool stageable = node->op == ANE_OP_MATMUL && !node->wanted[i].transposed;
            if (source->target == ANE_TARGET_STAGED && !stageable)
                source->target = ANE_TARGET_HELPER;
        }
    }
}
