// The inner loops of every product and convolution.
#include "ane_train/cpu/kernels/kernels.h"
#include "ane_train/cpu/scratch.h"

// A tile of sums fills the vector registers, of which there are 32 or 16.
#if defined(ANE_BUILD_AVX512) || defined(ANE_BUILD_NEON)
enum { MOST_VECTORS = 4 };
#else
enum { MOST_VECTORS = 2 };
#endif
enum { MOST_ROWS = 8 };

INLINE void look_ahead(const ane_lookahead *ahead, size_t row, size_t rows) {
    for (size_t s = 0; s < ahead->count; s++) {
        const float *at = ahead->streams[s] + row * ahead->lines[s] * ANE_LINE;
        for (size_t line = rows * ahead->lines[s]; line > 0; line--, at += ANE_LINE)
            __builtin_prefetch(at, 0, 2);
    }
    for (size_t i = row; ahead->fed && i < row + rows; i++)
        for (size_t at = ahead->fed_bytes.begin; at < ahead->fed_bytes.end; at += 64)
            __builtin_prefetch((const char *)ahead->fed[i] + at, 0, 2);
}

INLINE void dense_tile(const ane_multiplication *job, size_t row, size_t rows, size_t column,
                       size_t vectors) {
    vec sums[MOST_ROWS][MOST_VECTORS];
    const float *a[MOST_ROWS], *b = job->b + column;
    size_t b_stride = job->b_stride, sums_stride = job->sums_stride, step = job->step;
    float *out = job->sums + row * sums_stride + column;
    if (column == 0) look_ahead(&job->ahead, row, rows);
    UNROLL
    for (size_t i = 0; i < rows; i++) {
        a[i] = job->a + job->places[row + i];
        UNROLL
        for (size_t j = 0; j < vectors; j++)
            sums[i][j] = job->add ? load(out + i * sums_stride + j * LANES) : splat(0);
    }
    for (size_t run = 0; run < job->runs; run++) {
        size_t at = run * job->run_stride;
        const float *end = b + job->run_length * b_stride;
        do {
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
        } while (b != end);
    }
    UNROLL
    for (size_t i = 0; i < rows; i++) {
        UNROLL
        for (size_t j = 0; j < vectors; j++) store(out + i * sums_stride + j * LANES, sums[i][j]);
    }
}

INLINE void dense_columns(const ane_multiplication *job, size_t column, size_t vectors) {
    size_t tall = vectors == MOST_VECTORS ? 6 : MOST_ROWS, row = 0;
    for (; row + tall <= job->rows; row += tall) dense_tile(job, row, tall, column, vectors);
    for (; row + 4 <= job->rows; row += 4) dense_tile(job, row, 4, column, vectors);
    for (; row + 2 <= job->rows; row += 2) dense_tile(job, row, 2, column, vectors);
    if (row < job->rows) dense_tile(job, row, 1, column, vectors);
}

void ane_multiply_dense(const ane_multiplication *job) {
    for (size_t column = 0; column < job->columns; column += MOST_VECTORS * LANES) {
#if defined(ANE_BUILD_AVX512)
        switch ((job->columns - column) / LANES) {
            case 1: dense_columns(job, column, 1); continue;
            case 2: dense_columns(job, column, 2); continue;
            case 3: dense_columns(job, column, 3); continue;
            default: break;
        }
#endif
        dense_columns(job, column, MOST_VECTORS);
    }
}

INLINE void sparse_tile(const ane_multiplication *job, const ane_nonzeros *nonzeros, size_t row,
                        size_t rows, size_t columns) {
    size_t vectors = columns / LANES;
    float *out = job->sums + row * columns;
    vec sums[SPARSE_ROWS * ANE_PANEL / LANES];
    look_ahead(&job->ahead, row, rows);
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = job->add ? load(out + i * LANES) : splat(0);
    UNROLL
    for (size_t word = 0; word < ANE_DEPTH / 64; word++) {
        const float *a = job->a + row * ANE_PACKED_STRIDE + word * 64;
        const float *b = job->b + word * 64 * columns;
        SETTLE(a);
        for (uint64_t bits = nonzeros->words[word]; bits; bits &= bits - 1) {
            size_t term = (unsigned)__builtin_ctzll(bits);
            const float *factors = b + term * columns;
            SETTLE(factors);
            UNROLL
            for (size_t j = 0; j < vectors; j++) {
                vec factor = load(factors + j * LANES);
#if defined(ANE_BUILD_AVX512)
                __asm__("" : "+v"(factor));  // Or it may be loaded again for the second row.
#endif
                UNROLL
                for (size_t i = 0; i < rows; i++)
                    sums[i * vectors + j] += a[i * ANE_PACKED_STRIDE + term] * factor;
            }
        }
    }
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++) store(out + i * LANES, sums[i]);
}

INLINE void sparse_rows(const ane_multiplication *job, const ane_nonzeros *nonzeros,
                        size_t columns) {
    size_t row = 0;
    for (; row + SPARSE_ROWS <= job->rows; row += SPARSE_ROWS)
        sparse_tile(job, nonzeros++, row, SPARSE_ROWS, columns);
    if (row < job->rows) sparse_tile(job, nonzeros, row, 1, columns);
}

void ane_multiply_sparse(const ane_multiplication *job, const ane_nonzeros *nonzeros) {
    switch (job->columns / ANE_LINE) {
        case 1: sparse_rows(job, nonzeros, ANE_LINE); break;
        case 2: sparse_rows(job, nonzeros, 2 * ANE_LINE); break;
        case 3: sparse_rows(job, nonzeros, 3 * ANE_LINE); break;
        default: sparse_rows(job, nonzeros, ANE_PANEL);
    }
}
