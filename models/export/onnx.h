// A graph's evaluation-mode pass as ONNX ops, for any batch size.
#pragma once

#include "ane_train/graph/store.h"
#include "models/export/onnx_file.h"

// Adds the input called `input`, the weights, and all that leads from them to the graph's output
// called `output`, whose value it gives.
ane_status ane_onnx_add_graph(ane_onnx *onnx, const ane_graph *graph, const ane_store *store,
                              const char *input, const char *output, ane_onnx_value *out);
// The shape with ANE_BATCH on its batch axis.
ane_shape ane_onnx_shape(const ane_value *node);
