// Reads the value of one cell of a table.
#pragma once

#include "datasets/names.h"
#include "datasets/tables/records.h"

// Reads a number whose decimal mark is `mark`, a point or a comma. It may have groups of
// thousands, an exponent, a currency sign, a percent sign or an accountant's brackets.
bool ane_table_cell_number(ane_table_cell cell, char mark, double *out);
// These two take either mark, and try the point first.
bool ane_table_cell_any_number(ane_table_cell cell, double *out);
bool ane_table_cell_is_number(ane_table_cell cell);
// Returns whether the cell is empty, or is a word for no value, such as NA, NaN or #DIV/0!.
bool ane_table_cell_is_missing(ane_table_cell cell);

// The position of the cell's text among `names`, or -1. Letter case matters only where it has to.
ane_status ane_table_cell_find(ane_table_cell cell, const ane_names *names, int32_t *position);
// Adds the text unless it is there. Words that differ only in case are one, and set *merged.
ane_status ane_table_cell_add(ane_table_cell cell, ane_names *names, int32_t *position,
                              bool *merged);
