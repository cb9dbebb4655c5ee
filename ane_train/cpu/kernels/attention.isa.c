// The kernels of attention, which fuse_attention.c defines. Each works on strips of a few rows of
// one head, and a strip of causal attention takes only the keys that its last query sees.
#include "ane_train/cpu/kernels/kernels.h"
#include "ane_train/cpu/kernels/rows.h"
#include "ane_train/cpu/scratch.h"

enum { STRIP = ANE_CPU_ATTENTION_STRIP };

typedef struct {
    size_t matrix, row, rows;
} strip;

// Returns the strips that a part computes, of a stack of matrices with this many rows.
static ane_cpu_range strips_of(const ane_cpu_part *part, size_t matrices, size_t rows) {
    return ane_cpu_share(part, matrices * ane_cpu_divide_up(rows, STRIP), 1);
}

static strip strip_at(size_t index, size_t rows) {
    size_t strips = ane_cpu_divide_up(rows, STRIP), row = index % strips * STRIP;
    return (strip){index / strips, row, ANE_MIN(rows - row, STRIP)};
}

// Returns the offset of a row of one matrix, in a stack of matrices [rows, size].
static size_t locate(ane_cpu_head_view view, size_t rows, size_t size, size_t matrix, size_t row) {
    return view.offset + (matrix / view.heads * rows + row) * view.row_stride +
           matrix % view.heads * size;
}

static size_t keys_seen(const ane_cpu_attention *a, size_t query) {
    return a->causal ? query + 1 : a->keys;
}

// Computes out = softmax(scale scores), and changes the scores.
INLINE void weights_of_row(float *scores, float scale, float *out, size_t width) {
    row_scale(scores, 0, scale, scores, width);
    float sum = row_exp(scores, row_largest(scores, width), scores, width);
    row_scale(scores, 0, 1 / sum, out, width);
}

// Computes out = scale weights (g - sum(weights g)).
INLINE void gradient_of_row(const float *weights, const float *g, float scale, float *out,
                            size_t width) {
    float dot = row_dot(weights, 0, g, 0, width);
    for (size_t i = 0; i < width; i += LANES) {
        size_t left = width - i;
        vec slope = load_some(weights + i, left) * (load_some(g + i, left) - dot);
        store_some(out + i, slope * scale, left);
    }
}

// Multiplies the first operand [queries, size] by the transpose of the second [keys, size], and
// turns each row of that product into weights. If `weights` are given, it gives their gradient.
INLINE void compute_rows(const ane_cpu_step *step, const ane_cpu_part *part, const float *weights) {
    const ane_cpu_attention *a = &step->attention;
    ane_cpu_attention_scratch scratch = ane_cpu_attention_scratch_of(a);
    size_t offsets[STRIP], packed = SIZE_MAX;
    space_evenly(offsets, STRIP, a->in[0].row_stride);
    ane_cpu_multiply_args product = {.offsets = offsets,
                                     .runs = 1,
                                     .run_length = a->size,
                                     .step = 1,
                                     .b = part->scratch,
                                     .b_stride = scratch.stride,
                                     .sums = part->scratch + scratch.scores,
                                     .sums_stride = scratch.stride};
    ane_cpu_range strips = strips_of(part, a->matrices, a->queries);
    for (size_t index = strips.begin; index < strips.end; index++) {
        strip s = strip_at(index, a->queries);
        if (packed != s.matrix / a->group) {
            packed = s.matrix / a->group;
            ane_cpu_operand keys = {
                .view = {.row_stride = a->in[1].row_stride, .transposed = true},
                .data = step->in[1] + locate(a->in[1], a->keys, a->size, packed, 0)};
            ane_cpu_pack(&keys, (ane_cpu_block){0, a->size, 0, a->keys}, part->scratch,
                         scratch.stride);
        }
        product.a = step->in[0] + locate(a->in[0], a->queries, a->size, s.matrix, s.row);
        product.rows = s.rows;
        product.columns = ane_round_up(keys_seen(a, s.row + s.rows - 1), ANE_CPU_LINE);
        ane_cpu_multiply_dense(&product);
        for (size_t i = 0; i < s.rows; i++) {
            size_t at = (s.matrix * a->queries + s.row + i) * a->keys;
            size_t seen = keys_seen(a, s.row + i);
            float *scores = product.sums + i * scratch.stride, *out = step->out + at;
            if (weights)
                gradient_of_row(weights + at, scores, a->scale, out, seen);
            else
                weights_of_row(scores, a->scale, out, seen);
            fill_floats(out + seen, 0, a->keys - seen);
        }
    }
}

void KERNEL(attention_weights)(const ane_cpu_step *step, const ane_cpu_part *part) {
    compute_rows(step, part, NULL);
}

void KERNEL(attention_weights_grad)(const ane_cpu_step *step, const ane_cpu_part *part) {
    compute_rows(step, part, step->in[2]);
}

// Computes out[t, :] = the sum over the keys s of weights[t, s] b[s, :].
static void sum_over_keys(const ane_cpu_step *step, strip s, ane_cpu_multiply_args *sum) {
    const ane_cpu_attention *a = &step->attention;
    sum->a = step->in[0] + (s.matrix * a->queries + s.row) * a->keys;
    sum->b = step->in[1] + locate(a->in[1], a->keys, a->size, s.matrix / a->group, 0);
    sum->run_length = keys_seen(a, s.row + s.rows - 1);
    ane_cpu_multiply_dense(sum);
}

// Computes out[s, :] = the sum over a group's heads and their queries t of weights[t, s] b[t, :].
static void sum_over_queries(const ane_cpu_step *step, strip s, ane_cpu_multiply_args *sum) {
    const ane_cpu_attention *a = &step->attention;
    size_t first = a->causal ? s.row : 0;
    sum->run_length = a->queries - first;
    for (size_t head = 0; head < a->group; head++) {
        size_t matrix = s.matrix * a->group + head;
        sum->a = step->in[0] + (matrix * a->queries + first) * a->keys + s.row;
        sum->b = step->in[1] + locate(a->in[1], a->queries, a->size, matrix, first);
        sum->add = head > 0;
        ane_cpu_multiply_dense(sum);
    }
}

void KERNEL(attention_sum)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_cpu_attention *a = &step->attention;
    size_t offsets[STRIP], rows = a->transposed ? a->keys : a->queries;
    space_evenly(offsets, STRIP, a->transposed ? 1 : a->keys);
    ane_cpu_multiply_args sum = {.columns = a->size,
                                 .offsets = offsets,
                                 .runs = 1,
                                 .step = a->transposed ? a->keys : 1,
                                 .b_stride = a->in[1].row_stride,
                                 .sums_stride = a->out.row_stride};
    ane_cpu_range strips = strips_of(part, a->matrices / (a->transposed ? a->group : 1), rows);
    for (size_t index = strips.begin; index < strips.end; index++) {
        strip s = strip_at(index, rows);
        sum.rows = s.rows;
        sum.sums = step->out + locate(a->out, rows, a->size, s.matrix, s.row);
        (a->transposed ? sum_over_queries : sum_over_keys)(step, s, &sum);
    }
}
