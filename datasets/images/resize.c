// The sizes follow timm's transform for evaluation, and the arithmetic follows Pillow's, so that
// the same pixels give the same bytes. Rows are filtered first and then columns, with weights in
// fixed point, and each pass rounds to bytes. Only the pixels inside the crop are computed.
#include "datasets/images/resize.h"

#include <math.h>
#include <string.h>

enum { COLOURS = 3, FRACTION_BITS = 22, HALF = 1 << (FRACTION_BITS - 1) };

// One axis is resized from `size` pixels to `resized`, of which `count` from `start` are kept.
typedef struct {
    int size, resized, start, count;
} axis;

// Kept pixel i is a weighted sum of the pixels from spans[i].first up to spans[i].end. Its weights
// start at weights[i * stride].
typedef struct {
    struct {
        int first, end;
    } * spans;
    int32_t *weights;
    size_t stride;
} axis_filter;

// The bicubic filter is Keys's, with a = -0.5.
static double filter_at(ane_photo_interpolation interpolation, double distance) {
    double d = fabs(distance);
    if (interpolation == ANE_PHOTO_BILINEAR) return fmax(1 - d, 0);
    if (d < 1) return (1.5 * d - 2.5) * d * d + 1;
    return d < 2 ? -0.5 * (((d - 5) * d + 8) * d - 4) : 0;
}

// When the axis shrinks, the filter is widened by as much, so that it averages and does not alias.
static ane_status make_filter(axis a, ane_photo_interpolation interpolation, axis_filter *out) {
    double step = (double)a.size / a.resized, widening = fmax(step, 1);
    double reach = (interpolation == ANE_PHOTO_BILINEAR ? 1 : 2) * widening;
    out->stride = 2 * (size_t)ceil(reach) + 1;
    out->spans = ane_alloc((size_t)a.count, sizeof *out->spans);
    out->weights = ane_alloc((size_t)a.count * out->stride, sizeof *out->weights);
    if (!out->spans || !out->weights) return ANE_E_MEMORY;
    for (int i = 0; i < a.count; i++) {
        double centre = (a.start + i + 0.5) * step, total = 0;
        int first = out->spans[i].first = ANE_MAX((int)(centre - reach + 0.5), 0);
        int end = out->spans[i].end = ANE_MIN((int)(centre + reach + 0.5), a.size);
        for (int at = first; at < end; at++)
            total += filter_at(interpolation, (at + 0.5 - centre) / widening);
        int32_t *weights = out->weights + (size_t)i * out->stride;
        for (int at = first; at < end; at++) {
            double share = filter_at(interpolation, (at + 0.5 - centre) / widening) / total;
            weights[at - first] = (int32_t)lround(ldexp(share, FRACTION_BITS));
        }
    }
    return ANE_OK;
}

// The picture is resized until it just covers the crop divided by its share. timm rounds the longer
// side down for a square crop, and otherwise to the nearest. rint() rounds halves to even, as
// Python does.
static void choose_sizes(const ane_photo_preprocessing *how, axis *across, axis *down) {
    double width = floor(across->count / how->crop), height = floor(down->count / how->crop);
    if (!how->squash) {
        double (*whole)(double) = width == height ? floor : rint;
        if (across->size * height < down->size * width)
            height = whole(width * down->size / across->size);
        else
            width = whole(height * across->size / down->size);
    }
    // Only a sliver of a picture, enlarged many thousand times, reaches this limit.
    across->resized = (int)fmin(width, INT32_MAX);
    down->resized = (int)fmin(height, INT32_MAX);
    across->start = (int)rint((across->resized - across->count) / 2.0);
    down->start = (int)rint((down->resized - down->count) / 2.0);
}

static uint8_t colour_on_white(const ane_image_bitmap *bitmap, size_t pixel, size_t colour) {
    size_t channels = (size_t)bitmap->channels, at = pixel * channels;
    float value = ane_image_bitmap_value(bitmap, at + (channels < COLOURS ? 0 : colour));
    float opaque = bitmap->sixteen_bits ? UINT16_MAX : UINT8_MAX;
    float alpha = channels % 2 ? 1 : ane_image_bitmap_value(bitmap, at + channels - 1) / opaque;
    return (uint8_t)(UINT8_MAX * (ANE_MIN(value / bitmap->white, 1) * alpha + 1 - alpha) + 0.5f);
}

// Gives row y of the upright picture as [COLOURS, width].
static void read_row(const ane_image_bitmap *bitmap, int y, size_t width, uint8_t *row) {
    ptrdiff_t pixel = ane_image_bitmap_pixel(bitmap, 0, y);
    ptrdiff_t step = ane_image_bitmap_pixel(bitmap, 1, y) - pixel;
    if (bitmap->channels == COLOURS && !bitmap->sixteen_bits && bitmap->white == UINT8_MAX) {
        const uint8_t *bytes = bitmap->pixels;
        for (size_t x = 0; x < width; x++, pixel += step)
            for (size_t c = 0; c < COLOURS; c++)
                row[c * width + x] = bytes[(size_t)pixel * COLOURS + c];
        return;
    }
    for (size_t x = 0; x < width; x++, pixel += step)
        for (size_t c = 0; c < COLOURS; c++)
            row[c * width + x] = colour_on_white(bitmap, (size_t)pixel, c);
}

static uint8_t round_to_byte(int32_t sum) {
    return (uint8_t)ANE_MIN(ANE_MAX(sum + HALF, 0) >> FRACTION_BITS, UINT8_MAX);
}

static void filter_row(const axis_filter *filter, size_t count, const uint8_t *from, uint8_t *to) {
    for (size_t i = 0; i < count; i++) {
        const int32_t *weights = filter->weights + i * filter->stride;
        const uint8_t *pixels = from + filter->spans[i].first;
        int32_t sum = 0;
        for (int j = 0; j < filter->spans[i].end - filter->spans[i].first; j++)
            sum += weights[j] * pixels[j];
        to[i] = round_to_byte(sum);
    }
}

static ane_status filter_picture(const ane_image_bitmap *bitmap, axis across, axis down,
                                 const axis_filter *horizontal, const axis_filter *vertical,
                                 uint8_t *out) {
    size_t width = (size_t)across.count, height = (size_t)down.count, line = COLOURS * width;
    int top = vertical->spans[0].first, bottom = vertical->spans[height - 1].end;
    uint8_t *row = ane_alloc(COLOURS, (size_t)across.size);
    uint8_t *narrowed = ane_alloc((size_t)(bottom - top), line);  // [rows, COLOURS, width]
    int32_t *sums = ane_alloc(line, sizeof *sums);
    bool allocated = row && narrowed && sums;
    for (int y = top; allocated && y < bottom; y++) {
        read_row(bitmap, y, (size_t)across.size, row);
        for (size_t c = 0; c < COLOURS; c++)
            filter_row(horizontal, width, row + c * (size_t)across.size,
                       narrowed + (size_t)(y - top) * line + c * width);
    }
    for (size_t y = 0; allocated && y < height; y++) {
        const int32_t *weight = vertical->weights + y * vertical->stride;
        memset(sums, 0, line * sizeof *sums);
        for (int from = vertical->spans[y].first; from < vertical->spans[y].end; from++, weight++) {
            const uint8_t *pixels = narrowed + (size_t)(from - top) * line;
            for (size_t i = 0; i < line; i++) sums[i] += *weight * pixels[i];
        }
        for (size_t c = 0; c < COLOURS; c++)
            for (size_t x = 0; x < width; x++)
                out[(c * height + y) * width + x] = round_to_byte(sums[c * width + x]);
    }
    free(row);
    free(narrowed);
    free(sums);
    return allocated ? ANE_OK : ANE_E_MEMORY;
}

ane_status ane_image_resize_and_crop(const ane_image_bitmap *bitmap,
                                     const ane_photo_preprocessing *how, ane_shape shape,
                                     uint8_t *out) {
    bool swap = ane_image_bitmap_on_its_side(bitmap);
    axis across = {.size = swap ? bitmap->height : bitmap->width, .count = shape.dims[2]};
    axis down = {.size = swap ? bitmap->width : bitmap->height, .count = shape.dims[1]};
    choose_sizes(how, &across, &down);
    axis_filter horizontal = {0}, vertical = {0};
    ane_status status = make_filter(across, how->interpolation, &horizontal);
    if (!status) status = make_filter(down, how->interpolation, &vertical);
    if (!status) status = filter_picture(bitmap, across, down, &horizontal, &vertical, out);
    free(horizontal.spans);
    free(horizontal.weights);
    free(vertical.spans);
    free(vertical.weights);
    return status;
}
