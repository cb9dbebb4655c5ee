// A block of a product's left operand, made ready for the dense or the sparse loop.
#pragma once

#include "ane_train/cpu/kernels/kernels.h"

#define ane_terms_prepare KERNEL(terms_prepare)

typedef struct {
    // Set once for each matrix.
    ane_cpu_operand from;
    float *packed;
    uint8_t *turned;   // For transposed bytes.
    size_t width;      // Of the product's panels.
    bool seeks_zeros;  // Until a block has hardly any.

    // Row i is at places[i] from `floats` or, in a sparse block that was fed so, from `bytes`.
    bool sparse;
    const float *floats;
    const uint8_t *bytes;
    size_t places[ANE_ROW_BLOCK];
    size_t step;  // From one term to the next.
    ane_nonzeros nonzeros[ANE_ROW_BLOCK];
} ane_terms;

// For at most ANE_ROW_BLOCK rows of ANE_DEPTH terms.
void ane_terms_prepare(ane_terms *terms, ane_block block);
