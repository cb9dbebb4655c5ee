#include "datasets/dataset.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/hash.h"
#include "datasets/images/photos.h"
#include "datasets/images/statistics.h"
#include "datasets/text/records.h"

const char *ane_data_task_word(ane_task task) {
    static const char *const words[] = {"none", "classes", "numbers", "text"};
    return words[task];
}

bool ane_data_shape_valid(ane_shape shape) {
    if (shape.rank < 1 || shape.rank > ANE_DATA_MAX_SAMPLE_RANK) return false;
    int64_t values = 1;
    for (int i = 0; i < shape.rank; i++) {
        values *= shape.dims[i];
        if (values < 1 || values > ANE_DATA_MAX_SAMPLE_VALUES) return false;
    }
    return true;
}

bool ane_image_shape_valid(ane_shape shape) {
    return shape.rank == 3 && (shape.dims[0] == 1 || shape.dims[0] == 3);
}

ane_data_phrase ane_data_shape_phrase(ane_shape shape) {
    ane_data_phrase phrase = {"single values"};
    size_t used = 0;
    for (int i = 0; i < shape.rank && i < (int)ANE_LENGTH(shape.dims); i++)
        used += (size_t)snprintf(phrase.text + used, sizeof phrase.text - used, "%s%d",
                                 i ? "x" : "", shape.dims[i]);
    return phrase;
}

ane_data *ane_data_create(void) {
    ane_data *data = ane_alloc(1, sizeof *data);
    if (data) data->origin_text = ane_alloc(1, sizeof *data->origin_text);
    if (data && data->origin_text) return data;
    free(data);
    return NULL;
}

void ane_data_free(ane_data *data) {
    if (!data) return;
    ane_schema_free(&data->schema);
    ane_names_free(&data->files);
    ane_names_free(&data->earlier_classes);
    ane_text_free(&data->notes);
    ane_text_free(&data->ids);
    free(data->id_offsets);
    free(data->id_column);
    free(data->x);
    free(data->labels);
    free(data->numbers);
    free(data->positions);
    free(data->origin_text);
    free(data->schema_json);
    free(data->class_counts);
    free(data->target_units);
    free(data);
}

ane_status ane_data_set_shape(ane_data *data, const char *source, ane_shape shape, bool images) {
    if (!ane_data_shape_valid(shape))
        return ane_fail(ANE_E_FORMAT,
                        "%s: a sample is %s, but may have 1 to %d axes and 1 to %d values", source,
                        ane_data_shape_phrase(shape).text, ANE_DATA_MAX_SAMPLE_RANK,
                        ANE_DATA_MAX_SAMPLE_VALUES);
    data->row_length = ane_shape_count(shape);
    ane_schema *schema = &data->schema;
    if (!data->schema_given) {
        schema->shape = shape;
        schema->images = images;
    }
    bool same = data->row_length == ane_shape_count(schema->shape);
    // A flat row may stand for an image, but one image's sides may not stand for another's.
    for (int i = 0; shape.rank == schema->shape.rank && i < shape.rank; i++)
        same = same && shape.dims[i] == schema->shape.dims[i];
    if (same) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: a sample is %s, but in the training data it was %s", source,
                    ane_data_shape_phrase(shape).text, ane_data_shape_phrase(schema->shape).text);
}

static const int32_t *classes_of(const ane_data *data) {
    return data->element == ANE_I32 ? data->x : data->labels;
}

static uint64_t fingerprint(const ane_data *data) {
    size_t samples = data->info.samples;
    uint64_t sizes[] = {samples, data->row_length};
    ane_hash hash = ane_hash_bytes((ane_hash){0}, sizes, sizeof sizes);
    if (data->x) hash = ane_hash_bytes(hash, data->x, samples * ane_data_row_bytes(data));
    if (data->labels) hash = ane_hash_bytes(hash, data->labels, samples * sizeof *data->labels);
    if (data->numbers)
        hash = ane_hash_bytes(hash, data->numbers,
                              samples * ane_data_target_length(data) * sizeof *data->numbers);
    if (data->read && data->positions)
        hash = ane_hash_bytes(hash, data->positions, samples * sizeof *data->positions);
    return hash.low;
}

void ane_data_recount(ane_data *data) {
    data->info.fingerprint = fingerprint(data);
    data->info.pairs = ane_text_count_pairs(data);
    if (!data->class_counts) return;
    memset(data->class_counts, 0, (size_t)data->schema.outputs * sizeof *data->class_counts);
    const int32_t *classes = classes_of(data);
    for (size_t i = 0; i < data->info.samples; i++) data->class_counts[classes[i]]++;
}

static ane_status describe_units(ane_data *data) {
    const ane_data_scaling *scalings = data->schema.target_scalings;
    if (!scalings) return ANE_OK;
    size_t outputs = data->schema.names.count;
    data->target_units = ane_alloc(2 * outputs, sizeof *data->target_units);
    if (!data->target_units) return ANE_E_MEMORY;
    for (size_t i = 0; i < outputs; i++) {
        data->target_units[i] = (float)scalings[i].mean;
        data->target_units[outputs + i] = (float)scalings[i].scale;
    }
    data->info.target_mean = data->target_units;
    data->info.target_scale = data->target_units + outputs;
    return ANE_OK;
}

static void describe_photos(ane_data *data) {
    for (int c = 0; c < ANE_PHOTO_CHANNELS; c++) {
        data->channel_units[0][c] = (float)data->schema.photo.channels[c].mean;
        data->channel_units[1][c] = (float)data->schema.photo.channels[c].scale;
    }
    data->info.channel_mean = data->channel_units[0];
    data->info.channel_scale = data->channel_units[1];
}

ane_status ane_data_finish(ane_data *data) {
    ane_schema *schema = &data->schema;
    if (data->extending) schema->fixed_classes = false;
    if (data->photos) describe_photos(data);
    schema->outputs = (int)schema->names.count;
    if (schema->images && !data->schema_given && data->x)
        ANE_TRY(ane_image_measure(data, &schema->statistics));
    ANE_TRY(ane_text_status(&data->notes));
    ANE_TRY(ane_schema_print(schema, &data->schema_json));
    ANE_TRY(describe_units(data));
    if (classes_of(data)) {
        data->class_counts = ane_alloc(schema->names.count, sizeof *data->class_counts);
        if (!data->class_counts) return ANE_E_MEMORY;
    }
    ane_data_info *info = &data->info;
    info->shape = schema->shape;
    info->images = schema->images;
    info->task = classes_of(data) || data->numbers || data->read ? schema->task : ANE_TASK_AUTO;
    info->outputs = schema->outputs;
    info->class_names = (const char *const *)schema->names.items;
    info->class_counts = data->class_counts;
    info->label = schema->label;
    info->tokenized = ane_schema_has_bpe(schema);
    info->id_column = data->id_column;
    info->schema = data->schema_json;
    info->notes = data->notes.data ? data->notes.data : "";
    ane_data_recount(data);
    return ANE_OK;
}

ane_status ane_data_finish_or_free(ane_data *data, ane_status status, ane_data **out) {
    if (!status) status = ane_data_finish(data);
    if (status)
        ane_data_free(data);
    else
        *out = data;
    return status;
}

const ane_data_info *ane_data_describe(const ane_data *data) {
    return data ? &data->info : NULL;
}

static void read_sample(const ane_data *data, size_t index, float *x) {
    const void *row = ane_data_row(data, index);
    if (data->element == ANE_F32) {
        memcpy(x, row, ane_data_row_bytes(data));
    } else if (data->element == ANE_I32) {
        *x = (float)*(const int32_t *)row;
    } else {
        const uint8_t *bytes = row;
        for (size_t i = 0; i < data->row_length; i++) x[i] = (float)bytes[i] / 255;
    }
}

static void read_target(const ane_data *data, size_t index, float *target) {
    size_t length = ane_data_target_length(data);
    if (data->labels) *target = (float)data->labels[index];
    if (data->numbers) memcpy(target, data->numbers + index * length, length * sizeof *target);
    if (data->element == ANE_I32 && !data->labels)
        read_sample(data, (index + 1) % data->info.samples, target);
}

// A callback is always given both buffers.
static ane_status read_from_callback(const ane_data *data, size_t index, float *x, float *target) {
    if (x && target) return ane_data_call(data, index, x, target);
    float *spare = ane_alloc(data->row_length + ane_data_target_length(data), sizeof *spare);
    if (!spare) return ANE_E_MEMORY;
    ane_status status =
        ane_data_call(data, index, x ? x : spare, target ? target : spare + data->row_length);
    free(spare);
    return status;
}

ane_status ane_data_read(const ane_data *data, size_t index, float *x, float *target) {
    ANE_REQUIRE(data);
    if (index >= data->info.samples)
        return ane_fail(ANE_E_ARGUMENT, "there is no sample %zu: the data has %zu", index,
                        data->info.samples);
    if (data->read) return read_from_callback(data, index, x, target);
    if (x && data->photos)
        ANE_TRY(ane_photos_read(data, index, x));
    else if (x)
        read_sample(data, index, x);
    if (target) read_target(data, index, target);
    return ANE_OK;
}

ane_status ane_data_report(const ane_data *data, const char *work, size_t done, size_t total) {
    if (!data->on_progress || data->on_progress(data->progress_context, work, done, total))
        return ANE_OK;
    return ane_fail(ANE_E_IO, "cancelled while %s", work);
}

ane_data_phrase ane_data_place(const ane_data *data, size_t index) {
    ane_data_phrase place;
    size_t position = ane_data_position(data, index);
    if (data->origin == ANE_DATA_ORIGIN_FILE)
        snprintf(place.text, sizeof place.text, "%s", data->files.items[position]);
    else
        snprintf(place.text, sizeof place.text, "%s %zu",
                 data->origin == ANE_DATA_ORIGIN_LINE ? "line" : "sample", position);
    return place;
}

const char *ane_data_origin(const ane_data *data, size_t index) {
    if (!data || index >= data->info.samples) return "";
    if (data->origin == ANE_DATA_ORIGIN_FILE)
        return data->files.items[ane_data_position(data, index)];
    if (!data->positions) return "";
    *data->origin_text = ane_data_place(data, index);
    return data->origin_text->text;
}

const char *ane_data_id(const ane_data *data, size_t index) {
    if (!data || index >= data->info.samples || !data->id_offsets) return NULL;
    return data->ids.data + data->id_offsets[index];
}
