// Files that release 1.0 refused or silently misread, and tables as they are published. They are
// reference material beside the checkout, so these tests skip where that is absent.
#include <unistd.h>

#include "tests/cli/command.h"

#define TRAIN "train --backend cpu --threads 1 "
// One step at this rate leaves the weights as they were loaded.
#define AS_LOADED " --steps 1 --lr 1e-30"

// Makes the awkward files appear as in/, and the published tables as tables/.
static void link_inputs(void) {
    const char *inputs = shared_path("findings/inputs"), *tables = shared_path("tables");
    if (exists("in")) return;
    assert_int_equal(symlink(inputs, temp_path("in")), 0);
    assert_int_equal(symlink(tables, temp_path("tables")), 0);
}

// Runs a command that must succeed and must say `part`, and returns its JSON.
static const cJSON *json_saying(const char *part, const char *arguments) {
    command_result result = shell("ane_train %s --json", arguments);
    if (result.status != 0) fail_msg("%s gave %d: %s", arguments, result.status, result.err);
    assert_contains(result.err, part);
    return parse(result.out);
}

static void assert_read_as(const char *arguments, int samples, int inputs, int outputs) {
    const cJSON *shown = json_of(0, "data show %s", arguments);
    assert_int_equal(number(shown, "samples"), samples);
    assert_int_equal(member(shown, "shape")->child->valueint, inputs);
    assert_int_equal(number(shown, "outputs"), outputs);
}

static void init_keeps_a_runs_scaling_and_vocabulary(void **state) {
    (void)state;
    link_inputs();
    json_of(0, TRAIN "--data in/tune-first.csv --epochs 300 --lr 0.01 --out tuned");
    const cJSON *result =
        json_of(0, TRAIN "--data in/tune-more.csv --init tuned --test in/tune-more.csv" AS_LOADED);
    assert_near(number(result, "test_accuracy"), 1, 0);
    assert_near(number(result, "test_loss"), 0.0287, 0.01);
    const cJSON *first =
        json_of(0, TRAIN
                "--data in/tale.txt --model gpt:layers=1,heads=1,width=16,context=16 --batch 16 "
                "--steps 1 --out tale");
    result = json_of(0, TRAIN "--data in/tale-more.txt --init tale --batch 4" AS_LOADED);
    assert_int_equal(number(result, "parameters"), number(first, "parameters"));
}

static void gaps_codes_and_unseen_words_do_not_stop_a_run(void **state) {
    (void)state;
    link_inputs();
    assert_int_equal(number(json_saying("5 ", TRAIN "--data in/gaps.csv --steps 1"), "samples"),
                     80);
    assert_contains(text(json_of(0, "data show in/gaps.csv"), "notes"), "illed");
    json_saying("booking", TRAIN "--data in/codes.csv --steps 1");
    assert_int_equal(member(json_of(0, "data show in/codes.csv"), "shape")->child->valueint, 1);
    json_of(0, TRAIN "--data in/unseen-train.csv --steps 1 --out unseen");
    const cJSON *answers = json_saying("ferry", "predict unseen in/unseen-new.csv");
    assert_int_equal(cJSON_GetArraySize(member(answers, "predictions")), 3);
}

static void dates_are_inputs_and_row_numbers_are_not(void **state) {
    (void)state;
    link_inputs();
    const cJSON *result = json_of(0, TRAIN "--data in/dates.csv --validation 0.2 --epochs 200");
    assert_true(number(result, "validation_rmse") < 4.5);
    result =
        json_saying("eft out", TRAIN "--data in/row-numbers.csv --validation 0.25 --epochs 200");
    assert_true(number(result, "validation_accuracy") < 0.55);
    const cJSON *all = json_of(0, "data show in/leave-out.csv --label total");
    assert_read_as("in/leave-out.csv --label total --ignore walk_ins --ignore members", 80,
                   member(all, "shape")->child->valueint - 2, 1);
}

static void other_formats_are_read_as_what_they_are(void **state) {
    (void)state;
    link_inputs();
    const cJSON *shown = json_of(0, "data show in/spaces-then-tab.data --label 1");
    assert_int_equal(number(shown, "samples"), 80);
    assert_int_equal(number(json_of(0, "data show in/spaces-then-tab.data"), "samples"), 80);
    assert_read_as("in/seeds.arff", 120, 2, 2);
    shown = json_of(0, "data show in/arrays.npz");
    assert_true(number(shown, "samples") == 200 && number(shown, "test_samples") == 20);
    const cJSON *classes = member(json_of(0, "data show in/word-labels"), "classes");
    assert_string_equal(text(classes->child, "name"), "cat");
    assert_string_equal(text(classes->child->next, "name"), "dog");
    assert_int_equal(number(json_of(0, "data show in/accents.csv"), "outputs"), 2);
}

static void arrays_get_the_right_task_and_scale(void **state) {
    (void)state;
    link_inputs();
    assert_near(number(json_of(0, TRAIN "--data in/whole-targets --epochs 50"), "test_rmse"), 1900,
                400);
    assert_true(number(json_of(0, TRAIN "--data in/unscaled --epochs 50"), "test_accuracy") > 0.97);
}

static void weights_from_other_frameworks_give_their_own_scores(void **state) {
    (void)state;
    link_inputs();
    const cJSON *result = json_of(0, TRAIN
                                  "--data in/pictures --model conv:4,relu,flatten,linear --init "
                                  "in/mlx-conv.safetensors" AS_LOADED);
    assert_near(number(result, "test_loss"), 0.00348, 1e-4);
    result = json_of(0, TRAIN
                     "--data in/pictures --model conv:4,batchnorm,relu,flatten,linear --init "
                     "in/conv1-bn1.safetensors --freeze 1" AS_LOADED);
    assert_near(number(result, "test_loss"), 0.07964, 1e-4);
    assert_refused(1, "transposed layout of Keras",
                   TRAIN "--data in/rows --model mlp:6 --init in/keras.safetensors");
    json_saying("new", TRAIN
                "--data in/pictures --model mlp:8 --init in/five-classes.safetensors --steps 1");
}

static void what_cannot_work_is_refused_by_its_cause(void **state) {
    (void)state;
    link_inputs();
    assert_refused(2, "batch norm",
                   TRAIN "--data in/small.csv --model linear:8,batchnorm,relu,linear --batch 1");
    assert_refused(1, "small", TRAIN "--data in/dot-train.csv --test in/dot-test.csv");
    assert_contains(shell("ane_train " TRAIN "--data in/dot-train.csv --test in/dot-test.csv").err,
                    "\"small\"");
    assert_refused(1, "empty", TRAIN "--data in/empty-target.csv");
}

static void units_are_dropped_and_ids_are_kept(void **state) {
    (void)state;
    link_inputs();
    json_saying("kg", TRAIN "--data in/units.csv --steps 1");
    json_of(0, TRAIN "--data in/ids-train.csv --steps 1 --out ids");
    const char *answers = shell("ane_train predict ids in/ids-new.csv --csv").out;
    assert_contains(answers, ",901\n");
    assert_contains(answers, ",905\n");
}

static void published_tables_train_with_only_a_label(void **state) {
    (void)state;
    link_inputs();
    static const struct {
        const char *file, *label;
        int rows;
    } tables[] = {{"titanic.csv", "Survived", 891}, {"penguins.csv", "species", 344},
                  {"auto-mpg.data", "mpg", 398},    {"bike-days.csv", "cnt", 731},
                  {"glass.data", "11", 214},        {"iris.csv", "species", 150}};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        const cJSON *result =
            json_of(0, TRAIN "--data tables/%s --label %s %s", tables[i].file, tables[i].label,
                    getenv("ANE_TRAIN_THOROUGH") ? "" : "--steps 1");
        assert_int_equal(number(result, "samples"), tables[i].rows);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(init_keeps_a_runs_scaling_and_vocabulary),
        cmocka_unit_test(gaps_codes_and_unseen_words_do_not_stop_a_run),
        cmocka_unit_test(dates_are_inputs_and_row_numbers_are_not),
        cmocka_unit_test(other_formats_are_read_as_what_they_are),
        cmocka_unit_test(arrays_get_the_right_task_and_scale),
        cmocka_unit_test(weights_from_other_frameworks_give_their_own_scores),
        cmocka_unit_test(what_cannot_work_is_refused_by_its_cause),
        cmocka_unit_test(units_are_dropped_and_ids_are_kept),
        cmocka_unit_test(published_tables_train_with_only_a_label),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
