// Checks a node that no builder made, such as one that was read from a file.
#pragma once

#include "ane_train/graph/graph.h"

// Tells whether a builder could have made this forward node from its operands, so that kernels can
// rely on its shape and its attributes.
bool ane_node_is_valid(const ane_value *node);
// Marks the node as holding indices if its op gives them. This leaves an input as it is.
void ane_node_derive_classes(ane_value *node);
