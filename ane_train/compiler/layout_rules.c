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
#include "ane_train/compiler/place.h"

// Returns the layout that an operand has on the device, or NULL if it comes from the host.
static const ane_compiler_layout *layout_on_device(const ane_compiler_graph *graph,
                                                   const ane_compiler_node *node, int operand) {
    const ane_compiler_node *source = ane_compiler_operand_node(graph, node, operand);
    bool chains = !(graph->rung & ANE_RUNG_PRODUCTS_ONLY);
    return chains && source->target == ANE_TARGET_DEVICE ? &source->layout : NULL;
}

// Whether an operand is on the device, in a layout that converts to the one that the node wants.
static bool converts_on_device(const ane_compiler_graph *graph, const ane_compiler_node *node,
                               int operand) {
    const ane_compiler_layout *layout = layout_on_device(graph, node, operand);
    return layout && ane_compiler_layout_converts(layout, &node->wanted[operand]);
}

// Gives a plain `layout` the padding and the transposition that the operand already has, if the
// operand then converts to it on the device. Otherwise returns false and changes nothing.
static bool follow_operand(const ane_compiler_graph *graph, const ane_compiler_node *node,
                           int operand, ane_compiler_layout *layout) {
    const ane_compiler_layout *has = layout_on_device(graph, node, operand);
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

// Returns the plain layout whose columns are the shape's last axis, and whose rows are the
// `row_axes` axes before that. [2, 3, 4, 5] becomes {6, 4, 5} for 1, and {2, 12, 5} for 2.
static ane_compiler_layout collapse(ane_shape shape, int row_axes) {
    int rows = 1, columns = ane_compiler_dim_from_end(shape, 1);
    for (int i = 0; i < row_axes; i++) rows *= ane_compiler_dim_from_end(shape, i + 2);
    return ane_compiler_layout_of((int)ane_shape_count(shape) / rows / columns, rows, columns);
}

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
    node->layout = collapse(node->shape, 1);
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
        if (follow_operand(graph, node, i, wanted) && node->operands[i].node > latest) {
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
    // Nobody reports a matmul with both transpose flags set, so Aᵀ Bᵀ is computed as B A, and the
    // result is marked as transposed.
    node->layout.transposed = node->wanted[0].transposed != node->attributes.transpose_a &&
                              node->wanted[1].transposed != node->attributes.transpose_b;
    return true;
}

// Elementwise ops

// Whether an operand is a tensor with as many elements as the result, so that it is not broadcast.
static bool is_full(const ane_compiler_graph *graph, const ane_compiler_node *node, int operand) {
    return !ane_compiler_is_immediate(graph, node, operand) &&
           ane_shape_count(node->operands[operand].shape) == ane_shape_count(node->shape);
}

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
        if (layout_on_device(graph, node, i) && is_full(graph, node, i) &&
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
        any_full |= is_full(graph, node, i);
        if (ane_compiler_is_immediate(graph, node, i) &&
            !is_fp16_scalar(ane_compiler_operand_node(graph, node, i)->attributes.scalar))
            return false;
    }
    return any_full;
}

// Bakes a bias or a gain if it lies along the channels, as it does after a baked matmul.
static void bake_channel_vector(const ane_compiler_graph *graph, ane_compiler_node *node) {
    if (graph->rung & ANE_RUNG_ONE_PRODUCT || !node->layout.channels) return;
    for (int i = 0; i < node->operand_count; i++) {
        const ane_compiler_layout *wanted = &node->wanted[i];
        int along = wanted->transposed ? ANE_COLUMNS : ANE_ROWS;
        node->baked[i] = ane_compiler_may_bake(graph, ane_compiler_operand_node(graph, node, i)) &&
                         !is_full(graph, node, i) && wanted->size[ANE_GROUPS] == 1 &&
                         wanted->padded[ANE_ROWS + ANE_COLUMNS - along] == 1;
    }
}

static bool choose_elementwise_layout(const ane_compiler_graph *graph, ane_compiler_node *node) {
    int leader = leading_operand(graph, node);
    if (leader >= 0 && try_layout(graph, node, *layout_on_device(graph, node, leader))) return true;
    for (int i = 0; leader >= 0 && i < COLLAPSES; i++) {
        ane_compiler_layout layout = nth_collapse(node->shape, i);
        if (follow_operand(graph, node, leader, &layout) && try_layout(graph, node, layout))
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
    return ane_compiler_activation_of(node->attributes.function)->forward &&
           ane_compiler_place_elementwise(graph, node);
}

// Places an elementwise op that is too cheap to be worth sending its operand to the device.
bool ane_compiler_place_beside_operand(const ane_compiler_graph *graph, ane_compiler_node *node) {
    return ane_compiler_place_elementwise(graph, node) && converts_on_device(graph, node, 0);
}

// Places an op over the last axis. Only softmax needs that to be the last axis on the device too.
bool ane_compiler_place_rowwise(const ane_compiler_graph *graph, ane_compiler_node *node) {
    bool softmax = node->op == ANE_OP_SOFTMAX, causal = node->attributes.causal;
    int leader = leading_operand(graph, node);
    ane_compiler_layout layout = collapse(node->shape, causal ? 1 : ANE_MAX_RANK);
    if (!ane_compiler_layout_fits(&layout)) layout = collapse(node->shape, 1);
    if (leader >= 0) {
        const ane_compiler_layout *has = layout_on_device(graph, node, leader);
        if (!causal && has->size[ANE_COLUMNS] == layout.size[ANE_COLUMNS])
            layout = *has;
        else
            follow_operand(graph, node, leader, &layout);
    }
    if (softmax) layout = ane_compiler_layout_plain(layout);
    return layout.size[ANE_COLUMNS] > 1 && try_layout(graph, node, layout);
}

bool ane_compiler_place_softmax(const ane_compiler_graph *graph, ane_compiler_node *node) {
    return !(graph->rung & ANE_RUNG_HOST_SOFTMAX) && ane_compiler_place_rowwise(graph, node);
}

// The ops below run on the device only if their operands are there, as none is worth a transfer.

static bool try_sum(const ane_compiler_graph *graph, ane_compiler_node *node,
                    ane_compiler_layout layout) {
    node->wanted[0] = layout;
    return ane_compiler_layout_fits(&layout) && converts_on_device(graph, node, 0) &&
           ane_compiler_layout_for_broadcast(&layout, node->operands[0].shape, node->shape,
                                             &node->layout);
}

bool ane_compiler_place_sum(const ane_compiler_graph *graph, ane_compiler_node *node) {
    const ane_compiler_layout *has = layout_on_device(graph, node, 0);
    if (!has) return false;
    if (try_sum(graph, node, *has)) return true;
    for (int i = 0; i < COLLAPSES; i++) {
        ane_compiler_layout layout = nth_collapse(node->operands[0].shape, i);
        if (follow_operand(graph, node, 0, &layout) && try_sum(graph, node, layout)) return true;
    }
    return false;
}

// Whether a permutation swaps `axis` with the next and does nothing else.
static bool swaps(const ane_compiler_node *node, int axis) {
    for (int i = 0; i < node->shape.rank; i++)
        if (node->attributes.order[i] != i + (i == axis) - (i == axis + 1)) return false;
    return true;
}

static bool place_transpose(const ane_compiler_graph *graph, ane_compiler_node *node) {
    ane_compiler_layout *wanted = &node->wanted[0];
    *wanted = collapse(node->operands[0].shape, 1);
    if (!follow_operand(graph, node, 0, wanted)) return false;
    node->layout = collapse(node->shape, 1);
    node->layout.padded[ANE_ROWS] = wanted->padded[ANE_COLUMNS];
    node->layout.padded[ANE_COLUMNS] = wanted->padded[ANE_ROWS];
    node->layout.transposed = !wanted->transposed;
    return true;
}

// Places the permutation from [batch, time, heads, width] to [batch, heads, time, width], or back.
// With time as the last axis on the device, it is a reshape between [1, batch, heads x width, time]
// and [1, batch x heads, width, time].
static bool place_heads(const ane_compiler_graph *graph, ane_compiler_node *node) {
    const ane_compiler_layout *has = layout_on_device(graph, node, 0);
    const int *dims = node->operands[0].shape.dims;
    if (!has || dims[3] % ANE_ALIGNMENT) return false;
    bool splits = has->size[ANE_COLUMNS] != dims[3];
    int time = dims[splits ? 1 : 2], heads = dims[splits ? 2 : 1];
    ane_compiler_layout joined = ane_compiler_layout_of(dims[0], time, heads * dims[3]);
    ane_compiler_layout apart = ane_compiler_layout_of(dims[0] * heads, time, dims[3]);
    ane_compiler_layout *wanted = &node->wanted[0];
    *wanted = splits ? joined : apart;
    node->layout = splits ? apart : joined;
    if (!follow_operand(graph, node, 0, wanted)) return false;
    node->layout.padded[ANE_ROWS] = wanted->padded[ANE_ROWS];
    node->layout.padded[ANE_COLUMNS] = node->layout.size[ANE_COLUMNS];
    node->layout.transposed = wanted->transposed = true;
    return wanted->padded[ANE_COLUMNS] == wanted->size[ANE_COLUMNS];
}

bool ane_compiler_place_permute(const ane_compiler_graph *graph, ane_compiler_node *node) {
    if (swaps(node, node->shape.rank - 2))
        return place_transpose(graph, node) && ane_compiler_layout_fits(&node->layout);
    return node->shape.rank == 4 && swaps(node, 1) && place_heads(graph, node) &&
           ane_compiler_layout_fits(&node->layout);
}

// Places a slice or a concat of the last axis. That axis is moved to the channels first, because a
// slice that starts inside the device's last axis is reported to overflow.
bool ane_compiler_place_slice_or_concat(const ane_compiler_graph *graph, ane_compiler_node *node) {
    int width = ane_compiler_dim_from_end(node->shape, 1);
    if (node->attributes.axis != node->shape.rank - 1 || width % ANE_ALIGNMENT) return false;
    for (int i = 0; i < node->operand_count; i++) {
        ane_compiler_layout *wanted = &node->wanted[i];
        *wanted = collapse(node->operands[i].shape, ANE_MAX_RANK);
        if (!follow_operand(graph, node, i, wanted) || !ane_compiler_layout_fits(wanted) ||
            wanted->padded[ANE_ROWS] != node->wanted[0].padded[ANE_ROWS])
            return false;
        if (node->op == ANE_OP_CONCAT && wanted->padded[ANE_COLUMNS] != wanted->size[ANE_COLUMNS])
            return false;
        wanted->transposed = wanted->channels = true;
    }
    node->layout = node->wanted[0];
    node->layout.size[ANE_COLUMNS] = node->layout.padded[ANE_COLUMNS] = width;
    return ane_compiler_layout_fits(&node->layout);
}
