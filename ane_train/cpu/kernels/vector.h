// The widest vector type of the instruction set being built, and the operations on it that C's
// operators do not give.
#pragma once

#include <string.h>

#include "ane_train/base/memory.h"

#if defined(ANE_BUILD_AVX512)
#include <immintrin.h>
#define LANES 16
#elif defined(ANE_BUILD_AVX2)
#include <immintrin.h>
#define LANES 8
#elif defined(ANE_BUILD_NEON)
#include <arm_neon.h>
#define LANES 4
#else
#define LANES 4
#endif

#define INLINE static inline __attribute__((always_inline))
// This unrolls a loop whose count becomes a constant once its function is inlined. Given a number,
// Clang would unroll too early, and leave a tile of sums in memory.
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define UNROLL_TWICE _Pragma("GCC unroll 2")

// Makes the compiler hold the address in a register. Otherwise it may use indexed addressing, for
// which x86 splits an instruction in two.
#define KEEP_IN_REGISTER(pointer) __asm__("" : "+r"(pointer))

typedef float vec __attribute__((vector_size(LANES * 4)));
typedef int32_t ivec __attribute__((vector_size(LANES * 4)));  // Comparisons give -1 or 0.
typedef uint32_t uvec __attribute__((vector_size(LANES * 4)));
typedef float unaligned_vec __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

INLINE vec splat(float value) {
    return value - (vec){0};
}

INLINE vec load(const float *from) {
    return *(const unaligned_vec *)from;
}

INLINE void store(float *to, vec value) {
    *(unaligned_vec *)to = value;
}

INLINE ivec lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec result;
    memcpy(&result, numbers, sizeof result);
    return result;
}

INLINE ivec first_lanes(size_t count) {
    return lane_numbers() < (int32_t)ANE_MIN(count, LANES);
}

// load_some() and store_some() touch `count` floats, or one vector if that is fewer. The other
// lanes load as zero.
INLINE vec load_some(const float *from, size_t count) {
    if (count >= LANES) return load(from);
#if defined(ANE_BUILD_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
#elif defined(ANE_BUILD_AVX2)
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
#else
    return (vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

INLINE void store_some(float *to, vec value, size_t count) {
    if (count >= LANES) {
        store(to, value);
        return;
    }
#if defined(ANE_BUILD_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), value);
#elif defined(ANE_BUILD_AVX2)
    // A masked store is slow on AMD's cores.
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
    }
    if (count & 2) {
        memcpy(to + (count & 4), &rest, 2 * sizeof *to);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1) to[count - 1] = rest[0];
#else
    if (count > 0) to[0] = value[0];
    if (count > 1) to[1] = value[1];
    if (count > 2) to[2] = value[2];
#endif
}

INLINE vec choose(ivec condition, vec yes, vec no) {
    return (vec)((condition & (ivec)yes) | (~condition & (ivec)no));
}

INLINE vec keep(ivec condition, vec value) {
    return (vec)(condition & (ivec)value);
}

// larger() and smaller() return b if it is a NaN, so that a diverged run is noticed.
INLINE vec larger(vec a, vec b) {
#if defined(ANE_BUILD_AVX512)
    return _mm512_max_ps(a, b);
#elif defined(ANE_BUILD_AVX2)
    return _mm256_max_ps(a, b);
#elif defined(ANE_BUILD_NEON)
    return vmaxq_f32(a, b);
#else
    return choose(a > b, a, b);
#endif
}

INLINE vec smaller(vec a, vec b) {
#if defined(ANE_BUILD_AVX512)
    return _mm512_min_ps(a, b);
#elif defined(ANE_BUILD_AVX2)
    return _mm256_min_ps(a, b);
#elif defined(ANE_BUILD_NEON)
    return vminq_f32(a, b);
#else
    return choose(a < b, a, b);
#endif
}

INLINE ivec is_nan(vec value) {
    return value != value;  // NOLINT(misc-redundant-expression)
}

INLINE vec magnitude(vec value) {
    return (vec)((ivec)value & INT32_MAX);
}

INLINE float lane_sum(vec value) {
#if defined(ANE_BUILD_AVX512)
    return _mm512_reduce_add_ps(value);
#elif defined(ANE_BUILD_AVX2)
    __m128 half = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
#else
    return (value[0] + value[2]) + (value[1] + value[3]);
#endif
}

INLINE float lane_largest(vec value) {
#if defined(ANE_BUILD_AVX512)
    return _mm512_reduce_max_ps(value);
#else
    float largest = value[0];
    for (int i = 1; i < LANES; i++) largest = ANE_MAX(largest, value[i]);
    return largest;
#endif
}

INLINE void copy_floats(float *to, const float *from, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) store(to + i, load(from + i));
    if (i < count) store_some(to + i, load_some(from + i, count - i), count - i);
}

INLINE void fill_floats(float *to, float value, size_t count) {
    for (size_t i = 0; i < count; i += LANES) store_some(to + i, splat(value), count - i);
}

// Loads `count` bytes as floats. The other lanes are zero.
INLINE vec load_bytes(const uint8_t *from, size_t count) {
#if defined(ANE_BUILD_AVX512)
    __m128i bytes = count >= LANES ? _mm_loadu_si128((const void *)from)
                                   : _mm_maskz_loadu_epi8((__mmask16)((1u << count) - 1), from);
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes));
#else
    uint64_t bytes = 0;
    if (count >= LANES)
        memcpy(&bytes, from, LANES);
    else
        for (size_t i = 0; i < count; i++) ((uint8_t *)&bytes)[i] = from[i];
#if defined(ANE_BUILD_AVX2)
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes)));
#elif defined(ANE_BUILD_NEON)
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes)))));
#else
    const uint8_t *each = (const uint8_t *)&bytes;
    return __builtin_convertvector((ivec){each[0], each[1], each[2], each[3]}, vec);
#endif
#endif
}

// Bit i is set unless lane i is zero.
INLINE uint32_t nonzero_bits(vec value) {
#if defined(ANE_BUILD_AVX512)
    __mmask16 bits = _mm512_cmp_ps_mask(value, splat(0), _CMP_NEQ_UQ);
#ifdef __AVX512F__
    // GCC 12 would merge the widening into the comparison, spill 16 bits and read back more.
    __asm__("" : "+k"(bits));
#endif
    return bits;
#elif defined(ANE_BUILD_AVX2)
    return (uint32_t)_mm256_movemask_ps((vec)(value != 0));
#else
    uvec bits = (uvec)(value != 0) & (uvec){1, 2, 4, 8};
#if defined(ANE_BUILD_NEON)
    return vaddvq_u32(bits);
#else
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
#endif
}

// Returns a bit for each of 32 floats, which is set unless the float is zero. Moving bits out of a
// vector register is slow, so the comparisons are joined first.
INLINE uint32_t nonzero_bits_of_32(const float *from) {
#if defined(ANE_BUILD_AVX512)
    return nonzero_bits(load(from)) | nonzero_bits(load(from + LANES)) << LANES;
#elif defined(ANE_BUILD_AVX2)
    __m256i marks[4];
    for (int i = 0; i < 4; i++) marks[i] = (__m256i)(load(from + i * LANES) != 0);
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(marks[0], marks[1]),
                                       _mm256_packs_epi32(marks[2], marks[3]));
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return (uint32_t)_mm256_movemask_epi8(_mm256_permutevar8x32_epi32(bytes, order));
#else
    uvec bits = {0};
    UNROLL
    for (int i = 0; i < 32; i += LANES)
        bits |= (uvec)(load(from + i) != 0) & (uvec){1, 2, 4, 8} << i;
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

// Returns a bit for each of `count` bytes, at most 64, which is set unless the byte is zero.
INLINE uint64_t nonzero_bits_of_bytes(const uint8_t *from, size_t count) {
#if defined(ANE_BUILD_AVX512)
    __m512i bytes = count >= 64 ? _mm512_loadu_si512(from)
                                : _mm512_maskz_loadu_epi8(((uint64_t)1 << count) - 1, from);
    return _mm512_test_epi8_mask(bytes, bytes);
#else
    uint64_t bits = 0;
    size_t i = 0;
#if defined(ANE_BUILD_AVX2)
    for (; i + 32 <= count; i += 32) {
        __m256i bytes = _mm256_loadu_si256((const void *)(from + i));
        __m256i zeros = _mm256_cmpeq_epi8(bytes, _mm256_setzero_si256());
        bits |= (uint64_t) ~(uint32_t)_mm256_movemask_epi8(zeros) << i;
    }
#endif
    // A byte's top bit is set unless the byte is zero, and a product gathers those bits.
    const uint64_t low_bits = 0x7F7F7F7F7F7F7F7F;
    for (; i + 8 <= count; i += 8) {
        uint64_t bytes;
        memcpy(&bytes, from + i, sizeof bytes);
        uint64_t tops = (((bytes & low_bits) + low_bits) | bytes) & ~low_bits;
        bits |= tops * 0x0002040810204081 >> 56 << i;
    }
    for (; i < count; i++) bits |= (uint64_t)(from[i] != 0) << i;
    return bits;
#endif
}

#if defined(ANE_BUILD_AVX2)
INLINE void transpose(vec rows[LANES]) {
    vec pairs[LANES], quads[LANES];
    UNROLL
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        int from = i / 2 * 4 + i % 2;
        quads[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xEE);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}
#else
// Returns alternate lanes of a and b, from their first (0) or second (1) halves.
INLINE vec interleave(vec a, vec b, int half) {
#if defined(ANE_BUILD_AVX512)
    ivec order = (ivec){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23} + 8 * half;
    return _mm512_permutex2var_ps(a, (__m512i)order, b);
#else
    return (vec){a[2 * half], b[2 * half], a[2 * half + 1], b[2 * half + 1]};
#endif
}

INLINE void transpose(vec rows[LANES]) {
    UNROLL
    for (int round = 1; round < LANES; round *= 2) {
        vec mixed[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            mixed[i] = interleave(rows[i / 2], rows[i / 2 + LANES / 2], i % 2);
        UNROLL
        for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
}
#endif
