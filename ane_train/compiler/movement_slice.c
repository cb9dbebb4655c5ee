// Slices, unslices and concats, of any axis and any length.
//
// The op sees a tensor as [outer, length, inner], where `length` is its own axis. The device never
// cuts its last axis, so a layout is chosen in which the op's axis lies in the middle one, and the
// tensor is reshaped to [blocks, length x unit, last axis]. For example, rotary positions cut each
// head's width in half:
//
//     the graph's tensor        [batch, time, heads, width]
//     in a transposed layout    [1, heads x width, batch x time]
//     as blocks                 [heads, width, batch x time]
//     after the slice           [heads, width / 2, batch x time]
//     the result                [1, heads x width / 2, batch x time]
#include "ane_train/compiler/image.h"
#include "ane_train/compiler/movement.h"
#include "ane_train/compiler/operand_layout.h"

enum { MIDDLE = 1 };

// A slice of indices keeps its own node, which knows their classes.
ane_compiler_operand ane_compiler_decompose_slice(ane_compiler_graph_builder *e,
                                                  const ane_compiler_node *node) {
    int axis = node->attributes.axis;
    return node->classes ? ane_compiler_add_node(e, *node)
                         : ane_compiler_add_slice(e, node->operands[0], axis,
                                                  node->attributes.start, node->shape.dims[axis]);
}

static int inner_count(const ane_compiler_node *node) {
    int count = 1;
    for (int i = node->attributes.axis + 1; i < node->shape.rank; i++) count *= node->shape.dims[i];
    return count;
}

static int length_of(const ane_compiler_node *node, ane_shape shape) {
    return shape.dims[node->attributes.axis];
}

// Returns how many elements of the device's middle axis one index of the op's axis covers.
static int unit_of(const ane_compiler_node *node) {
    return inner_count(node) / (node->layout.transposed ? 1 : node->layout.size[ANE_COLUMNS]);
}

static int block_count(const ane_compiler_node *node) {
    ane_compiler_padded result = ane_compiler_padded_of(&node->layout);
    return result.valid[0] * result.valid[MIDDLE] / length_of(node, node->shape) / unit_of(node);
}

// Adapts `model`, in which the op's axis has `model_length`, to a tensor of `shape`.
static ane_compiler_layout adapt(const ane_compiler_node *node, ane_compiler_layout model,
                                 int model_length, ane_shape shape) {
    int length = length_of(node, shape), *size = model.size;
    if (length == model_length) return model;
    if (model.transposed) {
        size[ANE_COLUMNS] = size[ANE_COLUMNS] / model_length * length;
        model.padded[ANE_COLUMNS] = ane_compiler_pad_wide(size[ANE_COLUMNS]);
        return model;
    }
    // Whole matrices stay as they are. Otherwise all the rows make up one matrix, if they fit.
    int rows = (int)ane_shape_count(shape) / size[ANE_COLUMNS],
        unit = inner_count(node) / size[ANE_COLUMNS];
    if (unit % size[ANE_ROWS] == 0) {
        size[ANE_GROUPS] = model.padded[ANE_GROUPS] = rows / size[ANE_ROWS];
        return model;
    }
    int groups = rows <= ANE_MIL_MAX_AXIS ? 1 : rows / (length * unit);
    ane_compiler_layout layout = ane_compiler_layout_of(groups, rows / groups, size[ANE_COLUMNS]);
    layout.padded[ANE_COLUMNS] = model.padded[ANE_COLUMNS];
    return layout;
}

// Returns a layout near `has`, for an operand of that shape, in which the op's axis is in the
// middle on the device. It is transposed if the op's axis is among the columns.
static ane_compiler_layout model_layout(const ane_compiler_node *node,
                                        const ane_compiler_layout *has, ane_shape shape) {
    ane_compiler_layout model = ane_compiler_layout_plain(*has);
    int inner = inner_count(node), span = length_of(node, shape) * inner;
    if (inner > 1 && inner % has->size[ANE_COLUMNS] == 0 && has->size[ANE_COLUMNS] > 1)
        return model;
    if (has->size[ANE_COLUMNS] % span || has->padded[ANE_ROWS] % ANE_ALIGNMENT)
        model = ane_compiler_layout_of(1, (int)ane_shape_count(shape) / span, span);
    model.transposed = true;
    return model;
}

static bool has_room(const ane_compiler_node *node, const ane_compiler_layout *layout,
                     ane_shape shape) {
    return ane_compiler_layout_is_compact(layout) &&
           length_of(node, shape) * unit_of(node) <= ANE_MIL_MAX_AXIS;
}

// A layout of width 1 holds sums, such as a batch norm's statistics, which are left to the host.
bool ane_compiler_place_slice(const ane_compiler_graph *graph, ane_compiler_node *node) {
    if (ane_compiler_place_image_channels(graph, node)) return true;
    int leader = node->operand_count - 1;
    if (!ane_compiler_operand_layout(graph, node, leader)) leader = 0;
    const ane_compiler_layout *has = ane_compiler_operand_layout(graph, node, leader);
    if (!has || has->padded[ANE_COLUMNS] == 1) return false;
    ane_shape shape = node->operands[leader].shape;
    ane_compiler_layout model = model_layout(node, has, shape);
    node->layout = adapt(node, model, length_of(node, shape), node->shape);
    for (int i = 0; i < node->operand_count; i++) {
        node->wanted[i] = adapt(node, model, length_of(node, shape), node->operands[i].shape);
        if (!has_room(node, &node->wanted[i], node->operands[i].shape)) return false;
    }
    // With one block and one group, only the channels are cut and joined, which are basic ops.
    bool is_basic =
        block_count(node) == 1 && model.size[ANE_GROUPS] == 1 && node->layout.size[ANE_GROUPS] == 1;
    return (is_basic || ane_compiler_has_all_ops(graph)) &&
           has_room(node, &node->layout, node->shape) && block_count(node) <= ANE_MIL_MAX_AXIS &&
           ane_compiler_operand_converts(graph, node, leader);
}

static ane_compiler_padded as_blocks(ane_compiler_mil_builder *mil, const ane_compiler_node *node,
                                     ane_compiler_padded x) {
    return ane_compiler_mil_regroup(mil, x, block_count(node));
}

static ane_compiler_padded as_result(ane_compiler_mil_builder *mil, const ane_compiler_node *node,
                                     ane_compiler_padded blocks) {
    ane_compiler_padded like = ane_compiler_padded_of(&node->layout);
    blocks = ane_compiler_mil_regroup(mil, blocks, like.dims[0]);
    return ane_compiler_mil_resize(mil, blocks, MIDDLE, like.dims[MIDDLE]);
}

ane_compiler_padded ane_compiler_emit_slice(ane_compiler_mil_builder *mil,
                                            const ane_compiler_node *node,
                                            const ane_compiler_padded *x) {
    if (node->layout.images)
        return ane_compiler_mil_cut(mil, x[0], 0, node->attributes.start, node->shape.dims[1]);
    ane_compiler_padded blocks = as_blocks(mil, node, x[0]),
                        like = ane_compiler_padded_of(&node->layout);
    int start = node->attributes.start * unit_of(node),
        length = length_of(node, node->shape) * unit_of(node);
    if (blocks.dims[0] != like.dims[0] || start + like.dims[MIDDLE] > blocks.dims[MIDDLE])
        return as_result(mil, node, ane_compiler_mil_cut(mil, blocks, MIDDLE, start, length));
    // The elements that follow the slice serve as its padding.
    ane_compiler_padded result =
        ane_compiler_mil_cut(mil, blocks, MIDDLE, start, like.dims[MIDDLE]);
    result.dirty[MIDDLE] |= result.valid[MIDDLE] > length;
    result.valid[MIDDLE] = length;
    return result;
}

ane_compiler_padded ane_compiler_emit_unslice(ane_compiler_mil_builder *mil,
                                              const ane_compiler_node *node,
                                              const ane_compiler_padded *x) {
    ane_compiler_padded blocks = as_blocks(mil, node, x[0]),
                        result = ane_compiler_mil_trim(mil, blocks, MIDDLE);
    int before = node->attributes.start * unit_of(node);
    int after = length_of(node, node->shape) * unit_of(node) - before - blocks.valid[MIDDLE];
    if (before)
        result = ane_compiler_mil_concat(mil, ane_compiler_mil_zeros(mil, blocks, MIDDLE, before),
                                         result, MIDDLE);
    if (after)
        result = ane_compiler_mil_concat(
            mil, result, ane_compiler_mil_zeros(mil, blocks, MIDDLE, after), MIDDLE);
    return as_result(mil, node, result);
}

ane_compiler_padded ane_compiler_emit_concat(ane_compiler_mil_builder *mil,
                                             const ane_compiler_node *node,
                                             const ane_compiler_padded *x) {
    if (node->layout.images) return ane_compiler_mil_concat(mil, x[0], x[1], 0);
    ane_compiler_padded first = ane_compiler_mil_trim(mil, as_blocks(mil, node, x[0]), MIDDLE);
    return as_result(mil, node,
                     ane_compiler_mil_concat(mil, first, as_blocks(mil, node, x[1]), MIDDLE));
}
