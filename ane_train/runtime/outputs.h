// Checks a program's outputs, and reads them back to the host.
#pragma once

#include "ane_train/runtime/program_state.h"

// Writes a marker into each output that the host reads, which an evaluation must overwrite.
ane_status ane_runtime_outputs_mark(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                    int buffer_set);
// Locks those outputs for reading. Fails if one still holds its marker.
ane_status ane_runtime_outputs_lock(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                    int buffer_set);
// Scans the latest evaluation's outputs for overflow, and converts those that the host needs to
// fp32.
ane_status ane_runtime_outputs_collect(ane_runtime_workspace *workspace,
                                       ane_runtime_program *program, bool *overflowed);
