// Tables through the command: fine-tuning in a run's terms, ignored columns, ids and many classes.
#include <sys/resource.h>
#include <sys/wait.h>

#include "ane_train/base/text.h"
#include "tests/cli/command.h"

#define TRAIN "train --backend cpu --threads 1 "
// One step at this rate leaves the weights as they were loaded.
#define AS_LOADED "--steps 1 --lr 1e-30 "

static int train_first_run(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    json_of(0, TRAIN "--data flowers.csv --model mlp:8 --lr 0.03 --epochs 60 --out first");
    return 0;
}

static void init_reads_new_rows_with_the_runs_columns_scaling_and_classes(void **state) {
    (void)state;
    // The columns are swapped, the range is narrower, and the first class is absent.
    write_text(temp_path("more.csv"), "width,length,kind\n1,1,daisy\n0,2,poppy\n0.1,2.1,poppy\n");
    const cJSON *result =
        json_of(0, TRAIN "--data more.csv --test more.csv --init first " AS_LOADED "--out tuned");
    const cJSON *expected = json_of(0, "eval first --data more.csv --backend cpu");
    assert_near(number(result, "test_accuracy"), 1, 0);
    assert_near(number(result, "test_loss"), number(expected, "loss"), 1e-6);
    assert_near(number(json_of(0, "train --out tuned --resume --steps 2"), "test_loss"),
                number(expected, "loss"), 1e-6);
}

static void init_names_a_new_class_and_keeps_the_known_ones(void **state) {
    (void)state;
    write_text(temp_path("wider.csv"), "length,width,kind\n1,1,daisy\n5,5,anemone\n");
    command_result shown =
        shell("ane_train " TRAIN "--data wider.csv --init first " AS_LOADED "--out wider");
    assert_int_equal(shown.status, 0);
    assert_contains(shown.err, "anemone");
    const cJSON *result = json_of(0, "eval wider --data flowers.csv");
    assert_int_equal(cJSON_GetArraySize(member(result, "classes")), 4);
    assert_true(number(result, "accuracy") > 0.9);
}

static void init_says_when_the_runs_terms_do_not_fit(void **state) {
    (void)state;
    shell("sed 1s/width/girth/ flowers.csv > renamed.csv; cut -d, -f1,3 flowers.csv > narrow.csv");
    command_result shown =
        shell("ane_train " TRAIN "--data renamed.csv --init first --steps 1 --quiet");
    assert_int_equal(shown.status, 0);
    assert_contains(shown.err, "scaled afresh");
    assert_refused(1, "width", TRAIN "--data narrow.csv --init first");
}

static void ignored_columns_stay_out_and_predictions_carry_ids(void **state) {
    (void)state;
    shell(
        "awk -F, 'NR == 1 { print \"id,a,b,\" $0; next } { print NR + 99 \",\" $1 \",\" $2 \",\" "
        "$0 }' flowers.csv > wide.csv");
    const cJSON *shape = member(json_of(0, "data show wide.csv --ignore a"), "shape");
    assert_int_equal(shape->child->valueint, 3);
    const cJSON *result = json_of(
        0, TRAIN "--data wide.csv --ignore a --ignore b --model linear --steps 1 --out ids");
    assert_int_equal(number(result, "parameters"), 2 * 3 + 3);
    json_of(0, "train --out ids --resume --steps 2");
    assert_refused(2, "colour", TRAIN "--data wide.csv --ignore colour");

    write_text(temp_path("new.csv"), "id,length,width\n901,0,0\n905,2,0\n");
    const cJSON *first = member(json_of(0, "predict ids new.csv"), "predictions")->child;
    assert_string_equal(text(first, "id"), "901");
    assert_string_equal(text(first->next, "id"), "905");
    assert_string_equal(shell("ane_train predict ids new.csv --csv | cut -d, -f4-").out,
                        "id\n901\n905\n");
    assert_string_equal(shell("ane_train predict first flowers.csv --csv | head -1").out,
                        "input,label,probability\n");
}

static void dates_are_read_in_the_order_given(void **state) {
    (void)state;
    write_text(temp_path("days.csv"),
               "day,sold\n01/02/2024,1.5\n02/01/2024,2.5\n03/04/2024,4.5\n05/03/2024,0.5\n");
    assert_contains(text(json_of(0, "data show days.csv"), "notes"), "--dates");
    assert_string_not_equal(
        text(json_of(0, "data show days.csv --dates day-first"), "fingerprint"),
        text(json_of(0, "data show days.csv --dates month-first"), "fingerprint"));
}

static void export_says_who_standardises_the_inputs(void **state) {
    (void)state;
    command_result shown = shell("ane_train export first --onnx plain.onnx --json");
    assert_true(cJSON_IsTrue(member(parse(shown.out), "needs_standardised_inputs")));
    assert_contains(shown.err, "must standardise");
    assert_contains(shown.err, "--raw-inputs");
    shown = shell("ane_train export first --onnx raw.onnx --raw-inputs --json");
    assert_true(cJSON_IsFalse(member(parse(shown.out), "needs_standardised_inputs")));
    assert_null(strstr(shown.err, "standardise"));
    assert_int_equal(shell("cmp -s plain.onnx raw.onnx").status, 1);
}

// Waits for a command that must succeed, and returns the most memory that it had, in megabytes.
static double peak_megabytes(pid_t process) {
    int status = -1;
    struct rusage usage;
    assert_int_equal(wait4(process, &status, 0, &usage), process);
    assert_int_equal(status, 0);
#ifdef __APPLE__
    return (double)usage.ru_maxrss / 1e6;
#else
    return (double)usage.ru_maxrss / 1e3;
#endif
}

// The predictions for all the rows would take 400 MB, and those for the validation rows 360 MB.
static void memory_does_not_grow_with_rows_times_classes(void **state) {
    (void)state;
    enum { CLASSES = 10000 };
    ane_text table = {0};
    ane_text_printf(&table, "x,kind\n");
    for (int i = 0; i < CLASSES; i++) ane_text_printf(&table, "%d.5,k%d\n", i % 97, i);
    write_text(temp_path("many.csv"), table.data);
    ane_text_free(&table);
    assert_true(peak_megabytes(start(TRAIN "--data many.csv --task classes --model linear --steps "
                                           "1 --batch 16 --validation 0.9 --out many")) < 300);
    assert_true(peak_megabytes(start("predict many many.csv --backend cpu --batch 16 --csv")) <
                300);
    assert_string_equal(shell("grep -c ,k started.out").out, "10000\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(init_reads_new_rows_with_the_runs_columns_scaling_and_classes),
        cmocka_unit_test(init_names_a_new_class_and_keeps_the_known_ones),
        cmocka_unit_test(init_says_when_the_runs_terms_do_not_fit),
        cmocka_unit_test(ignored_columns_stay_out_and_predictions_carry_ids),
        cmocka_unit_test(dates_are_read_in_the_order_given),
        cmocka_unit_test(export_says_who_standardises_the_inputs),
        cmocka_unit_test(memory_does_not_grow_with_rows_times_classes),
    };
    return cmocka_run_group_tests(tests, train_first_run, NULL);
}
