// Translates the ops that compute. An op for which the ANE has no single unit is built from simpler
// fp16 ops.
#include "ane_train/devices/sim/translate.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/memory.h"

// Constants

// Rounds a double to a float that then rounds to fp16 as the double itself would.
static float round_to_odd(double value) {
    if (fabs(value) > 0x1p17) return value < 0 ? -INFINITY : INFINITY;
    float rounded = (float)value;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    if (rounded == value || bits & 1) return rounded;
    return nextafterf(rounded, value < rounded ? -INFINITY : INFINITY);
}

static ane_half *read_literal(const mil_literal *literal, ane_half *to) {
    if (literal->kind != MIL_LITERAL_ARRAY)
        *to++ = ane_float_to_half(round_to_odd(literal->number));
    for (const mil_literal *item = literal->items; item; item = item->next)
        to = read_literal(item, to);
    return to;
}

// Reads a constant from its weight file as fp16. It may be stored as fp32 or int8, which the
// program then casts.
static ane_status read_blob(const sim_translator *t, const mil_value *value, sim_buffer *buffer) {
    ane_mil_blob_tensor tensor;
    ANE_TRY(ane_mil_read_blob(ane_mil_file_of(t->checked, value), value, &tensor));
    switch (tensor.type) {
        case ANE_MIL_BLOB_FP16: memcpy(buffer->data, tensor.data, tensor.bytes); return ANE_OK;
        case ANE_MIL_BLOB_FP32:
            for (size_t i = 0; i < buffer->count; i++) {
                float element;
                memcpy(&element, tensor.data + i * sizeof element, sizeof element);
                buffer->data[i] = ane_float_to_half(element);
            }
            return ANE_OK;
        case ANE_MIL_BLOB_INT8:
            for (size_t i = 0; i < buffer->count; i++)
                buffer->data[i] = ane_float_to_half((int8_t)tensor.data[i]);
            return ANE_OK;
        default:
            return ane_fail(ANE_E_DEVICE,
                            "line %d: the simulator cannot read weights of the type %s",
                            value->place.line, ane_mil_element_name(value->type->element).text);
    }
}

sim_view ane_sim_view_of(sim_translator *t, const mil_variable *variable) {
    sim_variable *known = &t->variables[variable->index];
    if (known->has_view) return known->view;
    sim_view view = ane_sim_tensor(t->plan, SIM_CONSTANT, &variable->type->shape);
    if (t->plan->status) return view;
    sim_buffer *buffer = &t->plan->buffers[view.buffer];
    if (variable->value->literal)
        read_literal(variable->value->literal, buffer->data);
    else
        t->plan->status = read_blob(t, variable->value, buffer);
    ane_isa isa = ane_isa_best();
    ANE_ISA_PICK(ane_sim_rows, isa)->copy_canonical(buffer->data, buffer->data, buffer->count);
    known->has_view = true;
    known->view = view;
    return view;
}

// Computes x op p for an optional parameter p, such as gamma, which varies along `axes` and is
// broadcast along the others. Gives x if the parameter was left out.
static sim_view combine_along(sim_translator *t, const mil_call *call, mil_opcode op, sim_view x,
                              unsigned axes, const char *parameter) {
    if (!ane_mil_argument(call, parameter)) return x;
    mil_shape shape = call->shape;
    for (int i = 0; i < shape.rank; i++)
        if (!(axes >> i & 1)) shape.dims[i] = 1;
    sim_view y = ane_sim_reshape(t->plan, sim_argument(t, call, parameter), &shape);
    return ane_sim_combine(t->plan, op, ane_sim_reshape(t->plan, x, &call->shape), y);
}

// Softmax and attention

// The ANE has no divider, so it multiplies by the reciprocal, which is rounded to fp16 first.
static sim_view divide(sim_plan *plan, sim_view x, sim_view y) {
    return ane_sim_combine(plan, MIL_MUL, x, ane_sim_map(plan, ane_sim_reciprocal(), y));
}

static sim_view softmax(sim_plan *plan, sim_view x, unsigned axes) {
    x = ane_sim_combine(plan, MIL_SUB, x, ane_sim_reduce(plan, MIL_REDUCE_MAX, x, axes));
    x = ane_sim_map(plan, ane_sim_function(MIL_EXP), x);
    return divide(plan, x, ane_sim_reduce(plan, MIL_REDUCE_SUM, x, axes));
}

// The mask is ignored, as the ANE ignores it.
static sim_view attention(sim_translator *t, const mil_call *call, sim_view query) {
    sim_plan *plan = t->plan;
    int last = query.rank - 1;
    sim_view key = ane_sim_swap_axes(sim_argument(t, call, "key"), last - 1, last);
    sim_view zero = ane_sim_scalar(plan, 0), scores = ane_sim_matmul(plan, query, key, zero);
    sim_view scale = ane_sim_scalar(plan, 1 / sqrtf((float)query.dims[last]));
    scores = softmax(plan, ane_sim_combine(plan, MIL_MUL, scores, scale), 1u << last);
    return ane_sim_matmul(plan, scores, sim_argument(t, call, "value"), zero);
}

// Norms, pools, reductions and elementwise ops

// Computes x / sqrt(variance + epsilon) * gamma + beta, where x already has its mean subtracted.
static sim_view normalise(sim_translator *t, const mil_call *call, sim_view x, sim_view variance) {
    variance = ane_sim_combine(t->plan, MIL_ADD, variance, sim_argument(t, call, "epsilon"));
    sim_view scale = ane_sim_map(t->plan, ane_sim_function(MIL_RSQRT), variance);
    x = ane_sim_combine(t->plan, MIL_MUL, x, scale);
    x = combine_along(t, call, MIL_MUL, x, call->axes, "gamma");
    return combine_along(t, call, MIL_ADD, x, call->axes, "beta");
}

static sim_view layer_norm(sim_translator *t, const mil_call *call, sim_view x) {
    sim_plan *plan = t->plan;
    x = ane_sim_combine(plan, MIL_SUB, x, ane_sim_reduce(plan, MIL_REDUCE_MEAN, x, call->axes));
    sim_view squares = ane_sim_combine(plan, MIL_MUL, x, x);
    return normalise(t, call, x, ane_sim_reduce(plan, MIL_REDUCE_MEAN, squares, call->axes));
}

static sim_view batch_norm(sim_translator *t, const mil_call *call, sim_view x) {
    sim_view variance = sim_argument(t, call, "variance");
    while (variance.rank < x.rank - 1) variance.dims[variance.rank++] = 1;
    return normalise(t, call, combine_along(t, call, MIL_SUB, x, call->axes, "mean"), variance);
}

static sim_view pool(sim_plan *plan, const mil_call *call, sim_view x) {
    mil_shape in = {3, {x.dims[0] * x.dims[1], x.rank == 4 ? x.dims[2] : 1, x.dims[x.rank - 1]}};
    mil_shape out = {
        3, {in.dims[0], x.rank == 4 ? call->shape.dims[2] : 1, mil_dim_from_end(&call->shape, 1)}};
    sim_step step = {.kind = SIM_POOL, .op = call->code, .view_count = 2, .window = call->window};
    step.counts_padding = ane_mil_number(call, "exclude_padding_from_average") == 0;
    step.views[1] = ane_sim_reshape(plan, x, &in);
    step.views[0] = ane_sim_tensor(plan, SIM_TEMPORARY, &out);
    ane_sim_add_step(plan, step);
    return step.views[0];
}

static sim_view reduce(sim_plan *plan, const mil_call *call, sim_view x) {
    if (call->code != MIL_REDUCE_LOG_SUM_EXP)
        return ane_sim_reduce(plan, call->code, x, call->axes);
    x = ane_sim_map(plan, ane_sim_function(MIL_EXP), x);
    x = ane_sim_reduce(plan, MIL_REDUCE_SUM, x, call->axes);
    return ane_sim_map(plan, ane_sim_function(call->code), x);
}

static sim_view unary(sim_translator *t, const mil_call *call, sim_view x) {
    sim_plan *plan = t->plan;
    if (ane_mil_argument(call, "epsilon"))
        x = ane_sim_combine(plan, MIL_ADD, x, sim_argument(t, call, "epsilon"));
    sim_function function = ane_sim_function(call->code);
    if (function) return ane_sim_map(plan, function, x);
    switch (call->code) {
        case MIL_RELU: return ane_sim_combine(plan, MIL_MAXIMUM, x, ane_sim_scalar(plan, 0));
        case MIL_SQUARE: return ane_sim_combine(plan, MIL_MUL, x, x);
        case MIL_GELU: return ane_sim_map(plan, ane_sim_gelu(call), x);
        case MIL_CLIP:
            x = ane_sim_combine(plan, MIL_MAXIMUM, x, sim_argument(t, call, "alpha"));
            return ane_sim_combine(plan, MIL_MINIMUM, x, sim_argument(t, call, "beta"));
        default: return ane_sim_unsupported(plan, call->code);
    }
}

static bool is_scalar(const mil_variable *variable, double number) {
    const mil_literal *literal = variable->value ? variable->value->literal : NULL;
    return literal && literal->kind == MIL_LITERAL_NUMBER && literal->number == number;
}

static sim_view binary(sim_translator *t, const mil_call *call, sim_view x) {
    if (t->variables[mil_input(call, 0)->index].includes_bias) return x;
    if (call->code == MIL_POW && is_scalar(mil_input(call, 1), -0.5))
        return ane_sim_map(t->plan, ane_sim_function(MIL_RSQRT), x);
    sim_view y = sim_argument(t, call, "y");
    if (call->code == MIL_REAL_DIV) return divide(t->plan, x, y);
    return ane_sim_combine(t->plan, call->code, x, y);
}

// The simulator holds every type as fp16. That is exact for a bool (0 or 1) and an int8. An fp32
// input or constant is rounded to fp16 when it is read, so a cast between floats has nothing to do.
static sim_view cast(sim_plan *plan, const mil_call *call, sim_view x) {
    if (call->element.family == MIL_FLOAT) return x;
    if (call->element.family == MIL_INT) return ane_sim_map(plan, ane_sim_to_int8, x);
    if (call->element.family != MIL_BOOL) return ane_sim_unsupported(plan, call->code);
    return ane_sim_combine(plan, MIL_NOT_EQUAL, x, ane_sim_scalar(plan, 0));
}

// Translates the ops that each need code of their own.
static sim_view translate_by_op(sim_translator *t, const mil_statement *statement, sim_view x) {
    const mil_call *call = statement->call;
    sim_plan *plan = t->plan;
    switch (call->code) {
        case MIL_CONV:
        case MIL_CONV_TRANSPOSE:
        case MIL_MATMUL:
        case MIL_LINEAR: return ane_sim_translate_matmul(t, statement, x);
        case MIL_ATTENTION: return attention(t, call, x);
        case MIL_SOFTMAX: return softmax(plan, x, call->axes);
        case MIL_LAYER_NORM: return layer_norm(t, call, x);
        case MIL_BATCH_NORM: return batch_norm(t, call, x);
        case MIL_MAX_POOL:
        case MIL_AVG_POOL: return pool(plan, call, x);
        case MIL_CAST: return cast(plan, call, x);
        case MIL_SELECT:
            return ane_sim_select(plan, sim_argument(t, call, "cond"), x,
                                  sim_argument(t, call, "b"));
        default: return ane_sim_unsupported(plan, call->code);
    }
}

static sim_view translate_by_group(sim_translator *t, const mil_statement *statement) {
    const mil_call *call = statement->call;
    sim_view x = ane_sim_view_of(t, mil_input(call, 0));
    switch (call->op->group) {
        case MIL_UNARY: return unary(t, call, x);
        case MIL_BINARY:
        case MIL_COMPARISON: return binary(t, call, x);
        case MIL_REDUCTION: return reduce(t->plan, call, x);
        case MIL_RENAMING: return x;
        case MIL_MOVEMENT: return ane_sim_translate_movement(t, call, x);
        case MIL_MULTIPLY_ACCUMULATE:
        case MIL_OTHER: return translate_by_op(t, statement, x);
    }
    return ane_sim_unsupported(t->plan, call->code);
}

sim_view ane_sim_translate(sim_translator *t, const mil_statement *statement) {
    return ane_sim_reshape(t->plan, translate_by_group(t, statement), &statement->call->shape);
}
