// Draws the numbers of NumPy's default_rng(seed).standard_normal(), which is the PCG64 generator
// (O'Neill, 2014) feeding a ziggurat of 256 layers (Marsaglia and Tsang, 2000).
#pragma once

enum { ZIGGURAT_LAYERS = 256 };

typedef struct {
    __uint128_t state, increment;
    double edges[ZIGGURAT_LAYERS];  // Layer i reaches from 0 to edges[i].
} numpy_random;

// The seed is from 0 to 7.
numpy_random numpy_default_rng(int seed);
double numpy_normal(numpy_random *random);
