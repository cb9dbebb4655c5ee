// Reads CSV files and other delimited tables.
#include "datasets/tables/table.h"

#include <string.h>

void ane_table_free(ane_table *table) {
    ane_table_records_free(&table->records);
    ane_names_free(&table->names);
    ane_names_free(&table->nominal);
    free(table->ignored);
}

void ane_table_rewind(ane_table *table) {
    table->unlabelled = 0;
    ane_table_records_rewind(&table->records, table->records.delimiter);
}

ane_status ane_table_next_row(ane_table *table) {
    ane_table_records *records = &table->records;
    do ANE_TRY(ane_table_records_next(records));
    while (records->row && (records->line < table->first_line ||
                            (records->arff && records->row[strspn(records->row, " \t")] == '%')));
    return ANE_OK;
}

static bool repeats_header(const ane_table *table) {
    // Start from the last column, where a sample most likely differs from the header.
    for (size_t column = table->width; column-- > table->first_column;) {
        ane_table_cell cell = table->records.cells[column];
        if (!ane_data_same_word(cell.text, cell.length, table->names.items[column])) return false;
        if (ane_table_cell_is_number(cell)) return false;
    }
    return table->header;
}

static bool lacks_label(const ane_table *table) {
    if (!table->needs_labels || table->label == ANE_TABLE_NO_COLUMN) return false;
    ane_table_cell cell = table->records.cells[table->label];
    return ane_table_cell_is_missing(cell) ||
           (table->labels_are_numbers && ane_table_cell_is_placeholder(cell));
}

ane_status ane_table_split(ane_table *table, bool *blank) {
    ane_table_records *records = &table->records;
    if (records->arff && records->row[0] == '{')
        return ane_fail(ANE_E_FORMAT,
                        "%s: line %zu: sparse ARFF is not read; save it as dense ARFF or as CSV",
                        table->source, records->line);
    bool comment = records->row[0] == '#';
    ANE_TRY(ane_table_records_split(records));
    size_t used = ane_table_cells_used(records->cells, records->count);
    bool fits = records->count >= table->width && used <= table->width;
    *blank = !used || (comment && !fits) || (fits && repeats_header(table));
    if (!*blank && fits && lacks_label(table)) {
        table->unlabelled++;
        *blank = true;
    }
    if (*blank || fits) return ANE_OK;
    bool commas = used > table->width && records->delimiter == ',';
    return ane_fail(ANE_E_FORMAT,
                    "%s: line %zu, column %zu: the row has %zu cell%s, but the table "
                    "has %zu columns%s",
                    table->source, records->line, ANE_MIN(records->count, table->width) + 1,
                    ANE_MAX(used, ANE_MIN(records->count, table->width)),
                    ane_data_plural(records->count), table->width,
                    commas ? "; put quotes around any cell that holds a comma" : "");
}

ane_status ane_table_next(ane_table *table) {
    for (bool blank = true; blank;) {
        ANE_TRY(ane_table_next_row(table));
        if (!table->records.row) break;
        ANE_TRY(ane_table_split(table, &blank));
    }
    return ANE_OK;
}

ane_data_phrase ane_table_column_phrase(const ane_table *table, size_t column) {
    return ane_data_quote(table->names.items[column], strlen(table->names.items[column]));
}

void ane_table_set_error(const ane_table *table, size_t line, size_t column, ane_table_cell cell,
                         const char *why) {
    ane_set_error("%s: line %zu, column %zu%s%s%s: %s %s", table->source, line, column + 1,
                  table->header ? " (" : "",
                  table->header ? ane_table_column_phrase(table, column).text : "",
                  table->header ? ")" : "",
                  cell.length ? ane_data_quote(cell.text, cell.length).text : "the cell", why);
}

ane_status ane_table_fail_number(const ane_table *table, size_t column) {
    ane_table_cell cell = table->records.cells[column];
    const char *why = "is not a number, as the training data has here";
    if (ane_table_cell_is_missing(cell)) why = "is a missing value; fill it in, or remove the row";
    if (!cell.length) why = "is empty; fill it in, or remove the row";
    if (ane_table_cell_is_number(cell))
        why = table->mark == '.' ? "has a decimal comma, but other numbers have a point"
                                 : "has a decimal point, but other numbers have a comma";
    return ane_table_fail(table, table->records.line, column, cell, why);
}

ane_status ane_table_fail_no_rows(const ane_table *table) {
    if (!table->unlabelled)
        return ane_fail(ANE_E_FORMAT, "%s: it has a header, but no rows", table->source);
    return ane_fail(ANE_E_FORMAT,
                    "%s: the %s column, %s, is empty, so no row has a label; fill it in, or name "
                    "another column as the label",
                    table->source, table->label + 1 == table->width ? "last" : "label",
                    ane_table_column_phrase(table, table->label).text);
}

static void note_layout(const ane_table *table, ane_data *data) {
    if (table->title_line)
        ane_data_note(data, "What is above the table, down to line %zu, is skipped.",
                      table->title_line);
    if (!table->header) ane_data_note(data, "The table has no header.");
    if (table->first_column) ane_data_note(data, "The column of row numbers is left out.");
    if (table->commas) ane_data_note(data, "Numbers have decimal commas.");
    if (table->unlabelled)
        ane_data_note(data, "Left out %zu row%s without a label.", table->unlabelled,
                      ane_data_plural(table->unlabelled));
}

static ane_status record_column(const ane_table *table, size_t column, char **name, int *position) {
    if (column == ANE_TABLE_NO_COLUMN || column < table->first_column) return ANE_OK;
    *position = (int)(column - table->first_column);
    free(*name);
    *name = ane_strdup(table->names.items[column]);
    return *name ? ANE_OK : ANE_E_MEMORY;
}

static ane_status record_layout(const ane_table *table, ane_schema *schema) {
    schema->header = table->header;
    schema->table_width = (int)(table->width - table->first_column);
    ANE_TRY(record_column(table, table->id, &schema->id, &schema->id_position));
    return record_column(table, table->label, &schema->label, &schema->label_position);
}

// A model that is trained further may be given a label column other than its own.
static ane_status change_label(const ane_table *table, ane_data *data) {
    ane_schema *schema = &data->schema;
    if (table->label == ANE_TABLE_NO_COLUMN || !schema->label) return ANE_OK;
    int32_t own;
    ANE_TRY(ane_names_look_up(&table->names, schema->label, strlen(schema->label), &own));
    bool by_name = table->header && schema->header;
    if (by_name ? (size_t)own == table->label
                : (size_t)schema->label_position == table->label - table->first_column)
        return ANE_OK;
    ane_data_restart_targets(data);
    return record_column(table, table->label, &schema->label, &schema->label_position);
}

static bool are_numbers(const ane_names *names) {
    for (size_t i = 0; i < names->count; i++)
        if (!ane_table_cell_is_number((ane_table_cell){names->items[i], strlen(names->items[i])}))
            return false;
    return true;
}

static ane_status read_table(ane_table *table, const ane_data_options *options, ane_data *data) {
    ane_schema *schema = &data->schema;
    ANE_TRY(ane_table_find_ignored(table, options, data));
    ANE_TRY(ane_table_find_label(table, options, schema));
    if (data->extending && options->label) ANE_TRY(change_label(table, data));
    table->needs_labels =
        !data->for_prediction && !(data->targets_given && schema->task == ANE_TASK_AUTO);
    table->labels_are_numbers =
        data->targets_given && (schema->task == ANE_TASK_NUMBERS || are_numbers(&schema->names));
    bool done;
    ANE_TRY(ane_table_read_pixels(table, options, data, &done));
    if (!done) ANE_TRY(ane_table_read_columns(table, options, data));
    data->info.format = table->records.arff                ? "arff"
                        : table->records.delimiter == '\t' ? "tsv"
                                                           : "csv";
    note_layout(table, data);
    return data->schema_given ? ANE_OK : record_layout(table, schema);
}

ane_status ane_data_read_table(ane_data_stream *stream, const ane_data_options *options,
                               ane_data *data) {
    ane_table table;
    ane_status status = ane_table_open(stream, options, &data->schema, &table);
    if (!status) status = read_table(&table, options, data);
    ane_table_free(&table);
    return status;
}

ane_status ane_table_probe(ane_data_stream *stream, size_t *width, bool *regular) {
    ane_data_options options = ane_data_options_default();
    ane_table table;
    ane_status status = ane_table_open(stream, &options, &(ane_schema){0}, &table);
    *width = table.width;
    *regular = table.regular;
    ane_table_free(&table);
    return status == ANE_E_FORMAT ? ANE_OK : status;
}
