#include "ane_train/compiler/ops.h"

#include <math.h>

// The result is rounded to fp16 once.
static ane_compiler_fp16_error rounding_error(const ane_compiler_node *node) {
    (void)node;
    return (ane_compiler_fp16_error){0x1p-11f, 0x1p-24f, 0};
}

// The result comes from a formula of several ops.
static ane_compiler_fp16_error formula_error(const ane_compiler_node *node) {
    (void)node;
    return (ane_compiler_fp16_error){0x1p-8f, 0x1p-24f, 0};
}

// The accumulator has 16 fraction bits, and the errors of its terms add up as a random walk.
static ane_compiler_fp16_error matmul_error(const ane_compiler_node *node) {
    return (ane_compiler_fp16_error){0x1p-11f,
                                     0x1p-16f * sqrtf((float)ane_compiler_matmul_depth(node)), 0};
}

static ane_compiler_fp16_error activation_error(const ane_compiler_node *node) {
    if (ane_compiler_activation_of(node->attributes.function)->exact)
        return (ane_compiler_fp16_error){0};
    return (ane_compiler_fp16_error){0x1p-10f, 0x1p-9f, 0x1p-9f};
}

static ane_compiler_fp16_error activation_grad_error(const ane_compiler_node *node) {
    bool exact = ane_compiler_activation_of(node->attributes.function)->exact;
    return (ane_compiler_fp16_error){exact ? 0 : 0x1p-7f, 0x1p-24f, 0};
}

// Gives the fields of a binary elementwise op that is one MIL op.
#define BINARY(name, zero_rule)                                                        \
    .choose_layout = ane_compiler_place_elementwise, .emit = ane_compiler_emit_binary, \
    .fp16_error = rounding_error, .mil_op = {name, zero_rule}

static const ane_compiler_op OPS[ANE_COMPILER_OPS] = {
    // Sources
    [ANE_OP_INPUT] = {.host_target = ANE_TARGET_LEAF, .depends = ANE_DEPENDS_ON_FEEDS},
    [ANE_OP_PARAMETER] = {.host_target = ANE_TARGET_LEAF, .depends = ANE_DEPENDS_ON_PARAMETERS},
    [ANE_OP_CONSTANT] = {.host_target = ANE_TARGET_LEAF},
    [ANE_OP_ROW_MASK] = {.depends = ANE_DEPENDS_ON_ROWS},
    [ANE_OP_LOSS_SCALE] = {.depends = ANE_DEPENDS_ON_LOSS_SCALE},
    [ANE_OP_DROPOUT_MASK] = {.depends = ANE_DEPENDS_ON_DROPOUT},

    // Elementwise ops
    [ANE_OP_ADD] = {BINARY("add", ANE_ZERO_IF_ALL_ZERO), .in_loss = ANE_IN_LOSS_IF_SCALAR},
    [ANE_OP_MUL] = {BINARY("mul", ANE_ZERO_IF_ANY_ZERO), .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_MAXIMUM] = {BINARY("maximum", ANE_ZERO_IF_ALL_ZERO)},
    [ANE_OP_SUB] = {.choose_layout = ane_compiler_place_elementwise,
                    .emit = ane_compiler_emit_sub,
                    .fp16_error = rounding_error,
                    .mil_op = {"sub", ANE_ZERO_IF_ALL_ZERO},
                    .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_DIV] = {.decompose = ane_compiler_decompose_div, .in_loss = ANE_IN_LOSS_IF_SCALAR},
    [ANE_OP_UNARY] = {.choose_layout = ane_compiler_place_activation,
                      .emit = ane_compiler_emit_activation,
                      .fp16_error = activation_error,
                      .in_loss = ANE_IN_LOSS_IF_SCALAR},
    [ANE_OP_UNARY_GRAD] = {.choose_layout = ane_compiler_place_activation,
                           .emit = ane_compiler_emit_activation_grad,
                           .fp16_error = activation_grad_error},
    [ANE_OP_RSQRT] = {.choose_layout = ane_compiler_place_beside_operand,
                      .emit = ane_compiler_emit_rsqrt,
                      .fp16_error = formula_error,
                      .values = ANE_VALUES_ZERO_TO_ONE},

    // Matmuls and convolutions
    [ANE_OP_MATMUL] = {.choose_layout = ane_compiler_place_matmul,
                       .emit = ane_compiler_emit_matmul,
                       .fp16_error = matmul_error,
                       .rewrite = ane_compiler_rewrite_matmul},
    [ANE_OP_CONV] = {.rewrite = ane_compiler_rewrite_conv},
    [ANE_OP_CONV_GRAD_INPUT] = {.rewrite = ane_compiler_rewrite_conv_grad_input},
    [ANE_OP_CONV_GRAD_WEIGHT] = {.rewrite = ane_compiler_rewrite_conv_grad_weight},
    [ANE_OP_PATCHES] = {.host_target = ANE_TARGET_STAGED},
    [ANE_OP_PATCHES_GRAD] = {.host_target = ANE_TARGET_HELPER},

    // Movements and sums
    [ANE_OP_RESHAPE] = {.rewrite = ane_compiler_rewrite_reshape, .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_PERMUTE] = {.choose_layout = ane_compiler_place_permute,
                        .emit = ane_compiler_emit_permute,
                        .rewrite = ane_compiler_rewrite_permute},
    [ANE_OP_SLICE] = {.choose_layout = ane_compiler_place_slice_or_concat,
                      .emit = ane_compiler_emit_slice},
    [ANE_OP_CONCAT] = {.choose_layout = ane_compiler_place_slice_or_concat,
                       .emit = ane_compiler_emit_concat},
    [ANE_OP_BROADCAST] = {.choose_layout = ane_compiler_place_beside_operand,
                          .emit = ane_compiler_emit_broadcast},
    [ANE_OP_SUM_TO] = {.choose_layout = ane_compiler_place_sum,
                       .emit = ane_compiler_emit_sum,
                       .fp16_error = rounding_error,
                       .in_loss = ANE_IN_LOSS_ALWAYS},

    // Softmax and norms
    [ANE_OP_SOFTMAX] = {.choose_layout = ane_compiler_place_softmax,
                        .emit = ane_compiler_emit_softmax,
                        .fp16_error = formula_error,
                        .values = ANE_VALUES_PROBABILITIES},
    [ANE_OP_SOFTMAX_GRAD] = {.choose_layout = ane_compiler_place_rowwise,
                             .emit = ane_compiler_emit_softmax_grad,
                             .fp16_error = rounding_error},
    [ANE_OP_NORMALIZE] = {.choose_layout = ane_compiler_place_rowwise,
                          .emit = ane_compiler_emit_normalize,
                          .fp16_error = formula_error},
    [ANE_OP_NORMALIZE_GRAD] = {.choose_layout = ane_compiler_place_rowwise,
                               .emit = ane_compiler_emit_normalize_grad,
                               .fp16_error = formula_error},
    [ANE_OP_BATCH_STATS] = {.decompose = ane_compiler_decompose_batch_stats},
    [ANE_OP_BATCH_NORM] = {.decompose = ane_compiler_decompose_batch_norm},
    [ANE_OP_BATCH_NORM_GRAD] = {.decompose = ane_compiler_decompose_batch_norm_grad},

    // Losses
    [ANE_OP_CROSS_ENTROPY] = {.in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_CROSS_ENTROPY_GRAD] = {.decompose = ane_compiler_decompose_cross_entropy_grad},
    [ANE_OP_BINARY_CROSS_ENTROPY] = {.in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_ONE_HOT] = {.host_target = ANE_TARGET_HELPER, .values = ANE_VALUES_PROBABILITIES},
};

const ane_compiler_op *ane_compiler_op_of(int op) {
    return &OPS[op];
}

ane_compiler_values ane_compiler_values_of(const ane_compiler_node *node) {
    if (node->op == ANE_OP_UNARY)
        return ane_compiler_activation_of(node->attributes.function)->values;
    return OPS[node->op].values;
}
