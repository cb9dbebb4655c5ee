// The part of `ane-train bench` that times training steps.
#pragma once

#include "cli/cli.h"

// Times the step that cli_settings describes on the CPU and, unless `device` is NULL, with that
// config's backend and route. It prints a table, and adds its rows to `result` under "steps".
cli_status cli_bench_steps(cli_training *training, const ane_config *device, cJSON *result);
