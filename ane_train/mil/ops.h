// The ops that the checker knows, their parameters, and the shape of their results.
#pragma once

#include "ane_train/mil/tree.h"

// clang-format off
typedef enum {
    MIL_CONV, MIL_CONV_TRANSPOSE, MIL_MATMUL, MIL_LINEAR, MIL_ATTENTION,
    MIL_ADD, MIL_SUB, MIL_MUL, MIL_REAL_DIV, MIL_MAXIMUM, MIL_MINIMUM, MIL_POW,
    MIL_GREATER, MIL_LESS, MIL_EQUAL, MIL_NOT_EQUAL, MIL_GREATER_EQUAL, MIL_LESS_EQUAL, MIL_SELECT,
    MIL_RELU, MIL_SIGMOID, MIL_TANH, MIL_SILU, MIL_GELU, MIL_ERF, MIL_SOFTPLUS, MIL_EXP, MIL_LOG,
    MIL_SQRT, MIL_RSQRT, MIL_SQUARE, MIL_ABS, MIL_SIGN, MIL_FLOOR, MIL_CEIL, MIL_ROUND, MIL_CLIP,
    MIL_CAST,
    MIL_REDUCE_SUM, MIL_REDUCE_MEAN, MIL_REDUCE_MAX, MIL_REDUCE_MIN, MIL_REDUCE_LOG_SUM_EXP,
    MIL_SOFTMAX, MIL_LAYER_NORM, MIL_BATCH_NORM, MIL_MAX_POOL, MIL_AVG_POOL,
    MIL_IDENTITY, MIL_RESHAPE, MIL_SQUEEZE, MIL_EXPAND_DIMS,
    MIL_TRANSPOSE, MIL_SLICE_BY_SIZE, MIL_SLICE_BY_INDEX, MIL_CONCAT, MIL_PAD, MIL_TILE,
    MIL_UPSAMPLE,
    MIL_OPCODES,
} mil_opcode;
// clang-format on

typedef enum {
    MIL_MULTIPLY_ACCUMULATE,  // These ops sum in the multiply-accumulate array.
    MIL_BINARY,
    MIL_COMPARISON,
    MIL_UNARY,
    MIL_REDUCTION,
    MIL_RENAMING,  // The result has the same elements in the same order.
    MIL_MOVEMENT,
    MIL_OTHER,
} mil_group;

// What a parameter accepts.
typedef enum {
    MIL_TAKES_TENSOR,
    MIL_TAKES_CONSTANT,  // A tensor that is known at compile time.
    MIL_TAKES_TUPLE,
    MIL_TAKES_INT,
    MIL_TAKES_INTS,
    MIL_TAKES_BOOL,
    MIL_TAKES_BOOLS,
    MIL_TAKES_FLOAT,
    MIL_TAKES_STRING,
} mil_parameter_kind;

// Tells whether the parameter is a setting, such as an axis or a mode, and not a tensor operand. A
// setting must be a constant that is written out in the text.
bool ane_mil_is_setting(mil_parameter_kind takes);

typedef struct {
    const char *name;
    mil_parameter_kind takes;
    // The ANE needs some parameters that Apple's definitions call optional, and those are false
    // here.
    bool optional;
} mil_parameter;

enum { MIL_MAX_PARAMETERS = 9, MIL_MAX_LIST = 2 * MIL_MAX_RANK };

typedef struct {
    const char *name;
    mil_group group;
    // The tier says how much evidence there is that the op runs on hardware. Tier 0 ran for nearly
    // all who tried, tier 1 in training programs on four chips, and tier 2 by itself on one chip.
    // Tier 3 is disputed, or ran only on another route.
    int tier;
    // The list ends with a parameter that has no name. The first is the main operand.
    const mil_parameter *parameters;
} mil_op;

// How a kernel slides over the last two axes.
typedef struct {
    int64_t size[2], stride[2], dilation[2], before[2], after[2];
} mil_window;

// A statement with its arguments matched to the op's parameters, and decoded.
typedef struct mil_call {
    mil_opcode code;
    const mil_op *op;
    // There is one for each parameter, in their order. It is NULL if the parameter was left out.
    const mil_operand *operands[MIL_MAX_PARAMETERS];
    mil_element element;  // `element` and `shape` are the result's.
    mil_shape shape;
    unsigned axes;  // Bit n is set if the op works along axis n.
    // For each axis, this is where a slice begins, or how much padding comes before the data.
    int64_t begin[MIL_MAX_RANK];
    // For each axis, this is a slice's stride, a transpose's source axis, or the number of repeats
    // of a tile or an upsampling.
    int64_t step[MIL_MAX_RANK];
    // For each axis, this is a slice's length before any axis is squeezed out.
    int64_t extent[MIL_MAX_RANK];
    mil_window window;
    double terms;  // This many terms are summed or compared for each element of the result.
} mil_call;

const mil_op *ane_mil_op_of(mil_opcode code);
// Finds an op by its name in MIL. Gives NULL if the checker does not know it.
const mil_op *ane_mil_find_op(const char *name, mil_opcode *code);

// Gives the argument of a parameter, or NULL if it was left out.
const mil_variable *ane_mil_argument(const mil_call *call, const char *parameter);
// These read settings, whose types the checker has verified. A number that was left out is 0.
double ane_mil_number(const mil_call *call, const char *parameter);
bool ane_mil_string_is(const mil_call *call, const char *parameter, const char *word);

typedef struct {
    int count;  // The count is 0 if the parameter was left out.
    int64_t items[MIL_MAX_LIST];
} mil_list;

mil_list ane_mil_list(const mil_call *call, const char *parameter);

// Gives the operand of the op's parameter number `position`.
static inline const mil_variable *mil_input(const mil_call *call, int position) {
    return call->operands[position]->variable;
}

static inline const mil_shape *mil_input_shape(const mil_call *call, int position) {
    return &mil_input(call, position)->type->shape;
}

// Fills in the rest of a call from its operands, whose shapes must be static and not empty. If the
// operands do not fit together, it fails with ANE_E_FORMAT and says why.
ane_status ane_mil_infer(mil_call *call);
