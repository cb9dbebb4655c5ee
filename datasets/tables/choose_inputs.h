// Decides which columns of a training table are inputs, and what kind each is.
#pragma once

#include "datasets/tables/statistics.h"

// Fills in the schema's columns, sets `table->id`, and notes each decision. `sources` receives the
// table's column for each of the schema's.
ane_status ane_table_choose_inputs(ane_table *table, const ane_table_statistics *statistics,
                                   ane_date_order date_order, ane_data *data, size_t *sources);
