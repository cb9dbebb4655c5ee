// The system's BLAS: Accelerate on a Mac, else OpenBLAS. It is opened when first wanted.
#pragma once

#include "ane_train/cpu/step.h"

// Whether BLAS takes this MATMUL, given the least multiply-adds that it should (0 for none).
bool ane_blas_takes(const ane_value *node, double least);
// Whether it divides a product among threads of its own.
bool ane_blas_has_threads(void);
// Runs a step of kind ANE_KERNEL_BLAS, between the two calls below.
ane_kernel ane_blas_kernel;
// OpenBLAS is held to one thread from the first of these until the last of those, so that its pool
// does not fight ours. Then it has the host program's setting again.
void ane_blas_enter(void);
void ane_blas_leave(void);
