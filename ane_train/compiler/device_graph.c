#include "ane_train/compiler/device_graph.h"

#include "ane_train/base/memory.h"

void ane_compiler_graph_free(ane_compiler_graph *graph) {
    free(graph->nodes);
    free(graph->results);
}

bool ane_compiler_converts(const ane_compiler_graph *graph, const ane_compiler_layout *from,
                           const ane_compiler_layout *to) {
    return ane_compiler_has_all_ops(graph) ? ane_compiler_layout_reshapes(from, to)
                                           : ane_compiler_layout_converts(from, to);
}

int ane_compiler_matmul_weight(const ane_compiler_graph *graph,
                               const ane_compiler_operand *operands) {
    for (int i = 1; i >= 0; i--)
        if (operands[i].shape.rank == 2 &&
            ane_compiler_may_bake(graph, &graph->nodes[operands[i].node]))
            return i;
    return -1;
}

int ane_compiler_matmul_depth(const ane_compiler_node *matmul) {
    ane_shape weight = matmul->operands[1].shape;
    if (matmul->op == ANE_OP_CONV) return (int)ane_shape_count(weight) / weight.dims[0];
    return ane_compiler_dim_from_end(matmul->operands[0].shape,
                                     matmul->attributes.transpose_a ? 2 : 1);
}

bool ane_compiler_is_immediate(const ane_compiler_graph *graph, const ane_compiler_node *node,
                               int operand) {
    bool binary = node->op < ANE_OPS && ane_op_class_of((ane_op)node->op) == ANE_CLASS_BINARY;
    return binary && ane_compiler_operand_node(graph, node, operand)->op == ANE_OP_CONSTANT;
}
