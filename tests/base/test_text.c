// Tests text in the encodings that people's files come in, and the helpers for paths.
#include "ane_train/base/file.h"
#include "ane_train/base/unicode.h"
#include "tests/support/support.h"

static void assert_reads_as(const char *bytes, size_t size, const char *expected) {
    write_file(temp_path("text"), bytes, size);
    ane_text text;
    assert_ok(ane_file_read_text(temp_path("text"), 100, &text));
    assert_string_equal(text.data, expected);
    ane_text_free(&text);
}

#define assert_reads(bytes, expected) assert_reads_as(bytes, sizeof(bytes) - 1, expected)

static void every_encoding_becomes_utf8(void **state) {
    (void)state;
    assert_reads("", "");
    assert_reads("\xEF\xBB\xBFx\u20AC", "x\u20AC");
    assert_reads("x\x80\xE9\x81\u00E9", "x\u20AC\u00E9\xC2\x81\u00E9");
    assert_reads("\xFF\xFEx\0\xAC\x20\x3D\xD8\0\xDE", "x\u20AC\U0001F600");
    assert_reads("\0x\0y\xDC\0\0z", "xy\uFFFDz");
}

static void widths_and_accents_follow_unicode(void **state) {
    (void)state;
    const char *text = "e\u0301\u4E2D\xFF";
    assert_int_equal(ane_utf8_width(text, strlen(text)), 4);
    assert_false(ane_utf8_valid("\xED\xA0\x80", 3));
    ane_text both = {0};
    ane_utf8_compose("e\u0301", 3, &both);
    ane_utf8_decompose("\u00E9", 2, &both);
    assert_string_equal(both.data, "\u00E9e\u0301");
    ane_text_free(&both);
}

static void a_relative_path_becomes_absolute(void **state) {
    (void)state;
    char *here = realpath(".", NULL), *expected = ane_path_join(here, "name");
    char *absolute = ane_path_absolute("././name");
    assert_string_equal(absolute, expected);
    free(absolute);
    free(expected);
    free(here);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_encoding_becomes_utf8),
        cmocka_unit_test(widths_and_accents_follow_unicode),
        cmocka_unit_test(a_relative_path_becomes_absolute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
