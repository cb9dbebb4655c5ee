// A pass is the graph that a backend runs. It is a copy of the user's graph in which training or
// evaluation has been chosen, the backward pass is appended if asked for, equal nodes are merged,
// and nodes that no result needs are dropped.
#pragma once

#include "ane_train/graph/graph.h"

typedef enum {
    ANE_RESULT_VALUE,               // A forward value, read after the run.
    ANE_RESULT_VALUE_GRADIENT,      // An input's or activation's gradient, times the loss scale.
    ANE_RESULT_PARAMETER_GRADIENT,  // It goes to the store or the update, and cannot be read.
    ANE_RESULT_STATE,               // A running statistic's next value. The session stores it.
} ane_result_kind;

// One result of a pass. Its node may serve several results, may be a source, and may be an operand
// of other nodes.
typedef struct {
    ane_result_kind kind;
    ane_value *value;
    int parameter;     // The number in the store, for a parameter's gradient or a state.
    const char *name;  // The tensor's name, which the user's graph owns, or "loss" for the loss.
} ane_result;

typedef struct {
    ane_graph *graph;  // This graph has no names of its own.
    ane_result *results;
    size_t result_count, result_capacity;
    int loss;  // The number of the result that is the loss, or -1.
    // If set, each parameter that was asked for has one gradient, which may be a constant 0.
    bool backward;
} ane_pass;

typedef struct {
    bool training, with_loss, backward;
    // These have an entry for each name of the graph, or are NULL.
    const bool *watched;
    const int *replaced_by;  // The feed that stands in for this activation, or -1.
    const ane_value *loss;   // This node of the graph replaces its loss, unless it is NULL.
    // This says for each parameter of the store whether to give its gradient if it is trainable.
    // NULL means all of them.
    const bool *selected;
} ane_pass_request;

ane_status ane_pass_build(const ane_graph *graph, const ane_pass_request *request, ane_pass **out);
// These two build a pass by hand, such as one for a partition of another pass.
ane_status ane_pass_create(int batch, ane_pass **out);
ane_status ane_pass_add_result(ane_pass *pass, ane_result result);
// Merges equal nodes and drops unused ones. The graph is rebuilt, so earlier pointers to its nodes
// become invalid.
ane_status ane_pass_simplify(ane_pass *pass);
void ane_pass_free(ane_pass *pass);
