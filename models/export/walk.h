// The part of exporting that every file format shares. It lists the steps that lead from a graph's
// input to one of its outputs in evaluation mode, and refuses a graph that fits one batch size
// only. A format then writes each step through its own table of ops.
#pragma once

#include "ane_train/graph/pass.h"
#include "ane_train/graph/store.h"

// A step is one node, or a matmul or a convolution together with the bias that is added to it.
typedef struct {
    const ane_value *node;
    const ane_value *bias;  // This is a parameter of shape [channels], or NULL.
    int result;             // Later steps name this step's result by this node id.
} ane_export_step;

typedef struct {
    const char *format;  // Messages name the format, such as "ONNX".
    const char *input;   // This is the name of the only input that the steps read.
    const ane_store *store;
    ane_pass *pass;          // The pass owns the nodes.
    ane_export_step *steps;  // Operands come before their users, and the last step is the output.
    size_t step_count;
} ane_export_walk;

// The caller sets `format`, `input` and `store`, and frees the walk whatever the status.
ane_status ane_export_list_steps(ane_export_walk *walk, const ane_graph *graph, const char *output);
void ane_export_walk_free(ane_export_walk *walk);

// Refuses a node that the format cannot write, by the name of its op or its unary function.
ane_status ane_export_refuse(const ane_export_walk *walk, const ane_value *node);
// Gives the name and the row-major values of a PARAMETER node, and fails if any is not finite. The
// caller frees *values whatever the status.
ane_status ane_export_read_parameter(const ane_export_walk *walk, const ane_value *node,
                                     const char **name, float **values);
// Gives the node's shape, with ANE_BATCH on its batch axis.
ane_shape ane_export_shape(const ane_value *node);
