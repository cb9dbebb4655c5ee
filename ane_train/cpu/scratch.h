// Where products and convolutions keep things in a part's scratch. All places and sizes are in
// floats. The planner needs the totals, and the kernels the rest.
#pragma once

#include "ane_train/cpu/step.h"

// An odd number of lines, so that packed rows spread over the cache's sets.
enum { ANE_PACKED_STRIDE = ANE_DEPTH + ANE_LINE };

// Takes `floats` from the end of what is laid out so far.
static inline size_t ane_carve(size_t *total, size_t floats) {
    size_t start = *total;
    *total += ane_round_up(floats, ANE_LINE);
    return start;
}

typedef struct {
    size_t rows;  // That each panel of `sums` has room for.
    size_t b, a, turned, sums, total;
} ane_product_scratch;

static inline ane_product_scratch ane_product_scratch_of(const ane_product *product) {
    ane_product_scratch s = {.rows = ane_round_up(ANE_MIN(product->m, ANE_ROW_BLOCK), ANE_LINE)};
    size_t panels = product->k > ANE_DEPTH ? ANE_PANEL_GROUP : 1;
    s.b = ane_carve(&s.total, ANE_DEPTH * ANE_PANEL);
    s.a = ane_carve(&s.total, s.rows * ANE_PACKED_STRIDE);
    s.turned = ane_carve(&s.total, s.rows * ANE_DEPTH / sizeof(float));
    s.sums = ane_carve(&s.total, panels * s.rows * product->width);
    return s;
}

// A patch is the cells under the kernel: kernel_height runs of the padded image.
typedef struct {
    size_t row, image;            // The floats in a row of the padded image, and in all of it.
    size_t run, terms;            // The floats in a run, and in a patch.
    size_t padded_run, patch;     // The same, with each run rounded up to whole lines.
    size_t pixels, filters;       // Of the result. The filters are rounded up to whole lines.
    size_t band;                  // The rows of the result that are finished together.
    size_t padded, pixel_places;  // The padded image, and where each pixel's patch starts in it.
    size_t other_places;          // The places of a patch's cells, or of a gradient's rows.
    size_t sums, gradient, total;
} ane_conv_scratch;

static inline ane_conv_scratch ane_conv_scratch_of(const ane_cpu_step *step) {
    const ane_cpu_window *w = &step->conv;
    ane_conv_scratch s = {.row = (w->width + 2 * w->padding) * w->channels,
                          .run = w->kernel_width * w->channels,
                          .pixels = w->out_height * w->out_width,
                          .filters = ane_round_up(w->out_channels, ANE_LINE)};
    s.image = (w->height + 2 * w->padding) * s.row + ANE_LINE;  // Padded runs overshoot.
    s.terms = w->kernel_height * s.run;
    s.padded_run = ane_round_up(s.run, ANE_LINE);
    s.patch = w->kernel_height * s.padded_run;
    size_t columns = step->kind == ANE_KERNEL_CONV ? s.filters : s.patch;
    size_t unit = step->kind == ANE_KERNEL_CONV ? ANE_MAX(step->pool.stride, 1) : 1;
    size_t rows = ANE_MAX(ANE_BAND_FLOATS / (w->out_width * columns), 48 / w->out_width);
    s.band = ANE_MAX(rows / unit, 1) * unit;
    size_t place = sizeof(size_t) / sizeof(float), sums = s.band * w->out_width * columns;
    if (step->kind == ANE_KERNEL_CONV_GRAD_WEIGHT) sums = w->out_channels * s.patch;
    s.padded = ane_carve(&s.total, s.image);
    s.pixel_places = ane_carve(&s.total, s.pixels * place);
    s.other_places = ane_carve(&s.total, ANE_MAX(s.patch, s.pixels) * place);
    s.sums = ane_carve(&s.total, sums);
    // A dense gradient, or for each filter a list of places and values.
    if (step->kind != ANE_KERNEL_CONV) s.gradient = ane_carve(&s.total, 2 * s.pixels * s.filters);
    return s;
}
