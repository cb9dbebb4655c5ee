// Part of <ane_train.h>: writing a model for other runtimes (docs/export.md). An op that a format
// cannot express is refused by name, and a failed export leaves nothing behind.
#pragma once

// Writes the model as ONNX, for any batch size. Its input is "x". Its outputs are "output", the
// network's own, and "prediction", which is what ane_model_predict() gives.
ANE_API ane_status ane_model_export_onnx(ane_model *model, const char *path);
// Does the same, but builds the scaling of the inputs in, so that "x" has a table's numbers as they
// are written, or pixels from 0 to 255.
ANE_API ane_status ane_model_export_onnx_raw(ane_model *model, const char *path);

// Core ML uses the Neural Engine only for a network in fp16.
typedef enum { ANE_PRECISION_FP32, ANE_PRECISION_FP16 } ane_precision;

// Writes the model as a Core ML package, whose name must end in ".mlpackage". It takes one picture,
// or one row of a table with an input for each column, and has their scaling built in.
ANE_API ane_status ane_model_export_coreml(ane_model *model, const char *path,
                                           ane_precision precision);
