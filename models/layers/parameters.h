// What the layers share for making their parameters.
#pragma once

#include "ane_train/graph/ops.h"

// These are PyTorch's defaults.
#define ANE_NORM_EPSILON 1e-5f
#define ANE_BATCH_NORM_MOMENTUM 0.1f

// Gives the parameter LAYER.ROLE, and makes it first unless it exists.
ane_value *ane_layers_parameter(ane_graph *graph, const char *layer, const char *role,
                                ane_shape shape, ane_init init, float scale);
// The same, for a weight or a bias that starts uniform within 1 / sqrt(fan_in).
ane_value *ane_layers_fan_in_parameter(ane_graph *graph, const char *layer, const char *role,
                                       ane_shape shape, double fan_in);
// Returns whether `size` is at least 1, and otherwise records that `what` must be.
bool ane_layers_accepts_size(ane_graph *graph, const char *op, const char *what, int size);
// Reshapes a vector of one value for each channel, so that it broadcasts over axis 1 of x.
ane_value *ane_layers_per_channel(ane_graph *graph, ane_value *vector, const ane_value *x);
