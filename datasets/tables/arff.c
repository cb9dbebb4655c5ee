// Reads the header of Weka's ARFF format, whose rows are then read as any table's are:
//
//   % A comment
//   @relation seeds
//   @attribute area numeric
//   @attribute 'seed kind' {flat, round}
//   @data
//   15.26,flat
#include <string.h>

#include "datasets/tables/table.h"

// Moves to the next line that is neither blank nor a comment, and returns its text in *line.
static ane_status next_line(ane_table_records *records, const char **line) {
    do {
        ANE_TRY(ane_table_records_next(records));
        *line = records->row ? records->row + strspn(records->row, " \t") : NULL;
    } while (*line && (!**line || **line == '%'));
    return ANE_OK;
}

static bool has_keyword(const char *line, const char *keyword) {
    return line && ane_data_same_word(line, strcspn(line, " \t"), keyword);
}

static ane_status read_attribute(ane_table *table) {
    ane_table_records *records = &table->records;
    // A list of values in braces may follow the name without a space.
    char *brace = strchr(records->row, '{');
    if (brace) *brace = '\0';
    ANE_TRY(ane_table_records_split(records));
    if (records->count < 2 || table->width == ANE_DATA_MAX_COLUMNS)
        return ane_fail(ANE_E_FORMAT,
                        "%s: line %zu: the ARFF attribute has no name, or is over the limit of %d",
                        table->source, records->line, ANE_DATA_MAX_COLUMNS);
    ANE_TRY(ane_table_name_column(table, records->cells[1]));
    const char *name = table->names.items[table->width++];
    return brace ? ane_names_add(&table->nominal, name, strlen(name), NULL) : ANE_OK;
}

ane_status ane_table_read_arff_header(ane_table *table) {
    ane_table_records *records = &table->records;
    const char *line;
    records->arff = true;
    ane_table_records_rewind(records, ' ');
    ANE_TRY(next_line(records, &line));
    records->arff = has_keyword(line, "@relation");
    if (!records->arff) return ANE_OK;
    table->header = table->regular = true;
    for (;;) {
        ANE_TRY(next_line(records, &line));
        if (!has_keyword(line, "@attribute")) break;
        ANE_TRY(read_attribute(table));
    }
    if (!table->width || !has_keyword(line, "@data"))
        return ane_fail(ANE_E_FORMAT,
                        "%s: line %zu: expected @attribute lines and then @data, as ARFF has",
                        table->source, records->line);
    table->first_line = records->line + 1;
    records->delimiter = ',';
    return ANE_OK;
}
