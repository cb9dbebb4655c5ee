// A first pass over a table: how many rows it has, how it writes numbers, and what is in each
// column.
#pragma once

#include "datasets/tables/table.h"

typedef struct {
    ane_moments numbers;
    size_t words, empty;
    bool unordered;  // It is not whole numbers that keep rising, as identifiers are.
} ane_column_survey;

typedef struct {
    size_t rows;
    ane_column_survey *columns;  // The caller frees them, even after a failure.
} ane_survey;

// Also settles the table's decimal mark.
ane_status ane_table_survey(ane_table *table, ane_survey *out);
// Fills in the schema's columns, and sets `sources` to the table's column for each.
ane_status ane_table_fit_columns(ane_table *table, const ane_survey *survey, ane_data *data,
                                 size_t *sources);
