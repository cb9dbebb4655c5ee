// Batch normalisation of a tensor that lies as [rows, pixels, channels]. The parts divide the rows.
#include <math.h>

#include "ane_train/cpu/kernels/kernels.h"

typedef struct {
    size_t rows, pixels, channels;
} extent;

static extent extent_of(const ane_cpu_step *step) {
    const ane_value *x = step->node->operands[0];
    return (extent){ane_cpu_dim(x, 0), ane_cpu_dims_from(x, 2), ane_cpu_dim(x, 1)};
}

// Adds one row's sums of a and of a b to those of a vector of channels. Without b, they are sums of
// d and d d for d = a - shift: a shift near the mean keeps a small variance from cancelling away.
INLINE void add_row(extent e, const float *a, const float *b, vec shift, size_t left, vec *sums) {
    vec first = {0}, second = {0};
    for (size_t at = 0; at < e.pixels * e.channels; at += e.channels) {
        vec value = load_some(a + at, left) - shift;
        first += value;
        second += value * (b ? load_some(b + at, left) : value);
    }
    sums[0] += first;
    sums[1] += second;
}

// Each part writes three rows of channels: its mean of a; then its mean of a b, or its variance of
// a; and in every channel the number of rows that it kept.
void KERNEL(batch_sums)(const ane_cpu_step *step, const ane_cpu_part *part) {
    extent e = extent_of(step);
    const float *a = step->in[0], *mask = step->in[1], *b = step->in[2];
    float *out = step->out + part->index * 3 * e.channels;
    ane_cpu_range rows = ane_cpu_share(part, e.rows, 1);
    for (size_t c = 0; c < e.channels; c += LANES) {
        size_t left = e.channels - c;
        vec mean = {0}, spread = {0};
        float kept = 0;
        for (size_t row = rows.begin; row < rows.end; row++) {
            if (mask[row] == 0) continue;
            size_t at = row * e.pixels * e.channels + c;
            if (!b && kept == 0) mean = load_some(a + at, left);
            vec sums[2] = {0};
            add_row(e, a + at, b ? b + at : NULL, b ? splat(0) : mean, left, sums);
            float share = 1 / ++kept, each = 1 / (float)e.pixels;
            vec move = (b ? sums[0] * each - mean : sums[0] * each) * share;
            spread += (sums[1] * each - spread) * share;
            if (!b) spread -= move * move;
            mean += move;
        }
        store_some(out + c, mean, left);
        store_some(out + e.channels + c, spread, left);
        store_some(out + 2 * e.channels + c, splat(kept), left);
    }
}

void KERNEL(batch_means)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t channels = step->count / 2, apart = 3 * channels, end = step->partials * apart;
    bool variances = step->node->op == ANE_OP_BATCH_STATS;
    ane_cpu_range range = ane_cpu_share(part, channels, ANE_CPU_LINE);
    for (size_t c = range.begin; c < range.end; c++) {
        const float *means = step->in[0] + c, *spreads = means + channels,
                    *kept = spreads + channels;
        double rows = 0, mean = 0, spread = 0;
        for (size_t at = 0; at < end; at += apart) rows += kept[at];
        rows = ANE_MAX(rows, 1);
        for (size_t at = 0; at < end; at += apart) mean += means[at] * (kept[at] / rows);
        for (size_t at = 0; at < end; at += apart) {
            double offset = variances ? means[at] - mean : 0;
            spread += (spreads[at] + offset * offset) * (kept[at] / rows);
        }
        step->out[c] = (float)mean;
        step->out[channels + c] = (float)(variances && spread < 0 ? 0 : spread);
    }
}

// Writes each channel's scale, 1 / sqrt(variance + epsilon), to the scratch, and returns it.
static const float *channel_scales(const ane_cpu_step *step, const ane_cpu_part *part,
                                   size_t channels) {
    const float *variances = step->in[1] + channels;
    float epsilon = step->node->attributes.scalar, *scales = part->scratch;
    for (size_t c = 0; c < channels; c++) scales[c] = 1 / sqrtf(variances[c] + epsilon);
    return scales;
}

void KERNEL(batch_norm)(const ane_cpu_step *step, const ane_cpu_part *part) {
    extent e = extent_of(step);
    const float *x = step->in[0], *means = step->in[1];
    const float *scales = channel_scales(step, part, e.channels);
    float *out = step->out;
    ane_cpu_range pixels = ane_cpu_share(part, e.rows * e.pixels, 1);
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel++)
        for (size_t c = 0; c < e.channels; c += LANES) {
            size_t at = pixel * e.channels + c, left = e.channels - c;
            vec centered = load_some(x + at, left) - load_some(means + c, left);
            store_some(out + at, centered * load_some(scales + c, left), left);
        }
}

void KERNEL(batch_norm_grad)(const ane_cpu_step *step, const ane_cpu_part *part) {
    extent e = extent_of(step);
    const float *n = step->in[0], *g = step->in[3], *means = step->in[4];
    const float *scales = channel_scales(step, part, e.channels), *slopes = means + e.channels;
    float *out = step->out;
    ane_cpu_range rows = ane_cpu_share(part, e.rows, 1);
    for (size_t row = rows.begin; row < rows.end; row++) {
        float kept = step->in[2][row];
        for (size_t pixel = row * e.pixels; pixel < (row + 1) * e.pixels; pixel++)
            for (size_t c = 0; c < e.channels; c += LANES) {
                size_t at = pixel * e.channels + c, left = e.channels - c;
                vec rest = load_some(g + at, left) - load_some(means + c, left) -
                           load_some(n + at, left) * load_some(slopes + c, left);
                store_some(out + at, rest * load_some(scales + c, left) * kept, left);
            }
    }
}
