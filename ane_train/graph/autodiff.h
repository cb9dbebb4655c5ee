// Reverse-mode differentiation: appends the backward pass to the graph of the forward one.
#pragma once

#include "ane_train/graph/graph.h"

// Both arrays have an entry for each node that the graph has on entry. `wanted` marks the nodes
// whose gradients are asked for, and is overwritten. For each such node, `gradients` receives its
// gradient multiplied by the loss scale, or NULL if the loss does not depend on it.
ane_status ane_autodiff(ane_value *loss, bool *wanted, ane_value **gradients);
