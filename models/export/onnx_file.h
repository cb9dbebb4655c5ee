// Writing an ONNX file: operator set 13, as protocol buffers.
#pragma once

#include "ane_train/base/text.h"

// A tensor of the ONNX graph.
typedef struct {
    char name[96];
} ane_onnx_value;

typedef struct {
    const char *name;  // NULL ends a list.
    const int *values;
    int count;  // 0 for a single number rather than a list of them.
} ane_onnx_attribute;

// Starts as {0}. A failed allocation sticks, and is reported by ane_onnx_save().
typedef struct {
    ane_text graph, metadata;
    int values;  // How many were named so far.
} ane_onnx;

// In `shape`, ANE_BATCH stands for a dimension of any size.
ane_onnx_value ane_onnx_input(ane_onnx *onnx, const char *name, ane_shape shape, bool indices);
void ane_onnx_output(ane_onnx *onnx, const char *name, ane_onnx_value value, ane_shape shape);

// Constants. A name is kept if it has a dot, as a layer's parameters do and no made-up name does.
ane_onnx_value ane_onnx_floats(ane_onnx *onnx, const char *name, const float *values,
                               ane_shape shape);
ane_onnx_value ane_onnx_scalar(ane_onnx *onnx, float value);
// A list of up to 8.
ane_onnx_value ane_onnx_integers(ane_onnx *onnx, const int *values, int count);

// `attributes` may be NULL.
ane_onnx_value ane_onnx_node(ane_onnx *onnx, const char *op, const ane_onnx_value *inputs,
                             int count, const ane_onnx_attribute *attributes);
ane_onnx_value ane_onnx_unary(ane_onnx *onnx, const char *op, ane_onnx_value x);
ane_onnx_value ane_onnx_binary(ane_onnx *onnx, const char *op, ane_onnx_value a, ane_onnx_value b);
// `op` with the attribute "axis".
ane_onnx_value ane_onnx_on_axis(ane_onnx *onnx, const char *op, const ane_onnx_value *inputs,
                                int count, int axis);
// Both keep the axes that they reduce, with length 1.
ane_onnx_value ane_onnx_sum(ane_onnx *onnx, ane_onnx_value x, const int *axes, int count);
ane_onnx_value ane_onnx_mean(ane_onnx *onnx, ane_onnx_value x, int axis);

void ane_onnx_metadata(ane_onnx *onnx, const char *key, const char *value);
ane_status ane_onnx_save(const ane_onnx *onnx, const char *path);
void ane_onnx_free(ane_onnx *onnx);
