// The runtime runs passes as MIL programs on a device, and runs on the CPU what a device cannot.
#pragma once

#include "ane_train/graph/executor.h"

// Opens the device that the config's backend names (the ANE for `auto`), and fills in the info's
// backend, route, rung and half_precision. ANE_E_UNAVAILABLE says why this machine has none.
ane_status ane_runtime_create(const ane_executor_context *context, ane_executor **out);
