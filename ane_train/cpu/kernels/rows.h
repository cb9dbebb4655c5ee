// Sums and scalings of one row.
#pragma once

#include "ane_train/cpu/kernels/functions.h"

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

// Returns the sum of (a - a_mean) * (b - b_mean).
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

// Computes out = (x - shift) * factor.
INLINE void row_scale(const float *x, float shift, float factor, float *out, size_t width) {
    for (size_t i = 0; i < width; i += LANES)
        store_some(out + i, (load_some(x + i, width - i) - shift) * factor, width - i);
}
