// Ordinary tables: columns of numbers are standardised, and columns of text are one-hot.
#include <stdio.h>
#include <string.h>

#include "datasets/images/rows.h"
#include "datasets/tables/statistics.h"

// The table's column for each of the schema's or, if that has none, for each value of a sample.
typedef struct {
    size_t *sources, count;
} input_map;

static ane_status match_by_name(const ane_table *table, const ane_schema *schema, input_map *map) {
    for (size_t i = 0; i < map->count; i++) {
        const char *name = schema->column_names.items[i];
        int32_t column = ane_names_match(&table->names, name, strlen(name));
        if (column < 0)
            return ane_fail(ANE_E_FORMAT, "%s: it lacks the training data's column %s; it has %s",
                            table->source, ane_quote(name, strlen(name)).text,
                            ane_names_phrase(&table->names).text);
        map->sources[i] = (size_t)column;
    }
    return ANE_OK;
}

// The table may have all of the training table's columns, all but the label, or the inputs alone.
static ane_status match_by_position(const ane_table *table, const ane_schema *schema,
                                    input_map *map) {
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

// For a model that was trained on arrays: the cells are its inputs, as they are.
static ane_status match_plain(ane_table *table, const ane_schema *schema, input_map *map) {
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

static ane_status match_columns(ane_table *table, const ane_schema *schema, input_map *map) {
    map->count = schema->columns ? schema->column_names.count : ane_shape_count(schema->shape);
    map->sources = ane_alloc(ANE_MIN(map->count, ANE_DATA_MAX_COLUMNS), sizeof *map->sources);
    if (!map->sources) return ANE_E_MEMORY;
    if (!schema->columns) return match_plain(table, schema, map);
    if (schema->header && table->header) return match_by_name(table, schema, map);
    return match_by_position(table, schema, map);
}

static ane_status fit_columns(ane_table *table, const ane_table_statistics *statistics,
                              ane_data *data, input_map *map) {
    if (table->label == ANE_TABLE_NO_COLUMN && !data->for_prediction) {
        table->label = table->width - 1;
        while (table->label > table->first_column &&
               statistics->columns[table->label].empty == statistics->rows)
            table->label--;
        ane_data_note(data, "The last column, %s, is taken as the label.",
                      ane_table_column_phrase(table, table->label).text);
    }
    map->sources = ane_alloc(table->width, sizeof *map->sources);
    if (!map->sources) return ANE_E_MEMORY;
    ANE_TRY(ane_table_fit_columns(table, statistics, data, map->sources));
    map->count = data->schema.column_names.count;
    size_t length = 0;
    for (size_t i = 0; i < map->count; i++)
        length += ANE_MAX(data->schema.columns[i].categories.count, 1);
    return ane_data_set_shape(data, table->source, ANE_SHAPE((int)length), false);
}

static ane_status read_category(const ane_table *table, size_t column, const ane_names *categories,
                                float *out) {
    ane_table_cell cell = table->records.cells[column];
    if (!cell.length) return ane_table_fail_number(table, column);
    int32_t position;
    ANE_TRY(ane_table_cell_find(cell, categories, &position));
    if (position >= 0) {
        out[position] = 1;
        return ANE_OK;
    }
    char why[2 * sizeof(ane_data_phrase)];
    snprintf(why, sizeof why, "is not in the training data, which had %s",
             ane_names_phrase(categories).text);
    return ane_table_fail(table, table->records.line, column, cell, why);
}

static ane_status read_row(const ane_table *table, const ane_schema *schema, const input_map *map,
                           float *out) {
    static const ane_schema_column as_it_is = {.scaling = {0, 1}};
    for (size_t i = 0; i < map->count; i++) {
        const ane_schema_column *input = schema->columns ? &schema->columns[i] : &as_it_is;
        size_t column = map->sources[i];
        double value;
        if (input->categories.count) {
            ANE_TRY(read_category(table, column, &input->categories, out));
            out += input->categories.count;
        } else if (!ane_table_cell_number(table->records.cells[column], table->mark, &value)) {
            return ane_table_fail_number(table, column);
        } else if (schema->images && value > 1) {
            return ane_table_fail(table, table->records.line, column, table->records.cells[column],
                                  "is over 1, but the pixels are not all whole numbers up to 255");
        } else {
            *out++ = ane_data_scaled(input->scaling, value);
        }
    }
    return ANE_OK;
}

static ane_status read_rows(ane_table *table, const input_map *map, ane_table_labels *labels,
                            ane_data *data) {
    data->element = ANE_F32;
    data->row_length = ane_shape_count(data->schema.shape);
    data->x = ane_alloc(data->info.samples, ane_data_row_bytes(data));
    if (!data->x) return ANE_E_MEMORY;
    ane_table_rewind(table);
    for (size_t row = 0; row < data->info.samples; row++) {
        ANE_TRY(ane_table_next(table));
        if (!table->records.row)
            return ane_fail(ANE_E_IO, "%s: it changed while it was read", table->source);
        ANE_TRY(read_row(table, &data->schema, map, ane_data_row(data, row)));
        size_t label = table->label == ANE_TABLE_NO_COLUMN ? 0 : table->label;
        ANE_TRY(ane_table_labels_add(labels, table, table->records.cells[label], data));
    }
    return ANE_OK;
}

ane_status ane_table_read_columns(ane_table *table, const ane_data_options *options,
                                  ane_data *data) {
    ane_table_statistics statistics = {0};
    input_map map = {0};
    ane_table_labels labels = {0};
    ane_status status = data->schema_given ? match_columns(table, &data->schema, &map) : ANE_OK;
    if (!status) status = ane_table_measure(table, &statistics);
    if (!status && !data->schema_given) status = fit_columns(table, &statistics, data, &map);
    data->info.samples = statistics.rows;
    if (!status) status = read_rows(table, &map, &labels, data);
    if (!status) status = ane_data_shape_rows(data, table->source, data->schema.shape, options);
    if (!status) status = ane_table_labels_apply(&labels, table, options->task, data);
    ane_table_labels_free(&labels);
    free(map.sources);
    free(statistics.columns);
    return status;
}
