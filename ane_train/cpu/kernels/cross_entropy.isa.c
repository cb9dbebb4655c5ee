// Cross-entropy and its gradient. With few classes a row would not fill its vectors, and would wait
// on its own sums, so each lane takes a row instead.
#include "ane_train/cpu/kernels/kernels.h"
#include "ane_train/cpu/kernels/rows.h"

enum { FEW_CLASSES = 32 };

// Up to LANES rows, one in each lane.
typedef struct {
    vec classes[FEW_CLASSES];
    vec largest;
    ivec labels;
} turned_rows;

INLINE void turn_rows(const ane_cpu_step *step, size_t row, size_t rows, size_t classes,
                      turned_rows *to) {
    const float *x = step->in[0] + row * classes;
    for (size_t first = 0; first < classes; first += LANES) {
        vec square[LANES];
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            square[i] = i < rows ? load_some(x + i * classes + first, classes - first) : splat(0);
        transpose(square);
        UNROLL
        for (size_t i = 0; i < LANES; i++) to->classes[first + i] = square[i];
    }
    to->largest = splat(-INFINITY);
    for (size_t i = 0; i < classes; i++) to->largest = larger(to->largest, to->classes[i]);
    to->labels = __builtin_convertvector(load_some(step->in[1] + row, rows), ivec);
}

static void losses_of_few(const ane_cpu_step *step, size_t row, size_t rows, size_t classes) {
    turned_rows t;
    turn_rows(step, row, rows, classes, &t);
    vec target = {0}, sum = {0}, exps = {0};
    for (size_t i = 0; i < classes; i++) {
        target += keep(t.labels == (int32_t)i, t.classes[i]);
        sum += t.classes[i];
        exps += vec_exp(t.classes[i] - t.largest);
    }
    float smoothing = step->node->attributes.scalar;
    if (smoothing != 0) target += smoothing * (sum / (float)classes - target);
    store_some(step->out + row, apply_unary(ANE_UNARY_LOG, exps) + (t.largest - target), rows);
}

static void gradients_of_few(const ane_cpu_step *step, size_t row, size_t rows, size_t classes) {
    turned_rows t;
    turn_rows(step, row, rows, classes, &t);
    vec exps = {0};
    for (size_t i = 0; i < classes; i++) exps += t.classes[i] = vec_exp(t.classes[i] - t.largest);
    float smoothing = step->node->attributes.scalar, spread = smoothing / (float)classes;
    vec share = 1 / exps, g = load_some(step->in[2] + row, rows);
    for (size_t first = 0; first < classes; first += LANES) {
        vec square[LANES];
        UNROLL
        for (size_t i = 0; i < LANES; i++) {
            vec target = keep(t.labels == (int32_t)(first + i), splat(1 - smoothing)) + spread;
            square[i] = (t.classes[first + i] * share - target) * g;
        }
        transpose(square);
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            if (i < rows)
                store_some(step->out + (row + i) * classes + first, square[i], classes - first);
    }
}

static float loss_of_many(const ane_cpu_step *step, size_t row, size_t classes) {
    const float *x = step->in[0] + row * classes;
    float smoothing = step->node->attributes.scalar;
    float largest = row_largest(x, classes), target = x[(size_t)step->in[1][row]];
    if (smoothing != 0) target += smoothing * (row_sum(x, classes) / (float)classes - target);
    return logf(row_exp(x, largest, NULL, classes)) + (largest - target);
}

static void gradient_of_many(const ane_cpu_step *step, size_t row, size_t classes) {
    const float *x = step->in[0] + row * classes;
    float smoothing = step->node->attributes.scalar, spread = smoothing / (float)classes;
    float *out = step->out + row * classes, g = step->in[2][row];
    float share = 1 / row_exp(x, row_largest(x, classes), out, classes);
    int32_t label = (int32_t)step->in[1][row];
    for (size_t i = 0; i < classes; i += LANES) {
        vec target = keep(lane_numbers() + (int32_t)i == label, splat(1 - smoothing)) + spread;
        store_some(out + i, (load_some(out + i, classes - i) * share - target) * g, classes - i);
    }
}

void KERNEL(cross_entropy)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t classes = ane_cpu_dim(step->node->operands[0], -1);
    ane_cpu_range rows = ane_cpu_share(part, step->count, 1);
    if (classes <= FEW_CLASSES)
        for (size_t row = rows.begin; row < rows.end; row += LANES)
            losses_of_few(step, row, rows.end - row, classes);
    else
        for (size_t row = rows.begin; row < rows.end; row++)
            step->out[row] = loss_of_many(step, row, classes);
}

void KERNEL(cross_entropy_grad)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t classes = ane_cpu_dim(step->node, -1);
    ane_cpu_range rows = ane_cpu_share(part, step->count / classes, 1);
    if (classes <= FEW_CLASSES)
        for (size_t row = rows.begin; row < rows.end; row += LANES)
            gradients_of_few(step, row, rows.end - row, classes);
    else
        for (size_t row = rows.begin; row < rows.end; row++) gradient_of_many(step, row, classes);
}
