// Reads the value of one cell of a table.
#pragma once

#include "datasets/schema.h"
#include "datasets/tables/records.h"

// Reads a number whose decimal mark is `mark`, a point or a comma. It may have groups of
// thousands, an exponent, a currency sign, a percent sign or an accountant's brackets.
bool ane_table_cell_number(ane_table_cell cell, char mark, double *out);
// These two take either mark, and try the point first.
bool ane_table_cell_any_number(ane_table_cell cell, double *out);
bool ane_table_cell_is_number(ane_table_cell cell);
// Returns whether the cell is empty, or is a word for no value, such as NA, NaN or #DIV/0!.
bool ane_table_cell_is_missing(ane_table_cell cell);
// Returns whether the cell is a word such as "None" or "-". Among numbers or dates such a word is a
// missing value, but among words it is a word.
bool ane_table_cell_is_placeholder(ane_table_cell cell);

// Splits a cell such as "55.0 kg" into its number and its unit. Returns false for any other cell.
bool ane_table_cell_split_unit(ane_table_cell cell, ane_table_cell *number, ane_schema_unit *unit);
// Reads a number that is followed by `unit` or by nothing.
bool ane_table_cell_number_in(ane_table_cell cell, const ane_schema_unit *unit, char mark,
                              double *out);

// Adds the cell's text to `names` as UTF-8, unless it is there, and gives its position. Words that
// differ only in case are one, and set *merged. With `compose`, accents are composed first.
ane_status ane_table_cell_add(ane_table_cell cell, bool compose, ane_names *names,
                              int32_t *position, bool *merged);
