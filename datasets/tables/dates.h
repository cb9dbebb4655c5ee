// Reads dates and times, and turns them into a model's inputs.
#pragma once

#include "datasets/schema.h"
#include "datasets/tables/records.h"

// Reads a date, a time of day or both, as days since the start of 1970. `order` matters only for a
// date such as 01/02/2024, and ANE_DATES_AUTO then reads the month first. docs/data.md has the
// forms.
bool ane_table_cell_date(ane_table_cell cell, ane_date_order order, double *days);

// Returns how far through a cycle the time is, from 0 up to 1.
double ane_table_date_phase(double days, ane_schema_cycle cycle);
double ane_table_cycle_days(ane_schema_cycle cycle);
