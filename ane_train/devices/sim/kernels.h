// The simulator's inner loops. Every instruction set gives the same bits.
#pragma once

#include "ane_train/base/fp16.h"
#include "ane_train/base/isa.h"
#include "ane_train/mil/ops.h"

enum { SIM_INFINITY = 0x7C00, SIM_SIGN = 0x8000 };

typedef struct {
    ane_half *data;
    ptrdiff_t row_stride, column_stride;  // Both count elements.
} sim_matrix;

static inline ane_half *sim_element(sim_matrix matrix, size_t row, size_t column) {
    return matrix.data + (ptrdiff_t)row * matrix.row_stride +
           (ptrdiff_t)column * matrix.column_stride;
}

static inline sim_matrix sim_transposed(sim_matrix matrix) {
    return (sim_matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

typedef struct {
    // Copies values that come from a port or a constant. A NaN becomes infinity, and -0 becomes +0.
    void (*copy_canonical)(const ane_half *from, ane_half *to, size_t count);
    void (*widen)(const ane_half *from, float *to, size_t count);
    // Rounds to nearest, ties to even or `away` from zero. A NaN and -0 become +0.
    void (*narrow)(const float *from, ane_half *to, size_t count, bool away);
    // combine[op] computes x = x op y. Each op of the groups MIL_BINARY and MIL_COMPARISON has a
    // row, except real_div. The other rows are NULL.
    void (*combine[MIL_OPCODES])(float *x, const float *y, size_t count);
    void (*copy)(sim_matrix from, sim_matrix to, size_t rows, size_t columns);
} sim_row_kernels;

// Describes c = bias + a b, where a is [rows, inner] and b is [inner, columns]. a, b and c each
// have a stride of 1 along some axis, and the bias has a stride of 0 along at least one. Each
// element of c starts from its bias, is summed in order of the inner index in one of two
// accumulators, and is then rounded to fp16: ties go away from zero if `away` is true, else to
// even.
//
// The fixed-point accumulator is an int32 that counts units of 2^-16. A product is dropped if its
// operands' exponents sum to less than -16, where a subnormal's exponent is -14. Otherwise it is
// rounded to whole units, ties away from zero, and so is the bias. For example, one row of a times
// one column of b:
//
//     a[k]           b[k]           exponents  product in units  added
//     0.5            0.25           -3         8192              8192
//     1.25 * 2^-7    2^-8           -15        2.5               3, as the tie goes away from zero
//     1.9375 * 2^-8  1.9375 * 2^-9  -17        1.88              0, as the product is dropped
//
// The sum is 8195 units. fp16 values near it are 8 units apart, so the result is 8192 units, 0.125.
//
// If `wide` is true, the accumulator is an fp32, and subnormal operands and results become 0.
//
// In both accumulators, a product or a partial sum that reaches 32768 makes the result infinite,
// whatever is added later. So 30000 + 30000 - 30000 is infinity, but 30000 - 30000 + 30000 is not.
typedef struct {
    sim_matrix a, b, c;
    size_t rows, inner, columns;
    bool wide, away;
    sim_matrix bias;
} sim_matmul;

enum { SIM_MATMUL_SCRATCH = 656 << 10 };

typedef struct {
    // Computes c. `scratch` has SIM_MATMUL_SCRATCH bytes, and starts on a cache line.
    void (*multiply)(const sim_matmul *product, void *scratch);
} sim_matmul_kernels;

ANE_ISA_DECLARE(sim_row_kernels, ane_sim_rows);
ANE_ISA_DECLARE(sim_matmul_kernels, ane_sim_matmuls);
