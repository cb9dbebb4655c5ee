// Chooses what a matmul prefetches into the cache.
#include "ane_train/cpu/kernels/matmul.h"

static size_t fed_size(const ane_rows *feed) {
    return feed->element == ANE_U8 ? 1 : sizeof(float);
}

static void add_stream(ane_cpu_prefetch *prefetch, ane_cpu_stream stream) {
    if (stream.lines && prefetch->count < ANE_LENGTH(prefetch->streams))
        prefetch->streams[prefetch->count++] = stream;
}

// Divides the prefetching of `floats` from `start` evenly among the rows of the pass.
static void add_span(ane_cpu_prefetch *prefetch, const pass *p, const float *start, size_t floats) {
    size_t lines = floats / ANE_CPU_LINE / p->c.rows;
    add_stream(prefetch, (ane_cpu_stream){start, p->c.rows, lines, lines * ANE_CPU_LINE});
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

// Prefetches the panel of B that the next pass will read.
static void prefetch_right(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    const ane_cpu_matmul *matmul = j->matmul;
    const ane_cpu_view *b = &j->b.view;
    if (j->b.feed || p->next_term >= matmul->k) return;
    size_t terms = ANE_MIN(matmul->k - p->next_term, ANE_CPU_DEPTH);
    size_t columns = ANE_MIN(matmul->n - p->next_column, matmul->width);
    if (!b->block) {
        add_block(prefetch, &j->b, (ane_cpu_block){p->next_term, terms, p->next_column, columns},
                  ane_cpu_equal_portion(0, 1));
    } else if (!b->transposed) {
        add_span(prefetch, p, stored_panel(j, p->next_term, p->next_column), terms * b->block);
    } else {
        const float *start = j->b.data + p->next_column * b->row_stride;
        for (size_t term = p->next_term; term < p->next_term + terms; term += b->block)
            add_span(prefetch, p, start + term / b->block * b->block_stride,
                     columns * b->row_stride);
    }
}

// Each pass that uses a block of A prefetches its share of the next block.
static void prefetch_left(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    if (!j->a.from.feed && !j->a.from.view.block && p->next_a.rows)
        add_block(prefetch, &j->a.from, p->next_a, ane_cpu_equal_portion(p->panel, p->panels));
}

// Prefetches what the epilogue will read and write.
static void prefetch_result(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    size_t n = j->matmul->n, start = (j->first_row + p->c.row) * n + p->c.column;
    const float *tensors[] = {j->step->out, j->step->in[ANE_CPU_IN_OTHER]};
    for (size_t i = 0; i < ANE_LENGTH(tensors) && tensors[i]; i++)
        add_stream(prefetch, (ane_cpu_stream){tensors[i] + start, p->c.rows,
                                              ane_cpu_divide_up(p->c.columns, ANE_CPU_LINE), n});
}

// Prefetches the weights and optimizer state that the update will touch, or else the stored
// gradient. Only long sums leave time for that. Otherwise the hardware does better.
static void prefetch_parameter(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    if (p->terms.begin == 0 || !j->matmul->c.block) return;
    size_t start = offset_in_parameter(j, p->c.row, p->c.column), width = j->matmul->width;
    for (ane_store_array array = 0; array < ANE_STORE_AVERAGE; array++) {
        const float *values = j->step->parameter->arrays[array];
        if (values && (array != ANE_STORE_GRADIENT) == (j->run->use == ANE_GRADIENTS_UPDATE))
            add_stream(prefetch,
                       (ane_cpu_stream){values + start, p->c.rows, width / ANE_CPU_LINE, width});
    }
}

// Fed rows lie anywhere in a data set, so the hardware cannot foresee them.
static void prefetch_fed_rows(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    if (!j->a.from.feed || j->a.from.view.transposed || p->next_term <= p->terms.begin) return;
    size_t size = fed_size(j->a.from.feed);
    size_t end = ANE_MIN(p->next_term + ANE_CPU_DEPTH + 64 / size, j->matmul->k);
    prefetch->fed = j->a.from.feed->rows + p->c.row;
    prefetch->fed_bytes = (ane_cpu_range){p->next_term * size + 63, end * size};
}

bool ane_cpu_choose_prefetch(const job *j, const pass *p, ane_cpu_prefetch *prefetch) {
    prefetch->count = 0;
    prefetch->fed = NULL;
    bool streams = j->matmul->streams && p->c.rows >= STRIP;
    // The sparse loop is short of loads already, so it prefetches only weights.
    if (streams && (!j->a.sparse || j->b.view.block)) prefetch_right(j, p, prefetch);
    if (streams && !j->a.sparse) {
        prefetch_left(j, p, prefetch);
        if (p->terms.end == j->matmul->k)
            (j->step->parameter ? prefetch_parameter : prefetch_result)(j, p, prefetch);
    }
    prefetch_fed_rows(j, p, prefetch);
    return prefetch->count || prefetch->fed;
}

void ane_cpu_prefetch_next_batch(job *j) {
    enum { MOST_BYTES = 1024 };
    if (!j->a.from.feed || !j->a.from.view.transposed || !j->run->next) return;
    const ane_rows *next = &j->run->next->feeds[j->a.from.view.input->attributes.index];
    size_t bytes = ANE_MIN(next->row_length * fed_size(next), MOST_BYTES);
    size_t strips = ane_cpu_divide_up(j->matmul->m, STRIP), rows = (size_t)j->run->next->rows;
    for (size_t i = 0; i * strips < rows && j->fetched_rows < j->run->next->rows; i++) {
        const char *row = next->rows[j->fetched_rows++];
        for (size_t at = 0; at < bytes; at += 64) __builtin_prefetch(row + at, 0, 2);
        __builtin_prefetch(row + bytes - 1, 0, 2);
    }
}
