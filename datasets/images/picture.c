#include "datasets/images/picture.h"

#include <math.h>

#include "datasets/images/ink.h"
#include "datasets/images/look.h"

enum { GREY = -1, WORKING_SIDE = 640 };

typedef struct {
    const ane_bitmap *bitmap;
    int channel;   // Or GREY.
    float ground;  // What shows through transparent parts.
    unsigned *deeds;
} channel_view;

static float value_at(const ane_bitmap *bitmap, size_t index) {
    return bitmap->deep ? ((const uint16_t *)bitmap->pixels)[index]
                        : ((const uint8_t *)bitmap->pixels)[index];
}

static void read_channel(const void *context, int y, float *row) {
    const channel_view *view = context;
    const ane_bitmap *bitmap = view->bitmap;
    size_t channels = (size_t)bitmap->channels, at = (size_t)y * (size_t)bitmap->width * channels;
    float opaque = bitmap->deep ? UINT16_MAX : UINT8_MAX, unit = 1 / bitmap->white;
    bool mix = channels >= 3 && view->channel == GREY, blended = false;
    size_t chosen = channels >= 3 && !mix ? (size_t)view->channel : 0;
    for (int x = 0; x < bitmap->width; x++, at += channels) {
        float value = value_at(bitmap, at + chosen);
        if (mix)
            value = 0.299f * value + 0.587f * value_at(bitmap, at + 1) +
                    0.114f * value_at(bitmap, at + 2);
        row[x] = value * unit;
        float alpha = channels % 2 ? opaque : value_at(bitmap, at + channels - 1);
        if (alpha == opaque) continue;
        row[x] = view->ground + (row[x] - view->ground) * alpha / opaque;
        blended = true;
    }
    if (blended) *view->deeds |= ANE_DID_BLEND;
}

// Turning is cheaper after shrinking.
static ane_status draw_upright(const channel_view *view, ane_image_channel to) {
    const ane_bitmap *bitmap = view->bitmap;
    ane_row_source rows = {bitmap->width, bitmap->height, read_channel, view};
    int turn = bitmap->orientation;
    if (turn == 1) return ane_resample(rows, NULL, to);
    bool swap = ane_bitmap_on_its_side(bitmap);
    bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
    bool from_bottom = turn == 3 || turn == 4 || turn == 6 || turn == 7;
    ane_image_channel stored;
    ANE_TRY(ane_plane_create(swap ? to.height : to.width, swap ? to.width : to.height, &stored));
    ane_status status = ane_resample(rows, NULL, stored);
    for (int i = 0; i < ane_plane_area(to); i++) {
        int x = swap ? i / to.width : i % to.width, y = swap ? i % to.width : i / to.width;
        if (from_right) x = stored.width - 1 - x;
        if (from_bottom) y = stored.height - 1 - y;
        to.values[i] = stored.values[y * stored.width + x];
    }
    free(stored.values);
    return status;
}

static ane_image_crop upright_size(const ane_bitmap *bitmap) {
    if (ane_bitmap_on_its_side(bitmap))
        return (ane_image_crop){0, 0, bitmap->height, bitmap->width};
    return (ane_image_crop){0, 0, bitmap->width, bitmap->height};
}

// Replaces *ink by its figure alone, drawn with a pen as wide as the training images'.
static ane_status thicken(ane_image_channel *ink, const ane_look *look, unsigned *deeds) {
    ane_figure figure = ane_figure_measure(*ink);
    // The figure grows with its pen: (stroke + 2r) / (side + 2r) is to be look->stroke.
    double side = ANE_MAX(figure.width, figure.height), share = fmin(look->stroke, 0.5);
    int radius = (int)((share * side - figure.stroke) / (2 * (1 - share)) + 0.25);
    if (radius < 1) return ANE_OK;
    if (look->extent > 0) {
        ane_image_channel padded;
        ANE_TRY(ane_plane_create(figure.width + 2 * radius, figure.height + 2 * radius, &padded));
        ane_image_crop window = {figure.left - radius, figure.top - radius, padded.width,
                                 padded.height};
        ane_status status = ane_resample(ane_plane_rows(ink), &window, padded);
        free(ink->values);
        *ink = padded;
        ANE_TRY(status);
    }
    *deeds |= ANE_DID_THICKEN;
    return ane_plane_thicken(*ink, radius);
}

static ane_status place(const ane_image_channel *ink, const ane_look *look, ane_image_channel to,
                        unsigned *deeds) {
    ane_figure figure = ane_figure_measure(*ink);
    if (look->extent == 0 || !figure.width) return ane_resample(ane_plane_rows(ink), NULL, to);
    double step = fmax((double)figure.width / to.width, (double)figure.height / to.height) /
                  fmax(look->extent, 0.01);
    double x = look->by_mass ? figure.x : figure.left + figure.width / 2.0;
    double y = look->by_mass ? figure.y : figure.top + figure.height / 2.0;
    double width = step * to.width, height = step * to.height;
    *deeds |= ANE_DID_CENTRE;
    return ane_resample(ane_plane_rows(ink),
                        &(ane_image_crop){x - width / 2, y - height / 2, width, height}, to);
}

static ane_status find_ink(channel_view *view, const ane_look *look, ane_image_channel ink,
                           ane_ink_report *report) {
    ANE_TRY(draw_upright(view, ink));
    ANE_TRY(ane_ink_extract(ink, look->stroke == 0, report));
    if (report->found || view->ground == 0 || !(*view->deeds & ANE_DID_BLEND)) return ANE_OK;
    // White ink on a transparent ground shows only against black.
    view->ground = 0;
    ANE_TRY(draw_upright(view, ink));
    return ane_ink_extract(ink, look->stroke == 0, report);
}

// Leaves `to` as it is if the picture shows no figure.
static ane_status redraw(channel_view *view, const ane_look *look, ane_image_channel to) {
    unsigned *deeds = view->deeds;
    ane_image_crop size = upright_size(view->bitmap);
    double scale = fmin(WORKING_SIDE / fmax(size.width, size.height), 1);
    ane_image_channel ink;
    ANE_TRY(ane_plane_create((int)ceil(size.width * scale), (int)ceil(size.height * scale), &ink));
    ane_ink_report report = {0};
    ane_status status = find_ink(view, look, ink, &report);
    if (!status && report.found) status = thicken(&ink, look, deeds);
    if (!status && report.found) status = place(&ink, look, to, deeds);
    free(ink.values);
    if (!report.found) {
        *deeds |= ANE_DID_FIND_NOTHING;
        return status;
    }
    if (look->dark_ink) ane_plane_invert(to);
    if (report.dark != look->dark_ink) *deeds |= ANE_DID_INVERT;
    if (report.uneven) *deeds |= ANE_DID_LEVEL;
    if (report.specks) *deeds |= ANE_DID_CLEAN;
    return status;
}

static ane_status draw_figure(channel_view *view, const ane_look *look, ane_image_channel to) {
    ANE_TRY(draw_upright(view, to));
    ane_image_crop size = upright_size(view->bitmap);
    double stretch = size.width / size.height * to.height / to.width;
    bool same_size = size.width == to.width && size.height == to.height;
    if (fabs(log(stretch)) < 0.1 && ane_look_matches(look, to, !same_size)) return ANE_OK;
    return redraw(view, look, to);
}

ane_status ane_picture_render(const ane_bitmap *bitmap, ane_shape shape, const ane_look *look,
                              uint8_t *out, unsigned *deeds) {
    ane_image_channel plane;
    ANE_TRY(ane_plane_create(shape.dims[2], shape.dims[1], &plane));
    unsigned done = 0;
    bool figure = look && look->figure, grey = figure || shape.dims[0] == 1;
    ane_status status = ANE_OK;
    for (int channel = 0; !status && channel < shape.dims[0]; channel++) {
        channel_view view = {bitmap, grey ? GREY : channel, 1, &done};
        if (!channel || !grey)
            status = figure ? draw_figure(&view, look, plane) : draw_upright(&view, plane);
        ane_plane_to_bytes(plane, out + channel * ane_plane_area(plane));
    }
    free(plane.values);
    ane_image_crop size = upright_size(bitmap);
    if (size.width != plane.width || size.height != plane.height) done |= ANE_DID_SCALE;
    if (bitmap->orientation != 1) done |= ANE_DID_TURN;
    if (bitmap->deep && bitmap->white < UINT16_MAX) done |= ANE_DID_STRETCH_RANGE;
    if (grey && bitmap->channels >= 3) done |= ANE_DID_GREY;
    *deeds |= done;
    return status;
}
