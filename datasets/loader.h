// What the library itself asks of a loader, beyond its public calls.
#pragma once

#include "datasets/dataset.h"

// Gives the samples and the targets of a batch, as ane_loader_batch() would, but reads no inputs:
// `x` has only its count. The batch is valid until the loader's next call.
ane_status ane_loader_targets(ane_loader *loader, int64_t index, ane_batch *out);
