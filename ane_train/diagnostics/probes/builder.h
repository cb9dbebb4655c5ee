// Builds a probe's program with the MIL writer that the compiler uses, so that probes test the same
// spelling. It adds what a probe needs to run the program: port names and weight files.
#pragma once

#include "ane_train/devices/device.h"
#include "ane_train/mil/writer.h"

enum { ANE_PROBE_MAX_PORTS = 128, ANE_PROBE_MAX_FILES = 2 };

#define ANE_PROBE_ROWS(rows, width) ((ane_shape){4, {1, 1, rows, width}})
#define ANE_PROBE_PLANES(channels, width) ((ane_shape){4, {1, channels, 1, width}})

typedef struct {
    char names[ANE_PROBE_MAX_PORTS][8];  // In the order in which they were written.
    size_t count;
} ane_probe_ports_written;

// A builder starts as {0}, or with its options set. It remembers a failed allocation, which
// ane_probe_builder_finish() reports.
typedef struct {
    ane_mil_writer writer;
    const char *conv_bias;  // If not NULL, convolutions take the constant of this name as a bias.
    ane_probe_ports_written inputs, outputs;
    ane_text text;
    ane_mil_blob blobs[ANE_PROBE_MAX_FILES];
    ane_mil_weight_file files[ANE_PROBE_MAX_FILES];
    bool failed;
} ane_probe_builder;

// Returns element `index` of test tensor number `tensor`. It is a multiple of 1/8 from -1 to 1, so
// that sums and products are exact however the device adds. Input n holds test tensor n.
float ane_probe_value(size_t tensor, size_t index);

void ane_probe_write_input(ane_probe_builder *builder, const char *name, ane_shape shape);
void ane_probe_write_output(ane_probe_builder *builder, const char *name);
// Declares a constant that holds test tensor `tensor`, stored in weight file number `file`.
void ane_probe_write_weights(ane_probe_builder *builder, const char *name, ane_shape shape,
                             size_t tensor, int file);

// Each of these writes one op, whose result has this `name` and `shape`.

// Writes op(x, y) of two variables.
void ane_probe_write_binary(ane_probe_builder *builder, const char *name, ane_shape shape,
                            const char *op, const char *x, const char *y);
// Writes op(x, y) of a variable and a number.
void ane_probe_write_with_number(ane_probe_builder *builder, const char *name, ane_shape shape,
                                 const char *op, const char *x, float y);
// Writes the slice of x that starts at column `start`. Both have rank 4.
void ane_probe_write_slice(ane_probe_builder *builder, const char *name, ane_shape shape,
                           const char *x, int start);
// Writes x in another shape of rank 4.
void ane_probe_write_reshape(ane_probe_builder *builder, const char *name, ane_shape shape,
                             const char *x);
// Writes x, or its transpose, times y.
void ane_probe_write_matmul(ane_probe_builder *builder, const char *name, ane_shape shape,
                            const char *x, const char *y, bool transpose_x);
// Writes a 1x1 convolution of x, which has `channels`. The weights are test tensor `tensor`, stored
// in weight file number `file`.
void ane_probe_write_conv(ane_probe_builder *builder, const char *name, ane_shape shape,
                          const char *x, int channels, size_t tensor, int file);

// *out points into the builder. This may be called more than once.
ane_status ane_probe_builder_finish(ane_probe_builder *builder, ane_route route,
                                    ane_device_source *out);
void ane_probe_builder_free(ane_probe_builder *builder);
