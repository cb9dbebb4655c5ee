// A block of a matmul's left operand A, prepared for the dense or the sparse loop.
#pragma once

#include "ane_train/cpu/kernels/sparse_loop.h"

#define ane_cpu_prepare_left_block KERNEL(prepare_left_block)
#define ane_cpu_is_worth_searching KERNEL(is_worth_searching)
#define ane_cpu_mark_nonzeros KERNEL(mark_nonzeros)
#define ane_cpu_choose_loop KERNEL(choose_loop)

typedef struct {
    // The caller sets these fields once for each matrix.
    ane_cpu_operand from;
    float *packed;
    uint8_t *transposed_bytes;  // Scratch for fed bytes that must be transposed.
    size_t width;               // The width of the matmul's panels.
    bool seeks_zeros;           // Zeros are looked for until a block has hardly any.

    // The caller sets this for each block. It is the number of panels that will be multiplied by
    // it.
    size_t panels;

    // These fields describe the prepared block. Row i starts at bytes + offsets[i] if `bytes` is
    // not NULL, and otherwise at floats + offsets[i].
    bool sparse;
    size_t tile;  // The sparse loop is to use this one of SPARSE_TILES.
    const float *floats;
    const uint8_t *bytes;
    size_t offsets[ANE_CPU_ROW_BLOCK];
    size_t step;         // The distance from one term of a row to the next.
    size_t word_stride;  // The distance from a row's first term to its term WORD_TERMS.
    // These are the bits that the sparse loop takes.
    uint64_t nonzeros[ANE_CPU_DEPTH / WORD_TERMS * ANE_CPU_ROW_BLOCK];
} ane_cpu_left_block;

// Prepares a block of at most ANE_CPU_ROW_BLOCK rows and ANE_CPU_DEPTH terms.
void ane_cpu_prepare_left_block(ane_cpu_left_block *terms, ane_cpu_block block);

// matmul_zeros.isa.c

// Returns whether the block may have enough zeros to repay a search for them.
bool ane_cpu_is_worth_searching(const ane_cpu_left_block *t, ane_cpu_block block);
// Sets `nonzeros` for these rows of the block, which have been located and have `terms` terms.
void ane_cpu_mark_nonzeros(ane_cpu_left_block *t, ane_cpu_range rows, size_t terms);
// Once all rows are marked, sets `sparse` and `tile` if the sparse loop is likely to be faster.
void ane_cpu_choose_loop(ane_cpu_left_block *t, ane_cpu_block block);
