#include "datasets/images/photos.h"

#include <string.h>

#include "ane_train/base/hash.h"
#include "datasets/images/jobs.h"
#include "datasets/images/resize.h"

ane_status ane_photos_from_rows(ane_data *data, const char *source, ane_shape shape) {
    if (data->element != ANE_U8 || !ane_image_shape_valid(shape))
        return ane_fail(ANE_E_FORMAT,
                        "%s: the model takes photos, which are image files or images of bytes "
                        "(uint8), but a sample is %s of %s",
                        source, ane_data_shape_phrase(shape).text,
                        data->element == ANE_U8 ? "bytes" : "other numbers");
    data->photos = ANE_PHOTOS_IN_ROWS;
    data->stored_shape = shape;
    ane_photos_note(data);
    return ANE_OK;
}

void ane_photos_note(ane_data *data) {
    const int *dims = data->schema.shape.dims;
    ane_data_note(data, "Resized and cropped to the middle %dx%d pixels, as the model expects.",
                  dims[2], dims[1]);
}

// The caller frees out->pixels.
static ane_status decode_file(const ane_data *data, size_t index, ane_image_bitmap *out) {
    const char *path = data->files.items[ane_data_position(data, index)];
    ane_bytes file;
    ane_status status = ane_image_read_file(path, NULL, &file);
    if (!status) {
        ane_hash hash = ane_hash_bytes((ane_hash){0}, file.data, file.size);
        if (memcmp(&hash, ane_data_row(data, index), sizeof hash) != 0)
            status = ane_fail(ANE_E_IO, "%s: has changed since the data was opened", path);
    }
    if (!status) status = ane_image_bitmap_decode(path, file, out);
    ane_bytes_free(&file);
    return status;
}

// Copies a stored image [channels, height, width] to out->pixels, which the caller frees.
static ane_status copy_row(const ane_data *data, size_t index, ane_image_bitmap *out) {
    const int *dims = data->stored_shape.dims;
    size_t channels = (size_t)dims[0], area = data->row_length / channels;
    const uint8_t *row = ane_data_row(data, index);
    uint8_t *pixels = ane_alloc(area, channels);
    if (!pixels) return ANE_E_MEMORY;
    for (size_t c = 0; c < channels; c++)
        for (size_t i = 0; i < area; i++) pixels[i * channels + c] = row[c * area + i];
    *out = (ane_image_bitmap){dims[2],          dims[1],          dims[0],
                              .orientation = 1, .pixels = pixels, .white = UINT8_MAX};
    return ANE_OK;
}

static ane_status crop(const ane_data *data, size_t index, uint8_t *out) {
    if (data->photos == ANE_PHOTOS_CROPPED) {
        memcpy(out, ane_data_row(data, index), data->row_length);
        return ANE_OK;
    }
    ane_image_bitmap bitmap;
    ANE_TRY((data->photos == ANE_PHOTOS_IN_FILES ? decode_file : copy_row)(data, index, &bitmap));
    ane_status status =
        ane_image_resize_and_crop(&bitmap, &data->schema.photo, data->schema.shape, out);
    free(bitmap.pixels);
    return status;
}

// Computes x = (byte / 255 - mean) / deviation, with each channel's own mean and deviation.
static void standardise(const ane_schema *schema, const uint8_t *bytes, float *x) {
    size_t area = ane_shape_count(schema->shape) / ANE_PHOTO_CHANNELS;
    for (size_t c = 0; c < ANE_PHOTO_CHANNELS; c++) {
        ane_data_scaling scaling = schema->photo.channels[c];
        float values[UINT8_MAX + 1];
        for (int byte = 0; byte <= UINT8_MAX; byte++)
            values[byte] = (float)((byte / 255.0 - scaling.mean) / scaling.scale);
        for (size_t i = c * area; i < (c + 1) * area; i++) x[i] = values[bytes[i]];
    }
}

// If `kept` is not NULL, *kept is the cropped photo from an earlier call, or NULL. It is then set.
static ane_status read_photo(const ane_data *data, size_t index, uint8_t **kept, float *x) {
    uint8_t *bytes = kept ? *kept : NULL;
    ane_status status = ANE_OK;
    if (!bytes) {
        bytes = ane_alloc(ane_shape_count(data->schema.shape), 1);
        status = bytes ? crop(data, index, bytes) : ANE_E_MEMORY;
    }
    if (!status) standardise(&data->schema, bytes, x);
    if (kept && !status)
        *kept = bytes;
    else
        free(bytes);
    return status;
}

ane_status ane_photos_read(const ane_data *data, size_t index, float *x) {
    return read_photo(data, index, NULL, x);
}

struct ane_photo_reader {
    const ane_data *data;
    ane_pool *pool;
    uint8_t **kept;  // Each of the first `kept_count` samples has its cropped photo here, or NULL.
    size_t kept_count;
    const size_t *samples;  // This and `x` belong to the batch that is being read.
    float *x;
};

static ane_status set_up(ane_photo_reader *reader, const ane_data *data, int threads, bool keep) {
    size_t fitting = ANE_DATA_KEPT_PHOTO_BYTES / ane_shape_count(data->schema.shape);
    size_t count = keep ? ANE_MIN(data->info.samples, fitting) : 0;
    reader->data = data;
    reader->kept = ane_alloc(count, sizeof *reader->kept);
    if (!reader->kept) return ANE_E_MEMORY;
    reader->kept_count = count;
    return ane_image_pool_create(threads, data->info.samples, &reader->pool);
}

ane_status ane_photo_reader_create(const ane_data *data, int threads, bool keep,
                                   ane_photo_reader **out) {
    ane_photo_reader *reader = ane_alloc(1, sizeof *reader);
    ane_status status = reader ? set_up(reader, data, threads, keep) : ANE_E_MEMORY;
    if (status)
        ane_photo_reader_free(reader);
    else
        *out = reader;
    return status;
}

void ane_photo_reader_free(ane_photo_reader *reader) {
    if (!reader) return;
    for (size_t i = 0; i < reader->kept_count; i++) free(reader->kept[i]);
    free(reader->kept);
    ane_pool_free(reader->pool);
    free(reader);
}

static ane_status read_row(void *context, size_t row) {
    const ane_photo_reader *reader = context;
    size_t sample = reader->samples[row];
    return read_photo(reader->data, sample,
                      sample < reader->kept_count ? &reader->kept[sample] : NULL,
                      reader->x + row * ane_shape_count(reader->data->schema.shape));
}

ane_status ane_photo_reader_read(ane_photo_reader *reader, const size_t *samples, size_t count,
                                 float *x) {
    reader->samples = samples;
    reader->x = x;
    return ane_image_for_each(reader->pool, count, read_row, reader, NULL);
}
