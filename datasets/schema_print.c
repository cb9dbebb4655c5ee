// Writes a schema. cJSON is not used for this, since it rounds the last digits of numbers.
#include <stdio.h>
#include <string.h>

#include "ane_train/base/text.h"
#include "datasets/dataset.h"

static void print_string(ane_text *json, const char *text) {
    ane_text_append(json, "\"", 1);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') ane_text_append(json, "\\", 1);
        if ((uint8_t)*text < ' ')
            ane_text_printf(json, "\\u%04x", (unsigned)*text);
        else
            ane_text_append(json, text, 1);
    }
    ane_text_append(json, "\"", 1);
}

static void print_names(ane_text *json, const char *key, const ane_names *names) {
    ane_text_printf(json, ",\"%s\":[", key);
    for (size_t i = 0; i < names->count; i++) {
        if (i) ane_text_append(json, ",", 1);
        print_string(json, names->items[i]);
    }
    ane_text_append(json, "]", 1);
}

static void print_scaling(ane_text *json, ane_scaling scaling) {
    ane_text_printf(json, "\"mean\":%.17g,\"scale\":%.17g", scaling.mean, scaling.scale);
}

static const char *truth(bool value) {
    return value ? "true" : "false";
}

static void print_targets(ane_text *json, const ane_schema *schema) {
    print_names(json, "names", &schema->names);
    if (schema->label) {
        ane_text_printf(json, ",\"label\":{\"name\":");
        print_string(json, schema->label);
        ane_text_printf(json, ",\"position\":%d}", schema->label_position);
    }
    if (!schema->target_scalings) return;
    ane_text_printf(json, ",\"targets\":[");
    for (int i = 0; i < schema->outputs; i++) {
        ane_text_printf(json, "%s{", i ? "," : "");
        print_scaling(json, schema->target_scalings[i]);
        ane_text_printf(json, "}");
    }
    ane_text_printf(json, "]");
}

static void print_images(ane_text *json, const ane_schema *schema) {
    const ane_look *look = &schema->look;
    ane_text_printf(json, ",\"images\":{\"transposed\":%s", truth(schema->transposed));
    if (look->figure)
        ane_text_printf(json,
                        ",\"figure\":{\"dark_ink\":%s,\"by_mass\":%s,\"extent\":%.3f,"
                        "\"stroke\":%.3f}",
                        truth(look->dark_ink), truth(look->by_mass), look->extent, look->stroke);
    ane_text_printf(json, "}");
}

static void print_columns(ane_text *json, const ane_schema *schema) {
    ane_text_printf(json, ",\"columns\":[");
    for (size_t i = 0; i < schema->column_names.count; i++) {
        const ane_column *column = &schema->columns[i];
        ane_text_printf(json, "%s{\"name\":", i ? "," : "");
        print_string(json, schema->column_names.items[i]);
        ane_text_printf(json, ",\"position\":%d", column->position);
        if (column->categories.count) {
            print_names(json, "categories", &column->categories);
        } else {
            ane_text_printf(json, ",");
            print_scaling(json, column->scaling);
        }
        ane_text_printf(json, "}");
    }
    ane_text_printf(json, "]");
}

ane_status ane_schema_print(const ane_schema *schema, char **out) {
    *out = NULL;
    ane_text json = {0};
    ane_text_printf(&json, "{\"version\":%d,\"task\":\"%s\",\"shape\":[", ANE_SCHEMA_VERSION,
                    ane_task_word(schema->task));
    for (int i = 0; i < schema->shape.rank; i++)
        ane_text_printf(&json, "%s%d", i ? "," : "", schema->shape.dims[i]);
    ane_text_printf(&json, "]");
    print_targets(&json, schema);
    if (schema->images) print_images(&json, schema);
    if (schema->table_width)
        ane_text_printf(&json, ",\"table\":{\"width\":%d,\"header\":%s}", schema->table_width,
                        truth(schema->header));
    if (schema->columns) print_columns(&json, schema);
    ane_text_printf(&json, "}");
    ane_status status = ane_text_status(&json);
    if (!status && json.length > ANE_MOST_SCHEMA_BYTES)
        status = ane_fail(ANE_E_FORMAT, "the names of classes and columns take more than %d MB",
                          ANE_MOST_SCHEMA_BYTES >> 20);
    if (status)
        ane_text_free(&json);
    else
        *out = json.data;
    return status;
}
