// Matrix products. A block of A is packed and its zeros are counted. Then, for each panel of B that
// fits the first cache, each strip of A's rows goes to the dense or the sparse loop, whichever is
// faster at its density. A finished strip is used at once: stored, or given to the update.
#include "ane_train/cpu/kernels/terms.h"
#include "ane_train/cpu/scratch.h"

enum { STRIP = 24 };

typedef struct {
    const ane_cpu_step *step;
    const ane_product *product;
    const ane_run *run;
    ane_terms a;
    ane_operand b;
    size_t first_row;  // Of this matrix, in the stack of results.
    float *packed_b, *sums;
    size_t sums_rows;
    int fetched_rows;  // Of the next batch.

} job;

// Where weights in the kernel's own layout have this block of B.
static const float *stored_panel(const job *j, size_t term, size_t column) {
    const ane_view *view = &j->b.view;
    if (view->transposed || view->block != j->product->width) return NULL;
    return j->b.data + column / view->block * view->block_stride + term * view->row_stride;
}

static size_t place_in_parameter(const job *j, size_t row, size_t column) {
    const ane_view *c = &j->product->c;
    return row * c->row_stride + (c->block ? column / c->block * c->block_stride : column);
}

static void use_strip(const job *j, ane_block strip, const float *sums, size_t width) {
    const ane_cpu_step *step = j->step;
    size_t n = j->product->n;
    if (!step->parameter) {
        strip.row += j->first_row;
        ane_finish_sums(step, strip, n, sums, width, step->out + strip.row * n + strip.column, n);
        return;
    }
    size_t start = place_in_parameter(j, strip.row, strip.column);
    if (j->product->c.block) {
        ane_deliver_span(j->run, step->parameter, start, strip.rows * width, sums);
        return;
    }
    for (size_t i = 0; i < strip.rows; i++)
        ane_deliver_span(j->run, step->parameter, start + i * n, strip.columns, sums + i * width);
}

// One pass over a block of the result: a panel of B times the packed block of A.
typedef struct {
    ane_block c;
    ane_range terms;
    size_t next_term, next_column;  // Where the following pass reads B.
} pass;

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
    const ane_view *b = &j->b.view;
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
    static const ane_plane planes[] = {ANE_PLANE_VALUE, ANE_PLANE_STATE_0, ANE_PLANE_STATE_1};
    size_t start = place_in_parameter(j, p->c.row + row, p->c.column);
    for (size_t i = 0; j->run->use == ANE_GRADIENTS_UPDATE && i < ANE_LENGTH(planes); i++)
        add_stream(ahead, j->step->parameter->planes[planes[i]] + start,
                   j->product->width / ANE_LINE);
}

// What the strip from `row` should fetch for the work that follows it.
static void plan_lookahead(const job *j, const pass *p, size_t row, ane_lookahead *ahead) {
    ahead->count = 0;
    ahead->fed = NULL;
    if (j->product->streams)
        (j->step->parameter ? ahead_of_update : ahead_of_weights)(j, p, row, ahead);
    // Fed rows lie anywhere in a data set, so the hardware cannot foresee them.
    if (!j->a.from.feed || j->a.from.view.transposed || p->next_term == p->terms.begin) return;
    size_t size = fed_size(j->a.from.feed);
    size_t end = ANE_MIN(p->next_term + ANE_DEPTH + 64 / size, j->product->k);
    ahead->fed = j->a.from.feed->rows + p->c.row + row;
    ahead->fed_bytes = (ane_range){p->next_term * size + 63, end * size};
}

// While a first layer's gradient is computed, the start of the next batch's rows is fetched.
static void fetch_next_batch(job *j) {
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

static void multiply_panel(job *j, const pass *p, float *sums) {
    const ane_product *product = j->product;
    ane_block c = p->c;
    size_t depth = p->terms.end - p->terms.begin;
    const float *b = stored_panel(j, p->terms.begin, c.column);
    size_t width = b || product->c.block ? product->width : ane_round_up(c.columns, ANE_LINE);
    if (!b) {
        if (c.columns + ANE_LINE <= width) fill_floats(j->packed_b, 0, depth * width);
        ane_pack(&j->b, (ane_block){p->terms.begin, depth, c.column, c.columns}, j->packed_b,
                 width);
        b = j->packed_b;
    }
    ane_multiplication m = {.columns = width,
                            .a = j->a.floats,
                            .runs = 1,
                            .run_length = depth,
                            .step = j->a.step,
                            .b = b,
                            .b_stride = width,
                            .sums_stride = width,
                            .add = p->terms.begin > 0};
    for (size_t row = 0; row < c.rows; row += STRIP) {
        ane_block strip = {c.row + row, ANE_MIN(c.rows - row, STRIP), c.column, c.columns};
        m.rows = strip.rows;
        m.places = j->a.places + row;
        m.sums = depth == product->k ? sums : sums + row * width;
        plan_lookahead(j, p, row, &m.ahead);
        fetch_next_batch(j);
        if (j->a.sparse)
            ane_multiply_sparse(&m, j->a.bytes, j->a.nonzeros + row);
        else
            ane_multiply_dense(&m);
        if (p->terms.end == product->k) use_strip(j, strip, m.sums, width);
    }
}

static void multiply_block(job *j, ane_block c) {
    size_t k = j->product->k, width = j->product->width;
    for (size_t term = 0; term < k; term += ANE_DEPTH) {
        ane_range terms = {term, ANE_MIN(term + ANE_DEPTH, k)};
        ane_terms_prepare(&j->a, (ane_block){c.row, c.rows, term, terms.end - term});
        for (size_t column = 0; column < c.columns; column += width) {
            bool last = column + width >= c.columns;
            pass p = {{c.row, c.rows, c.column + column, last ? c.columns - column : width},
                      terms,
                      .next_term = last ? terms.end : term,
                      .next_column = last ? c.column : c.column + column + width};
            multiply_panel(j, &p, k > ANE_DEPTH ? j->sums + column * j->sums_rows : j->sums);
        }
    }
}

static void multiply_matrix(job *j, ane_range rows, ane_range columns) {
    size_t group = j->product->k > ANE_DEPTH ? ANE_PANEL_GROUP * j->product->width : j->product->n;
    for (size_t column = columns.begin; column < columns.end; column += group)
        for (size_t row = rows.begin; row < rows.end; row += ANE_ROW_BLOCK)
            multiply_block(j, (ane_block){row, ANE_MIN(rows.end - row, ANE_ROW_BLOCK), column,
                                          ANE_MIN(columns.end - column, group)});
}

// With the panels laid end to end, a portion is the end of one, some whole ones and the start of
// one.
static void multiply_panels(job *j, ane_portion portion) {
    enum { TILE_ROWS = 6 };
    size_t m = j->product->m, n = j->product->n, width = j->product->width;
    size_t length = ane_round_up(m, TILE_ROWS);
    ane_range rows = ane_cut(portion, ane_divide_up(n, width) * length, TILE_ROWS);
    while (rows.begin < rows.end) {
        size_t panel = rows.begin / length, row = rows.begin % length, left = rows.end - rows.begin;
        size_t panels = row ? 1 : ANE_MAX(left / length, 1);
        multiply_matrix(j, (ane_range){row, ANE_MIN(row + left, m)},
                        (ane_range){panel * width, ANE_MIN((panel + panels) * width, n)});
        rows.begin = (panel + panels) * length;
    }
}

static void multiply_part(job *j, const ane_part *part) {
    const ane_product *product = j->product;
    size_t down = product->row_parts, parts = (size_t)j->step->parts;
    ane_range rows = {0, product->m}, columns = {0, product->n};
    if (!down || part->portion.whole == 1) {
        multiply_matrix(j, rows, columns);
    } else if (down == 1) {
        multiply_panels(j, part->portion);
    } else if (down == parts) {
        multiply_matrix(j, ane_share(part, product->m, 2), columns);
    } else {
        size_t across = parts / down;
        multiply_matrix(
            j, ane_cut(ane_equal_portion(part->index / across, down), product->m, 2),
            ane_cut(ane_equal_portion(part->index % across, across), product->n, product->width));
    }
}

static ane_operand operand_of(ane_view view, const float *data, size_t offset, const ane_run *run) {
    if (!view.input) return (ane_operand){view, data + offset, NULL};
    return (ane_operand){view, NULL, &run->inputs.feeds[view.input->attributes.index]};
}

void KERNEL(product)(const ane_cpu_step *step, const ane_part *part) {
    const ane_product *product = &step->product;
    ane_range matrices = {0, product->matrices};
    if (!product->row_parts) matrices = ane_share(part, product->matrices, 1);
    ane_product_scratch scratch = ane_product_scratch_of(product);
    job j;  // Too large to clear on every call.
    j.step = step;
    j.product = product;
    j.run = part->run;
    j.a.floats = j.a.packed = part->scratch + scratch.a;
    j.a.turned = (uint8_t *)(part->scratch + scratch.turned);
    j.a.width = product->width;
    j.packed_b = part->scratch + scratch.b;
    j.sums = part->scratch + scratch.sums;
    j.sums_rows = scratch.rows;
    j.fetched_rows = 0;

    for (size_t matrix = matrices.begin; matrix < matrices.end; matrix++) {
        j.a.seeks_zeros = product->k >= ANE_LINE;
        j.a.from = operand_of(product->a, step->in[0], matrix * product->m * product->k, j.run);
        j.b = operand_of(product->b, step->in[1], matrix * product->k * product->n, j.run);
        j.first_row = matrix * product->m;
        multiply_part(&j, part);
    }
}
