// Writes and reads the optimizer's share of a checkpoint. A trainer's checkpoint adds to it.
#pragma once

#include "optim/optimizer.h"

// Writes the moments, the averages and the counters, but not the weights or the format's version.
// The averages must not be in place of the weights.
ane_status ane_optimizer_write_state(ane_optimizer *optimizer, ane_session_writer *writer);
// Reads the weights and all of that. A failure changes nothing.
ane_status ane_optimizer_read_state(ane_optimizer *optimizer, const ane_tensor_file *file);
