// Small MIL programs, written line by line. Probes need some that the engine must never emit, such
// as ports out of order, so these share no code with it.
#pragma once

#include "ane_train/base/text.h"
#include "ane_train/devices/device.h"
#include "ane_train/mil/blob.h"

enum { ANE_SKETCH_PORTS = 128, ANE_SKETCH_FILES = 2 };

#define ANE_PROBE_ROWS(rows, width) ((ane_shape){4, {1, 1, rows, width}})
#define ANE_PROBE_PLANES(channels, width) ((ane_shape){4, {1, channels, 1, width}})

typedef struct {
    char names[ANE_SKETCH_PORTS][8];  // In written order.
    size_t count;
} ane_sketch_ports;

// Starts as {0}, or with its options set. A failed allocation sticks until ane_sketch_finish().
typedef struct {
    bool old_dialect;       // program(1.0).
    bool fp32;              // The type of the tensors written while it is set.
    const char *conv_bias;  // The constant that convolutions take as their bias, if any.
    ane_sketch_ports inputs, outputs;
    ane_text signature, body, text;
    ane_text more;  // Further functions.
    ane_blob blobs[ANE_SKETCH_FILES];
    ane_mil_weight_file files[ANE_SKETCH_FILES];
    bool failed;
} ane_sketch;

// Element `index` of test tensor number `tensor`: a multiple of 1/8 from -1 to 1, so that sums and
// products are exact in any of the device's arithmetics. Input n holds tensor n.
float ane_sketch_value(size_t tensor, size_t index);

void ane_sketch_input(ane_sketch *sketch, const char *name, ane_shape shape);
// A constant of rank 0, such as ("bool", "true"), and one of rank 1.
void ane_sketch_scalar(ane_sketch *sketch, const char *name, const char *type, const char *value);
void ane_sketch_vector(ane_sketch *sketch, const char *name, const char *type, int count,
                       const char *values);
// A constant that holds test tensor `tensor`, stored in weight file `file`.
void ane_sketch_weights(ane_sketch *sketch, const char *name, ane_shape shape, size_t tensor,
                        int file);
// `format` gives the call, such as "add(x = a, y = b)".
void ane_sketch_op(ane_sketch *sketch, const char *name, ane_shape shape, const char *format, ...)
    ANE_PRINTF(4, 5);
void ane_sketch_output(ane_sketch *sketch, const char *name);
// x, or its transpose, times y.
void ane_sketch_matmul(ane_sketch *sketch, const char *name, ane_shape shape, const char *x,
                       const char *y, bool transpose_x);
// A 1x1 convolution of x, which has `channels`, by test tensor `tensor`, stored in weight file
// `file`.
void ane_sketch_conv(ane_sketch *sketch, const char *name, ane_shape shape, const char *x,
                     int channels, size_t tensor, int file);

// *out points into the sketch.
ane_status ane_sketch_finish(ane_sketch *sketch, ane_route route, ane_program_source *out);
void ane_sketch_free(ane_sketch *sketch);
