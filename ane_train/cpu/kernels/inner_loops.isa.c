// The inner loops of every matmul and convolution. Both keep a tile of sums in registers, and for
// each term t add A[i, t] * B[t, :] to row i. The dense loop takes every term.
//
// The sparse loop skips the terms where A is zero, as most pixels of a digit and many outputs of a
// ReLU are. For a row A[i, :] = (0, 3, 0, 0, 5, 0, ...) and a panel B [128, 64], the row's nonzero
// bits are 10010 in binary. The loop takes the lowest set bit and clears it until none is left, so
// it computes
//
//     sums[i, :] += 3 * B[1, :]
//     sums[i, :] += 5 * B[4, :]
//
// in 2 rounds and not 128. Terms are added in the same order as in the dense loop, so for a finite
// B the two give the same bits.
#include "ane_train/cpu/kernels/kernels.h"
#include "ane_train/cpu/scratch.h"

// A tile of sums fills the vector registers, of which there are 32 or 16.
#if defined(ANE_BUILD_AVX512) || defined(ANE_BUILD_NEON)
enum { MOST_VECTORS = 4 };
#else
enum { MOST_VECTORS = 2 };
#endif
enum { MOST_ROWS = 8 };

INLINE void prefetch_rows(const ane_cpu_multiply_args *job, size_t row, size_t rows) {
    const ane_cpu_prefetch *prefetch = job->prefetch;
    if (!prefetch) return;
    row += job->prefetch_row;
    for (const ane_cpu_stream *s = prefetch->streams; s < prefetch->streams + prefetch->count; s++)
        for (size_t i = row; i < ANE_MIN(row + rows, s->rows); i++)
            for (size_t line = 0; line < s->lines; line++)
                __builtin_prefetch(s->start + i * s->stride + line * ANE_CPU_LINE, 0, 2);
    for (size_t i = row; prefetch->fed && i < row + rows; i++)
        for (size_t at = prefetch->fed_bytes.begin; at < prefetch->fed_bytes.end; at += 64)
            __builtin_prefetch((const char *)prefetch->fed[i] + at, 0, 2);
}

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
    if (columns.begin == 0) prefetch_rows(job, row, rows);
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

// The float that each fed byte stands for. Looking it up leaves the vector units free for the sums.
#define VALUE(byte) (ANE_BYTE_SCALE * (byte))
#define VALUES_4(byte) VALUE(byte), VALUE((byte) + 1), VALUE((byte) + 2), VALUE((byte) + 3)
#define VALUES_16(byte) \
    VALUES_4(byte), VALUES_4((byte) + 4), VALUES_4((byte) + 8), VALUES_4((byte) + 12)
#define VALUES_64(byte) \
    VALUES_16(byte), VALUES_16((byte) + 16), VALUES_16((byte) + 32), VALUES_16((byte) + 48)
static const float BYTE_VALUES[] = {VALUES_64(0), VALUES_64(64), VALUES_64(128), VALUES_64(192)};

typedef struct {
    const void *a;
    const size_t *offsets;
    const ane_cpu_nonzeros *nonzeros;
    const float *b;
    float *sums;
    bool add;
} sparse_job;

INLINE void sparse_tile(sparse_job job, bool bytes, size_t row, size_t rows, size_t columns) {
    size_t vectors = columns / LANES, size = bytes ? 1 : sizeof(float);
    float *out = job.sums + row * columns;
    vec sums[SPARSE_ROWS * ANE_CPU_PANEL / LANES];
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i] = job.add ? load(out + i * LANES) : splat(0);
    UNROLL
    for (size_t word = 0; word < ANE_CPU_DEPTH / 64; word++) {
        const float *b = job.b + word * 64 * columns;
        const void *a[SPARSE_ROWS];
        UNROLL
        for (size_t i = 0; i < rows; i++) {
            a[i] = (const char *)job.a + (job.offsets[row + i] + word * 64) * size;
            KEEP_IN_REGISTER(a[i]);
        }
        KEEP_IN_REGISTER(b);
        for (uint64_t bits = ane_cpu_nonzero_terms(job.nonzeros + row, rows, word); bits;
             bits &= bits - 1) {
            size_t term = (unsigned)__builtin_ctzll(bits);
            vec values[SPARSE_ROWS];
            UNROLL
            for (size_t i = 0; i < rows; i++)
                values[i] = splat(bytes ? BYTE_VALUES[((const uint8_t *)a[i])[term]]
                                        : ((const float *)a[i])[term]);
            const float *factors = b + term * columns;
            KEEP_IN_REGISTER(factors);
            UNROLL
            for (size_t j = 0; j < vectors; j++) {
                vec factor = load(factors + j * LANES);
#ifdef __AVX512F__
                // This keeps the compiler from loading it again for the second row.
                __asm__("" : "+v"(factor));
#endif
                UNROLL
                for (size_t i = 0; i < rows; i++) sums[i * vectors + j] += values[i] * factor;
            }
        }
    }
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++) store(out + i * LANES, sums[i]);
}

INLINE void sparse_rows(const ane_cpu_multiply_args *job, sparse_job sparse, bool bytes,
                        size_t columns) {
    size_t row = 0, rows = job->rows;
    for (; row + SPARSE_ROWS <= rows; row += SPARSE_ROWS) {
        prefetch_rows(job, row, SPARSE_ROWS);
        sparse_tile(sparse, bytes, row, SPARSE_ROWS, columns);
    }
    if (row < rows) sparse_tile(sparse, bytes, row, 1, columns);
}

INLINE void sparse_panel(const ane_cpu_multiply_args *job, sparse_job sparse, bool bytes) {
    _Static_assert(ANE_CPU_PANEL == 4 * ANE_CPU_LINE, "each width of a panel needs a case");
    switch (job->columns / ANE_CPU_LINE) {
        case 1: sparse_rows(job, sparse, bytes, ANE_CPU_LINE); break;
        case 2: sparse_rows(job, sparse, bytes, 2 * ANE_CPU_LINE); break;
        case 3: sparse_rows(job, sparse, bytes, 3 * ANE_CPU_LINE); break;
        case 4: sparse_rows(job, sparse, bytes, 4 * ANE_CPU_LINE); break;
        default: break;  // No panel is wider.
    }
}

void ane_cpu_multiply_sparse(const ane_cpu_multiply_args *job, const uint8_t *bytes,
                             const ane_cpu_nonzeros *nonzeros) {
    sparse_job sparse = {.a = bytes ? (const void *)bytes : job->a,
                         .offsets = job->offsets,
                         .nonzeros = nonzeros,
                         .b = job->b,
                         .sums = job->sums,
                         .add = job->add};
    if (bytes)
        sparse_panel(job, sparse, true);
    else
        sparse_panel(job, sparse, false);
}
