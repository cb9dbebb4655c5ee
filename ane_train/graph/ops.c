// The table of ops and the table of unary functions. Code that treats several ops alike asks these
// tables which they are. The order of the enums means nothing.
#include "ane_train/graph/ops.h"

typedef struct {
    const char *name;
    ane_op_class op_class;
    ane_gradient_rule *gradient;  // NULL if the op passes no gradient to its operands.
    bool commutative;
} op_row;

static const op_row OPS[ANE_OPS] = {
    [ANE_OP_INPUT] = {"input", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_PARAMETER] = {"parameter", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_CONSTANT] = {"constant", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_CONSTANT_TENSOR] = {"constant_tensor", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_ROW_MASK] = {"row_mask", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_LOSS_SCALE] = {"loss_scale", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_DROPOUT_MASK] = {"dropout_mask", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_UNIFORM_NOISE] = {"uniform_noise", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_NORMAL_NOISE] = {"normal_noise", ANE_CLASS_SOURCE, .gradient = NULL},
    [ANE_OP_MODE_SELECT] = {"mode_select", ANE_CLASS_ALIAS, .gradient = NULL},
    [ANE_OP_STOP_GRADIENT] = {"stop_gradient", ANE_CLASS_ALIAS, .gradient = NULL},
    [ANE_OP_IDENTITY] = {"identity", ANE_CLASS_ALIAS, .gradient = ane_identity_gradient},
    [ANE_OP_ADD] = {"add", ANE_CLASS_BINARY, .gradient = ane_add_gradient, .commutative = true},
    [ANE_OP_SUB] = {"sub", ANE_CLASS_BINARY, .gradient = ane_sub_gradient},
    [ANE_OP_MUL] = {"mul", ANE_CLASS_BINARY, .gradient = ane_mul_gradient, .commutative = true},
    [ANE_OP_DIV] = {"div", ANE_CLASS_BINARY, .gradient = ane_div_gradient},
    [ANE_OP_MAXIMUM] = {"maximum", ANE_CLASS_BINARY, .gradient = ane_maximum_gradient,
                        .commutative = true},
    [ANE_OP_EQUAL] = {"equal", ANE_CLASS_BINARY, .gradient = NULL, .commutative = true},
    [ANE_OP_UNARY] = {"unary", ANE_CLASS_ELEMENTWISE, .gradient = ane_unary_gradient},
    [ANE_OP_UNARY_GRAD] = {"unary_grad", ANE_CLASS_ELEMENTWISE, .gradient = NULL},
    [ANE_OP_MATMUL] = {"matmul", ANE_CLASS_MATMUL, .gradient = ane_matmul_gradient},
    [ANE_OP_RESHAPE] = {"reshape", ANE_CLASS_MOVEMENT, .gradient = ane_reshape_gradient},
    [ANE_OP_PERMUTE] = {"permute", ANE_CLASS_MOVEMENT, .gradient = ane_permute_gradient},
    [ANE_OP_SLICE] = {"slice", ANE_CLASS_MOVEMENT, .gradient = ane_slice_gradient},
    [ANE_OP_UNSLICE] = {"unslice", ANE_CLASS_MOVEMENT, .gradient = ane_unslice_gradient},
    [ANE_OP_CONCAT] = {"concat", ANE_CLASS_MOVEMENT, .gradient = ane_concat_gradient},
    [ANE_OP_BROADCAST] = {"broadcast", ANE_CLASS_MOVEMENT, .gradient = ane_broadcast_gradient},
    [ANE_OP_SUM_TO] = {"sum_to", ANE_CLASS_REDUCTION, .gradient = ane_sum_to_gradient},
    [ANE_OP_ROW_MAX] = {"row_max", ANE_CLASS_ROWWISE, .gradient = ane_row_max_gradient},
    [ANE_OP_ARGMAX] = {"argmax", ANE_CLASS_ROWWISE, .gradient = NULL},
    [ANE_OP_SOFTMAX] = {"softmax", ANE_CLASS_ROWWISE, .gradient = ane_softmax_gradient},
    [ANE_OP_SOFTMAX_GRAD] = {"softmax_grad", ANE_CLASS_ROWWISE, .gradient = NULL},
    [ANE_OP_NORMALIZE] = {"normalize", ANE_CLASS_ROWWISE, .gradient = ane_normalize_gradient},
    [ANE_OP_NORMALIZE_GRAD] = {"normalize_grad", ANE_CLASS_ROWWISE, .gradient = NULL},
    [ANE_OP_BATCH_STATS] = {"batch_stats", ANE_CLASS_BATCH_NORM, .gradient = NULL},
    [ANE_OP_BATCH_NORM] = {"batch_norm", ANE_CLASS_BATCH_NORM, .gradient = ane_batch_norm_gradient},
    [ANE_OP_BATCH_NORM_GRAD] = {"batch_norm_grad", ANE_CLASS_BATCH_NORM, .gradient = NULL},
    [ANE_OP_CONV] = {"conv", ANE_CLASS_CONV, .gradient = ane_conv_gradient},
    [ANE_OP_CONV_GRAD_INPUT] = {"conv_grad_input", ANE_CLASS_CONV,
                                .gradient = ane_transposed_conv_gradient},
    [ANE_OP_CONV_GRAD_WEIGHT] = {"conv_grad_weight", ANE_CLASS_CONV, .gradient = NULL},
    [ANE_OP_MAX_POOL] = {"max_pool", ANE_CLASS_POOL, .gradient = ane_max_pool_gradient},
    [ANE_OP_MAX_POOL_GRAD] = {"max_pool_grad", ANE_CLASS_POOL, .gradient = NULL},
    [ANE_OP_AVG_POOL] = {"avg_pool", ANE_CLASS_POOL, .gradient = ane_avg_pool_gradient},
    [ANE_OP_AVG_POOL_GRAD] = {"avg_pool_grad", ANE_CLASS_POOL, .gradient = NULL},
    [ANE_OP_LOOKUP] = {"lookup", ANE_CLASS_LOOKUP, .gradient = ane_lookup_gradient},
    [ANE_OP_LOOKUP_GRAD] = {"lookup_grad", ANE_CLASS_LOOKUP, .gradient = NULL},
    [ANE_OP_CROSS_ENTROPY] = {"cross_entropy", ANE_CLASS_ROWWISE,
                              .gradient = ane_cross_entropy_gradient},
    [ANE_OP_CROSS_ENTROPY_GRAD] = {"cross_entropy_grad", ANE_CLASS_ROWWISE, .gradient = NULL},
    [ANE_OP_BINARY_CROSS_ENTROPY] = {"binary_cross_entropy", ANE_CLASS_ELEMENTWISE,
                                     .gradient = ane_binary_cross_entropy_gradient},
};

typedef struct {
    const char *name;
    bool grad_reads_result;  // The derivative is computed from y = f(x), and not from x.
} unary_row;

static const unary_row UNARIES[ANE_UNARIES] = {
    [ANE_UNARY_RELU] = {"relu", .grad_reads_result = true},
    [ANE_UNARY_GELU] = {"gelu", .grad_reads_result = false},
    [ANE_UNARY_TANH] = {"tanh", .grad_reads_result = true},
    [ANE_UNARY_SIGMOID] = {"sigmoid", .grad_reads_result = true},
    [ANE_UNARY_SILU] = {"silu", .grad_reads_result = false},
    [ANE_UNARY_EXP] = {"exp", .grad_reads_result = true},
    [ANE_UNARY_LOG] = {"log", .grad_reads_result = false},
    [ANE_UNARY_SQRT] = {"sqrt", .grad_reads_result = true},
    [ANE_UNARY_ABS] = {"abs", .grad_reads_result = false},
    [ANE_UNARY_SIGN] = {"sign", .grad_reads_result = false},
    [ANE_UNARY_SOFTPLUS] = {"softplus", .grad_reads_result = false},
    [ANE_UNARY_SIN] = {"sin", .grad_reads_result = false},
    [ANE_UNARY_COS] = {"cos", .grad_reads_result = false},
};

const char *ane_op_name(ane_op op) {
    return OPS[op].name;
}

ane_op_class ane_op_class_of(ane_op op) {
    return OPS[op].op_class;
}

bool ane_op_is_elementwise(ane_op op) {
    return OPS[op].op_class == ANE_CLASS_BINARY || OPS[op].op_class == ANE_CLASS_ELEMENTWISE;
}

bool ane_op_is_commutative(ane_op op) {
    return OPS[op].commutative;
}

ane_gradient_rule *ane_op_gradient(ane_op op) {
    return OPS[op].gradient;
}

const char *ane_unary_name(ane_unary function) {
    return UNARIES[function].name;
}

bool ane_unary_grad_reads_result(ane_unary function) {
    return UNARIES[function].grad_reads_result;
}

// Each element of the output is a sum over one filter: channels * kernel_height * kernel_width
// terms.
static double conv_multiply_adds(const ane_value *output, const ane_value *weight) {
    return (double)ane_shape_count(output->shape) * (double)ane_shape_count(weight->shape) /
           weight->shape.dims[0];
}

double ane_value_multiply_adds(const ane_value *value) {
    ane_value *const *operands = value->operands;
    switch (value->op) {
        case ANE_OP_MATMUL: {
            int inner_axis = value->shape.rank - (value->attributes.transpose_a ? 2 : 1);
            return (double)ane_shape_count(value->shape) * operands[0]->shape.dims[inner_axis];
        }
        case ANE_OP_CONV: return conv_multiply_adds(value, operands[1]);
        case ANE_OP_CONV_GRAD_INPUT: return conv_multiply_adds(operands[0], operands[1]);
        case ANE_OP_CONV_GRAD_WEIGHT: return conv_multiply_adds(operands[1], value);
        default: return 0;
    }
}
