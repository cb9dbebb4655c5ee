// What one evaluation costs, and how long that might take on each chip.
#pragma once

#include "ane_train/mil/source.h"

// Sets the report's `operations`, `bytes` and `counted_all`.
void ane_mil_count_cost(const mil_tree *tree, ane_mil_report *report);
void ane_mil_estimate_times(const ane_mil_report *report, ane_mil_estimate_info out[MIL_CHIPS]);
