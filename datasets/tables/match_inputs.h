// Finds a given schema's inputs among the columns of another table.
#pragma once

#include "datasets/tables/table.h"

// sources[i] is the table's column for the schema's column i. If the schema has no columns, because
// the training data was an array, it is the table's column for a sample's value i.
typedef struct {
    size_t *sources, count;
} ane_table_input_map;

// Also sets `table->id`. The caller frees `map->sources`, even after a failure.
ane_status ane_table_match_inputs(ane_table *table, ane_data *data, ane_table_input_map *map);
