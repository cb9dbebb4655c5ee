#include "datasets/images/look.h"

#include <math.h>

#include "datasets/dataset.h"

enum { MOST_MEASURED = 256, MOST_MEASURED_PIXELS = 1 << 22 };

#define FAINT_INK 0.1f  // Below this is bare ground.

static float ink_at(ane_image_channel plane, int x, int y) {
    bool inside = x >= 0 && y >= 0 && x < plane.width && y < plane.height;
    return inside ? plane.values[y * plane.width + x] : 0;
}

ane_figure ane_figure_measure(ane_image_channel plane) {
    int left = plane.width, top = plane.height, right = -1, bottom = -1;
    double mass = 0, x_moment = 0, y_moment = 0, outline = 0;
    for (int y = -1; y < plane.height; y++) {
        for (int x = -1; x < plane.width; x++) {
            float ink = ink_at(plane, x, y);
            float across = ink_at(plane, x + 1, y) - ink, down = ink_at(plane, x, y + 1) - ink;
            outline += sqrtf(across * across + down * down);
            mass += ink;
            x_moment += ink * (x + 0.5);
            y_moment += ink * (y + 0.5);
            if (ink < FAINT_INK) continue;
            left = ANE_MIN(left, x);
            right = ANE_MAX(right, x);
            top = ANE_MIN(top, y);
            bottom = ANE_MAX(bottom, y);
        }
    }
    if (right < 0) return (ane_figure){0};
    return (ane_figure){.left = left,
                        .top = top,
                        .width = right - left + 1,
                        .height = bottom - top + 1,
                        .x = x_moment / mass,
                        .y = y_moment / mass,
                        .stroke = 2 * mass / outline};  // A line has an outline on both sides.
}

// Sums over the images that are a figure on one kind of ground.
typedef struct {
    double count, extent, extent_squared, stroke, mass_offset, box_offset;
} tally;

// False unless the values are those of a grey picture: redrawing a photo would lose its colours.
static bool load_grey(const ane_data *data, size_t index, float *pixels) {
    ane_data_read(data, index, pixels, NULL);
    size_t area = data->row_length / (size_t)data->schema.shape.dims[0];
    for (size_t i = 0; i < data->row_length; i++)
        if (pixels[i] < 0 || pixels[i] > 1 || fabsf(pixels[i] - pixels[i % area]) > FAINT_INK)
            return false;
    return true;
}

// A figure may touch the edges, but most of the border is bare.
static bool has_bare_border(ane_image_channel plane) {
    int bare = 0;
    for (int x = 0; x < plane.width; x++)
        bare +=
            (ink_at(plane, x, 0) < FAINT_INK) + (ink_at(plane, x, plane.height - 1) < FAINT_INK);
    for (int y = 0; y < plane.height; y++)
        bare += (ink_at(plane, 0, y) < FAINT_INK) + (ink_at(plane, plane.width - 1, y) < FAINT_INK);
    return bare > plane.width + plane.height;
}

static void add_image(tally *sums, ane_image_channel plane) {
    if (!has_bare_border(plane)) return;
    ane_figure figure = ane_figure_measure(plane);
    if (!figure.width) return;
    double width = plane.width, height = plane.height;
    double extent = fmax(figure.width / width, figure.height / height);
    sums->count++;
    sums->extent += extent;
    sums->extent_squared += extent * extent;
    sums->stroke += figure.stroke / ANE_MAX(figure.width, figure.height);
    sums->mass_offset += hypot(figure.x / width - 0.5, figure.y / height - 0.5);
    sums->box_offset += hypot((figure.left + figure.width / 2.0) / width - 0.5,
                              (figure.top + figure.height / 2.0) / height - 0.5);
}

static ane_look conclude(const tally *sums, bool dark_ink) {
    const double steady = 0.07;       // Of the image's side: in size, and in place.
    const double widest_pen = 0.145;  // Handwritten digits have about 0.12, and clothes 0.16.
    double extent = sums->extent / sums->count, stroke = sums->stroke / sums->count;
    double variance = sums->extent_squared / sums->count - extent * extent;
    double offset = fmin(sums->mass_offset, sums->box_offset) / sums->count;
    return (ane_look){.figure = true,
                      .dark_ink = dark_ink,
                      .by_mass = sums->mass_offset < sums->box_offset,
                      .extent = variance < steady * steady && offset < steady ? extent : 0,
                      .stroke = stroke < widest_pen ? stroke : 0};
}

bool ane_look_matches(const ane_look *look, ane_image_channel picture, bool strict) {
    const double slack = 0.1;  // Of the image's side.
    tally one = {0};
    if (look->dark_ink) ane_plane_invert(picture);
    add_image(&one, picture);
    float darkest = 0;
    for (int i = 0; i < ane_plane_area(picture); i++) darkest = fmaxf(darkest, picture.values[i]);
    if (look->dark_ink) ane_plane_invert(picture);
    if (one.count == 0) return false;
    if (look->extent == 0) return true;
    if (strict && look->stroke > 0 && (one.stroke < 0.7 * look->stroke || darkest < 0.8f))
        return false;
    double offset = look->by_mass ? one.mass_offset : one.box_offset;
    return fabs(one.extent - look->extent) < slack && offset < slack / 2;
}

ane_status ane_look_measure(const ane_data *data, ane_look *out) {
    *out = (ane_look){0};
    const int *dims = data->schema.shape.dims;
    ane_image_channel plane = {ane_alloc(data->row_length, sizeof(float)), dims[2], dims[1]};
    if (!plane.values) return ANE_E_MEMORY;
    size_t samples = data->info.samples, count = ANE_MIN(samples, MOST_MEASURED);
    count = ANE_MIN(count, MOST_MEASURED_PIXELS / data->row_length + 1);
    tally light = {0}, dark = {0};
    for (size_t i = 0; i < count; i++) {
        if (!load_grey(data, i * samples / count, plane.values)) continue;
        add_image(&light, plane);
        ane_plane_invert(plane);
        add_image(&dark, plane);
    }
    free(plane.values);
    double nearly_all = 0.9 * (double)count;
    if (light.count >= nearly_all) *out = conclude(&light, false);
    if (dark.count >= nearly_all) *out = conclude(&dark, true);
    return ANE_OK;
}
