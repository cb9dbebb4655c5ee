// Makes a first pass over a table, to learn how it writes numbers and what each column holds.
#pragma once

#include "datasets/tables/table.h"

// Each cell counts as a number, as missing, as a placeholder or as a word. The exception is a
// number with the wrong decimal mark, which is an error once it is read.
typedef struct {
    ane_data_moments numbers;
    size_t missing, placeholders, words;
    bool fractions;  // Some number is not whole.
    bool not_rising, not_falling;

    size_t word_line;  // The first word is on this line, and starts with `word`.
    char word[44];

    size_t dates;       // The words are dates if this equals `words`.
    size_t other_line;  // The first word that is no date is on this line.
    bool not_day_first, not_month_first;
    bool order_matters;  // Some date is a different day in each order.

    size_t with_unit;  // The words are numbers in `unit` if this equals `words`.
    ane_schema_unit unit;
    bool unit_has_other_mark;  // Those numbers have the decimal mark that the table has not.
} ane_table_column_statistics;

typedef struct {
    size_t rows;
    size_t total_line;  // The last row is on this line if it starts with a word such as "Total".
                        // Else it is 0.
    ane_table_column_statistics *columns;  // The caller frees them, even after a failure.
} ane_table_statistics;

// Also settles the table's decimal mark, and whether its labels are numbers.
ane_status ane_table_measure(ane_table *table, const ane_data *data, ane_table_statistics *out);

// Returns whether all that the column holds is numbers in one unit. A plain 0 needs no unit.
bool ane_table_column_has_unit(const ane_table_column_statistics *column);

// This says how one column's numbers or dates are spelled in the file that is being read.
typedef struct {
    char mark;
    ane_date_order order;
} ane_table_spelling;

// Returns the spelling of a column that is read as `input`. The order of day and month is the one
// that its dates show, else the options', else the schema's, else a guess that gets a note.
ane_table_spelling ane_table_find_spelling(const ane_table *table,
                                           const ane_table_statistics *statistics, size_t column,
                                           const ane_schema_column *input, ane_date_order wanted,
                                           ane_data *data);
// Reads a cell of a column of numbers or dates, unscaled. Returns false if it is neither.
bool ane_table_read_value(ane_table_cell cell, const ane_schema_column *input,
                          ane_table_spelling spelling, double *out);
