// The vector kernels give the bits of a plain model of the accumulator.
#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/kernels.h"
#include "tests/support/support.h"

// The model

static ane_half round_to_half(double value, bool away) {
    if (isnan(value) || value == 0) return 0;
    if (isinf(value)) return ane_float_to_half((float)value);
    double place = ldexp(1, ANE_MAX(ilogb(value), -14) - 10);
    double rounded = (away ? round(value / place) : nearbyint(value / place)) * place;
    return rounded == 0 ? 0 : ane_float_to_half((float)rounded);
}

static int exponent_of(float value) {
    return isfinite(value) ? ANE_MAX(ilogbf(value), -14) : 16;
}

static double fixed_sum(float bias, const float *a, const float *b, size_t count) {
    if (fabsf(bias) >= 32768) return copysignf(INFINITY, bias);
    double sum = round((double)bias * 65536);
    for (size_t k = 0; k < count; k++) {
        if (a[k] == 0 || b[k] == 0) continue;
        if (exponent_of(a[k]) + exponent_of(b[k]) < -16) continue;
        double product = round((double)a[k] * b[k] * 65536);
        sum += product;
        if (fabs(product) >= 0x1p31 || fabs(sum) >= INT32_MAX) return copysign(INFINITY, product);
    }
    return sum / 65536;
}

static double wide_sum(float bias, const float *a, const float *b, size_t count) {
    if (fabsf(bias) >= 32768) return copysignf(INFINITY, bias);
    float sum = fabsf(bias) < 0x1p-14f ? 0 : bias;
    for (size_t k = 0; k < count; k++) {
        if (fabsf(a[k]) < 0x1p-14f || fabsf(b[k]) < 0x1p-14f) continue;
        float product = a[k] * b[k];
        sum += product;
        if (fabsf(product) >= 32768 || fabsf(sum) >= 32768) return copysignf(INFINITY, product);
    }
    return fabsf(sum) < 0x1p-14f ? 0 : sum;
}

enum { MAX_INNER = 400 };

static ane_half model(const sim_matmul *p, size_t row, size_t column) {
    float a[MAX_INNER], b[MAX_INNER];
    for (size_t k = 0; k < p->inner; k++) {
        a[k] = ane_half_to_float(*sim_element(p->a, row, k));
        b[k] = ane_half_to_float(*sim_element(p->b, k, column));
    }
    float bias = ane_half_to_float(*sim_element(p->bias, row, column));
    double sum = p->wide ? wide_sum(bias, a, b, p->inner) : fixed_sum(bias, a, b, p->inner);
    return round_to_half(sum, p->away);
}

// Trials

static uint64_t seed = 1;

static unsigned below(unsigned bound) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(seed >> 33) % bound;
}

// The exponents lie in a random band, so that the trials cover dropped products, each method of
// adding, and overflow. Short mantissas make ties common.
static sim_matrix random_matrix(size_t rows, size_t columns) {
    ane_half *data = malloc(rows * columns * sizeof *data);
    assert_non_null(data);
    unsigned top = below(3) ? 4 + below(19) : below(31), spread = 1 + below(12);
    unsigned zeros = below(2) * below(95), mask = below(2) ? 0x3FF : 0x300;
    bool has_infinity = below(12) == 0;
    for (size_t i = 0; i < rows * columns; i++) {
        unsigned exponent = top - below(ANE_MIN(spread, top + 1));
        unsigned size =
            has_infinity && below(200) == 0 ? SIM_INFINITY : exponent << 10 | (below(1024) & mask);
        data[i] = size == 0 || below(100) < zeros ? 0 : (ane_half)(below(2) << 15 | size);
    }
    return below(2) ? (sim_matrix){data, (ptrdiff_t)columns, 1}
                    : (sim_matrix){data, 1, (ptrdiff_t)rows};
}

// Gives the number of finite results other than zero.
static size_t check_product(sim_matmul p) {
    size_t count = p.rows * p.columns, ordinary = 0;
    ane_half *expected = malloc(count * sizeof *expected), *actual = malloc(count * sizeof *actual);
    void *scratch = ane_alloc_aligned(SIM_MATMUL_SCRATCH, 1);
    assert_true(expected && actual && scratch);
    for (size_t i = 0; i < count; i++) {
        expected[i] = model(&p, i / p.columns, i % p.columns);
        ordinary += expected[i] && (expected[i] & ~SIM_SIGN) != SIM_INFINITY;
    }
    p.c = (sim_matrix){actual, (ptrdiff_t)p.columns, 1};
    for (ane_isa isa = 0; isa < ANE_ISAS; isa++) {
        if (!ane_isa_supported(isa)) continue;
        memset(actual, 0x55, count * sizeof *actual);
        ANE_ISA_PICK(ane_sim_matmuls, isa)->multiply(&p, scratch);
        for (size_t i = 0; i < count; i++) {
            if (actual[i] != expected[i])
                fail_msg("%s, %zu x %zu x %zu, wide %d: element %zu is %04x, not %04x",
                         ane_isa_name(isa), p.rows, p.inner, p.columns, p.wide, i, actual[i],
                         expected[i]);
        }
    }
    free(expected);
    free(actual);
    free(scratch);
    return ordinary;
}

static size_t trial(size_t rows, size_t inner, size_t columns) {
    sim_matmul p = {.rows = rows, .inner = inner, .columns = columns};
    p.a = random_matrix(rows, inner);
    p.b = random_matrix(inner, columns);
    p.wide = below(4) == 0;
    p.away = below(4) != 0;
    // The bias varies down the rows, along the columns, or not at all.
    unsigned axis = below(3);
    p.bias = (sim_matrix){random_matrix(rows, columns).data, axis == 0, axis == 1};
    size_t ordinary = check_product(p);
    free(p.a.data);
    free(p.b.data);
    free(p.bias.data);
    return ordinary;
}

static void random_products_match_the_model(void **state) {
    (void)state;
    size_t ordinary = 0;
    for (int i = 0; i < 300; i++) ordinary += trial(1 + below(12), 1 + below(200), 1 + below(150));
    assert_true(ordinary > 50000);
}

static void products_of_several_tiles_match_the_model(void **state) {
    (void)state;
    size_t ordinary = 0;
    for (int i = 0; i < 3; i++) ordinary += trial(520, 3, 270) + trial(70, 130, 70);
    assert_true(ordinary > 50000);
}

static float dot(const float *a, const float *b, size_t count, bool wide) {
    ane_half x[8], y[8], zero = 0;
    ane_floats_to_halves(a, x, count, 1);
    ane_floats_to_halves(b, y, count, 1);
    sim_matmul p = {{x, 8, 1}, {y, 1, 1}, {0}, 1, count, 1, wide, true, {&zero, 0, 0}};
    check_product(p);
    return ane_half_to_float(model(&p, 0, 0));
}

#define DOT(wide, a, b) dot(a, b, ANE_LENGTH(a), wide)
#define OF(...) ((const float[]){__VA_ARGS__})

static void each_product_is_rounded_or_dropped(void **state) {
    (void)state;
    assert_true(DOT(false, OF(0x1.4p-7f), OF(0x1p-8f)) == 0x3p-16f);  // 2.5 units, away from 0.
    assert_true(DOT(false, OF(-0x1.4p-7f), OF(0x1p-8f)) == -0x3p-16f);
    assert_true(DOT(false, OF(0x1p-8f), OF(0x1p-8f)) == 0x1p-16f);
    assert_true(DOT(false, OF(0x1.fp-8f), OF(0x1.fp-9f)) == 0);  // 1.9 units, but exponents of -17.
    // A subnormal counts as having the exponent -14.
    assert_true(DOT(false, OF(0x1p-15f), OF(0.25f)) == 0x1p-16f);
    assert_true(DOT(false, OF(0x1.f8p-15f), OF(0.2f)) == 0);
    assert_true(DOT(true, OF(0x1p-7f, 0x1p-9f), OF(0x1p-7f, 0x1p-9f)) == 0x11p-18f);
    assert_true(DOT(true, OF(0x1p-15f), OF(1024)) == 0);
}

static void the_example_in_the_header_holds(void **state) {
    (void)state;
    assert_true(DOT(false, OF(0.5f, 0x1.4p-7f, 0x1.fp-8f), OF(0.25f, 0x1p-8f, 0x1.fp-9f)) ==
                0.125f);
    assert_true(DOT(false, OF(30000, 30000, -30000), OF(1, 1, 1)) == INFINITY);
    assert_true(DOT(false, OF(30000, -30000, 30000), OF(1, 1, 1)) == 30000);
}

static void a_partial_sum_overflows_at_32768(void **state) {
    (void)state;
    for (int wide = 0; wide < 2; wide++) {
        assert_true(DOT(wide, OF(32752), OF(1)) == 32752);
        assert_true(DOT(wide, OF(32768), OF(1)) == INFINITY);
        assert_true(DOT(wide, OF(32752, 16), OF(-1, -1)) == -INFINITY);
        assert_true(DOT(wide, OF(16384, 16376), OF(1, 1)) == 32768);  // It only rounds to that.
        assert_true(DOT(wide, OF(20000, -20000, 20000), OF(1, 1, 1)) == 20000);
        assert_true(DOT(wide, OF(20000, 20000, -20000), OF(1, 1, 1)) == INFINITY);
        assert_true(DOT(wide, OF(INFINITY, 3), OF(0, 1)) == 3);
    }
}

static void a_long_sum_is_rounded_once(void **state) {
    (void)state;
    assert_true(DOT(false, OF(2048, 1, -0x1p-8f), OF(1, 1, 0x1p-8f)) == 2048);
    assert_true(DOT(false, OF(2048, 3, -0x1p-8f), OF(-1, -1, -0x1p-8f)) == -2050);
}

static void narrowing_matches_the_model(void **state) {
    (void)state;
    enum { COUNT = 4 * 0x7C00 + 3 };
    static float values[COUNT] = {NAN, -INFINITY, -0.0f};
    static ane_half actual[COUNT];
    for (int h = 0; h < SIM_INFINITY; h++) {
        float low = ane_half_to_float(h), high = h == 0x7BFF ? 65536 : ane_half_to_float(h + 1);
        float tie = (h % 3 ? 0.5f : -0.5f) * (low + high);
        memcpy(values + 3 + 4 * h, OF(low, tie, nextafterf(tie, 0), nextafterf(tie, 2 * tie)), 16);
    }
    for (ane_isa isa = 0; isa < ANE_ISAS; isa++) {
        for (int away = 0; away < 2 && ane_isa_supported(isa); away++) {
            ANE_ISA_PICK(ane_sim_rows, isa)->narrow(values, actual, COUNT, away);
            for (int i = 0; i < COUNT; i++)
                assert_int_equal(actual[i], round_to_half(values[i], away));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_products_match_the_model),
        cmocka_unit_test(products_of_several_tiles_match_the_model),
        cmocka_unit_test(each_product_is_rounded_or_dropped),
        cmocka_unit_test(the_example_in_the_header_holds),
        cmocka_unit_test(a_partial_sum_overflows_at_32768),
        cmocka_unit_test(a_long_sum_is_rounded_once),
        cmocka_unit_test(narrowing_matches_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
