#include "datasets/images/render.h"

#include <math.h>

#include "datasets/images/foreground.h"
#include "datasets/images/statistics.h"

enum { GREY = -1, WORKING_SIDE = 640 };

typedef struct {
    const ane_image_bitmap *bitmap;
    int channel;       // GREY mixes the three colours.
    float background;  // This value shows through transparent parts.
    unsigned *changes;
} channel_view;

static void read_channel(const void *context, int y, float *row) {
    const channel_view *view = context;
    const ane_image_bitmap *bitmap = view->bitmap;
    size_t channels = (size_t)bitmap->channels, at = (size_t)y * (size_t)bitmap->width * channels;
    float opaque = bitmap->sixteen_bits ? UINT16_MAX : UINT8_MAX, unit = 1 / bitmap->white;
    bool mix = channels >= 3 && view->channel == GREY, blended = false;
    size_t chosen = channels >= 3 && !mix ? (size_t)view->channel : 0;
    for (int x = 0; x < bitmap->width; x++, at += channels) {
        float value = ane_image_bitmap_value(bitmap, at + chosen);
        if (mix)
            value = 0.299f * value + 0.587f * ane_image_bitmap_value(bitmap, at + 1) +
                    0.114f * ane_image_bitmap_value(bitmap, at + 2);
        row[x] = value * unit;
        float alpha = channels % 2 ? opaque : ane_image_bitmap_value(bitmap, at + channels - 1);
        if (alpha == opaque) continue;
        row[x] = view->background + (row[x] - view->background) * alpha / opaque;
        blended = true;
    }
    if (blended) *view->changes |= ANE_IMAGE_BLENDED;
}

// Resamples the picture and then rotates it, which is cheaper than rotating it at full size.
static ane_status draw_upright(const channel_view *view, ane_image_channel to) {
    const ane_image_bitmap *bitmap = view->bitmap;
    ane_image_row_source rows = {bitmap->width, bitmap->height, read_channel, view};
    if (bitmap->orientation == 1) return ane_image_resample(rows, NULL, to);
    bool swap = ane_image_bitmap_on_its_side(bitmap);
    ane_image_channel stored;
    ANE_TRY(ane_image_channel_create(swap ? to.height : to.width, swap ? to.width : to.height,
                                     &stored));
    ane_status status = ane_image_resample(rows, NULL, stored);
    ane_image_bitmap resampled = {stored.width, stored.height, .orientation = bitmap->orientation};
    for (int i = 0; i < ane_image_channel_area(to); i++)
        to.values[i] =
            stored.values[ane_image_bitmap_pixel(&resampled, i % to.width, i / to.width)];
    free(stored.values);
    return status;
}

static ane_image_crop upright_size(const ane_image_bitmap *bitmap) {
    if (ane_image_bitmap_on_its_side(bitmap))
        return (ane_image_crop){0, 0, bitmap->height, bitmap->width};
    return (ane_image_crop){0, 0, bitmap->width, bitmap->height};
}

// Replaces *foreground by its figure alone, drawn with a pen as wide as the training images'.
static ane_status thicken(ane_image_channel *foreground, const ane_image_statistics *statistics,
                          unsigned *changes) {
    ane_image_figure figure = ane_image_measure_figure(*foreground);
    // Thickening by r also widens the figure, so solve (stroke + 2r) / (side + 2r) = share for r.
    double side = ANE_MAX(figure.width, figure.height), share = fmin(statistics->stroke, 0.5);
    int radius = (int)((share * side - figure.stroke) / (2 * (1 - share)) + 0.25);
    if (radius < 1) return ANE_OK;
    if (statistics->extent > 0) {
        ane_image_channel padded;
        ANE_TRY(ane_image_channel_create(figure.width + 2 * radius, figure.height + 2 * radius,
                                         &padded));
        ane_image_crop window = {figure.left - radius, figure.top - radius, padded.width,
                                 padded.height};
        ane_status status = ane_image_resample(ane_image_channel_rows(foreground), &window, padded);
        free(foreground->values);
        *foreground = padded;
        ANE_TRY(status);
    }
    *changes |= ANE_IMAGE_THICKENED;
    return ane_image_channel_thicken(*foreground, radius);
}

static ane_status centre(const ane_image_channel *foreground,
                         const ane_image_statistics *statistics, ane_image_channel to,
                         unsigned *changes) {
    ane_image_figure figure = ane_image_measure_figure(*foreground);
    if (statistics->extent == 0 || !figure.width)
        return ane_image_resample(ane_image_channel_rows(foreground), NULL, to);
    double step = fmax((double)figure.width / to.width, (double)figure.height / to.height) /
                  fmax(statistics->extent, 0.01);
    double x = statistics->by_mass ? figure.x : figure.left + figure.width / 2.0;
    double y = statistics->by_mass ? figure.y : figure.top + figure.height / 2.0;
    double width = step * to.width, height = step * to.height;
    *changes |= ANE_IMAGE_CENTRED;
    return ane_image_resample(ane_image_channel_rows(foreground),
                              &(ane_image_crop){x - width / 2, y - height / 2, width, height}, to);
}

static ane_status find_foreground(channel_view *view, const ane_image_statistics *statistics,
                                  ane_image_channel foreground,
                                  ane_image_foreground_report *report) {
    ANE_TRY(draw_upright(view, foreground));
    ANE_TRY(ane_image_extract_foreground(foreground, statistics->stroke == 0, report));
    if (report->found || view->background == 0 || !(*view->changes & ANE_IMAGE_BLENDED))
        return ANE_OK;
    // A white figure on a transparent background shows only against black.
    view->background = 0;
    ANE_TRY(draw_upright(view, foreground));
    return ane_image_extract_foreground(foreground, statistics->stroke == 0, report);
}

// Redraws the picture's figure like the training images. If there is none, `to` is left as it is.
static ane_status redraw(channel_view *view, const ane_image_statistics *statistics,
                         ane_image_channel to) {
    unsigned *changes = view->changes;
    ane_image_crop size = upright_size(view->bitmap);
    double scale = fmin(WORKING_SIDE / fmax(size.width, size.height), 1);
    ane_image_channel foreground;
    ANE_TRY(ane_image_channel_create((int)ceil(size.width * scale), (int)ceil(size.height * scale),
                                     &foreground));
    ane_image_foreground_report report = {0};
    ane_status status = find_foreground(view, statistics, foreground, &report);
    if (!status && report.found) status = thicken(&foreground, statistics, changes);
    if (!status && report.found) status = centre(&foreground, statistics, to, changes);
    free(foreground.values);
    if (!report.found) {
        *changes |= ANE_IMAGE_NO_FIGURE;
        return status;
    }
    if (statistics->dark_foreground) ane_image_channel_invert(to);
    if (report.dark != statistics->dark_foreground) *changes |= ANE_IMAGE_INVERTED;
    if (report.uneven) *changes |= ANE_IMAGE_LIGHT_EVENED;
    if (report.specks) *changes |= ANE_IMAGE_SPECKS_REMOVED;
    return status;
}

static ane_status draw_figure(channel_view *view, const ane_image_statistics *statistics,
                              ane_image_channel to) {
    ANE_TRY(draw_upright(view, to));
    ane_image_crop size = upright_size(view->bitmap);
    double stretch = size.width / size.height * to.height / to.width;
    bool same_size = size.width == to.width && size.height == to.height;
    if (fabs(log(stretch)) < 0.1 && ane_image_matches(statistics, to, !same_size)) return ANE_OK;
    return redraw(view, statistics, to);
}

ane_status ane_image_render(const ane_image_bitmap *bitmap, ane_shape shape,
                            const ane_image_statistics *statistics, uint8_t *out,
                            unsigned *changes) {
    ane_image_channel channel;
    ANE_TRY(ane_image_channel_create(shape.dims[2], shape.dims[1], &channel));
    unsigned done = 0;
    bool figure = statistics && statistics->figure, grey = figure || shape.dims[0] == 1;
    ane_status status = ANE_OK;
    for (int c = 0; !status && c < shape.dims[0]; c++) {
        channel_view view = {bitmap, grey ? GREY : c, 1, &done};
        if (!c || !grey)
            status =
                figure ? draw_figure(&view, statistics, channel) : draw_upright(&view, channel);
        ane_image_channel_to_bytes(channel, out + c * ane_image_channel_area(channel));
    }
    free(channel.values);
    ane_image_crop size = upright_size(bitmap);
    if (size.width != channel.width || size.height != channel.height) done |= ANE_IMAGE_SCALED;
    if (bitmap->orientation != 1) done |= ANE_IMAGE_TURNED;
    if (bitmap->sixteen_bits && bitmap->white < UINT16_MAX) done |= ANE_IMAGE_RANGE_STRETCHED;
    if (grey && bitmap->channels >= 3) done |= ANE_IMAGE_MADE_GREY;
    *changes |= done;
    return status;
}
