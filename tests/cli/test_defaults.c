// What `train` does when it is told little: the length that it chooses, and rare classes.
#include "ane_train/base/text.h"
#include "tests/cli/command.h"

#define TRAIN "train --backend cpu --threads 1 "

// Writes a table of eight random inputs. With `rare` set, the label is "rare" for one row in 50,
// whose first input is raised by that much. Otherwise the label is a coin toss.
static void write_noise(const char *name, int rows, float rare) {
    ane_text table = {0};
    ane_text_printf(&table, "a,b,c,d,e,f,g,h,kind\n");
    for (int row = 0; row < rows; row++) {
        float values[9];
        fill_uniform(values, 9, (uint64_t)row, 1);
        bool is_rare = rare > 0 ? row % 50 == 0 : values[8] > 0;
        if (is_rare) values[0] += rare;
        for (int i = 0; i < 8; i++) ane_text_printf(&table, "%.3f,", values[i]);
        ane_text_printf(&table, "%s\n", is_rare ? "rare" : "usual");
    }
    write_text(temp_path(name), table.data);
    ane_text_free(&table);
}

static void a_small_table_trains_until_it_has_learnt(void **state) {
    (void)state;
    write_prices("prices.csv");
#define PRICES TRAIN "--data prices.csv --model mlp:32 --validation 0.2 "
    command_result shown = shell("ane_train " PRICES "--out chosen --json");
    const cJSON *result = parse(shown.out);
    assert_true(number(result, "validation_rmse") < 3);  // The prices' deviation is 62.
    assert_int_equal(number(result, "samples"), 72);
    assert_contains(shown.err, "\nlength    ");
    assert_contains(shown.err, text(result, "length_reason"));
    // The choice is saved, and the trial runs leave no mark on the real one.
    int epochs = (int)number(parse(contents("chosen/config.json")), "epochs");
    assert_int_equal(number(result, "epochs"), epochs);
    assert_true(cJSON_IsNull(
        member(json_of(0, PRICES "--epochs %d --out given", epochs), "length_reason")));
    assert_same_file("chosen/model.safetensors", "given/model.safetensors");
    assert_int_equal(number(json_of(0, "train --out chosen --resume"), "epochs"), epochs);
}

static void noise_is_not_learnt_by_heart(void **state) {
    (void)state;
    write_noise("noise.csv", 100, 0);
    assert_true(number(json_of(0, TRAIN "--data noise.csv"), "train_accuracy") < 0.8);
    assert_true(number(json_of(0, TRAIN "--data noise.csv --epochs 500"), "train_accuracy") > 0.95);
}

static void patience_is_given_room(void **state) {
    (void)state;
    write_prices("prices.csv");
    const cJSON *result = json_of(0, PRICES "--patience 5");
    assert_true(number(result, "best_epoch") > 20);
}

static void the_built_in_digits_keep_five_epochs(void **state) {
    (void)state;
    assert_int_equal(number(json_of(0, TRAIN "--model linear"), "epochs"), 5);
}

static void a_rare_class_that_is_never_predicted_is_pointed_out(void **state) {
    (void)state;
    write_noise("rare.csv", 1000, 1);
#define RARE TRAIN "--data rare.csv --test rare.csv --model mlp:8 --lr 0.01 --epochs 8 "
    command_result shown = shell("ane_train " RARE "--out plain --json");
    const cJSON *result = parse(shown.out);
    assert_near(number(result, "test_accuracy"), 0.98, 1e-9);
    assert_near(number(result, "test_largest_class_share"), 0.98, 1e-9);
    assert_near(number(result, "test_balanced_accuracy"), 0.5, 1e-9);
    assert_contains(shown.err, "balanced accuracy 50.00%");
    assert_contains(shown.err, "no better than the largest class: always answering \"usual\"");
    assert_contains(shown.err, "--class-weights balanced");
    assert_contains(shell("ane_train eval plain --data rare.csv").out, "no better than");
    assert_contains(contents("plain/report.html"), "balanced accuracy</span><b>50.00%");

    shown = shell("ane_train " RARE "--class-weights balanced --out weighted --json");
    double balanced = number(parse(shown.out), "test_balanced_accuracy");
    assert_true(balanced > 0.75);
    assert_null(strstr(shown.err, "no better than"));
    assert_near(number(json_of(0, "eval weighted --data rare.csv"), "balanced_accuracy"), balanced,
                0);
    assert_string_equal(text(parse(contents("weighted/config.json")), "class_weights"), "balanced");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_table_trains_until_it_has_learnt),
        cmocka_unit_test(noise_is_not_learnt_by_heart),
        cmocka_unit_test(patience_is_given_room),
        cmocka_unit_test(the_built_in_digits_keep_five_epochs),
        cmocka_unit_test(a_rare_class_that_is_never_predicted_is_pointed_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
