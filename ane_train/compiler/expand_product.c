// Rewrites products and convolutions as matmuls that a device can take.
#include "ane_train/compiler/expand.h"

typedef struct {
    ane_operand operands[2];
    bool transposed[2];
} factors;

// The axes of a product, and ABSENT for one that an operand lacks.
enum { STACK, LEFT, RIGHT, INNER, PRODUCT_AXES, ABSENT = -1 };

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

static factors piece_of(ane_expansion *e, factors f, int axis, int start, int length) {
    for (int i = 0; i < 2; i++) {
        int at = axis_in(&f, i, axis);
        if (at != ABSENT) f.operands[i] = ane_work_slice(e, f.operands[i], at, start, length);
    }
    return f;
}

static ane_node product_node(const factors *f) {
    ane_shape shape = stack_shape(f, length_of(f, LEFT), length_of(f, RIGHT));
    ane_node node = ane_node_of_pair(ANE_OP_MATMUL, f->operands[0], f->operands[1], shape);
    node.attributes.transpose_a = f->transposed[0];
    node.attributes.transpose_b = f->transposed[1];
    return node;
}

// An operand as a full stack, with the inner axis last.
static ane_operand inner_axis_last(ane_expansion *e, const factors *f, int operand) {
    ane_operand x = f->operands[operand];
    int rank = x.shape.rank, outer = length_of(f, operand ? RIGHT : LEFT);
    if (axis_in(f, operand, INNER) != rank - 1) {
        ane_attributes swap = {0};
        swap.order[rank - 2] = rank - 1;
        swap.order[rank - 1] = rank - 2;
        ane_shape shape = x.shape;
        shape.dims[rank - 2] = outer;
        shape.dims[rank - 1] = length_of(f, INNER);
        x = ane_work_unary(e, ANE_OP_PERMUTE, x, shape, swap);
    }
    ane_shape full = stack_shape(f, outer, length_of(f, INNER));
    return full.rank == rank ? x : ane_work_unary(e, ANE_OP_BROADCAST, x, full, ANE_NO_ATTRIBUTES);
}

// With one input and no slices, a product is a corner of that of both operands with themselves.
static ane_operand corner_of_square(ane_expansion *e, const factors *f) {
    ane_operand a = inner_axis_last(e, f, 0), b = inner_axis_last(e, f, 1);
    int rows = a.shape.rank - 2, left = length_of(f, LEFT);
    ane_operand both = ane_work_concat(e, a, b, rows);
    ane_node square = product_node(&(factors){{both, both}, {false, true}});
    square.partly_used = true;
    ane_operand top = ane_work_slice(e, ane_work_add(e, square), rows, 0, left);
    return ane_work_slice(e, top, rows + 1, left, length_of(f, RIGHT));
}

static ane_operand product(ane_expansion *e, factors f) {
    const ane_rung bare = ANE_RUNG_PACKED | ANE_RUNG_PRODUCTS_ONLY;
    bool squared =
        !e->status && (e->work->rung & bare) == bare && ane_product_weight(e->work, f.operands) < 0;
    for (int axis = 0; axis < PRODUCT_AXES; axis++) {
        int length = length_of(&f, axis);
        if (length <= (squared ? ANE_LONGEST_AXIS / 2 : ANE_LONGEST_AXIS)) continue;
        int half = (int)ane_round_up((size_t)length / 2, ANE_ALIGNMENT);
        ane_operand first = product(e, piece_of(e, f, axis, 0, half));
        ane_operand second = product(e, piece_of(e, f, axis, half, length - half));
        if (axis == INNER) return ane_work_arithmetic(e, ANE_OP_ADD, first, second);
        return ane_work_concat(e, first, second, axis == STACK ? 0 : first.shape.rank - 3 + axis);
    }
    return squared ? corner_of_square(e, &f) : ane_work_add(e, product_node(&f));
}

static ane_operand as_stack(ane_operand x) {
    int rows = ane_dim_from_end(x.shape, 2), columns = ane_dim_from_end(x.shape, 1);
    int groups = (int)ane_shape_count(x.shape) / rows / columns;
    return ane_operand_as(
        x, groups == 1 ? ANE_SHAPE(rows, columns) : ANE_SHAPE(groups, rows, columns));
}

// Convolutions: for each image, the weights [out, cells] times its patches [cells, positions].

static ane_operand as_planes(ane_operand image) {
    const int *dims = image.shape.dims;
    return ane_operand_as(image, ANE_SHAPE(dims[0], dims[1], dims[2] * dims[3]));
}

static ane_shape filter_shape(ane_shape weight) {
    return ANE_SHAPE(weight.dims[0], weight.dims[1] * weight.dims[2] * weight.dims[3]);
}

static ane_attributes window_of(const ane_node *node, ane_shape weight) {
    return (ane_attributes){.kernel_height = weight.dims[2],
                            .kernel_width = weight.dims[3],
                            .stride = node->attributes.stride,
                            .padding = node->attributes.padding};
}

static ane_operand patches(ane_expansion *e, const ane_node *node, ane_shape weight,
                           ane_shape out) {
    ane_shape shape =
        ANE_SHAPE(out.dims[0], filter_shape(weight).dims[1], out.dims[2] * out.dims[3]);
    if (!e->status && ane_shape_count(shape) > INT32_MAX)
        e->status = ane_fail(ANE_E_ARGUMENT, "conv: patches of %s are too many: lower the batch",
                             ane_shape_print(shape).text);
    ane_operand image = node->operands[0];
    if (e->work->nodes[image.node].op == ANE_OP_CONSTANT)
        image.node = ane_work_computed(e, image.node);
    return ane_work_unary(e, ANE_OP_PATCHES, image, shape, window_of(node, weight));
}

static ane_operand convolution(ane_expansion *e, const ane_node *node) {
    ane_operand weight = node->operands[1];
    ane_operand cells = patches(e, node, weight.shape, node->shape);
    return product(
        e, (factors){.operands = {ane_operand_as(weight, filter_shape(weight.shape)), cells}});
}

static ane_operand convolution_input_gradient(ane_expansion *e, const ane_node *node) {
    ane_operand weight = node->operands[1], g = as_planes(node->operands[0]);
    ane_operand filters = ane_operand_as(weight, filter_shape(weight.shape));
    ane_operand cells = product(e, (factors){{filters, g}, {true, false}});
    return ane_work_unary(e, ANE_OP_PATCHES_GRAD, cells, node->shape,
                          window_of(node, weight.shape));
}

// Each image has its own product, which keeps the sums short of the accumulator's limit.
static ane_operand convolution_weight_gradient(ane_expansion *e, const ane_node *node) {
    ane_operand g = node->operands[1], cells = patches(e, node, node->shape, g.shape);
    ane_operand each = product(e, (factors){{as_planes(g), cells}, {false, true}});
    return ane_work_sum_to(e, each, filter_shape(node->shape));
}

ane_operand ane_expand_product(ane_expansion *e, const ane_node *node) {
    const ane_operand *operands = node->operands;
    const ane_attributes *how = &node->attributes;
    switch (node->op) {
        case ANE_OP_CONV: return convolution(e, node);
        case ANE_OP_CONV_GRAD_INPUT: return convolution_input_gradient(e, node);
        case ANE_OP_CONV_GRAD_WEIGHT: return convolution_weight_gradient(e, node);
        default:
            return product(e, (factors){{as_stack(operands[0]), as_stack(operands[1])},
                                        {how->transpose_a, how->transpose_b}});
    }
}
