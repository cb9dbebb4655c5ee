// Chooses what a matmul prefetches into the cache.
#include "ane_train/cpu/kernels/matmul.h"

// If a thread's share of the three matrices has more floats than this, they are unlikely to be in
// its L2 cache. The sparse loop is short of loads already, and gains only if they are far larger.
enum { LEAST_FLOATS = 90000, LEAST_FLOATS_IF_SPARSE = 400000 };
// With fewer rows than this, each would have too much to prefetch.
enum { LEAST_ROWS = 24 };

static size_t fed_size(const ane_rows *feed) {
    return feed->element == ANE_U8 ? 1 : sizeof(float);
}

static void add_stream(ane_cpu_prefetch *prefetch, ane_cpu_stream stream) {
    if (stream.lines && prefetch->count < ANE_LENGTH(prefetch->streams))
        prefetch->streams[prefetch->count++] = stream;
}

// Divides the prefetching of `floats` from `start` evenly among the rows of the pass.
static void add_span(ane_cpu_prefetch *prefetch, const pass *p, const float *start, size_t floats) {
    size_t lines = ane_cpu_divide_up(floats / ANE_CPU_LINE, p->c.rows);
    size_t stride = lines * ANE_CPU_LINE;
    add_stream(prefetch, (ane_cpu_stream){start, floats / stride, lines, stride});
}

// Prefetches a portion of each stored row of a block of a row-major operand.
static void add_block(ane_cpu_prefetch *prefetch, const ane_cpu_operand *from, ane_cpu_block block,
                      ane_cpu_portion portion) {
    if (from->view.transposed) block = ane_cpu_block_transposed(block);
    size_t stride = from->view.row_stride;
    ane_cpu_range lines = ane_cpu_cut(portion, ane_cpu_divide_up(block.columns, ANE_CPU_LINE), 1);
    const float *start = from->data + block.row * stride + block.column;
    add_stream(prefetch, (ane_cpu_stream){start + lines.begin * ANE_CPU_LINE, block.rows,
                                          lines.end - lines.begin, stride});
}

// Prefetches the block of B that the next pass will read.
static void prefetch_right(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    const ane_cpu_view *b = &j->b.view;
    if (j->b.feed || !p->next_b.rows) return;
    if (!b->block) {
        add_block(prefetch, &j->b, p->next_b, ane_cpu_equal_portion(0, 1));
        return;
    }
    ane_cpu_block stored = b->transposed ? ane_cpu_block_transposed(p->next_b) : p->next_b;
    const float *start = j->b.data + stored.row * b->row_stride;
    for (size_t at = stored.column; at < stored.column + stored.columns; at += b->block)
        add_span(prefetch, p, start + at / b->block * b->block_stride, stored.rows * b->row_stride);
}

// Each pass that uses a block of A prefetches its share of the next block.
static void prefetch_left(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    if (!j->a.from.feed && !j->a.from.view.block && p->next_a.rows)
        add_block(prefetch, &j->a.from, p->next_a, ane_cpu_equal_portion(p->index, p->count));
}

// Prefetches what the epilogue will read and write.
static void prefetch_result(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    size_t n = j->matmul->n, start = (j->first_row + p->c.row) * n + p->c.column;
    const float *tensors[] = {j->step->out, j->step->in[ANE_CPU_IN_OTHER]};
    for (size_t i = 0; i < ANE_LENGTH(tensors) && tensors[i]; i++)
        add_stream(prefetch, (ane_cpu_stream){tensors[i] + start, p->c.rows,
                                              ane_cpu_divide_up(p->c.columns, ANE_CPU_LINE), n});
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
    size_t least = j->a.sparse ? LEAST_FLOATS_IF_SPARSE : LEAST_FLOATS;
    if (j->matmul->floats_per_part > least && p->c.rows >= LEAST_ROWS) {
        prefetch_right(j, p, prefetch);
        prefetch_left(j, p, prefetch);
        if (p->terms.end == j->matmul->k && !j->step->parameter) prefetch_result(j, p, prefetch);
    }
    prefetch_fed_rows(j, p, prefetch);
    return prefetch->count || prefetch->fed;
}
