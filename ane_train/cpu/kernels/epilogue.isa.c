// Epilogues: the bias, activation or addition that is applied to sums while they are in the cache.
#include "ane_train/cpu/kernels/functions.h"
#include "ane_train/cpu/kernels/kernels.h"

typedef struct {
    size_t rows, columns;
    const float *sums, *scale, *bias, *other;
    float *to;
    size_t sums_stride, other_stride, to_stride;
} job;

INLINE void epilogue_vector(const job *j, ane_cpu_epilogue epilogue, ane_unary function, size_t row,
                            size_t column, size_t count) {
    vec x = load_some(j->sums + row * j->sums_stride + column, count);
    if (j->scale) x *= load_some(j->scale + column, count);
    if (j->bias) x += load_some(j->bias + column, count);
    size_t other = row * j->other_stride + column;
    switch (epilogue) {
        case ANE_CPU_EPILOGUE_NONE: break;
        case ANE_CPU_EPILOGUE_UNARY: x = apply_unary(function, x); break;
        case ANE_CPU_EPILOGUE_UNARY_GRAD:
            x = apply_unary_grad(function, load_some(j->other + other, count), x);
            break;
        case ANE_CPU_EPILOGUE_ADD: x += load_some(j->other + other, count); break;
        case ANE_CPU_EPILOGUE_ADD_RELU:
            x = apply_unary(ANE_UNARY_RELU, x + load_some(j->other + other, count));
            break;
    }
    store_some(j->to + row * j->to_stride + column, x, count);
}

INLINE void epilogue_rows(job j, ane_cpu_epilogue epilogue, ane_unary function) {
    for (size_t row = 0; row < j.rows; row++) {
        size_t column = 0;
        for (; column + LANES <= j.columns; column += LANES)
            epilogue_vector(&j, epilogue, function, row, column, LANES);
        if (column < j.columns)
            epilogue_vector(&j, epilogue, function, row, column, j.columns - column);
    }
}

// The common functions get loops of their own. The rest share a loop that chooses for each vector.
INLINE void epilogue_with_function(const job *j, ane_cpu_epilogue epilogue, ane_unary function) {
    switch (function) {
        case ANE_UNARY_RELU: epilogue_rows(*j, epilogue, ANE_UNARY_RELU); break;
        case ANE_UNARY_TANH: epilogue_rows(*j, epilogue, ANE_UNARY_TANH); break;
        case ANE_UNARY_GELU: epilogue_rows(*j, epilogue, ANE_UNARY_GELU); break;
        default: epilogue_rows(*j, epilogue, function);
    }
}

static void run_job(const job *j, ane_cpu_epilogue epilogue, ane_unary function) {
    switch (epilogue) {
        case ANE_CPU_EPILOGUE_NONE: epilogue_rows(*j, ANE_CPU_EPILOGUE_NONE, function); break;
        case ANE_CPU_EPILOGUE_ADD: epilogue_rows(*j, ANE_CPU_EPILOGUE_ADD, function); break;
        case ANE_CPU_EPILOGUE_ADD_RELU:
            epilogue_rows(*j, ANE_CPU_EPILOGUE_ADD_RELU, function);
            break;
        case ANE_CPU_EPILOGUE_UNARY:
            epilogue_with_function(j, ANE_CPU_EPILOGUE_UNARY, function);
            break;
        case ANE_CPU_EPILOGUE_UNARY_GRAD:
            epilogue_with_function(j, ANE_CPU_EPILOGUE_UNARY_GRAD, function);
            break;
    }
}

void ane_cpu_apply_epilogue(const ane_cpu_step *step, ane_cpu_block block,
                            const ane_cpu_view *other, const float *sums, size_t sums_stride,
                            float *to, size_t to_stride) {
    const float *bias = step->in[ANE_CPU_IN_BIAS], *operand = step->in[ANE_CPU_IN_OTHER];
    const float *scale = step->in[ANE_CPU_IN_SCALE];
    job j = {
        .rows = block.rows,
        .columns = block.columns,
        .sums = sums,
        .scale = scale ? scale + block.column : NULL,
        .bias = bias ? bias + block.column : NULL,
        .other = operand ? operand + ane_cpu_view_offset(other, block.row, block.column) : NULL,
        .to = to,
        .sums_stride = sums_stride,
        .other_stride = other->row_stride,
        .to_stride = to_stride};
    run_job(&j, step->epilogue, step->function);
}

// When they are not fused, the two unary kernels run the epilogue on the tensor as one long row.
void KERNEL(unary)(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    job j = {.rows = 1,
             .columns = range.end - range.begin,
             .sums = step->in[0] + range.begin,
             .to = step->out + range.begin};
    run_job(&j, ANE_CPU_EPILOGUE_UNARY, step->function);
}

void KERNEL(unary_grad)(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    job j = {.rows = 1,
             .columns = range.end - range.begin,
             .sums = step->in[1] + range.begin,
             .other = step->in[0] + range.begin,
             .to = step->out + range.begin};
    run_job(&j, ANE_CPU_EPILOGUE_UNARY_GRAD, step->function);
}
