// Builds activations, softmax and norms from the MIL ops that every chip is reported to run.
// `axis` is the axis of the padded tensor that an op runs over, and g is the result's gradient.
#pragma once

#include "ane_train/compiler/mil_builder.h"

// Says what values a node holds, so that the self-check can draw test inputs like them.
typedef enum {
    ANE_VALUES_ANY,
    ANE_VALUES_NON_NEGATIVE,
    ANE_VALUES_ZERO_TO_ONE,
    ANE_VALUES_PROBABILITIES,  // Each row sums to 1.
} ane_compiler_values;

// How the device computes a unary function. Without `forward`, the function runs on the host.
typedef struct {
    ane_compiler_padded (*forward)(ane_compiler_mil_builder *mil, ane_compiler_padded x);
    // Computes the derivative from x or from the result, as ane_unary_grad_reads_result() says.
    ane_compiler_padded (*slope)(ane_compiler_mil_builder *mil, ane_compiler_padded saved);
    bool exact;  // The device needs no lookup table for it, so it adds no error.
    ane_compiler_values values;
} ane_compiler_activation;

const ane_compiler_activation *ane_compiler_activation_of(ane_unary function);

// Computes (x + epsilon)^-0.5.
ane_compiler_padded ane_compiler_mil_rsqrt(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           float epsilon);
// Sums over `axis`, and leaves the padding out.
ane_compiler_padded ane_compiler_mil_masked_sum(ane_compiler_mil_builder *mil,
                                                ane_compiler_padded x, int axis);
// The formulas of these four are in graph/graph.h.
ane_compiler_padded ane_compiler_mil_softmax(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             bool causal);
ane_compiler_padded ane_compiler_mil_softmax_gradient(ane_compiler_mil_builder *mil,
                                                      ane_compiler_padded y, ane_compiler_padded g,
                                                      int axis);
ane_compiler_padded ane_compiler_mil_normalize(ane_compiler_mil_builder *mil,
                                               const ane_attributes *how, ane_compiler_padded x,
                                               int axis);
ane_compiler_padded ane_compiler_mil_normalize_gradient(ane_compiler_mil_builder *mil,
                                                        const ane_attributes *how,
                                                        ane_compiler_padded x,
                                                        ane_compiler_padded g, int axis);
