// Matmuls by the system's BLAS: Accelerate on a Mac, and OpenBLAS elsewhere. A build that defines
// ANE_WITHOUT_BLAS links neither, and leaves every matmul to our own kernels.
#pragma once

#include "ane_train/cpu/step.h"

// Accelerate divides a matmul among threads of its own. For OpenBLAS, our pool divides the rows.
#ifdef __APPLE__
enum { ANE_CPU_BLAS_DIVIDES_WORK = true };
#else
enum { ANE_CPU_BLAS_DIVIDES_WORK = false };
#endif

// Returns the multiply-adds from which BLAS takes a matmul if the user has not chosen, or 0.
double ane_cpu_blas_default(ane_isa isa);
// Whether BLAS should compute this MATMUL. It takes those whose matrices need at least `least`
// multiply-adds each and have no short side. If `least` is 0, it takes none.
bool ane_cpu_blas_takes(const ane_value *node, double least);
// Runs a step of kind ANE_CPU_KERNEL_BLAS.
ane_cpu_kernel ane_cpu_blas_kernel;
