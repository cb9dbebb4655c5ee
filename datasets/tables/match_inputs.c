#include "datasets/tables/match_inputs.h"

#include <string.h>

static ane_status match_by_name(const ane_table *table, const ane_schema *schema,
                                ane_table_input_map *map) {
    for (size_t i = 0; i < map->count; i++) {
        const char *name = schema->column_names.items[i];
        int32_t column;
        ANE_TRY(ane_names_look_up(&table->names, name, strlen(name), &column));
        if (column < 0)
            return ane_fail(ANE_E_FORMAT, "%s: it lacks the training data's column %s; it has %s",
                            table->source, ane_data_quote(name, strlen(name)).text,
                            ane_names_phrase(&table->names).text);
        map->sources[i] = (size_t)column;
    }
    return ANE_OK;
}

// The table may have all of the training table's columns, all but the label, or the inputs alone.
static ane_status match_by_position(const ane_table *table, const ane_schema *schema,
                                    ane_table_input_map *map) {
    size_t width = table->width - table->first_column, all = (size_t)schema->table_width;
    bool fits = width == all || width == map->count || (schema->label && width + 1 == all);
    for (size_t i = 0; fits && i < map->count; i++) {
        int position = schema->columns[i].position;
        if (width != all) position -= position > schema->label_position;
        map->sources[i] = table->first_column + (width == map->count ? i : (size_t)position);
        fits = map->sources[i] < table->width;
    }
    if (fits) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: it has %zu columns, but the training table had %zu%s",
                    table->source, width, all, schema->label ? " with its label" : "");
}

// A model that was trained on arrays takes the cells of a row, in their order, as its inputs.
static ane_status match_plain(ane_table *table, const ane_schema *schema,
                              ane_table_input_map *map) {
    size_t width = table->width - table->first_column;
    if (table->label == ANE_TABLE_NO_COLUMN && width == map->count + 1)
        table->label = table->width - 1;
    width -= table->label != ANE_TABLE_NO_COLUMN;
    if (width != map->count)
        return ane_fail(ANE_E_FORMAT, "%s: it has %zu columns of inputs, but a sample is %s",
                        table->source, width, ane_data_shape_phrase(schema->shape).text);
    for (size_t i = 0, column = table->first_column; column < table->width; column++)
        if (column != table->label) map->sources[i++] = column;
    return ANE_OK;
}

static ane_status match_columns(ane_table *table, const ane_schema *schema,
                                ane_table_input_map *map) {
    map->count = schema->columns ? schema->column_names.count : ane_shape_count(schema->shape);
    map->sources = ane_alloc(ANE_MIN(map->count, ANE_DATA_MAX_COLUMNS), sizeof *map->sources);
    if (!map->sources) return ANE_E_MEMORY;
    if (!schema->columns) return match_plain(table, schema, map);
    if (schema->header && table->header) return match_by_name(table, schema, map);
    return match_by_position(table, schema, map);
}

// Checks the columns of a table that a model is to be trained further on, and names those that the
// model has no inputs for. `unused` is scratch space.
static ane_status check_extension(const ane_table *table, const bool *is_input, ane_names *unused,
                                  ane_data *data) {
    for (size_t column = table->first_column; column < table->width; column++) {
        const char *name = table->names.items[column];
        bool label = column == table->label;
        if (is_input[column] && (label || table->ignored[column]))
            return ane_fail(ANE_E_ARGUMENT,
                            "%s: the model takes the column %s as an input, so it cannot be %s",
                            table->source, ane_table_column_phrase(table, column).text,
                            label ? "the label" : "ignored");
        if (!is_input[column] && !label && !table->ignored[column] && column != table->id)
            ANE_TRY(ane_names_add(unused, name, strlen(name), NULL));
    }
    if (unused->count)
        ane_data_note(data,
                      "These columns are left out, since the model has no inputs for them: %s.",
                      ane_names_phrase(unused).text);
    return ANE_OK;
}

ane_status ane_table_match_inputs(ane_table *table, ane_data *data, ane_table_input_map *map) {
    ANE_TRY(match_columns(table, &data->schema, map));
    bool *is_input = ane_alloc(table->width, sizeof *is_input);
    if (!is_input) return ANE_E_MEMORY;
    for (size_t i = 0; i < map->count; i++) is_input[map->sources[i]] = true;
    ane_names unused = {0};
    ane_status status = ane_table_find_id(table, &data->schema, is_input);
    if (!status && data->extending) status = check_extension(table, is_input, &unused, data);
    for (size_t i = 0; i < map->count; i++) table->ignored[map->sources[i]] = false;
    ane_names_free(&unused);
    free(is_input);
    return status;
}
