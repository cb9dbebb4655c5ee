// Chooses between the device's own convolution and a matmul on patches, and folds constant scales
// and shifts into the first. A pool over the whole image becomes a sum.
#include "ane_train/compiler/image.h"

// Whether a value is baked, and the pass does not train it.
static bool is_constant(const ane_compiler_graph *graph, ane_compiler_operand x) {
    const ane_compiler_node *node = &graph->nodes[x.node];
    return ane_compiler_may_bake(graph, node) &&
           !(graph->backward && node->depends & ANE_DEPENDS_ON_PARAMETERS);
}

// Returns why a convolution must be a matmul on patches, or NULL if it need not.
static const char *why_patches(const ane_compiler_graph *graph, const ane_compiler_node *node) {
    if (graph->rung & (ANE_RUNG_PATCHES | ANE_RUNG_ONE_PRODUCT) || !ane_compiler_has_all_ops(graph))
        return "the rung allows no convolution but 1x1";
    if (!is_constant(graph, node->operands[1]))
        return "the device convolves only with weights that are baked and not trained";
    if (!(ane_compiler_operand_node(graph, node, 0)->depends & ~graph->bakes))
        return "the images are constant too";
    ane_compiler_layout in = ane_compiler_layout_of_images(node->operands[0].shape, node->pitch);
    if (!ane_compiler_layout_fits(&in) || node->shape.dims[1] > ANE_MIL_MAX_AXIS ||
        node->shape.dims[3] > ANE_MIL_MAX_AXIS)
        return "the batch's images, one below the other, are too large: lower the batch size";
    return ane_compiler_window_obstacle(node->op, &node->attributes);
}

ane_compiler_operand ane_compiler_rewrite_conv(ane_compiler_graph_builder *e,
                                               const ane_compiler_node *node) {
    const char *why = why_patches(e->graph, node);
    return why ? ane_compiler_add_conv_on_patches(e, node, why) : ane_compiler_add_node(e, *node);
}

// Whether x is a constant with one number for each channel of images of that shape.
static bool is_channel_constant(const ane_compiler_graph *graph, ane_compiler_operand x,
                                ane_shape images) {
    return is_constant(graph, x) && ane_shape_count(x.shape) == (size_t)images.dims[1] &&
           ane_compiler_dim_from_end(x.shape, 3) == images.dims[1];
}

// A convolution, to which a constant bias [channels, 1, 1] may be added.
typedef struct {
    ane_compiler_node conv;
    bool has_bias;
    ane_compiler_operand bias;
} biased_conv;

static bool match_conv(const ane_compiler_graph *graph, ane_compiler_operand x, biased_conv *out) {
    const ane_compiler_node *node = &graph->nodes[x.node];
    if (x.shape.rank != 4 || !ane_shape_equal(node->shape, x.shape)) return false;
    out->has_bias =
        node->op == ANE_OP_ADD && is_channel_constant(graph, node->operands[1], x.shape);
    if (out->has_bias) {
        out->bias = ane_compiler_operand_as(node->operands[1], ANE_SHAPE(x.shape.dims[1], 1, 1));
        if (!ane_shape_equal(node->operands[0].shape, x.shape)) return false;
        node = ane_compiler_operand_node(graph, node, 0);
    }
    out->conv = *node;
    return node->op == ANE_OP_CONV && ane_shape_equal(node->shape, x.shape);
}

// Multiplies or divides each filter of a weight by its element of `by`, which is [filters, 1, 1,
// 1]. (w r) s is computed as w (r s), so that the host keeps only one scaled copy of the weight.
static ane_compiler_operand scale_filters(ane_compiler_graph_builder *e, ane_op op,
                                          ane_compiler_operand weight, ane_compiler_operand by) {
    ane_compiler_node scaled = e->graph->nodes[weight.node];
    if (scaled.op != ANE_OP_MUL || !ane_shape_equal(scaled.operands[0].shape, weight.shape) ||
        !ane_shape_equal(scaled.operands[1].shape, by.shape))
        return ane_compiler_add_arithmetic(e, op, weight, by);
    by = ane_compiler_add_arithmetic(e, op, scaled.operands[1], by);
    return ane_compiler_add_arithmetic(e, ANE_OP_MUL, scaled.operands[0], by);
}

// (conv(x, w) + b) s is conv(x, w s) + b s, and (conv(x, w) + b) + t is conv(x, w) + (b + t). The
// host computes the new weight and bias in fp32, whenever it bakes them.
bool ane_compiler_fold_into_conv(ane_compiler_graph_builder *e, const ane_compiler_node *node,
                                 ane_compiler_operand *out) {
    ane_op op = (ane_op)node->op;
    bool scales = op == ANE_OP_MUL || op == ANE_OP_DIV;
    biased_conv c;
    if ((!scales && op != ANE_OP_ADD && op != ANE_OP_SUB) ||
        !match_conv(e->graph, node->operands[0], &c) ||
        !is_channel_constant(e->graph, node->operands[1], c.conv.shape))
        return false;
    int channels = c.conv.shape.dims[1];
    ane_compiler_operand by = ane_compiler_operand_as(node->operands[1], ANE_SHAPE(channels, 1, 1));
    if (scales)
        c.conv.operands[1] = scale_filters(
            e, op, c.conv.operands[1], ane_compiler_operand_as(by, ANE_SHAPE(channels, 1, 1, 1)));
    if (c.has_bias)
        c.bias = ane_compiler_add_arithmetic(e, op, c.bias, by);
    else if (!scales)
        c.bias = ane_compiler_add_scale(e, by, op == ANE_OP_SUB ? -1 : 1);
    *out = ane_compiler_add_node(e, c.conv);
    if (c.has_bias || !scales) *out = ane_compiler_add_arithmetic(e, ANE_OP_ADD, *out, c.bias);
    return true;
}

static bool covers_image(const ane_attributes *window, ane_shape images) {
    return window->padding == 0 && window->kernel_height == images.dims[2] &&
           window->kernel_width == images.dims[3];
}

static float share_of_a_pixel(const ane_attributes *window) {
    return 1 / ((float)window->kernel_height * (float)window->kernel_width);
}

ane_compiler_operand ane_compiler_decompose_avg_pool(ane_compiler_graph_builder *e,
                                                     const ane_compiler_node *node) {
    ane_compiler_operand x = node->operands[0];
    if (!covers_image(&node->attributes, x.shape)) return ane_compiler_add_node(e, *node);
    return ane_compiler_add_scale(e, ane_compiler_add_sum_to(e, x, node->shape),
                                  share_of_a_pixel(&node->attributes));
}

ane_compiler_operand ane_compiler_decompose_avg_pool_grad(ane_compiler_graph_builder *e,
                                                          const ane_compiler_node *node) {
    if (!covers_image(&node->attributes, node->shape)) return ane_compiler_add_node(e, *node);
    ane_compiler_operand g =
        ane_compiler_add_scale(e, node->operands[0], share_of_a_pixel(&node->attributes));
    if (ane_shape_equal(g.shape, node->shape)) return g;
    return ane_compiler_add_unary(e, ANE_OP_BROADCAST, g, node->shape, ANE_NO_ATTRIBUTES);
}
