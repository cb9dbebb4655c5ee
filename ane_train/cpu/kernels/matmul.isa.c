// The matmul C [m, n] = A [m, k] B [k, n], cut into pieces that fit the caches. From the outside
// in, it loops over:
//
//     groups of up to ANE_CPU_PANEL_GROUP panels, and blocks of ANE_CPU_ROW_BLOCK rows;
//     ranges of ANE_CPU_DEPTH terms, for which A is prepared for the dense or the sparse loop;
//     panels of B, each of which fits the L1 cache, or pairs of panels with half the terms;
//     strips of rows, which go to the inner loops.
//
// For A [128, 784] and B [784, 256] on one thread, there is one block of rows. It has 7 ranges of
// terms (6 of 128 and one of 16), each with 4 panels [128, 64], each with 3 strips (2 of 48 rows
// and one of 32). After its last range of terms a strip is complete, and is used at once: it gets
// its epilogue and is stored, or is applied as a weight's gradient.
#include "ane_train/cpu/kernels/matmul.h"

#include "ane_train/cpu/scratch.h"

// Returns the block of B that a pass reads if it starts at this term and column, and may go on to
// `end_column`. The prepared block of A decides how many panels it takes.
static ane_cpu_block right_block(const job *j, size_t term, size_t column, size_t end_column) {
    size_t width = j->matmul->width, left = end_column - column;
    bool pair = j->a.sparse && SPARSE_TILES[j->a.tile].panels == 2 && left > width &&
                row_width(j, column + width) == width;
    size_t depth = ANE_MIN(j->matmul->k - term, pair ? WORD_TERMS : ANE_CPU_DEPTH);
    return (ane_cpu_block){term, depth, column, ANE_MIN(left, pair ? 2 * width : width)};
}

// Returns the block of A that starts at this row and term, and ends by `end_row`.
static ane_cpu_block left_block(const job *j, size_t row, size_t end_row, size_t term) {
    return (ane_cpu_block){row, ANE_MIN(end_row - row, ANE_CPU_ROW_BLOCK), term,
                           ANE_MIN(j->matmul->k - term, ANE_CPU_DEPTH)};
}

// Adds the product of the block `a` of A to the block `c` of the result.
static void multiply_left_block(const job *j, ane_cpu_block c, ane_cpu_block a,
                                ane_cpu_block next_a) {
    size_t end_term = a.column + a.columns, end_column = c.column + c.columns;
    pass p = {.count = j->a.panels, .next_a = next_a};
    p.next_b = right_block(j, a.column, c.column, end_column);
    for (bool last = false; !last;) {
        ane_cpu_block b = p.next_b;
        p.c = (ane_cpu_block){c.row, c.rows, b.column, b.columns};
        p.terms = (ane_cpu_range){b.row, b.row + b.rows};
        last = p.terms.end == end_term && b.column + b.columns == end_column;
        if (last)
            p.next_b = next_a.rows ? right_block(j, next_a.column, c.column, end_column)
                                   : (ane_cpu_block){0};
        else if (p.terms.end < end_term)
            p.next_b = right_block(j, p.terms.end, b.column, end_column);
        else
            p.next_b = right_block(j, a.column, b.column + b.columns, end_column);
        size_t kept = j->matmul->k > ANE_CPU_DEPTH ? b.column - c.column : 0;
        ane_cpu_run_pass(j, &p, j->sums + kept * j->sums_rows);
        p.index++;
    }
}

// Computes the block `c` of the result. The blocks below it follow, down to `end_row`.
static void multiply_block(job *j, ane_cpu_block c, size_t end_row) {
    size_t k = j->matmul->k;
    j->a.panels = ane_cpu_divide_up(c.columns, j->matmul->width);
    for (size_t term = 0; term < k; term += ANE_CPU_DEPTH) {
        ane_cpu_block a = left_block(j, c.row, end_row, term);
        ane_cpu_prepare_left_block(&j->a, a);
        size_t end = term + a.columns;
        multiply_left_block(j, c, a,
                            end < k ? left_block(j, c.row, end_row, end)
                                    : left_block(j, c.row + c.rows, end_row, 0));
    }
}

static void multiply_one_row(const job *j, ane_cpu_range columns) {
    size_t width = j->matmul->width;
    for (size_t column = columns.begin; column < columns.end; column += width) {
        ane_cpu_block strip = {0, 1, column, ANE_MIN(columns.end - column, width)};
        ane_cpu_multiply_row(j, column, strip.columns);
        ane_cpu_use_strip(j, strip, j->sums, width);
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
    for (size_t matrix = matrices.begin; matrix < matrices.end; matrix++) {
        j.a.seeks_zeros = matmul->k >= ANE_CPU_LINE;
        j.a.from = operand_of(matmul->a, step->in[0], matrix * matmul->m * matmul->k, j.run);
        j.b = operand_of(matmul->b, step->in[1], matrix * matmul->k * matmul->n, j.run);
        j.first_row = matrix * matmul->m;
        multiply_part(&j, part);
    }
}
