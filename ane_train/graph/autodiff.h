// Reverse-mode differentiation: appends the backward pass to the graph of the forward one.
#pragma once

#include "ane_train/graph/graph.h"

// Both arrays have an entry for each node that the graph has now. `wanted` marks the nodes whose
// gradients are asked for, and is used as scratch. Each of those gets its gradient, times the SEED
// node, in `gradients`, or NULL if the loss does not depend on it.
ane_status ane_autodiff(ane_value *loss, bool *wanted, ane_value **gradients);
