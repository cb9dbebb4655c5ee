#include "ane_train/compiler/ops.h"

#include <math.h>

#include "ane_train/compiler/image.h"
#include "ane_train/compiler/movement.h"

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

// The device multiplies by an approximate reciprocal.
static ane_compiler_fp16_error div_error(const ane_compiler_node *node) {
    (void)node;
    return (ane_compiler_fp16_error){0x1p-7f, 0x1p-24f, 0};
}

static ane_compiler_fp16_error activation_error(const ane_compiler_node *node) {
    return ane_compiler_activation_of(node->attributes.function)->error;
}

static ane_compiler_fp16_error activation_grad_error(const ane_compiler_node *node) {
    bool exact = activation_error(node).absolute == 0;
    return (ane_compiler_fp16_error){exact ? 0 : 0x1p-7f, 0x1p-24f, 0};
}

// Gives the fields of a binary elementwise op that is one MIL op.
#define BINARY(place, emit_rule, name, zero_rule)                                \
    .choose_layout = (place), .emit = (emit_rule), .fp16_error = rounding_error, \
    .mil_op = {name, zero_rule}, .decompose = ane_compiler_decompose_binary

static const char SELDOM_CHANGES[] = "it is written once, and again only when it changes",
                  RANDOM[] = "the device draws no random numbers",
                  INDICES[] = "fp16 cannot hold indices above 2048",
                  GATHERS[] = "gather is reported to fail, and the device has no scatter",
                  POOLS[] =
                      "a pool runs on the device only after a convolution with constant weights",
                  REPORTED_LOSS[] = "the reported loss is computed in fp32";

static const ane_compiler_op OPS[ANE_COMPILER_OPS] = {
    // Sources
    [ANE_OP_INPUT] = {.host_target = ANE_TARGET_LEAF, .depends = ANE_DEPENDS_ON_FEEDS},
    [ANE_OP_PARAMETER] = {.host_target = ANE_TARGET_LEAF, .depends = ANE_DEPENDS_ON_PARAMETERS},
    [ANE_OP_CONSTANT] = {.host_target = ANE_TARGET_LEAF},
    [ANE_OP_CONSTANT_TENSOR] = {.host_reason = SELDOM_CHANGES},
    [ANE_OP_ROW_MASK] = {.host_reason = SELDOM_CHANGES, .depends = ANE_DEPENDS_ON_ROWS},
    [ANE_OP_LOSS_SCALE] = {.host_reason = SELDOM_CHANGES, .depends = ANE_DEPENDS_ON_LOSS_SCALE},
    [ANE_OP_DROPOUT_MASK] = {.host_reason = RANDOM, .depends = ANE_DEPENDS_ON_DROPOUT},
    [ANE_OP_UNIFORM_NOISE] = {.host_reason = RANDOM,
                              .depends = ANE_DEPENDS_ON_DROPOUT,
                              .values = ANE_VALUES_ZERO_TO_ONE},
    [ANE_OP_NORMAL_NOISE] = {.host_reason = RANDOM, .depends = ANE_DEPENDS_ON_DROPOUT},

    // Elementwise ops
    [ANE_OP_ADD] = {BINARY(ane_compiler_place_elementwise, ane_compiler_emit_binary, "add",
                           ANE_ZERO_IF_ALL_ZERO),
                    .in_loss = ANE_IN_LOSS_SOMETIMES},
    [ANE_OP_MUL] = {BINARY(ane_compiler_place_elementwise, ane_compiler_emit_binary, "mul",
                           ANE_ZERO_IF_ANY_ZERO),
                    .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_SUB] = {BINARY(ane_compiler_place_elementwise, ane_compiler_emit_sub, "sub",
                           ANE_ZERO_IF_ALL_ZERO),
                    .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_MAXIMUM] = {BINARY(ane_compiler_place_further_op, ane_compiler_emit_binary, "maximum",
                               ANE_ZERO_IF_ALL_ZERO),
                        .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_DIV] = {.choose_layout = ane_compiler_place_div,
                    .emit = ane_compiler_emit_div,
                    .fp16_error = div_error,
                    .decompose = ane_compiler_decompose_div,
                    .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_EQUAL] = {.host_reason = INDICES},
    [ANE_OP_UNARY] = {.choose_layout = ane_compiler_place_activation,
                      .emit = ane_compiler_emit_activation,
                      .fp16_error = activation_error,
                      .decompose = ane_compiler_decompose_unary,
                      .in_loss = ANE_IN_LOSS_SOMETIMES},
    [ANE_OP_UNARY_GRAD] = {.choose_layout = ane_compiler_place_activation,
                           .emit = ane_compiler_emit_activation_grad,
                           .fp16_error = activation_grad_error,
                           .decompose = ane_compiler_decompose_unary_grad},
    [ANE_OP_RSQRT] = {.choose_layout = ane_compiler_place_beside_operand,
                      .emit = ane_compiler_emit_rsqrt,
                      .fp16_error = formula_error,
                      .values = ANE_VALUES_ZERO_TO_ONE},

    // Matmuls and convolutions
    [ANE_OP_MATMUL] = {.choose_layout = ane_compiler_place_matmul,
                       .emit = ane_compiler_emit_matmul,
                       .fp16_error = matmul_error,
                       .rewrite = ane_compiler_rewrite_matmul},
    [ANE_OP_CONV] = {.choose_layout = ane_compiler_place_conv,
                     .emit = ane_compiler_emit_conv,
                     .fp16_error = matmul_error,
                     .rewrite = ane_compiler_rewrite_conv},
    [ANE_OP_CONV_GRAD_INPUT] = {.rewrite = ane_compiler_rewrite_conv_grad_input},
    [ANE_OP_CONV_GRAD_WEIGHT] = {.rewrite = ane_compiler_rewrite_conv_grad_weight},
    [ANE_OP_PATCHES] = {.host_reason = GATHERS, .host_target = ANE_TARGET_STAGED},
    [ANE_OP_PATCHES_GRAD] = {.host_reason = GATHERS, .host_target = ANE_TARGET_HELPER},
    [ANE_OP_MAX_POOL] = {.choose_layout = ane_compiler_place_pool,
                         .emit = ane_compiler_emit_pool,
                         .host_reason = POOLS},
    [ANE_OP_AVG_POOL] = {.choose_layout = ane_compiler_place_pool,
                         .emit = ane_compiler_emit_pool,
                         .fp16_error = rounding_error,
                         .decompose = ane_compiler_decompose_avg_pool,
                         .host_reason = POOLS},
    [ANE_OP_MAX_POOL_GRAD] = {.host_reason = GATHERS},
    [ANE_OP_AVG_POOL_GRAD] = {.decompose = ane_compiler_decompose_avg_pool_grad,
                              .host_reason = GATHERS},

    // Movements and reductions
    [ANE_OP_RESHAPE] = {.rewrite = ane_compiler_rewrite_reshape, .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_PERMUTE] = {.choose_layout = ane_compiler_place_permute,
                        .emit = ane_compiler_emit_permute,
                        .rewrite = ane_compiler_rewrite_permute},
    [ANE_OP_SLICE] = {.choose_layout = ane_compiler_place_slice,
                      .emit = ane_compiler_emit_slice,
                      .decompose = ane_compiler_decompose_slice},
    [ANE_OP_UNSLICE] = {.choose_layout = ane_compiler_place_slice,
                        .emit = ane_compiler_emit_unslice},
    [ANE_OP_CONCAT] = {.choose_layout = ane_compiler_place_slice, .emit = ane_compiler_emit_concat},
    [ANE_OP_BROADCAST] = {.choose_layout = ane_compiler_place_beside_operand,
                          .emit = ane_compiler_emit_broadcast},
    [ANE_OP_SUM_TO] = {.choose_layout = ane_compiler_place_sum,
                       .emit = ane_compiler_emit_sum,
                       .fp16_error = rounding_error,
                       .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_ROW_MAX] = {.choose_layout = ane_compiler_place_row_max,
                        .emit = ane_compiler_emit_row_max,
                        .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_ARGMAX] = {.host_reason = INDICES},
    [ANE_OP_LOOKUP] = {.host_reason = GATHERS},
    [ANE_OP_LOOKUP_GRAD] = {.host_reason = GATHERS},

    // Softmax and norms
    [ANE_OP_SOFTMAX] = {.choose_layout = ane_compiler_place_softmax,
                        .emit = ane_compiler_emit_softmax,
                        .fp16_error = formula_error,
                        .in_loss = ANE_IN_LOSS_ALWAYS,
                        .values = ANE_VALUES_PROBABILITIES},
    [ANE_OP_SOFTMAX_GRAD] = {.choose_layout = ane_compiler_place_rowwise,
                             .emit = ane_compiler_emit_softmax_grad,
                             .decompose = ane_compiler_decompose_softmax_grad,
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
    [ANE_OP_CROSS_ENTROPY] = {.host_reason = REPORTED_LOSS, .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_CROSS_ENTROPY_GRAD] =
        {.decompose = ane_compiler_decompose_cross_entropy_grad,
         .host_reason =
             "the device's softmax takes at most 16,384 classes, on rungs that allow it"},
    [ANE_OP_BINARY_CROSS_ENTROPY] = {.host_reason = REPORTED_LOSS, .in_loss = ANE_IN_LOSS_ALWAYS},
    [ANE_OP_ONE_HOT] = {.host_reason = INDICES,
                        .host_target = ANE_TARGET_HELPER,
                        .values = ANE_VALUES_PROBABILITIES},
};

const ane_compiler_op *ane_compiler_op_of(int op) {
    return &OPS[op];
}

const char *ane_compiler_host_reason(const ane_compiler_node *node) {
    if (node->host_reason) return node->host_reason;
    if (node->exact) return REPORTED_LOSS;
    if (node->op == ANE_OP_UNARY || node->op == ANE_OP_UNARY_GRAD)
        return ane_compiler_activation_of(node->attributes.function)->host_reason;
    return OPS[node->op].host_reason;
}

ane_compiler_values ane_compiler_values_of(const ane_compiler_node *node) {
    if (node->positive) return ANE_VALUES_POSITIVE;
    if (node->op == ANE_OP_UNARY)
        return ane_compiler_activation_of(node->attributes.function)->values;
    return OPS[node->op].values;
}
