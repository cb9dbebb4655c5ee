// The simulator's inner loops. Every instruction set gives the same bits.
#pragma once

#include "ane_train/base/fp16.h"
#include "ane_train/base/isa.h"
#include "ane_train/mil/ops.h"

enum { SIM_INFINITY = 0x7C00, SIM_SIGN = 0x8000 };

typedef struct {
    ane_half *data;
    ptrdiff_t row_stride, column_stride;  // In elements.
} sim_matrix;

static inline ane_half *sim_element(sim_matrix matrix, size_t row, size_t column) {
    return matrix.data + (ptrdiff_t)row * matrix.row_stride +
           (ptrdiff_t)column * matrix.column_stride;
}

static inline sim_matrix sim_transposed(sim_matrix matrix) {
    return (sim_matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

typedef struct {
    // Takes values from outside: a NaN becomes infinity, and zero loses its sign.
    void (*admit)(const ane_half *from, ane_half *to, size_t count);
    void (*widen)(const ane_half *from, float *to, size_t count);
    // Rounds to nearest, ties to even or `away` from zero. A NaN and -0 become +0.
    void (*narrow)(const float *from, ane_half *to, size_t count, bool away);
    // combine[op] computes x = x op y. Each op of the groups MIL_BINARY and MIL_COMPARISON has a
    // row, and the other rows are NULL.
    void (*combine[MIL_OPCODES])(float *x, const float *y, size_t count);
    void (*copy)(sim_matrix from, sim_matrix to, size_t rows, size_t columns);
} sim_row_kernels;

// c = a b, where each matrix has a stride of 1 along some axis.
//
// The fixed-point accumulator is an int32 with 16 fraction bits. A product is dropped if its
// operands' exponents sum below -16, and else rounded to a multiple of 2^-16, ties away from zero.
// The wide one is an fp32, and flushes subnormal operands and results. Both add in order of the
// inner index. A product or partial sum that reaches 32768 makes the result infinite for good.
typedef struct {
    sim_matrix a, b, c;
    size_t rows, inner, columns;
    bool wide, away;
} sim_product;

enum { SIM_PRODUCT_SCRATCH = 656 << 10 };

typedef struct {
    // `scratch` has SIM_PRODUCT_SCRATCH bytes, and starts on a cache line.
    void (*multiply)(const sim_product *product, void *scratch);
} sim_product_kernels;

ANE_ISA_DECLARE(sim_row_kernels, ane_sim_rows);
ANE_ISA_DECLARE(sim_product_kernels, ane_sim_products);
