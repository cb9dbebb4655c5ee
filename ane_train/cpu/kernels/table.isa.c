// The kernels of the instruction set being built, by kind.
#include "ane_train/cpu/blas.h"
#include "ane_train/cpu/kernels/kernels.h"

#define ENTRY(upper, lower) [ANE_CPU_KERNEL_##upper] = KERNEL(lower),

const ane_cpu_kernel_table ANE_ISA_NAME(ane_cpu_kernels) = {
    {[ANE_CPU_KERNEL_BLAS] = ane_cpu_blas_kernel, ANE_CPU_KERNEL_LIST(ENTRY)}};
