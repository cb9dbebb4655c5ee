// Comparing sets of tensors one tensor at a time, so that a large one cannot hide a small one.
#pragma once

#include "tests/support/support.h"

typedef struct {
    char *name;
    float *values;
    size_t count;
} named_tensor;

// A list starts as {0}, and owns its names and values.
typedef struct {
    named_tensor *tensors;
    size_t count, capacity;
} tensor_list;

// Appends a tensor of zeros, and returns its values.
float *tensor_list_add(tensor_list *list, const char *name, size_t count);
// The test fails if the list has no tensor of this name.
const named_tensor *tensor_list_find(const tensor_list *list, const char *name);
// Subtracts from each tensor of `list` the tensor of the same name in `other`.
void tensor_list_subtract(tensor_list *list, const tensor_list *other);
void tensor_list_free(tensor_list *list);

// All parameters, running statistics included.
tensor_list read_parameters(ane_session *session);
// The gradients of the trainable parameters.
tensor_list read_gradients(ane_session *session);

typedef struct {
    const char *name;  // Owned by `expected`.
    double error;
} tensor_error;

// Finds the tensor with the largest error, |actual - expected| / max(|expected|, floor), where
// |x| is the Euclidean norm. The floor is a small share of the largest expected norm. Both lists
// must have the same names.
tensor_error worst_tensor_error(const tensor_list *actual, const tensor_list *expected);
// Fails if that error is over `tolerance`, with a message that starts with `what`.
void assert_tensors_close(const tensor_list *actual, const tensor_list *expected, double tolerance,
                          const char *what);
// |actual - expected| / |expected| over all the tensors together. Rounding errors average out in
// this, so it can be held to a tighter tolerance, but it does not notice a small tensor.
double overall_error(const tensor_list *actual, const tensor_list *expected);
