// Seeded graphs of awkward sizes, which between them use every op.
#pragma once

#include "tests/cpu/trial.h"

// `largest` bounds the layers' widths, and the batch.
problem random_dense_problem(uint64_t seed, int largest);
problem random_image_problem(uint64_t seed, int largest);
problem random_sequence_problem(uint64_t seed, int largest);
