// Prepares a block of A, and chooses the dense or the sparse loop by counting its zeros. Copying A
// can cost a tenth as much as multiplying it, so rows are read where they lie if possible, and fed
// bytes become floats only for the dense loop.
#include "ane_train/cpu/kernels/matmul_left.h"

#include "ane_train/cpu/scratch.h"

// This many rows are packed and then searched for zeros while they are still in the L1 cache.
enum { CHUNK = 48 };

// Returns the share of nonzero terms below which the sparse loop is faster. A term costs the dense
// loop 0.5 cycles for each vector. It costs the sparse loop 0.65, and at least the 4.5 cycles that
// one multiply-add must wait for the one before it.
static float break_even_density(size_t width) {
    float vectors = (float)(SPARSE_ROWS * width) / LANES;
    return 0.5f * vectors / ANE_MAX(4.5f, 0.65f * vectors);
}

// Returns the share of these rows' terms that the sparse loop would have to compute.
static float density_of(const ane_cpu_nonzeros *nonzeros, size_t rows, size_t terms) {
    size_t marked = 0;
    for (size_t i = 0; i < rows; i += SPARSE_ROWS)
        for (size_t word = 0; word < ANE_CPU_DEPTH / 64; word++)
            marked += (size_t)__builtin_popcountll(
                ane_cpu_nonzero_terms(nonzeros + i, ANE_MIN(rows - i, SPARSE_ROWS), word));
    return (float)marked / (float)(ane_cpu_divide_up(rows, SPARSE_ROWS) * terms);
}

// Returns a bit for each of up to 32 terms from `at`, which is set if the term is not zero. It
// relies on packed floats being padded with zeros to a whole cache line.
INLINE uint64_t mark_some(const void *row, bool bytes, size_t at, size_t terms) {
    if (at >= terms) return 0;
    size_t left = terms - at;
    if (bytes) {
        const uint8_t *from = (const uint8_t *)row + at;
        uint32_t bits = left >= 32 ? nonzero_bits_of_32_bytes(from) : 0;
        for (size_t i = 0; left < 32 && i < left; i++) bits |= (uint32_t)(from[i] != 0) << i;
        return bits;
    }
    uint32_t bits = nonzero_bits_of_32((const float *)row + at);
    return left > ANE_CPU_LINE ? bits : bits & 0xFFFF;
}

INLINE void mark_each(ane_cpu_left_block *t, bool bytes, ane_cpu_range rows, size_t terms) {
    const uint8_t *byte_rows = t->bytes;
    const float *float_rows = t->floats;
    for (size_t i = rows.begin; i < rows.end; i++) {
        const void *row =
            bytes ? (const void *)(byte_rows + t->offsets[i]) : float_rows + t->offsets[i];
        UNROLL
        for (size_t at = 0; at < ANE_CPU_DEPTH; at += 64)
            t->nonzeros[i].words[at / 64] =
                mark_some(row, bytes, at, terms) | mark_some(row, bytes, at + 32, terms) << 32;
    }
}

INLINE void mark_rows(ane_cpu_left_block *t, bool bytes, ane_cpu_range rows, size_t terms) {
    if (terms == ANE_CPU_DEPTH)
        mark_each(t, bytes, rows, ANE_CPU_DEPTH);
    else
        mark_each(t, bytes, rows, terms);
}

static void choose_loop(ane_cpu_left_block *t, ane_cpu_block block) {
    float density = density_of(t->nonzeros, block.rows, block.columns);
    t->sparse = density < break_even_density(t->width);
    t->seeks_zeros = density < 0.98f;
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

static void prepare_dense(ane_cpu_left_block *t, ane_cpu_block block) {
    const ane_cpu_operand *from = &t->from;
    size_t stride = from->view.row_stride;
    bool read_once = t->width == ANE_CPU_LINE, tensor = !from->feed && !from->view.block;
    // Rows that are a multiple of 2 KiB apart would crowd a few of the caches' sets.
    bool straight = !from->view.transposed && (read_once || stride % 512);
    if (tensor && straight) {
        t->floats = from->data + block.row * stride + block.column;
        space_evenly(t->offsets, block.rows, stride);
    } else if (tensor && read_once) {
        t->floats = from->data + block.column * stride + block.row;
        t->step = stride;
        space_evenly(t->offsets, block.rows, 1);
    } else if (straight && from->feed && from->feed->element == ANE_F32) {
        t->floats = locate_fed_rows(t, block, sizeof(float));
    } else {
        pack_floats(t, block, false);
    }
}

// Returns whether the first stored row of a tensor's block has no zero. The block is then unlikely
// to have enough of them to repay a search.
static bool starts_without_zeros(const ane_cpu_operand *from, ane_cpu_block block) {
    if (from->feed || from->view.block) return false;
    if (from->view.transposed) block = ane_cpu_block_transposed(block);
    const float *row = from->data + block.row * from->view.row_stride + block.column;
    size_t nonzeros = 0;
    for (size_t i = 0; i < block.columns; i += LANES)
        nonzeros += (size_t)__builtin_popcount(nonzero_bits(load_some(row + i, block.columns - i)));
    return nonzeros == block.columns;
}

void ane_cpu_prepare_left_block(ane_cpu_left_block *terms, ane_cpu_block block) {
    terms->sparse = false;
    terms->bytes = NULL;
    terms->step = 1;
    if (!terms->seeks_zeros || break_even_density(terms->width) <= 0.25f ||
        starts_without_zeros(&terms->from, block)) {
        prepare_dense(terms, block);
    } else if (terms->from.feed && terms->from.feed->element == ANE_U8) {
        prepare_bytes(terms, block);
    } else {
        pack_floats(terms, block, true);
        choose_loop(terms, block);
    }
}
