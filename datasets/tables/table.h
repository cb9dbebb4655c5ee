// Describes a table whose layout has been worked out from its first rows.
#pragma once

#include "datasets/readers.h"
#include "datasets/tables/cells.h"
#include "datasets/targets.h"

#define ANE_TABLE_NO_COLUMN SIZE_MAX

typedef struct {
    const char *source;
    ane_table_records records;
    size_t width;
    size_t first_column;  // The columns before this one only number the rows.
    size_t first_line;    // The samples start on this line.
    size_t title_line;    // This is the last line that was skipped above the table, or 0.
    bool header;
    bool regular;     // The first rows are like a table's, and not like prose.
    ane_names names;  // Without a header, the columns are called "column 1" and so on.
    size_t label;     // This is the targets' column, or ANE_TABLE_NO_COLUMN.
    char mark;        // The decimal mark is a point or a comma.
    bool commas;      // A number showed that the decimal mark is a comma.

    ane_names nominal;  // An ARFF header declares that these columns hold categories.
    bool *ignored;      // Each column has one, which is set if the user left it out.
    size_t id;          // This column identifies the rows, or it is ANE_TABLE_NO_COLUMN.

    bool needs_labels;        // Rows without a label are passed over.
    bool labels_are_numbers;  // A label such as "None" or "-" is then a missing one.
    size_t unlabelled;        // This many rows were passed over since the last rewind.
} ane_table;

// Works out the layout. Call ane_table_free() afterwards, even after a failure.
ane_status ane_table_open(ane_data_stream *stream, const ane_data_options *options,
                          const ane_schema *schema, ane_table *table);
void ane_table_free(ane_table *table);
// Appends a column's name, and makes it differ from the earlier ones.
ane_status ane_table_name_column(ane_table *table, ane_table_cell cell);
// If the file is ARFF, this sets `records.arff` and takes the layout from its header.
ane_status ane_table_read_arff_header(ane_table *table);
// Goes back to just before the first sample.
void ane_table_rewind(ane_table *table);
// Moves to the next sample's row, unsplit. `records.row` is NULL at the end.
ane_status ane_table_next_row(ane_table *table);
// Splits that row into `width` cells. *blank says that it holds no sample, or lacks a needed label.
ane_status ane_table_split(ane_table *table, bool *blank);
// Moves to the next row that is not blank, and splits it.
ane_status ane_table_next(ane_table *table);

// Records an error that names the file, the line, the column and the cell, followed by `why`.
void ane_table_set_error(const ane_table *table, size_t line, size_t column, ane_table_cell cell,
                         const char *why);
#define ane_table_fail(table, line, column, cell, why) \
    (ane_table_set_error(table, line, column, cell, why), ANE_E_FORMAT)
// Fails on a cell of the current row that should have been a number.
ane_status ane_table_fail_number(const ane_table *table, size_t column);
ane_data_phrase ane_table_column_phrase(const ane_table *table, size_t column);

// Gives the column that `text` names or, failing that, whose position from 1 it is. *out is
// ANE_TABLE_NO_COLUMN if there is none.
ane_status ane_table_find_column(const ane_table *table, const char *text, size_t length,
                                 size_t *out);
// Fails because `text` names no column. `purpose` is a phrase such as "to ignore".
ane_status ane_table_fail_no_column(const ane_table *table, const char *text, size_t length,
                                    const char *purpose);
// Sets `ignored` from the options and from the schema.
ane_status ane_table_find_ignored(ane_table *table, const ane_data_options *options,
                                  ane_data *data);
// Returns whether a heading is like id, user_id or PassengerId.
bool ane_table_names_id(const char *name);
// Sets `id` for a table that is read under a schema. `is_input` has an entry for each column.
ane_status ane_table_find_id(ane_table *table, const ane_schema *schema, const bool *is_input);

// The functions below find the label column and read its cells.

// Ranks a heading as the name of a label column, from 0 for the surest. Returns -1 if it is no such
// name.
int ane_table_label_rank(const char *text, size_t length);
// Sets `label` if the options, the schema or the header name it.
ane_status ane_table_find_label(ane_table *table, const ane_data_options *options,
                                const ane_schema *schema);

typedef struct {
    double *values;  // Each row has its number or, if `is_text`, its position in `words`.
    bool *is_text;
    size_t *lines;
    size_t count, capacities[4];
    ane_names words;
    size_t texts;
    bool merged, incomplete;
    ane_text ids;  // These two become the data set's.
    size_t *id_offsets;
} ane_table_labels;

// Records the current row's line, and its `label` and its `id` if the table has those columns.
ane_status ane_table_labels_add(ane_table_labels *labels, const ane_table *table,
                                ane_table_cell label, ane_table_cell id, const ane_data *data);
// Gives `data` its number of samples, their lines, their ids and their targets.
ane_status ane_table_labels_apply(ane_table_labels *labels, const ane_table *table, ane_task wanted,
                                  ane_data *data);
void ane_table_labels_free(ane_table_labels *labels);
// Returns whether labels that mix numbers and words are classes, such as 1, 2 and "more", rather
// than numbers with mistakes.
bool ane_table_mixed_is_text(size_t numbers, size_t texts, size_t distinct_texts);

// Fails because no row holds a sample.
ane_status ane_table_fail_no_rows(const ane_table *table);

// The samples are read in one of these two ways.

// Reads rows of bytes as square images. If they are not that, it leaves *done false and `data` as
// it was.
ane_status ane_table_read_pixels(ane_table *table, const ane_data_options *options, ane_data *data,
                                 bool *done);
ane_status ane_table_read_columns(ane_table *table, const ane_data_options *options,
                                  ane_data *data);
