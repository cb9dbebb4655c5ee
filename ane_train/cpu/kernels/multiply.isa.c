// The inner loops of every product and convolution.
#include "ane_train/cpu/kernels/kernels.h"

// A tile of sums fills the vector registers, of which there are 32 or 16.
#if defined(ANE_BUILD_AVX512) || defined(ANE_BUILD_NEON)
enum { MOST_VECTORS = 4 };
#else
enum { MOST_VECTORS = 2 };
#endif
enum { MOST_ROWS = 8 };

// Asks for the next `lines` lines of each stream.
INLINE void look_ahead(const ane_lookahead *ahead, size_t *done, size_t lines) {
    size_t end = ANE_MIN(*done + lines * ANE_LINE, ahead->floats);
    for (size_t stream = 0; stream < ahead->streams; stream++)
        for (size_t at = *done; at < end; at += ANE_LINE)
            __builtin_prefetch(ahead->starts[stream] + at, 0, 2);
    *done = end;
}

INLINE void dense_tile(const ane_multiplication *job, size_t row, size_t rows, size_t column,
                       size_t vectors) {
    vec sums[MOST_ROWS][MOST_VECTORS];
    const float *a[MOST_ROWS], *b = job->b + column;
    size_t b_stride = job->b_stride, sums_stride = job->sums_stride, step = job->step;
    float *out = job->sums + row * sums_stride + column;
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

INLINE void dense_columns(const ane_multiplication *job, size_t column, size_t vectors,
                          size_t *fetched, size_t lines_a_row) {
    size_t tall = vectors == MOST_VECTORS ? 6 : MOST_ROWS, row = 0;
    for (; row + tall <= job->rows; row += tall) {
        look_ahead(&job->ahead, fetched, lines_a_row * tall);
        dense_tile(job, row, tall, column, vectors);
    }
    look_ahead(&job->ahead, fetched, lines_a_row * (job->rows - row));
    for (; row + 4 <= job->rows; row += 4) dense_tile(job, row, 4, column, vectors);
    for (; row + 2 <= job->rows; row += 2) dense_tile(job, row, 2, column, vectors);
    if (row < job->rows) dense_tile(job, row, 1, column, vectors);
}

void ane_multiply_dense(const ane_multiplication *job) {
    size_t fetched = 0, passes = ane_divide_up(job->columns, MOST_VECTORS * LANES);
    size_t lines = ane_divide_up(job->ahead.floats, passes * job->rows * ANE_LINE);
    for (size_t column = 0; column < job->columns; column += MOST_VECTORS * LANES) {
#if defined(ANE_BUILD_AVX512)
        switch ((job->columns - column) / LANES) {
            case 1: dense_columns(job, column, 1, &fetched, lines); continue;
            case 2: dense_columns(job, column, 2, &fetched, lines); continue;
            case 3: dense_columns(job, column, 3, &fetched, lines); continue;
            default: break;
        }
#endif
        dense_columns(job, column, MOST_VECTORS, &fetched, lines);
    }
}

INLINE void sparse_rows(const ane_multiplication *job, const ane_nonzeros *nonzeros,
                        size_t columns) {
    size_t vectors = columns / LANES, fetched = 0;
    size_t lines = ane_divide_up(job->ahead.floats, job->rows * ANE_LINE);
    for (size_t row = 0; row < job->rows; row++) {
        look_ahead(&job->ahead, &fetched, lines);
        float *out = job->sums + row * columns;
        vec sums[ANE_PANEL / LANES];
        UNROLL
        for (size_t j = 0; j < vectors; j++) sums[j] = job->add ? load(out + j * LANES) : splat(0);
        UNROLL
        for (size_t word = 0; word < ANE_DEPTH / 64; word++) {
            const float *a = job->a + job->places[row] + word * 64;
            const float *b = job->b + word * 64 * columns;
            for (uint64_t bits = nonzeros[row].words[word]; bits; bits &= bits - 1) {
                size_t term = (unsigned)__builtin_ctzll(bits);
                vec value = splat(a[term]);
                UNROLL
                for (size_t j = 0; j < vectors; j++)
                    sums[j] += value * load(b + term * columns + j * LANES);
            }
        }
        UNROLL
        for (size_t j = 0; j < vectors; j++) store(out + j * LANES, sums[j]);
    }
}

void ane_multiply_sparse(const ane_multiplication *job, const ane_nonzeros *nonzeros) {
    switch (job->columns / ANE_LINE) {
        case 1: sparse_rows(job, nonzeros, ANE_LINE); break;
        case 2: sparse_rows(job, nonzeros, 2 * ANE_LINE); break;
        case 3: sparse_rows(job, nonzeros, 3 * ANE_LINE); break;
        default: sparse_rows(job, nonzeros, ANE_PANEL);
    }
}
