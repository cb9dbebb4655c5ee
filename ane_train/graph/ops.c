// The table of ops, and checks that their builders share.
#include "ane_train/graph/ops.h"

static const struct {
    const char *name;
    ane_gradient_rule *gradient;
} ops[ANE_OPS] = {
    [ANE_OP_INPUT] = {"input", NULL},
    [ANE_OP_PARAMETER] = {"parameter", NULL},
    [ANE_OP_CONSTANT] = {"constant", NULL},
    [ANE_OP_ROW_MASK] = {"row_mask", NULL},
    [ANE_OP_LOSS_SCALE] = {"seed", NULL},
    [ANE_OP_DROPOUT_MASK] = {"dropout_mask", NULL},
    [ANE_OP_MODE_SELECT] = {"mode_select", NULL},
    [ANE_OP_STOP_GRADIENT] = {"stop_gradient", NULL},
    [ANE_OP_IDENTITY] = {"identity", ane_identity_gradient},
    [ANE_OP_ADD] = {"add", ane_add_gradient},
    [ANE_OP_SUB] = {"sub", ane_sub_gradient},
    [ANE_OP_MUL] = {"mul", ane_mul_gradient},
    [ANE_OP_DIV] = {"div", ane_div_gradient},
    [ANE_OP_UNARY] = {"unary", ane_unary_gradient},
    [ANE_OP_UNARY_GRAD] = {"unary_grad", NULL},
    [ANE_OP_MATMUL] = {"matmul", ane_matmul_gradient},
    [ANE_OP_RESHAPE] = {"reshape", ane_reshape_gradient},
    [ANE_OP_PERMUTE] = {"permute", ane_permute_gradient},
    [ANE_OP_SLICE] = {"slice", ane_slice_gradient},
    [ANE_OP_UNSLICE] = {"unslice", NULL},
    [ANE_OP_CONCAT] = {"concat", ane_concat_gradient},
    [ANE_OP_BROADCAST] = {"broadcast", ane_broadcast_gradient},
    [ANE_OP_SUM_TO] = {"sum_to", ane_sum_to_gradient},
    [ANE_OP_SOFTMAX] = {"softmax", ane_softmax_gradient},
    [ANE_OP_SOFTMAX_GRAD] = {"softmax_grad", NULL},
    [ANE_OP_NORMALIZE] = {"normalize", ane_normalize_gradient},
    [ANE_OP_NORMALIZE_GRAD] = {"normalize_grad", NULL},
    [ANE_OP_BATCH_STATS] = {"batch_stats", NULL},
    [ANE_OP_BATCH_NORM] = {"batch_norm", ane_batch_norm_gradient},
    [ANE_OP_BATCH_NORM_GRAD] = {"batch_norm_grad", NULL},
    [ANE_OP_CONV] = {"conv", ane_conv_gradient},
    [ANE_OP_CONV_GRAD_INPUT] = {"conv_grad_input", NULL},
    [ANE_OP_CONV_GRAD_WEIGHT] = {"conv_grad_weight", NULL},
    [ANE_OP_MAX_POOL] = {"max_pool", ane_max_pool_gradient},
    [ANE_OP_MAX_POOL_GRAD] = {"max_pool_grad", NULL},
    [ANE_OP_AVG_POOL] = {"avg_pool", ane_avg_pool_gradient},
    [ANE_OP_AVG_POOL_GRAD] = {"avg_pool_grad", NULL},
    [ANE_OP_LOOKUP] = {"lookup", ane_lookup_gradient},
    [ANE_OP_LOOKUP_GRAD] = {"lookup_grad", NULL},
    [ANE_OP_CROSS_ENTROPY] = {"cross_entropy", ane_cross_entropy_gradient},
    [ANE_OP_CROSS_ENTROPY_GRAD] = {"cross_entropy_grad", NULL},
    [ANE_OP_BINARY_CROSS_ENTROPY] = {"binary_cross_entropy", ane_binary_cross_entropy_gradient},
};

const char *ane_op_name(ane_op op) {
    return ops[op].name;
}

ane_gradient_rule *ane_op_gradient(ane_op op) {
    return ops[op].gradient;
}

static double convolution_work(const ane_value *output, const ane_value *weight) {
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
        case ANE_OP_CONV: return convolution_work(value, operands[1]);
        case ANE_OP_CONV_GRAD_INPUT: return convolution_work(operands[0], operands[1]);
        case ANE_OP_CONV_GRAD_WEIGHT: return convolution_work(operands[1], value);
        default: return 0;
    }
}

ane_value *ane_graph_fail_shapes(ane_graph *graph, const char *op, const char *reason, ane_shape a,
                                 ane_shape b) {
    return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %s: %s and %s", op, reason,
                          ane_shape_print(a).text, ane_shape_print(b).text);
}

int ane_graph_axis(ane_graph *graph, const char *op, const ane_value *x, int axis) {
    if (!ane_graph_accepts(graph, op, x)) return -1;
    int rank = x->shape.rank;
    if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
    ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %s has no axis %d", op,
                   ane_shape_print(x->shape).text, axis);
    return -1;
}
