// Stands in for the compiler's header, so that the AVX-512 kernels can be tested with AVX2 alone.
// SIMDe has most of what they use, and the rest is here.
#pragma once
#pragma GCC system_header

#include_next <immintrin.h>

#ifndef EMULATING_AVX512  // SIMDe includes this header too.
#define EMULATING_AVX512
#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512DQ_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define EACH_LANE(type, value)                           \
    ({                                                   \
        type lanes = {0};                                \
        for (int i = 0; i < 16; i++) lanes[i] = (value); \
        lanes;                                           \
    })

// Lanes that are masked off must not be read, and SIMDe's loads read them.
static inline __m512 emulated_maskz_loadu_ps(unsigned mask, const float *from) {
    return EACH_LANE(__m512, mask >> i & 1 ? from[i] : 0);
}

static inline __m128i emulated_maskz_loadu_epi8(unsigned mask, const unsigned char *from) {
    return (__m128i)EACH_LANE(__v16qu, mask >> i & 1 ? from[i] : 0);
}

static inline __m512i emulated_maskz_loadu_64_bytes(unsigned long long mask, const void *from) {
    __v64qu bytes = {0};
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1) bytes[i] = ((const unsigned char *)from)[i];
    return (__m512i)bytes;
}

static inline unsigned long long emulated_test_epi8_mask(__m512i a, __m512i b) {
    unsigned long long mask = 0;
    for (int i = 0; i < 64; i++) mask |= (unsigned long long)(((__v64qu)(a & b))[i] != 0) << i;
    return mask;
}

static inline void emulated_mask_storeu_ps(float *to, unsigned mask, __m512 value) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) to[i] = value[i];
}

static inline __m512i emulated_cvtepu8_epi32(__m128i bytes) {
    return (__m512i)EACH_LANE(__v16si, ((__v16qu)bytes)[i]);
}

static inline __m256i emulated_maskz_cvtps_ph(unsigned mask, __m512 value) {
    return (__m256i)EACH_LANE(__v16hu, mask >> i & 1 ? _cvtss_sh(value[i], 0) : 0);
}

static inline __m512 emulated_mask3_fmadd_ps(__m512 a, __m512 b, __m512 sum, unsigned mask) {
    return EACH_LANE(__m512, mask >> i & 1 ? __builtin_fmaf(a[i], b[i], sum[i]) : sum[i]);
}

static inline __m512 emulated_rsqrt14_ps(__m512 value) {
    return EACH_LANE(__m512, (1 + 0x1p-15f) / __builtin_sqrtf(value[i]));
}

static inline float emulated_reduce_add_ps(__m512 value) {
    for (int half = 8; half; half /= 2)
        for (int i = 0; i < half; i++) value[i] += value[i + half];
    return value[0];
}

#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_maskz_cvtps_ph
#undef _mm512_test_epi8_mask
#define _mm512_test_epi8_mask emulated_test_epi8_mask
#define _mm512_maskz_loadu_epi8 emulated_maskz_loadu_64_bytes
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#define _mm_maskz_loadu_epi8 emulated_maskz_loadu_epi8
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_maskz_cvtps_ph(mask, value, rounding) emulated_maskz_cvtps_ph(mask, value)
#define _mm512_mask3_fmadd_ps emulated_mask3_fmadd_ps
#define _mm512_rsqrt14_ps emulated_rsqrt14_ps
#define _mm512_reduce_add_ps emulated_reduce_add_ps
#endif
