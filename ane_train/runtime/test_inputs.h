// Draws random inputs for the self-check. They are exact in fp16, so the CPU and the device get the
// same values.
#pragma once

#include "ane_train/runtime/program_state.h"

// Test inputs are multiples of their size / 1024, which must be exact in fp16.
#define ANE_RUNTIME_LEAST_TEST_SIZE 0x1p-14f

// Whether a node is in the program's blob. The self-check uses its real value, not a drawn one.
bool ane_runtime_bakes(const ane_runtime_program *program, int node);
// Computes a range of the elements that the program's `draw` gives to node `id`.
void ane_runtime_draw_values(const ane_runtime_workspace *workspace,
                             const ane_runtime_program *program, int id, ane_runtime_range range,
                             float *to);
// Sets each input's `real_size` from the real values, which must be staged.
ane_status ane_runtime_measure_inputs(ane_runtime_workspace *workspace,
                                      ane_runtime_program *program);
// Moves the resident inputs, which the host could not write again, to the workspace's `saved`, and
// leaves zeros. With `restore`, it moves them back.
ane_status ane_runtime_set_inputs_aside(ane_runtime_workspace *workspace,
                                        ane_runtime_program *program, bool restore);
// Writes the values of the program's `draw` into its inputs.
ane_status ane_runtime_write_test_inputs(ane_runtime_workspace *workspace,
                                         ane_runtime_program *program);
// Zeroes the inputs that hold patches. Staging never writes the elements of a patch that are
// outside the image, so test values would stay there.
ane_status ane_runtime_clear_test_inputs(ane_runtime_workspace *workspace,
                                         ane_runtime_program *program);
