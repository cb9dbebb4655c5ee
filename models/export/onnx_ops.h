// The table that spells each of our ops in ONNX.
#pragma once

#include "models/export/onnx_file.h"
#include "models/export/walk.h"

// Writes the walk's steps, with the input "x" and the outputs "output" and "prediction".
ane_status ane_onnx_write_graph(ane_onnx *onnx, const ane_export_walk *walk);
