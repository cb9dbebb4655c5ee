#include "datasets/images/channel.h"

#include <math.h>
#include <string.h>

ane_status ane_image_channel_create(int width, int height, ane_image_channel *out) {
    *out = (ane_image_channel){ane_alloc((size_t)width * (size_t)height, sizeof(float)), width,
                               height};
    return out->values ? ANE_OK : ANE_E_MEMORY;
}

static void read_channel_row(const void *context, int y, float *row) {
    const ane_image_channel *channel = context;
    memcpy(row, channel->values + y * channel->width, (size_t)channel->width * sizeof *row);
}

ane_image_row_source ane_image_channel_rows(const ane_image_channel *channel) {
    return (ane_image_row_source){channel->width, channel->height, read_channel_row, channel};
}

// This is the stretch of one axis that an output pixel covers. It is at least one pixel long.
typedef struct {
    double from, to;
    int first, end;  // It touches the pixels from `first` up to `end`.
} span;

static span span_of(double start, double step, int index, int size, bool keep_inside) {
    double length = fmax(step, 1), from = start + (index + 0.5) * step - length / 2;
    if (keep_inside) from = fmax(fmin(from, size - length), 0);
    double to = from + length;
    return (span){from, to, (int)fmin(fmax(from, 0), size), (int)fmax(fmin(ceil(to), size), 0)};
}

static float weight(span covered, int pixel) {
    double low = ANE_MAX(covered.from, pixel), high = ANE_MIN(covered.to, pixel + 1);
    return (float)((high - low) / (covered.to - covered.from));
}

ane_status ane_image_resample(ane_image_row_source from, const ane_image_crop *window,
                              ane_image_channel to) {
    ane_image_crop part = window ? *window : (ane_image_crop){0, 0, from.width, from.height};
    size_t width = (size_t)from.width;
    float *row = ane_alloc(2 * width, sizeof *row);
    if (!row) return ANE_E_MEMORY;
    float *sums = row + width;
    for (int y = 0; y < to.height; y++) {
        span down = span_of(part.top, part.height / to.height, y, from.height, !window);
        memset(sums, 0, width * sizeof *sums);
        for (int line = down.first; line < down.end; line++) {
            float share = weight(down, line);
            from.read_row(from.context, line, row);
            for (size_t x = 0; x < width; x++) sums[x] += share * row[x];
        }
        for (int x = 0; x < to.width; x++) {
            span across = span_of(part.left, part.width / to.width, x, from.width, !window);
            float sum = 0;
            for (int at = across.first; at < across.end; at++) sum += weight(across, at) * sums[at];
            to.values[y * to.width + x] = sum;
        }
    }
    free(row);
    return ANE_OK;
}

// Gives each value the largest of itself and those `across` and `down` from it, on both sides.
static void reach(ane_image_channel channel, float *old, int across, int down) {
    memcpy(old, channel.values, (size_t)ane_image_channel_area(channel) * sizeof *old);
    for (int y = 0; y < channel.height; y++) {
        const float *above = old + ANE_MAX(y - down, 0) * channel.width;
        const float *below = old + ANE_MIN(y + down, channel.height - 1) * channel.width;
        float *row = channel.values + y * channel.width;
        for (int x = 0; x < channel.width; x++) {
            float before = above[ANE_MIN(ANE_MAX(x - across, 0), channel.width - 1)];
            float after = below[ANE_MIN(ANE_MAX(x + across, 0), channel.width - 1)];
            row[x] = ANE_MAX(row[x], ANE_MAX(before, after));
        }
    }
}

// Spreads values along a line. Each pass triples the length of line that a value has reached.
static void reach_along(ane_image_channel channel, float *old, int radius, int across, int down) {
    for (int reached = 0; reached < radius;) {
        int step = ANE_MIN(2 * reached + 1, radius - reached);
        reach(channel, old, step * across, step * down);
        reached += step;
    }
}

// Spreading over a square and then along both diagonals gives an octagon.
static ane_status dilate(ane_image_channel channel, int square, int diagonal) {
    float *old = ane_alloc((size_t)ane_image_channel_area(channel), sizeof *old);
    if (!old) return ANE_E_MEMORY;
    reach_along(channel, old, square, 1, 0);
    reach_along(channel, old, square, 0, 1);
    reach_along(channel, old, diagonal, 1, 1);
    reach_along(channel, old, diagonal, -1, 1);
    free(old);
    return ANE_OK;
}

ane_status ane_image_channel_spread(ane_image_channel channel, int radius, bool largest) {
    if (!largest) ane_image_channel_invert(channel);
    ane_status status = dilate(channel, radius, 0);
    if (!largest) ane_image_channel_invert(channel);
    return status;
}

ane_status ane_image_channel_thicken(ane_image_channel channel, int radius) {
    int diagonal = (int)(radius * (1 - M_SQRT1_2) + 0.25);
    return dilate(channel, radius - 2 * diagonal, diagonal);
}

void ane_image_channel_invert(ane_image_channel channel) {
    for (int i = 0; i < ane_image_channel_area(channel); i++)
        channel.values[i] = 1 - channel.values[i];
}

void ane_image_channel_to_bytes(ane_image_channel channel, uint8_t *out) {
    for (int i = 0; i < ane_image_channel_area(channel); i++)
        out[i] = (uint8_t)(ANE_MAX(ANE_MIN(channel.values[i], 1), 0) * 255 + 0.5f);
}
