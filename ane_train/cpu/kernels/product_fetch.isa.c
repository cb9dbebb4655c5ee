// What a product brings into the cache before it is needed.
#include "ane_train/cpu/kernels/product.h"

static size_t fed_size(const ane_rows *feed) {
    return feed->element == ANE_U8 ? 1 : sizeof(float);
}

static void add_stream(ane_lookahead *ahead, const float *start, size_t lines) {
    ahead->streams[ahead->count] = start;
    ahead->lines[ahead->count++] = lines;
}

// Spreads `floats` from `start` over the rows of the pass.
static void add_share(ane_lookahead *ahead, const pass *p, size_t row, const float *start,
                      size_t floats) {
    size_t lines = floats / ANE_LINE / p->c.rows;
    add_stream(ahead, start + row * lines * ANE_LINE, lines);
}

static void ahead_of_weights(const job *j, const pass *p, size_t row, ane_lookahead *ahead) {
    const ane_product *product = j->product;
    const ane_cpu_view *b = &j->b.view;
    if (!b->block || p->next_term >= product->k || p->c.rows < STRIP) return;
    size_t terms = ANE_MIN(product->k - p->next_term, ANE_DEPTH);
    if (!b->transposed) {
        add_share(ahead, p, row, stored_panel(j, p->next_term, p->next_column), terms * b->block);
        return;
    }
    size_t floats = ANE_MIN(product->n - p->next_column, product->width) * b->row_stride;
    const float *start = j->b.data + p->next_column * b->row_stride;
    for (size_t term = 0; term < terms && ahead->count < ANE_LENGTH(ahead->lines); term += b->block)
        add_share(ahead, p, row, start + (p->next_term + term) / b->block * b->block_stride,
                  floats);
}

// Only long, dense sums have loads to spare. Else the hardware's own fetching does better.
static void ahead_of_update(const job *j, const pass *p, size_t row, ane_lookahead *ahead) {
    if (j->a.sparse || p->terms.begin == 0) return;
    if (!j->product->c.block || p->terms.end < j->product->k) return;
    static const ane_store_array arrays[] = {ANE_STORE_VALUE, ANE_STORE_STATE_0, ANE_STORE_STATE_1};
    size_t start = place_in_parameter(j, p->c.row + row, p->c.column);
    for (size_t i = 0; j->run->use == ANE_GRADIENTS_UPDATE && i < ANE_LENGTH(arrays); i++)
        add_stream(ahead, j->step->parameter->arrays[arrays[i]] + start,
                   j->product->width / ANE_LINE);
}

void ane_plan_lookahead(const job *j, const pass *p, size_t row, ane_lookahead *ahead) {
    ahead->count = 0;
    ahead->fed = NULL;
    if (j->product->streams)
        (j->step->parameter ? ahead_of_update : ahead_of_weights)(j, p, row, ahead);
    // Fed rows lie anywhere in a data set, so the hardware cannot foresee them.
    if (!j->a.from.feed || j->a.from.view.transposed || p->next_term == p->terms.begin) return;
    size_t size = fed_size(j->a.from.feed);
    size_t end = ANE_MIN(p->next_term + ANE_DEPTH + 64 / size, j->product->k);
    ahead->fed = j->a.from.feed->rows + p->c.row + row;
    ahead->fed_bytes = (ane_cpu_range){p->next_term * size + 63, end * size};
}

void ane_fetch_next_batch(job *j) {
    enum { MOST_BYTES = 1024 };
    if (!j->a.from.feed || !j->a.from.view.transposed || !j->run->next) return;
    const ane_rows *next = &j->run->next->feeds[j->a.from.view.input->attributes.index];
    size_t bytes = ANE_MIN(next->row_length * fed_size(next), MOST_BYTES);
    size_t strips = ane_divide_up(j->product->m, STRIP), rows = (size_t)j->run->next->rows;
    for (size_t i = 0; i * strips < rows && j->fetched_rows < j->run->next->rows; i++) {
        const char *row = next->rows[j->fetched_rows++];
        for (size_t at = 0; at < bytes; at += 64) __builtin_prefetch(row + at, 0, 2);
        __builtin_prefetch(row + bytes - 1, 0, 2);
    }
}
