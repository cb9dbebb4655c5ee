// Checking a table of graphs against the outputs and gradients that PyTorch computed.
#pragma once

#include "tests/reference/reference_file.h"

// A row sets one of the last four fields. The operands are the tensors that the Python case calls
// "a", "b" and "c".
typedef struct {
    const char *name;
    int programs;  // The most for a backward pass on the simulator, with weights as inputs.
    ane_value *(*unary)(ane_graph *graph, ane_value *a);
    ane_value *(*binary)(ane_graph *graph, ane_value *a, ane_value *b);
    ane_value *(*ternary)(ane_graph *graph, ane_value *a, ane_value *b, ane_value *c);
    const char *spec;  // Layers that are applied to "a".
} reference_case;

// Runs each case with a full batch and with a short one: on the CPU, and on the simulator in both
// weight modes.
void check_reference_cases(const char *subject, const reference_case *cases, size_t count);
