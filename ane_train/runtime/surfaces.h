// Creates, binds and locks a program's surfaces, and finds each port tensor in them.
#pragma once

#include "ane_train/runtime/program_state.h"

// Reads the strides of the pinned program's ports, and creates the surfaces if there are none yet.
ane_status ane_runtime_surfaces_prepare(const ane_runtime_workspace *workspace,
                                        ane_runtime_program *program);
ane_status ane_runtime_surfaces_bind(const ane_runtime_workspace *workspace,
                                     ane_runtime_program *program, int buffer_set);
ane_runtime_buffer *ane_runtime_tensor_buffer(const ane_runtime_program *program, int tensor);
ane_device_surface *ane_runtime_buffer_surface(const ane_runtime_buffer *buffer, int buffer_set);
// Returns `buffer_set` if each set has its own copy of the tensor, and 0 if they share one.
int ane_runtime_tensor_copy(const ane_runtime_program *program, int tensor, int buffer_set);
// Locks the surface that holds a tensor, unless it is locked already.
ane_status ane_runtime_tensor_lock(const ane_runtime_workspace *workspace,
                                   const ane_runtime_program *program, int tensor, int buffer_set,
                                   bool write);
// Unlocks every locked surface of the program. Returns `so_far` if that is a failure, and otherwise
// its own first failure.
ane_status ane_runtime_surfaces_unlock(ane_runtime_workspace *workspace,
                                       const ane_runtime_program *program, int buffer_set,
                                       bool outputs_written, ane_status so_far);
// Sets the strides of a tensor's three MIL axes, and returns its offset in its port, in elements.
size_t ane_runtime_tensor_strides(const ane_runtime_program *program, int tensor, size_t *strides);
// Returns a view of a tensor that is locked or baked.
ane_runtime_view ane_runtime_tensor_view(const ane_runtime_program *program, int tensor);
