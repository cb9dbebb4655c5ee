// Counts the operations and bytes of a MIL program, for the cost model and the public report.
#pragma once

#include "ane_train/cost/chips.h"

// Counts a program from its text alone, so its weights need not exist. It fails with ANE_E_FORMAT
// if the text does not parse.
ane_status ane_cost_count_text(const char *text, size_t size, ane_cost_counts *out);
// Sets the report's `operations`, `bytes` and `counted_all`, and gives the counts.
ane_cost_counts ane_cost_count_tree(const mil_tree *tree, ane_mil_report *report);
