#include "ane_train/base/fp16_kernels.h"

// Each instruction set converts LANES values at once, and the scalar code does the rest.
#if defined(ANE_BUILD_AVX512)
#include <immintrin.h>
#define LANES 16
#define LOAD_FLOATS(p) _mm512_loadu_ps(p)
#define STORE_FLOATS(p, v) _mm512_storeu_ps(p, v)
#define LOAD_HALVES(p) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(p)))
#define STORE_HALVES(p, v) _mm256_storeu_si256((void *)(p), _mm512_maskz_cvtps_ph(0xFFFF, v, 0))
#define LOAD_BYTES(p) _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)(p))))
#elif defined(ANE_BUILD_AVX2)
#include <immintrin.h>
#define LANES 8
#define LOAD_FLOATS(p) _mm256_loadu_ps(p)
#define STORE_FLOATS(p, v) _mm256_storeu_ps(p, v)
#define LOAD_HALVES(p) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(p)))
#define STORE_HALVES(p, v) _mm_storeu_si128((void *)(p), _mm256_cvtps_ph(v, 0))
#define LOAD_BYTES(p) _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(p))))
#elif defined(ANE_BUILD_NEON)
#include <arm_neon.h>
#define LANES 4
#define LOAD_FLOATS(p) vld1q_f32(p)
#define STORE_FLOATS(p, v) vst1q_f32(p, v)
#define LOAD_HALVES(p) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)))
#define STORE_HALVES(p, v) vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(v)))
#define LOAD_BYTES(p) vcvtq_f32_u32((uint32x4_t){(p)[0], (p)[1], (p)[2], (p)[3]})
#endif

static void halves_to_floats(const ane_half *from, float *to, size_t count, float factor) {
    size_t i = 0;
#ifdef LANES
    for (; i + LANES <= count; i += LANES) STORE_FLOATS(to + i, LOAD_HALVES(from + i) * factor);
#endif
    for (; i < count; i++) to[i] = ane_half_to_float(from[i]) * factor;
}

static void floats_to_halves(const float *from, ane_half *to, size_t count, float factor) {
    size_t i = 0;
#ifdef LANES
    for (; i + LANES <= count; i += LANES) STORE_HALVES(to + i, LOAD_FLOATS(from + i) * factor);
#endif
    for (; i < count; i++) to[i] = ane_float_to_half(from[i] * factor);
}

static void bytes_to_halves(const uint8_t *from, ane_half *to, size_t count, float factor) {
    size_t i = 0;
#ifdef LANES
    for (; i + LANES <= count; i += LANES) STORE_HALVES(to + i, LOAD_BYTES(from + i) * factor);
#endif
    for (; i < count; i++) to[i] = ane_float_to_half((float)from[i] * factor);
}

static ane_half largest_bits(const ane_half *values, size_t count) {
    int16_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int16_t magnitude = (int16_t)(values[i] & 0x7FFF);
        if (magnitude > largest) largest = magnitude;
    }
    return (ane_half)largest;
}

const ane_fp16_kernels ANE_ISA_NAME(ane_fp16) = {halves_to_floats, floats_to_halves,
                                                 bytes_to_halves, largest_bits};
