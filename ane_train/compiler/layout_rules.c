// The rules that choose layouts on the device. A choice here can be slow but never wrong: if one
// node's layout does not convert to what the next node wants, the value goes through the host.
//
// Each rule tries to keep the layout that an operand already has. Take relu(x w + b), where x is
// [100, 784], w is [784, 10] and b is [10]:
//
//     node    operand layouts (padded)           result layout
//     matmul  {1, 128, 832} and {1, 832, 64}     {1, 128, 64}
//     add     {1, 128, 64} and {1, 1, 64}        {1, 128, 64}
//     relu    {1, 128, 64}                       {1, 128, 64}
//
// The matmul pads both inner axes alike. The add keeps the matmul's layout and gives b a broadcast
// axis for the rows. If w is baked, the matmul becomes a 1x1 conv, x is the MIL tensor
// [1, 832, 1, 128], and all three results are [1, 64, 1, 128].
#include <math.h>

#include "ane_train/base/memory.h"
#include "ane_train/compiler/formulas.h"
#include "ane_train/compiler/image.h"
#include "ane_train/compiler/operand_layout.h"
#include "ane_train/compiler/place.h"

// Matmuls

static int inner_axis(const ane_compiler_node *node, int operand) {
    bool transposed = operand ? node->attributes.transpose_b : node->attributes.transpose_a;
    return (operand == 0) != transposed ? ANE_COLUMNS : ANE_ROWS;
}

static int outer_axis(const ane_compiler_node *node, int operand) {
    return ANE_ROWS + ANE_COLUMNS - inner_axis(node, operand);
}

// Lays out a matmul with a baked weight as a 1x1 conv. A conv sums over the channels of its input
// and over the columns of its weight, so each operand's inner axis is moved there.
static void arrange_for_convolution(ane_compiler_node *node, int weight) {
    ane_compiler_layout *data = &node->wanted[!weight], *filters = &node->wanted[weight];
    node->baked[weight] = true;
    filters->size[ANE_GROUPS] = filters->padded[ANE_GROUPS] = 1;
    filters->transposed = inner_axis(node, weight) == ANE_ROWS;
    data->transposed = inner_axis(node, !weight) == ANE_COLUMNS;
    data->channels = node->layout.channels = true;
    node->layout.transposed = weight == 1;
}

// The products-only rung pads every axis to a multiple of 64, which is the safest length reported.
static int pad_side(const ane_compiler_graph *graph, int size) {
    return graph->rung & ANE_RUNG_PRODUCTS_ONLY ? ane_compiler_pad(size, ANE_MIN_PORT_WIDTH)
                                                : ane_compiler_pad_wide(size);
}

bool ane_compiler_place_matmul(const ane_compiler_graph *graph, ane_compiler_node *node) {
    node->layout = ane_compiler_collapse(node->shape, 1);
    int groups = node->layout.size[ANE_GROUPS],
        depth = pad_side(graph, ane_compiler_matmul_depth(node));
    int latest = -1;
    for (int i = 0; i < 2; i++) {
        ane_shape shape = node->operands[i].shape;
        ane_compiler_layout *wanted = &node->wanted[i];
        *wanted = ane_compiler_layout_of(groups, ane_compiler_dim_from_end(shape, 2),
                                         ane_compiler_dim_from_end(shape, 1));
        int outer = outer_axis(node, i);
        if (i == 1 || graph->rung & ANE_RUNG_PRODUCTS_ONLY)
            wanted->padded[outer] = pad_side(graph, wanted->size[outer]);
        if (ane_compiler_follow_operand(graph, node, i, wanted) &&
            node->operands[i].node > latest) {
            latest = node->operands[i].node;
            depth = wanted->padded[inner_axis(node, i)];
        }
    }
    for (int i = 0; i < 2; i++) {
        node->wanted[i].padded[inner_axis(node, i)] = depth;
        node->layout.padded[ANE_ROWS + i] = node->wanted[i].padded[outer_axis(node, i)];
    }
    int weight = ane_compiler_matmul_weight(graph, node->operands);
    if (weight >= 0) {
        arrange_for_convolution(node, weight);
        return true;
    }
    // Aᵀ B can be computed as Bᵀ A, with the result marked as transposed. That is done if B is
    // transposed too, as nobody reports a matmul with both flags set. It is also done if B is a
    // weight, so that a layer's result lies as its input does.
    bool flag_a = node->wanted[0].transposed != node->attributes.transpose_a,
         flag_b = node->wanted[1].transposed != node->attributes.transpose_b;
    bool is_layer = ane_compiler_node_is_weight(ane_compiler_operand_node(graph, node, 1));
    node->layout.transposed = flag_a && (flag_b || is_layer);
    return true;
}

// Elementwise ops

static bool try_layout(const ane_compiler_graph *graph, ane_compiler_node *node,
                       ane_compiler_layout layout) {
    node->layout = layout;
    for (int i = 0; i < node->operand_count; i++)
        if (!ane_compiler_is_immediate(graph, node, i) &&
            !ane_compiler_layout_for_broadcast(&layout, node->shape, node->operands[i].shape,
                                               &node->wanted[i]))
            return false;
    return ane_compiler_layout_fits(&layout);
}

// A shape can be collapsed to three axes in several ways, one for each choice of the axes at which
// the rows and the columns start. Some ways are equal. Way 0 makes the last axis the columns and
// all others the rows.
enum { CUTS = ANE_MAX_RANK + 1, COLLAPSES = ANE_MAX_RANK * CUTS };

static ane_compiler_layout nth_collapse(ane_shape shape, int index) {
    int columns_from = shape.rank - 1 - index / CUTS, rows_from = index % CUTS;
    int size[ANE_AXES] = {1, 1, 1};
    for (int i = 0; i < shape.rank; i++)
        size[i >= columns_from ? ANE_COLUMNS
             : i >= rows_from  ? ANE_ROWS
                               : ANE_GROUPS] *= shape.dims[i];
    ane_compiler_layout layout =
        ane_compiler_layout_of(size[ANE_GROUPS], size[ANE_ROWS], size[ANE_COLUMNS]);
    if (size[ANE_ROWS] == 1) layout.padded[ANE_ROWS] = 1;
    return layout;
}

// Returns the operand whose layout the node should follow, or -1. Of the full operands on the
// device, it is the one made last, which is the most likely to be in the same program.
static int leading_operand(const ane_compiler_graph *graph, const ane_compiler_node *node) {
    int leader = -1;
    for (int i = 0; i < node->operand_count; i++)
        if (ane_compiler_operand_layout(graph, node, i) &&
            ane_compiler_operand_is_full(graph, node, i) &&
            (leader < 0 || node->operands[i].node > node->operands[leader].node))
            leader = i;
    return leader;
}

static bool is_fp16_scalar(float value) {
    return value == 0 || (fabsf(value) >= 0x1p-14f && fabsf(value) <= 0x1p15f);
}

// Whether at most one operand is broadcast, and every scalar keeps its precision in fp16.
static bool has_safe_operands(const ane_compiler_graph *graph, const ane_compiler_node *node) {
    bool any_full = node->op == ANE_OP_BROADCAST;
    for (int i = 0; i < node->operand_count; i++) {
        any_full |= ane_compiler_operand_is_full(graph, node, i);
        if (ane_compiler_is_immediate(graph, node, i) &&
            !is_fp16_scalar(ane_compiler_operand_node(graph, node, i)->attributes.scalar))
            return false;
    }
    return any_full;
}

// Bakes a bias or a gain if it lies along the channels, as it does after a conv.
static void bake_channel_vector(const ane_compiler_graph *graph, ane_compiler_node *node) {
    if (graph->rung & ANE_RUNG_ONE_PRODUCT || !(node->layout.channels || node->layout.images))
        return;
    for (int i = 0; i < node->operand_count; i++) {
        const ane_compiler_layout *wanted = &node->wanted[i];
        int along = wanted->transposed ? ANE_COLUMNS : ANE_ROWS;
        node->baked[i] = ane_compiler_may_bake(graph, ane_compiler_operand_node(graph, node, i)) &&
                         !ane_compiler_operand_is_full(graph, node, i) &&
                         wanted->size[ANE_GROUPS] == 1 &&
                         wanted->padded[ANE_ROWS + ANE_COLUMNS - along] == 1;
    }
}

static bool choose_elementwise_layout(const ane_compiler_graph *graph, ane_compiler_node *node) {
    if (ane_compiler_place_image_elementwise(graph, node)) return true;
    int leader = leading_operand(graph, node);
    if (leader >= 0 && try_layout(graph, node, *ane_compiler_operand_layout(graph, node, leader)))
        return true;
    for (int i = 0; leader >= 0 && i < COLLAPSES; i++) {
        ane_compiler_layout layout = nth_collapse(node->shape, i);
        if (ane_compiler_follow_operand(graph, node, leader, &layout) &&
            try_layout(graph, node, layout))
            return true;
    }
    for (int i = 0; i < COLLAPSES; i++)
        if (try_layout(graph, node, nth_collapse(node->shape, i))) return true;
    return false;
}

bool ane_compiler_place_elementwise(const ane_compiler_graph *graph, ane_compiler_node *node) {
    if (!has_safe_operands(graph, node) || !choose_elementwise_layout(graph, node)) return false;
    bake_channel_vector(graph, node);
    return true;
}

bool ane_compiler_place_activation(const ane_compiler_graph *graph, ane_compiler_node *node) {
    const ane_compiler_activation *row = ane_compiler_activation_of(node->attributes.function);
    if (!(node->op == ANE_OP_UNARY ? row->forward : row->slope)) return false;
    if (row->basic) return ane_compiler_place_elementwise(graph, node);
    // The operand of a function such as log may be beyond fp16's range if the host computed it.
    return (node->op == ANE_OP_UNARY_GRAD || ane_compiler_operand_is_on_device(graph, node, 0)) &&
           ane_compiler_place_further_op(graph, node);
}

// The host computes these ops in fp32, so the device takes one only on the way to a matmul.
bool ane_compiler_place_further_op(const ane_compiler_graph *graph, ane_compiler_node *node) {
    return ane_compiler_has_all_ops(graph) && !node->trailing &&
           ane_compiler_place_elementwise(graph, node);
}

// A divisor that the host computed stays there, because it may be beyond fp16's range.
bool ane_compiler_place_div(const ane_compiler_graph *graph, ane_compiler_node *node) {
    const ane_compiler_node *divisor = ane_compiler_operand_node(graph, node, 1);
    bool is_given = divisor->op == ANE_OP_INPUT || divisor->op == ANE_OP_PARAMETER;
    return ane_compiler_operand_is_on_device(graph, node, is_given ? 0 : 1) &&
           ane_compiler_place_further_op(graph, node);
}

// Places an elementwise op that is too cheap to be worth sending its operand to the device.
bool ane_compiler_place_beside_operand(const ane_compiler_graph *graph, ane_compiler_node *node) {
    return ane_compiler_place_elementwise(graph, node) &&
           ane_compiler_operand_converts(graph, node, 0);
}

// Places an op over the last axis. Only softmax needs that to be the last axis on the device too.
bool ane_compiler_place_rowwise(const ane_compiler_graph *graph, ane_compiler_node *node) {
    bool softmax = node->op == ANE_OP_SOFTMAX, causal = node->attributes.causal;
    int leader = leading_operand(graph, node);
    ane_compiler_layout layout = ane_compiler_collapse(node->shape, causal ? 1 : ANE_MAX_RANK);
    if (!ane_compiler_layout_fits(&layout)) layout = ane_compiler_collapse(node->shape, 1);
    if (leader >= 0) {
        const ane_compiler_layout *has = ane_compiler_operand_layout(graph, node, leader);
        if (!causal && has->size[ANE_COLUMNS] == layout.size[ANE_COLUMNS])
            layout = *has;
        else
            ane_compiler_follow_operand(graph, node, leader, &layout);
    }
    if (softmax) layout = ane_compiler_layout_plain(layout);
    return layout.size[ANE_COLUMNS] > 1 && try_layout(graph, node, layout);
}

bool ane_compiler_place_softmax(const ane_compiler_graph *graph, ane_compiler_node *node) {
    return !(graph->rung & ANE_RUNG_HOST_SOFTMAX) && ane_compiler_place_rowwise(graph, node);
}

// A reduction runs on the device only if its operand is there, as it is not worth a transfer.

static bool try_reduction(const ane_compiler_graph *graph, ane_compiler_node *node,
                          ane_compiler_layout layout) {
    node->wanted[0] = layout;
    return ane_compiler_layout_fits(&layout) && ane_compiler_operand_converts(graph, node, 0) &&
           ane_compiler_layout_for_broadcast(&layout, node->operands[0].shape, node->shape,
                                             &node->layout);
}

bool ane_compiler_place_sum(const ane_compiler_graph *graph, ane_compiler_node *node) {
    if (ane_compiler_place_image_reduction(graph, node)) return true;
    const ane_compiler_layout *has = ane_compiler_operand_layout(graph, node, 0);
    if (!has) return false;
    if (try_reduction(graph, node, *has)) return true;
    for (int i = 0; i < COLLAPSES; i++) {
        ane_compiler_layout layout = nth_collapse(node->operands[0].shape, i);
        if (ane_compiler_follow_operand(graph, node, 0, &layout) &&
            try_reduction(graph, node, layout))
            return true;
    }
    for (int i = 0; i < COLLAPSES; i++)
        if (try_reduction(graph, node, nth_collapse(node->operands[0].shape, i))) return true;
    return false;
}

// The last axis must be the layout's columns, so that one reduction covers it.
bool ane_compiler_place_row_max(const ane_compiler_graph *graph, ane_compiler_node *node) {
    ane_shape shape = node->operands[0].shape;
    const ane_compiler_layout *has = ane_compiler_operand_layout(graph, node, 0);
    if (node->trailing || !ane_compiler_has_all_ops(graph)) return false;
    if (ane_compiler_place_image_reduction(graph, node)) return true;
    if (!has) return false;
    if (has->size[ANE_COLUMNS] == ane_compiler_dim_from_end(shape, 1))
        return try_reduction(graph, node, *has);
    return try_reduction(graph, node, ane_compiler_collapse(shape, ANE_MAX_RANK));
}
