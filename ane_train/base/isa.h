// Choosing among builds of one kernel file at run time.
//
// A file named *.isa.c is compiled once for each instruction set of the target, with ANE_ISA set
// to its name and one of ANE_BUILD_PORTABLE, _AVX2, _AVX512 and _NEON defined. It defines a table
// of functions as `const T ANE_ISA_NAME(table)`. Its header says ANE_ISA_DECLARE(T, table), and
// callers use ANE_ISA_PICK(table, ane_isa_best()).
#pragma once

#include <stdbool.h>

typedef enum { ANE_ISA_PORTABLE, ANE_ISA_AVX2, ANE_ISA_AVX512, ANE_ISA_NEON, ANE_ISAS } ane_isa;

bool ane_isa_supported(ane_isa isa);
// Gives the instruction set that $ANE_TRAIN_KERNELS names if this CPU runs it, and otherwise the
// widest that it runs.
ane_isa ane_isa_best(void);
const char *ane_isa_name(ane_isa isa);

#define ANE_ISA_JOIN_(name, isa) name##_##isa
#define ANE_ISA_JOIN(name, isa) ANE_ISA_JOIN_(name, isa)
#define ANE_ISA_NAME(name) ANE_ISA_JOIN(name, ANE_ISA)

#define ANE_ISA_DECLARE(type, name) \
    extern const type name##_portable, name##_avx2, name##_avx512, name##_neon

#if defined(__x86_64__)
#define ANE_ISA_PICK(name, isa)               \
    ((isa) == ANE_ISA_AVX512 ? &name##_avx512 \
     : (isa) == ANE_ISA_AVX2 ? &name##_avx2   \
                             : &name##_portable)
#elif defined(__aarch64__)
#define ANE_ISA_PICK(name, isa) ((isa) == ANE_ISA_NEON ? &name##_neon : &name##_portable)
#else
#define ANE_ISA_PICK(name, isa) ((void)(isa), &name##_portable)
#endif
