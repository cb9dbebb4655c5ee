// The first-fit arena planner.
#include "ane_train/base/arena_plan.h"
#include "tests/support/support.h"

static size_t add(ane_arena_plan *plan, size_t size, size_t first_step, size_t last_step) {
    size_t offset;
    assert_ok(ane_arena_plan_add(plan, size, first_step, last_step, &offset));
    return offset;
}

static void a_tensor_takes_the_first_free_gap_that_fits(void **state) {
    (void)state;
    ane_arena_plan plan = {.alignment = 8};
    assert_int_equal(add(&plan, 10, 0, 1), 0);   // It takes [0, 16).
    assert_int_equal(add(&plan, 8, 1, 9), 16);   // Step 1 still reads the first tensor.
    assert_int_equal(add(&plan, 17, 2, 3), 24);  // The gap [0, 16) is free, but too small.
    assert_int_equal(add(&plan, 8, 3, 9), 0);
    assert_int_equal(add(&plan, 8, 3, 9), 8);  // It fills the rest of the gap exactly.
    assert_int_equal(add(&plan, 1, 4, 4), 24);
    assert_int_equal(plan.size, 48);
    ane_arena_plan_free(&plan);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_takes_the_first_free_gap_that_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
