// Reads a schema, trusting none of it. Keys that are unknown are left for later releases.
#include <string.h>

#include "ane_train/base/json.h"
#include "ane_train/base/unicode.h"
#include "datasets/dataset.h"

static ane_status damaged(const char *key) {
    return ane_fail(ANE_E_FORMAT, "the data schema is damaged: \"%s\" is missing or invalid", key);
}

static const cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static bool is_within(const cJSON *item, double lowest, double highest) {
    return item && cJSON_IsNumber(item) && item->valuedouble >= lowest &&
           item->valuedouble <= highest;
}

static bool is_whole(const cJSON *item, int lowest, int highest) {
    return is_within(item, lowest, highest) && item->valuedouble == item->valueint;
}

static ane_status read_number(const cJSON *object, const char *key, double lowest, double highest,
                              double *out) {
    const cJSON *item = member(object, key);
    if (!is_within(item, lowest, highest)) return damaged(key);
    *out = item->valuedouble;
    return ANE_OK;
}

static ane_status read_position(const cJSON *object, int *out) {
    const cJSON *item = member(object, "position");
    if (!is_whole(item, 0, ANE_DATA_MAX_COLUMNS)) return damaged("position");
    *out = item->valueint;
    return ANE_OK;
}

static ane_status read_scaling(const cJSON *object, ane_data_scaling *out) {
    ANE_TRY(
        read_number(object, "mean", -ANE_DATA_LARGEST_VALUE, ANE_DATA_LARGEST_VALUE, &out->mean));
    return read_number(object, "scale", ANE_DATA_SMALLEST_SCALE, 2 * ANE_DATA_LARGEST_VALUE,
                       &out->scale);
}

static const char *text_of(const cJSON *item) {
    const char *text = cJSON_GetStringValue(item);
    return text && ane_utf8_valid(text, strlen(text)) ? text : NULL;
}

static ane_status add_new_name(const cJSON *item, const char *key, ane_names *names) {
    const char *name = text_of(item);
    if (!name || ane_names_find(names, name, strlen(name)) >= 0) return damaged(key);
    return ane_names_add(names, name, strlen(name), NULL);
}

static ane_status read_names(const cJSON *object, const char *key, int most, ane_names *out) {
    const cJSON *list = member(object, key), *item;
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > most) return damaged(key);
    cJSON_ArrayForEach(item, list) {
        ANE_TRY(add_new_name(item, key, out));
    }
    return ANE_OK;
}

static ane_status read_task(const cJSON *root, ane_schema *schema) {
    const char *word = text_of(member(root, "task"));
    for (int task = ANE_TASK_AUTO; word && task <= ANE_TASK_TEXT; task++) {
        schema->task = (ane_task)task;
        if (strcmp(word, ane_data_task_word(schema->task)) == 0) return ANE_OK;
    }
    return damaged("task");
}

static ane_status read_shape(const cJSON *root, ane_schema *schema) {
    const cJSON *list = member(root, "shape"), *item;
    ane_shape *shape = &schema->shape;
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > ANE_DATA_MAX_SAMPLE_RANK)
        return damaged("shape");
    cJSON_ArrayForEach(item, list) {
        if (!is_whole(item, 1, ANE_DATA_MAX_SAMPLE_VALUES)) return damaged("shape");
        shape->dims[shape->rank++] = item->valueint;
    }
    bool valid = schema->task == ANE_TASK_TEXT ? !shape->rank : ane_data_shape_valid(*shape);
    return valid ? ANE_OK : damaged("shape");
}

static bool are_characters(const ane_names *names) {
    for (size_t i = 0; i < names->count; i++) {
        uint32_t code;
        size_t length = strlen(names->items[i]);
        if (!length || ane_utf8_decode(names->items[i], length, &code) != length) return false;
    }
    return true;
}

static ane_status read_scalings(const cJSON *list, ane_data_scaling **out) {
    ane_data_scaling *next = *out = ane_alloc((size_t)cJSON_GetArraySize(list), sizeof *next);
    if (!next) return ANE_E_MEMORY;
    const cJSON *item;
    cJSON_ArrayForEach(item, list) {
        ANE_TRY(read_scaling(item, next++));
    }
    return ANE_OK;
}

static ane_status read_array_scalings(const cJSON *root, ane_schema *schema) {
    const cJSON *list = member(root, "inputs");
    if (!list) return ANE_OK;
    size_t count = cJSON_IsArray(list) ? (size_t)cJSON_GetArraySize(list) : 0;
    if (member(root, "columns") || (count != 1 && count != ane_shape_count(schema->shape)))
        return damaged("inputs");
    schema->array_scaling_count = count;
    return read_scalings(list, &schema->array_scalings);
}

static ane_status read_tokenizer(const cJSON *json, ane_schema *schema) {
    const cJSON *end = member(json, "end"), *outputs = member(json, "outputs");
    if (schema->task != ANE_TASK_TEXT || !is_whole(end, -1, INT32_MAX) ||
        !is_whole(outputs, 1, INT32_MAX))
        return damaged("tokenizer");
    ane_status status =
        ane_tokenizer_from_json(member(json, "file"), end->valueint, &schema->tokenizer);
    if (!status) status = ane_schema_name_tokens(schema, outputs->valueint);
    return status ? ane_fail(status, "the data schema's tokenizer: %s", ane_last_error()) : ANE_OK;
}

static ane_status read_outputs(const cJSON *root, ane_schema *schema) {
    if (member(root, "tokenizer")) return read_tokenizer(member(root, "tokenizer"), schema);
    ANE_TRY(read_names(root, "names", ANE_DATA_MAX_OUTPUTS, &schema->names));
    schema->outputs = (int)schema->names.count;
    if ((schema->task == ANE_TASK_AUTO) != (schema->outputs == 0)) return damaged("names");
    if (schema->task == ANE_TASK_TEXT) {
        if (!are_characters(&schema->names)) return damaged("names");
        ANE_TRY(ane_tokenizer_from_characters(&schema->names, &schema->tokenizer));
    }
    const cJSON *list = member(root, "targets");
    if (!list) return ANE_OK;
    if (schema->task != ANE_TASK_NUMBERS || !cJSON_IsArray(list) ||
        cJSON_GetArraySize(list) != schema->outputs)
        return damaged("targets");
    return read_scalings(list, &schema->target_scalings);
}

static ane_status read_unit(const cJSON *column, ane_schema_unit *out) {
    const cJSON *item = member(column, "unit");
    const char *unit = item ? text_of(item) : "";
    if (!unit || strlen(unit) >= sizeof out->text) return damaged("unit");
    memcpy(out->text, unit, strlen(unit) + 1);
    return ANE_OK;
}

// Reads the name and the position of the column under `key`, if there is one.
static ane_status read_named_column(const cJSON *object, const char *key, char **name,
                                    int *position) {
    const cJSON *column = member(object, key);
    if (!column) return ANE_OK;
    const char *text = text_of(member(column, "name"));
    if (!text) return damaged(key);
    *name = ane_strdup(text);
    return *name ? read_position(column, position) : ANE_E_MEMORY;
}

static ane_status read_table(const cJSON *table, ane_schema *schema) {
    if (!table) return ANE_OK;
    const cJSON *width = member(table, "width");
    if (!is_whole(width, 1, ANE_DATA_MAX_COLUMNS + 1)) return damaged("width");
    schema->table_width = width->valueint;
    schema->header = cJSON_IsTrue(member(table, "header"));
    if (member(table, "ignored"))
        ANE_TRY(read_names(table, "ignored", ANE_DATA_MAX_COLUMNS, &schema->ignored));
    return read_named_column(table, "id", &schema->id, &schema->id_position);
}

static ane_status read_photo(const cJSON *json, ane_schema *schema) {
    ane_photo_preprocessing *photo = &schema->photo;
    const cJSON *channels = member(json, "channels");
    if (schema->shape.dims[0] != ANE_PHOTO_CHANNELS || schema->array_scalings ||
        !cJSON_IsArray(channels) || cJSON_GetArraySize(channels) != ANE_PHOTO_CHANNELS)
        return damaged("photo");
    for (int c = 0; c < ANE_PHOTO_CHANNELS; c++) {
        const cJSON *channel = cJSON_GetArrayItem(channels, c);
        ANE_TRY(read_number(channel, "mean", 0, 1, &photo->channels[c].mean));
        ANE_TRY(read_number(channel, "scale", ANE_PHOTO_SMALLEST_DEVIATION, 1,
                            &photo->channels[c].scale));
    }
    ANE_TRY(read_number(json, "crop", ANE_PHOTO_SMALLEST_CROP, 1, &photo->crop));
    photo->squash = cJSON_IsTrue(member(json, "squash"));
    const char *word = text_of(member(json, "interpolation"));
    for (int kind = 0; word && kind < ANE_PHOTO_INTERPOLATIONS; kind++) {
        photo->interpolation = (ane_photo_interpolation)kind;
        if (strcmp(word, ane_photo_interpolation_words[kind]) == 0) return ANE_OK;
    }
    return damaged("interpolation");
}

static ane_status read_images(const cJSON *images, ane_schema *schema) {
    if (!images) return ANE_OK;
    if (!cJSON_IsObject(images) || !ane_image_shape_valid(schema->shape)) return damaged("images");
    schema->images = true;
    schema->transposed = cJSON_IsTrue(member(images, "transposed"));
    if (member(images, "photo")) return read_photo(member(images, "photo"), schema);
    const cJSON *figure = member(images, "figure");
    if (!figure) return ANE_OK;
    ane_image_statistics *statistics = &schema->statistics;
    statistics->figure = true;
    statistics->dark_foreground = cJSON_IsTrue(member(figure, "dark_ink"));
    statistics->by_mass = cJSON_IsTrue(member(figure, "by_mass"));
    ANE_TRY(read_number(figure, "extent", 0, 1, &statistics->extent));
    return read_number(figure, "stroke", 0, 1, &statistics->stroke);
}

static ane_status read_dates(const cJSON *dates, ane_schema_column *column) {
    column->kind = ANE_SCHEMA_DATES;
    for (int cycle = 0; cycle < ANE_SCHEMA_CYCLE_COUNT; cycle++)
        column->cycles[cycle] = cJSON_IsTrue(member(dates, ane_schema_cycle_words[cycle]));
    const char *word = text_of(member(dates, "order"));
    for (size_t order = 0; word && order < ANE_LENGTH(ane_schema_order_words); order++) {
        column->date_order = (ane_date_order)order;
        if (strcmp(word, ane_schema_order_words[order]) == 0) return ANE_OK;
    }
    return damaged("order");
}

static ane_status read_column(const cJSON *item, ane_schema_column *column) {
    ANE_TRY(read_position(item, &column->position));
    if (!member(item, "categories")) {
        if (member(item, "dates")) ANE_TRY(read_dates(member(item, "dates"), column));
        ANE_TRY(read_unit(item, &column->unit));
        return read_scaling(item, &column->scaling);
    }
    column->kind = ANE_SCHEMA_WORDS;
    ANE_TRY(read_names(item, "categories", ANE_DATA_MAX_CATEGORIES, &column->categories));
    return column->categories.count ? ANE_OK : damaged("categories");
}

static ane_status read_columns(const cJSON *list, ane_schema *schema) {
    if (!list) return ANE_OK;
    if (!cJSON_IsArray(list) || schema->shape.rank != 1 ||
        cJSON_GetArraySize(list) > ANE_DATA_MAX_COLUMNS)
        return damaged("columns");
    ane_schema_column *next = schema->columns =
        ane_alloc((size_t)cJSON_GetArraySize(list), sizeof *next);
    if (!next) return ANE_E_MEMORY;
    size_t inputs = 0;
    const cJSON *item;
    cJSON_ArrayForEach(item, list) {
        ANE_TRY(add_new_name(member(item, "name"), "name", &schema->column_names));
        ANE_TRY(read_column(item, next));
        inputs += ane_schema_column_inputs(next);
        next++;
    }
    return inputs == (size_t)schema->shape.dims[0] ? ANE_OK : damaged("columns");
}

static ane_status read_schema(const cJSON *root, ane_schema *schema) {
    const cJSON *version = member(root, "version");
    if (!is_whole(version, 1, INT32_MAX)) return damaged("version");
    if (version->valueint > ANE_SCHEMA_VERSION)
        return ane_fail(ANE_E_FORMAT,
                        "the data schema has version %d, but this release reads up to %d: update "
                        "ane-train",
                        version->valueint, ANE_SCHEMA_VERSION);
    ANE_TRY(read_task(root, schema));
    ANE_TRY(read_shape(root, schema));
    ANE_TRY(read_outputs(root, schema));
    schema->fixed_classes = cJSON_IsTrue(member(root, "fixed_classes"));
    ANE_TRY(read_array_scalings(root, schema));
    ANE_TRY(read_named_column(root, "label", &schema->label, &schema->label_position));
    ANE_TRY(read_unit(member(root, "label"), &schema->label_unit));
    ANE_TRY(read_table(member(root, "table"), schema));
    ANE_TRY(read_images(member(root, "images"), schema));
    return read_columns(member(root, "columns"), schema);
}

// cJSON takes about 100 bytes for each value, however short its text.
static bool too_large(const char *json) {
    enum { MOST_VALUES = 6 * ANE_DATA_MAX_COLUMNS };
    size_t length = 0, values = 0;
    for (; json[length] && length <= ANE_DATA_MAX_SCHEMA_BYTES; length++)
        values += json[length] == ',' || json[length] == '[' || json[length] == '{';
    return length > ANE_DATA_MAX_SCHEMA_BYTES || values > MOST_VALUES;
}

ane_status ane_schema_parse(const char *json, ane_schema *out) {
    *out = (ane_schema){0};
    if (too_large(json)) return ane_fail(ANE_E_FORMAT, "the data schema is over the size limit");
    cJSON *root;
    ane_status parsed = ane_json_parse(json, strlen(json), &root);
    if (parsed == ANE_E_MEMORY) return parsed;
    if (parsed) return ane_fail(ANE_E_FORMAT, "the data schema is damaged: it is not JSON");
    ane_status status = read_schema(root, out);
    cJSON_Delete(root);
    if (status) ane_schema_free(out);
    return status;
}
