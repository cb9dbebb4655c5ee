// Runs a device partition: loads its program, checks it, stages its inputs and evaluates it.
#pragma once

#include "ane_train/runtime/program_state.h"

// Prepares the program of a device partition, without loading it. `first` says that no other
// program runs before it. Free `program` whether or not this succeeds.
ane_status ane_runtime_program_create(ane_runtime_workspace *workspace, int partition, bool first,
                                      ane_runtime_program *program);
void ane_runtime_program_free(ane_runtime_workspace *workspace, ane_runtime_program *program);
ane_status ane_runtime_program_run(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                   const ane_executor_run *run, bool *overflowed);
// Returns what ane_session_program() gives, or NULL if there is no memory for the blob.
const ane_program_info *ane_runtime_program_describe(ane_runtime_workspace *workspace,
                                                     ane_runtime_program *program);
// Waits for an evaluation that was submitted ahead, if there is one, and drops its result.
void ane_runtime_program_settle(const ane_runtime_workspace *workspace,
                                ane_runtime_program *program);
