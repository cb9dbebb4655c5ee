// The kernels of the instruction set being built.
#pragma once

#include "ane_train/cpu/kernels/vector.h"
#include "ane_train/cpu/step.h"

#define KERNEL(name) ANE_ISA_NAME(ane_kernel_##name)

// sources.isa.c
ane_kernel KERNEL(input), KERNEL(parameter), KERNEL(constant), KERNEL(row_mask), KERNEL(seed),
    KERNEL(dropout_mask), KERNEL(deliver);
// elementwise.isa.c
ane_kernel KERNEL(binary), KERNEL(unary), KERNEL(unary_grad), KERNEL(binary_cross_entropy),
    KERNEL(copy), KERNEL(gather), KERNEL(splice), KERNEL(sum_to), KERNEL(lookup),
    KERNEL(lookup_grad);
// rows.isa.c
ane_kernel KERNEL(softmax), KERNEL(softmax_grad), KERNEL(normalize), KERNEL(normalize_grad),
    KERNEL(cross_entropy), KERNEL(cross_entropy_grad);
// batch_norm.isa.c
ane_kernel KERNEL(batch_stats), KERNEL(batch_norm), KERNEL(batch_norm_grad);
// gemm.isa.c
ane_kernel KERNEL(matmul);
// images.isa.c
ane_kernel KERNEL(conv), KERNEL(conv_grad_input), KERNEL(conv_grad_weight), KERNEL(pool),
    KERNEL(pool_grad);

typedef struct {
    const float *data;
    size_t row_stride, column_stride;
} ane_matrix;

void KERNEL(gemm)(size_t m, size_t n, size_t k, ane_matrix a, ane_matrix b, float *c,
                  size_t c_stride, bool add, float *scratch);
