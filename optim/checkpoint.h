// The part of a checkpoint that is the optimizer's. A trainer's checkpoint adds to it.
#pragma once

#include "optim/optimizer.h"

// All but the weights and the format's version.
ane_status ane_optimizer_write_state(const ane_optimizer *optimizer, ane_tensor_writer *writer);
// The weights too. A failure changes nothing.
ane_status ane_optimizer_read_state(ane_optimizer *optimizer, const ane_tensor_file *file);
