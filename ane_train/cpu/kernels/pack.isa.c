// Copying blocks of matrices, transposed or not, from tensors, the store or fed rows.
#include "ane_train/cpu/kernels/kernels.h"

// How to read stored rows: a fed element type, or this.
enum { TENSOR = -1 };

INLINE size_t column_place(const ane_cpu_view *view, size_t column) {
    return view->block ? column / view->block * view->block_stride + column % view->block : column;
}

INLINE vec read_stored(const ane_cpu_operand *from, int source, size_t row, size_t place,
                       size_t count) {
    if (source == TENSOR) return load_some(from->data + row * from->view.row_stride + place, count);
    const void *fed = from->feed->rows[row];
    if (source == ANE_U8) return load_bytes((const uint8_t *)fed + place, count) * ANE_BYTE_SCALE;
    vec bits = load_some((const float *)fed + place, count);
    return source == ANE_I32 ? __builtin_convertvector((ivec)bits, vec) : bits;
}

// Here and below, `block` is of the stored matrix.
INLINE void pack_straight(ane_cpu_operand from, int source, ane_block block, float *to,
                          size_t stride) {
    size_t place = column_place(&from.view, block.column), whole = block.columns / LANES * LANES;
    size_t padded = ane_round_up(block.columns, ANE_LINE);
    for (size_t row = block.row; row < block.row + block.rows; row++, to += stride) {
        size_t i = 0;
        for (; i < whole; i += LANES)
            store(to + i, read_stored(&from, source, row, place + i, LANES));
        for (; i < padded; i += LANES)
            store(to + i, i < block.columns
                              ? read_stored(&from, source, row, place + i, block.columns - i)
                              : splat(0));
    }
}

INLINE void read_square(const ane_cpu_operand *from, int source, size_t row, size_t rows,
                        size_t place, size_t columns, vec square[LANES]) {
    if (rows >= LANES && columns >= LANES) {
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            square[i] = read_stored(from, source, row + i, place, LANES);
    } else {
        vec edge[LANES] = {0};
        for (size_t i = 0; i < ANE_MIN(rows, LANES); i++)
            edge[i] = read_stored(from, source, row + i, place, columns);
        UNROLL
        for (size_t i = 0; i < LANES; i++) square[i] = edge[i];
    }
    transpose(square);
}

INLINE void pack_transposed(ane_cpu_operand from, int source, ane_block block, float *to,
                            size_t stride) {
    // A line's worth of rows at a time, so that the lines that are written are finished soon.
    for (size_t band = 0; band < block.rows; band += ANE_LINE)
        for (size_t column = 0; column < block.columns; column += LANES) {
            size_t place = column_place(&from.view, block.column + column);
            for (size_t row = band; row < band + ANE_LINE; row += LANES) {
                vec square[LANES];
                read_square(&from, source, block.row + row, block.rows - ANE_MIN(row, block.rows),
                            place, block.columns - column, square);
                UNROLL
                for (size_t i = 0; i < LANES; i++)
                    store(to + (column + i) * stride + row, square[i]);
            }
        }
}

INLINE void pack(const ane_cpu_operand *from, int source, ane_block block, float *to,
                 size_t stride) {
    if (from->view.transposed)
        pack_transposed(*from, source,
                        (ane_block){block.column, block.columns, block.row, block.rows}, to,
                        stride);
    else
        pack_straight(*from, source, block, to, stride);
}

void ane_pack(const ane_cpu_operand *from, ane_block block, float *to, size_t stride) {
    if (!from->feed)
        pack(from, TENSOR, block, to, stride);
    else if (from->feed->element == ANE_U8)
        pack(from, ANE_U8, block, to, stride);
    else if (from->feed->element == ANE_F32)
        pack(from, ANE_F32, block, to, stride);
    else
        pack(from, ANE_I32, block, to, stride);
}

typedef uint8_t byte_line __attribute__((vector_size(ANE_LINE)));

#ifdef __clang__
#define PICK_BYTES(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK_BYTES(a, b, ...) __builtin_shuffle(a, b, (byte_line){__VA_ARGS__})
#endif

// From place `place` of 16 stored rows.
INLINE void transpose_byte_square(const void *const *rows, size_t place, uint8_t *to) {
    byte_line square[ANE_LINE];
    UNROLL
    for (int i = 0; i < ANE_LINE; i++)
        memcpy(&square[i], (const uint8_t *)rows[i] + place, ANE_LINE);
    UNROLL
    for (int round = 1; round < ANE_LINE; round *= 2) {
        byte_line mixed[ANE_LINE];
        UNROLL
        for (int i = 0; i < ANE_LINE; i += 2) {
            byte_line a = square[i / 2], b = square[(i + ANE_LINE) / 2];
            mixed[i] = PICK_BYTES(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            mixed[i + 1] =
                PICK_BYTES(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
        UNROLL
        for (int i = 0; i < ANE_LINE; i++) square[i] = mixed[i];
    }
    UNROLL
    for (int i = 0; i < ANE_LINE; i++) memcpy(to + i * ANE_DEPTH, &square[i], ANE_LINE);
}

void ane_transpose_bytes(const void *const *fed, ane_block block, uint8_t *to) {
    if (block.rows < ANE_LINE || block.columns < ANE_LINE) {
        for (size_t row = 0; row < block.rows; row++)
            for (size_t column = 0; column < block.columns; column++)
                to[row * ANE_DEPTH + column] = ((const uint8_t *)fed[column])[block.row + row];
        return;
    }
    // The last squares overlap those before them.
    for (size_t down = 0; down < block.rows; down += ANE_LINE)
        for (size_t across = 0; across < block.columns; across += ANE_LINE) {
            size_t row = ANE_MIN(down, block.rows - ANE_LINE);
            size_t column = ANE_MIN(across, block.columns - ANE_LINE);
            transpose_byte_square(fed + column, block.row + row, to + row * ANE_DEPTH + column);
        }
}

// Transposes each of a stack of [m, n] matrices.
void KERNEL(transpose)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t m = step->product.m, n = step->product.n;
    ane_cpu_range matrices = ane_cpu_share(part, step->product.matrices, 1);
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
