// A program built against an older or a newer header than the library's.
#include "ane_train/base/config.h"
#include "tests/support/support.h"

static void an_older_struct_is_filled_to_its_end_and_read_with_defaults(void **state) {
    (void)state;
    size_t old_size = offsetof(ane_config, model);
    ane_config old, full;
    memset(&old, 0x55, sizeof old);
    ane_config_init(&old, old_size);
    assert_int_equal(old.size, old_size);
    assert_int_equal(old.epochs, 0x55555555);
    old.batch = 7;
    assert_ok(ane_config_read(&old, &full));
    assert_int_equal(full.batch, 7);
    assert_int_equal(full.epochs, 5);
    assert_string_equal(full.model, "mlp:256");
}

static void a_newer_struct_is_taken_unless_it_asks_for_more(void **state) {
    (void)state;
    struct {
        ane_config known;
        int64_t added;
    } newer;
    ane_config full;
    ane_config_init(&newer.known, sizeof newer);
    assert_ok(ane_config_read(&newer.known, &full));
    newer.added = 1;
    assert_fails(ane_config_read(&newer.known, &full), ANE_E_ARGUMENT, "lacks");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_older_struct_is_filled_to_its_end_and_read_with_defaults),
        cmocka_unit_test(a_newer_struct_is_taken_unless_it_asks_for_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
