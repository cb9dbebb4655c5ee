#include <math.h>
#include <string.h>

#include "ane_train/base/fp16_kernels.h"

enum { HALF_INFINITY = 0x7C00, HALF_NAN = 0x7E00, HALF_SIGN = 0x8000, REBIAS = (127 - 15) << 23 };

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

float ane_half_to_float(ane_half value) {
    uint32_t magnitude = value & 0x7FFFu, bits;
    if (magnitude >= HALF_INFINITY)
        bits = 0x7F800000u | magnitude << 13;
    else if (magnitude >= 0x400)
        bits = (magnitude << 13) + REBIAS;
    else
        bits = bits_of((float)magnitude * 0x1p-24f);
    bits |= (uint32_t)(value & HALF_SIGN) << 16;
    float result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

ane_half ane_float_to_half(float value) {
    uint32_t sign = bits_of(value) >> 16 & HALF_SIGN;
    float magnitude = fabsf(value);
    if (isnan(value)) return (ane_half)(sign | HALF_NAN);
    if (magnitude >= 65520.0f) return (ane_half)(sign | HALF_INFINITY);
    // Floats near 0.5 are 2^-24 apart, as fp16 subnormals are. So adding 0.5 rounds the value
    // correctly, and leaves the subnormal in the sum's low bits.
    if (magnitude < 0x1p-14f) return (ane_half)(sign | (bits_of(magnitude + 0.5f) - bits_of(0.5f)));
    uint32_t bits = bits_of(magnitude) - REBIAS;
    return (ane_half)(sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13);
}

static const ane_fp16_kernels *kernels(void) {
    ane_isa isa = ane_isa_best();
    return ANE_ISA_PICK(ane_fp16, isa);
}

void ane_halves_to_floats(const ane_half *from, float *to, size_t count, float factor) {
    kernels()->halves_to_floats(from, to, count, factor);
}

void ane_floats_to_halves(const float *from, ane_half *to, size_t count, float factor) {
    kernels()->floats_to_halves(from, to, count, factor);
}

float ane_halves_max_abs(const ane_half *values, size_t count) {
    ane_half bits = kernels()->largest_bits(values, count);
    return bits >= HALF_INFINITY ? INFINITY : ane_half_to_float(bits);
}
