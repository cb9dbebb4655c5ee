// Tests tables as they are published: with gaps, codes, dates, units, row counters and ids.
#include "ane_train/base/text.h"
#include "datasets/tables/dates.h"
#include "tests/datasets/helpers.h"

static const char *table(const char *text) {
    return make_text("table.csv", text);
}

// Writes `header` and then `rows` rows, for each of which `format` may use i, the row's number
// from 1.
#define TABLE_OF(name, header, rows, ...)                                      \
    do {                                                                       \
        ane_text text = {0};                                                   \
        ane_text_printf(&text, "%s", header);                                  \
        for (int i = 1; i <= (rows); i++) ane_text_printf(&text, __VA_ARGS__); \
        make_text(name, text.data);                                            \
        ane_text_free(&text);                                                  \
    } while (0)

static ane_data *open_table(void) {
    return open_data(temp_path("table.csv"));
}

static int inputs_of(const ane_data *data) {
    return ane_data_describe(data)->shape.dims[0];
}

// Checks the table's number of inputs and one of its notes, and that its own schema reads it the
// same.
static void assert_inputs(const char *path, int inputs, const char *note) {
    ane_data *data = open_data(path), *again = open_with(path, under_schema_of(data, false));
    assert_noted(data, note);
    assert_int_equal(inputs_of(data), inputs);
    assert_true(ane_data_describe(again)->fingerprint == ane_data_describe(data)->fingerprint);
    ane_data_free(again);
    ane_data_free(data);
}

static void missing_numbers_get_the_training_mean(void **state) {
    (void)state;
    static const char *const gaps[] = {"",     "NA", "?", "NaN",     "n/a",
                                       "None", "-",  ".", "#DIV/0!", "\"\""};
    for (size_t i = 0; i < sizeof gaps / sizeof *gaps; i++) {
        char *text = ane_format("a,label\n10,x\n%s,y\n30,y\n", gaps[i]);
        ane_data *data = open_data(table(text));
        assert_sample(data, 0, -1);
        assert_sample(data, 1, 0);
        assert_noted(data, "Filled 1 missing cell in \"a\"");
        // The later file's own mean, 50, would give 3.
        ane_data *later = open_with(table("a,label\n50,x\nNA,y\n"), under_schema_of(data, false));
        assert_sample(later, 0, 3);
        assert_sample(later, 1, 0);
        ane_data_free(later);
        ane_data_free(data);
        free(text);
    }
}

static void missing_and_unseen_words_set_no_input(void **state) {
    (void)state;
    ane_data *data = open_data(table("mode,label\nbus,x\nNA,y\ntram,y\n,x\nNone,x\n"));
    assert_sample(data, 1, 0, 0, 0);
    assert_sample(data, 4, 0, 1, 0);
    assert_noted(data, "Filled 2 missing cells");
    ane_data *later = open_with(table("mode\ntram\nferry\nbus\n"), under_schema_of(data, true));
    assert_sample(later, 0, 0, 0, 1);
    assert_sample(later, 1, 0, 0, 0);
    assert_sample(later, 2, 1, 0, 0);
    assert_noted(later, "treated as missing: \"ferry\"");
    ane_data_free(later);
    ane_data_free(data);
}

static void one_number_among_gaps_is_a_flag(void **state) {
    (void)state;
    ane_data *data = open_data(table("member,label\n1,x\n,y\n1,x\n"));
    assert_sample(data, 0, 1);
    assert_sample(data, 1, 0);
    ane_data_free(data);
}

static void rows_without_a_label_are_left_out(void **state) {
    (void)state;
    // The rows that are left out would move the mean of `a` from 2.
    const char *path = table("a,label\n1,0.5\n100,\n200,None\n3,7.5\n300,NA\n");
    ane_data *data = open_data(path), *all = open_with(path, under_schema_of(data, true));
    assert_int_equal(ane_data_describe(data)->samples, 2);
    assert_sample(data, 1, 1);
    assert_string_equal(ane_data_origin(data, 1), "line 5");
    assert_int_equal(ane_data_describe(all)->samples, 5);
    assert_inputs(path, 1, "Left out 3 rows without a label");
    ane_data_free(all);
    ane_data_free(data);
    data = open_data(table("a,label\n1,None\n2,mild\n3,None\n"));
    assert_int_equal(ane_data_describe(data)->samples, 3);
    ane_data_free(data);
    assert_refused(table("area,slope,price\n64,0.8,\n140,1.4,\n"),
                   "the last column, \"price\", is empty");
}

static void columns_that_mix_numbers_and_words_are_words(void **state) {
    (void)state;
    assert_inputs(table("doors,label\n2,x\n3,y\n2,x\n5more,y\n"), 3, "\"5more\" on line 5");
    TABLE_OF("table.csv", "booking,fare,label\n", 30, "%s%d,%d.5,%d\n", i % 9 ? "" : "RX ",
             i * 7919 % 1000, i % 7, i % 2);
    assert_inputs(temp_path("table.csv"), 1, "\"booking\" is left out: its words hardly repeat");
    // Cabins are few and all different, although most rows have none.
    TABLE_OF("table.csv", "cabin,fare,label\n", 120, "%s%.0d,%d.5,%d\n", i % 5 ? "" : "C",
             i % 5 ? 0 : i, i % 7, i % 2);
    assert_inputs(temp_path("table.csv"), 1, "\"cabin\" is left out");
}

static void a_shared_unit_is_dropped(void **state) {
    (void)state;
    ane_data *data = open_data(table("weight,label\n50.5 kg,x\n70.5kg,y\n"));
    assert_sample(data, 1, 1);
    assert_true(fingerprint_of(table("weight\tlabel\n50,5 \xB0"
                                     "C\tx\n70,5 \xB0"
                                     "C\ty\n")) == ane_data_describe(data)->fingerprint);
    ane_data *later = open_with(table("weight\n80.5 kg\n40.5\n"), under_schema_of(data, true));
    assert_sample(later, 0, 2);
    assert_sample(later, 1, -2);
    assert_refused_with(table("weight\n150 lb\n"), under_schema_of(data, true), ANE_E_FORMAT,
                        "\"150 lb\" is not a number in \"kg\"");
    ane_data_free(later);
    ane_data_free(data);
    assert_inputs(table("size,label\n5k,x\n300,y\n"), 2, "is text");
    TABLE_OF("table.csv", "a,label\n", 25, "%d,%d kg\n", i % 3, i);
    data = open_table();
    assert_near(*ane_data_describe(data)->target_mean, 13, 1e-6);
    ane_data_free(data);
    assert_inputs(temp_path("table.csv"), 1, "standardised");
}

static bool read_date(const char *text, ane_date_order order, double *days) {
    return ane_table_cell_date((ane_table_cell){text, strlen(text)}, order, days);
}

static void dates_are_read_in_their_usual_forms(void **state) {
    (void)state;
    // 1 March 2024 is 19,783 days after 1 January 1970.
    static const struct {
        const char *text;
        double days;
    } dates[] = {{"2024-03-01", 19783},
                 {"2024/3/1", 19783},
                 {"01.03.2024", 19783},
                 {"1/3/24", 19783},
                 {"1-Mar-24", 19783},
                 {"Mar 1, 2024", 19783},
                 {"Friday, March 1st, 2024", 19783},
                 {"1 March 2024", 19783},
                 {"01MAR2024", 19783},
                 {"2024-03", 19783},
                 {"Mar 2024", 19783},
                 {"2024-02-29", 19782},
                 {"31/12/69", -1},
                 {"1900-03-01", -25508},
                 {"2024-03-01 18:00", 19783.75},
                 {"2024-03-01T18:00:00.000Z", 19783.75},
                 {"20240301T180000", 19783.75},
                 {"1/3/2024 6:00:00 PM", 19783.75},
                 {"1/3/2024 12:00 AM", 19783},
                 {"2024-03-01 19:30:00+01:30", 19783.75},
                 {"2024-03-01 18:00:00 UTC", 19783.75},
                 {"06:00", 0.25}};
    double days;
    for (size_t i = 0; i < sizeof dates / sizeof *dates; i++)
        if (!read_date(dates[i].text, ANE_DATES_DAY_FIRST, &days) || days != dates[i].days)
            fail_msg("%s is not day %g", dates[i].text, dates[i].days);
    static const char *const others[] = {
        "",      "2023-02-29",  "2024-13-01", "10-14",        "May",
        "1.2.3", "555-12-3456", "10.0.0.1",   "2024-03-01 x", "3:75"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (read_date(others[i], ANE_DATES_DAY_FIRST, &days)) fail_msg("%s is no date", others[i]);
}

static void later_dates_go_on_from_the_training_dates(void **state) {
    (void)state;
    ane_data *data = open_data(table("day,label\n2023-12-31,x\nNaT,x\n2024-01-02,y\n"));
    assert_sample(data, 0, -1);
    assert_sample(data, 1, 0);
    ane_data *later = open_with(table("day\n\"Jan 11, 2024\"\n"), under_schema_of(data, true));
    assert_sample(later, 0, 10);
    assert_refused_with(table("day\nsoon\n"), under_schema_of(data, true), ANE_E_FORMAT,
                        "\"soon\" is not a date");
    ane_data_free(later);
    ane_data_free(data);
}

static void times_and_long_series_give_their_cycles(void **state) {
    (void)state;
    ane_data *data = open_data(table("at,label\n2024-01-01 06:00,x\n2024-01-01 12:00,y\n"));
    assert_sample(data, 0, -1, 1, 0);
    assert_sample(data, 1, 1, 0, -1);
    ane_data_free(data);
    TABLE_OF("table.csv", "day,label\n", 4 * 12 * 28 - 1, "%d-%d-%d,%d\n", 2001 + i / (12 * 28),
             1 + i / 28 % 12, 1 + i % 28, i % 2);
    assert_inputs(temp_path("table.csv"), 5, "the day of the week, the time of year");
    data = open_table();
    assert_near(value_of(data, 0, 1), value_of(data, 7, 1), 1e-6);
    assert_true(fabsf(value_of(data, 0, 1) - value_of(data, 1, 1)) > 0.1f);
    ane_data_free(data);
}

static void the_order_of_day_and_month_is_shown_given_or_noted(void **state) {
    (void)state;
    // Day first, the first row is the later one. Month first, it is the earlier.
    const char *doubtful = "day,label\n01/03/2024,x\n03/02/2024,y\n";
    ane_data *guessed = open_data(table(doubtful));
    assert_sample(guessed, 0, -1);
    assert_noted(guessed, "do not show whether the day or the month comes first");
    ane_data_options options = ane_data_options_default();
    options.date_order = ANE_DATES_DAY_FIRST;
    ane_data *told = open_with(table(doubtful), options);
    assert_sample(told, 0, 1);
    assert_null(strstr(ane_data_describe(told)->notes, "do not show"));
    ane_data *shown = open_data(table("day,label\n01/03/2024,x\n28/02/2024,y\n"));
    ane_data *later = open_with(table("day\n02/03/2024\n"), under_schema_of(shown, true));
    assert_sample(later, 0, 2);
    assert_refused(table("day,label\n13/01/2024,x\n01/13/2024,y\n"), "line 2, column 1");
    ane_data_free(later);
    ane_data_free(shown);
    ane_data_free(told);
    ane_data_free(guessed);
}

static void row_counters_are_left_out_whatever_their_name(void **state) {
    (void)state;
    const char *path = temp_path("table.csv");
    TABLE_OF("table.csv", "", 20, "%d,%d.5,%d\n", i, i % 3, i / 11);
    assert_inputs(path, 1, "it numbers the rows");
    TABLE_OF("table.csv", "a,instant,label\n", 20, "%d.5,%d,%d\n", i % 3, 900 - i - i / 7, i % 2);
    assert_inputs(path, 1, "it numbers the rows");
    TABLE_OF("table.csv", "shuffled,a,label\n", 20, "%d,%d.5,%d\n", i * 7 % 20, i % 3, i % 2);
    assert_inputs(path, 1, "it numbers the rows");
    TABLE_OF("table.csv", "user_id,a,label\n", 20, "%d,%d.5,%d\n", i * 7919 % 1000, i % 3, i % 2);
    assert_inputs(path, 1, "it holds ids");
    // Years, sorted measurements, ids that repeat and a function's only input are no counters.
    TABLE_OF("table.csv", "year,area,shop_id,label\n", 20, "%d,%d,%d,%d\n", 1990 + i, i * i, i % 3,
             i % 2);
    assert_inputs(path, 3, "standardised (3 of them)");
    TABLE_OF("table.csv", "x,label\n", 20, "%d,%d.5\n", i, i * i);
    assert_inputs(path, 1, "standardised (1 of them)");
}

static void rows_keep_their_ids(void **state) {
    (void)state;
    TABLE_OF("table.csv", "a,case,label\n", 20, "%d.5,%d,%d\n", i % 3, 100 + i, i % 2);
    ane_data *data = open_table(), *held, *copy;
    ane_data *later = open_with(table("case,a\n901,1\nB-7,2\n"), under_schema_of(data, true));
    assert_string_equal(ane_data_describe(later)->id_column, "case");
    assert_string_equal(ane_data_id(later, 1), "B-7");
    assert_null(ane_data_id(later, 2));
    ane_data *bare = open_with(table("a\n1\n"), under_schema_of(data, true));
    assert_null(ane_data_id(bare, 0));
    ane_data *by_position = open_with(table("1.5,77\n"), under_schema_of(data, true));
    assert_string_equal(ane_data_id(by_position, 0), "77");
    assert_ok(ane_data_split(data, 0.5, 1, &held));
    assert_ok(ane_data_copy(held, &copy));
    assert_true(ane_data_describe(copy)->fingerprint == ane_data_describe(held)->fingerprint);
    ane_data_free(held);
    for (size_t i = 0; i < 10; i++) {
        // The row with id 100 + n is on line n + 1.
        assert_int_equal(strtol(ane_data_id(copy, i), NULL, 10),
                         99 + strtol(ane_data_origin(copy, i) + 5, NULL, 10));
        assert_int_equal(strtol(ane_data_id(data, i), NULL, 10),
                         99 + strtol(ane_data_origin(data, i) + 5, NULL, 10));
    }
    ane_data_free(copy);
    ane_data_free(by_position);
    ane_data_free(bare);
    ane_data_free(later);
    ane_data_free(data);
}

static void any_column_can_be_ignored(void **state) {
    (void)state;
    const char *path =
        table("temp,\"walk, in\",members,total,remark\n1,\"1,234\",5,9.5,a\n3,7,8,2.5,b\n");
    ane_data_options options = ane_data_options_default();
    options.ignore = "walk, in,3, Remark";
    ane_data *data = open_with(path, options),
             *again = open_with(path, under_schema_of(data, false));
    assert_string_equal(ane_data_describe(data)->label, "total");
    assert_sample(data, 1, 1);
    assert_sample(again, 1, 1);
    options.ignore = "member";
    assert_refused_with(path, options, ANE_E_ARGUMENT, "no column \"member\" to ignore");
    options.ignore = options.label = "total";
    assert_refused_with(path, options, ANE_E_ARGUMENT, "both the label and ignored");
    options.label = NULL;
    assert_refused_with("sample", options, ANE_E_ARGUMENT, "not a table");
    ane_data_free(again);
    ane_data_free(data);
}

static void accents_are_the_same_composed_or_not(void **state) {
    (void)state;
    ane_data *data = open_data(
        table("caf\u00E9,label\nth\u00E9,\u00E9t\u00E9\nthe\u0301,e\u0301te\u0301\nlait,hiver\n"));
    assert_int_equal(ane_data_describe(data)->outputs, 2);
    assert_sample(data, 1, 0, 1);
    ane_data *later = open_with(table("cafe\u0301,label\nthe\u0301,e\u0301te\u0301\n"),
                                under_schema_of(data, false));
    assert_sample(later, 0, 0, 1);
    assert_int_equal(target_of(later, 0), target_of(data, 0));
    ane_data_free(later);
    ane_data_free(data);
}

static void an_unknown_class_is_shown_beside_the_nearest(void **state) {
    (void)state;
    ane_data *data = open_data(table("age,label\n25,<=50K\n53,>50K\n"));
    assert_refused_with(table("age,label\n25,>50K.\n"), under_schema_of(data, false), ANE_E_FORMAT,
                        "the nearest is \">50K\"");
    ane_data_free(data);
}

static void a_table_is_not_taken_for_text(void **state) {
    (void)state;
    const char *path = temp_path("rows.txt");
    TABLE_OF("rows.txt", "", 12, "%d.0   %d   %d.   %d\t\"make %d\"\n", i * 7 % 5, i % 4,
             2000 + i % 5, i % 3, i % 2);
    assert_inputs(path, 4, "\"column 5\", is taken as the label");
    TABLE_OF("rows.txt", "", 12, "%s,%s,%s\n", i % 2 ? "high" : "low", i % 3 ? "big" : "small",
             i % 4 ? "good" : "poor");
    assert_inputs(path, 4, "no header");
    TABLE_OF("rows.txt", "", 12, "A%d %d A%d A%d %d A%d A%d %d\n", i % 2, i % 5, i % 2, i % 2,
             i % 7, i % 2, i % 2, i % 3);
    assert_inputs(path, 12, "no header");
    TABLE_OF("rows.txt", "", 70, "%s\n", i <= 60 ? "# A long preamble" : i % 2 ? "1.5,x" : "2.5,y");
    assert_inputs(path, 1, "down to line 60");
    TABLE_OF(
        "rows.txt", "", 12, "%s\n",
        i % 2 ? "The tide comes in, the tide goes out" : "Boats lie still, and gulls fly about");
    ane_data *verse = open_data(path);
    assert_int_equal(ane_data_describe(verse)->task, ANE_TASK_TEXT);
    ane_data_free(verse);
    assert_refused(make_text("rows.txt", "+1 1:0.7 3:1\n-1 2:0.5 3:1\n"), "libsvm");
    assert_inputs(make_text("rows.txt", "1 10:00 17:30 5\n0 11:00 18:30 6\n1 10:30 16:00 5\n"), 5,
                  "dates or times");
    assert_inputs(table("town,label\nBonn,1.5\nRome,2.5\nTotal,4\n"), 3,
                  "line 4, is used as a sample");
}

static void arff_is_read(void **state) {
    (void)state;
    const char *path =
        make_text("seeds.txt",
                  "% It's a \"comment\n@RELATION seeds\n\n@attribute 'seed area' "
                  "numeric\n@attribute grade{1,2}\n"
                  "@attribute coat {'a, b','it\\'s'}\n@attribute kind {10,500}\n@data\n% Rows "
                  "follow.\n1,1,'a, b',500\n?,2,'it\\'s',10\n3,?,\"a, b\",10\n");
    ane_data *data = open_data(path);
    assert_string_equal(ane_data_describe(data)->format, "arff");
    assert_sample(data, 0, -1, 1, 0, 1, 0);
    assert_sample(data, 1, 0, 0, 1, 0, 1);
    assert_sample(data, 2, 1, 0, 0, 1, 0);
    assert_string_equal(ane_data_describe(data)->class_names[(int)target_of(data, 0)], "500");
    assert_noted(data, "\"it's\"");
    ane_data_free(data);
    assert_refused(
        make_text("a.arff",
                  "@relation r\n@attribute a real\n@attribute b real\n@data\n{0 1, 1 2}\n"),
        "sparse ARFF");
    assert_refused(make_text("a.arff", "@relation r\n@attribute a real\n1\n"), "line 3");
}

static void the_published_tables_open_with_only_a_label(void **state) {
    (void)state;
    static const struct {
        const char *file, *label;
        int samples, inputs, outputs;
    } tables[] = {{"tables/titanic.csv", "Survived", 891, 10, 2},
                  {"tables/penguins.csv", "species", 344, 10, 3},
                  {"tables/auto-mpg.data", "mpg", 398, 7, 1},
                  {"tables/bike-days.csv", "cnt", 731, 16, 1},
                  {"tables/glass.data", "11", 214, 9, 6},
                  {"tables/iris.csv", "species", 150, 4, 3}};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        ane_data_options options = ane_data_options_default();
        options.label = tables[i].label;
        ane_data *data = open_with(shared_path(tables[i].file), options);
        assert_int_equal(ane_data_describe(data)->samples, tables[i].samples);
        assert_int_equal(inputs_of(data), tables[i].inputs);
        assert_int_equal(ane_data_describe(data)->outputs, tables[i].outputs);
        ane_data_free(data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_numbers_get_the_training_mean),
        cmocka_unit_test(missing_and_unseen_words_set_no_input),
        cmocka_unit_test(one_number_among_gaps_is_a_flag),
        cmocka_unit_test(rows_without_a_label_are_left_out),
        cmocka_unit_test(columns_that_mix_numbers_and_words_are_words),
        cmocka_unit_test(a_shared_unit_is_dropped),
        cmocka_unit_test(dates_are_read_in_their_usual_forms),
        cmocka_unit_test(later_dates_go_on_from_the_training_dates),
        cmocka_unit_test(times_and_long_series_give_their_cycles),
        cmocka_unit_test(the_order_of_day_and_month_is_shown_given_or_noted),
        cmocka_unit_test(row_counters_are_left_out_whatever_their_name),
        cmocka_unit_test(rows_keep_their_ids),
        cmocka_unit_test(any_column_can_be_ignored),
        cmocka_unit_test(accents_are_the_same_composed_or_not),
        cmocka_unit_test(an_unknown_class_is_shown_beside_the_nearest),
        cmocka_unit_test(a_table_is_not_taken_for_text),
        cmocka_unit_test(arff_is_read),
        cmocka_unit_test(the_published_tables_open_with_only_a_label),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
