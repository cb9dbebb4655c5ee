// Tests reading data under another data set's schema: to train a model further, or as release 1.0
// did.
#include "datasets/schema.h"
#include "tests/datasets/helpers.h"

static const char *table(const char *text) {
    return make_text("table.csv", text);
}

static ane_data_options extending(const ane_data *data) {
    ane_data_options options = under_schema_of(data, false);
    options.extend_schema = true;
    return options;
}

static const char first[] = "x,town,label\n0,Bonn,mild\n20,Rome,hot\n";

static void further_training_keeps_the_scaling_and_appends_classes(void **state) {
    (void)state;
    ane_data *data = open_data(table(first));
    const char *path = table("wind,town,x,label\n1,Oslo,30,cold\n2,Rome,40,mild\n");
    ane_data *more = open_with(path, extending(data));
    assert_sample(more, 0, 2, 0, 0);
    assert_sample(more, 1, 3, 0, 1);
    assert_int_equal(ane_data_describe(more)->outputs, 3);
    assert_int_equal(target_of(more, 0), 2);
    assert_int_equal(target_of(more, 1), 1);
    assert_noted(more, "added to the model's 2: \"cold\"");
    assert_noted(more, "\"Oslo\"");
    assert_noted(more, "no inputs for them: \"wind\"");
    // A resumed run reads the file under the extended schema, and must get the same samples.
    ane_data *resumed = open_with(path, under_schema_of(more, false));
    assert_true(ane_data_describe(resumed)->fingerprint == ane_data_describe(more)->fingerprint);
    ane_data *same = open_with(table("x,town,label\n5,Bonn,mild\n"), extending(data));
    assert_string_equal(ane_data_describe(same)->schema, ane_data_describe(data)->schema);
    ane_data_free(same);
    ane_data_free(resumed);
    ane_data_free(more);
    ane_data_free(data);
}

static void other_targets_start_afresh(void **state) {
    (void)state;
    ane_data *data = open_data(table(first));
    const char *path = table("x,town,label,rain\n30,Bonn,wet,10.5\n40,Rome,dry,30.5\n");
    ane_data_options options = extending(data);
    ane_data *classes = open_with(path, options);
    assert_int_equal(ane_data_describe(classes)->outputs, 2);
    assert_string_equal(ane_data_describe(classes)->class_names[0], "dry");
    assert_noted(classes, "all new");
    options.label = "rain";
    ane_data *numbers = open_with(path, options),
             *resumed = open_with(path, under_schema_of(numbers, false));
    assert_near(*ane_data_describe(numbers)->target_mean, 20.5, 0);
    assert_sample(numbers, 0, 2, 1, 0);
    assert_near(target_of(resumed, 1), 1, 0);
    // The same numeric label keeps its scaling.
    options = extending(numbers);
    options.label = "rain";
    ane_data *more = open_with(table("x,town,rain\n0,Bonn,50.5\n"), options);
    assert_near(target_of(more, 0), 3, 0);
    options.label = "x";
    assert_refused_with(path, options, ANE_E_ARGUMENT, "cannot be the label");
    options.label = NULL;
    options.ignore = "town";
    assert_refused_with(path, options, ANE_E_ARGUMENT, "cannot be ignored");
    ane_data_free(more);
    ane_data_free(resumed);
    ane_data_free(numbers);
    ane_data_free(classes);
    ane_data_free(data);
}

// Release 1.0 kept a row counter, took dates, units and NA for words, and told composed accents
// from decomposed ones. A schema that it wrote must go on doing so.
static void a_released_schema_reads_its_table_as_it_did(void **state) {
    (void)state;
    ane_data_options options = ane_data_options_default();
    options.schema =
        "{\"version\":1,\"task\":\"classes\",\"shape\":[7],\"names\":[\"e\u0301\",\"\u00E9\"],"
        "\"label\":{\"name\":\"label\",\"position\":4},\"table\":{\"width\":5,\"header\":true},"
        "\"columns\":[{\"name\":\"n\",\"position\":0,\"mean\":1.5,\"scale\":0.5},"
        "{\"name\":\"day\",\"position\":1,\"categories\":[\"2024-01-01\",\"2024-01-02\"]},"
        "{\"name\":\"w\",\"position\":2,\"categories\":[\"5 kg\",\"6 kg\"]},"
        "{\"name\":\"sex\",\"position\":3,\"categories\":[\"male\",\"NA\"]}]}";
    ane_data *data = open_with(
        table("n,day,w,sex,label\n1,2024-01-01,5 kg,NA,\u00E9\n2,2024-01-02,6 kg,male,e\u0301\n"),
        options);
    assert_sample(data, 0, -1, 1, 0, 1, 0, 0, 1);
    assert_sample(data, 1, 1, 0, 1, 0, 1, 1, 0);
    assert_int_equal(target_of(data, 0), 1);
    assert_int_equal(target_of(data, 1), 0);
    assert_string_equal(ane_data_describe(data)->schema, options.schema);
    ane_data_free(data);
}

static void a_schema_with_dates_has_version_2_and_scales_each_input(void **state) {
    (void)state;
    ane_data *data = open_data(table("at,x,label\n06:00,1,a\n18:00,5,b\n"));
    assert_non_null(strstr(ane_data_describe(data)->schema, "\"version\":2"));
    ane_schema schema;
    ane_data_scaling scalings[4];
    assert_ok(ane_schema_parse(ane_data_describe(data)->schema, &schema));
    assert_true(ane_schema_input_scalings(&schema, scalings));
    const ane_data_scaling expected[] = {{0.5, 0.25}, {0, 1}, {0, 1}, {3, 2}};
    assert_memory_equal(scalings, expected, sizeof expected);
    ane_schema_free(&schema);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(further_training_keeps_the_scaling_and_appends_classes),
        cmocka_unit_test(other_targets_start_afresh),
        cmocka_unit_test(a_released_schema_reads_its_table_as_it_did),
        cmocka_unit_test(a_schema_with_dates_has_version_2_and_scales_each_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
