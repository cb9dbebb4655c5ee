// Reads the rows of an ordinary table as samples, following the schema's columns.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "datasets/images/rows.h"
#include "datasets/tables/choose_inputs.h"
#include "datasets/tables/dates.h"
#include "datasets/tables/match_inputs.h"

// This follows one input column through the rows.
typedef struct {
    size_t column;
    ane_table_spelling spelling;
    size_t missing, unseen;  // These count its missing cells, and its words that the schema lacks.
    ane_names unseen_words;  // These are the first few of those words.
} column_reader;

typedef struct {
    ane_table *table;
    ane_data *data;
    ane_table_statistics statistics;
    ane_table_input_map map;
    column_reader *columns;  // There is one for each of the map's sources.
    ane_table_labels labels;
} table_reader;

// pandas calls a column "Unnamed: 7" if the file that it read had a comma at the end of each line.
static void take_last_column_as_label(ane_table *table, ane_data *data) {
    size_t last = table->width - 1;
    while (last > table->first_column &&
           (table->ignored[last] || strncmp(table->names.items[last], "Unnamed:", 8) == 0))
        last--;
    table->label = last;
    ane_data_note(data, "The last column, %s, is taken as the label.",
                  ane_table_column_phrase(table, last).text);
}

// Labels such as "55.5 kg" are numbers if they have one unit, and either the task says so or they
// are too varied to be classes.
static ane_status find_label_unit(table_reader *reader, ane_task task) {
    enum { FEW_CLASSES = 20 };
    ane_table *table = reader->table;
    if (table->label == ANE_TABLE_NO_COLUMN || reader->data->targets_given ||
        task == ANE_TASK_CLASSES)
        return ANE_OK;
    const ane_table_column_statistics *cells = &reader->statistics.columns[table->label];
    if (!ane_table_column_has_unit(cells)) return ANE_OK;
    ane_names found = {0};
    ane_status status = ANE_OK;
    for (ane_table_rewind(table); !status && found.count <= FEW_CLASSES;) {
        status = ane_table_next(table);
        if (status || !table->records.row) break;
        ane_table_cell cell = table->records.cells[table->label];
        status = ane_names_add(&found, cell.text, cell.length, NULL);
    }
    if (found.count > FEW_CLASSES || task == ANE_TASK_NUMBERS)
        reader->data->schema.label_unit = cells->unit;
    ane_names_free(&found);
    return status;
}

static ane_status choose_inputs(table_reader *reader, const ane_data_options *options) {
    ane_table *table = reader->table;
    ane_schema *schema = &reader->data->schema;
    reader->map.sources = ane_alloc(table->width, sizeof *reader->map.sources);
    if (!reader->map.sources) return ANE_E_MEMORY;
    ANE_TRY(ane_table_choose_inputs(table, &reader->statistics, options->date_order, reader->data,
                                    reader->map.sources));
    reader->map.count = schema->column_names.count;
    size_t length = 0;
    for (size_t i = 0; i < reader->map.count; i++)
        length += ane_schema_column_inputs(&schema->columns[i]);
    return ane_data_set_shape(reader->data, table->source, ANE_SHAPE((int)length), false);
}

// Sets the word's input to 1. A missing word, or one that the schema lacks, leaves all of them 0.
static ane_status read_word(ane_table_cell cell, const ane_names *categories, column_reader *column,
                            float *out) {
    enum { MOST_REMEMBERED = 12 };
    int32_t position = -1;
    // The search comes first, because a schema of version 1 may have a category such as NA.
    if (cell.length) ANE_TRY(ane_names_look_up(categories, cell.text, cell.length, &position));
    if (position >= 0) {
        out[position] = 1;
    } else if (ane_table_cell_is_missing(cell)) {
        column->missing++;
    } else {
        column->unseen++;
        if (column->unseen_words.count < MOST_REMEMBERED)
            return ane_names_add(&column->unseen_words, cell.text, cell.length, NULL);
    }
    return ANE_OK;
}

static ane_status fail_value(const ane_table *table, const ane_schema_column *input,
                             const column_reader *column) {
    ane_table_cell cell = table->records.cells[column->column];
    char why[2 * sizeof(ane_data_phrase)];
    if (input->kind == ANE_SCHEMA_DATES)
        snprintf(why, sizeof why, "is not a date%s%s, as the others in its column are",
                 column->spelling.order ? " with the " : "",
                 column->spelling.order ? ane_schema_order_words[column->spelling.order] : "");
    else if (*input->unit.text)
        snprintf(why, sizeof why, "is not a number in %s, as the others in its column are",
                 ane_data_quote(input->unit.text, strlen(input->unit.text)).text);
    else
        return ane_table_fail_number(table, column->column);
    return ane_table_fail(table, table->records.line, column->column, cell, why);
}

// Writes the inputs of a number or a date. A missing one leaves them 0, which is the training mean.
static ane_status read_value(const ane_table *table, const ane_schema_column *input,
                             column_reader *column, float *out) {
    ane_table_cell cell = table->records.cells[column->column];
    double value;
    if (!ane_table_read_value(cell, input, column->spelling, &value)) {
        if (!ane_table_cell_is_missing(cell) && !ane_table_cell_is_placeholder(cell))
            return fail_value(table, input, column);
        column->missing++;
        return ANE_OK;
    }
    *out++ = ane_data_scaled(input->scaling, value);
    for (ane_schema_cycle cycle = 0; cycle < ANE_SCHEMA_CYCLE_COUNT; cycle++) {
        if (!input->cycles[cycle]) continue;
        double angle = 2 * M_PI * ane_table_date_phase(value, cycle);
        *out++ = (float)sin(angle);
        *out++ = (float)cos(angle);
    }
    return ANE_OK;
}

// Reads a row for a model that was trained on arrays, whose schema has no mean to fill a gap with.
static ane_status read_plain_row(const table_reader *reader, float *out) {
    const ane_table *table = reader->table;
    const ane_schema *schema = &reader->data->schema;
    for (size_t i = 0; i < reader->map.count; i++) {
        size_t column = reader->map.sources[i], scalings = schema->array_scaling_count;
        double value;
        if (!ane_table_cell_number(table->records.cells[column], table->mark, &value))
            return ane_table_fail_number(table, column);
        out[i] =
            scalings ? ane_data_scaled(schema->array_scalings[i % scalings], value) : (float)value;
        if (schema->images && out[i] > 1)
            return ane_table_fail(table, table->records.line, column, table->records.cells[column],
                                  "is over 1, but the pixels are not all whole numbers up to 255");
    }
    return ANE_OK;
}

// `out` starts as zeros.
static ane_status read_row(const table_reader *reader, float *out) {
    const ane_table *table = reader->table;
    const ane_schema_column *input = reader->data->schema.columns;
    if (!input) return read_plain_row(reader, out);
    for (size_t i = 0; i < reader->map.count; i++, input++) {
        column_reader *column = &reader->columns[i];
        if (input->kind == ANE_SCHEMA_WORDS)
            ANE_TRY(
                read_word(table->records.cells[column->column], &input->categories, column, out));
        else
            ANE_TRY(read_value(table, input, column, out));
        out += ane_schema_column_inputs(input);
    }
    return ANE_OK;
}

static ane_table_cell cell_or_empty(const ane_table *table, size_t column) {
    return column == ANE_TABLE_NO_COLUMN ? (ane_table_cell){"", 0} : table->records.cells[column];
}

static ane_status read_rows(table_reader *reader) {
    ane_table *table = reader->table;
    ane_data *data = reader->data;
    data->info.samples = reader->statistics.rows;
    data->element = ANE_F32;
    data->row_length = ane_shape_count(data->schema.shape);
    data->x = ane_alloc(data->info.samples, ane_data_row_bytes(data));
    if (!data->x) return ANE_E_MEMORY;
    ane_table_rewind(table);
    for (size_t row = 0;; row++) {
        ANE_TRY(ane_table_next(table));
        if (!table->records.row != (row == data->info.samples))
            return ane_fail(ANE_E_IO, "%s: it changed while it was read", table->source);
        if (!table->records.row) return ANE_OK;
        ANE_TRY(read_row(reader, ane_data_row(data, row)));
        ANE_TRY(ane_table_labels_add(&reader->labels, table, cell_or_empty(table, table->label),
                                     cell_or_empty(table, table->id), data));
    }
}

static ane_status note_gaps(const table_reader *reader) {
    ane_data *data = reader->data;
    ane_names incomplete = {0};
    size_t missing = 0;
    ane_status status = ANE_OK;
    for (size_t i = 0; !status && i < reader->map.count; i++) {
        const column_reader *column = &reader->columns[i];
        const char *name = reader->table->names.items[column->column];
        missing += column->missing;
        if (column->missing) status = ane_names_add(&incomplete, name, strlen(name), NULL);
        if (column->unseen)
            ane_data_note(data,
                          "In %zu row%s the column %s has a word that the training data lacked, "
                          "and it is treated as missing: %s.",
                          column->unseen, ane_data_plural(column->unseen),
                          ane_data_quote(name, strlen(name)).text,
                          ane_names_phrase(&column->unseen_words).text);
    }
    if (missing)
        ane_data_note(data,
                      "Filled %zu missing cell%s in %s. A number gets the training data's mean, "
                      "and a word sets none of its column's inputs.",
                      missing, ane_data_plural(missing), ane_names_phrase(&incomplete).text);
    ane_names_free(&incomplete);
    return status;
}

static ane_status read_table(table_reader *reader, const ane_data_options *options) {
    ane_table *table = reader->table;
    ane_data *data = reader->data;
    if (data->schema_given)
        ANE_TRY(ane_table_match_inputs(table, data, &reader->map));
    else if (table->label == ANE_TABLE_NO_COLUMN && !data->for_prediction)
        take_last_column_as_label(table, data);
    ANE_TRY(ane_table_measure(table, data, &reader->statistics));
    if (reader->statistics.total_line)
        ane_data_note(
            data,
            "The last row, on line %zu, is used as a sample. If it sums up the others, remove it.",
            reader->statistics.total_line);
    ANE_TRY(find_label_unit(reader, options->task));
    if (!data->schema_given) ANE_TRY(choose_inputs(reader, options));
    reader->columns = ane_alloc(reader->map.count, sizeof *reader->columns);
    if (!reader->columns) return ANE_E_MEMORY;
    for (size_t i = 0; i < reader->map.count; i++) {
        column_reader *column = &reader->columns[i];
        column->column = reader->map.sources[i];
        if (data->schema.columns)
            column->spelling = ane_table_find_spelling(
                table, &reader->statistics, column->column, &data->schema.columns[i],
                data->schema_given ? options->date_order : ANE_DATES_AUTO, data);
    }
    ANE_TRY(read_rows(reader));
    ANE_TRY(note_gaps(reader));
    ANE_TRY(ane_data_shape_rows(data, table->source, data->schema.shape, options));
    return ane_table_labels_apply(&reader->labels, table, options->task, data);
}

ane_status ane_table_read_columns(ane_table *table, const ane_data_options *options,
                                  ane_data *data) {
    table_reader reader = {.table = table, .data = data};
    ane_status status = read_table(&reader, options);
    for (size_t i = 0; reader.columns && i < reader.map.count; i++)
        ane_names_free(&reader.columns[i].unseen_words);
    ane_table_labels_free(&reader.labels);
    free(reader.columns);
    free(reader.map.sources);
    free(reader.statistics.columns);
    return status;
}
