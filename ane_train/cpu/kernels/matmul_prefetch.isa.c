// Chooses what a matmul prefetches into the cache.
#include "ane_train/cpu/kernels/matmul.h"

static size_t fed_size(const ane_rows *feed) {
    return feed->element == ANE_U8 ? 1 : sizeof(float);
}

static void add_stream(ane_cpu_prefetch *prefetch, const float *start, size_t lines) {
    prefetch->streams[prefetch->count] = start;
    prefetch->lines[prefetch->count++] = lines;
}

// Divides the prefetching of `floats` from `start` evenly among the rows of the pass.
static void add_share(ane_cpu_prefetch *prefetch, const pass *p, size_t row, const float *start,
                      size_t floats) {
    size_t lines = floats / ANE_CPU_LINE / p->c.rows;
    add_stream(prefetch, start + row * lines * ANE_CPU_LINE, lines);
}

// Prefetches the weights that the next pass will read as B.
static void prefetch_weights(const job *j, const pass *p, size_t row, ane_cpu_prefetch *prefetch) {
    const ane_cpu_matmul *matmul = j->matmul;
    const ane_cpu_view *b = &j->b.view;
    if (!b->block || p->next_term >= matmul->k || p->c.rows < STRIP) return;
    size_t terms = ANE_MIN(matmul->k - p->next_term, ANE_CPU_DEPTH);
    if (!b->transposed) {
        add_share(prefetch, p, row, stored_panel(j, p->next_term, p->next_column),
                  terms * b->block);
        return;
    }
    size_t floats = ANE_MIN(matmul->n - p->next_column, matmul->width) * b->row_stride;
    const float *start = j->b.data + p->next_column * b->row_stride;
    for (size_t term = 0; term < terms && prefetch->count < ANE_LENGTH(prefetch->lines);
         term += b->block)
        add_share(prefetch, p, row, start + (p->next_term + term) / b->block * b->block_stride,
                  floats);
}

// Prefetches the weights and optimizer state that this strip's update will touch. Only long, dense
// sums leave time for that. Otherwise the hardware's own prefetching does better.
static void prefetch_update(const job *j, const pass *p, size_t row, ane_cpu_prefetch *prefetch) {
    if (j->a.sparse || p->terms.begin == 0) return;
    if (!j->matmul->c.block || p->terms.end < j->matmul->k) return;
    static const ane_store_array arrays[] = {ANE_STORE_VALUE, ANE_STORE_STATE_0, ANE_STORE_STATE_1};
    size_t start = offset_in_parameter(j, p->c.row + row, p->c.column);
    for (size_t i = 0; j->run->use == ANE_GRADIENTS_UPDATE && i < ANE_LENGTH(arrays); i++)
        add_stream(prefetch, j->step->parameter->arrays[arrays[i]] + start,
                   j->matmul->width / ANE_CPU_LINE);
}

void ane_cpu_choose_prefetch(const job *j, const pass *p, size_t row, ane_cpu_prefetch *prefetch) {
    prefetch->count = 0;
    prefetch->fed = NULL;
    if (j->matmul->streams)
        (j->step->parameter ? prefetch_update : prefetch_weights)(j, p, row, prefetch);
    // Fed rows lie anywhere in a data set, so the hardware cannot foresee them.
    if (!j->a.from.feed || j->a.from.view.transposed || p->next_term == p->terms.begin) return;
    size_t size = fed_size(j->a.from.feed);
    size_t end = ANE_MIN(p->next_term + ANE_CPU_DEPTH + 64 / size, j->matmul->k);
    prefetch->fed = j->a.from.feed->rows + p->c.row + row;
    prefetch->fed_bytes = (ane_cpu_range){p->next_term * size + 63, end * size};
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
