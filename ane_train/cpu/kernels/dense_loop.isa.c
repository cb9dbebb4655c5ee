// The inner loop of every convolution, and of every matmul with few zeros. It keeps a tile of sums
// in registers, and for each term t adds A[i, t] * B[t, :] to row i.
#include "ane_train/cpu/kernels/kernels.h"

// A tile of sums fills the vector registers, of which there are 32 or 16.
#if defined(ANE_BUILD_AVX512) || defined(ANE_BUILD_NEON)
enum { MOST_VECTORS = 4 };
#else
enum { MOST_VECTORS = 2 };
#endif
enum { MOST_ROWS = 8 };

INLINE void dense_tile(const ane_cpu_multiply_args *job, size_t row, size_t rows, size_t column,
                       size_t vectors) {
    vec sums[MOST_ROWS][MOST_VECTORS];
    const float *a[MOST_ROWS], *b = job->b + column;
    size_t b_stride = job->b_stride, sums_stride = job->sums_stride, step = job->step;
    float *out = job->sums + row * sums_stride + column;
    UNROLL
    for (size_t i = 0; i < rows; i++) {
        a[i] = job->a + job->offsets[row + i];
        UNROLL
        for (size_t j = 0; j < vectors; j++)
            sums[i][j] = job->add ? load(out + i * sums_stride + j * LANES) : splat(0);
    }
    for (size_t run = 0; run < job->runs; run++) {
        size_t at = run * job->run_stride;
        UNROLL_TWICE
        for (size_t left = job->run_length; left; left--) {
            vec factors[MOST_VECTORS];
            UNROLL
            for (size_t j = 0; j < vectors; j++) factors[j] = load(b + j * LANES);
            UNROLL
            for (size_t i = 0; i < rows; i++) {
                vec value = splat(a[i][at]);
                UNROLL
                for (size_t j = 0; j < vectors; j++) sums[i][j] += value * factors[j];
            }
            at += step;
            b += b_stride;
        }
    }
    UNROLL
    for (size_t i = 0; i < rows; i++) {
        UNROLL
        for (size_t j = 0; j < vectors; j++) store(out + i * sums_stride + j * LANES, sums[i][j]);
    }
}

// These rows of A stay in the first cache while all of B's columns pass.
INLINE void dense_rows(const ane_cpu_multiply_args *job, size_t row, size_t rows,
                       ane_cpu_range columns, size_t vectors) {
    if (columns.begin == 0) prefetch_rows(job->prefetch, job->prefetch_row + row, rows);
    for (size_t column = columns.begin; column < columns.end; column += vectors * LANES)
        dense_tile(job, row, rows, column, vectors);
}

INLINE void dense_columns(const ane_cpu_multiply_args *job, ane_cpu_range columns, size_t vectors) {
    size_t tall = vectors == MOST_VECTORS ? 6 : MOST_ROWS, row = 0;
    // If tiles of six rows would leave two, the last eight go as two tiles of four. A tile of two
    // rows has too few sums to hide the latency of a multiply-add.
    size_t spared = tall == 6 && job->rows % 6 == 2 ? 8 : 0;
    for (; row + tall + spared <= job->rows; row += tall)
        dense_rows(job, row, tall, columns, vectors);
    for (; row + 4 <= job->rows; row += 4) dense_rows(job, row, 4, columns, vectors);
    for (; row + 2 <= job->rows; row += 2) dense_rows(job, row, 2, columns, vectors);
    if (row < job->rows) dense_rows(job, row, 1, columns, vectors);
}

void ane_cpu_multiply_dense(const ane_cpu_multiply_args *job) {
    enum { TILE_COLUMNS = MOST_VECTORS * LANES };
    size_t whole = job->columns - job->columns % TILE_COLUMNS;
    // Constant bounds remove the loop over columns, which short sums feel.
    if (whole == TILE_COLUMNS)
        dense_columns(job, (ane_cpu_range){0, TILE_COLUMNS}, MOST_VECTORS);
    else if (whole)
        dense_columns(job, (ane_cpu_range){0, whole}, MOST_VECTORS);
#if defined(ANE_BUILD_AVX512)
    ane_cpu_range rest = {whole, job->columns};
    switch ((rest.end - rest.begin) / LANES) {
        case 1: dense_columns(job, rest, 1); break;
        case 2: dense_columns(job, rest, 2); break;
        case 3: dense_columns(job, rest, 3); break;
        default: break;  // No columns are left over.
    }
#endif
}
