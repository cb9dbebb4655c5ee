// Computes matmuls with exactly the bits of the ANE's accumulator, at close to the speed of fp32.
// kernels.h describes the accumulator, with an example.
//
// Row i of c is the sum over k of the terms a[i][k] * b[k], where b[k] is a row of b. Terms are
// taken in runs of DEPTH, and a term that can add nothing is skipped. A run can add no more than
// the sum of |a[i][k]| * max |b[k]|, and that bound picks the cheapest method that is exact:
//
// - SMALL, if the bound is under 63. The run is summed in a float that starts at ORIGIN, which is
//   1.5 * 2^23. Floats there are 1 apart, so one fused multiply-add both rounds a product to whole
//   units and adds it. The factor a[i][k] * 2^16 has its lowest bit set, which affects only ties.
//   For example, a product of 2.5 units becomes 2.5000002, and adds 3 and not the even 2.
// - LARGE, if no partial sum can overflow. Each product is rounded, and added as an integer.
// - WIDE, if no partial sum can overflow and the accumulator is fp32.
// - CAREFUL otherwise. It also tests each product and partial sum for overflow.
#include <math.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/vector.h"

enum {
    DEPTH = 64,    // A uint64_t mask has one bit for each of this many terms.
    PANEL = 8,     // This many vectors of sums stay in registers.
    BAND = DEPTH,  // This many rows of `a` are prepared at once.
    TILE_ROWS = 512,
    TILE_COLUMNS = 256,
};

#define UNIT 0x1p16f
#define ORIGIN 0x1.8p23f
#define SMALLEST 0x1p-24f
#define SMALLEST_NORMAL 0x1p-14f
#define SMALL_BOUND 63.0f
#define SAFE_BOUND 32000.0f
#define CEILING 32768.0f

typedef enum { SMALL, LARGE, WIDE, CAREFUL } method;

// A run is DEPTH elements of one row of `a`, prepared for adding.
typedef struct {
    // Each is the element. For the fixed-point accumulator it is multiplied by UNIT, and has its
    // lowest bit set.
    float factor[DEPTH];
    // The product with an element of b that is smaller than this is dropped.
    float least[DEPTH];
    // Bit k of `whole` is set if term k drops no product, and bit k of `partial` if it drops some.
    // A term that drops all is in neither.
    uint64_t whole, partial;
    method method;
} run;

typedef struct {
    floats b[TILE_COLUMNS / LANES / PANEL][DEPTH][PANEL];
    // For the wide accumulator, these hold the bits of floats.
    ints sums[TILE_ROWS * TILE_COLUMNS / LANES];
    ane_half halves[DEPTH * TILE_COLUMNS];
    // These are the largest and smallest magnitudes in each row of b, not counting zeros.
    float b_most[DEPTH], b_least[DEPTH];
    float reach[TILE_ROWS];  // This bounds the magnitude of each row's sums so far.
    run runs[BAND];
} workspace;

_Static_assert(PANEL == 8, "add_panels() has a case for each power of two up to PANEL");
_Static_assert(sizeof(workspace) <= SIM_MATMUL_SCRATCH, "the scratch holds a workspace");

static const sim_row_kernels *const row_kernels = &ANE_ISA_NAME(ane_sim_rows);

// Preparing operands

// Copies a block into work->halves, with zeros up to `stride` in each row.
static void fetch(workspace *work, sim_matrix from, size_t rows, size_t columns, size_t stride,
                  bool flush) {
    if (columns < stride) memset(work->halves, 0, rows * stride * sizeof(ane_half));
    row_kernels->copy(from, (sim_matrix){work->halves, (ptrdiff_t)stride, 1}, rows, columns);
    if (!flush) return;
    for (size_t i = 0; i < rows * stride; i++)
        work->halves[i] = work->halves[i] & SIM_INFINITY ? work->halves[i] : 0;
}

static void prepare_b(workspace *work, size_t depth, size_t vectors) {
    ane_half most[DEPTH] = {0}, least[DEPTH] = {0};
    for (size_t k = 0; k < depth; k++) {
        const ane_half *row = work->halves + k * vectors * LANES;
        for (size_t v = 0; v < vectors; v++)
            work->b[v / PANEL][k][v % PANEL] = load_halves(row + v * LANES);
        ane_half high = 0, below_low = UINT16_MAX;
        for (size_t i = 0; i < vectors * LANES; i++) {
            ane_half size = row[i] & (SIM_SIGN - 1), below = (ane_half)(size - 1);
            high = ANE_MAX(high, size);
            // Subtracting 1 wraps zero to the largest value, so the minimum ignores it.
            below_low = ANE_MIN(below_low, below);
        }
        most[k] = high;
        least[k] = (ane_half)(below_low + 1);
    }
    row_kernels->widen(most, work->b_most, DEPTH);
    row_kernels->widen(least, work->b_least, DEPTH);
}

// Gives the smallest magnitude whose product with `a` is kept. That is 2^(-16 - e), where e is the
// exponent of `a`. Subnormals count as having the exponent -14, so if 2^-14 is kept, they all are.
INLINE floats least_partner(floats a) {
    ints normal = (ints)splat(SMALLEST_NORMAL), exponent = (ints)a & 0x7F800000;
    ints bits = ((2 * 127 - 16) << 23) - choose(exponent > normal, exponent, normal);
    return (floats)choose(bits > normal, bits, (ints)splat(SMALLEST));
}

// Prepares a run from DEPTH elements of `a`, and gives a bound on the magnitude of its sums.
static float prepare_run(const workspace *work, const ane_half *a, bool wide, run *out) {
    floats bounds = {0};
    uint64_t any = 0, whole = 0;
    for (int k = 0; k < DEPTH; k += LANES) {
        floats value = load_halves(a + k), most = load(work->b_most + k);
        floats least = wide ? splat(SMALLEST) : least_partner(value);
        ints counts = (value != 0) & (most >= least);
        any |= lane_bits(counts) << k;
        whole |= lane_bits(load(work->b_least + k) >= least) << k;
        bounds += keep(counts, magnitude(value) * most);
        store(out->factor + k, wide ? value : (floats)((ints)(value * UNIT) | 1));
        store(out->least + k, least);
    }
    out->whole = any & whole;
    out->partial = any & ~whole;
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++) bounds[i] += bounds[i + half];
    return bounds[0];
}

INLINE floats value_of(ints sums, bool wide) {
    return wide ? (floats)sums : __builtin_convertvector(sums, floats) / UNIT;
}

static float largest_sum(const ints *sums, size_t vectors, bool wide) {
    float largest = 0;
    for (size_t v = 0; v < vectors; v++) {
        floats sizes = magnitude(value_of(sums[v], wide));
        for (int i = 0; i < LANES; i++) largest = ANE_MAX(largest, sizes[i]);
    }
    return largest;
}

static method choose_method(float bound, float *reach, const ints *sums, size_t vectors,
                            bool wide) {
    if (*reach + bound >= SAFE_BOUND) *reach = largest_sum(sums, vectors, wide);
    *reach += bound;
    if (*reach >= SAFE_BOUND) return CAREFUL;
    if (wide) return WIDE;
    return FUSES && bound < SMALL_BOUND ? SMALL : LARGE;
}

// The functions below add a run of terms to `count` vectors of sums. Rows of `b` are PANEL vectors
// apart.

// Removes the first term from the set, and gives it.
INLINE size_t take_term(uint64_t *set) {
    size_t k = (size_t)__builtin_ctzll(*set);
    *set &= *set - 1;
    return k;
}

INLINE floats exact_factor(const run *terms, size_t k) {
    return (floats)((ints)splat(terms->factor[k]) & ~1);
}

INLINE floats unless_dropped(const run *terms, size_t k, floats b, floats value) {
    return keep(magnitude(b) >= splat(terms->least[k]), value);
}

// Rounds to an integer, ties away from zero. A product of two fp16 values has at most 22 bits, so
// adding 0.5 in fp32 cannot carry it over the wrong integer.
INLINE ints round_away(floats product) {
    return __builtin_convertvector(product + with_sign(splat(0.5f), product), ints);
}

INLINE void add_small(const run *terms, const floats *b, ints *sums, size_t count) {
    floats held[PANEL];
    for (size_t v = 0; v < count; v++) held[v] = splat(ORIGIN);
    for (uint64_t set = terms->whole; set;) {
        size_t k = take_term(&set);
        floats factor = splat(terms->factor[k]);
        for (size_t v = 0; v < count; v++)
            held[v] = multiply_add(factor, b[k * PANEL + v], held[v]);
    }
    for (uint64_t set = terms->partial; set;) {
        size_t k = take_term(&set);
        floats factor = splat(terms->factor[k]), least = splat(terms->least[k]);
        for (size_t v = 0; v < count; v++)
            held[v] = multiply_add_above(factor, b[k * PANEL + v], least, held[v]);
    }
    for (size_t v = 0; v < count; v++) sums[v] += (ints)held[v] - (ints)splat(ORIGIN);
}

INLINE void add_large(const run *terms, const floats *b, ints *sums, size_t count) {
    ints held[PANEL];
    for (size_t v = 0; v < count; v++) held[v] = sums[v];
    for (uint64_t set = terms->whole; set;) {
        size_t k = take_term(&set);
        floats factor = exact_factor(terms, k);
        for (size_t v = 0; v < count; v++) held[v] += round_away(factor * b[k * PANEL + v]);
    }
    for (uint64_t set = terms->partial; set;) {
        size_t k = take_term(&set);
        floats factor = exact_factor(terms, k);
        for (size_t v = 0; v < count; v++) {
            floats value = b[k * PANEL + v];
            held[v] += round_away(factor * unless_dropped(terms, k, value, value));
        }
    }
    for (size_t v = 0; v < count; v++) sums[v] = held[v];
}

// Products are exact in fp32, so it makes no difference whether the addition is fused.
INLINE void add_wide(const run *terms, const floats *b, ints *sums, size_t count) {
    floats held[PANEL];
    for (size_t v = 0; v < count; v++) held[v] = (floats)sums[v];
    for (uint64_t set = terms->whole; set;) {
        size_t k = take_term(&set);
        floats factor = splat(terms->factor[k]);
        for (size_t v = 0; v < count; v++)
            held[v] = multiply_add(factor, b[k * PANEL + v], held[v]);
    }
    for (size_t v = 0; v < count; v++) sums[v] = (ints)held[v];
}

// INT32_MAX and its negative stand for the infinities.
INLINE ints add_fixed_carefully(ints sum, floats product) {
    ints fits = magnitude(product) < CEILING * UNIT;
    ints term = round_away(keep(fits, product));
    ints next = (ints)((uints)sum + (uints)term);
    ints wrapped = ((sum ^ next) & (term ^ next)) < 0;
    ints infinity = choose(product < 0, (ints){0} - INT32_MAX, (ints){0} + INT32_MAX);
    next = choose(~fits | wrapped | (next == INT32_MIN), infinity, next);
    return choose((sum == INT32_MAX) | (sum == -INT32_MAX), sum, next);
}

INLINE ints add_wide_carefully(ints sum, floats product) {
    floats next = (floats)sum + product;
    ints fits = (magnitude(product) < CEILING) & (magnitude(next) < CEILING);
    ints result = choose(fits, (ints)next, (ints)with_sign(splat(INFINITY), product));
    return choose(magnitude((floats)sum) == INFINITY, sum, result);
}

static void add_carefully(const run *terms, const floats *b, ints *sums, size_t count, bool wide) {
    for (uint64_t set = terms->whole | terms->partial; set;) {
        size_t k = take_term(&set);
        floats factor = exact_factor(terms, k);
        for (size_t v = 0; v < count; v++) {
            floats product = unless_dropped(terms, k, b[k * PANEL + v], factor * b[k * PANEL + v]);
            sums[v] =
                wide ? add_wide_carefully(sums[v], product) : add_fixed_carefully(sums[v], product);
        }
    }
}

INLINE void add_band(const workspace *work, size_t rows, const floats *b, ints *sums, size_t stride,
                     size_t count, bool wide) {
    for (const run *terms = work->runs; terms < work->runs + rows; terms++, sums += stride) {
        switch (terms->method) {
            case SMALL: add_small(terms, b, sums, count); break;
            case LARGE: add_large(terms, b, sums, count); break;
            case WIDE: add_wide(terms, b, sums, count); break;
            case CAREFUL: add_carefully(terms, b, sums, count, wide); break;
        }
    }
}

// Each count is a constant, so that the sums are held in registers.
static void add_panels(const workspace *work, size_t rows, ints *sums, size_t vectors, bool wide) {
    for (size_t v = 0, count; v < vectors; v += count) {
        const floats *b = (const floats *)work->b[v / PANEL] + v % PANEL;
        count = PANEL;
        while (count > vectors - v) count /= 2;
        switch (count) {
            case 1: add_band(work, rows, b, sums + v, vectors, 1, wide); break;
            case 2: add_band(work, rows, b, sums + v, vectors, 2, wide); break;
            case 4: add_band(work, rows, b, sums + v, vectors, 4, wide); break;
            case PANEL: add_band(work, rows, b, sums + v, vectors, PANEL, wide); break;
            default: break;  // Halving PANEL gives no other count.
        }
    }
}

// Tiles

static sim_matrix starting_at(sim_matrix matrix, size_t row, size_t column) {
    matrix.data = sim_element(matrix, row, column);
    return matrix;
}

INLINE ints sums_from(floats bias, bool wide) {
    if (!wide) return add_fixed_carefully((ints){0}, bias * UNIT);
    return add_wide_carefully((ints){0}, keep(magnitude(bias) >= SMALLEST_NORMAL, bias));
}

// Sets the tile's sums to its bias.
static void start_sums(const sim_matmul *tile, workspace *work, size_t vectors) {
    for (size_t row = 0; row < tile->rows; row++) {
        ints *sums = work->sums + row * vectors;
        if (tile->bias.row_stride == 0 && row > 0) {
            memcpy(sums, work->sums, vectors * sizeof *sums);
            work->reach[row] = work->reach[0];
        } else if (tile->bias.column_stride == 0) {
            float bias = ane_half_to_float(*sim_element(tile->bias, row, 0));
            ints start = sums_from(splat(bias), tile->wide);
            for (size_t v = 0; v < vectors; v++) sums[v] = start;
            work->reach[row] = fabsf(bias);
        } else {
            fetch(work, tile->bias, 1, tile->columns, vectors * LANES, false);
            for (size_t v = 0; v < vectors; v++)
                sums[v] = sums_from(load_halves(work->halves + v * LANES), tile->wide);
            work->reach[row] = largest_sum(sums, vectors, tile->wide);
        }
    }
}

INLINE floats result_of(ints sums, bool wide) {
    if (wide) return keep(magnitude((floats)sums) >= SMALLEST_NORMAL, (floats)sums);
    // A float cannot hold all bits of a sum above 2^24. Replace the low 7 bits by one bit that says
    // whether any was set, so that rounding to float and then to fp16 equals rounding once.
    ints folded = (sums | ((sums & 127) + 127)) & ~127;
    floats value = value_of(choose((sums > 1 << 24) | (sums < -(1 << 24)), folded, sums), false);
    ints is_infinite = (sums == INT32_MAX) | (sums == -INT32_MAX);
    return (floats)choose(is_infinite, (ints)with_sign(splat(INFINITY), value), (ints)value);
}

static void write_results(const sim_matmul *tile, workspace *work, size_t vectors) {
    size_t width = vectors * LANES;
    for (size_t first = 0; first < tile->rows; first += BAND) {
        size_t rows = ANE_MIN(BAND, tile->rows - first);
        for (size_t row = 0; row < rows; row++) {
            float results[TILE_COLUMNS];
            const ints *sums = work->sums + (first + row) * vectors;
            for (size_t v = 0; v < vectors; v++)
                store(results + v * LANES, result_of(sums[v], tile->wide));
            row_kernels->narrow(results, work->halves + row * width, width, tile->away);
        }
        sim_matrix rounded = {work->halves, (ptrdiff_t)width, 1};
        row_kernels->copy(rounded, starting_at(tile->c, first, 0), rows, tile->columns);
    }
}

static void multiply_tile(const sim_matmul *tile, workspace *work) {
    size_t vectors = (tile->columns + LANES - 1) / LANES;
    bool wide = tile->wide;
    start_sums(tile, work, vectors);
    for (size_t k = 0; k < tile->inner; k += DEPTH) {
        size_t depth = ANE_MIN(DEPTH, tile->inner - k);
        fetch(work, starting_at(tile->b, k, 0), depth, tile->columns, vectors * LANES, wide);
        prepare_b(work, depth, vectors);
        for (size_t first = 0; first < tile->rows; first += BAND) {
            size_t rows = ANE_MIN(BAND, tile->rows - first);
            ints *sums = work->sums + first * vectors;
            fetch(work, starting_at(tile->a, first, k), rows, depth, DEPTH, wide);
            for (size_t row = 0; row < rows; row++) {
                run *terms = &work->runs[row];
                float bound = prepare_run(work, work->halves + row * DEPTH, wide, terms);
                terms->method = choose_method(bound, &work->reach[first + row],
                                              sums + row * vectors, vectors, wide);
            }
            add_panels(work, rows, sums, vectors, wide);
        }
    }
    write_results(tile, work, vectors);
}

// Estimates the share of elements that are not zero, from every seventh row.
static float density(sim_matrix matrix, size_t rows, size_t columns) {
    enum { SPACING = 7 };
    if (matrix.column_stride != 1 && matrix.row_stride == 1)
        return density(sim_transposed(matrix), columns, rows);
    size_t found = 0, seen = 0;
    for (size_t row = 0; row < rows; row += SPACING, seen += columns) {
        const ane_half *line = sim_element(matrix, row, 0);
        unsigned in_line = 0;
        for (size_t i = 0; i < columns; i++) in_line += line[i] != 0;
        found += in_line;
    }
    return (float)found / (float)seen;
}

// Estimates the time of a matmul, to choose between a b and its transpose. Zeros are skipped only
// in `a`, and vectors run only along rows of `b`.
static float cost(const sim_matmul *p) {
    size_t lanes = ANE_MAX(ane_round_up(p->columns, LANES), PANEL * LANES / 2);
    return (density(p->a, p->rows, p->inner) + 0.05f) * (float)p->rows * (float)lanes;
}

static void multiply(const sim_matmul *given, void *scratch) {
    sim_matmul flipped = *given;
    flipped.a = sim_transposed(given->b);
    flipped.b = sim_transposed(given->a);
    flipped.c = sim_transposed(given->c);
    flipped.bias = sim_transposed(given->bias);
    flipped.rows = given->columns;
    flipped.columns = given->rows;
    // Flipping costs a transposition of the result, so it must gain something.
    const sim_matmul *whole = 1.2f * cost(&flipped) < cost(given) ? &flipped : given;
    for (size_t column = 0; column < whole->columns; column += TILE_COLUMNS) {
        for (size_t row = 0; row < whole->rows; row += TILE_ROWS) {
            sim_matmul tile = *whole;
            tile.a = starting_at(whole->a, row, 0);
            tile.b = starting_at(whole->b, 0, column);
            tile.c = starting_at(whole->c, row, column);
            tile.bias = starting_at(whole->bias, row, column);
            tile.rows = ANE_MIN(TILE_ROWS, whole->rows - row);
            tile.columns = ANE_MIN(TILE_COLUMNS, whole->columns - column);
            multiply_tile(&tile, scratch);
        }
    }
}

const sim_matmul_kernels ANE_ISA_NAME(ane_sim_matmuls) = {multiply};
