// The two ends of an exported graph, which turn the file's units into the network's and back. They
// repeat, as graph nodes, what the data's readers and ane_model_predict() do.
#pragma once

#include "models/export/walk.h"

// Adds the inputs, and returns the batch of samples that the network reads.
ane_value *ane_export_add_inputs(ane_graph *graph, const ane_model *model,
                                 ane_export_inputs inputs);
// Turns the network's output into probabilities, or into numbers in the units of the file.
ane_value *ane_export_add_prediction(ane_graph *graph, const ane_model *model, ane_value *output);
