// Runs a plan's steps.
#include <math.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/steps.h"

enum { CHUNK = 512 };

typedef struct {
    const sim_plan *plan;
    const sim_step *step;
    const sim_row_kernels *kernels;
    const sim_matmul_kernels *matmuls;
} runner;

static size_t rows_of(const sim_view *view) {
    return (size_t)view->dims[view->rank - 2];
}

static size_t columns_of(const sim_view *view) {
    return (size_t)view->dims[view->rank - 1];
}

// Elementwise steps take a chunk of a row at a time. Its stride is 1, or 0 for a repeated value.

typedef struct {
    ane_half *data;
    bool repeats;
} chunk;

static void widen(const runner *r, chunk from, float *to, size_t count) {
    if (from.repeats) {
        float value = ane_half_to_float(*from.data);
        for (size_t i = 0; i < count; i++) to[i] = value;
    } else {
        r->kernels->widen(from.data, to, count);
    }
}

static void map(const runner *r, const chunk *chunks, size_t count) {
    float x[CHUNK];
    widen(r, chunks[1], x, count);
    for (size_t i = 0; i < count; i++) x[i] = r->step->function(x[i]);
    r->kernels->narrow(x, chunks[0].data, count, r->plan->away);
}

static void combine(const runner *r, const chunk *chunks, size_t count) {
    float x[CHUNK], y[CHUNK];
    widen(r, chunks[1], x, count);
    widen(r, chunks[2], y, count);
    r->kernels->combine[r->step->op](x, y, count);
    r->kernels->narrow(x, chunks[0].data, count, r->plan->away);
}

static void choose(const runner *r, const chunk *chunks, size_t count) {
    (void)r;
    for (size_t i = 0; i < count; i++) {
        const chunk *choice = chunks[1].data[chunks[1].repeats ? 0 : i] ? &chunks[2] : &chunks[3];
        chunks[0].data[i] = choice->data[choice->repeats ? 0 : i];
    }
}

static float reduce_row(mil_opcode op, float total, const float *x, size_t count) {
    if (op == MIL_ADD)
        for (size_t i = 0; i < count; i++) total += x[i];
    else if (op == MIL_MAXIMUM)
        for (size_t i = 0; i < count; i++) total = ANE_MAX(total, x[i]);
    else if (op == MIL_MINIMUM)
        for (size_t i = 0; i < count; i++) total = ANE_MIN(total, x[i]);
    return total;
}

// Totals are floats in a buffer of halves, so they go in and out by memcpy.
static void reduce(const runner *r, const chunk *chunks, size_t count) {
    float totals[CHUNK], x[CHUNK];
    size_t bytes = (chunks[0].repeats ? 1 : count) * sizeof(float);
    widen(r, chunks[1], x, count);
    memcpy(totals, chunks[0].data, bytes);
    if (chunks[0].repeats)
        totals[0] = reduce_row(r->step->op, totals[0], x, count);
    else
        r->kernels->combine[r->step->op](totals, x, count);
    memcpy(chunks[0].data, totals, bytes);
}

static void round_totals(const runner *r, const chunk *chunks, size_t count) {
    float totals[CHUNK];
    memcpy(totals, chunks[1].data, count * sizeof(float));
    for (size_t i = 0; i < count; i++) totals[i] /= r->step->number;
    r->kernels->narrow(totals, chunks[0].data, count, r->plan->away);
}

typedef void (*chunk_function)(const runner *r, const chunk *chunks, size_t count);

static void run_elementwise(const runner *r, const sim_matrix *matrices, chunk_function run_chunk) {
    size_t rows = rows_of(&r->step->views[0]), columns = columns_of(&r->step->views[0]);
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column += CHUNK) {
            chunk chunks[SIM_MAX_VIEWS];
            for (int i = 0; i < SIM_MAX_VIEWS; i++)
                chunks[i] =
                    (chunk){sim_element(matrices[i], row, column), !matrices[i].column_stride};
            run_chunk(r, chunks, ANE_MIN(CHUNK, columns - column));
        }
    }
}

// Steps on matrices

static void read_fp16(const runner *r, const sim_matrix *matrices) {
    size_t rows = rows_of(&r->step->views[0]), columns = columns_of(&r->step->views[0]);
    if (matrices[1].column_stride == 1) {
        for (size_t row = 0; row < rows; row++)
            r->kernels->copy_canonical(sim_element(matrices[1], row, 0),
                                       sim_element(matrices[0], row, 0), columns);
    } else {  // A port of width 1, whose rows have merged into one.
        r->kernels->copy(matrices[1], matrices[0], rows, columns);
        r->kernels->copy_canonical(matrices[0].data, matrices[0].data, rows * columns);
    }
}

// The view of an fp32 port counts in fp16 elements, two to a float, so floats move by memcpy.
static void read_fp32(const runner *r, const sim_matrix *matrices) {
    for (size_t row = 0; row < rows_of(&r->step->views[0]); row++) {
        for (size_t column = 0; column < columns_of(&r->step->views[0]); column++) {
            float value;
            memcpy(&value, sim_element(matrices[1], row, column), sizeof value);
            ane_half half = ane_float_to_half(value);
            r->kernels->copy_canonical(&half, sim_element(matrices[0], row, column), 1);
        }
    }
}

static void write_fp32(const runner *r, const sim_matrix *matrices) {
    for (size_t row = 0; row < rows_of(&r->step->views[0]); row++) {
        for (size_t column = 0; column < columns_of(&r->step->views[0]); column++) {
            float value = ane_half_to_float(*sim_element(matrices[1], row, column));
            memcpy(sim_element(matrices[0], row, column), &value, sizeof value);
        }
    }
}

static void multiply(const runner *r, const sim_matrix *matrices) {
    const sim_view *views = r->step->views;
    sim_matmul matmul = {.a = matrices[1],
                         .b = matrices[2],
                         .c = matrices[0],
                         .bias = matrices[3],
                         .rows = rows_of(&views[0]),
                         .inner = columns_of(&views[1]),
                         .columns = columns_of(&views[0]),
                         .wide = r->plan->wide,
                         .away = r->plan->away};
    r->matmuls->multiply(&matmul, r->plan->scratch);
}

// Gives the index, along one axis of the input, that a tap of the kernel reads for one position of
// the result. Gives -1 if it reads padding.
static int64_t source_of(const sim_step *step, int axis, int64_t position, int64_t tap) {
    const mil_window *window = &step->window;
    const sim_view *input = &step->views[1];
    int64_t reach = tap * window->dilation[axis] - window->before[axis];
    int64_t at = position * window->stride[axis] + reach;
    if (step->op == MIL_CONV_TRANSPOSE) {
        if ((position - reach) % window->stride[axis]) return -1;
        at = (position - reach) / window->stride[axis];
    }
    return at >= 0 && at < input->dims[input->rank - 2 + axis] ? at : -1;
}

// Along a row, a tap reads evenly spaced elements of the input for evenly spaced positions of the
// result, and padding for the others.
typedef struct {
    int64_t position, position_step, source, source_step, count;
} tap_reads;

static tap_reads reads_of(const sim_step *step, int64_t tap) {
    bool is_transposed = step->op == MIL_CONV_TRANSPOSE;
    int64_t stride = step->window.stride[1];
    tap_reads reads = {.position_step = is_transposed ? stride : 1,
                       .source_step = is_transposed ? 1 : stride};
    int64_t first = 0, last = step->width - 1;
    while (first <= last && source_of(step, 1, first, tap) < 0) first++;
    if (first > last) return reads;
    while (source_of(step, 1, last, tap) < 0) last--;
    reads.position = first;
    reads.source = source_of(step, 1, first, tap);
    reads.count = (last - first) / reads.position_step + 1;
    return reads;
}

static void copy_reads(const tap_reads *reads, const ane_half *from, ane_half *to) {
    from += reads->source;
    to += reads->position;
    if (reads->position_step == 1 && reads->source_step == 1) {
        memcpy(to, from, (size_t)reads->count * sizeof *to);
        return;
    }
    for (int64_t i = 0; i < reads->count; i++)
        to[i * reads->position_step] = from[i * reads->source_step];
}

// The input and the result are dense.
static void cut_patches(const sim_step *step, const sim_matrix *matrices) {
    size_t taps = rows_of(&step->views[0]), positions = columns_of(&step->views[0]);
    int64_t height = (int64_t)positions / step->width;
    ane_half *to = matrices[0].data;
    memset(to, 0, taps * positions * sizeof *to);
    for (int64_t tap = 0; tap < (int64_t)taps; tap++) {
        tap_reads reads = reads_of(step, tap % step->window.size[1]);
        for (int64_t y = 0; y < height; y++, to += step->width) {
            int64_t row = source_of(step, 0, y, tap / step->window.size[1]);
            if (row >= 0) copy_reads(&reads, sim_element(matrices[1], (size_t)row, 0), to);
        }
    }
}

typedef struct {
    int64_t begin, end;  // This is the part of a pool's window that lies inside the input.
    int64_t counted;     // An average divides by this many elements.
} span;

static span span_of(const sim_step *step, int axis, size_t position) {
    const mil_window *window = &step->window;
    int64_t size = step->views[1].dims[step->views[1].rank - 2 + axis];
    int64_t begin = (int64_t)position * window->stride[axis] - window->before[axis];
    int64_t end = ANE_MIN(begin + window->size[axis], size + window->after[axis]);
    span inside = {ANE_MAX(begin, 0), ANE_MIN(end, size), end - begin};
    if (!step->counts_padding) inside.counted = inside.end - inside.begin;
    return inside;
}

static float pool_window(const sim_step *step, sim_matrix input, span down, span across) {
    bool is_max = step->op == MIL_MAX_POOL;
    float total = is_max ? -INFINITY : 0;
    for (int64_t y = down.begin; y < down.end; y++) {
        for (int64_t x = across.begin; x < across.end; x++) {
            float value = ane_half_to_float(*sim_element(input, (size_t)y, (size_t)x));
            total = is_max ? ANE_MAX(total, value) : total + value;
        }
    }
    return is_max ? total : total / ((float)down.counted * (float)across.counted);
}

static void pool(const runner *r, const sim_matrix *matrices) {
    const sim_step *step = r->step;
    size_t columns = columns_of(&step->views[0]);
    for (size_t y = 0; y < rows_of(&step->views[0]); y++) {
        for (size_t x = 0; x < columns; x += CHUNK) {
            float results[CHUNK];
            size_t count = ANE_MIN(CHUNK, columns - x);
            for (size_t i = 0; i < count; i++)
                results[i] =
                    pool_window(step, matrices[1], span_of(step, 0, y), span_of(step, 1, x + i));
            r->kernels->narrow(results, sim_element(matrices[0], y, x), count, r->plan->away);
        }
    }
}

static void run_matrices(const runner *r, const sim_matrix *matrices) {
    const sim_view *result = &r->step->views[0];
    switch (r->step->kind) {
        case SIM_READ_FP16: read_fp16(r, matrices); break;
        case SIM_COPY:
            r->kernels->copy(matrices[1], matrices[0], rows_of(result), columns_of(result));
            break;
        case SIM_READ_FP32: read_fp32(r, matrices); break;
        case SIM_WRITE_FP32: write_fp32(r, matrices); break;
        case SIM_MATMUL: multiply(r, matrices); break;
        case SIM_PATCHES: cut_patches(r->step, matrices); break;
        case SIM_POOL: pool(r, matrices); break;
        case SIM_MAP: run_elementwise(r, matrices, map); break;
        case SIM_COMBINE: run_elementwise(r, matrices, combine); break;
        case SIM_SELECT: run_elementwise(r, matrices, choose); break;
        case SIM_REDUCE: run_elementwise(r, matrices, reduce); break;
        case SIM_ROUND: run_elementwise(r, matrices, round_totals); break;
    }
}

static void walk(const runner *r, int axis, const sim_matrix *matrices) {
    const sim_view *views = r->step->views;
    if (axis == views[0].rank - 2) {
        run_matrices(r, matrices);
        return;
    }
    sim_matrix moved[SIM_MAX_VIEWS];
    memcpy(moved, matrices, sizeof moved);
    for (ptrdiff_t at = 0; at < views[0].dims[axis]; at++) {
        for (int i = 0; i < r->step->view_count; i++)
            moved[i].data = matrices[i].data + at * views[i].strides[axis];
        walk(r, axis + 1, moved);
    }
}

static void start_totals(const sim_buffer *totals, float value) {
    for (size_t i = 0; i < totals->count; i += 2) memcpy(totals->data + i, &value, sizeof value);
}

void ane_sim_plan_run(const sim_plan *plan) {
    ane_isa isa = ane_isa_best();
    runner r = {plan, plan->steps, ANE_ISA_PICK(ane_sim_rows, isa),
                ANE_ISA_PICK(ane_sim_matmuls, isa)};
    for (; r.step < plan->steps + plan->step_count; r.step++) {
        sim_matrix matrices[SIM_MAX_VIEWS];
        for (int i = 0; i < SIM_MAX_VIEWS; i++) {
            // A step with fewer than four views repeats its last one, so that the loops need no
            // count.
            const sim_view *view = &r.step->views[ANE_MIN(i, r.step->view_count - 1)];
            matrices[i] =
                (sim_matrix){plan->buffers[view->buffer].data + view->offset,
                             view->strides[view->rank - 2], view->strides[view->rank - 1]};
        }
        if (r.step->kind == SIM_REDUCE)
            start_totals(&plan->buffers[r.step->views[0].buffer], r.step->number);
        walk(&r, 0, matrices);
    }
}
