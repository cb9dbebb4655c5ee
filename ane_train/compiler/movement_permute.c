// A permutation becomes up to three transposes of stacked matrices. Each one is free on the device,
// where it only marks the layout as transposed. For example, attention's heads are split so:
//
//     [batch, time, heads, width]    as [batch, time, heads x width], transposed, gives
//     [batch, heads, width, time]    as [batch x heads, width, time], transposed, gives
//     [batch, heads, time, width]
#include <math.h>

#include "ane_train/compiler/movement.h"
#include "ane_train/compiler/operand_layout.h"

enum { MAX_TRANSPOSES = ANE_MAX_RANK - 1 };

// Whether a permutation moves only axes of length 1.
static bool keeps_order(const ane_compiler_node *node) {
    int previous = -1;
    for (int i = 0; i < node->shape.rank; i++) {
        if (node->shape.dims[i] == 1) continue;
        if (node->attributes.order[i] < previous) return false;
        previous = node->attributes.order[i];
    }
    return true;
}

// A sequence of transposes, and the order in which it leaves the operand's axes.
typedef struct {
    int count;
    ane_shape stacks[MAX_TRANSPOSES];  // Each transpose sees its operand in this shape.
    int order[ANE_MAX_RANK];
    int columns;  // This is the length of the last axis on the device.
    double cost;
} route;

// Appends the transpose whose rows are the axes from `rows_from` up to `columns_from`, and whose
// columns are all the axes after those. It costs its padded size, and three times that if the last
// axis must first be reshaped.
static route extend(route r, ane_shape shape, int rows_from, int columns_from) {
    route next = r;
    int size[ANE_AXES] = {1, 1, 1};
    for (int i = 0; i < shape.rank; i++)
        size[(i >= rows_from) + (i >= columns_from)] *= shape.dims[r.order[i]];
    for (int i = 0, length = shape.rank - rows_from; i < length; i++)
        next.order[rows_from + i] = r.order[rows_from + (i + columns_from - rows_from) % length];
    next.stacks[next.count++] = ANE_SHAPE(size[ANE_GROUPS], size[ANE_ROWS], size[ANE_COLUMNS]);
    if (size[ANE_ROWS] == 1 || size[ANE_COLUMNS] == 1) return next;
    ane_compiler_layout layout = ane_compiler_collapse(next.stacks[r.count], 1);
    double cost = (double)ane_compiler_layout_padded_count(&layout);
    next.cost += size[ANE_COLUMNS] == r.columns ? cost : 3 * cost;
    if (!ane_compiler_layout_fits(&layout)) next.cost += 0x1p40;
    next.columns = size[ANE_ROWS];
    return next;
}

// Tries every way to continue `r`, and keeps the cheapest that ends in the node's order.
static void find_route(const ane_compiler_node *node, route r, route *best) {
    ane_shape shape = node->operands[0].shape;
    bool arrived = true;
    for (int i = 0; i < shape.rank; i++) arrived &= r.order[i] == node->attributes.order[i];
    if (arrived && r.cost < best->cost) *best = r;
    for (int rows_from = 0; !arrived && r.count < MAX_TRANSPOSES && rows_from < shape.rank;
         rows_from++)
        for (int columns_from = rows_from + 1; columns_from < shape.rank; columns_from++)
            find_route(node, extend(r, shape, rows_from, columns_from), best);
}

ane_compiler_operand ane_compiler_rewrite_permute(ane_compiler_graph_builder *e,
                                                  const ane_compiler_node *node) {
    ane_compiler_operand x = node->operands[0];
    if (keeps_order(node)) return x;
    const ane_compiler_node *source = &e->graph->nodes[x.node];
    if (source->operand_count == 0 || e->graph->rung & ANE_RUNG_PRODUCTS_ONLY)
        return ane_compiler_add_node(e, *node);
    route best = {.cost = INFINITY};
    find_route(
        node,
        (route){.order = {0, 1, 2, 3}, .columns = ane_compiler_dim_from_end(source->shape, 1)},
        &best);
    for (int i = 0; i < best.count; i++) {
        const int *dims = best.stacks[i].dims;
        if (dims[1] == 1 || dims[2] == 1) continue;
        x = ane_compiler_add_unary(e, ANE_OP_PERMUTE, ane_compiler_operand_as(x, best.stacks[i]),
                                   ANE_SHAPE(dims[0], dims[2], dims[1]),
                                   (ane_attributes){.order = {0, 2, 1}});
    }
    return x;
}

// Only a transpose from the rule above can have an operand on the device.
bool ane_compiler_place_permute(const ane_compiler_graph *graph, ane_compiler_node *node) {
    ane_compiler_layout *wanted = &node->wanted[0];
    *wanted = ane_compiler_collapse(node->operands[0].shape, 1);
    ane_compiler_follow_operand(graph, node, 0, wanted);
    node->layout = ane_compiler_collapse(node->shape, 1);
    node->layout.padded[ANE_ROWS] = wanted->padded[ANE_COLUMNS];
    node->layout.padded[ANE_COLUMNS] = wanted->padded[ANE_ROWS];
    node->layout.transposed = !wanted->transposed;
    return ane_compiler_operand_converts(graph, node, 0) && ane_compiler_layout_is_compact(wanted);
}

ane_compiler_padded ane_compiler_emit_permute(ane_compiler_mil_builder *mil,
                                              const ane_compiler_node *node,
                                              const ane_compiler_padded *x) {
    (void)mil, (void)node;
    return x[0];
}
