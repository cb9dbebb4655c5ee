// Packing copies a block of a matrix into the form that the inner loops read: floats, in rows that
// are padded with zeros to whole cache lines. The matrix may be a tensor, a tensor in panels or fed
// rows, and may be stored transposed.
//
// For example, let B [100, 20] be stored transposed, as [20, 100]. Packing all of it with a stride
// of 32 reads squares of LANES by LANES, transposes each in registers, and writes
//
//     to[r * 32 + c] = stored[c * 100 + r]    for c < 20, and 0 for c from 20 to 31.
//
// Squares are written whole, so a few rows of zeros may follow row 99.
#include "ane_train/cpu/kernels/kernels.h"

// A `source` says how stored rows are read. It is the ane_element of a feed, or TENSOR.
enum { TENSOR = -1 };

INLINE vec read_stored(const ane_cpu_operand *from, int source, size_t row, size_t offset,
                       size_t count) {
    if (source == TENSOR)
        return load_some(from->data + row * from->view.row_stride + offset, count);
    const void *fed = from->feed->rows[row];
    if (source == ANE_U8) return load_bytes((const uint8_t *)fed + offset, count) * ANE_BYTE_SCALE;
    vec bits = load_some((const float *)fed + offset, count);
    return source == ANE_I32 ? __builtin_convertvector((ivec)bits, vec) : bits;
}

// In this function and in pack_transposed(), `block` is a block of the matrix as it is stored.
INLINE void pack_straight(ane_cpu_operand from, int source, ane_cpu_block block, float *to,
                          size_t stride) {
    size_t offset = ane_cpu_view_offset(&from.view, 0, block.column),
           whole = block.columns / LANES * LANES;
    size_t padded = ane_round_up(block.columns, ANE_CPU_LINE);
    for (size_t row = block.row; row < block.row + block.rows; row++, to += stride) {
        size_t i = 0;
        for (; i < whole; i += LANES)
            store(to + i, read_stored(&from, source, row, offset + i, LANES));
        for (; i < padded; i += LANES)
            store(to + i, i < block.columns
                              ? read_stored(&from, source, row, offset + i, block.columns - i)
                              : splat(0));
    }
}

INLINE void read_square(const ane_cpu_operand *from, int source, size_t row, size_t rows,
                        size_t offset, size_t columns, vec square[LANES]) {
    if (rows >= LANES && columns >= LANES) {
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            square[i] = read_stored(from, source, row + i, offset, LANES);
    } else {
        vec edge[LANES] = {0};
        for (size_t i = 0; i < ANE_MIN(rows, LANES); i++)
            edge[i] = read_stored(from, source, row + i, offset, columns);
        UNROLL
        for (size_t i = 0; i < LANES; i++) square[i] = edge[i];
    }
    transpose(square);
}

INLINE void pack_transposed(ane_cpu_operand from, int source, ane_cpu_block block, float *to,
                            size_t stride) {
    // Taking ANE_CPU_LINE rows at a time fills each cache line of the output soon after it is
    // begun.
    for (size_t band = 0; band < block.rows; band += ANE_CPU_LINE)
        for (size_t column = 0, count; column < block.columns; column += count) {
            count = ANE_MIN(block.columns - column, LANES);
            // A square must not reach from one panel into the next.
            if (from.view.block)
                count = ANE_MIN(count, from.view.block - (block.column + column) % from.view.block);
            size_t offset = ane_cpu_view_offset(&from.view, 0, block.column + column);
            for (size_t row = band; row < band + ANE_CPU_LINE; row += LANES) {
                vec square[LANES];
                read_square(&from, source, block.row + row, block.rows - ANE_MIN(row, block.rows),
                            offset, count, square);
                UNROLL
                for (size_t i = 0; i < LANES; i++)
                    store(to + (column + i) * stride + row, square[i]);
            }
        }
}

INLINE void pack(const ane_cpu_operand *from, int source, ane_cpu_block block, float *to,
                 size_t stride) {
    if (from->view.transposed)
        pack_transposed(*from, source, ane_cpu_block_transposed(block), to, stride);
    else
        pack_straight(*from, source, block, to, stride);
}

void ane_cpu_pack(const ane_cpu_operand *from, ane_cpu_block block, float *to, size_t stride) {
    if (!from->feed)
        pack(from, TENSOR, block, to, stride);
    else if (from->feed->element == ANE_U8)
        pack(from, ANE_U8, block, to, stride);
    else if (from->feed->element == ANE_F32)
        pack(from, ANE_F32, block, to, stride);
    else
        pack(from, ANE_I32, block, to, stride);
}

enum { SQUARE = 16 };
typedef uint8_t byte_vec __attribute__((vector_size(sizeof(vec))));

// In each group of 16 bytes, takes alternate bytes from the first (0) or second (1) halves of a
// and b.
INLINE byte_vec interleave_bytes(byte_vec a, byte_vec b, int half) {
#if defined(ANE_BUILD_AVX512)
    return (byte_vec)(half ? _mm512_unpackhi_epi8((__m512i)a, (__m512i)b)
                           : _mm512_unpacklo_epi8((__m512i)a, (__m512i)b));
#elif defined(ANE_BUILD_AVX2)
    return (byte_vec)(half ? _mm256_unpackhi_epi8((__m256i)a, (__m256i)b)
                           : _mm256_unpacklo_epi8((__m256i)a, (__m256i)b));
#else
#ifdef __clang__
#define PICK_BYTES(...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK_BYTES(...) __builtin_shuffle(a, b, (byte_vec){__VA_ARGS__})
#endif
    return half ? PICK_BYTES(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
                : PICK_BYTES(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
#endif
}

// Transposes 16 rows of bytes, each a vector long: to[c * ANE_CPU_DEPTH + r] = rows[r][offset + c].
// Each 16 bytes of the vectors form a square of their own.
INLINE void transpose_byte_squares(const void *const *rows, size_t offset, uint8_t *to) {
    byte_vec squares[SQUARE];
    UNROLL
    for (int i = 0; i < SQUARE; i++)
        memcpy(&squares[i], (const uint8_t *)rows[i] + offset, sizeof(byte_vec));
    UNROLL
    for (int round = 1; round < SQUARE; round *= 2) {
        byte_vec mixed[SQUARE];
        UNROLL
        for (int i = 0; i < SQUARE; i++)
            mixed[i] = interleave_bytes(squares[i / 2], squares[i / 2 + SQUARE / 2], i % 2);
        UNROLL
        for (int i = 0; i < SQUARE; i++) squares[i] = mixed[i];
    }
    UNROLL
    for (size_t i = 0; i < SQUARE; i++) {
        UNROLL
        for (size_t at = 0; at < sizeof(byte_vec); at += SQUARE)
            memcpy(to + (at + i) * ANE_CPU_DEPTH, (const uint8_t *)&squares[i] + at, SQUARE);
    }
}

void ane_cpu_transpose_bytes(const void *const *fed, ane_cpu_block block, uint8_t *to) {
    const size_t tall = sizeof(byte_vec);
    if (block.rows < tall || block.columns < SQUARE) {
        for (size_t column = 0; column < block.columns; column++)
            for (size_t row = 0; row < block.rows; row++)
                to[row * ANE_CPU_DEPTH + column] = ((const uint8_t *)fed[column])[block.row + row];
        return;
    }
    // Squares at the edge are moved back to overlap those before them, so that they are whole.
    for (size_t down = 0; down < block.rows; down += tall)
        for (size_t across = 0; across < block.columns; across += SQUARE) {
            size_t row = ANE_MIN(down, block.rows - tall);
            size_t column = ANE_MIN(across, block.columns - SQUARE);
            transpose_byte_squares(fed + column, block.row + row,
                                   to + row * ANE_CPU_DEPTH + column);
        }
}

// Transposes each of a stack of [m, n] matrices.
void KERNEL(transpose)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t m = step->matmul.m, n = step->matmul.n;
    ane_cpu_range matrices = ane_cpu_share(part, step->matmul.matrices, 1);
    for (size_t matrix = matrices.begin; matrix < matrices.end; matrix++) {
        ane_cpu_operand from = {.view.row_stride = n, .data = step->in[0] + matrix * m * n};
        float *to = step->out + matrix * m * n;
        for (size_t row = 0; row < m; row += LANES)
            for (size_t column = 0; column < n; column += LANES) {
                vec square[LANES];
                read_square(&from, TENSOR, row, m - row, column, n - column, square);
                for (size_t i = 0; i < ANE_MIN(n - column, LANES); i++)
                    store_some(to + (column + i) * m + row, square[i], m - row);
            }
    }
}
