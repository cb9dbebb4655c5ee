// The table that spells each of our ops in a Core ML program.
#pragma once

#include "models/export/coreml_program.h"
#include "models/export/walk.h"

// Gives the node's shape for a batch of one sample, which is what a package takes.
ane_shape ane_coreml_shape(const ane_value *node);
// Writes the walk's steps, and gives the prediction in fp32. `inputs` has a value for each input of
// the walk's graph. The network computes in `precision`, and what is around it in fp32.
ane_status ane_coreml_write_steps(ane_coreml_program *program, const ane_export_walk *walk,
                                  const ane_coreml_value *inputs, ane_coreml_type precision,
                                  ane_coreml_value *prediction);
