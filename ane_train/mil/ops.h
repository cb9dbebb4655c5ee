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
    MIL_PRODUCT,  // Goes through the multiply-accumulate array.
    MIL_BINARY,
    MIL_COMPARISON,
    MIL_UNARY,
    MIL_REDUCTION,
    MIL_RENAMING,  // The same elements in the same order.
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
} mil_takes;

// Tells whether the parameter is a setting, such as an axis or a mode, and not a tensor operand. A
// setting must be a constant that is written out in the text.
bool ane_mil_is_setting(mil_takes takes);

typedef struct {
    const char *name;
    mil_takes takes;
    bool optional;  // On the ANE, which wants more than Apple's definitions do.
} mil_parameter;

enum { MIL_MAX_PARAMETERS = 9, MIL_MAX_LIST = 2 * MIL_MAX_RANK };

typedef struct {
    const char *name;
    mil_group group;
    // How well it is attested on hardware. 0: by all who tried. 1: in training programs on four
    // chips. 2: checked alone on one chip. 3: disputed, or on another route only.
    int tier;
    const mil_parameter *parameters;  // Up to one without a name. The first is the main operand.
} mil_op;

// How a kernel slides over the last two axes.
typedef struct {
    int64_t size[2], stride[2], dilation[2], before[2], after[2];
} mil_window;

// A statement with its arguments matched to the op's parameters, and decoded.
typedef struct mil_call {
    mil_opcode code;
    const mil_op *op;
    const mil_operand *operands[MIL_MAX_PARAMETERS];  // In the order of the parameters, or NULL.
    mil_element element;                              // Of the result.
    mil_shape shape;
    unsigned axes;                 // Bit n: the op works along axis n.
    int64_t begin[MIL_MAX_RANK];   // Of a slice, or the padding before each axis.
    int64_t step[MIL_MAX_RANK];    // Of a slice. For transpose the source axis, for tile the count.
    int64_t extent[MIL_MAX_RANK];  // Of a slice, before any axis is squeezed out.
    mil_window window;
    double terms;  // Summed or compared for each element of the result.
} mil_call;

const mil_op *ane_mil_op_of(mil_opcode code);
// Finds an op by its name in MIL. Gives NULL if the checker does not know it.
const mil_op *ane_mil_find_op(const char *name, mil_opcode *code);

// The argument of a parameter, or NULL if it was left out.
const mil_variable *ane_mil_argument(const mil_call *call, const char *parameter);
// These read constants, whose types the checker has verified.
double ane_mil_number(const mil_call *call, const char *parameter);
bool ane_mil_says(const mil_call *call, const char *parameter, const char *word);

typedef struct {
    int count;  // 0 if it was left out.
    int64_t items[MIL_MAX_LIST];
} mil_list;

mil_list ane_mil_list(const mil_call *call, const char *parameter);

// The tensor at a position among the parameters.
static inline const mil_variable *mil_input(const mil_call *call, int position) {
    return call->operands[position]->variable;
}

static inline const mil_shape *mil_input_shape(const mil_call *call, int position) {
    return &mil_input(call, position)->type->shape;
}

// Fills in the rest of a call from its operands, whose shapes must be static and not empty.
// ANE_E_FORMAT says what does not fit.
ane_status ane_mil_infer(mil_call *call);
