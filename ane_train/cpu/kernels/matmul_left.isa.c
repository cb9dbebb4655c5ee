// Prepares a block of A, and chooses the dense or the sparse loop by counting its zeros. Copying A
// can cost a tenth as much as multiplying it, so rows are read where they lie if possible, and fed
// bytes become floats only for the dense loop.
#include "ane_train/cpu/kernels/matmul_left.h"

#include "ane_train/cpu/scratch.h"

// This many rows are packed and then searched for zeros while they are still in the L1 cache.
enum { CHUNK = 48 };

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

static void choose_loop(ane_cpu_left_block *t, ane_cpu_block block) {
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
// packed floats being padded with zeros to a whole cache line.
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

// Returns the lowest address of the block's fed rows, and sets each row's offset from it.
static const void *locate_fed_rows(ane_cpu_left_block *t, ane_cpu_block block,
                                   size_t element_size) {
    const void *const *rows = t->from.feed->rows + block.row;
    const void *lowest = rows[0];
    for (size_t i = 1; i < block.rows; i++)
        if ((uintptr_t)rows[i] < (uintptr_t)lowest) lowest = rows[i];
    for (size_t i = 0; i < block.rows; i++)
        t->offsets[i] = ((uintptr_t)rows[i] - (uintptr_t)lowest) / element_size + block.column;
    return lowest;
}

static void pack_floats(ane_cpu_left_block *t, ane_cpu_block block, bool mark) {
    t->floats = t->packed;
    space_evenly(t->offsets, block.rows, ANE_CPU_PACKED_STRIDE);
    for (size_t row = 0; row < block.rows; row += CHUNK) {
        ane_cpu_block some = {block.row + row, ANE_MIN(block.rows - row, CHUNK), block.column,
                              block.columns};
        ane_cpu_pack(&t->from, some, t->packed + row * ANE_CPU_PACKED_STRIDE,
                     ANE_CPU_PACKED_STRIDE);
        if (mark) mark_rows(t, false, (ane_cpu_range){row, row + some.rows}, block.columns);
    }
}

static void prepare_bytes(ane_cpu_left_block *t, ane_cpu_block block) {
    if (t->from.view.transposed) {
        ane_cpu_transpose_bytes(t->from.feed->rows + block.column, block, t->transposed_bytes);
        t->bytes = t->transposed_bytes;
        space_evenly(t->offsets, block.rows, ANE_CPU_DEPTH);
    } else {
        t->bytes = locate_fed_rows(t, block, 1);
    }
    mark_rows(t, true, (ane_cpu_range){0, block.rows}, block.columns);
    choose_loop(t, block);
    if (t->sparse) return;
    t->bytes = NULL;
    pack_floats(t, block, false);
}

// Returns whether A is a tensor in panels, and not transposed. Each word of a row's terms is then a
// row of one panel.
static bool lies_in_panels(const ane_cpu_operand *from) {
    _Static_assert((int)ANE_CPU_PANEL == (int)WORD_TERMS, "a panel must be one word of terms");
    return from->view.block && !from->view.transposed;
}

// Reads the rows of a tensor that is not transposed where they lie.
static void locate_rows(ane_cpu_left_block *t, ane_cpu_block block) {
    const ane_cpu_view *view = &t->from.view;
    t->floats = t->from.data + ane_cpu_view_offset(view, block.row, block.column);
    t->word_stride = ane_cpu_view_offset(view, 0, WORD_TERMS);
    space_evenly(t->offsets, block.rows, view->row_stride);
}

// Reads the rows of a transposed tensor, which are stored as columns, where they lie.
static void locate_columns(ane_cpu_left_block *t, ane_cpu_block block) {
    const ane_cpu_view *view = &t->from.view;
    size_t panel_stride = ane_cpu_view_offset(view, 0, ANE_CPU_PANEL);
    t->floats = t->from.data + block.column * view->row_stride;
    t->step = view->row_stride;
    t->word_stride = WORD_TERMS * t->step;
    for (size_t i = 0, row = block.row; i < block.rows; i++, row++)
        t->offsets[i] = row / ANE_CPU_PANEL * panel_stride + row % ANE_CPU_PANEL;
}

static void prepare_dense(ane_cpu_left_block *t, ane_cpu_block block) {
    const ane_cpu_operand *from = &t->from;
    size_t stride = from->view.row_stride;
    bool read_once = t->width == ANE_CPU_LINE, tensor = !from->feed;
    // Rows that are a multiple of 2 KiB apart would crowd a few of the caches' sets.
    bool straight = !from->view.transposed && (read_once || stride % 512);
    if (tensor && straight) {
        locate_rows(t, block);
    } else if (tensor && read_once) {
        locate_columns(t, block);
    } else if (straight && from->feed && from->feed->element == ANE_F32) {
        t->floats = locate_fed_rows(t, block, sizeof(float));
    } else {
        pack_floats(t, block, false);
    }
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

void ane_cpu_prepare_left_block(ane_cpu_left_block *terms, ane_cpu_block block) {
    terms->sparse = false;
    terms->bytes = NULL;
    terms->step = 1;
    terms->word_stride = WORD_TERMS;
    // A panel can be so narrow that skipping even three quarters of the terms would gain nothing.
    bool narrow = relative_cost(SPARSE_TILES[0], terms->width, 0.25f) >= 1;
    if (!terms->seeks_zeros || narrow || starts_without_zeros(&terms->from, block)) {
        prepare_dense(terms, block);
    } else if (terms->from.feed && terms->from.feed->element == ANE_U8) {
        prepare_bytes(terms, block);
    } else if (lies_in_panels(&terms->from)) {
        locate_rows(terms, block);
        mark_rows(terms, false, (ane_cpu_range){0, block.rows}, block.columns);
        choose_loop(terms, block);
    } else {
        pack_floats(terms, block, true);
        choose_loop(terms, block);
    }
}
