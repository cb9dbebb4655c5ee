#include "datasets/images/load.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/hash.h"
#include "datasets/images/jobs.h"
#include "datasets/images/photos.h"
#include "datasets/images/render.h"
#include "datasets/images/resize.h"
#include "datasets/images/rows.h"
#include "datasets/images/statistics.h"

enum { LARGEST_KEPT_SIDE = 256, USUAL_SIDE = 64 };

typedef struct {
    int width, height;  // The size is that of the upright image.
    bool colour;
    unsigned changes;
} image_record;

typedef struct image_job {
    ane_data *data;
    ane_data_stream *only;
    image_record *records;
    const ane_image_statistics *statistics;
    ane_status (*work)(struct image_job *job, size_t index, ane_bytes file);
} image_job;

static ane_status probe(image_job *job, size_t index, ane_bytes file) {
    ane_image_bitmap bitmap;
    ANE_TRY(ane_image_bitmap_probe(job->data->files.items[index], file, &bitmap));
    bool swap = ane_image_bitmap_on_its_side(&bitmap);
    job->records[index] =
        (image_record){swap ? bitmap.height : bitmap.width, swap ? bitmap.width : bitmap.height,
                       bitmap.channels >= 3, 0};
    return ANE_OK;
}

static ane_status render(image_job *job, size_t index, ane_bytes file) {
    ane_data *data = job->data;
    ane_image_bitmap bitmap;
    ANE_TRY(ane_image_bitmap_decode(data->files.items[index], file, &bitmap));
    ane_status status = ane_image_render(&bitmap, data->schema.shape, job->statistics,
                                         ane_data_row(data, index), &job->records[index].changes);
    free(bitmap.pixels);
    return status;
}

// Checks a photo without decoding it, and stores the hash of its file.
static ane_status check_photo(image_job *job, size_t index, ane_bytes file) {
    ane_image_bitmap bitmap;
    ANE_TRY(ane_image_bitmap_probe(job->data->files.items[index], file, &bitmap));
    if (bitmap.orientation != 1) job->records[index].changes = ANE_IMAGE_TURNED;
    ane_hash hash = ane_hash_bytes((ane_hash){0}, file.data, file.size);
    memcpy(ane_data_row(job->data, index), &hash, sizeof hash);
    return ANE_OK;
}

static ane_status crop_photo(image_job *job, size_t index, ane_bytes file) {
    ane_data *data = job->data;
    ane_image_bitmap bitmap;
    ANE_TRY(ane_image_bitmap_decode(data->files.items[index], file, &bitmap));
    if (bitmap.orientation != 1) job->records[index].changes = ANE_IMAGE_TURNED;
    ane_status status = ane_image_resize_and_crop(&bitmap, &data->schema.photo, data->schema.shape,
                                                  ane_data_row(data, index));
    free(bitmap.pixels);
    return status;
}

static ane_status work_on(void *context, size_t index) {
    image_job *job = context;
    ane_bytes file;
    ane_status status = ane_image_read_file(job->data->files.items[index], job->only, &file);
    if (!status) status = job->work(job, index, file);
    ane_bytes_free(&file);
    return status;
}

static ane_status run(image_job *job, ane_pool *pool,
                      ane_status (*work)(image_job *, size_t, ane_bytes)) {
    job->work = work;
    return ane_image_for_each(pool, job->data->files.count, work_on, job, job->data);
}

// Small images of one size keep that size. Others get their geometric mean size, reduced to at most
// USUAL_SIDE pixels.
static ane_shape choose_shape(const image_record *records, size_t count,
                              const ane_data_options *options) {
    double log_width = 0, log_height = 0;
    bool colour = false, uniform = true;
    for (size_t i = 0; i < count; i++) {
        log_width += log(records[i].width);
        log_height += log(records[i].height);
        colour = colour || records[i].colour;
        uniform =
            uniform && records[i].width == records->width && records[i].height == records->height;
    }
    double width = exp(log_width / (double)count), height = exp(log_height / (double)count);
    double side = round(fmax(width, height));
    double scale = side <= (uniform ? LARGEST_KEPT_SIDE : USUAL_SIDE) ? 1 : USUAL_SIDE / side;
    ane_shape shape = ANE_SHAPE(colour ? 3 : 1, (int)fmax(round(height * scale), 1),
                                (int)fmax(round(width * scale), 1));
    return ane_image_shape_asked(shape, options);
}

static void note_changes(const image_job *job) {
    static const char *const changes[ANE_IMAGE_CHANGE_COUNT] = {
        "Turned upright, as the EXIF tag says",
        "Blended the transparent parts onto a plain background",
        "Scaled 16-bit values by the range that they use",
        "Made grey",
        "Evened out the light",
        "Inverted, to match the training images' foreground and background",
        "Removed marks away from the figure",
        "Thickened the strokes to the training images' width",
        "Cropped to the figure and centred it, as in the training images",
        "Scaled to ",
        "Found no figure on a plain background, which the training images have",
    };
    ane_data *data = job->data;
    size_t files = data->files.count;
    for (int change = 0; change < ANE_IMAGE_CHANGE_COUNT; change++) {
        size_t count = 0;
        for (size_t i = 0; i < files; i++) count += job->records[i].changes >> change & 1;
        if (!count) continue;
        ane_text_printf(&data->notes, "%s", changes[change]);
        if (1 << change == ANE_IMAGE_SCALED)
            ane_text_printf(&data->notes, "%dx%d pixels", data->schema.shape.dims[2],
                            data->schema.shape.dims[1]);
        if (files > 1) ane_text_printf(&data->notes, " (%zu of %zu images)", count, files);
        ane_text_printf(&data->notes, ".\n");
    }
}

// Test images are left as they are unless, taken together, they are unlike the training images.
static ane_status adapt_if_unlike(image_job *job, ane_pool *pool) {
    const ane_image_statistics *wanted = &job->data->schema.statistics;
    if (!job->data->schema_given || !wanted->figure || job->statistics) return ANE_OK;
    ane_image_statistics found;
    ANE_TRY(ane_image_measure(job->data, &found));
    if (found.figure && found.dark_foreground == wanted->dark_foreground &&
        (wanted->extent == 0 || fabs(found.extent - wanted->extent) < 0.1))
        return ANE_OK;
    job->statistics = wanted;
    return run(job, pool, render);
}

// Photos stay in their files. A file that is already open may be a pipe, so it is decoded now.
static ane_status open_photos(image_job *job, ane_pool *pool) {
    ane_data *data = job->data;
    data->photos = job->only ? ANE_PHOTOS_CROPPED : ANE_PHOTOS_IN_FILES;
    data->row_length = job->only ? ane_shape_count(data->schema.shape) : sizeof(ane_hash);
    data->x = ane_alloc(data->files.count, data->row_length);
    if (!data->x) return ANE_E_MEMORY;
    ANE_TRY(run(job, pool, job->only ? crop_photo : check_photo));
    note_changes(job);
    ane_photos_note(data);
    return ANE_OK;
}

static ane_status load(image_job *job, ane_pool *pool, const char *source,
                       const ane_data_options *options) {
    ane_data *data = job->data;
    ane_shape shape = data->schema.shape;
    if (data->schema_given && !data->schema.images)
        return ane_fail(ANE_E_FORMAT,
                        "%s: expected data like the training data, which was not images", source);
    if (ane_schema_has_photos(&data->schema)) return open_photos(job, pool);
    if (!data->schema_given) {
        ANE_TRY(run(job, pool, probe));
        shape = choose_shape(job->records, data->files.count, options);
    }
    ANE_TRY(ane_data_set_shape(data, source, shape, true));
    data->x = ane_alloc(data->files.count, data->row_length);
    if (!data->x) return ANE_E_MEMORY;
    if (data->for_prediction) job->statistics = &data->schema.statistics;
    ANE_TRY(run(job, pool, render));
    ANE_TRY(adapt_if_unlike(job, pool));
    note_changes(job);
    return ANE_OK;
}

ane_status ane_image_load_files(const char *source, ane_data_stream *only,
                                const ane_data_options *options, ane_data *data) {
    if (options->transpose && !data->schema_given)
        return ane_fail(ANE_E_ARGUMENT, "%s: only arrays and tables can be transposed", source);
    size_t count = data->files.count;
    data->info.format = "images";
    data->info.samples = count;
    data->element = ANE_U8;
    data->origin = ANE_DATA_ORIGIN_FILE;
    ane_pool *pool;
    ANE_TRY(ane_image_pool_create(options->threads, count, &pool));
    image_job job = {.data = data, .only = only};
    job.records = ane_alloc(count, sizeof *job.records);
    ane_status status = job.records ? load(&job, pool, source, options) : ANE_E_MEMORY;
    free(job.records);
    ane_pool_free(pool);
    return status;
}
