// The kernels of the instruction set being built, and the routines that they share.
#pragma once

#include "ane_train/cpu/kernels/vector.h"
#include "ane_train/cpu/step.h"

#define KERNEL(name) ANE_ISA_NAME(ane_kernel_##name)
#define DECLARE_KERNEL(upper, lower) ane_kernel KERNEL(lower);
ANE_KERNEL_LIST(DECLARE_KERNEL)

#define ane_pack KERNEL(pack)
#define ane_transpose_bytes KERNEL(transpose_bytes)
#define ane_multiply_dense KERNEL(multiply_dense)
#define ane_multiply_sparse KERNEL(multiply_sparse)
#define ane_finish_sums KERNEL(finish_sums)
#define ane_deliver_span KERNEL(deliver_span)
#define ane_pool_rows KERNEL(pool_rows)
#define ane_unpool_image KERNEL(unpool_image)

// A rectangle of a matrix.
typedef struct {
    size_t row, rows, column, columns;
} ane_block;

// A view with its memory: `feed` if the view has an input, else `data`.
typedef struct {
    ane_cpu_view view;
    const float *data;
    const ane_rows *feed;
} ane_cpu_operand;

// Copies a block to rows `stride` apart, as floats. Rows are filled with zeros to a whole line, and
// more rows may be written, up to a multiple of ANE_LINE.
void ane_pack(const ane_cpu_operand *from, ane_block block, float *to, size_t stride);

// Copies a block of the transpose of fed bytes to rows ANE_DEPTH apart. fed[0] is its first column.
void ane_transpose_bytes(const void *const *fed, ane_block block, uint8_t *to);

// Memory to bring into the cache, a little with each row of sums, so that nothing waits for it.
typedef struct {
    const float *streams[4];  // Row i fetches `lines[s]` lines from streams[s] + i lines[s] lines.
    size_t lines[4], count;
    const void *const *fed;  // Row i also fetches this range of the bytes at fed[i], if not NULL.
    ane_cpu_range fed_bytes;
} ane_lookahead;

// sums [rows, columns] = A B, or += if `add`. The columns are a multiple of ANE_LINE.
typedef struct {
    size_t rows, columns;
    // Row i of A is `runs` runs, of `run_length` values that are `step` apart, from a + places[i].
    const float *a;
    const size_t *places;
    size_t runs, run_stride, run_length, step;
    const float *b;
    float *sums;
    size_t b_stride, sums_stride;
    bool add;
    ane_lookahead ahead;
} ane_multiplication;

// Loads bound the sparse loop. Where registers allow, two rows share each load of B, and a term is
// skipped if it is zero in both.
enum { SPARSE_ROWS = LANES == 16 ? 2 : 1 };

typedef struct {
    uint64_t words[ANE_DEPTH / 64];
} ane_nonzeros;

INLINE uint64_t ane_marked_terms(const ane_nonzeros *first, size_t rows, size_t word) {
    return first->words[word] | first[rows - 1].words[word];
}

void ane_multiply_dense(const ane_multiplication *job);
// The same bits, from the terms that `nonzeros` marks in each row. A has one run, with a step of 1,
// and if `bytes` is not NULL it stands for `a`. B is at most a panel, whose rows lie together.
void ane_multiply_sparse(const ane_multiplication *job, const uint8_t *bytes,
                         const ane_nonzeros *nonzeros);

// Applies the step's bias and finish to sums that are `block` of a result with `columns` columns.
// The block's first element goes to `to`.
void ane_finish_sums(const ane_cpu_step *step, ane_block block, size_t columns, const float *sums,
                     size_t sums_stride, float *to, size_t to_stride);

// Uses the gradient of `count` places from `start` as the run asks.
void ane_deliver_span(const ane_executor_run *run, const ane_store_entry *parameter, size_t start,
                      size_t count, const float *gradient);

// Max-pools these rows of one image's result. `from` is the first row that they cover, with pixels
// `stride` apart. `choices` may be NULL.
void ane_pool_rows(const ane_cpu_window *pool, ane_cpu_range rows, const float *from, size_t stride,
                   float *image, float *choices);
// Writes one image's gradient with pixels `stride` apart. Without choices, it is an average's.
void ane_unpool_image(const ane_cpu_window *pool, const float *g, const float *choices, float *to,
                      size_t stride);
