// The kernels of the instruction set being built, by kind.
#include "ane_train/cpu/blas.h"
#include "ane_train/cpu/kernels/kernels.h"

#define ENTRY(upper, lower) [ANE_KERNEL_##upper] = KERNEL(lower),

const ane_kernel_table ANE_ISA_NAME(ane_kernels) = {
    {[ANE_KERNEL_BLAS] = ane_blas_kernel, ANE_KERNEL_LIST(ENTRY)}};
