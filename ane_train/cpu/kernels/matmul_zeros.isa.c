// Finds the zeros in a block of a matmul's left operand A, and chooses the inner loop by them.
#include "ane_train/cpu/kernels/matmul_left.h"

// These are rough costs in cycles. The dense loop takes the first for each vector of a term. A
// multiply-add must wait the second for the one before it. The end of each word of terms costs the
// sparse loop the third, as the processor cannot predict it.
static const float DENSE_CYCLES = 0.55f, LATENCY = 4.5f, CYCLES_FOR_A_WORD = 20;

// Returns the sparse loop's time over the dense loop's, if it computes this share of the terms.
static float relative_cost(ane_cpu_sparse_tile tile, size_t width, float density) {
    float vectors = (float)(tile.rows * tile.panels * width) / LANES;
    float term = density * ANE_MAX(LATENCY, tile.cycles * vectors) + CYCLES_FOR_A_WORD / WORD_TERMS;
    return term / (DENSE_CYCLES * vectors);
}

// Returns the share of the block's terms that tiles of `tile_rows` rows would have to compute. It
// looks at only a quarter of the rows.
INLINE float density_of(const ane_cpu_left_block *t, ane_cpu_block block, size_t tile_rows) {
    size_t marked = 0, tiles = 0;
    for (size_t first = 0; first < block.rows; first += 4 * MOST_TILE_ROWS) {
        UNROLL
        for (size_t row = first; row < first + MOST_TILE_ROWS; row += tile_rows, tiles++)
            for (size_t word = 0; word * WORD_TERMS < block.columns; word++) {
                uint64_t bits = 0;
                UNROLL
                for (size_t i = 0; i < tile_rows; i++)
                    bits |=
                        t->nonzeros[word * ANE_CPU_ROW_BLOCK + ANE_MIN(row + i, block.rows - 1)];
                marked += (size_t)__builtin_popcountll(bits);
            }
    }
    return (float)marked / (float)(tiles * block.columns);
}

void ane_cpu_choose_loop(ane_cpu_left_block *t, ane_cpu_block block) {
    float least = 1;
    UNROLL
    for (size_t i = 0; i < ANE_LENGTH(SPARSE_TILES); i++) {
        ane_cpu_sparse_tile tile = SPARSE_TILES[i];
        if (tile.panels > 1 && (tile.panels > t->panels || t->width != ANE_CPU_PANEL)) continue;
        float density = density_of(t, block, tile.rows);
        float cost = relative_cost(tile, t->width, density);
        if (i == 0) t->seeks_zeros = density < 0.98f;
        if (cost >= least) continue;
        least = cost;
        t->sparse = true;
        t->tile = i;
    }
}

// Returns a bit for each of up to 32 floats, which is set if the float is not zero. It relies on
// the floats being whole cache lines, or padded to them with zeros.
INLINE uint64_t mark_floats(const float *from, size_t count) {
    uint32_t bits = nonzero_bits_of_32(from);
    return count > ANE_CPU_LINE ? bits : bits & 0xFFFF;
}

// Marks the nonzero values among `count` terms of these rows, from the first term of `word`.
INLINE void mark_word(ane_cpu_left_block *t, bool bytes, ane_cpu_range rows, size_t word,
                      size_t count) {
    const uint8_t *byte_rows = t->bytes;
    const float *float_rows = t->floats;
    for (size_t i = rows.begin; i < rows.end; i++) {
        size_t at = t->offsets[i] + word * t->word_stride;
        uint64_t bits = bytes ? nonzero_bits_of_bytes(byte_rows + at, count)
                              : mark_floats(float_rows + at, count);
        if (!bytes && count > 32) bits |= mark_floats(float_rows + at + 32, count - 32) << 32;
        t->nonzeros[word * ANE_CPU_ROW_BLOCK + i] = bits;
    }
}

INLINE void mark_rows(ane_cpu_left_block *t, bool bytes, ane_cpu_range rows, size_t terms) {
    size_t word = 0;
    for (; word < terms / WORD_TERMS; word++) mark_word(t, bytes, rows, word, WORD_TERMS);
    if (terms % WORD_TERMS) mark_word(t, bytes, rows, word, terms % WORD_TERMS);
}

void ane_cpu_mark_nonzeros(ane_cpu_left_block *t, ane_cpu_range rows, size_t terms) {
    if (t->bytes)
        mark_rows(t, true, rows, terms);
    else
        mark_rows(t, false, rows, terms);
}

// Returns whether the first stored row of a tensor's block has no zero. The block is then unlikely
// to have enough of them to repay a search.
static bool starts_without_zeros(const ane_cpu_operand *from, ane_cpu_block block) {
    if (from->feed) return false;
    if (from->view.transposed) block = ane_cpu_block_transposed(block);
    const float *row = from->data + ane_cpu_view_offset(&from->view, block.row, block.column);
    if (from->view.block)
        block.columns = ANE_MIN(block.columns, ANE_CPU_PANEL - block.column % ANE_CPU_PANEL);
    size_t nonzeros = 0;
    for (size_t i = 0; i < block.columns; i += LANES)
        nonzeros += (size_t)__builtin_popcount(nonzero_bits(load_some(row + i, block.columns - i)));
    return nonzeros == block.columns;
}

bool ane_cpu_is_worth_searching(const ane_cpu_left_block *t, ane_cpu_block block) {
    // A panel can be so narrow that skipping even three quarters of the terms would gain nothing.
    bool narrow = relative_cost(SPARSE_TILES[0], t->width, 0.25f) >= 1;
    return t->seeks_zeros && !narrow && !starts_without_zeros(&t->from, block);
}
