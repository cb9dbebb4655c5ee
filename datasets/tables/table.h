// A table whose layout has been worked out from its first rows.
#pragma once

#include "datasets/readers.h"
#include "datasets/tables/cells.h"
#include "datasets/targets.h"

#define ANE_TABLE_NO_COLUMN SIZE_MAX

typedef struct {
    const char *source;
    ane_table_records records;
    size_t width;
    size_t first_column;  // Those before it only number the rows.
    size_t first_line;    // Of the samples.
    size_t title_line;    // The last line that was skipped above the table, or 0.
    bool header;
    bool regular;     // The first rows have one width, and hold numbers or are split by tabs.
    ane_names names;  // Of each column. Without a header: "column 1" and so on.
    size_t label;     // The target's column.
    char mark;        // The decimal mark.
    bool commas;      // A number showed it to be a comma.
} ane_table;

// Call ane_table_free() even after a failure.
ane_status ane_table_open(ane_data_stream *stream, const ane_data_options *options,
                          const ane_schema *schema, ane_table *table);
void ane_table_free(ane_table *table);
// Puts the first sample next.
void ane_table_rewind(ane_table *table);
// Moves to the next sample's row, unsplit. `records.row` is NULL at the end.
ane_status ane_table_next_row(ane_table *table);
// Splits that row into `width` cells. *blank says that it holds no sample.
ane_status ane_table_split(ane_table *table, bool *blank);
// Both, up to the next row that is not blank.
ane_status ane_table_next(ane_table *table);

// Names the file, the line, the column and the cell, followed by `why`.
void ane_table_set_error(const ane_table *table, size_t line, size_t column, ane_table_cell cell,
                         const char *why);
#define ane_table_fail(table, line, column, cell, why) \
    (ane_table_set_error(table, line, column, cell, why), ANE_E_FORMAT)
// For a cell of the current row that should have been a number.
ane_status ane_table_fail_number(const ane_table *table, size_t column);
ane_data_phrase ane_table_column_phrase(const ane_table *table, size_t column);

// The target's column and its cells.

// Whether a header would give this name to a target: 0 for the surest, and -1 for not at all.
int ane_table_label_rank(const char *text, size_t length);
// Sets `label` if the options, the schema or the header name it.
ane_status ane_table_find_label(ane_table *table, const ane_data_options *options,
                                const ane_schema *schema);

typedef struct {
    double *values;  // Of each row: its number, or if `is_text` its position in `words`.
    bool *is_text;
    size_t *lines;
    size_t count, capacities[3];
    ane_names words;
    size_t texts;
    bool merged, incomplete;
} ane_table_labels;

// Records the current row's line and, if the table has a label, `cell`.
ane_status ane_table_labels_add(ane_table_labels *labels, const ane_table *table,
                                ane_table_cell cell, const ane_data *data);
// Gives `data` its number of samples, their lines and their targets.
ane_status ane_table_labels_apply(ane_table_labels *labels, const ane_table *table, ane_task wanted,
                                  ane_data *data);
void ane_table_labels_free(ane_table_labels *labels);
// Whether a column of both is one of categories, such as 1, 2 and "more", or one with mistakes.
bool ane_table_mixed_is_text(size_t numbers, size_t texts, size_t distinct_texts);

// The two ways to read the samples.

// Bytes that make up square images. Reads nothing, and leaves *done false, if they do not.
ane_status ane_table_read_pixels(ane_table *table, const ane_data_options *options, ane_data *data,
                                 bool *done);
ane_status ane_table_read_columns(ane_table *table, const ane_data_options *options,
                                  ane_data *data);
