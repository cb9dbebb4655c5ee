// fp16, random numbers and hashes.
#include "ane_train/base/fp16_kernels.h"
#include "ane_train/base/hash.h"
#include "ane_train/base/random.h"
#include "tests/support/support.h"

enum { FINITE_HALVES = 0x7C00 };

static void halves_have_their_values(void **state) {
    (void)state;
    for (unsigned bits = 0; bits < FINITE_HALVES; bits++) {
        int exponent = (int)(bits >> 10), fraction = (int)(bits & 1023);
        float value = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
        assert_true(ane_half_to_float(bits) == value && ane_half_to_float(bits | 0x8000) == -value);
        assert_int_equal(ane_float_to_half(value), bits);
    }
    assert_true(isinf(ane_half_to_float(ane_float_to_half(1e9f))));
    assert_true(isnan(ane_half_to_float(ane_float_to_half(NAN))));
}

static void rounding_is_to_nearest_and_ties_to_even(void **state) {
    (void)state;
    for (unsigned low = 0; low < FINITE_HALVES; low++) {
        float high = low + 1 == FINITE_HALVES ? 65536 : ane_half_to_float(low + 1);
        float tie = (ane_half_to_float(low) + high) / 2;
        assert_int_equal(ane_float_to_half(tie), low + low % 2);
        assert_int_equal(ane_float_to_half(nextafterf(tie, 0)), low);
        assert_int_equal(ane_float_to_half(nextafterf(tie, INFINITY)), low + 1);
    }
}

static void every_instruction_set_converts_alike(void **state) {
    (void)state;
    enum { COUNT = 1003 };
    float floats[COUNT], back[COUNT];
    uint8_t bytes[COUNT];
    ane_half halves[COUNT];
    fill_uniform(floats, COUNT, 1, 1);
    for (int i = 0; i < COUNT; i++)
        floats[i] = ldexpf(floats[i], i % 40 - 26), bytes[i] = (uint8_t)i;
    for (ane_isa isa = 0; isa < ANE_ISAS; isa++) {
        if (!ane_isa_supported(isa)) continue;
        const ane_fp16_kernels *kernels = ANE_ISA_PICK(ane_fp16, isa);
        kernels->floats_to_halves(floats, halves, COUNT, 3);
        kernels->halves_to_floats(halves, back, COUNT, 0.5f);
        float peak = 0;
        for (int i = 0; i < COUNT; i++) {
            assert_int_equal(halves[i], ane_float_to_half(floats[i] * 3));
            assert_true(back[i] == ane_half_to_float(halves[i]) / 2);
            peak = fmaxf(peak, fabsf(back[i]) * 2);
        }
        assert_true(ane_half_to_float(kernels->largest_bits(halves, COUNT)) == peak);
        kernels->bytes_to_halves(bytes, halves, COUNT, 0.25f);
        for (int i = 0; i < COUNT; i++) assert_true(ane_half_to_float(halves[i]) * 4 == bytes[i]);
    }
}

// Programs in a user's cache are filed under these keys, so a release must not change them.
static void hashes_keep_their_values(void **state) {
    (void)state;
    uint8_t bytes[3000];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)(i * 7);
    ane_hash hash = ane_hash_bytes(ane_hash_bytes((ane_hash){0}, "abc", 3), bytes, sizeof bytes);
    assert_int_equal(hash.low, 0x1ED6B4847A31DE5Eu);
    assert_int_equal(hash.high, 0xDA1243ADCF35CF58u);
}

static void draws_are_splitmix64_and_have_their_moments(void **state) {
    (void)state;
    assert_true(ane_random(0, 0) == 0xE220A8397B1DCDAFULL);
    assert_true(ane_random(0, 1) == 0x6E789E6AA1B965F4ULL);
    enum { DRAWS = 40000 };
    double uniform = 0, normal = 0, squares = 0;
    for (int i = 0; i < DRAWS; i++) {
        double draw = ane_random_normal(8, i);
        uniform += ane_random_uniform(7, i);
        normal += draw;
        squares += draw * draw;
    }
    assert_near(uniform / DRAWS, 0.5, 0.005);
    assert_near(normal / DRAWS, 0, 0.015);
    assert_near(squares / DRAWS, 1, 0.025);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_have_their_values),
        cmocka_unit_test(rounding_is_to_nearest_and_ties_to_even),
        cmocka_unit_test(every_instruction_set_converts_alike),
        cmocka_unit_test(hashes_keep_their_values),
        cmocka_unit_test(draws_are_splitmix64_and_have_their_moments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
