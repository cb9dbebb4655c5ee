// Rewrites matmuls and convolutions as matmuls that a device can compile.
#include "ane_train/compiler/rewrite.h"

typedef struct {
    ane_compiler_operand operands[2];
    bool transposed[2];
} factors;

// A matmul is [STACK, LEFT, INNER] x [STACK, INNER, RIGHT]. ABSENT is an axis that an operand
// lacks.
enum { STACK, LEFT, RIGHT, INNER, MATMUL_AXES, ABSENT = -1 };

enum { MANY_CLASSES = 1024 };

static int axis_in(const factors *f, int operand, int axis) {
    int rank = f->operands[operand].shape.rank;
    if (axis == STACK) return rank == 3 ? 0 : ABSENT;
    if (axis == (operand == 0 ? RIGHT : LEFT)) return ABSENT;
    bool is_last = (axis == INNER) == (operand == 0);
    return is_last != f->transposed[operand] ? rank - 1 : rank - 2;
}

static int length_of(const factors *f, int axis) {
    for (int i = 0; i < 2; i++)
        if (axis_in(f, i, axis) != ABSENT) return f->operands[i].shape.dims[axis_in(f, i, axis)];
    return 1;
}

static ane_shape stack_shape(const factors *f, int rows, int columns) {
    bool stacked = f->operands[0].shape.rank == 3 || f->operands[1].shape.rank == 3;
    return stacked ? ANE_SHAPE(length_of(f, STACK), rows, columns) : ANE_SHAPE(rows, columns);
}

static factors piece_of(ane_compiler_graph_builder *e, factors f, int axis, int start, int length) {
    for (int i = 0; i < 2; i++) {
        int at = axis_in(&f, i, axis);
        if (at != ABSENT)
            f.operands[i] = ane_compiler_add_slice(e, f.operands[i], at, start, length);
    }
    return f;
}

static ane_compiler_node matmul_node(const factors *f) {
    ane_shape shape = stack_shape(f, length_of(f, LEFT), length_of(f, RIGHT));
    ane_compiler_node node =
        ane_compiler_node_of_pair(ANE_OP_MATMUL, f->operands[0], f->operands[1], shape);
    node.attributes.transpose_a = f->transposed[0];
    node.attributes.transpose_b = f->transposed[1];
    return node;
}

// Returns an operand with the inner axis last, repeated for each matrix of the stack.
static ane_compiler_operand inner_axis_last(ane_compiler_graph_builder *e, const factors *f,
                                            int operand) {
    ane_compiler_operand x = f->operands[operand];
    int rank = x.shape.rank, outer = length_of(f, operand ? RIGHT : LEFT);
    if (axis_in(f, operand, INNER) != rank - 1) {
        ane_attributes swap = {0};
        swap.order[rank - 2] = rank - 1;
        swap.order[rank - 1] = rank - 2;
        ane_shape shape = x.shape;
        shape.dims[rank - 2] = outer;
        shape.dims[rank - 1] = length_of(f, INNER);
        x = ane_compiler_add_unary(e, ANE_OP_PERMUTE, x, shape, swap);
    }
    ane_shape full = stack_shape(f, outer, length_of(f, INNER));
    return full.rank == rank
               ? x
               : ane_compiler_add_unary(e, ANE_OP_BROADCAST, x, full, ANE_NO_ATTRIBUTES);
}

// Computes A Bᵀ on a device that takes one input and cannot slice it. The host stacks S = [A; B],
// the device computes S Sᵀ, and the host keeps the top right block. A is [m, k], B is [n, k], and S
// Sᵀ is [m + n, m + n].
static ane_compiler_operand matmul_from_one_input(ane_compiler_graph_builder *e, const factors *f) {
    ane_compiler_operand a = inner_axis_last(e, f, 0), b = inner_axis_last(e, f, 1);
    int rows = a.shape.rank - 2, left = length_of(f, LEFT);
    ane_compiler_operand both = ane_compiler_add_concat(e, a, b, rows);
    ane_compiler_node square = matmul_node(&(factors){{both, both}, {false, true}});
    square.partly_used = true;
    ane_compiler_operand top =
        ane_compiler_add_slice(e, ane_compiler_add_node(e, square), rows, 0, left);
    return ane_compiler_add_slice(e, top, rows + 1, left, length_of(f, RIGHT));
}

// Whether an operand is the gradient of attention's scores, or that of the logits of many classes
// on its way back through the last layer. Both are proportional to probabilities, and so mostly
// tiny.
static bool has_tiny_elements(const ane_compiler_graph *graph, const factors *f, int operand) {
    const ane_compiler_node *x = &graph->nodes[f->operands[operand].node];
    if (!(x->depends & ANE_DEPENDS_ON_LOSS_SCALE)) return false;
    while (x->op == ANE_OP_SLICE || x->op == ANE_OP_MUL || x->op == ANE_OP_SUB)
        x = ane_compiler_operand_node(graph, x, 0);
    if (x->op == ANE_OP_SOFTMAX_GRAD && x->shape.rank > 2) return true;
    return (x->op == ANE_OP_CROSS_ENTROPY_GRAD || x->op == ANE_OP_SOFTMAX) &&
           length_of(f, INNER) >= MANY_CLASSES &&
           ane_compiler_node_is_weight(&graph->nodes[f->operands[!operand].node]);
}

// The device drops products below 2^-16, although thousands of them can add up to much of a
// gradient. So for a tiny A this computes A B as ((16 A) B) / 16. A larger factor would make these
// sums the first to overflow, and so lower the loss scale of the whole pass.
static ane_compiler_operand short_matmul(ane_compiler_graph_builder *e, factors f) {
    float factor = 1;
    for (int i = 0; !e->status && factor == 1 && i < 2; i++) {
        if (has_tiny_elements(e->graph, &f, i)) factor = 16;
        f.operands[i] = ane_compiler_add_scale(e, f.operands[i], factor);
    }
    return ane_compiler_add_scale(e, ane_compiler_add_node(e, matmul_node(&f)), 1 / factor);
}

// Appends a matmul, and first halves any axis that is too long to compile. The halves' results are
// added if it is the inner axis, and concatenated otherwise.
static ane_compiler_operand matmul(ane_compiler_graph_builder *e, factors f) {
    const ane_rung both_flags = ANE_RUNG_PACKED | ANE_RUNG_PRODUCTS_ONLY;
    bool one_input = !e->status && (e->graph->rung & both_flags) == both_flags &&
                     ane_compiler_matmul_weight(e->graph, f.operands) < 0;
    for (int axis = 0; axis < MATMUL_AXES; axis++) {
        int length = length_of(&f, axis);
        if (length <= (one_input ? ANE_MIL_MAX_AXIS / 2 : ANE_MIL_MAX_AXIS)) continue;
        int half = (int)ane_round_up((size_t)length / 2, ANE_ALIGNMENT);
        ane_compiler_operand first = matmul(e, piece_of(e, f, axis, 0, half));
        ane_compiler_operand second = matmul(e, piece_of(e, f, axis, half, length - half));
        if (axis == INNER) return ane_compiler_add_arithmetic(e, ANE_OP_ADD, first, second);
        return ane_compiler_add_concat(e, first, second,
                                       axis == STACK ? 0 : first.shape.rank - 3 + axis);
    }
    return one_input ? matmul_from_one_input(e, &f) : short_matmul(e, f);
}

static ane_compiler_operand as_stack(ane_compiler_operand x) {
    int rows = ane_compiler_dim_from_end(x.shape, 2),
        columns = ane_compiler_dim_from_end(x.shape, 1);
    int groups = (int)ane_shape_count(x.shape) / rows / columns;
    return ane_compiler_operand_as(
        x, groups == 1 ? ANE_SHAPE(rows, columns) : ANE_SHAPE(groups, rows, columns));
}

// A convolution is one matmul for each image: the weights [out, channels x kernel size] times the
// image's patches [channels x kernel size, positions].

static ane_compiler_operand as_planes(ane_compiler_operand image) {
    const int *dims = image.shape.dims;
    return ane_compiler_operand_as(image, ANE_SHAPE(dims[0], dims[1], dims[2] * dims[3]));
}

static ane_shape filter_shape(ane_shape weight) {
    return ANE_SHAPE(weight.dims[0], weight.dims[1] * weight.dims[2] * weight.dims[3]);
}

static ane_attributes window_of(const ane_compiler_node *node, ane_shape weight) {
    return (ane_attributes){.kernel_height = weight.dims[2],
                            .kernel_width = weight.dims[3],
                            .stride = node->attributes.stride,
                            .padding = node->attributes.padding};
}

// Whether each patch is one pixel, so that the image is its own patches.
static bool is_pointwise(const ane_compiler_node *node, ane_shape weight) {
    return weight.dims[2] == 1 && weight.dims[3] == 1 && node->attributes.stride == 1 &&
           node->attributes.padding == 0;
}

static ane_compiler_operand patches(ane_compiler_graph_builder *e, const ane_compiler_node *node,
                                    ane_shape weight, ane_shape out) {
    if (is_pointwise(node, weight)) return as_planes(node->operands[0]);
    ane_shape shape =
        ANE_SHAPE(out.dims[0], filter_shape(weight).dims[1], out.dims[2] * out.dims[3]);
    if (!e->status && ane_shape_count(shape) > INT32_MAX)
        e->status =
            ane_fail(ANE_E_ARGUMENT,
                     "conv: the patches, of shape %s, have too many elements: lower the batch size",
                     ane_shape_print(shape).text);
    ane_compiler_operand image = node->operands[0];
    if (e->graph->nodes[image.node].op == ANE_OP_CONSTANT)
        image.node = ane_compiler_materialize(e, image.node);
    return ane_compiler_add_unary(e, ANE_OP_PATCHES, image, shape, window_of(node, weight));
}

ane_compiler_operand ane_compiler_add_conv_on_patches(ane_compiler_graph_builder *e,
                                                      const ane_compiler_node *node,
                                                      const char *why) {
    ane_compiler_operand weight = node->operands[1];
    ane_compiler_operand unfolded = patches(e, node, weight.shape, node->shape);
    if (!e->status && !is_pointwise(node, weight.shape))
        e->graph->nodes[unfolded.node].host_reason = why;
    return matmul(
        e, (factors){.operands = {ane_compiler_operand_as(weight, filter_shape(weight.shape)),
                                  unfolded}});
}

ane_compiler_operand ane_compiler_rewrite_conv_grad_input(ane_compiler_graph_builder *e,
                                                          const ane_compiler_node *node) {
    ane_compiler_operand weight = node->operands[1], g = as_planes(node->operands[0]);
    ane_compiler_operand filters = ane_compiler_operand_as(weight, filter_shape(weight.shape));
    ane_compiler_operand unfolded = matmul(e, (factors){{filters, g}, {true, false}});
    if (is_pointwise(node, weight.shape)) return unfolded;
    return ane_compiler_add_unary(e, ANE_OP_PATCHES_GRAD, unfolded, node->shape,
                                  window_of(node, weight.shape));
}

// Each image gets its own matmul, which keeps the sums under the accumulator's limit.
ane_compiler_operand ane_compiler_rewrite_conv_grad_weight(ane_compiler_graph_builder *e,
                                                           const ane_compiler_node *node) {
    ane_compiler_operand g = node->operands[1], unfolded = patches(e, node, node->shape, g.shape);
    ane_compiler_operand each = matmul(e, (factors){{as_planes(g), unfolded}, {false, true}});
    return ane_compiler_add_sum_to(e, each, filter_shape(node->shape));
}

ane_compiler_operand ane_compiler_rewrite_matmul(ane_compiler_graph_builder *e,
                                                 const ane_compiler_node *node) {
    return matmul(e, (factors){{as_stack(node->operands[0]), as_stack(node->operands[1])},
                               {node->attributes.transpose_a, node->attributes.transpose_b}});
}
