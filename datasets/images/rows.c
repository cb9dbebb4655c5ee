#include "datasets/images/rows.h"

#include <math.h>
#include <string.h>

#include "datasets/images/channel.h"
#include "datasets/images/photos.h"

int ane_image_square_side(size_t count) {
    enum { SMALLEST_SIDE = 8 };
    size_t side = (size_t)sqrt((double)count);
    return side >= SMALLEST_SIDE && side * side == count ? (int)side : 0;
}

// Reorders each sample so that its value (c, y, x) in the new `shape` is its old value at c *
// strides[0] + y * strides[1] + x * strides[2].
static ane_status gather(ane_data *data, ane_shape shape, const int strides[3]) {
    size_t bytes = ane_data_row_bytes(data), size = bytes / data->row_length;
    uint8_t *old = ane_alloc(bytes, 1);
    if (!old) return ANE_E_MEMORY;
    for (size_t i = 0; i < data->info.samples; i++) {
        uint8_t *next = ane_data_row(data, i);
        memcpy(old, next, bytes);
        for (int line = 0; line < shape.dims[0] * shape.dims[1]; line++) {
            int start = line / shape.dims[1] * strides[0] + line % shape.dims[1] * strides[1];
            for (int x = 0; x < shape.dims[2]; x++, next += size) {
                const uint8_t *value = old + (size_t)(start + x * strides[2]) * size;
                if (size == 1)
                    *next = *value;
                else
                    memcpy(next, value, sizeof(float));
            }
        }
    }
    free(old);
    return ANE_OK;
}

// If the samples are images, this makes *shape [channels, height, width]. Otherwise it does
// nothing.
static ane_status find_image(ane_data *data, ane_shape *shape) {
    const int *dims = shape->dims;
    const ane_schema *schema = &data->schema;
    int side = data->element == ANE_U8 ? ane_image_square_side(data->row_length) : 0;
    if (shape->rank == 1 && schema->images && data->row_length == ane_shape_count(schema->shape)) {
        *shape = schema->shape;
    } else if (shape->rank == 1 && side) {
        *shape = ANE_SHAPE(1, side, side);
    } else if (shape->rank == 2 && (data->element == ANE_U8 || dims[0] == dims[1])) {
        *shape = ANE_SHAPE(1, dims[0], dims[1]);
    } else if (shape->rank == 3 && dims[2] <= 4 && dims[0] > 4) {
        int strides[] = {1, dims[1] * dims[2], dims[2]};
        *shape = ANE_SHAPE(dims[2], dims[0], dims[1]);
        ane_data_note(data, "The images' channels were last, and are put first.");
        return gather(data, *shape, strides);
    }
    return ANE_OK;
}

static ane_status transpose(ane_data *data, ane_shape *shape) {
    int height = shape->dims[1], width = shape->dims[2];
    int strides[] = {height * width, 1, width};
    *shape = ANE_SHAPE(shape->dims[0], width, height);
    if (!data->schema_given) data->schema.transposed = true;
    ane_data_note(data, "The images are transposed.");
    return gather(data, *shape, strides);
}

ane_shape ane_image_shape_asked(ane_shape shape, const ane_data_options *options) {
    double aspect = (double)shape.dims[2] / shape.dims[1];
    double width = options->width ? options->width : options->height * aspect;
    double height = options->height ? options->height : options->width / aspect;
    if (width == 0) return shape;
    return ANE_SHAPE(shape.dims[0], (int)fmin(fmax(round(height), 1), ANE_DATA_MAX_IMAGE_SIDE),
                     (int)fmin(fmax(round(width), 1), ANE_DATA_MAX_IMAGE_SIDE));
}

static ane_status scale_channels(const ane_data *data, size_t count, ane_image_channel from,
                                 ane_image_channel to, void *out) {
    size_t from_area = (size_t)ane_image_channel_area(from),
           to_area = (size_t)ane_image_channel_area(to);
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; at < from_area; at++)
            from.values[at] = data->element == ANE_U8
                                  ? (float)((const uint8_t *)data->x)[i * from_area + at] / 255
                                  : ((const float *)data->x)[i * from_area + at];
        ANE_TRY(ane_image_resample(ane_image_channel_rows(&from), NULL, to));
        if (data->element == ANE_U8)
            ane_image_channel_to_bytes(to, (uint8_t *)out + i * to_area);
        else
            memcpy((float *)out + i * to_area, to.values, to_area * sizeof *to.values);
    }
    return ANE_OK;
}

static ane_status scale(ane_data *data, ane_shape *shape, ane_shape wanted) {
    if (wanted.dims[0] != shape->dims[0] || !ane_data_shape_valid(wanted) ||
        (wanted.dims[1] == shape->dims[1] && wanted.dims[2] == shape->dims[2])) {
        if (!data->schema_given) *shape = wanted;
        return ANE_OK;
    }
    ane_image_channel from = {0}, to = {0};
    size_t size = ane_data_row_bytes(data) / data->row_length;
    void *scaled = ane_alloc(data->info.samples, ane_shape_count(wanted) * size);
    ane_status status =
        scaled ? ane_image_channel_create(shape->dims[2], shape->dims[1], &from) : ANE_E_MEMORY;
    if (!status) status = ane_image_channel_create(wanted.dims[2], wanted.dims[1], &to);
    if (!status)
        status =
            scale_channels(data, data->info.samples * (size_t)wanted.dims[0], from, to, scaled);
    free(from.values);
    free(to.values);
    free(data->x);
    data->x = scaled;
    *shape = wanted;
    ane_data_note(data, "Scaled to %dx%d pixels.", wanted.dims[2], wanted.dims[1]);
    return status;
}

ane_status ane_data_shape_rows(ane_data *data, const char *source, ane_shape shape,
                               const ane_data_options *options) {
    data->row_length = ane_shape_count(shape);
    ANE_TRY(find_image(data, &shape));
    bool images = ane_image_shape_valid(shape);
    if (!images && (options->transpose || options->width || options->height))
        return ane_fail(ANE_E_ARGUMENT, "%s: only images can be transposed or scaled, not %s",
                        source, ane_data_shape_phrase(shape).text);
    if (images && (options->transpose || data->schema.transposed)) ANE_TRY(transpose(data, &shape));
    if (ane_schema_has_photos(&data->schema)) return ane_photos_from_rows(data, source, shape);
    if (images && !data->schema_given)
        ANE_TRY(scale(data, &shape, ane_image_shape_asked(shape, options)));
    if (images && data->schema.images) ANE_TRY(scale(data, &shape, data->schema.shape));
    return ane_data_set_shape(data, source, shape, images);
}
