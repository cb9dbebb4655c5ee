// The matmul C [m, n] = A [m, k] B [k, n], cut into pieces that fit the caches. From the outside
// in, it loops over:
//
//     groups of up to ANE_CPU_PANEL_GROUP panels, and blocks of ANE_CPU_ROW_BLOCK rows;
//     ranges of ANE_CPU_DEPTH terms, for which A is prepared for the dense or the sparse loop;
//     panels of B, each of which fits the L1 cache;
//     strips of STRIP rows, which go to the inner loops.
//
// For A [128, 784] and B [784, 256] on one thread, there is one block of rows. It has 7 ranges of
// terms (6 of 128 and one of 16), each with 4 panels [128, 64], each with 6 strips (5 of 24 rows
// and one of 8). After its last range of terms a strip is complete, and is used at once: it gets
// its epilogue and is stored, or is applied as a weight's gradient.
#include "ane_train/cpu/kernels/matmul.h"

#include "ane_train/cpu/scratch.h"

static void use_strip(const job *j, ane_cpu_block strip, const float *sums, size_t width) {
    const ane_cpu_step *step = j->step;
    size_t n = j->matmul->n;
    if (!step->parameter) {
        strip.row += j->first_row;
        ane_cpu_apply_epilogue(step, strip, n, sums, width,
                               step->out + strip.row * n + strip.column, n);
        return;
    }
    size_t start = offset_in_parameter(j, strip.row, strip.column);
    if (j->matmul->c.block) {
        ane_cpu_apply_gradient_span(j->run, step->parameter, start, strip.rows * width, sums);
        return;
    }
    for (size_t i = 0; i < strip.rows; i++)
        ane_cpu_apply_gradient_span(j->run, step->parameter, start + i * n, strip.columns,
                                    sums + i * width);
}

static void multiply_panel(job *j, const pass *p, float *sums) {
    const ane_cpu_matmul *matmul = j->matmul;
    ane_cpu_block c = p->c;
    size_t depth = p->terms.end - p->terms.begin;
    const float *b = stored_panel(j, p->terms.begin, c.column);
    size_t width = b || matmul->c.block ? matmul->width : ane_round_up(c.columns, ANE_CPU_LINE);
    if (!b) {
        if (c.columns + ANE_CPU_LINE <= width) fill_floats(j->packed_b, 0, depth * width);
        ane_cpu_pack(&j->b, (ane_cpu_block){p->terms.begin, depth, c.column, c.columns},
                     j->packed_b, width);
        b = j->packed_b;
    }
    ane_cpu_prefetch prefetch;
    ane_cpu_multiply_args m = {
        .columns = width,
        .a = j->a.floats,
        .runs = 1,
        .run_length = depth,
        .step = j->a.step,
        .b = b,
        .b_stride = width,
        .sums_stride = width,
        .add = p->terms.begin > 0,
        .prefetch = ane_cpu_choose_prefetch(j, p, &prefetch) ? &prefetch : NULL};
    for (size_t row = 0; row < c.rows; row += STRIP) {
        ane_cpu_block strip = {c.row + row, ANE_MIN(c.rows - row, STRIP), c.column, c.columns};
        m.rows = strip.rows;
        m.offsets = j->a.offsets + row;
        m.sums = depth == matmul->k ? sums : sums + row * width;
        m.prefetch_row = row;
        ane_cpu_prefetch_next_batch(j);
        if (j->a.sparse)
            ane_cpu_multiply_sparse(&m, j->a.bytes, j->a.nonzeros + row);
        else
            ane_cpu_multiply_dense(&m);
        if (p->terms.end == matmul->k) use_strip(j, strip, m.sums, width);
    }
}

// Returns the block of A that starts at this row and term, and ends by `end_row`.
static ane_cpu_block left_block(const job *j, size_t row, size_t end_row, size_t term) {
    return (ane_cpu_block){row, ANE_MIN(end_row - row, ANE_CPU_ROW_BLOCK), term,
                           ANE_MIN(j->matmul->k - term, ANE_CPU_DEPTH)};
}

// Computes the block `c` of the result. The blocks below it follow, down to `end_row`.
static void multiply_block(job *j, ane_cpu_block c, size_t end_row) {
    size_t k = j->matmul->k, width = j->matmul->width;
    for (size_t term = 0; term < k; term += ANE_CPU_DEPTH) {
        ane_cpu_block a = left_block(j, c.row, end_row, term);
        ane_cpu_prepare_left_block(&j->a, a);
        size_t end = term + a.columns;
        pass p = {.terms = {term, end},
                  .panels = ane_cpu_divide_up(c.columns, width),
                  .next_a = end < k ? left_block(j, c.row, end_row, end)
                                    : left_block(j, c.row + c.rows, end_row, 0)};
        for (size_t column = 0; column < c.columns; column += width, p.panel++) {
            bool last = column + width >= c.columns;
            p.c = (ane_cpu_block){c.row, c.rows, c.column + column,
                                  last ? c.columns - column : width};
            p.next_term = !last ? term : p.next_a.rows ? p.next_a.column : k;
            p.next_column = last ? c.column : c.column + column + width;
            multiply_panel(j, &p, k > ANE_CPU_DEPTH ? j->sums + column * j->sums_rows : j->sums);
        }
    }
}

static void multiply_one_row(const job *j, ane_cpu_range columns) {
    size_t width = j->matmul->width;
    for (size_t column = columns.begin; column < columns.end; column += width) {
        ane_cpu_block strip = {0, 1, column, ANE_MIN(columns.end - column, width)};
        ane_cpu_multiply_row(j, column, strip.columns);
        use_strip(j, strip, j->sums, width);
    }
}

static void multiply_matrix(job *j, ane_cpu_range rows, ane_cpu_range columns) {
    if (rows.begin < rows.end && ane_cpu_is_row_product(j)) {
        multiply_one_row(j, columns);
        return;
    }
    size_t group =
        j->matmul->k > ANE_CPU_DEPTH ? ANE_CPU_PANEL_GROUP * j->matmul->width : j->matmul->n;
    for (size_t column = columns.begin; column < columns.end; column += group)
        for (size_t row = rows.begin; row < rows.end; row += ANE_CPU_ROW_BLOCK)
            multiply_block(j,
                           (ane_cpu_block){row, ANE_MIN(rows.end - row, ANE_CPU_ROW_BLOCK), column,
                                           ANE_MIN(columns.end - column, group)},
                           rows.end);
}

// Computes a portion of C, counted in rows of panels: all rows of the first panel, then those of
// the second, and so on. A portion is thus the end of one panel, some whole panels, and the start
// of another.
static void multiply_panels(job *j, ane_cpu_portion portion) {
    enum { TILE_ROWS = 6 };
    size_t m = j->matmul->m, n = j->matmul->n, width = j->matmul->width;
    size_t length = ane_round_up(m, TILE_ROWS);
    ane_cpu_range rows = ane_cpu_cut(portion, ane_cpu_divide_up(n, width) * length, TILE_ROWS);
    while (rows.begin < rows.end) {
        size_t panel = rows.begin / length, row = rows.begin % length, left = rows.end - rows.begin;
        size_t panels = row ? 1 : ANE_MAX(left / length, 1);
        multiply_matrix(j, (ane_cpu_range){row, ANE_MIN(row + left, m)},
                        (ane_cpu_range){panel * width, ANE_MIN((panel + panels) * width, n)});
        rows.begin = (panel + panels) * length;
    }
}

static void multiply_part(job *j, const ane_cpu_part *part) {
    const ane_cpu_matmul *matmul = j->matmul;
    size_t down = matmul->row_parts, parts = (size_t)j->step->parts;
    ane_cpu_range rows = {0, matmul->m}, columns = {0, matmul->n};
    if (!down || part->portion.whole == 1) {
        multiply_matrix(j, rows, columns);
    } else if (down == 1) {
        multiply_panels(j, part->portion);
    } else if (down == parts) {
        multiply_matrix(j, ane_cpu_share(part, matmul->m, 2), columns);
    } else {
        size_t across = parts / down;
        multiply_matrix(
            j, ane_cpu_cut(ane_cpu_equal_portion(part->index / across, down), matmul->m, 2),
            ane_cpu_cut(ane_cpu_equal_portion(part->index % across, across), matmul->n,
                        matmul->width));
    }
}

static ane_cpu_operand operand_of(ane_cpu_view view, const float *data, size_t offset,
                                  const ane_executor_run *run) {
    if (!view.input) return (ane_cpu_operand){view, data + offset, NULL};
    return (ane_cpu_operand){view, NULL, &run->inputs.feeds[view.input->attributes.index]};
}

void KERNEL(matmul)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_cpu_matmul *matmul = &step->matmul;
    ane_cpu_range matrices = {0, matmul->matrices};
    if (!matmul->row_parts) matrices = ane_cpu_share(part, matmul->matrices, 1);
    ane_cpu_matmul_scratch scratch = ane_cpu_matmul_scratch_of(matmul);
    job j;  // This is too large to clear on every call, so its fields are set one by one.
    j.step = step;
    j.matmul = matmul;
    j.run = part->run;
    j.a.floats = j.a.packed = part->scratch + scratch.a;
    j.a.transposed_bytes = (uint8_t *)(part->scratch + scratch.transposed_bytes);
    j.a.width = matmul->width;
    j.packed_b = part->scratch + scratch.b;
    j.sums = part->scratch + scratch.sums;
    j.sums_rows = scratch.rows;
    j.fetched_rows = 0;
    for (size_t matrix = matrices.begin; matrix < matrices.end; matrix++) {
        j.a.seeks_zeros = matmul->k >= ANE_CPU_LINE;
        j.a.from = operand_of(matmul->a, step->in[0], matrix * matmul->m * matmul->k, j.run);
        j.b = operand_of(matmul->b, step->in[1], matrix * matmul->k * matmul->n, j.run);
        j.first_row = matrix * matmul->m;
        multiply_part(&j, part);
    }
}
