// Batch normalisation. Parts divide the channels.
#include <math.h>

#include "ane_train/cpu/kernels/kernels.h"

// A tensor as [rows, channels, cells].
typedef struct {
    size_t rows, channels, cells;
} extent;

static extent extent_of(const ane_value *x) {
    return (extent){ane_dim(x, 0), ane_dim(x, 1), ane_dims_from(x, 2)};
}

// The mean over one channel of (a - shift), times (b - shift) unless `b` is NULL.
static float channel_mean(extent e, size_t channel, const float *mask, const float *a,
                          const float *b, float shift) {
    double total = 0, count = 0;
    for (size_t row = 0; row < e.rows; row++) {
        if (mask[row] == 0) continue;
        size_t at = (row * e.channels + channel) * e.cells;
        vec sum = {0};
        for (size_t i = 0; i < e.cells; i += LANES) {
            size_t left = e.cells - i;
            vec term = load_some(a + at + i, left) - shift;
            if (b) term *= load_some(b + at + i, left) - shift;
            sum += keep(first_lanes(left), term);
        }
        total += lane_sum(sum);
        count += (double)e.cells;
    }
    return count > 0 ? (float)(total / count) : 0;
}

void KERNEL(batch_stats)(const ane_cpu_step *step, const ane_part *part) {
    extent e = extent_of(step->node->operands[0]);
    const float *x = step->in[0], *mask = step->in[1];
    ane_range channels = ane_share(part, e.channels, 1);
    for (size_t channel = channels.begin; channel < channels.end; channel++) {
        float mean = channel_mean(e, channel, mask, x, NULL, 0);
        step->out[channel] = mean;
        step->out[e.channels + channel] = channel_mean(e, channel, mask, x, x, mean);
    }
}

void KERNEL(batch_norm)(const ane_cpu_step *step, const ane_part *part) {
    extent e = extent_of(step->node);
    const float *x = step->in[0], *stats = step->in[1];
    ane_range channels = ane_share(part, e.channels, 1);
    for (size_t channel = channels.begin; channel < channels.end; channel++) {
        float mean = stats[channel];
        float scale = 1 / sqrtf(stats[e.channels + channel] + step->node->attributes.scalar);
        for (size_t row = 0; row < e.rows; row++) {
            size_t at = (row * e.channels + channel) * e.cells;
            for (size_t i = at; i < at + e.cells; i++) step->out[i] = (x[i] - mean) * scale;
        }
    }
}

void KERNEL(batch_norm_grad)(const ane_cpu_step *step, const ane_part *part) {
    extent e = extent_of(step->node);
    const float *n = step->in[0], *stats = step->in[1], *mask = step->in[2], *g = step->in[3];
    ane_range channels = ane_share(part, e.channels, 1);
    for (size_t channel = channels.begin; channel < channels.end; channel++) {
        float scale = 1 / sqrtf(stats[e.channels + channel] + step->node->attributes.scalar);
        float mean_g = channel_mean(e, channel, mask, g, NULL, 0);
        float slope = channel_mean(e, channel, mask, g, n, 0);
        for (size_t row = 0; row < e.rows; row++) {
            size_t at = (row * e.channels + channel) * e.cells;
            float factor = mask[row] * scale;
            for (size_t i = at; i < at + e.cells; i++)
                step->out[i] = factor * (g[i] - mean_g - n[i] * slope);
        }
    }
}
