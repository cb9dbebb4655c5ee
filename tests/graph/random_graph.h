// Seeded random graphs, which between them use every op, on sizes around those of vectors and
// tiles.
#pragma once

#include "tests/support/sessions.h"

enum { RANDOM_GRAPHS = 150 };  // The tests use the seeds below this.

typedef struct {
    ane_graph *graph;  // Has the inputs "x" and "y", and a loss. The caller frees it.
    bool has_kinks;    // Some op's slope jumps, so rounding can change a gradient outright.
    // These are used while the graph is built.
    uint64_t seed, draws;
    int names;
    char name[16];
} random_graph;

// The seed alone decides the layers, so graphs of one seed differ only in their batch size.
random_graph make_random_graph(uint64_t seed, int batch);
