// What a matmul's loops and its prefetching share. matmul.isa.c explains the loops.
#pragma once

#include "ane_train/cpu/kernels/matmul_left.h"

#define ane_cpu_choose_prefetch KERNEL(choose_prefetch)
#define ane_cpu_prefetch_next_batch KERNEL(prefetch_next_batch)
#define ane_cpu_is_row_product KERNEL(is_row_product)
#define ane_cpu_multiply_row KERNEL(multiply_row)

enum { STRIP = 24 };

typedef struct {
    const ane_cpu_step *step;
    const ane_cpu_matmul *matmul;
    const ane_executor_run *run;
    ane_cpu_left_block a;
    ane_cpu_operand b;
    size_t first_row;  // The row at which this matrix starts in the stack of results.
    float *packed_b, *sums;
    size_t sums_rows;
    int fetched_rows;  // How many of the next batch's rows have been prefetched.
} job;

// Returns the address of B[term, column] if B is a weight that is stored in this matmul's panels.
// Otherwise it returns NULL, and B must be packed.
static inline const float *stored_panel(const job *j, size_t term, size_t column) {
    const ane_cpu_view *view = &j->b.view;
    if (view->transposed || view->block != j->matmul->width) return NULL;
    return j->b.data + column / view->block * view->block_stride + term * view->row_stride;
}

// Returns the offset of C[row, column] in the parameter whose gradient C is.
static inline size_t offset_in_parameter(const job *j, size_t row, size_t column) {
    const ane_cpu_view *c = &j->matmul->c;
    return row * c->row_stride + (c->block ? column / c->block * c->block_stride : column);
}

// One pass of the inner loops multiplies a block of A by a panel of B, over the range `terms`, and
// adds to the block `c` of the result.
typedef struct {
    ane_cpu_block c;
    ane_cpu_range terms;
    size_t next_term, next_column;  // Where the following pass reads B.
    size_t panel, panels;           // This many passes use the block of A, and this is one of them.
    ane_cpu_block next_a;           // This block of A comes next. It has no rows if there is none.
} pass;

// Chooses what a pass prefetches for the work that follows it, and returns whether there is any.
bool ane_cpu_choose_prefetch(const job *j, const pass *p, ane_cpu_prefetch *prefetch);
// Prefetches the start of some of the next batch's rows. It acts only in the matmul that computes a
// first layer's weight gradient, which comes at the end of a step.
void ane_cpu_prefetch_next_batch(job *j);

// Returns whether A is one row and B is large, and both lie as ane_cpu_multiply_row() reads them.
bool ane_cpu_is_row_product(const job *j);
// Computes these columns of such a product, which lie in one panel, into j->sums.
void ane_cpu_multiply_row(const job *j, size_t column, size_t columns);
