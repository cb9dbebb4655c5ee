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

// Whether BLAS should compute this MATMUL. It takes those whose matrices need at least `least`
// multiply-adds each and have no short side. If `least` is 0, it takes none.
bool ane_blas_takes(const ane_value *node, double least);
// Runs a step of kind ANE_KERNEL_BLAS. Call it between ane_blas_enter() and ane_blas_leave().
ane_kernel ane_blas_kernel;
// OpenBLAS is set to one thread while any session is between these two calls, so that its threads
// do not compete with ours. When the last session leaves, the host program's setting is restored.
void ane_blas_enter(void);
void ane_blas_leave(void);
