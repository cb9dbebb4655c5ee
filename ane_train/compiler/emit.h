// The compiler's last stage writes a device partition as a MIL program.
#pragma once

#include "ane_train/compiler/device_graph.h"
#include "ane_train/compiler/mil_builder.h"

// Fills in all of `program` but its JSON. Free it whether or not this succeeds. Returns
// ANE_E_DEVICE if the rung cannot hold the partition.
ane_status ane_compiler_emit_program(const ane_compiler_graph *graph, int partition,
                                     ane_compiler_program *program);

// An emit rule builds the instructions of a node, from its one or two operands in the layouts that
// it wants. The table in ops.c says which op has which rule.
typedef ane_compiler_padded ane_compiler_emit_rule(ane_compiler_mil_builder *mil,
                                                   const ane_compiler_node *node,
                                                   const ane_compiler_padded *x);

ane_compiler_emit_rule ane_compiler_emit_matmul, ane_compiler_emit_binary, ane_compiler_emit_sub,
    ane_compiler_emit_div, ane_compiler_emit_activation, ane_compiler_emit_activation_grad,
    ane_compiler_emit_rsqrt, ane_compiler_emit_softmax, ane_compiler_emit_softmax_grad,
    ane_compiler_emit_normalize, ane_compiler_emit_normalize_grad, ane_compiler_emit_broadcast,
    ane_compiler_emit_sum, ane_compiler_emit_row_max;
