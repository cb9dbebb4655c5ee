// Evaluates a pinned program on the inputs that are staged, and times the device.
#pragma once

#include "ane_train/runtime/program_state.h"

// Evaluates a buffer set, and waits for the result.
ane_status ane_runtime_evaluate(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                int buffer_set);
// These two do the same in two steps, so that the host can work in between.
ane_status ane_runtime_submit(ane_runtime_workspace *workspace, ane_runtime_program *program,
                              int buffer_set);
ane_status ane_runtime_wait(ane_runtime_workspace *workspace, ane_runtime_program *program,
                            int buffer_set);
