// Kernels that compute each element on its own, or only move and sum elements.
#include <math.h>

#include "ane_train/cpu/binary_ops.h"
#include "ane_train/cpu/kernels/functions.h"
#include "ane_train/cpu/kernels/kernels.h"

enum { INNER = ANE_MAX_RANK - 1 };

// A cursor visits a range of a loop nest's elements in runs along the innermost axis.
typedef struct {
    const ane_cpu_loop_nest *loops;
    size_t index[ANE_MAX_RANK];
    size_t at[3];  // Where the run starts in each tensor.
    size_t length, left;
} cursor;

INLINE void locate(cursor *c) {
    c->length = ANE_MIN(c->loops->dims[INNER] - c->index[INNER], c->left);
    for (int tensor = 0; tensor < 3; tensor++) {
        c->at[tensor] = 0;
        for (int axis = 0; axis < ANE_MAX_RANK; axis++)
            c->at[tensor] += c->index[axis] * c->loops->strides[tensor][axis];
    }
}

INLINE cursor first_run(const ane_cpu_loop_nest *loops, ane_cpu_range range) {
    cursor c = {.loops = loops, .left = range.end - range.begin};
    size_t rest = range.begin;
    for (int axis = INNER; axis >= 0 && rest; axis--) {
        c.index[axis] = rest % loops->dims[axis];
        rest /= loops->dims[axis];
    }
    locate(&c);
    return c;
}

INLINE void next_run(cursor *c) {
    c->left -= c->length;
    c->index[INNER] = 0;
    UNROLL
    for (int axis = INNER - 1; axis >= 0; axis--) {
        if (++c->index[axis] < c->loops->dims[axis]) break;
        c->index[axis] = 0;
    }
    locate(c);
}

// `op` is a constant wherever this is inlined, so only its own formula is compiled.
INLINE vec combine(ane_op op, vec a, vec b) {
#define RETURN_FORMULA(row_op, cycles, formula) \
    if (op == (row_op)) return formula;
    ANE_CPU_BINARY_OPS(RETURN_FORMULA)
    return splat(NAN);  // The planner makes a binary step only for an op of that list.
}

INLINE void binary(const ane_cpu_step *step, ane_cpu_range range, ane_op op) {
    bool a_moves = step->loops.strides[1][INNER], b_moves = step->loops.strides[2][INNER];
    for (cursor c = first_run(&step->loops, range); c.left; next_run(&c)) {
        const float *a = step->in[0] + c.at[1], *b = step->in[1] + c.at[2];
        float *out = step->out + c.at[0];
        for (size_t i = 0; i < c.length; i += LANES) {
            size_t left = c.length - i;
            vec x = a_moves ? load_some(a + i, left) : splat(*a);
            vec y = b_moves ? load_some(b + i, left) : splat(*b);
            store_some(out + i, combine(op, x, y), left);
        }
    }
}

void KERNEL(binary)(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
#define RUN_LOOP(row_op, cycles, formula) \
    if (step->node->op == (row_op)) binary(step, range, row_op);
    ANE_CPU_BINARY_OPS(RUN_LOOP)
}

void KERNEL(binary_cross_entropy)(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    for (size_t i = range.begin; i < range.end; i += LANES) {
        size_t left = range.end - i;
        vec z = load_some(step->in[0] + i, left), target = load_some(step->in[1] + i, left);
        store_some(step->out + i, larger(splat(0), z) - z * target + softplus_excess(z), left);
    }
}

void KERNEL(copy)(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    copy_floats(step->out + range.begin, step->in[0] + range.begin, range.end - range.begin);
}

void KERNEL(gather)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t stride = step->loops.strides[1][INNER];
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    for (cursor c = first_run(&step->loops, range); c.left; next_run(&c)) {
        const float *from = step->in[0] + c.at[1];
        float *to = step->out + c.at[0];
        if (stride == 0)
            fill_floats(to, *from, c.length);
        else if (stride == 1)
            copy_floats(to, from, c.length);
        else
            for (size_t i = 0; i < c.length; i++) to[i] = from[i * stride];
    }
}

// A slice, an unslice or a concat sees its tensors as matrices. A row holds the op's axis and all
// axes after it. For x [2, 5, 3] sliced to [2, 2, 3] from 1 on axis 1, there are 2 rows, `given` is
// 15, `length` is 6 and `start` is 3.
typedef struct {
    ane_cpu_range rows;    // The rows that this part computes.
    size_t given, length;  // The floats in a row of the first operand, and of the result.
    size_t start;          // Where the shorter row starts within the longer one.
} axis_rows;

static axis_rows rows_from_axis(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_value *node = step->node;
    int axis = node->attributes.axis;
    size_t length = ane_cpu_dims_from(node, axis);
    return (axis_rows){.rows = ane_cpu_share(part, step->count / length, 1),
                       .given = ane_cpu_dims_from(node->operands[0], axis),
                       .length = length,
                       .start = (size_t)node->attributes.start * ane_cpu_dims_from(node, axis + 1)};
}

void KERNEL(slice)(const ane_cpu_step *step, const ane_cpu_part *part) {
    axis_rows r = rows_from_axis(step, part);
    for (size_t row = r.rows.begin; row < r.rows.end; row++)
        copy_floats(step->out + row * r.length, step->in[0] + row * r.given + r.start, r.length);
}

void KERNEL(unslice)(const ane_cpu_step *step, const ane_cpu_part *part) {
    axis_rows r = rows_from_axis(step, part);
    for (size_t row = r.rows.begin; row < r.rows.end; row++) {
        float *to = step->out + row * r.length;
        fill_floats(to, 0, r.start);
        copy_floats(to + r.start, step->in[0] + row * r.given, r.given);
        fill_floats(to + r.start + r.given, 0, r.length - r.start - r.given);
    }
}

void KERNEL(concat)(const ane_cpu_step *step, const ane_cpu_part *part) {
    axis_rows r = rows_from_axis(step, part);
    size_t second = r.length - r.given;
    for (size_t row = r.rows.begin; row < r.rows.end; row++) {
        float *to = step->out + row * r.length;
        copy_floats(to, step->in[0] + row * r.given, r.given);
        copy_floats(to + r.given, step->in[1] + row * second, second);
    }
}

static float sum_floats(const float *values, size_t count) {
    // Halving keeps the rounding error of a long sum small.
    if (count > 1024)
        return sum_floats(values, count / 2) + sum_floats(values + count / 2, count - count / 2);
    vec sum = {0};
    for (size_t i = 0; i < count; i += LANES) sum += load_some(values + i, count - i);
    return lane_sum(sum);
}

// Sums the rows of a matrix, for a few vectors of columns.
INLINE void sum_columns(const float *x, size_t rows, size_t stride, size_t columns, size_t vectors,
                        float *out) {
    vec sums[4] = {0};
    for (size_t row = 0; row < rows; row++) {
        UNROLL
        for (size_t j = 0; j < vectors; j++)
            sums[j] += load_some(x + row * stride + j * LANES, columns - j * LANES);
    }
    for (size_t j = 0; j < vectors; j++) store_some(out + j * LANES, sums[j], columns - j * LANES);
}

static void sum_rows(const float *x, size_t rows, size_t stride, size_t columns, float *out) {
    size_t i = 0;
    for (; i + 4 * LANES <= columns; i += 4 * LANES)
        sum_columns(x + i, rows, stride, 4 * LANES, 4, out + i);
    for (; i < columns; i += LANES) sum_columns(x + i, rows, stride, columns - i, 1, out + i);
}

// The loops run over the operand, and the result's stride is 0 on each axis that is summed. The
// parts divide the outermost axis that is not summed.
void KERNEL(sum_to)(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_loop_nest loops = step->loops;
    int axis = 0;
    while (axis < INNER && !loops.strides[0][axis]) axis++;
    size_t stride = loops.strides[0][axis];
    ane_cpu_range kept =
        ane_cpu_share(part, stride ? loops.dims[axis] : 1, axis == INNER ? ANE_CPU_LINE : 1);
    if (kept.begin == kept.end) return;
    if (stride) loops.dims[axis] = kept.end - kept.begin;
    const float *x = step->in[0] + kept.begin * loops.strides[1][axis];
    float *out = step->out + kept.begin * stride;
    // If only axis 2 is summed, this is a sum of rows for each matrix of a stack.
    if (loops.dims[0] == 1 && (loops.dims[1] == 1 || axis == 1) && !loops.strides[0][2] &&
        loops.strides[0][INNER]) {
        for (size_t i = 0; i < loops.dims[1]; i++)
            sum_rows(x + i * loops.strides[1][1], loops.dims[2], loops.strides[1][2],
                     loops.dims[INNER], out + i * loops.strides[0][1]);
        return;
    }
    fill_floats(out, 0, stride ? loops.dims[axis] * stride : 1);
    ane_cpu_range all = {0, loops.dims[0] * loops.dims[1] * loops.dims[2] * loops.dims[3]};
    for (cursor c = first_run(&loops, all); c.left; next_run(&c)) {
        const float *from = x + c.at[1];
        float *to = out + c.at[0];
        if (!loops.strides[0][INNER]) {
            *to += sum_floats(from, c.length);
            continue;
        }
        for (size_t i = 0; i < c.length; i += LANES) {
            size_t left = c.length - i;
            store_some(to + i, load_some(to + i, left) + load_some(from + i, left), left);
        }
    }
}

void KERNEL(lookup)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t width = ane_cpu_dim(step->node, -1);
    ane_cpu_range rows = ane_cpu_share(part, step->count / width, 1);
    for (size_t row = rows.begin; row < rows.end; row++)
        copy_floats(step->out + row * width, step->in[0] + (size_t)step->in[1][row] * width, width);
}

void KERNEL(lookup_grad)(const ane_cpu_step *step, const ane_cpu_part *part) {
    size_t width = ane_cpu_dim(step->node, -1),
           rows = ane_cpu_dims_from(step->node->operands[0], 0);
    ane_cpu_range classes = ane_cpu_share(part, step->count / width, 1);
    fill_floats(step->out + classes.begin * width, 0, (classes.end - classes.begin) * width);
    for (size_t row = 0; row < rows; row++) {
        size_t index = (size_t)step->in[0][row];
        if (index < classes.begin || index >= classes.end) continue;
        const float *g = step->in[1] + row * width;
        float *sum = step->out + index * width;
        for (size_t i = 0; i < width; i++) sum[i] += g[i];
    }
}
