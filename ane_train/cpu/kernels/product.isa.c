// Matrix products. A block of A is made ready for the dense or the sparse loop, whichever is faster
// at its density. Each panel of B, which fits the first cache, then meets A's rows a strip at a
// time. A finished strip is used at once: stored, or given to the update.
#include "ane_train/cpu/kernels/product.h"

#include "ane_train/cpu/scratch.h"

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
        ane_plan_lookahead(j, p, row, &m.ahead);
        ane_fetch_next_batch(j);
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
        ane_cpu_range terms = {term, ANE_MIN(term + ANE_DEPTH, k)};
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

static void multiply_matrix(job *j, ane_cpu_range rows, ane_cpu_range columns) {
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
    ane_cpu_range rows = ane_cut(portion, ane_divide_up(n, width) * length, TILE_ROWS);
    while (rows.begin < rows.end) {
        size_t panel = rows.begin / length, row = rows.begin % length, left = rows.end - rows.begin;
        size_t panels = row ? 1 : ANE_MAX(left / length, 1);
        multiply_matrix(j, (ane_cpu_range){row, ANE_MIN(row + left, m)},
                        (ane_cpu_range){panel * width, ANE_MIN((panel + panels) * width, n)});
        rows.begin = (panel + panels) * length;
    }
}

static void multiply_part(job *j, const ane_cpu_part *part) {
    const ane_product *product = j->product;
    size_t down = product->row_parts, parts = (size_t)j->step->parts;
    ane_cpu_range rows = {0, product->m}, columns = {0, product->n};
    if (!down || part->portion.whole == 1) {
        multiply_matrix(j, rows, columns);
    } else if (down == 1) {
        multiply_panels(j, part->portion);
    } else if (down == parts) {
        multiply_matrix(j, ane_cpu_share(part, product->m, 2), columns);
    } else {
        size_t across = parts / down;
        multiply_matrix(
            j, ane_cut(ane_equal_portion(part->index / across, down), product->m, 2),
            ane_cut(ane_equal_portion(part->index % across, across), product->n, product->width));
    }
}

static ane_cpu_operand operand_of(ane_cpu_view view, const float *data, size_t offset,
                                  const ane_executor_run *run) {
    if (!view.input) return (ane_cpu_operand){view, data + offset, NULL};
    return (ane_cpu_operand){view, NULL, &run->inputs.feeds[view.input->attributes.index]};
}

void KERNEL(matmul)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_product *product = &step->product;
    ane_cpu_range matrices = {0, product->matrices};
    if (!product->row_parts) matrices = ane_cpu_share(part, product->matrices, 1);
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
