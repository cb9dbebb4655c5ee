// What the layout rules share.
#pragma once

#include "ane_train/compiler/device_graph.h"

// Whether an operand is a tensor with as many elements as the result, so that it is not broadcast.
bool ane_compiler_operand_is_full(const ane_compiler_graph *graph, const ane_compiler_node *node,
                                  int operand);
// Whether the node can take an operand from the device, in the same program or from an earlier one.
bool ane_compiler_operand_is_on_device(const ane_compiler_graph *graph,
                                       const ane_compiler_node *node, int operand);
// Returns the layout that an operand has on the device, or NULL if it comes from the host. Stacked
// images are seen as flattened, and come from the host if they are too large for that.
const ane_compiler_layout *ane_compiler_operand_layout(const ane_compiler_graph *graph,
                                                       const ane_compiler_node *node, int operand);
// Whether an operand is on the device, in a layout that converts to the one that the node wants.
bool ane_compiler_operand_converts(const ane_compiler_graph *graph, const ane_compiler_node *node,
                                   int operand);
// Gives a plain `layout` the padding and the transposition that the operand already has, if the
// operand then converts to it cheaply. Otherwise returns false and changes nothing.
bool ane_compiler_follow_operand(const ane_compiler_graph *graph, const ane_compiler_node *node,
                                 int operand, ane_compiler_layout *layout);
// Returns the plain layout whose columns are the shape's last axis, and whose rows are the
// `row_axes` axes before that. [2, 3, 4, 5] becomes {6, 4, 5} for 1, and {2, 12, 5} for 2.
ane_compiler_layout ane_compiler_collapse(ane_shape shape, int row_axes);
