// Rebuilds the programs of the published timings from the words that describe them.
#pragma once

#include "ane_train/cost/count_mil.h"

// Counts the program as `mil check` would. Fails the test if it cannot read the description.
ane_cost_counts count_described_program(const char *description);
