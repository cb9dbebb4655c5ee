// Checks each statement for what the ANE is reported to refuse or to compute wrongly.
#include <inttypes.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/mil/check.h"

enum { ROW = 32 };  // The ANE stores rows in multiples of 64 bytes, which is 32 fp16 elements.

#define FLAG(rule, ...) ane_mil_flag(findings, MIL_RULE_##rule, statement->place, __VA_ARGS__)

void ane_mil_check_variable(mil_findings *findings, const mil_variable *variable) {
    const mil_type *type = variable->type;
    const mil_shape *shape = &type->shape;
    const char *name = variable->name ? variable->name : "an operand";
    bool is_constant = ane_mil_is_constant(variable);
    if (type->kind != MIL_TENSOR || !ane_mil_shape_is_static(shape) ||
        ane_mil_shape_count(shape) == 0) {
        ane_mil_flag(findings, MIL_RULE_STATIC_SHAPE, variable->place,
                     "%s is %s, not a tensor of a fixed, positive size", name,
                     ane_mil_type_name(type).text);
        return;
    }
    if (shape->rank > ANE_MIL_MAX_DEVICE_RANK)
        ane_mil_flag(findings, MIL_RULE_RANK, variable->place, "%s has rank %d, above %d", name,
                     shape->rank, ANE_MIL_MAX_DEVICE_RANK);
    for (int axis = 0; axis < shape->rank; axis++) {
        // A constant gets the limit for channels on every axis, as any of them may be its channels.
        int limit =
            is_constant || axis == shape->rank - 3 ? ANE_MIL_MAX_CHANNELS : ANE_MIL_MAX_AXIS;
        if (shape->dims[axis] <= limit) continue;
        bool is_disputed =
            axis == shape->rank - 2 && shape->dims[axis] <= ANE_MIL_MAX_DISPUTED_HEIGHT;
        ane_mil_flag(findings, is_disputed ? MIL_RULE_LONG_AXIS : MIL_RULE_AXIS_SIZE,
                     variable->place, "axis %d of %s has %" PRId64 " elements, above %d", axis,
                     name, shape->dims[axis], limit);
    }
}

// Ops by name

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0) names++;
    return *names;
}

static void check_unknown_op(mil_findings *findings, const mil_statement *statement) {
    static const char *const unavailable[] = {"scatter",     "scatter_nd",  "scatter_along_axis",
                                              "reduce_prod", "logical_and", "logical_or",
                                              "logical_xor", "one_hot",     "shape",
                                              "lstm",        "gru",         "rnn",
                                              NULL};
    const char *op = statement->op;
    if (strcmp(op, "neg") == 0)
        FLAG(UNAVAILABLE_OP, "MIL has no op neg; multiply by -1");
    else if (is_among(op, unavailable))
        FLAG(UNAVAILABLE_OP, "the ANE does not run %s", op);
    else if (strcmp(op, "gather") == 0)
        FLAG(UNKNOWN_OP, "gather is reported to fail in most forms; look up on the host");
    else if (strcmp(op, "sin") == 0 || strcmp(op, "cos") == 0)
        FLAG(UNKNOWN_OP, "%s needs an M3 or later, and is neither checked nor simulated", op);
    else
        FLAG(UNKNOWN_OP, "%s is neither checked nor simulated", op);
}

// Gives the operand of the op's first parameter. It is found by name, so this works even for a
// statement that has other faults.
static const mil_variable *main_operand(const mil_statement *statement, const mil_op *op) {
    for (const mil_argument *each = statement->arguments; each; each = each->next)
        if (strcmp(each->name, op->parameters[0].name) == 0) return each->operands->variable;
    return NULL;
}

static bool is_castable(const mil_type *type) {
    return mil_is(type, MIL_BOOL) || mil_is_fp16(type) || mil_is_fp32(type) || mil_is_int8(type);
}

static void check_cast(mil_findings *findings, const mil_statement *statement,
                       const mil_variable *operand) {
    const mil_type *from = operand->type, *to = statement->results->type;
    const mil_call *source = operand->producer ? operand->producer->call : NULL;
    if (!is_castable(from) || !is_castable(to))
        FLAG(COMPUTE_TYPE, "the ANE does not cast from %s to %s",
             ane_mil_element_name(from->element).text, ane_mil_element_name(to->element).text);
    else if (mil_is_int8(from) || mil_is_int8(to))
        FLAG(INT8_CAST, "only one project reports that a cast to or from int8 runs");
    else if (mil_is_fp32(from) && mil_is_fp16(to) && source && source->code == MIL_CAST &&
             mil_is_fp16(mil_input(source, 0)->type))
        FLAG(FP32_ROUND_TRIP, "a cast from fp16 to fp32 and back is reported to fail on an M2 Max");
}

static void check_element(mil_findings *findings, const mil_statement *statement, mil_opcode code,
                          const mil_op *op) {
    const mil_variable *operand = main_operand(statement, op);
    if (!operand || !statement->results || operand->type->kind != MIL_TENSOR) return;
    const mil_type *from = operand->type;
    bool only_moves = op->group == MIL_RENAMING || op->group == MIL_MOVEMENT;
    if (code == MIL_CAST)
        check_cast(findings, statement, operand);
    else if (!mil_is_fp16(from) && !(only_moves && mil_is(from, MIL_BOOL)))
        FLAG(COMPUTE_TYPE, "%s works on %s, but the ANE computes only in fp16", op->name,
             ane_mil_element_name(from->element).text);
}

static void check_reports_on_op(mil_findings *findings, const mil_statement *statement,
                                mil_opcode code, const mil_op *op) {
    if (code == MIL_TILE)
        FLAG(TILE,
             "according to one report, tile makes every later evaluation in the process fail");
    else if (code == MIL_SOFTPLUS)
        FLAG(EARLY_OVERFLOW, "softplus gives 0 above about 10.4");
    else if (code == MIL_REDUCE_LOG_SUM_EXP)
        FLAG(EARLY_OVERFLOW, "reduce_log_sum_exp gives 0 once its sum passes 65504");
    else if (code == MIL_SQRT || code == MIL_RSQRT)
        FLAG(SQRT, "%s is reported to fail, or to be wrong, inside larger programs", op->name);
    else if (op->tier == 3)
        FLAG(DISPUTED_OP, "reports on %s are few, or disagree", op->name);
}

// Ops with their shapes

static void check_conv(mil_findings *findings, const mil_statement *statement) {
    const mil_call *call = statement->call;
    const mil_shape *x = mil_input_shape(call, 0);
    if (x->rank != 4) FLAG(RANK, "%s has rank %d, but needs 4", statement->op, x->rank);
    if (x->dims[1] > ANE_MIL_MAX_AXIS)
        FLAG(AXIS_SIZE, "%s has %" PRId64 " input channels, above %d", statement->op, x->dims[1],
             ANE_MIL_MAX_AXIS);
    if (call->window.size[1] > ANE_MIL_MAX_KERNEL_WIDTH)
        FLAG(KERNEL_WIDTH, "the kernel is %" PRId64 " wide, and an M1 takes at most %d",
             call->window.size[1], ANE_MIL_MAX_KERNEL_WIDTH);
    if (ane_mil_argument(call, "bias"))
        FLAG(CONV_BIAS, "according to one report, %s with a bias does not compile", statement->op);
}

static void check_matmul(mil_findings *findings, const mil_statement *statement) {
    const mil_call *call = statement->call;
    int rank = ANE_MAX(mil_input_shape(call, 0)->rank, mil_input_shape(call, 1)->rank);
    if (rank > 4) FLAG(RANK, "matmul has rank %d, above 4", rank);
    if ((int64_t)call->terms % ROW)
        FLAG(MATMUL_INNER, "with an inner size of %.0f, matmul is reported to give zeros",
             call->terms);
    if (ane_mil_is_constant(mil_input(call, 0)) || ane_mil_is_constant(mil_input(call, 1)))
        FLAG(MATMUL_CONSTANT,
             "according to one report, matmul with a constant operand does not compile");
}

static void check_softmax(mil_findings *findings, const mil_statement *statement) {
    const mil_call *call = statement->call;
    int axis = __builtin_ctz(call->axes);
    int64_t size = call->shape.dims[axis];
    if ((size & (size - 1)) == 0) return;
    // The channel axis has a rule of its own, which the simulator can be told to enforce.
    bool on_channels = axis == 1 && call->shape.rank > 2;
    ane_mil_flag(findings, on_channels ? MIL_RULE_SOFTMAX_SIZE : MIL_RULE_SOFTMAX_WIDTH,
                 statement->place,
                 "according to one report, softmax needs a power of two on axis %d, not %" PRId64,
                 axis, size);
}

static void check_last_axis(mil_findings *findings, const mil_statement *statement) {
    const mil_call *call = statement->call;
    const mil_shape *x = mil_input_shape(call, 0);
    if (x->rank == 0 || ane_mil_is_constant(mil_input(call, 0))) return;
    int last = x->rank - 1;
    bool unaligned = false;
    if (call->code == MIL_RESHAPE) {
        int64_t width = mil_dim_from_end(&call->shape, 1);
        unaligned = width != x->dims[last] && (width % ROW || x->dims[last] % ROW);
    } else if (call->code == MIL_CONCAT) {
        for (const mil_operand *each = call->operands[0]; each; each = each->next)
            unaligned |=
                call->axes >> last & 1 && mil_dim_from_end(&each->variable->type->shape, 1) % ROW;
    } else {
        unaligned = call->extent[last] != x->dims[last] &&
                    (call->begin[last] % ROW || call->extent[last] % ROW);
        if (call->begin[last])
            FLAG(SLICE_OFFSET,
                 "on M1 and M2, a slice that starts past 0 on the last axis turns "
                 "values above 4094 into infinity");
    }
    if (unaligned)
        FLAG(LAST_AXIS,
             "%s splits the last axis at a place that is not a multiple of 32, which is reported "
             "to fail on an M3 Ultra",
             statement->op);
}

// Neighbouring ops

static const mil_call *source_of(const mil_variable *variable) {
    return variable->producer ? variable->producer->call : NULL;
}

static bool comes_from(const mil_variable *variable, mil_opcode code) {
    const mil_call *source = source_of(variable);
    return source && source->code == code;
}

static const mil_literal *scalar_constant(const mil_variable *variable) {
    return variable->value && variable->type->shape.rank == 0 ? variable->value->literal : NULL;
}

static void check_mul(mil_findings *findings, const mil_statement *statement) {
    const mil_call *call = statement->call;
    for (int side = 0; side < 2; side++) {
        const mil_shape *shape = mil_input_shape(call, side);
        if (call->shape.rank == 4 && shape->rank > 0 &&
            mil_dim_from_end(shape, 4) < call->shape.dims[0])
            FLAG(BATCH_BROADCAST,
                 "according to one report, mul is wrong when it broadcasts over axis 0");
        const mil_call *source = source_of(mil_input(call, side));
        const mil_literal *factor = scalar_constant(mil_input(call, 1 - side));
        if (!source || !factor) continue;
        if (source->op->group == MIL_REDUCTION && factor->number == 0)
            FLAG(FUSION, "a reduction multiplied by 0 is reported not to compile");
        if (source->code == MIL_FLOOR || source->code == MIL_CEIL || source->code == MIL_ROUND)
            FLAG(FUSION, "a scalar factor after %s is reported to be dropped", source->op->name);
    }
}

static bool is_long_column(const mil_variable *variable) {
    const mil_shape *shape = &variable->type->shape;
    return ane_mil_is_constant(variable) && shape->rank == 4 && shape->dims[1] >= 1024 &&
           ane_mil_shape_count(shape) == (double)shape->dims[1];
}

static void check_fusion(mil_findings *findings, const mil_statement *statement) {
    const mil_call *call = statement->call, *source = source_of(mil_input(call, 0));
    if (!source) return;
    if (call->op->group == MIL_UNARY && source->code == MIL_SQUARE)
        FLAG(FUSION, "square before %s is reported not to compile; use mul(x, x)", statement->op);
    if (call->code != MIL_RESHAPE || source->op->group != MIL_BINARY) return;
    for (int side = 0; side < 2; side++) {
        if (comes_from(mil_input(source, side), MIL_RESHAPE) &&
            is_long_column(mil_input(source, 1 - side)))
            FLAG(FUSION,
                 "a constant of 1024 channels or more between two reshapes is reported "
                 "not to compile on M1 and M2");
    }
}

static void check_call(mil_findings *findings, const mil_statement *statement) {
    check_fusion(findings, statement);
    switch (statement->call->code) {
        case MIL_CONV:
        case MIL_CONV_TRANSPOSE: check_conv(findings, statement); break;
        case MIL_MATMUL: check_matmul(findings, statement); break;
        case MIL_SOFTMAX: check_softmax(findings, statement); break;
        case MIL_MUL: check_mul(findings, statement); break;
        case MIL_RESHAPE:
        case MIL_CONCAT:
        case MIL_SLICE_BY_SIZE:
        case MIL_SLICE_BY_INDEX: check_last_axis(findings, statement); break;
        case MIL_ATTENTION:
            if (ane_mil_argument(statement->call, "attn_mask"))
                FLAG(ATTENTION_MASK, "the ANE ignores attn_mask, and reports no error");
            break;
        default: break;  // No report restricts the shapes of any other op.
    }
}

static void check_operands(mil_findings *findings, const mil_statement *statement) {
    for (const mil_argument *argument = statement->arguments; argument; argument = argument->next) {
        for (const mil_operand *each = argument->operands; each; each = each->next) {
            if (each->name) continue;
            ane_mil_check_variable(findings, each->variable);
            FLAG(INLINE_OPERAND, "%s is written inline, which fails according to one report",
                 argument->name);
        }
    }
}

static void check_statement(mil_findings *findings, const mil_statement *statement) {
    for (const mil_variable *result = statement->results; result; result = result->next)
        ane_mil_check_variable(findings, result);
    check_operands(findings, statement);
    if (statement->blocks) FLAG(CONTROL_FLOW, "%s has nested blocks", statement->op);
    if (statement->blocks || strcmp(statement->op, "const") == 0) return;
    mil_opcode code;
    const mil_op *op = ane_mil_find_op(statement->op, &code);
    if (!op) {
        check_unknown_op(findings, statement);
        return;
    }
    check_element(findings, statement, code, op);
    check_reports_on_op(findings, statement, code, op);
    if (statement->call) check_call(findings, statement);
}

void ane_mil_check_ops(mil_checked *checked, const mil_block *block) {
    for (const mil_statement *each = block->statements; each; each = each->next) {
        check_statement(&checked->findings, each);
        for (const mil_block *inner = each->blocks; inner; inner = inner->next)
            ane_mil_check_ops(checked, inner);
    }
}
