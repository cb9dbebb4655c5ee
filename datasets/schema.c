#include "datasets/schema.h"

#include <string.h>

#include "datasets/dataset.h"

const char *const ane_schema_cycle_words[] = {"day", "week", "year"};
const char *const ane_schema_order_words[] = {"unknown", "day first", "month first"};
const char *const ane_photo_interpolation_words[] = {"bilinear", "bicubic"};

size_t ane_schema_column_inputs(const ane_schema_column *column) {
    if (column->kind == ANE_SCHEMA_WORDS) return column->categories.count;
    size_t inputs = 1;
    for (int cycle = 0; cycle < ANE_SCHEMA_CYCLE_COUNT; cycle++)
        if (column->cycles[cycle]) inputs += 2;
    return inputs;
}

void ane_schema_free(ane_schema *schema) {
    for (size_t i = 0; schema->columns && i < schema->column_names.count; i++)
        ane_names_free(&schema->columns[i].categories);
    free(schema->columns);
    ane_names_free(&schema->column_names);
    ane_names_free(&schema->names);
    ane_tokenizer_free(schema->tokenizer);
    free(schema->target_scalings);
    free(schema->array_scalings);
    ane_names_free(&schema->ignored);
    free(schema->id);
    free(schema->label);
    *schema = (ane_schema){0};
}

void ane_schema_restore_units(const ane_schema *schema, float *values, size_t rows) {
    if (!schema->target_scalings) return;
    size_t outputs = (size_t)schema->outputs;
    for (size_t i = 0; i < rows * outputs; i++) {
        ane_data_scaling scaling = schema->target_scalings[i % outputs];
        values[i] = (float)(values[i] * scaling.scale + scaling.mean);
    }
}

static bool same_scaling(ane_data_scaling a, ane_data_scaling b) {
    return a.mean == b.mean && a.scale == b.scale;
}

static bool starts_with(const ane_names *all, const ane_names *start) {
    if (start->count > all->count) return false;
    for (size_t i = 0; i < start->count; i++)
        if (strcmp(all->items[i], start->items[i]) != 0) return false;
    return true;
}

// Returns whether the data's inputs were made as the model's were. Values that a program supplied
// have no columns, and are taken to be scaled already.
static bool same_columns(const ane_schema *model, const ane_schema *data) {
    if (!data->columns) return true;
    if (model->column_names.count != data->column_names.count) return false;
    for (size_t i = 0; i < data->column_names.count; i++) {
        const ane_schema_column *a = &model->columns[i], *b = &data->columns[i];
        if (!same_scaling(a->scaling, b->scaling) ||
            memcmp(a->cycles, b->cycles, sizeof a->cycles) != 0 ||
            a->categories.count != b->categories.count ||
            !starts_with(&a->categories, &b->categories))
            return false;
    }
    return true;
}

static bool same_array_scalings(const ane_schema *model, const ane_data *data) {
    const ane_schema *own = &data->schema;
    if (data->from_program) return true;
    // Bytes are divided by 255 whatever the schema says.
    if (data->element == ANE_U8) return model->array_scaling_count <= 1;
    if (model->array_scaling_count != own->array_scaling_count) return false;
    for (size_t i = 0; i < own->array_scaling_count; i++)
        if (!same_scaling(model->array_scalings[i], own->array_scalings[i])) return false;
    return true;
}

static bool same_preprocessing(const ane_schema *model, const ane_data *data) {
    const ane_photo_preprocessing *a = &model->photo, *b = &data->schema.photo;
    if (data->from_program) return true;
    for (int c = 0; c < ANE_PHOTO_CHANNELS; c++)
        if (!same_scaling(a->channels[c], b->channels[c])) return false;
    return a->crop == b->crop && a->squash == b->squash && a->interpolation == b->interpolation;
}

static bool same_numbers(const ane_schema *model, const ane_schema *data) {
    if (model->outputs != data->outputs) return false;
    if (!model->target_scalings || !data->target_scalings)
        return model->target_scalings == data->target_scalings;
    for (int i = 0; i < model->outputs; i++)
        if (!same_scaling(model->target_scalings[i], data->target_scalings[i])) return false;
    return true;
}

static bool same_targets(const ane_schema *model, const ane_data *data) {
    const ane_schema *own = &data->schema;
    if (model->task != own->task) return false;
    if (own->task == ANE_TASK_NUMBERS) return same_numbers(model, own);
    // A program's labels are positions already, whatever the model calls them.
    if (data->from_program) return own->outputs <= model->outputs;
    return starts_with(&model->names, &own->names);
}

ane_status ane_schema_check(const ane_schema *schema, const ane_data *data) {
    static const char advice[] = "open it with the model's schema in its options";
    if (ane_shape_count(schema->shape) != ane_data_sample_length(data))
        return ane_fail(ANE_E_ARGUMENT, "the model takes samples of %s, but the data has %s",
                        ane_data_shape_phrase(schema->shape).text,
                        ane_data_shape_phrase(data->schema.shape).text);
    if (!same_columns(schema, &data->schema) || !same_array_scalings(schema, data))
        return ane_fail(ANE_E_ARGUMENT, "the data's columns are not scaled as the model's were: %s",
                        advice);
    if (!same_preprocessing(schema, data))
        return ane_fail(ANE_E_ARGUMENT,
                        "the data's images are not prepared as the model's were: %s", advice);
    if (data->info.task != ANE_TASK_AUTO && !same_targets(schema, data))
        return ane_fail(ANE_E_ARGUMENT,
                        "the data's %d classes or targets are not the model's %d, or are scaled "
                        "otherwise: %s",
                        data->schema.outputs, schema->outputs, advice);
    return ANE_OK;
}

bool ane_schema_input_scalings(const ane_schema *schema, ane_data_scaling *out) {
    static const ane_data_scaling none = {0, 1};
    size_t count = schema->array_scaling_count, length = ane_shape_count(schema->shape);
    if (ane_schema_has_photos(schema)) {
        for (size_t i = 0; out && i < length; i++)
            out[i] = schema->photo.channels[i / (length / ANE_PHOTO_CHANNELS)];
        return true;
    }
    for (size_t i = 0; out && i < length; i++)
        out[i] = count ? schema->array_scalings[i % count] : none;
    bool any = count > 0;
    for (size_t i = 0, at = 0; i < schema->column_names.count; i++) {
        const ane_schema_column *column = &schema->columns[i];
        if (column->kind != ANE_SCHEMA_WORDS) {
            any = any || !same_scaling(column->scaling, none);
            if (out) out[at] = column->scaling;
        }
        at += ane_schema_column_inputs(column);
    }
    return any;
}
