// Vectors for the simulator's *.isa.c files. A comparison gives -1 in each lane where it holds.
#pragma once

#include <string.h>

#include "ane_train/devices/sim/kernels.h"

#if defined(ANE_BUILD_AVX512) || defined(ANE_BUILD_AVX2)
#include <immintrin.h>
#elif defined(ANE_BUILD_NEON)
#include <arm_neon.h>
#endif

#if defined(ANE_BUILD_AVX512)
enum { LANES = 16 };
#elif defined(ANE_BUILD_AVX2)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

#define INLINE static inline __attribute__((always_inline))

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t uints __attribute__((vector_size(4 * LANES)));

INLINE floats splat(float value) {
    return value - (floats){0};
}

INLINE floats load(const float *from) {
    floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(float *to, floats value) {
    memcpy(to, &value, sizeof value);
}

INLINE floats magnitude(floats value) {
    return (floats)((ints)value & INT32_MAX);
}

INLINE floats with_sign(floats size, floats sign) {
    return (floats)((ints)size | ((ints)sign & INT32_MIN));
}

INLINE floats keep(ints condition, floats value) {
    return (floats)(condition & (ints)value);
}

INLINE ints choose(ints condition, ints yes, ints no) {
    return (condition & yes) | (~condition & no);
}

INLINE floats load_halves(const ane_half *from) {
#if defined(ANE_BUILD_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
#elif defined(ANE_BUILD_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
#elif defined(ANE_BUILD_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    floats value;
    for (int i = 0; i < LANES; i++) value[i] = ane_half_to_float(from[i]);
    return value;
#endif
}

INLINE void store_halves(ane_half *to, floats value) {
#if defined(ANE_BUILD_AVX512)
    _mm256_storeu_si256((void *)to, _mm512_maskz_cvtps_ph(0xFFFF, value, 0));
#elif defined(ANE_BUILD_AVX2)
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(value, 0));
#elif defined(ANE_BUILD_NEON)
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
#else
    for (int i = 0; i < LANES; i++) to[i] = ane_float_to_half(value[i]);
#endif
}

// Bit n is set if the condition holds in lane n.
INLINE uint64_t lane_bits(ints condition) {
#if defined(ANE_BUILD_AVX512)
    return _mm512_movepi32_mask((__m512i)condition);
#elif defined(ANE_BUILD_AVX2)
    return (uint64_t)_mm256_movemask_ps((__m256)condition);
#else
    ints bits = condition & (ints){1, 2, 4, 8};
    return (uint64_t)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

// multiply_add() computes a b + sum. Where FUSES is true, it rounds only once.
#if defined(ANE_BUILD_PORTABLE)
enum { FUSES = false };
#else
enum { FUSES = true };
#endif

INLINE floats multiply_add(floats a, floats b, floats sum) {
#if defined(ANE_BUILD_AVX512)
    return _mm512_fmadd_ps(a, b, sum);
#elif defined(ANE_BUILD_AVX2)
    return _mm256_fmadd_ps(a, b, sum);
#elif defined(ANE_BUILD_NEON)
    return vfmaq_f32(sum, a, b);
#else
    return a * b + sum;
#endif
}

// Computes a b + sum in the lanes where |b| >= least, and keeps `sum` in the others.
INLINE floats multiply_add_above(floats a, floats b, floats least, floats sum) {
#if defined(ANE_BUILD_AVX512)
    return _mm512_mask3_fmadd_ps(a, b, sum, _mm512_cmp_ps_mask(magnitude(b), least, _CMP_GE_OQ));
#else
    return multiply_add(a, keep(magnitude(b) >= least, b), sum);
#endif
}
