// A matmul with an axis that is too long for the device is split. The host would then slice its
// operands and concatenate its results, which are the largest tensors of a language model. Instead
// the runtime converts each piece straight from or into its place in the whole tensor.
#pragma once

#include "ane_train/compiler/compiler.h"

// Sets the result's `pieces`. The slices and concats that this makes needless become
// ANE_TARGET_STAGED, and leave their partitions. Call it once the graph is partitioned.
ane_status ane_compiler_find_pieces(ane_compiler_result *result);
