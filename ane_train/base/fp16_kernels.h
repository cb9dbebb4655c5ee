#pragma once

#include "ane_train/base/fp16.h"
#include "ane_train/base/isa.h"

// The array functions of fp16.h.
typedef struct {
    void (*halves_to_floats)(const ane_half *from, float *to, size_t count, float factor);
    void (*floats_to_halves)(const float *from, ane_half *to, size_t count, float factor);
    void (*bytes_to_halves)(const uint8_t *from, ane_half *to, size_t count, float factor);
    // This gives the bits of the largest magnitude.
    ane_half (*largest_bits)(const ane_half *values, size_t count);
} ane_fp16_kernels;

ANE_ISA_DECLARE(ane_fp16_kernels, ane_fp16);
