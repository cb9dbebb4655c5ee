// Writes an ONNX file of operator set 13.
#pragma once

#include "ane_train/base/text.h"

// A value names a tensor of the ONNX graph.
typedef struct {
    char name[96];
} ane_onnx_value;

typedef struct {
    const char *name;  // A NULL name ends a list of attributes.
    const int *values;
    int count;  // A count of 0 means one number rather than a list.
} ane_onnx_attribute;

// A file starts as {0}. It remembers a failed allocation, which ane_onnx_save() reports.
typedef struct {
    ane_text graph, metadata;
    int values;  // This counts the generated names.
} ane_onnx;

// In `shape`, ANE_BATCH stands for a dimension of any size.
ane_onnx_value ane_onnx_input(ane_onnx *onnx, const char *name, ane_shape shape, bool indices);
void ane_onnx_output(ane_onnx *onnx, const char *name, ane_onnx_value value, ane_shape shape);

// These add constants. A name is kept only if it has a dot, as a layer's parameters do, so that it
// cannot collide with a generated name.
ane_onnx_value ane_onnx_floats(ane_onnx *onnx, const char *name, const float *values,
                               ane_shape shape);
ane_onnx_value ane_onnx_scalar(ane_onnx *onnx, float value);
// Adds a list of up to 8 integers.
ane_onnx_value ane_onnx_integers(ane_onnx *onnx, const int *values, int count);

// `attributes` may be NULL.
ane_onnx_value ane_onnx_node(ane_onnx *onnx, const char *op, const ane_onnx_value *inputs,
                             int count, const ane_onnx_attribute *attributes);
ane_onnx_value ane_onnx_unary(ane_onnx *onnx, const char *op, ane_onnx_value x);
ane_onnx_value ane_onnx_binary(ane_onnx *onnx, const char *op, ane_onnx_value a, ane_onnx_value b);
// Converts x to 64-bit integers, or else to floats.
ane_onnx_value ane_onnx_cast(ane_onnx *onnx, ane_onnx_value x, bool to_integers);
// Both keep the axes that they reduce, with length 1.
ane_onnx_value ane_onnx_sum(ane_onnx *onnx, ane_onnx_value x, const int *axes, int count);
ane_onnx_value ane_onnx_mean(ane_onnx *onnx, ane_onnx_value x, int axis);

void ane_onnx_metadata(ane_onnx *onnx, const char *key, const char *value);
ane_status ane_onnx_save(const ane_onnx *onnx, const char *path);
void ane_onnx_free(ane_onnx *onnx);
