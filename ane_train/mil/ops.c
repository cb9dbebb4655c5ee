#include "ane_train/mil/ops.h"

#include <string.h>

// clang-format off
#define TENSOR(name) {name, MIL_TAKES_TENSOR, false}
#define NEEDS(takes, name) {name, MIL_TAKES_##takes, false}
#define MAYBE(takes, name) {name, MIL_TAKES_##takes, true}
#define TAKES(...) (const mil_parameter[]) {__VA_ARGS__, {NULL, MIL_TAKES_TENSOR, false}}
#define X TENSOR("x")
#define Y TENSOR("y")
#define WINDOW NEEDS(INTS, "strides"), NEEDS(STRING, "pad_type"), NEEDS(INTS, "pad")
#define CONV X, NEEDS(CONSTANT, "weight"), MAYBE(CONSTANT, "bias"), WINDOW, \
             NEEDS(INTS, "dilations"), NEEDS(INT, "groups")
#define POOL X, NEEDS(INTS, "kernel_sizes"), WINDOW, NEEDS(BOOL, "ceil_mode")
#define REDUCE TAKES(X, NEEDS(INTS, "axes"), NEEDS(BOOL, "keep_dims"))
#define EPSILON NEEDS(FLOAT, "epsilon")
#define AFFINE MAYBE(CONSTANT, "gamma"), MAYBE(CONSTANT, "beta")

static const mil_op ops[MIL_OPCODES] = {
    [MIL_CONV] = {"conv", MIL_MULTIPLY_ACCUMULATE, 0, TAKES(CONV)},
    [MIL_CONV_TRANSPOSE] = {"conv_transpose", MIL_MULTIPLY_ACCUMULATE, 3,
                            TAKES(CONV, MAYBE(INTS, "output_shape"))},
    [MIL_MATMUL] = {"matmul", MIL_MULTIPLY_ACCUMULATE, 0,
                    TAKES(X, Y, NEEDS(BOOL, "transpose_x"), NEEDS(BOOL, "transpose_y"))},
    [MIL_LINEAR] = {"linear", MIL_MULTIPLY_ACCUMULATE, 3,
                    TAKES(X, NEEDS(CONSTANT, "weight"), MAYBE(CONSTANT, "bias"))},
    [MIL_ATTENTION] = {"scaled_dot_product_attention", MIL_MULTIPLY_ACCUMULATE, 3,
                       TAKES(TENSOR("query"), TENSOR("key"), TENSOR("value"),
                             MAYBE(TENSOR, "attn_mask"))},

    [MIL_ADD] = {"add", MIL_BINARY, 0, TAKES(X, Y)},
    [MIL_SUB] = {"sub", MIL_BINARY, 0, TAKES(X, Y)},
    [MIL_MUL] = {"mul", MIL_BINARY, 0, TAKES(X, Y)},
    [MIL_REAL_DIV] = {"real_div", MIL_BINARY, 2, TAKES(X, Y)},
    [MIL_MAXIMUM] = {"maximum", MIL_BINARY, 2, TAKES(X, Y)},
    [MIL_MINIMUM] = {"minimum", MIL_BINARY, 2, TAKES(X, Y)},
    [MIL_POW] = {"pow", MIL_BINARY, 1, TAKES(X, Y)},
    [MIL_GREATER] = {"greater", MIL_COMPARISON, 2, TAKES(X, Y)},
    [MIL_LESS] = {"less", MIL_COMPARISON, 2, TAKES(X, Y)},
    [MIL_EQUAL] = {"equal", MIL_COMPARISON, 2, TAKES(X, Y)},
    [MIL_NOT_EQUAL] = {"not_equal", MIL_COMPARISON, 2, TAKES(X, Y)},
    [MIL_GREATER_EQUAL] = {"greater_equal", MIL_COMPARISON, 2, TAKES(X, Y)},
    [MIL_LESS_EQUAL] = {"less_equal", MIL_COMPARISON, 2, TAKES(X, Y)},
    [MIL_SELECT] = {"select", MIL_OTHER, 2, TAKES(TENSOR("a"), TENSOR("b"), TENSOR("cond"))},

    [MIL_RELU] = {"relu", MIL_UNARY, 0, TAKES(X)},
    [MIL_SIGMOID] = {"sigmoid", MIL_UNARY, 0, TAKES(X)},
    [MIL_TANH] = {"tanh", MIL_UNARY, 0, TAKES(X)},
    [MIL_SILU] = {"silu", MIL_UNARY, 2, TAKES(X)},
    [MIL_GELU] = {"gelu", MIL_UNARY, 3, TAKES(X, NEEDS(STRING, "mode"))},
    [MIL_ERF] = {"erf", MIL_UNARY, 2, TAKES(X)},
    [MIL_SOFTPLUS] = {"softplus", MIL_UNARY, 3, TAKES(X)},
    [MIL_EXP] = {"exp", MIL_UNARY, 2, TAKES(X)},
    [MIL_LOG] = {"log", MIL_UNARY, 2, TAKES(X, EPSILON)},
    [MIL_SQRT] = {"sqrt", MIL_UNARY, 2, TAKES(X)},
    [MIL_RSQRT] = {"rsqrt", MIL_UNARY, 2, TAKES(X, EPSILON)},
    [MIL_SQUARE] = {"square", MIL_UNARY, 3, TAKES(X)},
    [MIL_ABS] = {"abs", MIL_UNARY, 2, TAKES(X)},
    [MIL_SIGN] = {"sign", MIL_UNARY, 2, TAKES(X)},
    [MIL_FLOOR] = {"floor", MIL_UNARY, 3, TAKES(X)},
    [MIL_CEIL] = {"ceil", MIL_UNARY, 3, TAKES(X)},
    [MIL_ROUND] = {"round", MIL_UNARY, 3, TAKES(X)},
    [MIL_CLIP] = {"clip", MIL_UNARY, 2, TAKES(X, NEEDS(FLOAT, "alpha"), NEEDS(FLOAT, "beta"))},
    [MIL_CAST] = {"cast", MIL_OTHER, 2, TAKES(X, NEEDS(STRING, "dtype"))},

    [MIL_REDUCE_SUM] = {"reduce_sum", MIL_REDUCTION, 1, REDUCE},
    [MIL_REDUCE_MEAN] = {"reduce_mean", MIL_REDUCTION, 2, REDUCE},
    [MIL_REDUCE_MAX] = {"reduce_max", MIL_REDUCTION, 2, REDUCE},
    [MIL_REDUCE_MIN] = {"reduce_min", MIL_REDUCTION, 3, REDUCE},
    [MIL_REDUCE_LOG_SUM_EXP] = {"reduce_log_sum_exp", MIL_REDUCTION, 3, REDUCE},
    [MIL_SOFTMAX] = {"softmax", MIL_OTHER, 1, TAKES(X, NEEDS(INT, "axis"))},
    [MIL_LAYER_NORM] = {"layer_norm", MIL_OTHER, 3, TAKES(X, NEEDS(INTS, "axes"), EPSILON, AFFINE)},
    [MIL_BATCH_NORM] = {"batch_norm", MIL_OTHER, 3,
                        TAKES(X, NEEDS(CONSTANT, "mean"), NEEDS(CONSTANT, "variance"), EPSILON,
                              AFFINE)},
    [MIL_MAX_POOL] = {"max_pool", MIL_OTHER, 3, TAKES(POOL)},
    [MIL_AVG_POOL] = {"avg_pool", MIL_OTHER, 3,
                      TAKES(POOL, NEEDS(BOOL, "exclude_padding_from_average"))},

    [MIL_IDENTITY] = {"identity", MIL_RENAMING, 1, TAKES(X)},
    [MIL_RESHAPE] = {"reshape", MIL_RENAMING, 1, TAKES(X, NEEDS(INTS, "shape"))},
    [MIL_SQUEEZE] = {"squeeze", MIL_RENAMING, 2, TAKES(X, MAYBE(INTS, "axes"))},
    [MIL_EXPAND_DIMS] = {"expand_dims", MIL_RENAMING, 2, TAKES(X, NEEDS(INTS, "axes"))},
    [MIL_TRANSPOSE] = {"transpose", MIL_MOVEMENT, 1, TAKES(X, NEEDS(INTS, "perm"))},
    [MIL_SLICE_BY_SIZE] = {"slice_by_size", MIL_MOVEMENT, 1,
                           TAKES(X, NEEDS(INTS, "begin"), NEEDS(INTS, "size"))},
    [MIL_SLICE_BY_INDEX] = {"slice_by_index", MIL_MOVEMENT, 3,
                            TAKES(X, NEEDS(INTS, "begin"), NEEDS(INTS, "end"),
                                  MAYBE(INTS, "stride"), MAYBE(BOOLS, "begin_mask"),
                                  MAYBE(BOOLS, "end_mask"), MAYBE(BOOLS, "squeeze_mask"))},
    [MIL_CONCAT] = {"concat", MIL_MOVEMENT, 1,
                    TAKES(NEEDS(TUPLE, "values"), NEEDS(INT, "axis"), NEEDS(BOOL, "interleave"))},
    [MIL_PAD] = {"pad", MIL_MOVEMENT, 3,
                 TAKES(X, NEEDS(INTS, "pad"), NEEDS(STRING, "mode"), NEEDS(FLOAT, "constant_val"))},
    [MIL_TILE] = {"tile", MIL_MOVEMENT, 3, TAKES(X, NEEDS(INTS, "reps"))},
    [MIL_UPSAMPLE] = {"upsample_nearest_neighbor", MIL_MOVEMENT, 3,
                      TAKES(X, NEEDS(INT, "scale_factor_height"),
                            NEEDS(INT, "scale_factor_width"))},
};
// clang-format on

bool ane_mil_is_setting(mil_parameter_kind takes) {
    switch (takes) {
        case MIL_TAKES_TENSOR:
        case MIL_TAKES_CONSTANT:
        case MIL_TAKES_TUPLE: return false;
        case MIL_TAKES_INT:
        case MIL_TAKES_INTS:
        case MIL_TAKES_BOOL:
        case MIL_TAKES_BOOLS:
        case MIL_TAKES_FLOAT:
        case MIL_TAKES_STRING: break;
    }
    return true;
}

const mil_op *ane_mil_op_of(mil_opcode code) {
    return &ops[code];
}

const mil_op *ane_mil_find_op(const char *name, mil_opcode *code) {
    for (*code = 0; *code < MIL_OPCODES; ++*code)
        if (ops[*code].name && strcmp(ops[*code].name, name) == 0) return &ops[*code];
    return NULL;
}

const mil_variable *ane_mil_argument(const mil_call *call, const char *parameter) {
    for (int i = 0; call->op->parameters[i].name; i++) {
        if (call->operands[i] && strcmp(call->op->parameters[i].name, parameter) == 0)
            return call->operands[i]->variable;
    }
    return NULL;
}

static const mil_literal *literal_of(const mil_call *call, const char *parameter) {
    const mil_variable *argument = ane_mil_argument(call, parameter);
    return argument ? argument->value->literal : NULL;
}

double ane_mil_number(const mil_call *call, const char *parameter) {
    const mil_literal *literal = literal_of(call, parameter);
    return literal ? literal->number : 0;
}

bool ane_mil_string_is(const mil_call *call, const char *parameter, const char *word) {
    const mil_literal *literal = literal_of(call, parameter);
    return literal && strcmp(literal->text, word) == 0;
}

mil_list ane_mil_list(const mil_call *call, const char *parameter) {
    mil_list list = {0};
    const mil_literal *literal = literal_of(call, parameter);
    for (const mil_literal *item = literal ? literal->items : NULL; item; item = item->next)
        list.items[list.count++] = (int64_t)item->number;
    return list;
}
