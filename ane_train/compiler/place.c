// Decides which nodes the device computes, and in what forms. A choice here is never wrong, only
// slow: where one node's form does not convert to what the next wants, the value goes by the host.
#include <math.h>

#include "ane_train/base/memory.h"
#include "ane_train/compiler/work.h"

int ane_product_weight(const ane_work *work, const ane_operand *operands) {
    for (int i = 1; work->baked && i >= 0; i--)
        if (operands[i].shape.rank == 2 && ane_node_is_weight(&work->nodes[operands[i].node]))
            return i;
    return -1;
}

int ane_product_depth(const ane_node *product) {
    return ane_dim_from_end(product->operands[0].shape, product->attributes.transpose_a ? 2 : 1);
}

bool ane_is_immediate(const ane_work *work, const ane_node *node, int operand) {
    bool arithmetic = node->op == ANE_OP_ADD || node->op == ANE_OP_SUB || node->op == ANE_OP_MUL;
    return arithmetic && ane_operand_node(work, node, operand)->op == ANE_OP_CONSTANT;
}

// The form that an operand has on the device, or NULL if it comes from the host.
static const ane_form *form_on_device(const ane_work *work, const ane_node *node, int operand) {
    const ane_node *source = ane_operand_node(work, node, operand);
    bool chains = !(work->rung & ANE_RUNG_PRODUCTS_ONLY);
    return chains && source->place == ANE_DEVICE ? &source->form : NULL;
}

static bool is_at_hand(const ane_work *work, const ane_node *node, int operand) {
    const ane_form *form = form_on_device(work, node, operand);
    return form && ane_form_converts(form, &node->wants[operand]);
}

// The form with this fold that an operand reaches most easily. It has no thin axis and is not in
// channels. Returns whether the operand reaches it on the device.
static bool refold(const ane_work *work, const ane_node *node, int operand, ane_form *form) {
    const ane_form *has = form_on_device(work, node, operand);
    if (!has) return false;
    ane_form near = *form;
    bool same_rows = has->size[ANE_ROWS] == form->size[ANE_ROWS];
    near.padded[ANE_ROWS] = same_rows ? has->padded[ANE_ROWS] : form->size[ANE_ROWS];
    near.padded[ANE_COLUMNS] = has->padded[ANE_COLUMNS];
    near.flipped = same_rows && has->flipped;
    if (near.padded[ANE_ROWS] % ANE_ALIGNMENT || near.padded[ANE_COLUMNS] % ANE_ALIGNMENT ||
        !ane_form_converts(has, &near))
        return false;
    *form = near;
    return true;
}

// The usual form with the last `row_axes` axes before the last one as rows.
static ane_form fold(ane_shape shape, int row_axes) {
    int rows = 1, columns = ane_dim_from_end(shape, 1);
    for (int i = 0; i < row_axes; i++) rows *= ane_dim_from_end(shape, i + 2);
    return ane_form_of((int)ane_shape_count(shape) / rows / columns, rows, columns);
}

// Products

static int inner_axis(const ane_node *node, int operand) {
    bool transposed = operand ? node->attributes.transpose_b : node->attributes.transpose_a;
    return (operand == 0) != transposed ? ANE_COLUMNS : ANE_ROWS;
}

static int outer_axis(const ane_node *node, int operand) {
    return ANE_ROWS + ANE_COLUMNS - inner_axis(node, operand);
}

// A convolution sums over the channels of its input, and over the last axis of its weight.
static void arrange_for_convolution(ane_node *node, int weight) {
    ane_form *data = &node->wants[!weight], *filters = &node->wants[weight];
    node->baked[weight] = true;
    filters->size[ANE_GROUPS] = filters->padded[ANE_GROUPS] = 1;
    filters->flipped = inner_axis(node, weight) == ANE_ROWS;
    data->flipped = inner_axis(node, !weight) == ANE_COLUMNS;
    data->channels = node->form.channels = true;
    node->form.flipped = weight == 1;
}

// The last rung takes no chance on how rows are padded.
static int pad_side(const ane_work *work, int size) {
    return work->rung & ANE_RUNG_PRODUCTS_ONLY ? ane_pad(size, ANE_LEAST_WIDTH)
                                               : ane_pad_wide(size);
}

static bool place_product(const ane_work *work, ane_node *node) {
    node->form = fold(node->shape, 1);
    int groups = node->form.size[ANE_GROUPS], depth = pad_side(work, ane_product_depth(node));
    int latest = -1;
    for (int i = 0; i < 2; i++) {
        ane_shape shape = node->operands[i].shape;
        ane_form *wants = &node->wants[i];
        *wants = ane_form_of(groups, ane_dim_from_end(shape, 2), ane_dim_from_end(shape, 1));
        int outer = outer_axis(node, i);
        if (i == 1 || work->rung & ANE_RUNG_PRODUCTS_ONLY)
            wants->padded[outer] = pad_side(work, wants->size[outer]);
        if (refold(work, node, i, wants) && node->operands[i].node > latest) {
            latest = node->operands[i].node;
            depth = wants->padded[inner_axis(node, i)];
        }
    }
    for (int i = 0; i < 2; i++) {
        node->wants[i].padded[inner_axis(node, i)] = depth;
        node->form.padded[ANE_ROWS + i] = node->wants[i].padded[outer_axis(node, i)];
    }
    int weight = ane_product_weight(work, node->operands);
    if (weight >= 0) {
        arrange_for_convolution(node, weight);
        return true;
    }
    // Nobody reports a matmul with both flags set, so that one is done as its own transpose.
    node->form.flipped = node->wants[0].flipped != node->attributes.transpose_a &&
                         node->wants[1].flipped != node->attributes.transpose_b;
    return true;
}

// Elementwise ops

static bool is_full(const ane_work *work, const ane_node *node, int operand) {
    return !ane_is_immediate(work, node, operand) &&
           ane_shape_count(node->operands[operand].shape) == ane_shape_count(node->shape);
}

static bool try_form(const ane_work *work, ane_node *node, ane_form form) {
    node->form = form;
    for (int i = 0; i < node->operand_count; i++)
        if (!ane_is_immediate(work, node, i) &&
            !ane_form_shrink(&form, node->shape, node->operands[i].shape, &node->wants[i]))
            return false;
    return ane_form_fits(&form);
}

// Fold number `index` of a shape, of FOLDS, some of which are the same. The usual one is first.
enum { CUTS = ANE_MAX_RANK + 1, FOLDS = ANE_MAX_RANK * CUTS };

static ane_form nth_fold(ane_shape shape, int index) {
    int columns_from = shape.rank - 1 - index / CUTS, rows_from = index % CUTS;
    int size[ANE_AXES] = {1, 1, 1};
    for (int i = 0; i < shape.rank; i++)
        size[i >= columns_from ? ANE_COLUMNS
             : i >= rows_from  ? ANE_ROWS
                               : ANE_GROUPS] *= shape.dims[i];
    ane_form form = ane_form_of(size[ANE_GROUPS], size[ANE_ROWS], size[ANE_COLUMNS]);
    if (size[ANE_ROWS] == 1) form.padded[ANE_ROWS] = 1;
    return form;
}

// Of the full operands on the device, the one made last, which is most likely in the same program.
static int leading_operand(const ane_work *work, const ane_node *node) {
    int leader = -1;
    for (int i = 0; i < node->operand_count; i++)
        if (form_on_device(work, node, i) && is_full(work, node, i) &&
            (leader < 0 || node->operands[i].node > node->operands[leader].node))
            leader = i;
    return leader;
}

static bool is_fp16_scalar(float value) {
    return value == 0 || (fabsf(value) >= 0x1p-14f && fabsf(value) <= 0x1p15f);
}

// Only one operand may broadcast, and a scalar must keep its precision.
static bool has_safe_operands(const ane_work *work, const ane_node *node) {
    bool any_full = node->op == ANE_OP_BROADCAST;
    for (int i = 0; i < node->operand_count; i++) {
        any_full |= is_full(work, node, i);
        if (ane_is_immediate(work, node, i) &&
            !is_fp16_scalar(ane_operand_node(work, node, i)->attributes.scalar))
            return false;
    }
    return any_full;
}

// The blob also takes a bias or a gain that lies along the channels.
static void bake_channel_vector(const ane_work *work, ane_node *node) {
    if (!work->baked || work->rung & ANE_RUNG_ONE_PRODUCT || !node->form.channels) return;
    for (int i = 0; i < node->operand_count; i++) {
        const ane_form *wants = &node->wants[i];
        int along = wants->flipped ? ANE_COLUMNS : ANE_ROWS;
        node->baked[i] = ane_node_is_weight(ane_operand_node(work, node, i)) &&
                         !is_full(work, node, i) && wants->size[ANE_GROUPS] == 1 &&
                         wants->padded[ANE_ROWS + ANE_COLUMNS - along] == 1;
    }
}

static bool choose_elementwise_form(const ane_work *work, ane_node *node) {
    int leader = leading_operand(work, node);
    if (leader >= 0 && try_form(work, node, *form_on_device(work, node, leader))) return true;
    for (int i = 0; leader >= 0 && i < FOLDS; i++) {
        ane_form form = nth_fold(node->shape, i);
        if (refold(work, node, leader, &form) && try_form(work, node, form)) return true;
    }
    for (int i = 0; i < FOLDS; i++)
        if (try_form(work, node, nth_fold(node->shape, i))) return true;
    return false;
}

static bool place_elementwise(const ane_work *work, ane_node *node) {
    if (!has_safe_operands(work, node) || !choose_elementwise_form(work, node)) return false;
    bake_channel_vector(work, node);
    return true;
}

// Ops over the last axis. Only softmax needs that to be the last axis on the device too.
static bool place_rowwise(const ane_work *work, ane_node *node) {
    bool softmax = node->op == ANE_OP_SOFTMAX, causal = node->attributes.causal;
    int leader = leading_operand(work, node);
    ane_form form = fold(node->shape, causal ? 1 : ANE_MAX_RANK);
    if (!ane_form_fits(&form)) form = fold(node->shape, 1);
    if (leader >= 0) {
        const ane_form *has = form_on_device(work, node, leader);
        if (!causal && has->size[ANE_COLUMNS] == form.size[ANE_COLUMNS])
            form = *has;
        else
            refold(work, node, leader, &form);
    }
    if (softmax) form = ane_form_plain(form);
    return form.size[ANE_COLUMNS] > 1 && try_form(work, node, form);
}

// The ops below stay with their operands: none is worth a trip to the device.

static bool try_sum(const ane_work *work, ane_node *node, ane_form form) {
    node->wants[0] = form;
    return ane_form_fits(&form) && is_at_hand(work, node, 0) &&
           ane_form_shrink(&form, node->operands[0].shape, node->shape, &node->form);
}

static bool place_sum(const ane_work *work, ane_node *node) {
    const ane_form *has = form_on_device(work, node, 0);
    if (!has) return false;
    if (try_sum(work, node, *has)) return true;
    for (int i = 0; i < FOLDS; i++) {
        ane_form form = nth_fold(node->operands[0].shape, i);
        if (refold(work, node, 0, &form) && try_sum(work, node, form)) return true;
    }
    return false;
}

// Whether a permutation swaps `axis` with the next and does nothing else.
static bool swaps(const ane_node *node, int axis) {
    for (int i = 0; i < node->shape.rank; i++)
        if (node->attributes.order[i] != i + (i == axis) - (i == axis + 1)) return false;
    return true;
}

static bool place_transpose(const ane_work *work, ane_node *node) {
    ane_form *wants = &node->wants[0];
    *wants = fold(node->operands[0].shape, 1);
    if (!refold(work, node, 0, wants)) return false;
    node->form = fold(node->shape, 1);
    node->form.padded[ANE_ROWS] = wants->padded[ANE_COLUMNS];
    node->form.padded[ANE_COLUMNS] = wants->padded[ANE_ROWS];
    node->form.flipped = !wants->flipped;
    return true;
}

// [batch, time, heads, width] to [batch, heads, time, width], or back. With time as the last axis
// on the device, either is a reshape.
static bool place_heads(const ane_work *work, ane_node *node) {
    const ane_form *has = form_on_device(work, node, 0);
    const int *dims = node->operands[0].shape.dims;
    if (!has || dims[3] % ANE_ALIGNMENT) return false;
    bool splits = has->size[ANE_COLUMNS] != dims[3];
    int time = dims[splits ? 1 : 2], heads = dims[splits ? 2 : 1];
    ane_form joined = ane_form_of(dims[0], time, heads * dims[3]);
    ane_form apart = ane_form_of(dims[0] * heads, time, dims[3]);
    ane_form *wants = &node->wants[0];
    *wants = splits ? joined : apart;
    node->form = splits ? apart : joined;
    if (!refold(work, node, 0, wants)) return false;
    node->form.padded[ANE_ROWS] = wants->padded[ANE_ROWS];
    node->form.padded[ANE_COLUMNS] = node->form.size[ANE_COLUMNS];
    node->form.flipped = wants->flipped = true;
    return wants->padded[ANE_COLUMNS] == wants->size[ANE_COLUMNS];
}

static bool place_permute(const ane_work *work, ane_node *node) {
    if (swaps(node, node->shape.rank - 2)) return place_transpose(work, node);
    return node->shape.rank == 4 && swaps(node, 1) && place_heads(work, node);
}

// Slices and joins of the last axis, which is moved to the channels for them.
static bool place_splice(const ane_work *work, ane_node *node) {
    int width = ane_dim_from_end(node->shape, 1);
    if (node->attributes.axis != node->shape.rank - 1 || width % ANE_ALIGNMENT) return false;
    for (int i = 0; i < node->operand_count; i++) {
        ane_form *wants = &node->wants[i];
        *wants = fold(node->operands[i].shape, ANE_MAX_RANK);
        if (!refold(work, node, i, wants) || !ane_form_fits(wants) ||
            wants->padded[ANE_ROWS] != node->wants[0].padded[ANE_ROWS])
            return false;
        if (node->op == ANE_OP_CONCAT && wants->padded[ANE_COLUMNS] != wants->size[ANE_COLUMNS])
            return false;
        wants->flipped = wants->channels = true;
    }
    node->form = node->wants[0];
    node->form.size[ANE_COLUMNS] = node->form.padded[ANE_COLUMNS] = width;
    return true;
}

static bool has_formula(const ane_node *node) {
    ane_unary function = node->attributes.function;
    return function == ANE_UNARY_RELU || function == ANE_UNARY_GELU || function == ANE_UNARY_TANH ||
           function == ANE_UNARY_SIGMOID || function == ANE_UNARY_SILU;
}

static bool place_on_device(const ane_work *work, ane_node *node) {
    if (node->op == ANE_OP_MATMUL) return place_product(work, node);
    bool is_bookkeeping = !(node->depends & (ANE_ON_FEEDS | ANE_ON_PARAMETERS));
    if (node->exact || is_bookkeeping || work->rung & ANE_RUNG_PRODUCTS_ONLY ||
        (work->baked && ane_node_is_weight(node)))
        return false;
    bool softmax_allowed = !(work->rung & ANE_RUNG_HOST_SOFTMAX);
    switch (node->op) {
        case ANE_OP_ADD:
        case ANE_OP_SUB:
        case ANE_OP_MUL: return place_elementwise(work, node);
        case ANE_OP_UNARY:
        case ANE_OP_UNARY_GRAD: return has_formula(node) && place_elementwise(work, node);
        case ANE_OP_RSQRT:
        case ANE_OP_BROADCAST: return place_elementwise(work, node) && is_at_hand(work, node, 0);
        case ANE_OP_SOFTMAX: return softmax_allowed && place_rowwise(work, node);
        case ANE_OP_SOFTMAX_GRAD:
        case ANE_OP_NORMALIZE:
        case ANE_OP_NORMALIZE_GRAD: return place_rowwise(work, node);
        case ANE_OP_SUM_TO: return place_sum(work, node);
        case ANE_OP_PERMUTE: return place_permute(work, node) && ane_form_fits(&node->form);
        case ANE_OP_SLICE:
        case ANE_OP_CONCAT: return place_splice(work, node) && ane_form_fits(&node->form);
        default: return false;
    }
}

static ane_place place_of(const ane_work *work, ane_node *node) {
    switch (node->op) {
        case ANE_OP_INPUT:
        case ANE_OP_PARAMETER:
        case ANE_OP_CONSTANT: return ANE_LEAF;
        case ANE_OP_PATCHES: return ANE_STAGED;
        case ANE_OP_PATCHES_GRAD:
        case ANE_OP_ONE_HOT: return ANE_HOST;
        default: return place_on_device(work, node) ? ANE_DEVICE : ANE_CPU;
    }
}

static void mark_used(ane_work *work) {
    for (size_t i = 0; i < work->result_count; i++) work->nodes[work->results[i]].place = ANE_CPU;
    for (int id = work->count - 1; id >= 0; id--) {
        const ane_node *node = &work->nodes[id];
        for (int i = 0; node->place != ANE_UNUSED && i < node->operand_count; i++)
            ane_operand_node(work, node, i)->place = ANE_CPU;
    }
}

void ane_work_place(ane_work *work) {
    mark_used(work);
    for (int id = 0; id < work->count; id++) {
        ane_node *node = &work->nodes[id];
        if (node->place == ANE_UNUSED) continue;
        node->place = place_of(work, node);
        for (int i = 0; i < node->operand_count; i++) {
            ane_node *source = ane_operand_node(work, node, i);
            bool stageable = node->op == ANE_OP_MATMUL && !node->wants[i].flipped;
            if (source->place == ANE_STAGED && !stageable) source->place = ANE_HOST;
        }
    }
}
