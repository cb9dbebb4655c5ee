// The table that spells each of our ops in ONNX.
#pragma once

#include "models/export/onnx_file.h"
#include "models/export/walk.h"

// Writes the walk's steps, which read the graph's input from `input`, and gives the last result.
ane_status ane_onnx_write_steps(ane_onnx *onnx, const ane_export_walk *walk, ane_onnx_value input,
                                ane_onnx_value *out);
