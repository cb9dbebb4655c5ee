// Kernels over the last axis: softmax and normalisation.
#include "ane_train/cpu/kernels/rows.h"

#include "ane_train/cpu/kernels/kernels.h"

void KERNEL(softmax)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t width = ane_cpu_dim(step->node, -1);
    ane_cpu_range rows = ane_cpu_share(part, step->count / width, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = step->in[0] + row * width;
        float *out = step->out + row * width;
        size_t seen = step->node->attributes.causal ? row % width + 1 : width;
        float sum = row_exp(x, row_largest(x, seen), out, seen);
        row_scale(out, 0, 1 / sum, out, seen);
        fill_floats(out + seen, 0, width - seen);
    }
}

void KERNEL(softmax_grad)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t width = ane_cpu_dim(step->node, -1);
    ane_cpu_range rows = ane_cpu_share(part, step->count / width, 1);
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

void KERNEL(normalize)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t width = ane_cpu_dim(step->node, -1);
    ane_cpu_range rows = ane_cpu_share(part, step->count / width, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = step->in[0] + row * width;
        row_statistics statistics = measure_row(&step->node->attributes, x, width);
        row_scale(x, statistics.mean, statistics.scale, step->out + row * width, width);
    }
}

void KERNEL(normalize_grad)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_attributes *attributes = &step->node->attributes;
    size_t width = ane_cpu_dim(step->node, -1);
    float share = 1 / (float)width;
    ane_cpu_range rows = ane_cpu_share(part, step->count / width, 1);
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

// Returns the position of a row's first maximum. A NaN counts as the maximum, as it does in
// PyTorch.
static size_t first_maximum(const float *x, size_t length) {
    size_t best = 0;
    for (size_t i = 1; i < length && !isnan(x[best]); i++)
        if (!(x[i] <= x[best])) best = i;
    return best;
}

void KERNEL(row_max)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t length = ane_cpu_dim(step->node->operands[0], -1);
    ane_cpu_range rows = ane_cpu_share(part, step->count, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = step->in[0] + row * length;
        step->out[row] = x[first_maximum(x, length)];
    }
}

void KERNEL(argmax)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t length = ane_cpu_dim(step->node->operands[0], -1);
    ane_cpu_range rows = ane_cpu_share(part, step->count, 1);
    for (size_t row = rows.begin; row < rows.end; row++)
        step->out[row] = (float)first_maximum(step->in[0] + row * length, length);
}
