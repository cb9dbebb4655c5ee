// Draws random inputs for the self-check. They are exact in fp16, so the CPU and the device get the
// same values.
#pragma once

#include "ane_train/runtime/program_state.h"

// Whether a node is in the program's blob. The self-check uses its real value, not a drawn one.
bool ane_runtime_bakes(const ane_runtime_program *program, int node);
// Computes a range of the elements that `draw` gives to node `id`.
void ane_runtime_draw_values(const ane_runtime_workspace *workspace, ane_runtime_draw draw, int id,
                             ane_runtime_range range, float *to);
// Writes the values of the program's `draw` into its inputs.
ane_status ane_runtime_write_test_inputs(ane_runtime_workspace *workspace,
                                         ane_runtime_program *program);
// Zeroes the inputs that hold patches. Staging never writes the elements of a patch that are
// outside the image, so test values would stay there.
ane_status ane_runtime_clear_test_inputs(ane_runtime_workspace *workspace,
                                         ane_runtime_program *program);
