// The part of exporting that every file format shares. It builds one graph that goes from the
// file's inputs, through the network in evaluation mode, to what ane_model_predict() gives, and
// lists that graph's steps. A format then writes each step through its own table of ops.
#pragma once

#include "models/model.h"

typedef enum {
    ANE_EXPORT_PREPARED,  // The input is a sample as the data's reader gives it.
    // The input is a sample before scaling: a table's own numbers, or pixels from 0 to 255.
    ANE_EXPORT_RAW,
    // This is the same, but a table has an input of shape [batch, 1] for each column. A word is
    // given as its position among the column's categories, and a date as the days since 1970.
    ANE_EXPORT_COLUMNS,
} ane_export_inputs;

// A step is one node, or a matmul or a convolution together with the bias that is added to it.
typedef struct {
    const ane_value *node;
    const ane_value *bias;  // This is a parameter of shape [channels], or NULL.
    int result;             // Later steps name this step's result by this node id.
} ane_export_step;

typedef struct {
    const char *format;  // Messages name the format, such as "ONNX".
    const ane_model *model;
    // Whatever does not depend on the inputs has been computed, and no softmax is causal. An INPUT
    // node's `index` is its position among the inputs.
    ane_graph *graph;
    const ane_value *sample, *output;  // The network reads the first, and gives the second.
    const ane_value *prediction;
    ane_export_step *steps;  // Operands come before their users.
    size_t step_count;
} ane_export_walk;

// The caller sets `format` and `model`, and frees the walk whatever the status.
ane_status ane_export_list_steps(ane_export_walk *walk, ane_export_inputs inputs);
void ane_export_walk_free(ane_export_walk *walk);

// Refuses a node that the format cannot write, by the name of its op or its unary function.
ane_status ane_export_refuse(const ane_export_walk *walk, const ane_value *node);
// Gives the row-major values of a parameter or a constant, and fails if any is not finite. *name is
// NULL for a constant. The caller frees *values whatever the status.
ane_status ane_export_read_constant(const ane_export_walk *walk, const ane_value *node,
                                    const char **name, float **values);
// Gives the node's shape, with ANE_BATCH on its batch axis.
ane_shape ane_export_shape(const ane_value *node);
// For a SUM_TO node, lists the axes of its operand that are summed, and returns their number.
int ane_export_summed_axes(const ane_value *node, int axes[ANE_MAX_RANK]);
// For a CONV_GRAD_INPUT node, which is a transposed convolution, gives the length of axis 2 or 3
// before any padding is cut off or added: (length of x - 1) stride + kernel.
int ane_export_transposed_length(const ane_value *node, int axis);
