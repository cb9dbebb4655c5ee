// Kernels that convert, combine and copy rows of elements.
#include <math.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/vector.h"

static void copy_canonical(const ane_half *from, ane_half *to, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ane_half size = from[i] & (SIM_SIGN - 1);
        ane_half value = size ? from[i] : 0;
        to[i] = size > SIM_INFINITY ? SIM_INFINITY : value;
    }
}

static void widen(const ane_half *from, float *to, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) store(to + i, load_halves(from + i));
    for (; i < count; i++) to[i] = ane_half_to_float(from[i]);
}

INLINE void narrow_vector(floats value, ane_half *to, bool away) {
    // To round ties away from zero, set the float's lowest bit. That moves a tie just past its
    // midpoint, and moves no other value across one.
    if (away) value = (floats)((ints)value | ((magnitude(value) < INFINITY) & 1));
    store_halves(to, keep(magnitude(value) > 0x1p-25f, value));
}

static void narrow(const float *from, ane_half *to, size_t count, bool away) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) narrow_vector(load(from + i), to + i, away);
    if (i == count) return;
    floats rest = {0};
    ane_half rounded[LANES];
    memcpy(&rest, from + i, (count - i) * sizeof *from);
    narrow_vector(rest, rounded, away);
    memcpy(to + i, rounded, (count - i) * sizeof *to);
}

#define DEFINE_COMBINE(name, result)                                                       \
    static void combine_##name(float *restrict x, const float *restrict y, size_t count) { \
        for (size_t i = 0; i < count; i++) x[i] = (result);                                \
    }

DEFINE_COMBINE(add, x[i] + y[i])
DEFINE_COMBINE(sub, x[i] - y[i])
DEFINE_COMBINE(mul, (x[i] * y[i]))
DEFINE_COMBINE(maximum, ANE_MAX(x[i], y[i]))
DEFINE_COMBINE(minimum, ANE_MIN(x[i], y[i]))
DEFINE_COMBINE(pow, powf(x[i], y[i]))
DEFINE_COMBINE(greater, x[i] > y[i] ? 1.0f : 0.0f)
DEFINE_COMBINE(less, x[i] < y[i] ? 1.0f : 0.0f)
DEFINE_COMBINE(equal, x[i] == y[i] ? 1.0f : 0.0f)
DEFINE_COMBINE(not_equal, x[i] != y[i] ? 1.0f : 0.0f)
DEFINE_COMBINE(greater_equal, x[i] >= y[i] ? 1.0f : 0.0f)
DEFINE_COMBINE(less_equal, x[i] <= y[i] ? 1.0f : 0.0f)

enum { SIDE = 8 };
typedef ane_half eight __attribute__((vector_size(SIDE * sizeof(ane_half))));

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (eight){__VA_ARGS__})
#endif

// Three perfect shuffles of eight rows transpose them.
INLINE void transpose_square(const ane_half *from, ptrdiff_t from_stride, ane_half *to,
                             ptrdiff_t to_stride) {
    eight rows[SIDE], mixed[SIDE];
    for (int i = 0; i < SIDE; i++) memcpy(&rows[i], from + i * from_stride, sizeof(eight));
    for (int pass = 0; pass < 3; pass++) {
        for (int i = 0; i < SIDE / 2; i++) {
            mixed[2 * i] = SHUFFLE(rows[i], rows[i + SIDE / 2], 0, 8, 1, 9, 2, 10, 3, 11);
            mixed[2 * i + 1] = SHUFFLE(rows[i], rows[i + SIDE / 2], 4, 12, 5, 13, 6, 14, 7, 15);
        }
        for (int i = 0; i < SIDE; i++) rows[i] = mixed[i];
    }
    for (int i = 0; i < SIDE; i++) memcpy(to + i * to_stride, &rows[i], sizeof(eight));
}

static void copy_singly(sim_matrix from, sim_matrix to, size_t first_row, size_t rows,
                        size_t first_column, size_t columns) {
    for (size_t row = first_row; row < rows; row++) {
        for (size_t column = first_column; column < columns; column++)
            *sim_element(to, row, column) = *sim_element(from, row, column);
    }
}

// Copies a matrix whose columns are contiguous to one whose rows are. It works in bands of 32 rows,
// so that it uses each cache line of `from` whole.
static void copy_across(sim_matrix from, sim_matrix to, size_t rows, size_t columns) {
    enum { BAND = 32 };
    size_t whole_rows = rows / SIDE * SIDE, whole_columns = columns / SIDE * SIDE;
    for (size_t band = 0; band < whole_rows; band += BAND) {
        for (size_t column = 0; column < whole_columns; column += SIDE) {
            for (size_t row = band; row < ANE_MIN(band + BAND, whole_rows); row += SIDE)
                transpose_square(sim_element(from, row, column), from.column_stride,
                                 sim_element(to, row, column), to.row_stride);
        }
    }
    if (whole_columns < columns) copy_singly(from, to, 0, whole_rows, whole_columns, columns);
    copy_singly(from, to, whole_rows, rows, 0, columns);
}

static void copy(sim_matrix from, sim_matrix to, size_t rows, size_t columns) {
    if (from.column_stride == 1 && to.column_stride == 1) {
        for (size_t row = 0; row < rows; row++)
            memcpy(sim_element(to, row, 0), sim_element(from, row, 0), columns * sizeof(ane_half));
    } else if (from.row_stride == 1 && to.column_stride == 1) {
        copy_across(from, to, rows, columns);
    } else if (from.column_stride == 1 && to.row_stride == 1) {
        copy_across(sim_transposed(from), sim_transposed(to), columns, rows);
    } else {
        copy_singly(from, to, 0, rows, 0, columns);
    }
}

const sim_row_kernels ANE_ISA_NAME(ane_sim_rows) = {
    .copy_canonical = copy_canonical,
    .widen = widen,
    .narrow = narrow,
    .combine = {[MIL_ADD] = combine_add,
                [MIL_SUB] = combine_sub,
                [MIL_MUL] = combine_mul,
                [MIL_MAXIMUM] = combine_maximum,
                [MIL_MINIMUM] = combine_minimum,
                [MIL_POW] = combine_pow,
                [MIL_GREATER] = combine_greater,
                [MIL_LESS] = combine_less,
                [MIL_EQUAL] = combine_equal,
                [MIL_NOT_EQUAL] = combine_not_equal,
                [MIL_GREATER_EQUAL] = combine_greater_equal,
                [MIL_LESS_EQUAL] = combine_less_equal},
    .copy = copy,
};
