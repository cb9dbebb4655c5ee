// Tests reading CSV and TSV, as people save them.
#include <locale.h>

#include "ane_train/base/text.h"
#include "datasets/schema.h"
#include "tests/datasets/helpers.h"

static const char clean[] =
    "size,town,kind\n1.5,K\u00F6ln,cat\n-2,Bonn,dog\n1200.25,Bonn,cat\n4,K\u00F6ln,dog\n";

static const char *table(const char *text) {
    return make_text("table.csv", text);
}

static void numbers_are_standardised_and_words_one_hot(void **state) {
    (void)state;
    ane_data *data = open_data(table("a,colour,kind\n1,red,dog\n3,blue,cat\n"));
    const ane_data_info *info = ane_data_describe(data);
    const float expected[] = {-1, 0, 1};
    for (size_t i = 0; i < 3; i++) assert_near(value_of(data, 0, i), expected[i], 0);
    assert_string_equal(info->label, "kind");
    assert_string_equal(info->class_names[0], "cat");
    assert_int_equal(target_of(data, 0), 1);
    assert_string_equal(ane_data_origin(data, 1), "line 3");
    ane_data_free(data);
}

static void every_spelling_gives_the_same_data(void **state) {
    (void)state;
    static const char *const variants[] = {
        // Excel in German, in Windows-1252.
        "size;town;kind\r\n1,5;K\xF6ln;cat\r\n-2;Bonn;dog\r\n1.200,25;Bonn;cat\r\n4;K\xF6ln;"
        "dog\r\n;;\r\n",
        // Excel's UTF-8, with a title, thousands and a spare column.
        "\xEF\xBB\xBFPets,,,\r\n,,,\r\nsize,town,kind,\r\n1.50,K\u00F6ln,cat,\r\n-2.00,Bonn,dog,"
        "\r\n"
        "\"1,200.25\",Bonn,cat,\r\n4.00,K\u00F6ln,dog,",
        // Numbers, with the table's name.
        "Table "
        "1\nsize,town,kind\n1.5,K\u00F6ln,cat\n\u22122,Bonn,dog\n1200.25,Bonn,cat\n4,K\u00F6ln,dog",
        // pandas.
        ",size,town,kind\n0,1.5,K\u00F6ln,cat\n1,-2.0,Bonn,dog\n2,1200.25,Bonn,cat\n3,4.0,"
        "K\u00F6ln,dog\n",
        // R's write.csv and write.table.
        "\"\",\"size\",\"town\",\"kind\"\n\"1\",1.5,\"K\u00F6ln\",\"cat\"\n\"2\",-2,\"Bonn\","
        "\"dog\"\n"
        "\"3\",1200.25,\"Bonn\",\"cat\"\n\"4\",4,\"K\u00F6ln\",\"dog\"\n",
        "\"size\" \"town\" \"kind\"\n\"1\" 1.5 \"K\u00F6ln\" \"cat\"\n\"2\" -2 \"Bonn\" \"dog\"\n"
        "\"3\" 1200.25 \"Bonn\" \"cat\"\n\"4\" 4 \"K\u00F6ln\" \"dog\"\n",
        // By hand.
        " SIZE , Town, Kind\n\n1.5 , K\u00F6ln, Cat\n-2,BONN,dog "
        "\n\n1.20025e3,Bonn,cat\n+4,K\u00F6ln,DOG\n",
        "1.5\tK\u00F6ln\tcat\r-2\tBonn\tdog\r1200.25\tBonn\tcat\r4\tK\u00F6ln\tdog\r",
        "sep=;\nid;size;town;kind\n7;1.5;K\u00F6ln;cat\n8;-2;Bonn;dog\n9;1200.25;Bonn;cat\n12;4;"
        "K\u00F6ln;dog\n",
    };
    uint64_t expected = fingerprint_of(table(clean));
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++)
        if (fingerprint_of(table(variants[i])) != expected) fail_msg("differs:\n%s", variants[i]);
    assert_true(fingerprint_of(make_gzip("packed", clean, strlen(clean))) == expected);
    for (size_t big = 0; big < 2; big++) {
        uint8_t wide[256] = {big ? 0xFE : 0xFF, big ? 0xFF : 0xFE};
        size_t length = strlen(variants[0]);
        for (size_t i = 0; i < length; i++) wide[2 + 2 * i + big] = (uint8_t)variants[0][i];
        assert_true(fingerprint_of(make_file("wide.txt", wide, 2 + 2 * length)) == expected);
    }
}

static void nothing_unreadable_becomes_a_number(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"a,y\n1,2.5\n2,oops\n3,4.5\n", "line 3, column 2"},
        {"a,b,y\n1,2,0\n3,4\n5,6,1\n", "line 3, column 3: the row has 2 cells"},
        {"1,2\n3,4,1\n5,6,1\n", "line 2, column 3"},
        {"a,y\n\"1,234\",0\n2,1\n", "line 2, column 1 (\"a\"): \"1,234\" may be thousands"},
        {"a;y\n1,5;0\n2.5;1\n", "line 3, column 1 (\"a\"): \"2.5\" has a decimal point"},
        {"a,y\n1,\"x\ny\"\n2,\"z\n", "line 4: a quote is opened and never closed"},
        {"a,b,c\n", "no rows"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(table(cases[i][0]), cases[i][1]);
}

static void the_label_is_chosen_by_name_or_position(void **state) {
    (void)state;
    const char *path = table("Price,rooms,garden\n100.5,1,0\n300.5,2,1\n");
    ane_data_options options = ane_data_options_default();
    options.label = "price";
    ane_data *data = open_with(path, options);
    ane_schema schema;
    assert_ok(ane_schema_parse(ane_data_describe(data)->schema, &schema));
    float target = target_of(data, 1);
    assert_near(target, 1, 0);
    ane_schema_restore_units(&schema, &target, 1);
    assert_near(target, 300.5, 0);
    options.label = "1";
    ane_data *by_position = open_with(path, options), *other = open_data(path);
    assert_ok(ane_schema_check(&schema, by_position));
    assert_fails(ane_schema_check(&schema, other), ANE_E_ARGUMENT, "schema");
    options.label = "cost";
    assert_refused_with(path, options, ANE_E_ARGUMENT, "\"Price\", \"rooms\", \"garden\"");
    ane_schema_free(&schema);
    ane_data_free(other);
    ane_data_free(by_position);
    ane_data_free(data);
}

static void later_rows_are_read_in_the_training_terms(void **state) {
    (void)state;
    ane_data *train = open_data(table(clean));
    static const char *const rows[] = {"Town,extra,SIZE\nBonn,x,-2\n", "-2,Bonn\n", "-2,bonn,dog",
                                       "size,town,kind\n-2,Bonn,\n", "size,town,kind\n-2,Bonn,?\n"};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        ane_data *data = open_with(table(rows[i]), under_schema_of(train, true));
        assert_int_equal(ane_data_describe(data)->samples, 1);
        for (size_t j = 0; j < 3; j++) assert_near(value_of(data, 0, j), value_of(train, 1, j), 0);
        ane_data_free(data);
    }
    ane_data_options test = under_schema_of(train, false);
    assert_refused_with(table("size,town\n1,Bonn\n"), test, ANE_E_FORMAT, "no column \"kind\"");
    assert_refused_with(table("size,kind\n1,cat\n"), test, ANE_E_FORMAT, "column \"town\"");
    assert_refused_with(table("size,town,kind\nbig,Bonn,cat\n"), test, ANE_E_FORMAT,
                        "line 2, column 1 (\"size\"): \"big\" is not a number");
    assert_refused_with(table("1,Bonn,eel\n"), test, ANE_E_FORMAT, "line 1 has the label \"eel\"");
    ane_data_free(train);
}

static const char *digits_as_table(const char *name, const ane_data *digits, int label_at,
                                   const char *delimiter, bool header) {
    ane_text text = {0};
    if (header) ane_text_printf(&text, "%s", label_at == 0 ? "label," : "");
    for (int i = 0; header && i < 784; i++)
        ane_text_printf(&text, "pixel%d%c", i, i < 783 ? ',' : '\n');
    for (size_t row = 0; row < 30; row++) {
        float x[784], label;
        assert_ok(ane_data_read(digits, row, x, &label));
        if (label_at == 0) ane_text_printf(&text, "%d%s", (int)label, delimiter);
        for (int i = 0; i < 784; i++)
            ane_text_printf(&text, "%s%.0f", i ? delimiter : "", x[i] * 255);
        if (label_at > 0) ane_text_printf(&text, "%s%d", delimiter, (int)label);
        ane_text_printf(&text, "\n");
    }
    const char *path = make_text(name, text.data);
    ane_text_free(&text);
    return path;
}

static void rows_of_pixels_become_images(void **state) {
    (void)state;
    ane_data *digits = open_data("sample");
    digits_as_table("kaggle/train.csv", digits, 0, ",", true);
    const char *unlabelled = digits_as_table("kaggle/test.csv", digits, -1, ",", true);
    ane_data *data = open_data(temp_path("kaggle"));
    ane_data *test = open_with(unlabelled, under_schema_of(digits, true));
    const ane_data_info *info = ane_data_describe(data);
    assert_true(info->images && !info->has_test_split);
    assert_int_equal(target_of(data, 29), target_of(digits, 29));
    for (size_t i = 0; i < 784; i++) {
        assert_near(value_of(data, 29, i), value_of(digits, 29, i), 0);
        assert_near(value_of(test, 29, i), value_of(digits, 29, i), 0);
    }
    assert_true(fingerprint_of(digits_as_table("a.csv", digits, 0, ".0; ", false)) ==
                info->fingerprint);
    assert_true(fingerprint_of(digits_as_table("a.csv", digits, 784, "\t", false)) ==
                info->fingerprint);
    ane_data_free(test);
    ane_data_free(data);
    ane_data_free(digits);
}

static void quoted_lines_survive_any_buffer_boundary(void **state) {
    (void)state;
    enum { ROWS = 20000 };
    ane_text text = {0};
    for (int i = 0; i < ROWS; i++) ane_text_printf(&text, "%d,\"a,\"\"\r\nb%d\"\r\n", i, i % 2);
    ane_data *data = open_data(table(text.data));
    assert_int_equal(ane_data_describe(data)->class_counts[1], ROWS / 2);
    assert_string_equal(ane_data_describe(data)->class_names[1], "a,\"\r\nb1");
    assert_string_equal(ane_data_origin(data, ROWS - 1), "line 39999");
    ane_data_free(data);
    ane_text_free(&text);
}

// Switches to a German locale, which this builds if the system has only its source.
static bool enter_german_locale(void) {
    if (setlocale(LC_NUMERIC, "de_DE.UTF-8")) return true;
    run_command("localedef -i de_DE -f ISO-8859-1 '%s'", temp_path("commas"));
    setenv("LOCPATH", temp_path(""), 1);
    return setlocale(LC_NUMERIC, "commas") != NULL;
}

static void a_german_locale_changes_nothing(void **state) {
    (void)state;
    const char *path = table("a,y\n1.5e-1,0.25\n2.25,7.5\n");
    ane_data *plain = open_data(path);
    if (!enter_german_locale()) {
        ane_data_free(plain);
        skip();
    }
    ane_data *german = open_data(path), *again = open_with(path, under_schema_of(plain, false));
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_ALL, "C");
    assert_string_equal(ane_data_describe(german)->schema, ane_data_describe(plain)->schema);
    assert_true(ane_data_describe(again)->fingerprint == ane_data_describe(plain)->fingerprint);
    ane_data_free(again);
    ane_data_free(german);
    ane_data_free(plain);
}

static void a_schema_is_not_trusted(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"version\":99}", "version 99"},
        {"[1,", "not JSON"},
        {"{\"version\":1,\"task\":\"classes\",\"shape\":[65536,65536],\"names\":[\"a\"]}", "shape"},
        {"{\"version\":1,\"task\":\"classes\",\"shape\":[2],\"names\":[\"a\",\"a\"]}", "names"},
        {"{\"version\":1,\"task\":\"classes\",\"shape\":[2],\"names\":[\"a\"],\"columns\":[]}",
         "columns"},
    };
    ane_data_options options = ane_data_options_default();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        options.schema = cases[i][0];
        assert_refused_with(table(clean), options, ANE_E_FORMAT, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_standardised_and_words_one_hot),
        cmocka_unit_test(every_spelling_gives_the_same_data),
        cmocka_unit_test(nothing_unreadable_becomes_a_number),
        cmocka_unit_test(the_label_is_chosen_by_name_or_position),
        cmocka_unit_test(later_rows_are_read_in_the_training_terms),
        cmocka_unit_test(rows_of_pixels_become_images),
        cmocka_unit_test(quoted_lines_survive_any_buffer_boundary),
        cmocka_unit_test(a_german_locale_changes_nothing),
        cmocka_unit_test(a_schema_is_not_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
