// Chooses what a matmul prefetches into the cache.
#include "ane_train/cpu/kernels/matmul.h"

// With fewer rows than this, each would have too much to prefetch.
enum { LEAST_ROWS = 24 };

static size_t fed_size(const ane_rows *feed) {
    return feed->element == ANE_U8 ? 1 : sizeof(float);
}

static void add_stream(ane_cpu_prefetch *prefetch, ane_cpu_stream stream) {
    if (stream.lines && prefetch->count < ANE_LENGTH(prefetch->streams))
        prefetch->streams[prefetch->count++] = stream;
}

// Divides the prefetching of a portion of `floats` from `start` evenly among the rows of the pass.
static void add_span(ane_cpu_prefetch *prefetch, const pass *p, const float *start, size_t floats,
                     ane_cpu_portion portion) {
    ane_cpu_range all = ane_cpu_cut(portion, floats / ANE_CPU_LINE, 1);
    size_t count = all.end - all.begin, lines = ane_cpu_divide_up(count, p->c.rows);
    if (count)
        add_stream(prefetch, (ane_cpu_stream){start + all.begin * ANE_CPU_LINE, count / lines,
                                              lines, lines * ANE_CPU_LINE});
}

// Prefetches a portion of a block of a tensor.
static void add_block(ane_cpu_prefetch *prefetch, const pass *p, const float *data,
                      const ane_cpu_view *view, ane_cpu_block block, ane_cpu_portion portion) {
    if (!data || !block.rows) return;
    if (view->transposed) block = ane_cpu_block_transposed(block);
    if (!view->block) {
        ane_cpu_range lines =
            ane_cpu_cut(portion, ane_cpu_divide_up(block.columns, ANE_CPU_LINE), 1);
        size_t start =
            ane_cpu_view_offset(view, block.row, block.column + lines.begin * ANE_CPU_LINE);
        add_stream(prefetch, (ane_cpu_stream){data + start, block.rows, lines.end - lines.begin,
                                              view->row_stride});
        return;
    }
    size_t first = block.column - block.column % view->block;
    for (size_t at = first; at < block.column + block.columns; at += view->block)
        add_span(prefetch, p, data + ane_cpu_view_offset(view, block.row, at),
                 block.rows * view->row_stride, portion);
}

// Prefetches the block of B that the next pass will read, this pass's share of the next block of A,
// and after the last terms what the epilogue will read and write.
static void prefetch_tensors(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    const ane_cpu_matmul *matmul = j->matmul;
    ane_cpu_portion all = ane_cpu_equal_portion(0, 1);
    add_block(prefetch, p, j->b.data, &matmul->b, p->next_b, all);
    add_block(prefetch, p, j->a.from.data, &matmul->a, p->next_a,
              ane_cpu_equal_portion(p->index, p->count));
    if (p->terms.end < matmul->k || j->step->parameter) return;
    ane_cpu_block c = p->c;
    c.row += j->first_row;
    add_block(prefetch, p, j->step->out, &matmul->c, c, all);
    add_block(prefetch, p, j->step->in[ANE_CPU_IN_OTHER], &matmul->other, c, all);
}

// Fed rows lie anywhere in a data set, so the hardware cannot foresee them.
static void prefetch_fed_rows(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    const ane_cpu_operand *from = &j->a.from;
    ane_cpu_block next = p->next_a;
    bool same_rows = next.rows && next.row == p->c.row;
    if (!from->feed || from->view.transposed || !same_rows || p->index + 1 < p->count) return;
    size_t size = fed_size(from->feed);
    size_t end = ANE_MIN(next.column + next.columns + 64 / size, j->matmul->k);
    prefetch->fed = from->feed->rows + next.row;
    prefetch->fed_bytes = (ane_cpu_range){next.column * size + 63, end * size};
}

bool ane_cpu_choose_prefetch(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    prefetch->count = 0;
    prefetch->fed = NULL;
    // The sparse loop is short of loads already, so it gains only on the largest matrices.
    size_t least = j->a.sparse ? FAR_PAST_CACHE : PAST_CACHE;
    if (j->matmul->floats_per_part > least && p->c.rows >= LEAST_ROWS)
        prefetch_tensors(j, p, prefetch);
    prefetch_fed_rows(j, p, prefetch);
    return prefetch->count || prefetch->fed;
}
