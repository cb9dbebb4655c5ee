// Makes a pass for the CPU imitate the errors of fp16. How far that moves a result shows how much
// of the device's error on the same inputs is no fault of the device.
#pragma once

#include "ane_train/compiler/device_graph.h"

// Set `graph`, and leave the rest zero.
typedef struct {
    ane_graph *graph;
    int masks;  // This counts the random masks so far, each of which gets another index.
    // This is the largest magnitude so far, as a share of the largest that is safe for its op.
    ane_value *peak;
} ane_runtime_noise;

// Returns the value of `node` with errors like the device's. `exact` is its value without them.
ane_value *ane_runtime_noise_add(ane_runtime_noise *noise, const ane_compiler_node *node,
                                 ane_value *const *operands, ane_value *exact);
