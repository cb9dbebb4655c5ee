#include "ane_train/base/isa.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

bool ane_isa_supported(ane_isa isa) {
#if defined(__x86_64__)
    // Every CPU with these also has F16C, BMI and POPCNT.
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi2");
    if (isa == ANE_ISA_AVX2) return avx2;
#ifdef ANE_EMULATED_AVX512
    if (isa == ANE_ISA_AVX512) return avx2;
#endif
    if (isa == ANE_ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (isa == ANE_ISA_NEON) return true;
#endif
    return isa == ANE_ISA_PORTABLE;
}

const char *ane_isa_name(ane_isa isa) {
    static const char *const names[ANE_ISAS] = {"portable", "avx2", "avx512", "neon"};
    return names[isa];
}

static ane_isa choose(void) {
    const char *wanted = getenv("ANE_TRAIN_KERNELS");
    ane_isa best = ANE_ISA_PORTABLE;
    for (ane_isa isa = ANE_ISA_PORTABLE; isa < ANE_ISAS; isa++) {
        if (!ane_isa_supported(isa)) continue;
        best = isa;
        if (wanted && strcmp(wanted, ane_isa_name(isa)) == 0) break;
    }
    return best;
}

ane_isa ane_isa_best(void) {
    static _Atomic ane_isa chosen = ANE_ISAS;
    ane_isa isa = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (isa == ANE_ISAS) atomic_store_explicit(&chosen, isa = choose(), memory_order_relaxed);
    return isa;
}
