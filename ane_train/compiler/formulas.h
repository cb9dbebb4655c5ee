// Builds activations, softmax and norms from MIL ops.
// `axis` is the axis of the padded tensor that an op runs over, and g is the result's gradient.
#pragma once

#include "ane_train/compiler/mil_builder.h"

// Says what values a node holds, so that the self-check can draw test inputs like them.
typedef enum {
    ANE_VALUES_ANY,
    ANE_VALUES_NON_NEGATIVE,
    ANE_VALUES_POSITIVE,  // They must be well above 0, as a divisor or the operand of log must.
    ANE_VALUES_ZERO_TO_ONE,
    ANE_VALUES_PROBABILITIES,  // Each row sums to 1.
} ane_compiler_values;

// About the most that a working device gets wrong in one op: it may give
// x (1 ± relative) ± absolute + offset for x. The offset stands for a lookup table's error, which
// is alike in neighbouring values, so that sums do not average it away.
typedef struct {
    float relative, absolute, offset;
} ane_compiler_fp16_error;

// How the device computes a unary function. Without `forward` the function runs on the host, and
// without `slope` its gradient does, unless decompose.c rewrites that.
typedef struct {
    ane_compiler_padded (*forward)(ane_compiler_mil_builder *mil, ane_compiler_padded x);
    // Computes the derivative from x or from the result, as ane_unary_grad_reads_result() says.
    ane_compiler_padded (*slope)(ane_compiler_mil_builder *mil, ane_compiler_padded saved);
    ane_compiler_fp16_error error;  // This is all zeros if the function is exact.
    ane_compiler_values values;
    const char *host_reason;  // A function without `forward` says why.
    bool basic;               // It needs only the ops that the rung basic-ops keeps.
    bool needs_positive;      // The function or its gradient is not finite at 0.
} ane_compiler_activation;

const ane_compiler_activation *ane_compiler_activation_of(ane_unary function);

// Computes (x + epsilon)^-0.5.
ane_compiler_padded ane_compiler_mil_rsqrt(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           float epsilon);
// Returns x with ones in its padding, so that dividing by it gives no infinity there.
ane_compiler_padded ane_compiler_mil_pad_with_ones(ane_compiler_mil_builder *mil,
                                                   ane_compiler_padded x);
// Returns x with its padding along `axis` so low that a maximum or a softmax leaves it out.
ane_compiler_padded ane_compiler_mil_exclude_padding(ane_compiler_mil_builder *mil,
                                                     ane_compiler_padded x, int axis);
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
