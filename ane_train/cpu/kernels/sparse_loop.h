// The inner loop of a matmul that skips the zeros of A. sparse_loop.isa.c explains it.
#pragma once

#include "ane_train/cpu/kernels/kernels.h"

#define ane_cpu_multiply_sparse KERNEL(multiply_sparse)

// One word of bits marks the nonzero values among this many terms of a row of A.
enum { WORD_TERMS = 64, MOST_TILE_ROWS = 4, MOST_TILE_PANELS = 2 };

// The shape of the tile of sums that the loop keeps in registers. A term is skipped only if it is
// zero in all of the tile's rows.
typedef struct {
    size_t rows, panels;
    float cycles;  // A term takes about this long for each vector of the tile.
} ane_cpu_sparse_tile;

// One row of a panel is only four vectors of AVX-512, which are too few to hide the latency of a
// multiply-add. So a tile has several rows, which also share their loads of B, and that is best
// where neighbouring rows have their zeros in the same places, as pixels do. Or it has two panels,
// which is best for scattered zeros, as a ReLU gives. The first tile suits any panel.
#if LANES == 16
#define SPARSE_TILE_LIST(X) X(2, 1, 0.7f) X(4, 1, 0.55f) X(1, 2, 0.78f)
#else
#define SPARSE_TILE_LIST(X) X(1, 1, 0.65f)
#endif
#define SPARSE_TILE(rows, panels, cycles) {rows, panels, cycles},
static const ane_cpu_sparse_tile SPARSE_TILES[] = {SPARSE_TILE_LIST(SPARSE_TILE)};

// The loop computes sums [rows, width] = A B for each of the tile's panels, or adds A B to the sums
// if `add` is set. Rows of B and of the sums are contiguous.
typedef struct {
    size_t tile;  // This indexes SPARSE_TILES.
    // A tile of two panels needs the width ANE_CPU_PANEL, and takes only one word of terms.
    size_t rows, width;
    size_t words;  // A has up to this many times WORD_TERMS terms.
    // Row i of A starts at element offsets[i] of `a`, which holds fed bytes or floats. Its second
    // word of terms starts `word_stride` elements later.
    const void *a;
    bool bytes;
    const size_t *offsets;
    size_t word_stride;
    // Bit t of nonzeros[w * ANE_CPU_ROW_BLOCK + i] is set if A[i, w * WORD_TERMS + t] is not zero.
    const uint64_t *nonzeros;
    const float *b[MOST_TILE_PANELS];
    float *sums[MOST_TILE_PANELS];
    bool add;
} ane_cpu_sparse_args;

void ane_cpu_multiply_sparse(const ane_cpu_sparse_args *job);
