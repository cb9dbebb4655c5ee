// Every op and unary function, written out with plain loops in double precision from the formulas
// in graph.h. They share no code with a backend.
#pragma once

#include "ane_train/graph/executor.h"

// One node of a pass, with all that its value depends on.
typedef struct {
    const ane_value *node;
    const float *operands[ANE_MAX_OPERANDS];  // Row-major.
    const ane_executor_run *run;
    const ane_store *store;
} op_call;

// Fills `out`, which is row-major and starts as zeros.
typedef void op_reference(const op_call *call, double *out);

typedef struct {
    double (*value)(double x);
    double (*derivative)(double x);
    // Gives an x with value(x) = y. Needed only if the gradient op is given y in place of x.
    double (*inverse)(double y);
    bool needs_positive_input;
} unary_reference;

// An op or a function that has no reference has a row of zeros.
extern op_reference *const OP_REFERENCES[ANE_OPS];
extern const unary_reference UNARY_REFERENCES[ANE_UNARIES];
