// Keeps a moving average of the weights, as PyTorch's AveragedModel does with use_buffers=True.
#pragma once

#include "optim/optimizer.h"

// Makes room for the average of each parameter that the next update changes.
ane_status ane_average_allocate(ane_optimizer *optimizer);
// Moves the averages toward the weights. A parameter's first update starts its average as a copy.
void ane_average_update(ane_optimizer *optimizer);
// Puts the averages in place of the weights, or the weights back. Returns whether it changed them.
bool ane_average_swap(ane_optimizer *optimizer, bool average);
