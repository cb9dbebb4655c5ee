// What `ane-train plan` shares with `ane-train bench`.
#pragma once

#include "cli/cli.h"

// Adds an object with each chip's estimated microseconds for a step, on the Neural Engine or on
// the CPU.
void cli_json_estimates(cJSON *object, const ane_plan *plan, bool on_cpu, const char *key);
// Gives the word of --weights.
const char *cli_weights_name(ane_weights weights);
