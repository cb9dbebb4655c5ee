// The compiler's second stage gives each node a target and, on the device, its layouts.
#pragma once

#include "ane_train/compiler/device_graph.h"

void ane_compiler_place(ane_compiler_graph *graph);

// A layout rule sets the layouts of a node's result and operands, whose own targets are known. It
// returns false to leave the node on the host. The table in ops.c says which op has which rule.
typedef bool ane_compiler_layout_rule(const ane_compiler_graph *graph, ane_compiler_node *node);

ane_compiler_layout_rule ane_compiler_place_matmul, ane_compiler_place_elementwise,
    ane_compiler_place_activation, ane_compiler_place_further_op, ane_compiler_place_div,
    ane_compiler_place_beside_operand, ane_compiler_place_rowwise, ane_compiler_place_softmax,
    ane_compiler_place_sum, ane_compiler_place_row_max;
