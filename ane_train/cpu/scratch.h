// How matmuls and convolutions divide a part's scratch memory. All offsets and sizes are in floats.
// The planner needs the totals, and the kernels need the offsets.
#pragma once

#include "ane_train/cpu/step.h"

// The distance between packed rows is an odd number of cache lines, so that the rows fall into
// different sets of the cache.
enum { ANE_CPU_PACKED_STRIDE = ANE_CPU_DEPTH + ANE_CPU_LINE };

// Reserves `floats` at the end of the scratch, whose size is *total, and returns their offset.
static inline size_t ane_cpu_reserve_scratch(size_t *total, size_t floats) {
    size_t start = *total;
    *total += ane_round_up(floats, ANE_CPU_LINE);
    return start;
}

typedef struct {
    size_t rows;  // The rows that each panel of `sums` has room for.
    size_t b, a, transposed_bytes, sums, total;
} ane_cpu_matmul_scratch;

static inline ane_cpu_matmul_scratch ane_cpu_matmul_scratch_of(const ane_cpu_matmul *matmul) {
    ane_cpu_matmul_scratch s = {
        .rows = ane_round_up(ANE_MIN(matmul->m, ANE_CPU_ROW_BLOCK), ANE_CPU_LINE)};
    // Short sums are finished a pass at a time, and a pass has at most two panels.
    size_t panels = matmul->k > ANE_CPU_DEPTH ? ANE_CPU_PANEL_GROUP : 2;
    s.b = ane_cpu_reserve_scratch(&s.total, ANE_CPU_DEPTH * ANE_CPU_PANEL);
    s.a = ane_cpu_reserve_scratch(&s.total, (s.rows + ANE_CPU_LINE) * ANE_CPU_PACKED_STRIDE);
    s.transposed_bytes = ane_cpu_reserve_scratch(&s.total, s.rows * ANE_CPU_DEPTH / sizeof(float));
    s.sums = ane_cpu_reserve_scratch(&s.total, panels * s.rows * matmul->width);
    return s;
}

// Attention is computed for this many rows at a time.
enum { ANE_CPU_ATTENTION_STRIP = 16 };

// The scratch holds the transposed keys [size, stride] from offset 0, and a strip of scores.
typedef struct {
    size_t stride, scores, total;
} ane_cpu_attention_scratch;

static inline ane_cpu_attention_scratch ane_cpu_attention_scratch_of(const ane_cpu_attention *a) {
    // The stride is an odd number of cache lines, as that of packed rows is.
    ane_cpu_attention_scratch s = {.stride = ane_round_up(a->keys, ANE_CPU_LINE) | ANE_CPU_LINE};
    ane_cpu_reserve_scratch(&s.total, a->size * s.stride);
    s.scores = ane_cpu_reserve_scratch(&s.total, ANE_CPU_ATTENTION_STRIP * s.stride);
    return s;
}

// A convolution works on one zero-padded image [height, width, channels] at a time. A patch is the
// part of it under the kernel, and consists of kernel_height contiguous runs. For a 3 by 3 kernel
// with padding 1 over [28, 28, 8], `row` is 240, `run` is 24, `terms` is 72, `padded_run` is 32 and
// `patch` is 96.
typedef struct {
    size_t row, image;         // The floats in a row of the padded image, and in all of it.
    size_t run, terms;         // The floats in a run, and in a patch.
    size_t padded_run, patch;  // The same, with each run rounded up to whole lines.
    size_t pixels, filters;    // The result's pixels, and its channels rounded up to lines.
    size_t panel;              // The filters that are computed together.
    // Threads divide an image's filters into slices of this many. A fused pool needs them all.
    size_t slice;
    size_t band;                   // The rows of the result that are computed together.
    size_t padded, pixel_offsets;  // The padded image, and where each pixel's patch starts in it.
    size_t other_offsets;          // The offsets of a patch's elements, or of a gradient's rows.
    size_t sums, gradient, total;
} ane_cpu_conv_scratch;

static inline ane_cpu_conv_scratch ane_cpu_conv_scratch_of(const ane_cpu_step *step) {
    const ane_cpu_window *w = &step->conv;
    ane_cpu_conv_scratch s = {.row = (w->width + 2 * w->padding) * w->channels,
                              .run = w->kernel_width * w->channels,
                              .pixels = w->out_height * w->out_width,
                              .filters = ane_round_up(w->out_channels, ANE_CPU_LINE)};
    // The last padded run reads past the image.
    s.image = (w->height + 2 * w->padding) * s.row + ANE_CPU_LINE;
    s.terms = w->kernel_height * s.run;
    s.padded_run = ane_round_up(s.run, ANE_CPU_LINE);
    s.patch = w->kernel_height * s.padded_run;
    size_t columns = step->kind == ANE_CPU_KERNEL_CONV ? s.filters : s.patch;
    size_t unit = step->kind == ANE_CPU_KERNEL_CONV ? ANE_MAX(step->pool.stride, 1) : 1;
    size_t rows = ANE_MAX(ANE_CPU_BAND_FLOATS / (w->out_width * columns), 48 / w->out_width);
    s.panel = step->kind == ANE_CPU_KERNEL_CONV && w->panel ? w->panel : s.filters;
    s.slice = step->pool.stride ? s.filters : s.panel;
    if (s.panel < s.filters) {
        // A panel is fetched once for each band, so the bands are long and all about equal.
        size_t bands = ANE_MAX(s.pixels / ANE_CPU_BAND_PIXELS, 1);
        rows = ane_cpu_divide_up(w->out_height, bands);
    }
    s.band = ANE_MAX(rows / unit, 1) * unit;
    size_t floats_per_offset = sizeof(size_t) / sizeof(float),
           sums = s.band * w->out_width * columns;
    if (step->kind == ANE_CPU_KERNEL_CONV_GRAD_WEIGHT) sums = w->out_channels * s.patch;
    s.padded = ane_cpu_reserve_scratch(&s.total, s.image);
    s.pixel_offsets = ane_cpu_reserve_scratch(&s.total, s.pixels * floats_per_offset);
    s.other_offsets =
        ane_cpu_reserve_scratch(&s.total, ANE_MAX(s.patch, s.pixels) * floats_per_offset);
    s.sums = ane_cpu_reserve_scratch(&s.total, sums);
    // This holds a dense gradient, or for each filter a list of offsets and values.
    if (step->kind != ANE_CPU_KERNEL_CONV)
        s.gradient = ane_cpu_reserve_scratch(&s.total, 2 * s.pixels * s.filters);
    return s;
}
