// The sparse loop keeps a tile of sums in registers, and adds A[i, t] * B[t, :] to row i for each
// term t where A is not zero. Most pixels of a digit and many outputs of a ReLU are zero.
//
// For a row A[i, :] = (0, 3, 0, 0, 5, 0, ...) and a panel B [128, 64], the row's nonzero bits are
// 10010 in binary. The loop takes the lowest set bit and clears it until none is left, so it
// computes
//
//     sums[i, :] += 3 * B[1, :]
//     sums[i, :] += 5 * B[4, :]
//
// in 2 rounds and not 128. Terms are added in the same order as in the dense loop, so for a finite
// B the two give the same bits, whatever the tile.
#include "ane_train/cpu/kernels/sparse_loop.h"

// The float that each fed byte stands for. Looking it up leaves the vector units free for the sums.
#define VALUE(byte) (ANE_BYTE_SCALE * (byte))
#define VALUES_4(byte) VALUE(byte), VALUE((byte) + 1), VALUE((byte) + 2), VALUE((byte) + 3)
#define VALUES_16(byte) \
    VALUES_4(byte), VALUES_4((byte) + 4), VALUES_4((byte) + 8), VALUES_4((byte) + 12)
#define VALUES_64(byte) \
    VALUES_16(byte), VALUES_16((byte) + 16), VALUES_16((byte) + 32), VALUES_16((byte) + 48)
static const float BYTE_VALUES[] = {VALUES_64(0), VALUES_64(64), VALUES_64(128), VALUES_64(192)};

// In the functions below, a tile has `rows` rows of `panels` panels, and a row of one panel has
// `vectors` vectors. These and `bytes` are constants once the functions are inlined. The sum of
// vector j of row i of a panel is sums[(panel * rows + i) * vectors + j].
enum { MOST_SUMS = MOST_TILE_ROWS * ANE_CPU_PANEL / LANES };

INLINE void add_word(const ane_cpu_sparse_args *job, size_t row, size_t word, size_t rows,
                     size_t panels, size_t vectors, bool bytes, vec *sums) {
    size_t size = bytes ? 1 : sizeof(float);
    const void *a[MOST_TILE_ROWS];
    const float *b[MOST_TILE_PANELS];
    uint64_t bits = 0;
    UNROLL
    for (size_t i = 0; i < rows; i++) {
        bits |= job->nonzeros[word * ANE_CPU_ROW_BLOCK + row + i];
        a[i] = (const char *)job->a + (job->offsets[row + i] + word * job->word_stride) * size;
        KEEP_IN_REGISTER(a[i]);
    }
    UNROLL
    for (size_t panel = 0; panel < panels; panel++) {
        b[panel] = job->b[panel] + word * WORD_TERMS * vectors * LANES;
        KEEP_IN_REGISTER(b[panel]);
    }
    for (; bits; bits &= bits - 1) {
        size_t term = (unsigned)__builtin_ctzll(bits);
        vec values[MOST_TILE_ROWS];
        UNROLL
        for (size_t i = 0; i < rows; i++)
            values[i] = splat(bytes ? BYTE_VALUES[((const uint8_t *)a[i])[term]]
                                    : ((const float *)a[i])[term]);
        UNROLL
        for (size_t panel = 0; panel < panels; panel++) {
            const float *factors = b[panel] + term * vectors * LANES;
            KEEP_IN_REGISTER(factors);
            UNROLL
            for (size_t j = 0; j < vectors; j++) {
                vec factor = load(factors + j * LANES);
#ifdef __AVX512F__
                // This keeps the compiler from loading it again for each row.
                if (rows > 1) __asm__("" : "+v"(factor));
#endif
                UNROLL
                for (size_t i = 0; i < rows; i++)
                    sums[(panel * rows + i) * vectors + j] += values[i] * factor;
            }
        }
    }
}

INLINE void multiply_tile(const ane_cpu_sparse_args *job, size_t row, size_t rows, size_t panels,
                          size_t vectors, bool bytes) {
    size_t each = rows * vectors, start = row * vectors * LANES;
    vec sums[MOST_SUMS];
    UNROLL
    for (size_t i = 0; i < panels * each; i++)
        sums[i] = job->add ? load(job->sums[i / each] + start + i % each * LANES) : splat(0);
    _Static_assert(ANE_CPU_DEPTH == 2 * WORD_TERMS, "a pass has at most two words of terms");
    add_word(job, row, 0, rows, panels, vectors, bytes, sums);
    if (panels == 1 && job->words > 1) add_word(job, row, 1, rows, panels, vectors, bytes, sums);
    UNROLL
    for (size_t i = 0; i < panels * each; i++)
        store(job->sums[i / each] + start + i % each * LANES, sums[i]);
}

INLINE void multiply_rows(const ane_cpu_sparse_args *job, size_t rows, size_t panels, size_t width,
                          bool bytes) {
    size_t row = 0;
    for (; row + rows <= job->rows; row += rows)
        multiply_tile(job, row, rows, panels, width / LANES, bytes);
    for (; rows > 1 && row < job->rows; row++)
        multiply_tile(job, row, 1, panels, width / LANES, bytes);
}

// It takes a copy of the arguments, which the compiler knows that storing sums cannot change.
INLINE void multiply_with(ane_cpu_sparse_args job, size_t rows, size_t panels, bool bytes) {
    _Static_assert(ANE_CPU_PANEL == 4 * ANE_CPU_LINE, "each width of a panel needs a case");
    switch (panels > 1 ? 4 : job.width / ANE_CPU_LINE) {
        case 1: multiply_rows(&job, rows, panels, ANE_CPU_LINE, bytes); break;
        case 2: multiply_rows(&job, rows, panels, 2 * ANE_CPU_LINE, bytes); break;
        case 3: multiply_rows(&job, rows, panels, 3 * ANE_CPU_LINE, bytes); break;
        case 4: multiply_rows(&job, rows, panels, 4 * ANE_CPU_LINE, bytes); break;
        default: break;  // No panel is wider.
    }
}

// Each tile has a function of its own, since GCC allocates registers badly in one with over 100
// loops.
#define DEFINE_LOOP(rows, panels, cycles)                                       \
    static void multiply_##rows##_by_##panels(const ane_cpu_sparse_args *job) { \
        if (job->bytes)                                                         \
            multiply_with(*job, rows, panels, true);                            \
        else                                                                    \
            multiply_with(*job, rows, panels, false);                           \
    }
SPARSE_TILE_LIST(DEFINE_LOOP)

#define NAME_LOOP(rows, panels, cycles) multiply_##rows##_by_##panels,

void ane_cpu_multiply_sparse(const ane_cpu_sparse_args *job) {
    static void (*const loops[])(const ane_cpu_sparse_args *) = {SPARSE_TILE_LIST(NAME_LOOP)};
    loops[job->tile](job);
}
