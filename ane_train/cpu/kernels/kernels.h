// The kernels of the instruction set being built, and the routines that they share.
#pragma once

#include "ane_train/cpu/kernels/prefetch.h"

#define KERNEL(name) ANE_ISA_NAME(ane_cpu_kernel_##name)
#define DECLARE_KERNEL(upper, lower) ane_cpu_kernel KERNEL(lower);
ANE_CPU_KERNEL_LIST(DECLARE_KERNEL)

// Each instruction set has its own copy of these routines, so each needs a name of its own.
#define ane_cpu_pack KERNEL(pack)
#define ane_cpu_transpose_bytes KERNEL(transpose_bytes)
#define ane_cpu_multiply_dense KERNEL(multiply_dense)
#define ane_cpu_apply_epilogue KERNEL(apply_epilogue)
#define ane_cpu_apply_gradient_span KERNEL(apply_gradient_span)
#define ane_cpu_max_pool_rows KERNEL(max_pool_rows)
#define ane_cpu_unpool_image KERNEL(unpool_image)

// A rectangle of a matrix.
typedef struct {
    size_t row, rows, column, columns;
} ane_cpu_block;

INLINE ane_cpu_block ane_cpu_block_transposed(ane_cpu_block block) {
    return (ane_cpu_block){block.column, block.columns, block.row, block.rows};
}

// A matrix to read. Its memory is `feed` if the view has an input, and otherwise `data`.
typedef struct {
    ane_cpu_view view;
    const float *data;
    const ane_rows *feed;
} ane_cpu_operand;

// Copies a block of a matrix as floats, to rows that are `stride` apart. Each row is padded with
// zeros to a multiple of ANE_CPU_LINE. Rows after the block's may be written too: up to a multiple
// of ANE_CPU_LINE, and as many more if the block starts inside a line of a transposed matrix in
// panels.
void ane_cpu_pack(const ane_cpu_operand *from, ane_cpu_block block, float *to, size_t stride);

// Transposes fed bytes: to[r * ANE_CPU_DEPTH + c] = fed[c][block.row + r], for each row r and
// column c of the block.
void ane_cpu_transpose_bytes(const void *const *fed, ane_cpu_block block, uint8_t *to);

// The arguments of the dense loop, which computes sums [rows, columns] = A B, or adds A B to the
// sums if `add` is set. `columns` is a multiple of ANE_CPU_LINE.
typedef struct {
    size_t rows, columns;
    // Row i of A is made of `runs` runs of `run_length` values. Value v of run r is a[offsets[i] +
    // r * run_stride + v * step]. A matmul has one for each panel if A lies in panels, and
    // otherwise one. A convolution has one for each row of its kernel, and so reads patches
    // straight from the image.
    const float *a;
    const size_t *offsets;
    size_t runs, run_stride, run_length, step;
    const float *b;
    float *sums;
    size_t b_stride, sums_stride;
    bool add;
    const ane_cpu_prefetch *prefetch;  // This may be NULL.
    size_t prefetch_row;               // The prefetch gives this number to the first row.
} ane_cpu_multiply_args;

// Sets the `offsets` of rows of A that lie `stride` apart.
INLINE void space_evenly(size_t *offsets, size_t rows, size_t stride) {
    for (size_t i = 0; i < rows; i++) offsets[i] = i * stride;
}

void ane_cpu_multiply_dense(const ane_cpu_multiply_args *job);

// Applies the step's bias and epilogue to `sums`, which are `block` of the result. The epilogue's
// operand lies as `other` says. The block's first element is written to `to`.
void ane_cpu_apply_epilogue(const ane_cpu_step *step, ane_cpu_block block,
                            const ane_cpu_view *other, const float *sums, size_t sums_stride,
                            float *to, size_t to_stride);

// Applies the gradient of `count` floats of a parameter, from the offset `start`. As the run asks,
// it is stored, added to the stored gradient, or passed to the update.
void ane_cpu_apply_gradient_span(const ane_executor_run *run, const ane_store_entry *parameter,
                                 size_t start, size_t count, const float *gradient);

// Computes these rows of one image's max pool. `from` is the first input row that their windows
// cover, and its pixels are `stride` apart. `argmax` may be NULL.
void ane_cpu_max_pool_rows(const ane_cpu_window *pool, ane_cpu_range rows, const float *from,
                           size_t stride, float *image, float *argmax);
// Writes the gradient of one image's pool, with pixels `stride` apart. If `argmax` is NULL, the
// pool is an average.
void ane_cpu_unpool_image(const ane_cpu_window *pool, const float *g, const float *argmax,
                          float *to, size_t stride);
