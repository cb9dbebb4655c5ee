// The layout rules for stacked images. A convolution starts such a layout, and the other ops keep
// it if an operand has it.
#include "ane_train/compiler/image.h"
#include "ane_train/compiler/operand_layout.h"

static bool is_elementwise(const ane_compiler_node *node) {
    return node->op < ANE_OPS && ane_op_is_elementwise((ane_op)node->op);
}

// An image's normalisation then runs in the same program as the first convolution.
void ane_compiler_spread_pitches(ane_compiler_graph *graph) {
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (!node->pitch || node->target == ANE_TARGET_UNUSED) continue;
        ane_shape images = node->op == ANE_OP_CONV ? node->operands[0].shape : node->shape;
        for (int i = 0; i < node->operand_count; i++) {
            ane_compiler_node *source = ane_compiler_operand_node(graph, node, i);
            if (is_elementwise(source) && ane_shape_equal(source->shape, images))
                source->pitch = node->pitch;
        }
    }
}

// Returns the layout of an operand that is on the device as stacked images, or NULL.
static const ane_compiler_layout *stacked_operand(const ane_compiler_graph *graph,
                                                  const ane_compiler_node *node, int operand) {
    const ane_compiler_node *source = ane_compiler_operand_node(graph, node, operand);
    return source->target == ANE_TARGET_DEVICE && source->layout.images ? &source->layout : NULL;
}

// Returns the pitch of such an operand, if the node sees it as the same images. Else returns 0.
static int operand_pitch(const ane_compiler_graph *graph, const ane_compiler_node *node,
                         int operand) {
    const ane_compiler_layout *has = stacked_operand(graph, node, operand);
    ane_shape shape = node->operands[operand].shape;
    if (!has || shape.rank != 4) return 0;
    int pitch = has->padded[ANE_ROWS] / has->images;
    ane_compiler_layout seen = ane_compiler_layout_of_images(shape, pitch);
    return ane_compiler_layout_equal(has, &seen) ? pitch : 0;
}

// Lays out a convolution or a pool whose operand has this pitch, if its window suits that.
static bool try_window(ane_compiler_node *node, int pitch) {
    ane_shape images = node->operands[0].shape;
    int stride = ane_compiler_window_row_stride(&node->attributes, images);
    bool single = images.dims[0] == 1;
    if (pitch < ane_compiler_window_least_pitch(&node->attributes, images) ||
        (!single && pitch % stride))
        return false;
    node->wanted[0] = ane_compiler_layout_of_images(images, pitch);
    node->layout =
        ane_compiler_layout_of_images(node->shape, single ? node->shape.dims[2] : pitch / stride);
    return ane_compiler_layout_fits(&node->layout);
}

bool ane_compiler_place_conv(const ane_compiler_graph *graph, ane_compiler_node *node) {
    int filters = node->shape.dims[1], terms = ane_compiler_matmul_depth(node);
    node->wanted[1] =
        (ane_compiler_layout){.size = {1, filters, terms}, .padded = {1, filters, terms}};
    node->baked[1] = true;
    return try_window(node, operand_pitch(graph, node, 0)) || try_window(node, node->pitch);
}

bool ane_compiler_place_pool(const ane_compiler_graph *graph, ane_compiler_node *node) {
    node->host_reason = ane_compiler_window_obstacle(node->op, &node->attributes);
    return !node->host_reason && try_window(node, operand_pitch(graph, node, 0));
}

// Finds the size {images, channels, pixels} of a tensor of shape `small`, when it is broadcast
// against a tensor of `shape` that has the layout `stack`. Returns false if it has no such size.
static bool size_against(const ane_compiler_layout *stack, ane_shape shape, ane_shape small,
                         ane_compiler_layout *out) {
    int pixels = stack->size[ANE_ROWS] / stack->images * stack->size[ANE_COLUMNS];
    ane_compiler_layout planes = {.size = {stack->images, stack->size[ANE_GROUPS], pixels}};
    return ane_compiler_layout_for_broadcast(&planes, shape, small, out);
}

// Chooses the stack that an elementwise node works on. There is none if the device holds a full
// operand in another kind of layout, which would have to go through the host.
static bool choose_stack(const ane_compiler_graph *graph, ane_compiler_node *node) {
    bool found = node->pitch > 0;
    if (found) node->layout = ane_compiler_layout_of_images(node->shape, node->pitch);
    for (int i = 0; i < node->operand_count; i++) {
        if (!ane_compiler_operand_is_full(graph, node, i) ||
            !ane_compiler_operand_is_on_device(graph, node, i))
            continue;
        const ane_compiler_layout *has = stacked_operand(graph, node, i);
        if (!has) return false;
        node->layout = *has;
        found = true;
    }
    return found;
}

// An operand that is broadcast must be the same for every image and pixel.
bool ane_compiler_place_image_elementwise(const ane_compiler_graph *graph,
                                          ane_compiler_node *node) {
    if (!choose_stack(graph, node)) return false;
    for (int i = 0; i < node->operand_count; i++) {
        ane_compiler_layout small;
        node->wanted[i] = node->layout;
        if (ane_compiler_operand_is_full(graph, node, i) ||
            ane_compiler_is_immediate(graph, node, i))
            continue;
        if (!size_against(&node->layout, node->shape, node->operands[i].shape, &small) ||
            small.size[ANE_GROUPS] > 1 || small.size[ANE_COLUMNS] > 1)
            return false;
        int channels = small.size[ANE_ROWS];
        node->wanted[i] = (ane_compiler_layout){
            .size = {1, channels, 1}, .padded = {1, channels, 1}, .channels = true};
    }
    return true;
}

// Places a slice or a concat of the channels.
bool ane_compiler_place_image_channels(const ane_compiler_graph *graph, ane_compiler_node *node) {
    int pitch =
        ANE_MAX(operand_pitch(graph, node, 0), operand_pitch(graph, node, node->operand_count - 1));
    if (!pitch || node->attributes.axis != 1 || node->op == ANE_OP_UNSLICE) return false;
    for (int i = 0; i < node->operand_count; i++)
        node->wanted[i] = ane_compiler_layout_of_images(node->operands[i].shape, pitch);
    node->layout = ane_compiler_layout_of_images(node->shape, pitch);
    return ane_compiler_layout_fits(&node->layout);
}

// Places a sum or a maximum over the pixels of each channel of each image.
bool ane_compiler_place_image_reduction(const ane_compiler_graph *graph, ane_compiler_node *node) {
    const ane_compiler_layout *has = stacked_operand(graph, node, 0);
    ane_compiler_layout left;
    if (!has || !size_against(has, node->operands[0].shape, node->shape, &left) ||
        left.size[ANE_GROUPS] != has->images || left.size[ANE_ROWS] != has->size[ANE_GROUPS] ||
        left.size[ANE_COLUMNS] > 1)
        return false;
    node->wanted[0] = *has;
    node->layout = ane_compiler_layout_of(1, has->images, has->size[ANE_GROUPS]);
    return ane_compiler_layout_fits(&node->layout);
}
