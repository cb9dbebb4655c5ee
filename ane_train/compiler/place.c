#include "ane_train/compiler/place.h"

#include "ane_train/compiler/image.h"
#include "ane_train/compiler/ops.h"

static bool place_on_device(const ane_compiler_graph *graph, ane_compiler_node *node) {
    ane_compiler_layout_rule *choose_layout = ane_compiler_op_of(node->op)->choose_layout;
    if (!choose_layout || node->host_reason) return false;
    if (ane_compiler_is_product(node)) return choose_layout(graph, node);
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

static bool is_used_matmul(const ane_compiler_node *node) {
    return ane_compiler_is_product(node) && node->target != ANE_TARGET_UNUSED;
}

// In a backward pass without a matmul no node is trailing, as any part of it may become a program.
static void mark_trailing(ane_compiler_graph *graph) {
    bool any_may_trail = !graph->backward;
    for (int id = 0; id < graph->count; id++) any_may_trail |= is_used_matmul(&graph->nodes[id]);
    for (int id = 0; id < graph->count; id++)
        graph->nodes[id].trailing = any_may_trail && !is_used_matmul(&graph->nodes[id]);
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        for (int i = 0; !node->trailing && i < node->operand_count; i++)
            ane_compiler_operand_node(graph, node, i)->trailing = false;
    }
}

// Whether this operand of a node on the device must be positive, either for the node's own sake or
// so that its result is.
static bool needs_positive(const ane_compiler_node *node, int operand) {
    if (node->op == ANE_OP_UNARY)
        return ane_compiler_activation_of(node->attributes.function)->needs_positive;
    if (node->op == ANE_OP_DIV && operand == 1) return true;
    return node->positive && !ane_compiler_is_product(node) &&
           (node->op != ANE_OP_SUB || operand == 0);
}

// Marks the values for which the self-check must draw positive test inputs.
static void mark_positive(ane_compiler_graph *graph) {
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        for (int i = 0; node->target == ANE_TARGET_DEVICE && i < node->operand_count; i++)
            ane_compiler_operand_node(graph, node, i)->positive |= needs_positive(node, i);
    }
}

void ane_compiler_place(ane_compiler_graph *graph) {
    mark_used(graph);
    mark_trailing(graph);
    ane_compiler_spread_pitches(graph);
    for (int id = 0; id < graph->count; id++) {
        ane_compiler_node *node = &graph->nodes[id];
        if (node->target == ANE_TARGET_UNUSED) continue;
        node->target = place_on_device(graph, node) ? ANE_TARGET_DEVICE
                                                    : ane_compiler_op_of(node->op)->host_target;
        if (node->layout.images && !ane_compiler_layout_flatten(&node->layout, &node->flattened))
            node->flattened = (ane_compiler_layout){0};
        for (int i = 0; i < node->operand_count; i++) {
            ane_compiler_node *source = ane_compiler_operand_node(graph, node, i);
            // Patches can be staged directly only into a matmul's port that is not transposed.
            bool stageable = node->op == ANE_OP_MATMUL && !node->wanted[i].transposed;
            if (source->target == ANE_TARGET_STAGED && !stageable)
                source->target = ANE_TARGET_HELPER;
        }
    }
    mark_positive(graph);
}
