// A pretrained transformer's residual stream can reach tens of thousands, where the device's sums
// overflow. Only norms read the stream, and a norm's result does not depend on its operand's scale.
// So the device can hold the stream divided by a power of two, which is exact. With a factor of 8:
//
//     x = x + h W           becomes   x' = x' + (h W) / 8,   or x' + (h / 8) W
//     norm(x, epsilon)      becomes   norm(x', epsilon / 64)
//     norm_grad(x, g)       becomes   norm_grad(x', g) / 8
//
// The form (h / 8) W keeps the matmul's sums in range, but loses more of its small products. It is
// used from the point at which the stream first grows large. Both forms are written with both
// multiplications, one of them by 1, so that equal blocks keep equal ops.
//
// A large value that is not in a stream, or that is too large even so, goes to the host.
#include "ane_train/compiler/scaling.h"

#include <math.h>

#include "ane_train/base/memory.h"
#include "ane_train/graph/ops.h"

// The limit leaves a factor of 2 for later batches before a pass counts as overflowed. The shifts
// are coarse, so that other batches lead to the same programs. Past the largest shift, the squares
// that a norm takes of the stream's ordinary elements would be too small for fp16.
static const float LIMIT = 8192;
enum { SHIFT_STEP = 3, LARGEST_SHIFT = 6 };

const char ane_compiler_too_large[] = "its values are too large for the device's fp16";

typedef struct {
    float reach;      // This is the peak of the value and of the terms that are summed into it.
    bool normalized;  // A norm reads it.
    bool in_stream;
    bool past_limit;  // It is added into a part of the stream that has grown large.
    // These are its copies in the new pass. The second is divided, and is made only in the stream.
    ane_value *plain, *scaled;
} value_state;

typedef struct {
    const ane_graph *old;
    const float *peaks;
    value_state *states;
    int shift;
    ane_graph *graph;
    float *new_peaks;  // This has room for every value of `graph`.
} scaler;

int ane_compiler_shift_for(float peak) {
    int shift = 0;
    while (shift <= LARGEST_SHIFT && isfinite(peak) && peak >= ldexpf(LIMIT, shift))
        shift += SHIFT_STEP;
    return shift;
}

static bool is_norm(const ane_value *value) {
    return value->op == ANE_OP_NORMALIZE || value->op == ANE_OP_NORMALIZE_GRAD;
}

static const ane_value *before_reshape(const ane_value *value) {
    return value->op == ANE_OP_RESHAPE ? value->operands[0] : value;
}

static bool reads_stream(const ane_value *value) {
    return is_norm(value) && before_reshape(value->operands[0])->op == ANE_OP_ADD;
}

bool ane_compiler_has_stream(const ane_pass *pass) {
    for (size_t id = 0; id < pass->graph->node_count; id++)
        if (reads_stream(pass->graph->nodes[id])) return true;
    return false;
}

static bool is_fixed_factor(const ane_value *value) {
    return value->op == ANE_OP_CONSTANT || value->op == ANE_OP_DROPOUT_MASK;
}

// Whether the value is divided by dividing this operand, along with any other such operand.
static bool scales_with(const ane_value *value, int operand) {
    if (value->op == ANE_OP_MUL)
        return is_fixed_factor(value->operands[!operand]) &&
               !is_fixed_factor(value->operands[operand]);
    return value->op == ANE_OP_ADD || value->op == ANE_OP_SUB || value->op == ANE_OP_RESHAPE;
}

// Sets each value's `reach` and `normalized`, and the shift that the largest stream needs.
static void choose_shift(scaler *s) {
    for (size_t id = 0; id < s->old->node_count; id++) {
        const ane_value *value = s->old->nodes[id];
        value_state *state = &s->states[id];
        state->reach = s->peaks[id];
        for (int i = 0; i < value->operand_count; i++)
            if (scales_with(value, i))
                state->reach = fmaxf(state->reach, s->states[value->operands[i]->id].reach);
        if (!reads_stream(value)) continue;
        value_state *sum = &s->states[before_reshape(value->operands[0])->id];
        sum->normalized = true;
        s->shift = ANE_MAX(s->shift, ANE_MIN(ane_compiler_shift_for(sum->reach), LARGEST_SHIFT));
    }
}

// Marks the large sums that norms read, and all the terms that are added into them.
static void find_stream(const scaler *s) {
    for (size_t id = s->old->node_count; id-- > 0;) {
        const ane_value *value = s->old->nodes[id];
        value_state *state = &s->states[id];
        if (state->normalized) state->past_limit = ane_compiler_shift_for(state->reach) > 0;
        state->in_stream |= state->past_limit;
        for (int i = 0; state->in_stream && i < value->operand_count; i++) {
            if (!scales_with(value, i)) continue;
            s->states[value->operands[i]->id].in_stream = true;
            s->states[value->operands[i]->id].past_limit |= state->past_limit;
        }
    }
}

static ane_value *with_peak(const scaler *s, ane_value *value, float peak) {
    if (value) s->new_peaks[value->id] = peak;
    return value;
}

// Appends x 2^exponent.
static ane_value *shifted(const scaler *s, ane_value *x, int exponent) {
    if (!x) return NULL;
    ane_value *factor = ane_scalar(s->graph, ldexpf(1, exponent));
    ane_value *product = ane_graph_append(s->graph, ANE_OP_MUL, ANE_OPERANDS(x, factor), x->shape,
                                          ANE_NO_ATTRIBUTES);
    return with_peak(s, product, ldexpf(s->new_peaks[x->id], exponent));
}

// Appends a copy of `value` with these operands, which make it 2^shift times smaller.
static ane_value *copy(const scaler *s, const ane_value *value, ane_value *const *operands,
                       int shift) {
    return with_peak(s, ane_graph_copy_node(s->graph, value, operands),
                     ldexpf(s->peaks[value->id], -shift));
}

static ane_value *copy_norm(const scaler *s, const ane_value *value, ane_value **operands) {
    const value_state *sum = &s->states[before_reshape(value->operands[0])->id];
    if (!sum->in_stream) return copy(s, value, operands, 0);
    ane_value norm = *value;
    norm.attributes.scalar = ldexpf(norm.attributes.scalar, -2 * s->shift);
    operands[0] = with_peak(s,
                            ane_graph_append(s->graph, ANE_OP_RESHAPE, &sum->scaled, 1,
                                             value->shape, ANE_NO_ATTRIBUTES),
                            s->new_peaks[sum->scaled->id]);
    ane_value *result = copy(s, &norm, operands, 0);
    return value->op == ANE_OP_NORMALIZE ? result : shifted(s, result, -s->shift);
}

// Sets a value's `plain` copy and, in the stream, its `scaled` one. The compiler later drops the
// copies that nothing uses.
static void copy_value(const scaler *s, const ane_value *value) {
    value_state *state = &s->states[value->id];
    ane_value *operands[ANE_MAX_OPERANDS] = {0};
    bool has_scaled_operand = false;
    for (int i = 0; i < value->operand_count; i++) {
        const value_state *operand = &s->states[value->operands[i]->id];
        bool scaled = state->in_stream && scales_with(value, i);
        operands[i] = scaled ? operand->scaled : operand->plain;
        has_scaled_operand |= scaled;
    }
    if (has_scaled_operand) {
        state->scaled = copy(s, value, operands, s->shift);
    } else if (state->in_stream && value->op == ANE_OP_MATMUL) {
        int before = state->past_limit ? s->shift : 0;
        operands[0] = shifted(s, operands[0], -before);
        state->scaled = shifted(s, copy(s, value, operands, before), before - s->shift);
    } else {
        state->plain =
            reads_stream(value) ? copy_norm(s, value, operands) : copy(s, value, operands, 0);
        if (state->in_stream) state->scaled = shifted(s, state->plain, -s->shift);
        return;
    }
    state->plain = shifted(s, state->scaled, s->shift);
}

static bool multiplies_data(const ane_value *value) {
    if (value->op != ANE_OP_MUL) return value->op == ANE_OP_MATMUL || value->op == ANE_OP_CONV;
    return !is_fixed_factor(value->operands[0]) && !is_fixed_factor(value->operands[1]);
}

// Marks the values of the new pass that are too large for the device, and that come from a product
// or a stream. That leaves out masks, which add large numbers to scores on purpose.
static void find_too_large(const scaler *s, bool *too_large) {
    for (size_t id = 0; id < s->old->node_count; id++) {
        const value_state *state = &s->states[id];
        if (state->in_stream) too_large[state->plain->id] = too_large[state->scaled->id] = true;
    }
    for (size_t id = 0; id < s->graph->node_count; id++) {
        const ane_value *value = s->graph->nodes[id];
        too_large[id] |= multiplies_data(value);
        for (int i = 0; i < value->operand_count; i++)
            too_large[id] |= too_large[value->operands[i]->id];
        too_large[id] &= ane_compiler_shift_for(s->new_peaks[id]) > 0;
    }
}

// Keeps on the host the values that are too large, and the ops that read them.
static ane_status choose_host_values(const scaler *s, ane_compiler_scaled_pass *out) {
    size_t count = s->graph->node_count;
    out->host_reasons = ane_alloc(count, sizeof *out->host_reasons);
    bool *too_large = ane_alloc(count, sizeof *too_large);
    ane_status status = out->host_reasons && too_large ? ANE_OK : ANE_E_MEMORY;
    if (!status) find_too_large(s, too_large);
    for (size_t id = 0; !status && id < count; id++) {
        const ane_value *value = s->graph->nodes[id];
        bool on_host = too_large[id];
        for (int i = 0; i < value->operand_count; i++) on_host |= too_large[value->operands[i]->id];
        if (on_host) out->host_reasons[id] = ane_compiler_too_large;
    }
    free(too_large);
    return status;
}

static ane_status rewrite(scaler *s, const ane_pass *pass, ane_compiler_scaled_pass *out) {
    ANE_TRY(ane_pass_create(pass->graph->batch, &out->pass));
    s->graph = out->pass->graph;
    out->pass->loss = pass->loss;
    out->pass->backward = pass->backward;
    choose_shift(s);
    find_stream(s);
    for (size_t id = 0; id < s->old->node_count; id++) {
        copy_value(s, s->old->nodes[id]);
        ANE_TRY(ane_graph_status(s->graph));
    }
    for (size_t i = 0; i < pass->result_count; i++) {
        ane_result result = pass->results[i];
        result.value = s->states[result.value->id].plain;
        ANE_TRY(ane_pass_add_result(out->pass, result));
    }
    return choose_host_values(s, out);
}

ane_status ane_compiler_scale_pass(const ane_pass *pass, const float *peaks,
                                   ane_compiler_scaled_pass *out) {
    // A matmul in the stream takes the most: itself, and three products that each have a constant.
    enum { MOST_COPIES = 7 };
    *out = (ane_compiler_scaled_pass){0};
    size_t count = pass->graph->node_count;
    scaler s = {.old = pass->graph,
                .peaks = peaks,
                .states = ane_alloc(count, sizeof *s.states),
                .new_peaks = ane_alloc(count, MOST_COPIES * sizeof *s.new_peaks)};
    ane_status status = s.states && s.new_peaks ? rewrite(&s, pass, out) : ANE_E_MEMORY;
    free(s.states);
    free(s.new_peaks);
    return status;
}

void ane_compiler_scaled_pass_free(ane_compiler_scaled_pass *scaled) {
    ane_pass_free(scaled->pass);
    free((void *)scaled->host_reasons);
}
