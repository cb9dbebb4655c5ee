// One pass of a matmul: it reads a block of B, sends strips of rows to the dense or the sparse
// loop, and uses each strip that is then complete. matmul.isa.c says where a pass fits in the
// whole.
#include "ane_train/cpu/kernels/matmul.h"

enum { STRIP = 48 };

void ane_cpu_use_strip(const job *j, ane_cpu_block strip, const float *sums, size_t width) {
    const ane_cpu_step *step = j->step;
    const ane_cpu_view *c = &j->matmul->c;
    strip.row += j->first_row;
    size_t start = ane_cpu_view_offset(c, strip.row, strip.column);
    if (!step->parameter) {
        ane_cpu_apply_epilogue(step, strip, &j->matmul->other, sums, width, step->out + start,
                               c->row_stride);
        return;
    }
    if (c->block) {
        ane_cpu_apply_gradient_span(j->run, step->parameter, start, strip.rows * width, sums);
        return;
    }
    for (size_t i = 0; i < strip.rows; i++)
        ane_cpu_apply_gradient_span(j->run, step->parameter, start + i * c->row_stride,
                                    strip.columns, sums + i * width);
}

// Returns a block of one panel of B, with rows that are `width` apart. It may be packed in `space`.
static const float *read_panel(const job *j, ane_cpu_block b, size_t width, float *space) {
    const float *stored = stored_panel(j, b.row, b.column);
    if (stored) return stored;
    if (b.columns + ANE_CPU_LINE <= width) fill_floats(space, 0, b.rows * width);
    ane_cpu_pack(&j->b, b, space, width);
    return space;
}

// The panels of B that a pass reads, and their sums.
typedef struct {
    size_t count, width;
    const float *b[MOST_TILE_PANELS];
    float *sums[MOST_TILE_PANELS];
} pass_panels;

// This function and the next multiply `rows` rows of the pass, from row `first` of its block of A.
static void multiply_dense_strip(const job *j, const pass *p, const pass_panels *with, size_t first,
                                 size_t rows, const ane_cpu_prefetch *prefetch) {
    size_t depth = p->terms.end - p->terms.begin;
    // If A lies in panels, each word of its terms is a run of its own.
    size_t runs = j->a.word_stride == WORD_TERMS * j->a.step ? 1 : depth / WORD_TERMS;
    ane_cpu_multiply_dense(&(ane_cpu_multiply_args){.rows = rows,
                                                    .columns = with->width,
                                                    .a = j->a.floats,
                                                    .offsets = j->a.offsets + first,
                                                    .runs = runs,
                                                    .run_stride = j->a.word_stride,
                                                    .run_length = depth / runs,
                                                    .step = j->a.step,
                                                    .b = with->b[0],
                                                    .sums = with->sums[0],
                                                    .b_stride = with->width,
                                                    .sums_stride = with->width,
                                                    .add = p->terms.begin > 0,
                                                    .prefetch = prefetch,
                                                    .prefetch_row = first});
}

static void multiply_sparse_strip(const job *j, const pass *p, const pass_panels *with,
                                  size_t first, size_t rows, const ane_cpu_prefetch *prefetch) {
    const ane_cpu_left_block *a = &j->a;
    // An earlier pass may have taken the first word of A's terms.
    size_t word = p->terms.begin % ANE_CPU_DEPTH / WORD_TERMS, skipped = word * a->word_stride;
    ane_cpu_sparse_args args = {
        .tile = SPARSE_TILES[a->tile].panels == with->count ? a->tile : 0,
        .width = with->width,
        .words = ane_cpu_divide_up(p->terms.end - p->terms.begin, WORD_TERMS),
        .a = a->bytes ? (const void *)(a->bytes + skipped) : a->floats + skipped,
        .bytes = a->bytes,
        .word_stride = a->word_stride,
        .b = {with->b[0], with->b[1]},
        .add = p->terms.begin > 0};
    // Streams are prefetched a few rows at a time, since a long burst would stall the processor.
    size_t some = prefetch && prefetch->count ? 2 * MOST_TILE_ROWS : rows;
    for (size_t row = 0; row < rows; row += some) {
        args.rows = ANE_MIN(rows - row, some);
        args.offsets = a->offsets + first + row;
        args.nonzeros = a->nonzeros + word * ANE_CPU_ROW_BLOCK + first + row;
        for (size_t i = 0; i < with->count; i++) args.sums[i] = with->sums[i] + row * with->width;
        prefetch_rows(prefetch, first + row, args.rows);
        ane_cpu_multiply_sparse(&args);
    }
}

void ane_cpu_run_pass(const job *j, const pass *p, float *sums) {
    ane_cpu_block c = p->c;
    size_t k = j->matmul->k, full = j->matmul->width, depth = p->terms.end - p->terms.begin;
    pass_panels with = {.count = c.columns > full ? 2 : 1, .width = row_width(j, c.column)};
    size_t columns[MOST_TILE_PANELS];
    for (size_t i = 0; i < with.count; i++) {
        columns[i] = ANE_MIN(c.columns - i * full, full);
        ane_cpu_block b = {p->terms.begin, depth, c.column + i * full, columns[i]};
        with.b[i] = read_panel(j, b, with.width, j->packed_b + i * WORD_TERMS * full);
    }
    ane_cpu_prefetch chosen;
    const ane_cpu_prefetch *prefetch = ane_cpu_choose_prefetch(j, p, &chosen) ? &chosen : NULL;
    // A strip is used while it is in the L1 cache. The update of a large weight does better on a
    // long span, in which it can prefetch the weight and its state.
    bool long_spans = j->step->parameter && j->matmul->floats_per_part > FAR_PAST_CACHE;
    size_t strip = long_spans ? c.rows : STRIP;
    for (size_t row = 0; row < c.rows; row += strip) {
        size_t rows = ANE_MIN(c.rows - row, strip);
        // If one pass takes all the terms, every strip can use the same memory.
        for (size_t i = 0; i < with.count; i++)
            with.sums[i] = sums + i * j->sums_rows * full + (depth == k ? 0 : row * with.width);
        if (j->a.sparse)
            multiply_sparse_strip(j, p, &with, row, rows, prefetch);
        else
            multiply_dense_strip(j, p, &with, row, rows, prefetch);
        for (size_t i = 0; p->terms.end == k && i < with.count; i++)
            ane_cpu_use_strip(j,
                              (ane_cpu_block){c.row + row, rows, c.column + i * full, columns[i]},
                              with.sums[i], with.width);
    }
}
