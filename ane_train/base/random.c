#include "ane_train/base/random.h"

#include <math.h>

// Applies the Box-Muller transform to the two halves of one 64-bit draw.
float ane_random_normal(uint64_t key, uint64_t index) {
    uint64_t bits = ane_random(key, index);
    double radius = sqrt(-2 * log(((double)(bits >> 32) + 1) * 0x1p-32));
    return (float)(radius * cos(2 * M_PI * (double)(bits & UINT32_MAX) * 0x1p-32));
}
