// What a product's loops and its fetching share.
#pragma once

#include "ane_train/cpu/kernels/terms.h"

#define ane_plan_lookahead KERNEL(plan_lookahead)
#define ane_fetch_next_batch KERNEL(fetch_next_batch)

enum { STRIP = 24 };

typedef struct {
    const ane_cpu_step *step;
    const ane_product *product;
    const ane_executor_run *run;
    ane_terms a;
    ane_cpu_operand b;
    size_t first_row;  // Of this matrix, in the stack of results.
    float *packed_b, *sums;
    size_t sums_rows;
    int fetched_rows;  // Of the next batch.
} job;

// Where weights in the kernel's own layout have this block of B.
static inline const float *stored_panel(const job *j, size_t term, size_t column) {
    const ane_cpu_view *view = &j->b.view;
    if (view->transposed || view->block != j->product->width) return NULL;
    return j->b.data + column / view->block * view->block_stride + term * view->row_stride;
}

static inline size_t place_in_parameter(const job *j, size_t row, size_t column) {
    const ane_cpu_view *c = &j->product->c;
    return row * c->row_stride + (c->block ? column / c->block * c->block_stride : column);
}

// One pass over a block of the result: a panel of B times a block of A.
typedef struct {
    ane_block c;
    ane_cpu_range terms;
    size_t next_term, next_column;  // Where the following pass reads B.
} pass;

// What the strip from `row` should fetch for the work that follows it.
void ane_plan_lookahead(const job *j, const pass *p, size_t row, ane_lookahead *ahead);
// While a first layer's gradient is computed, the start of the next batch's rows is fetched.
void ane_fetch_next_batch(job *j);
