// A pass: the graph that a backend runs. The mode is resolved, the backward pass is appended,
// repeated work is merged and what no result needs is gone.
#pragma once

#include "ane_train/graph/graph.h"

typedef enum {
    ANE_RESULT_VALUE,               // A forward value, read after the run.
    ANE_RESULT_VALUE_GRADIENT,      // An input's or an activation's gradient, times the seed.
    ANE_RESULT_PARAMETER_GRADIENT,  // Goes to the store or to the update. Not readable.
    ANE_RESULT_STATE,               // A running statistic's next value. The session stores it.
} ane_result_kind;

// A node may be several results, may be a leaf, and may have users.
typedef struct {
    ane_result_kind kind;
    ane_value *value;
    int parameter;     // Its number in the store, for the last two kinds.
    const char *name;  // Of the tensor, lent by the user's graph. "loss" for the loss.
} ane_result;

typedef struct {
    ane_graph *graph;  // Has no names of its own.
    ane_result *results;
    size_t result_count, result_capacity;
    int loss;       // The result that is the loss, or -1.
    bool backward;  // Then every trainable parameter has one gradient, be it a constant 0.
} ane_pass;

typedef struct {
    bool training, with_loss, backward;
    // These have an entry for each name of the graph, or are NULL.
    const bool *watched;
    const int *replaced_by;  // The feed that stands in for this activation, or -1.
} ane_pass_request;

ane_status ane_pass_build(const ane_graph *graph, const ane_pass_request *request, ane_pass **out);
// For making a pass by hand, such as a part of another.
ane_status ane_pass_create(int batch, ane_pass **out);
ane_status ane_pass_add_result(ane_pass *pass, ane_result result);
// Merges equal nodes and drops unused ones. Nodes are renumbered, and pointers to them die.
ane_status ane_pass_simplify(ane_pass *pass);
void ane_pass_free(ane_pass *pass);
