// The self-check finds a device that runs a program without an error but computes wrong values.
#pragma once

#include "ane_train/runtime/program_state.h"

// Compares a pinned program with the CPU or, if its blob is as it was, with its own earlier
// results. Returns ANE_E_DEVICE if they disagree.
ane_status ane_runtime_self_check(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                  const ane_executor_run *run);
