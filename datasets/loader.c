// Makes batches. A batch points into the data set, unless its samples must be read or changed
// first.
#include "datasets/loader.h"

#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/base/random.h"
#include "datasets/images/photos.h"
#include "datasets/text/pair_rows.h"

// A loader has two of these, so that two batches are valid at a time.
typedef struct {
    int64_t index;  // It is -1 while the buffer holds no batch.
    ane_batch batch;
    size_t *samples;
    const void **x_rows, **y_rows;
    // These hold the samples that come from a callback, are photos or are augmented.
    uint8_t *x;
    float *targets;
    int32_t *labels;
    // Each row of a prompt and a completion has its inputs here, then its targets.
    int32_t *padded;
} batch_buffer;

struct ane_loader {
    const ane_data *data;
    uint64_t seed;
    bool shuffle, flip;
    int shift, threads;
    ane_element element;  // This is the type of a batch's inputs.
    size_t row_bytes;     // One sample's inputs take this many bytes in a batch.
    size_t window;        // It is 0 unless the data is text.
    size_t rows;          // An epoch has this many rows.
    size_t batch;
    ane_text_row *pairs;  // It is NULL unless the rows are those of text/pair_rows.h.
    ane_text notes;
    int64_t batches;  // An epoch has this many batches.

    uint32_t *order;  // This is the order of the samples in the epoch `order_epoch`.
    int64_t order_epoch;
    float *unchanged;  // This holds a photo or a callback's sample before it is shifted or flipped.
    ane_photo_reader *photos;  // It is made when the first photo is needed.
    batch_buffer buffers[2];
    int latest;
};

static bool augments(const ane_loader *loader) {
    return loader->shift || loader->flip;
}

// Returns whether rows are windows that may start anywhere in a text, rather than samples or pairs.
static bool slides(const ane_loader *loader) {
    return loader->window && !loader->pairs;
}

// Returns the number of samples, or of pairs, that an epoch puts in order.
static size_t count_items(const ane_loader *loader) {
    return loader->pairs ? ane_text_count_rows(loader->data, loader->window)
                         : loader->data->info.samples;
}

static ane_status check_settings(const ane_data *data, const ane_config *config) {
    const ane_shape *shape = &data->schema.shape;
    if (config->batch < 1)
        return ane_fail(ANE_E_ARGUMENT, "batch is %d, but must be at least 1", config->batch);
    if ((config->shift || config->flip) && shape->rank != 3)
        return ane_fail(ANE_E_ARGUMENT, "shift and flip are for images, but a sample is %s",
                        ane_data_shape_phrase(*shape).text);
    int side = shape->rank == 3 ? ANE_MIN(shape->dims[1], shape->dims[2]) : 1;
    if (config->shift < 0 || config->shift >= side)
        return ane_fail(ANE_E_ARGUMENT, "shift is %d, but these images allow 0 to %d",
                        config->shift, side - 1);
    if (data->schema.task != ANE_TASK_TEXT) return ANE_OK;
    if (config->window < 1)
        return ane_fail(ANE_E_ARGUMENT, "window is %d, but text needs at least 1", config->window);
    if (data->info.samples < 2)
        return ane_fail(ANE_E_ARGUMENT, "the text has one %s, and so nothing to predict",
                        data->info.tokenized ? "token" : "character");
    return ANE_OK;
}

static ane_status plan_epoch(ane_loader *loader, const ane_config *config) {
    size_t samples = count_items(loader), batch = (size_t)config->batch;
    loader->rows = slides(loader) ? (samples - 1) / loader->window : samples;
    // Windows at random offsets never run out, so every batch of them is full.
    if (slides(loader) && loader->shuffle) loader->rows = ane_round_up(loader->rows, batch);
    if (config->drop_last && loader->rows < batch)
        return ane_fail(ANE_E_ARGUMENT,
                        "dropping the last batch leaves none: there are %zu samples and a batch "
                        "is %zu",
                        loader->rows, batch);
    if (config->drop_last) loader->rows -= loader->rows % batch;
    loader->batch = ANE_MIN(batch, loader->rows);
    loader->batches = (int64_t)((loader->rows + batch - 1) / batch);
    return ANE_OK;
}

static ane_status create_buffer(const ane_loader *loader, batch_buffer *buffer) {
    const ane_data *data = loader->data;
    size_t rows = loader->batch, called = data->read ? rows : 0;
    buffer->index = -1;
    buffer->samples = ane_alloc(rows, sizeof *buffer->samples);
    buffer->x_rows = ane_alloc(rows, sizeof *buffer->x_rows);
    buffer->y_rows = ane_alloc(rows, sizeof *buffer->y_rows);
    buffer->x = ane_alloc(augments(loader) || data->photos ? rows : called, loader->row_bytes);
    buffer->targets = ane_alloc(called, ane_data_target_length(data) * sizeof *buffer->targets);
    buffer->labels = ane_alloc(called, sizeof *buffer->labels);
    buffer->padded = ane_alloc(loader->pairs ? rows : 0, 2 * loader->window * sizeof(int32_t));
    if (!buffer->samples || !buffer->x_rows || !buffer->y_rows || !buffer->x || !buffer->targets ||
        !buffer->labels || !buffer->padded)
        return ANE_E_MEMORY;
    ane_batch *batch = &buffer->batch;
    batch->samples = buffer->samples;
    batch->x.element = loader->element;
    batch->x.rows = buffer->x_rows;
    batch->x.row_length = loader->window ? loader->window : ane_data_sample_length(data);
    if (data->info.task == ANE_TASK_AUTO) return ANE_OK;
    batch->y.element = data->info.task == ANE_TASK_NUMBERS ? ANE_F32 : ANE_I32;
    batch->y.rows = buffer->y_rows;
    batch->y.row_length = loader->window ? loader->window : ane_data_target_length(data);
    return ANE_OK;
}

static ane_status set_up(ane_loader *loader, const ane_data *data, const ane_config *config) {
    loader->data = data;
    loader->seed = config->seed;
    loader->shuffle = config->shuffle;
    loader->flip = config->flip;
    loader->shift = config->shift;
    loader->threads = config->threads;
    loader->element = data->photos ? ANE_F32 : data->element;
    loader->row_bytes =
        ane_data_sample_length(data) * (loader->element == ANE_U8 ? 1 : sizeof(float));
    loader->window = data->schema.task == ANE_TASK_TEXT ? (size_t)config->window : 0;
    loader->order_epoch = -1;
    if (loader->window && ane_text_count_rows(data, loader->window))
        ANE_TRY(ane_text_plan_rows(data, loader->window, &loader->notes, &loader->pairs));
    ANE_TRY(plan_epoch(loader, config));
    bool ordered = loader->shuffle && !slides(loader);
    loader->order = ane_alloc(ordered ? count_items(loader) : 0, sizeof *loader->order);
    loader->unchanged = ane_alloc(data->read || data->photos ? 1 : 0, loader->row_bytes);
    if (!loader->order || !loader->unchanged) return ANE_E_MEMORY;
    ANE_TRY(create_buffer(loader, &loader->buffers[0]));
    return create_buffer(loader, &loader->buffers[1]);
}

ane_status ane_loader_create(const ane_data *data, const ane_config *config, ane_loader **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(data);
    ane_config settings;
    ANE_TRY(ane_config_read(config, &settings));
    ANE_TRY(check_settings(data, &settings));
    ane_loader *loader = ane_alloc(1, sizeof *loader);
    if (!loader) return ANE_E_MEMORY;
    ane_status status = set_up(loader, data, &settings);
    if (status)
        ane_loader_free(loader);
    else
        *out = loader;
    return status;
}

void ane_loader_free(ane_loader *loader) {
    if (!loader) return;
    for (size_t i = 0; i < ANE_LENGTH(loader->buffers); i++) {
        batch_buffer *buffer = &loader->buffers[i];
        free(buffer->samples);
        free(buffer->x_rows);
        free(buffer->y_rows);
        free(buffer->x);
        free(buffer->targets);
        free(buffer->labels);
        free(buffer->padded);
    }
    free(loader->pairs);
    ane_text_free(&loader->notes);
    free(loader->order);
    free(loader->unchanged);
    ane_photo_reader_free(loader->photos);
    free(loader);
}

int64_t ane_loader_batches_per_epoch(const ane_loader *loader) {
    return loader ? loader->batches : 0;
}

const char *ane_loader_notes(const ane_loader *loader) {
    return loader && loader->notes.data ? loader->notes.data : "";
}

static uint64_t epoch_key(const ane_loader *loader, uint64_t stream, int64_t epoch) {
    return ane_random(ane_random(loader->seed, stream), (uint64_t)epoch);
}

// Shuffles by the inside-out form of Fisher and Yates's method, which needs no starting order.
static void shuffle_epoch(ane_loader *loader, int64_t epoch) {
    uint64_t key = epoch_key(loader, ANE_STREAM_ORDER, epoch);
    for (size_t i = 0; i < count_items(loader); i++) {
        size_t other = (size_t)((ane_random(key, i) >> 32) * (i + 1) >> 32);
        loader->order[i] = loader->order[other];
        loader->order[other] = (uint32_t)i;
    }
    loader->order_epoch = epoch;
}

// Returns the sample or the pair at `row` of an epoch, or the first token of that row's window.
static size_t sample_at(ane_loader *loader, int64_t epoch, size_t row) {
    if (!loader->shuffle) return slides(loader) ? row * loader->window : row;
    if (slides(loader)) {
        size_t starts = loader->data->info.samples - loader->window;
        return (size_t)(ane_random(epoch_key(loader, ANE_STREAM_ORDER, epoch), row) % starts);
    }
    if (loader->order_epoch != epoch) shuffle_epoch(loader, epoch);
    return loader->order[row];
}

// A photo's background is 0, which is the mean colour once it is standardised.
static void fill_with_background(const ane_loader *loader, uint8_t *image) {
    const ane_data *data = loader->data;
    bool white = data->schema.statistics.dark_foreground;
    if (loader->element == ANE_U8) {
        memset(image, white ? UINT8_MAX : 0, data->row_length);
        return;
    }
    float *values = (void *)image;
    for (size_t i = 0; i < ane_data_sample_length(data); i++) values[i] = white ? 1 : 0;
}

static void mirror_line(uint8_t *line, size_t width, size_t pixel) {
    for (size_t left = 0, right = width - 1; left < right; left++, right--) {
        for (size_t i = 0; i < pixel; i++) {
            uint8_t kept = line[left * pixel + i];
            line[left * pixel + i] = line[right * pixel + i];
            line[right * pixel + i] = kept;
        }
    }
}

static void augment(const ane_loader *loader, uint64_t key, const uint8_t *from, uint8_t *to) {
    const ane_data *data = loader->data;
    const int *dims = data->schema.shape.dims;
    uint64_t choices = 2 * (uint64_t)loader->shift + 1;
    int right = (int)(ane_random(key, 0) % choices) - loader->shift;
    int down = (int)(ane_random(key, 1) % choices) - loader->shift;
    bool mirror = loader->flip && ane_random(key, 2) >> 63;
    size_t pixel = loader->row_bytes / ane_data_sample_length(data), line = (size_t)dims[2] * pixel;
    size_t margin = (size_t)abs(right) * pixel;
    fill_with_background(loader, to);
    for (int channel = 0; channel < dims[0]; channel++) {
        for (int y = ANE_MAX(down, 0); y < dims[1] + ANE_MIN(down, 0); y++) {
            const uint8_t *source = from + (size_t)(channel * dims[1] + y - down) * line;
            uint8_t *target = to + (size_t)(channel * dims[1] + y) * line;
            memcpy(target + (right > 0 ? margin : 0), source + (right < 0 ? margin : 0),
                   line - margin);
            if (mirror) mirror_line(target, (size_t)dims[2], pixel);
        }
    }
}

static void point_at_stored(const ane_data *data, batch_buffer *buffer, size_t row) {
    size_t sample = buffer->samples[row];
    buffer->x_rows[row] = ane_data_row(data, sample);
    if (data->labels) buffer->y_rows[row] = data->labels + sample;
    if (data->numbers) buffer->y_rows[row] = data->numbers + sample * ane_data_target_length(data);
    if (data->element == ANE_I32) buffer->y_rows[row] = ane_data_row(data, sample + 1);
}

// Fills a row with the pair whose number is in `samples`, and puts its first token's index there.
static void point_at_pair(const ane_loader *loader, batch_buffer *buffer, size_t row) {
    ane_text_row pair = loader->pairs[buffer->samples[row]];
    int32_t *x = buffer->padded + 2 * row * loader->window, *y = x + loader->window;
    ane_text_fill_row(loader->data, pair, loader->window, x, y);
    buffer->samples[row] = pair.start;
    buffer->x_rows[row] = x;
    buffer->y_rows[row] = y;
}

static ane_status point_at_called(const ane_data *data, batch_buffer *buffer, size_t row, void *x) {
    float *target = buffer->targets + row * ane_data_target_length(data);
    ANE_TRY(ane_data_call(data, buffer->samples[row], x, target));
    buffer->x_rows[row] = x;
    buffer->y_rows[row] = target;
    if (data->schema.task == ANE_TASK_CLASSES) {
        buffer->labels[row] = (int32_t)*target;
        buffer->y_rows[row] = buffer->labels + row;
    }
    return ANE_OK;
}

static size_t first_row(const ane_loader *loader, int64_t index) {
    return (size_t)(index % loader->batches) * loader->batch;
}

// Chooses the samples of a batch, and points at what the data set holds of them.
static void choose_samples(ane_loader *loader, int64_t index, batch_buffer *buffer) {
    size_t first = first_row(loader, index), rows = ANE_MIN(loader->batch, loader->rows - first);
    buffer->index = -1;
    for (size_t row = 0; row < rows; row++) {
        buffer->samples[row] = sample_at(loader, index / loader->batches, first + row);
        if (loader->pairs)
            point_at_pair(loader, buffer, row);
        else if (!loader->data->read)
            point_at_stored(loader->data, buffer, row);
    }
    buffer->batch.x.count = (int)rows;
    buffer->batch.y.count = buffer->batch.y.rows ? (int)rows : 0;
}

static ane_status read_photos(ane_loader *loader, batch_buffer *buffer) {
    if (!loader->photos)
        ANE_TRY(ane_photo_reader_create(loader->data, loader->threads, loader->shuffle,
                                        &loader->photos));
    return ane_photo_reader_read(loader->photos, buffer->samples, (size_t)buffer->batch.x.count,
                                 (void *)buffer->x);
}

static ane_status fill_buffer(ane_loader *loader, int64_t index, batch_buffer *buffer) {
    const ane_data *data = loader->data;
    uint64_t augment_key = epoch_key(loader, ANE_STREAM_AUGMENT, index / loader->batches);
    size_t first = first_row(loader, index);
    choose_samples(loader, index, buffer);
    if (data->photos) ANE_TRY(read_photos(loader, buffer));
    bool copies = data->read || data->photos || augments(loader);
    for (size_t row = 0; copies && row < (size_t)buffer->batch.x.count; row++) {
        void *own = buffer->x + row * loader->row_bytes;
        if (data->read)
            ANE_TRY(point_at_called(data, buffer, row, augments(loader) ? loader->unchanged : own));
        if (data->photos)
            buffer->x_rows[row] =
                augments(loader) ? memcpy(loader->unchanged, own, loader->row_bytes) : own;
        if (!augments(loader)) continue;
        augment(loader, ane_random(augment_key, first + row), buffer->x_rows[row], own);
        buffer->x_rows[row] = own;
    }
    buffer->index = index;
    return ANE_OK;
}

ane_status ane_loader_targets(ane_loader *loader, int64_t index, ane_batch *out) {
    if (loader->data->read)
        return ane_fail(ANE_E_ARGUMENT, "a callback gives its targets only with its inputs");
    batch_buffer *buffer = &loader->buffers[!loader->latest];
    choose_samples(loader, index, buffer);
    *out = buffer->batch;
    out->x.rows = NULL;
    return ANE_OK;
}

ane_status ane_loader_batch(ane_loader *loader, int64_t index, const ane_batch **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(loader);
    if (index < 0) return ane_fail(ANE_E_ARGUMENT, "there is no batch %lld", (long long)index);
    // Asking again for either of the two that are held costs nothing, and leaves both valid.
    int chosen = loader->buffers[loader->latest].index == index ? loader->latest : !loader->latest;
    batch_buffer *buffer = &loader->buffers[chosen];
    if (buffer->index != index) ANE_TRY(fill_buffer(loader, index, buffer));
    loader->latest = chosen;
    *out = &buffer->batch;
    return ANE_OK;
}
