// The parts of `ane-train bench` that time training steps and the BLAS.
#pragma once

#include "cli/cli.h"

// Times the step that cli_settings describes on the CPU and, unless `device` is NULL, with that
// config's backend and route. It prints a table, and adds its rows to `result` under "steps".
cli_status cli_bench_steps(cli_training *training, const ane_config *device, cJSON *result);
// Times a linear layer with our kernels and with the system's BLAS, over a range of sizes. It
// prints a table and the best --blas-from, and adds them to `result` under "blas" and "blas_from".
cli_status cli_bench_blas(cJSON *result);
