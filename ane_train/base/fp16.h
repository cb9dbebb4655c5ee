// IEEE half precision. Conversion rounds to nearest, ties to even.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef uint16_t ane_half;

float ane_half_to_float(ane_half value);
ane_half ane_float_to_half(float value);

// These convert arrays with vector instructions. Each value is multiplied by `factor` in fp32.
void ane_halves_to_floats(const ane_half *from, float *to, size_t count, float factor);
void ane_floats_to_halves(const float *from, ane_half *to, size_t count, float factor);
// Gives the largest magnitude. A NaN counts as infinity.
float ane_halves_max_abs(const ane_half *values, size_t count);
