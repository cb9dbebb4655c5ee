#include "ane_train/compiler/operand_layout.h"

bool ane_compiler_operand_is_full(const ane_compiler_graph *graph, const ane_compiler_node *node,
                                  int operand) {
    return !ane_compiler_is_immediate(graph, node, operand) &&
           ane_shape_count(node->operands[operand].shape) == ane_shape_count(node->shape);
}

bool ane_compiler_operand_is_on_device(const ane_compiler_graph *graph,
                                       const ane_compiler_node *node, int operand) {
    return !(graph->rung & ANE_RUNG_PRODUCTS_ONLY) &&
           ane_compiler_operand_node(graph, node, operand)->target == ANE_TARGET_DEVICE;
}

const ane_compiler_layout *ane_compiler_operand_layout(const ane_compiler_graph *graph,
                                                       const ane_compiler_node *node, int operand) {
    const ane_compiler_node *source = ane_compiler_operand_node(graph, node, operand);
    if (!ane_compiler_operand_is_on_device(graph, node, operand)) return NULL;
    if (!source->layout.images) return &source->layout;
    return ane_compiler_layout_count(&source->flattened) ? &source->flattened : NULL;
}

bool ane_compiler_operand_converts(const ane_compiler_graph *graph, const ane_compiler_node *node,
                                   int operand) {
    const ane_compiler_layout *layout = ane_compiler_operand_layout(graph, node, operand);
    return layout && ane_compiler_converts(graph, layout, &node->wanted[operand]);
}

bool ane_compiler_follow_operand(const ane_compiler_graph *graph, const ane_compiler_node *node,
                                 int operand, ane_compiler_layout *layout) {
    const ane_compiler_layout *has = ane_compiler_operand_layout(graph, node, operand);
    if (!has) return false;
    ane_compiler_layout near = *layout;
    bool same_rows = has->size[ANE_ROWS] == layout->size[ANE_ROWS];
    near.padded[ANE_ROWS] = same_rows ? has->padded[ANE_ROWS] : layout->size[ANE_ROWS];
    near.padded[ANE_COLUMNS] = has->padded[ANE_COLUMNS];
    near.transposed = same_rows && has->transposed;
    if (near.padded[ANE_ROWS] % ANE_ALIGNMENT || near.padded[ANE_COLUMNS] % ANE_ALIGNMENT ||
        !ane_compiler_layout_converts(has, &near))
        return false;
    *layout = near;
    return true;
}

ane_compiler_layout ane_compiler_collapse(ane_shape shape, int row_axes) {
    int rows = 1, columns = ane_compiler_dim_from_end(shape, 1);
    for (int i = 0; i < row_axes; i++) rows *= ane_compiler_dim_from_end(shape, i + 2);
    return ane_compiler_layout_of((int)ane_shape_count(shape) / rows / columns, rows, columns);
}
