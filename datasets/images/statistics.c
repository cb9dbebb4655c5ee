#include "datasets/images/statistics.h"

#include <math.h>

#include "datasets/dataset.h"

enum { MOST_MEASURED = 256, MOST_MEASURED_PIXELS = 1 << 22 };

#define FAINT 0.1f  // A value below this is background.

static float value_at(ane_image_channel channel, int x, int y) {
    bool inside = x >= 0 && y >= 0 && x < channel.width && y < channel.height;
    return inside ? channel.values[y * channel.width + x] : 0;
}

ane_image_figure ane_image_measure_figure(ane_image_channel channel) {
    int left = channel.width, top = channel.height, right = -1, bottom = -1;
    double mass = 0, x_moment = 0, y_moment = 0, perimeter = 0;
    for (int y = -1; y < channel.height; y++) {
        for (int x = -1; x < channel.width; x++) {
            float foreground = value_at(channel, x, y);
            float across = value_at(channel, x + 1, y) - foreground,
                  down = value_at(channel, x, y + 1) - foreground;
            perimeter += sqrtf(across * across + down * down);
            mass += foreground;
            x_moment += foreground * (x + 0.5);
            y_moment += foreground * (y + 0.5);
            if (foreground < FAINT) continue;
            left = ANE_MIN(left, x);
            right = ANE_MAX(right, x);
            top = ANE_MIN(top, y);
            bottom = ANE_MAX(bottom, y);
        }
    }
    if (right < 0) return (ane_image_figure){0};
    // A line of length n and width w has the mass n w and a perimeter of about 2 n.
    return (ane_image_figure){.left = left,
                              .top = top,
                              .width = right - left + 1,
                              .height = bottom - top + 1,
                              .x = x_moment / mass,
                              .y = y_moment / mass,
                              .stroke = 2 * mass / perimeter};
}

// These sums are over the images that show a figure on one kind of background.
typedef struct {
    double count, extent, extent_squared, stroke, mass_offset, box_offset;
} figure_sums;

// Reads a sample, and returns whether it is a grey picture. Only those are measured, because
// redrawing a photo would lose its colours.
static bool load_grey(const ane_data *data, size_t index, float *pixels) {
    ane_data_read(data, index, pixels, NULL);
    size_t area = data->row_length / (size_t)data->schema.shape.dims[0];
    for (size_t i = 0; i < data->row_length; i++)
        if (pixels[i] < 0 || pixels[i] > 1 || fabsf(pixels[i] - pixels[i % area]) > FAINT)
            return false;
    return true;
}

// Returns whether most of the border is background. A figure may touch the edges.
static bool has_bare_border(ane_image_channel channel) {
    int bare = 0;
    for (int x = 0; x < channel.width; x++)
        bare +=
            (value_at(channel, x, 0) < FAINT) + (value_at(channel, x, channel.height - 1) < FAINT);
    for (int y = 0; y < channel.height; y++)
        bare +=
            (value_at(channel, 0, y) < FAINT) + (value_at(channel, channel.width - 1, y) < FAINT);
    return bare > channel.width + channel.height;
}

static void add_image(figure_sums *sums, ane_image_channel channel) {
    if (!has_bare_border(channel)) return;
    ane_image_figure figure = ane_image_measure_figure(channel);
    if (!figure.width) return;
    double width = channel.width, height = channel.height;
    double extent = fmax(figure.width / width, figure.height / height);
    sums->count++;
    sums->extent += extent;
    sums->extent_squared += extent * extent;
    sums->stroke += figure.stroke / ANE_MAX(figure.width, figure.height);
    sums->mass_offset += hypot(figure.x / width - 0.5, figure.y / height - 0.5);
    sums->box_offset += hypot((figure.left + figure.width / 2.0) / width - 0.5,
                              (figure.top + figure.height / 2.0) / height - 0.5);
}

static ane_image_statistics summarise(const figure_sums *sums, bool dark_foreground) {
    // Size and place count as steady if they vary by less than this share of the image's side.
    const double steady = 0.07;
    const double widest_pen = 0.145;  // Handwritten digits have about 0.12, and clothes 0.16.
    double extent = sums->extent / sums->count, stroke = sums->stroke / sums->count;
    double variance = sums->extent_squared / sums->count - extent * extent;
    double offset = fmin(sums->mass_offset, sums->box_offset) / sums->count;
    return (ane_image_statistics){
        .figure = true,
        .dark_foreground = dark_foreground,
        .by_mass = sums->mass_offset < sums->box_offset,
        .extent = variance < steady * steady && offset < steady ? extent : 0,
        .stroke = stroke < widest_pen ? stroke : 0};
}

bool ane_image_matches(const ane_image_statistics *statistics, ane_image_channel picture,
                       bool strict) {
    const double slack = 0.1;  // The size may be off by this share of the image's side.
    figure_sums one = {0};
    if (statistics->dark_foreground) ane_image_channel_invert(picture);
    add_image(&one, picture);
    float darkest = 0;
    for (int i = 0; i < ane_image_channel_area(picture); i++)
        darkest = fmaxf(darkest, picture.values[i]);
    if (statistics->dark_foreground) ane_image_channel_invert(picture);
    if (one.count == 0) return false;
    if (statistics->extent == 0) return true;
    if (strict && statistics->stroke > 0 &&
        (one.stroke < 0.7 * statistics->stroke || darkest < 0.8f))
        return false;
    double offset = statistics->by_mass ? one.mass_offset : one.box_offset;
    return fabs(one.extent - statistics->extent) < slack && offset < slack / 2;
}

ane_status ane_image_measure(const ane_data *data, ane_image_statistics *out) {
    *out = (ane_image_statistics){0};
    const int *dims = data->schema.shape.dims;
    ane_image_channel channel = {ane_alloc(data->row_length, sizeof(float)), dims[2], dims[1]};
    if (!channel.values) return ANE_E_MEMORY;
    size_t samples = data->info.samples, count = ANE_MIN(samples, MOST_MEASURED);
    count = ANE_MIN(count, MOST_MEASURED_PIXELS / data->row_length + 1);
    figure_sums light = {0}, dark = {0};
    for (size_t i = 0; i < count; i++) {
        if (!load_grey(data, i * samples / count, channel.values)) continue;
        add_image(&light, channel);
        ane_image_channel_invert(channel);
        add_image(&dark, channel);
    }
    free(channel.values);
    double nearly_all = 0.9 * (double)count;
    if (light.count >= nearly_all) *out = summarise(&light, false);
    if (dark.count >= nearly_all) *out = summarise(&dark, true);
    return ANE_OK;
}
