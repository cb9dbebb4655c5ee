// What the files of the matmul share. matmul.isa.c explains the loops.
#pragma once

#include "ane_train/cpu/kernels/matmul_left.h"

#define ane_cpu_choose_prefetch KERNEL(choose_prefetch)
#define ane_cpu_run_pass KERNEL(run_pass)
#define ane_cpu_use_strip KERNEL(use_strip)
#define ane_cpu_is_row_product KERNEL(is_row_product)
#define ane_cpu_multiply_row KERNEL(multiply_row)

// If a part's share of the three matrices has more floats than the first of these, they are
// unlikely to be in its core's L2 cache. Past the second, most of them come from further away.
enum { PAST_CACHE = 90000, FAR_PAST_CACHE = 400000 };

typedef struct {
    const ane_cpu_step *step;
    const ane_cpu_matmul *matmul;
    const ane_executor_run *run;
    ane_cpu_left_block a;
    ane_cpu_operand b;
    size_t first_row;  // The row at which this matrix starts in the stack of results.
    float *packed_b, *sums;
    size_t sums_rows;
} job;

// Returns the address of B[term, column] if B is stored in this matmul's panels.
// Otherwise it returns NULL, and B must be packed.
static inline const float *stored_panel(const job *j, size_t term, size_t column) {
    const ane_cpu_view *view = &j->b.view;
    if (view->transposed || view->block != j->matmul->width) return NULL;
    return j->b.data + ane_cpu_view_offset(view, term, column);
}

// Returns the distance between rows of B and of the sums, in the panel that starts at `column`. The
// last panel is narrower than the others only if neither B nor C is stored in panels.
static inline size_t row_width(const job *j, size_t column) {
    const ane_cpu_matmul *matmul = j->matmul;
    if (matmul->c.block || stored_panel(j, 0, column)) return matmul->width;
    return ANE_MIN(ane_round_up(matmul->n - column, ANE_CPU_LINE), matmul->width);
}

// One pass of the inner loops multiplies a block of A by a panel of B, or by as many as the sparse
// loop's tile has, over the range `terms`. It adds to the block `c` of the result.
typedef struct {
    ane_cpu_block c;
    ane_cpu_range terms;
    size_t index, count;  // This many passes use the block of A, and this is one of them.
    // These blocks of A and B come next. They have no rows if there are none.
    ane_cpu_block next_a, next_b;
} pass;

// `sums` has room for j->sums_rows rows of each of the pass's panels.
void ane_cpu_run_pass(const job *j, const pass *p, float *sums);
// Stores a complete strip of C after its epilogue, or applies it as a parameter's gradient. Rows of
// `sums` are `width` apart.
void ane_cpu_use_strip(const job *j, ane_cpu_block strip, const float *sums, size_t width);

// Chooses what a pass prefetches for the work that follows it, and returns whether there is any.
bool ane_cpu_choose_prefetch(const job *j, const pass *p, ane_cpu_prefetch *prefetch);

// Returns whether A is one row and B is large, and both lie as ane_cpu_multiply_row() reads them.
bool ane_cpu_is_row_product(const job *j);
// Computes these columns of such a product, which lie in one panel, into j->sums.
void ane_cpu_multiply_row(const job *j, size_t column, size_t columns);
