// A first pass over a table: how many rows it has, how it writes numbers, and what is in each
// column.
#pragma once

#include "datasets/tables/table.h"

typedef struct {
    ane_data_moments numbers;
    size_t words, empty;
    bool unordered;  // It is not whole numbers that keep rising, as identifiers are.
} ane_table_column_statistics;

typedef struct {
    size_t rows;
    ane_table_column_statistics *columns;  // The caller frees them, even after a failure.
} ane_table_statistics;

// Also settles the table's decimal mark.
ane_status ane_table_measure(ane_table *table, ane_table_statistics *out);
// Fills in the schema's columns, and sets `sources` to the table's column for each.
ane_status ane_table_fit_columns(ane_table *table, const ane_table_statistics *statistics,
                                 ane_data *data, size_t *sources);
