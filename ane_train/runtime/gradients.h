// Applies a pass's gradients: stores them, or runs the optimizer's update on them. An update works
// a tile at a time. It reads fp16 gradients from one surface, and writes the new weights as fp16
// into another.
#pragma once

#include "ane_train/runtime/program_state.h"

// The gradient of one parameter.
typedef struct {
    int node;
    ane_store_entry *parameter;
    ane_runtime_tensor_ref gradient;  // This output holds it. If there is none, the host has it.
    // An update writes the parameter into this input, if there is one.
    ane_runtime_tensor_ref weights;
} ane_runtime_gradient;

typedef struct {
    ane_runtime_program *programs;  // There is one for each partition. The list borrows them.
    ane_runtime_gradient *entries;
    size_t count;
} ane_runtime_gradient_list;

// Finds where each parameter's gradient will be. The caller frees `out->entries`.
ane_status ane_runtime_find_gradients(const ane_runtime_workspace *workspace,
                                      ane_runtime_program *programs,
                                      ane_runtime_gradient_list *out);
// Scans the gradients that the host computed. Those on surfaces are scanned with the other outputs.
bool ane_runtime_gradients_are_finite(const ane_runtime_workspace *workspace,
                                      const ane_runtime_gradient_list *list);
// Does what `run->use` says. A failure changes nothing in the store.
ane_status ane_runtime_apply_gradients(ane_runtime_workspace *workspace,
                                       const ane_runtime_gradient_list *list,
                                       const ane_executor_run *run);
