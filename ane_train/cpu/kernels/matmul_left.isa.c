// Prepares a block of A for the dense or the sparse loop. Copying A can cost a tenth as much as
// multiplying it, so rows are read where they lie if possible, and fed bytes become floats only for
// the dense loop.
#include "ane_train/cpu/kernels/matmul_left.h"

#include "ane_train/cpu/scratch.h"

// This many rows are packed and then searched for zeros while they are still in the L1 cache.
enum { CHUNK = 48 };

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
        if (mark) ane_cpu_mark_nonzeros(t, (ane_cpu_range){row, row + some.rows}, block.columns);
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
    ane_cpu_mark_nonzeros(t, (ane_cpu_range){0, block.rows}, block.columns);
    ane_cpu_choose_loop(t, block);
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

void ane_cpu_prepare_left_block(ane_cpu_left_block *terms, ane_cpu_block block) {
    terms->sparse = false;
    terms->bytes = NULL;
    terms->step = 1;
    terms->word_stride = WORD_TERMS;
    if (!ane_cpu_is_worth_searching(terms, block)) {
        prepare_dense(terms, block);
    } else if (terms->from.feed && terms->from.feed->element == ANE_U8) {
        prepare_bytes(terms, block);
    } else if (lies_in_panels(&terms->from)) {
        locate_rows(terms, block);
        ane_cpu_mark_nonzeros(terms, (ane_cpu_range){0, block.rows}, block.columns);
        ane_cpu_choose_loop(terms, block);
    } else {
        pack_floats(terms, block, true);
        ane_cpu_choose_loop(terms, block);
    }
}
