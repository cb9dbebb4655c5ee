// Writes a schema as JSON.
#include <string.h>

#include "ane_train/base/json.h"
#include "datasets/dataset.h"

// Adds `item` to an object under `key`, or to an array if `key` is NULL, and returns it. A failed
// allocation sets *failed and returns NULL, which later calls accept as their `parent`.
static cJSON *add(bool *failed, cJSON *parent, const char *key, cJSON *item) {
    if (key ? cJSON_AddItemToObjectCS(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    *failed = true;
    return NULL;
}

// Makes a number out of `text`, which this frees. cJSON's own printing may round the last digit.
static cJSON *exact_number(char *text) {
    cJSON *number = text ? cJSON_CreateRaw(text) : NULL;
    free(text);
    return number;
}

static void add_names(bool *failed, cJSON *object, const char *key, const ane_names *names) {
    cJSON *list = add(failed, object, key, cJSON_CreateArray());
    for (size_t i = 0; i < names->count; i++)
        add(failed, list, NULL, cJSON_CreateString(names->items[i]));
}

static void add_scaling(bool *failed, cJSON *object, ane_data_scaling scaling) {
    add(failed, object, "mean", exact_number(ane_format("%.17g", scaling.mean)));
    add(failed, object, "scale", exact_number(ane_format("%.17g", scaling.scale)));
}

static void add_scalings(bool *failed, cJSON *object, const char *key,
                         const ane_data_scaling *scalings, size_t count) {
    if (!scalings) return;
    cJSON *list = add(failed, object, key, cJSON_CreateArray());
    for (size_t i = 0; i < count; i++)
        add_scaling(failed, add(failed, list, NULL, cJSON_CreateObject()), scalings[i]);
}

// Adds and returns an object with a column's name and position.
static cJSON *add_column(bool *failed, cJSON *parent, const char *key, const char *name,
                         int position) {
    cJSON *column = add(failed, parent, key, cJSON_CreateObject());
    add(failed, column, "name", cJSON_CreateString(name));
    add(failed, column, "position", cJSON_CreateNumber(position));
    return column;
}

static void add_unit(bool *failed, cJSON *column, const ane_schema_unit *unit) {
    if (*unit->text) add(failed, column, "unit", cJSON_CreateString(unit->text));
}

static void add_tokenizer(bool *failed, cJSON *root, const ane_schema *schema) {
    cJSON *tokenizer = add(failed, root, "tokenizer", cJSON_CreateObject());
    add(failed, tokenizer, "outputs", cJSON_CreateNumber(schema->outputs));
    add(failed, tokenizer, "end", cJSON_CreateNumber(ane_tokenizer_end(schema->tokenizer)));
    add(failed, tokenizer, "file", cJSON_CreateRaw(ane_tokenizer_json(schema->tokenizer)));
}

static void add_targets(bool *failed, cJSON *root, const ane_schema *schema) {
    if (ane_schema_has_bpe(schema))
        add_tokenizer(failed, root, schema);
    else
        add_names(failed, root, "names", &schema->names);
    if (schema->fixed_classes) add(failed, root, "fixed_classes", cJSON_CreateTrue());
    if (schema->label) {
        cJSON *label = add_column(failed, root, "label", schema->label, schema->label_position);
        add_unit(failed, label, &schema->label_unit);
    }
    add_scalings(failed, root, "targets", schema->target_scalings, (size_t)schema->outputs);
}

static void add_photo(bool *failed, cJSON *images, const ane_photo_preprocessing *photo) {
    cJSON *json = add(failed, images, "photo", cJSON_CreateObject());
    add(failed, json, "crop", exact_number(ane_format("%.17g", photo->crop)));
    add(failed, json, "squash", cJSON_CreateBool(photo->squash));
    add(failed, json, "interpolation",
        cJSON_CreateString(ane_photo_interpolation_words[photo->interpolation]));
    add_scalings(failed, json, "channels", photo->channels, ANE_PHOTO_CHANNELS);
}

static void add_images(bool *failed, cJSON *root, const ane_schema *schema) {
    const ane_image_statistics *statistics = &schema->statistics;
    cJSON *images = add(failed, root, "images", cJSON_CreateObject());
    add(failed, images, "transposed", cJSON_CreateBool(schema->transposed));
    if (ane_schema_has_photos(schema)) add_photo(failed, images, &schema->photo);
    if (!statistics->figure) return;
    cJSON *figure = add(failed, images, "figure", cJSON_CreateObject());
    add(failed, figure, "dark_ink", cJSON_CreateBool(statistics->dark_foreground));
    add(failed, figure, "by_mass", cJSON_CreateBool(statistics->by_mass));
    add(failed, figure, "extent", exact_number(ane_format("%.3f", statistics->extent)));
    add(failed, figure, "stroke", exact_number(ane_format("%.3f", statistics->stroke)));
}

static void add_table(bool *failed, cJSON *root, const ane_schema *schema) {
    cJSON *table = add(failed, root, "table", cJSON_CreateObject());
    add(failed, table, "width", cJSON_CreateNumber(schema->table_width));
    add(failed, table, "header", cJSON_CreateBool(schema->header));
    if (schema->id) add_column(failed, table, "id", schema->id, schema->id_position);
    if (schema->ignored.count) add_names(failed, table, "ignored", &schema->ignored);
}

static void add_dates(bool *failed, cJSON *item, const ane_schema_column *column) {
    cJSON *dates = add(failed, item, "dates", cJSON_CreateObject());
    add(failed, dates, "order", cJSON_CreateString(ane_schema_order_words[column->date_order]));
    for (int cycle = 0; cycle < ANE_SCHEMA_CYCLE_COUNT; cycle++)
        add(failed, dates, ane_schema_cycle_words[cycle], cJSON_CreateBool(column->cycles[cycle]));
}

static void add_columns(bool *failed, cJSON *root, const ane_schema *schema) {
    cJSON *list = add(failed, root, "columns", cJSON_CreateArray());
    for (size_t i = 0; i < schema->column_names.count; i++) {
        const ane_schema_column *column = &schema->columns[i];
        cJSON *item =
            add_column(failed, list, NULL, schema->column_names.items[i], column->position);
        if (column->kind == ANE_SCHEMA_WORDS)
            add_names(failed, item, "categories", &column->categories);
        else
            add_scaling(failed, item, column->scaling);
        add_unit(failed, item, &column->unit);
        if (column->kind == ANE_SCHEMA_DATES) add_dates(failed, item, column);
    }
}

// Returns the lowest version whose readers make the same samples from this schema.
static int version_needed(const ane_schema *schema) {
    bool second = schema->array_scalings || *schema->label_unit.text ||
                  ane_schema_has_bpe(schema) || ane_schema_has_photos(schema);
    for (size_t i = 0; i < schema->column_names.count; i++)
        if (schema->columns[i].kind == ANE_SCHEMA_DATES || *schema->columns[i].unit.text)
            second = true;
    return second ? 2 : 1;
}

static void add_schema(bool *failed, cJSON *root, const ane_schema *schema) {
    add(failed, root, "version", cJSON_CreateNumber(version_needed(schema)));
    add(failed, root, "task", cJSON_CreateString(ane_data_task_word(schema->task)));
    cJSON *shape = add(failed, root, "shape", cJSON_CreateArray());
    for (int i = 0; i < schema->shape.rank; i++)
        add(failed, shape, NULL, cJSON_CreateNumber(schema->shape.dims[i]));
    add_targets(failed, root, schema);
    add_scalings(failed, root, "inputs", schema->array_scalings, schema->array_scaling_count);
    if (schema->images) add_images(failed, root, schema);
    if (schema->table_width) add_table(failed, root, schema);
    if (schema->columns) add_columns(failed, root, schema);
}

ane_status ane_schema_print(const ane_schema *schema, char **out) {
    bool failed = false;
    cJSON *root = cJSON_CreateObject();
    add_schema(&failed, root, schema);
    char *json = failed ? NULL : cJSON_PrintUnformatted(root);
    cJSON_Delete(root);
    // The copy can go to free(), whichever allocator the program has given cJSON.
    bool too_long = json && strlen(json) > ANE_DATA_MAX_SCHEMA_BYTES;
    *out = json && !too_long ? ane_strdup(json) : NULL;
    cJSON_free(json);
    if (too_long)
        return ane_fail(ANE_E_FORMAT, "the names of classes and columns take more than %d MB",
                        ANE_DATA_MAX_SCHEMA_BYTES >> 20);
    if (!*out) return ane_fail_memory();
    return ANE_OK;
}
