// Staging writes the host's values, as fp16, into a program's inputs and its blob.
#pragma once

#include "ane_train/runtime/program_state.h"

// Whether an input comes straight from the feeds, so that the next batch's can be staged early.
bool ane_runtime_tensor_is_early(const ane_runtime_workspace *workspace,
                                 const ane_compiler_port_tensor *tensor);
// Writes the inputs of a buffer set that are out of date, or only the early ones among them.
ane_status ane_runtime_stage(ane_runtime_workspace *workspace, ane_runtime_program *program,
                             int buffer_set, const ane_executor_run *run, bool only_early);
// Writes the baked tensors that are out of date.
void ane_runtime_stage_blob(ane_runtime_workspace *workspace, ane_runtime_program *program,
                            const ane_executor_run *run);
