// Kernels over the last axis: softmax, normalisation and cross-entropy.
#include "ane_train/cpu/kernels/functions.h"
#include "ane_train/cpu/kernels/kernels.h"

INLINE float row_largest(const float *x, size_t width) {
    vec largest = splat(-INFINITY);
    for (size_t i = 0; i < width; i += LANES)
        largest =
            choose(first_lanes(width - i), larger(largest, load_some(x + i, width - i)), largest);
    return lane_largest(largest);
}

INLINE float row_sum(const float *x, size_t width) {
    vec sum = {0};
    for (size_t i = 0; i < width; i += LANES) sum += load_some(x + i, width - i);
    return lane_sum(sum);
}

// The sum of (a - a_mean) (b - b_mean).
INLINE float row_dot(const float *a, float a_mean, const float *b, float b_mean, size_t width) {
    vec sum = {0};
    for (size_t i = 0; i < width; i += LANES) {
        size_t left = width - i;
        vec product = (load_some(a + i, left) - a_mean) * (load_some(b + i, left) - b_mean);
        sum += keep(first_lanes(left), product);
    }
    return lane_sum(sum);
}

// Sums exp(x - shift), and writes the terms unless `out` is NULL.
INLINE float row_exp(const float *x, float shift, float *out, size_t width) {
    vec sum = {0};
    for (size_t i = 0; i < width; i += LANES) {
        size_t left = width - i;
        vec terms = keep(first_lanes(left), vec_exp(load_some(x + i, left) - shift));
        if (out) store_some(out + i, terms, left);
        sum += terms;
    }
    return lane_sum(sum);
}

// out = (x - shift) factor
INLINE void row_scale(const float *x, float shift, float factor, float *out, size_t width) {
    for (size_t i = 0; i < width; i += LANES)
        store_some(out + i, (load_some(x + i, width - i) - shift) * factor, width - i);
}

void KERNEL(softmax)(const ane_cpu_step *step, const ane_part *part) {
    size_t width = ane_dim(step->node, -1);
    ane_range rows = ane_share(part, step->count / width, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = step->in[0] + row * width;
        float *out = step->out + row * width;
        size_t seen = step->node->attributes.causal ? row % width + 1 : width;
        float sum = row_exp(x, row_largest(x, seen), out, seen);
        row_scale(out, 0, 1 / sum, out, seen);
        fill_floats(out + seen, 0, width - seen);
    }
}

void KERNEL(softmax_grad)(const ane_cpu_step *step, const ane_part *part) {
    size_t width = ane_dim(step->node, -1);
    ane_range rows = ane_share(part, step->count / width, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *y = step->in[0] + row * width, *g = step->in[1] + row * width;
        float *out = step->out + row * width;
        float dot = row_dot(y, 0, g, 0, width);
        for (size_t i = 0; i < width; i += LANES) {
            size_t left = width - i;
            store_some(out + i, load_some(y + i, left) * (load_some(g + i, left) - dot), left);
        }
    }
}

typedef struct {
    float mean, scale;
} row_statistics;

INLINE row_statistics measure_row(const ane_attributes *attributes, const float *x, size_t width) {
    float share = 1 / (float)width;
    float mean = attributes->centered ? row_sum(x, width) * share : 0;
    float variance = row_dot(x, mean, x, mean, width) * share;
    return (row_statistics){mean, 1 / sqrtf(variance + attributes->scalar)};
}

void KERNEL(normalize)(const ane_cpu_step *step, const ane_part *part) {
    size_t width = ane_dim(step->node, -1);
    ane_range rows = ane_share(part, step->count / width, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = step->in[0] + row * width;
        row_statistics statistics = measure_row(&step->node->attributes, x, width);
        row_scale(x, statistics.mean, statistics.scale, step->out + row * width, width);
    }
}

void KERNEL(normalize_grad)(const ane_cpu_step *step, const ane_part *part) {
    const ane_attributes *attributes = &step->node->attributes;
    size_t width = ane_dim(step->node, -1);
    float share = 1 / (float)width;
    ane_range rows = ane_share(part, step->count / width, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = step->in[0] + row * width, *g = step->in[1] + row * width;
        float *out = step->out + row * width;
        row_statistics s = measure_row(attributes, x, width);
        float mean_g = attributes->centered ? row_sum(g, width) * share : 0;
        float slope = row_dot(x, s.mean, g, 0, width) * share * s.scale * s.scale;
        for (size_t i = 0; i < width; i += LANES) {
            size_t left = width - i;
            vec along = (load_some(x + i, left) - s.mean) * slope;
            store_some(out + i, (load_some(g + i, left) - mean_g - along) * s.scale, left);
        }
    }
}

void KERNEL(cross_entropy)(const ane_cpu_step *step, const ane_part *part) {
    size_t classes = ane_dim(step->node->operands[0], -1);
    float smoothing = step->node->attributes.scalar;
    ane_range rows = ane_share(part, step->count, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = step->in[0] + row * classes;
        float largest = row_largest(x, classes), target = x[(size_t)step->in[1][row]];
        if (smoothing != 0) target += smoothing * (row_sum(x, classes) / (float)classes - target);
        step->out[row] = logf(row_exp(x, largest, NULL, classes)) + (largest - target);
    }
}

void KERNEL(cross_entropy_grad)(const ane_cpu_step *step, const ane_part *part) {
    size_t classes = ane_dim(step->node, -1);
    float smoothing = step->node->attributes.scalar, spread = smoothing / (float)classes;
    ane_range rows = ane_share(part, step->count / classes, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = step->in[0] + row * classes;
        float *out = step->out + row * classes, g = step->in[2][row];
        float share = 1 / row_exp(x, row_largest(x, classes), out, classes);
        int32_t label = (int32_t)step->in[1][row];
        for (size_t i = 0; i < classes; i += LANES) {
            vec target = keep(lane_numbers() + (int32_t)i == label, splat(1 - smoothing)) + spread;
            store_some(out + i, (load_some(out + i, classes - i) * share - target) * g,
                       classes - i);
        }
    }
}
