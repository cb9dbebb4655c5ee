// The parser, the printer and the blob format.
#include "ane_train/mil/blob.h"
#include "ane_train/mil/tree.h"
#include "tests/mil/text.h"

static void expect_fault(const char *text, size_t size, int line, int column, const char *words) {
    mil_tree tree;
    mil_place where;
    assert_fails(ane_mil_parse(text, size, &tree, &where), ANE_E_FORMAT, words);
    assert_int_equal(where.line, line);
    if (column) assert_int_equal(where.column, column);
    ane_mil_tree_free(&tree);
}

#define FAULT(text, ...) expect_fault(text, sizeof(text) - 1, __VA_ARGS__)

static void faults_have_their_place(void **state) {
    (void)state;
    FAULT("", 1, 1, "expected 'program', found the end of the text");
    FAULT("\x89PNG", 1, 1, "not printable");
    FAULT("program(1)", 1, 9, "a version");
    FAULT("program(1.3)\r\n  [a = string(\"b\n", 2, 15, "never closed");
    FAULT("program(1.3)[a = string(\"b\0c\")]", 1, 25, "never closed");
    FAULT(ON_ROW("fp16 y = f(x = true);"), 4, 16, "bool(true)");
    FAULT(ON_ROW("fp17 y = f();"), 4, 1, "expected a type, found 'fp17'");
    FAULT(ON_ROW("f(x = fp16(0x1.8));"), 4, 12, "found '0x1.8'");
    FAULT(ON_ROW("f(x = fp16(1,5));"), 4, 13, "expected ')'");
    FAULT(RELU " x", 5, 12, "expected the end of the text");
}

static void size_and_nesting_are_limited(void **state) {
    (void)state;
    FAULT(ON_ROW(T(2147483648) " y = f();"), 4, 15, "below 2^31");
    FAULT(ON_ROW(T(1, 1, 1, 1, 1, 1, 1, 1, 1) " y = f();"), 4, 39, "more than 8 axes");
    expect_fault("", MIL_MAX_TEXT + 1, 1, 1, "64 MiB");
    const char *const nests[][2] = {{"f(x = fp16(", "["}, {"", "state<"}, {"", "f()(){"}};
    for (size_t i = 0; i < ANE_LENGTH(nests); i++) {
        ane_text text = {0};
        ane_text_printf(&text, "program(1.3){func main<a>(){%s", nests[i][0]);
        for (int depth = 0; depth < 100000; depth++) ane_text_printf(&text, "%s", nests[i][1]);
        expect_fault(text.data, text.length, 1, 0, "nested more than 32 deep");
        ane_text_free(&text);
    }
}

static void expect_printed(const char *text, mil_dialect dialect, const char *expected) {
    mil_tree tree;
    mil_place where;
    ane_text printed = {0};
    assert_ok(ane_mil_parse(text, strlen(text), &tree, &where));
    assert_ok(ane_mil_print(&tree, dialect, &printed));
    assert_string_equal(printed.data, expected);
    ane_text_free(&printed);
    ane_mil_tree_free(&tree);
}

#define WHOLE_GRAMMAR(version, opset, STRING, INT, UINT)                                        \
    "program(" version                                                                          \
    ")\n"                                                                                       \
    "[info = dict<" STRING ", list<" INT                                                        \
    ", ?>>({{\"a\", [1, -2]}, {\"b\", []}})]\n{\n"                                              \
    "    func main<" opset                                                                      \
    ">(tensor<fp16, [?, 2]> x, state<tensor<uint4, [3]>> s) "                                   \
    "[shapes = tuple<" INT ", list<" STRING                                                     \
    ", 1>>((3, [\"c\"]))] {\n"                                                                  \
    "            tensor<fp16, [4]> k = const()[val = tensor<fp16, [4]>([0x1.8p-3, -inf, 1e-5, " \
    "2.5])];\n"                                                                                 \
    "            write(to = s, from = tensor<int8, [2]>(BLOBFILE(path = " STRING                \
    "(\"w\"), "                                                                                 \
    "offset = " UINT                                                                            \
    "(64))));\n"                                                                                \
    "            " INT " a, " INT " b = loop(values = (k, " INT                                 \
    "(1)))\n"                                                                                   \
    "                (" INT                                                                     \
    " i) {\n                } -> (i)\n"                                                         \
    "                () {\n                    f();\n                } -> ();\n"                \
    "        } -> (a, b);\n"                                                                    \
    "    func other<ios17>() {\n        } -> ();\n}\n"

static void the_whole_grammar_prints_in_both_dialects(void **state) {
    (void)state;
    const char *current = WHOLE_GRAMMAR("1.3", "ios18", "string", "int32", "uint64");
    const char *old =
        WHOLE_GRAMMAR("1.0", "ios16", TYPED(string, ), TYPED(int32, ), TYPED(uint64, ));
    expect_printed(current, MIL_DIALECT_1_3, current);
    expect_printed(current, MIL_DIALECT_1_0, old);
    expect_printed(old, MIL_DIALECT_1_3, current);
}

static void nan_and_infinity_parse(void **state) {
    (void)state;
    const char *text = ON_ROW(CONST(T(4), "k", "([nan, -nan, inf, -inf])"));
    mil_tree tree;
    mil_place where;
    assert_ok(ane_mil_parse(text, strlen(text), &tree, &where));
    const mil_literal *item = tree.functions->body.statements->results->value->literal->items;
    assert_true(isnan(item->number) && isnan(item->next->number));
    item = item->next->next;
    assert_true(item->number == INFINITY && item->next->number == -INFINITY);
    ane_mil_tree_free(&tree);
}

static void comments_are_skipped_but_not_inside_strings(void **state) {
    (void)state;
    expect_printed(
        "// First.\r\nprogram(1.3)[a = string(\"b//c\")] // \"Second\n{func f<ios18>() {} -> "
        "();}//",
        MIL_DIALECT_1_3,
        "program(1.3)\n[a = string(\"b//c\")]\n{\n    func f<ios18>() {\n        } -> ();\n}\n");
    FAULT("// First.\n/ program", 2, 1, "found '/'");
}

static ane_mil_blob two_tensors(void) {
    ane_mil_blob blob = {0};
    size_t first, second;
    assert_ok(ane_mil_blob_add(&blob, ANE_MIL_BLOB_FP16, 6, &first));
    assert_ok(ane_mil_blob_add(&blob, ANE_MIL_BLOB_FP32, 4, &second));
    assert_true(first == 64 && second == 192);
    memcpy(ane_mil_blob_data(&blob, first), "abcdef", 6);
    return blob;
}

static void a_blob_is_laid_out_as_apple_does(void **state) {
    (void)state;
    ane_mil_blob blob = two_tensors();
    // clang-format off
    const uint8_t expected[260] = {
        2, 0, 0, 0, 2,
        [64] = 0xEF, 0xBE, 0xAD, 0xDE, 1, [72] = 6, [80] = 128, [128] = 'a', 'b', 'c', 'd', 'e', 'f',
        [192] = 0xEF, 0xBE, 0xAD, 0xDE, 2, [200] = 4, [209] = 1};
    // clang-format on
    assert_int_equal(blob.size, sizeof expected);
    assert_memory_equal(blob.data, expected, sizeof expected);
    ane_mil_blob_free(&blob);
}

static void a_damaged_blob_is_refused(void **state) {
    (void)state;
    static const struct {
        size_t at;
        uint8_t value;
        const char *words;
    } damage[] = {{4, 1, "version 1"},  {64, 0, "no record"},    {68, 18, "unknown type 18"},
                  {79, 255, "between"}, {80, 0, "6 bytes at 0"}, {87, 255, "between"}};
    ane_mil_blob_tensor tensor;
    for (size_t i = 0; i < ANE_LENGTH(damage); i++) {
        ane_mil_blob blob = two_tensors();
        blob.data[damage[i].at] = damage[i].value;
        assert_fails(ane_mil_blob_read(blob.data, blob.size, 64, &tensor), ANE_E_FORMAT,
                     damage[i].words);
        ane_mil_blob_free(&blob);
    }
    ane_mil_blob blob = two_tensors();
    for (size_t size = 0; size < blob.size; size++)
        assert_int_equal(ane_mil_blob_read(blob.data, size, 192, &tensor), ANE_E_FORMAT);
    assert_fails(ane_mil_blob_read(blob.data, blob.size, UINT64_MAX, &tensor), ANE_E_FORMAT,
                 "no record");
    ane_mil_blob_free(&blob);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_have_their_place),
        cmocka_unit_test(size_and_nesting_are_limited),
        cmocka_unit_test(the_whole_grammar_prints_in_both_dialects),
        cmocka_unit_test(nan_and_infinity_parse),
        cmocka_unit_test(comments_are_skipped_but_not_inside_strings),
        cmocka_unit_test(a_blob_is_laid_out_as_apple_does),
        cmocka_unit_test(a_damaged_blob_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
