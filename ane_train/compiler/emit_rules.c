// The rules that turn one node into MIL instructions.
#include "ane_train/compiler/emit.h"
#include "ane_train/compiler/image.h"
#include "ane_train/compiler/ops.h"
#include "ane_train/compiler/ports.h"

// Emits a 1x1 conv. The weight's padding is zeros, so the padding of x's channels need not be.
static ane_compiler_padded convolution(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                       ane_compiler_padded weight) {
    ane_compiler_padded result = x;
    result.dims[0] = weight.dims[1];
    result.valid[0] = weight.valid[1];
    result.dirty[0] = false;
    ane_compiler_instruction conv = {
        .op = "conv",
        .operand_count = 2,
        .operands = {x.instruction, weight.instruction},
        .keys = {"x", "weight"},
        .attributes = {ane_mil_ints("dilations", (int[]){1, 1}, 2), ane_mil_int("groups", 1),
                       ane_mil_ints("pad", (int[]){0, 0, 0, 0}, 4),
                       ane_mil_string("pad_type", "valid"),
                       ane_mil_ints("strides", (int[]){1, 1}, 2)}};
    return ane_compiler_mil_append(mil, conv, result);
}

// Emits a matmul. One operand's padding on the inner axis must be zeros, or it would enter the
// sums.
static ane_compiler_padded matmul(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                  bool transpose_a, ane_compiler_padded b, bool transpose_b) {
    int inner_a = transpose_a ? 1 : 2, inner_b = transpose_b ? 2 : 1;
    if (b.dirty[inner_b]) a = ane_compiler_mil_clean(mil, a, inner_a);
    ane_compiler_padded result = a;
    const ane_compiler_padded *sides[] = {&a, &b};
    const int outer[] = {3 - inner_a, 3 - inner_b};
    for (int i = 0; i < 2; i++) {
        result.dims[1 + i] = sides[i]->dims[outer[i]];
        result.valid[1 + i] = sides[i]->valid[outer[i]];
        result.dirty[1 + i] = sides[i]->dirty[outer[i]];
    }
    ane_compiler_instruction instruction = ane_compiler_call2("matmul", a, b);
    instruction.attributes[0] = ane_mil_bool("transpose_x", transpose_a);
    instruction.attributes[1] = ane_mil_bool("transpose_y", transpose_b);
    return ane_compiler_mil_append(mil, instruction, result);
}

ane_compiler_padded ane_compiler_emit_matmul(ane_compiler_mil_builder *mil,
                                             const ane_compiler_node *node,
                                             const ane_compiler_padded *x) {
    ane_compiler_padded a = x[0], b = x[1];
    if (node->baked[0]) return convolution(mil, b, a);
    if (node->baked[1]) return convolution(mil, a, b);
    bool flag_a = node->attributes.transpose_a != node->wanted[0].transposed,
         flag_b = node->attributes.transpose_b != node->wanted[1].transposed;
    return node->layout.transposed ? matmul(mil, b, !flag_b, a, !flag_a)
                                   : matmul(mil, a, flag_a, b, flag_b);
}

static bool is_larger(ane_compiler_padded a, ane_compiler_padded b) {
    return a.dims[0] > b.dims[0] || a.dims[1] > b.dims[1] || a.dims[2] > b.dims[2];
}

// An operand that is broadcast goes second if it can, as in the programs that are reported to run.
ane_compiler_padded ane_compiler_emit_binary(ane_compiler_mil_builder *mil,
                                             const ane_compiler_node *node,
                                             const ane_compiler_padded *x) {
    if (node->op == ANE_OP_MUL && ane_compiler_mil_is_scalar(mil, x[1], 1)) return x[0];
    bool swap = is_larger(x[1], x[0]) && ane_op_is_commutative((ane_op)node->op);
    return ane_compiler_mil_binary(mil, ane_compiler_op_of(node->op)->mil_op, x[swap], x[!swap]);
}

// If a is broadcast, a - b is written as -b + a, so that a goes second.
ane_compiler_padded ane_compiler_emit_sub(ane_compiler_mil_builder *mil,
                                          const ane_compiler_node *node,
                                          const ane_compiler_padded *x) {
    if (!is_larger(x[1], x[0])) return ane_compiler_emit_binary(mil, node, x);
    ane_compiler_padded negated = ane_compiler_mil_mul(mil, x[1], ane_compiler_mil_scalar(mil, -1));
    return ane_compiler_mil_add(mil, negated, x[0]);
}

// Only a second operand is broadcast, so a smaller a is first added to zeros of b's shape.
ane_compiler_padded ane_compiler_emit_div(ane_compiler_mil_builder *mil,
                                          const ane_compiler_node *node,
                                          const ane_compiler_padded *x) {
    (void)node;
    ane_compiler_padded a = x[0], b = ane_compiler_mil_pad_with_ones(mil, x[1]);
    if (is_larger(b, a)) a = ane_compiler_mil_add(mil, ane_compiler_mil_sub(mil, b, b), a);
    ane_compiler_padded quotient =
        ane_compiler_mil_binary(mil, (ane_compiler_mil_op){"real_div", ANE_ZERO_UNKNOWN}, a, b);
    for (int axis = 0; axis < ANE_AXES; axis++) quotient.dirty[axis] = a.dirty[axis];
    return quotient;
}

ane_compiler_padded ane_compiler_emit_activation(ane_compiler_mil_builder *mil,
                                                 const ane_compiler_node *node,
                                                 const ane_compiler_padded *x) {
    return ane_compiler_activation_of(node->attributes.function)->forward(mil, x[0]);
}

ane_compiler_padded ane_compiler_emit_activation_grad(ane_compiler_mil_builder *mil,
                                                      const ane_compiler_node *node,
                                                      const ane_compiler_padded *x) {
    ane_compiler_padded slope =
        ane_compiler_activation_of(node->attributes.function)->slope(mil, x[0]);
    return ane_compiler_mil_mul(mil, x[1], slope);
}

ane_compiler_padded ane_compiler_emit_rsqrt(ane_compiler_mil_builder *mil,
                                            const ane_compiler_node *node,
                                            const ane_compiler_padded *x) {
    return ane_compiler_mil_rsqrt(mil, x[0], node->attributes.scalar);
}

static int column_axis(const ane_compiler_node *node) {
    return ane_compiler_layout_axis(&node->layout, ANE_COLUMNS);
}

ane_compiler_padded ane_compiler_emit_softmax(ane_compiler_mil_builder *mil,
                                              const ane_compiler_node *node,
                                              const ane_compiler_padded *x) {
    return ane_compiler_mil_softmax(mil, x[0], node->attributes.causal);
}

ane_compiler_padded ane_compiler_emit_softmax_grad(ane_compiler_mil_builder *mil,
                                                   const ane_compiler_node *node,
                                                   const ane_compiler_padded *x) {
    return ane_compiler_mil_softmax_gradient(mil, x[0], x[1], column_axis(node));
}

ane_compiler_padded ane_compiler_emit_normalize(ane_compiler_mil_builder *mil,
                                                const ane_compiler_node *node,
                                                const ane_compiler_padded *x) {
    return ane_compiler_mil_normalize(mil, &node->attributes, x[0], column_axis(node));
}

ane_compiler_padded ane_compiler_emit_normalize_grad(ane_compiler_mil_builder *mil,
                                                     const ane_compiler_node *node,
                                                     const ane_compiler_padded *x) {
    return ane_compiler_mil_normalize_gradient(mil, &node->attributes, x[0], x[1],
                                               column_axis(node));
}

ane_compiler_padded ane_compiler_emit_broadcast(ane_compiler_mil_builder *mil,
                                                const ane_compiler_node *node,
                                                const ane_compiler_padded *x) {
    ane_compiler_port_tensor ones = {
        .kind = ANE_PORT_TENSOR_FILL, .node = -1, .scalar = 1, .layout = node->layout};
    return ane_compiler_mil_mul(mil, ane_compiler_mil_input(mil, ones, true), x[0]);
}

ane_compiler_padded ane_compiler_emit_sum(ane_compiler_mil_builder *mil,
                                          const ane_compiler_node *node,
                                          const ane_compiler_padded *x) {
    if (x[0].images) return ane_compiler_mil_reduce_pixels(mil, "reduce_sum", x[0], &node->layout);
    ane_compiler_padded like = ane_compiler_padded_of(&node->layout), sum = x[0];
    for (int axis = ANE_AXES - 1; axis >= 0; axis--)
        if (like.dims[axis] < sum.dims[axis]) sum = ane_compiler_mil_masked_sum(mil, sum, axis);
    return sum;
}

ane_compiler_padded ane_compiler_emit_row_max(ane_compiler_mil_builder *mil,
                                              const ane_compiler_node *node,
                                              const ane_compiler_padded *x) {
    if (x[0].images) return ane_compiler_mil_reduce_pixels(mil, "reduce_max", x[0], &node->layout);
    int axis = column_axis(node);
    if (x[0].valid[axis] == 1) return x[0];  // The result then has the operand's padding.
    return ane_compiler_mil_reduce(mil, "reduce_max",
                                   ane_compiler_mil_exclude_padding(mil, x[0], axis), axis);
}
