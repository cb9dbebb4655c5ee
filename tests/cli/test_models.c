// Using a saved run: eval, predict, sample, export and the report.
#include "tests/cli/command.h"

static const cJSON *digits;

static int train_models(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    digits = json_of(0, "train --backend cpu --model mlp:48 --lr 0.005 --epochs 3 --out digits");
    json_of(
        0,
        "train --backend cpu --data flowers.csv --model mlp:8 --lr 0.03 --epochs 60 --out flowers");
    return 0;
}

static int occurrences(const char *whole, const char *part) {
    int count = 0;
    for (; (whole = strstr(whole, part)); whole++) count++;
    return count;
}

static void eval_agrees_with_train(void **state) {
    (void)state;
    const cJSON *result = json_of(0, "eval digits --data sample --backend cpu");
    assert_near(number(result, "accuracy"), number(digits, "test_accuracy"), 0);
    assert_near(number(result, "loss"), number(digits, "test_loss"), 1e-6);
}

static void eval_counts_each_class(void **state) {
    (void)state;
    // One daisy is called an aster here, and there is no poppy.
    write_text(temp_path("few.csv"),
               "length,width,kind\n0,0,aster\n1,1,aster\n1,1,daisy\n1,0.9,daisy\n");
    const cJSON *result = json_of(0, "eval flowers/model.safetensors --data few.csv");
    char *confusion = cJSON_PrintUnformatted(member(result, "confusion"));
    assert_string_equal(confusion, "[[1,1,0],[0,2,0],[0,0,0]]");
    free(confusion);
    const cJSON *aster = member(result, "classes")->child, *daisy = aster->next;
    assert_string_equal(text(daisy, "label"), "daisy");
    assert_near(number(result, "accuracy"), 0.75, 0);
    assert_near(number(aster, "recall"), 0.5, 0);
    assert_near(number(daisy, "precision"), 2.0 / 3, 1e-9);
    assert_near(number(daisy, "f1"), 0.8, 1e-9);
    assert_true(cJSON_IsNull(member(daisy->next, "recall")));
}

static void rows_are_predicted_though_another_file_fails(void **state) {
    (void)state;
    write_text(temp_path("new.csv"), "width,length\n0,2\n1,1\n");
    const cJSON *result = json_of(1, "predict flowers missing.csv new.csv --top 2");
    assert_contains(text(result, "error"), "missing.csv");
    const cJSON *first = member(result, "predictions")->child;
    assert_string_equal(text(first, "label"), "poppy");
    assert_string_equal(text(first->next, "label"), "daisy");
    assert_true(number(first, "probability") > 0.9);
    assert_int_equal(cJSON_GetArraySize(member(first, "top")), 2);
    assert_true(number(member(first, "top")->child->next, "probability") < 0.1);
    assert_refused(1, "no such run", "predict flwoers new.csv");
    assert_refused(2, "ane-train predict", "sample flowers");
}

static void a_dark_digit_on_paper_is_read_and_shown(void **state) {
    (void)state;
    enum { WIDTH = 200, HEIGHT = 150, HEADER = 15 };
    static char photo[HEADER + WIDTH * HEIGHT] = "P5\n200 150\n255\n";
    for (int i = 0; i < WIDTH * HEIGHT; i++) {
        double radius = hypot((i % WIDTH - 50) / 22.0, (floor((double)i / WIDTH) - 60) / 32.0);
        photo[HEADER + i] = (char)(fabs(radius - 1) < 0.16 ? 40 : 215);
    }
    write_file(temp_path("zero.pgm"), photo, sizeof photo);
    command_result result = shell("ane_train predict digits zero.pgm --show --json");
    assert_string_equal(text(member(parse(result.out), "predictions")->child, "label"), "0");
    assert_contains(text(member(parse(result.out), "notes")->child, "text"), "nvert");
    assert_int_equal(occurrences(result.err, "|\n"), 28);
    assert_contains(result.err, "@@");
}

static void numbers_come_in_the_units_of_the_file(void **state) {
    (void)state;
    write_prices("prices.csv");
    json_of(0,
            "train --backend cpu --data prices.csv --model linear:1 --lr 0.05 --epochs 200 --out "
            "prices");
    write_text(temp_path("house.csv"), "rooms,age,price\n1,1,1040\n0,0,990\n");
    const cJSON *prediction = member(json_of(0, "predict prices house.csv"), "predictions")->child;
    assert_near(number(prediction, "label"), 1030, 0.5);
    const cJSON *result = json_of(0, "eval prices --data house.csv"),
                *price = member(result, "targets")->child;
    assert_near(number(result, "rmse"), 10, 0.5);
    assert_near(number(price, "mae"), 10, 0.5);
    assert_near(number(price, "r2"), 1 - 100.0 / 625, 0.02);
    assert_contains(contents("prices/report.html"), "Predicted against actual");
}

static void a_model_of_text_continues_a_prompt(void **state) {
    (void)state;
    shell("for i in $(seq 100); do printf 'abc<d>'; done > letters.txt");
    json_of(0,
            "train --backend cpu --data letters.txt --model gpt:1,1,16,context=8 "
            "--batch 8 --lr 0.01 --steps 80 --out letters");
    const char *arguments = "sample letters --prompt bc --length 8 --temperature 0";
    assert_string_equal(text(json_of(0, "%s", arguments), "text"), "<d>abc<d");
    assert_string_equal(shell("ane_train %s", arguments).out, "bc<d>abc<d\n");
    assert_contains(contents("letters/report.html"), "abc&#60;d&#62;");
    const cJSON *score = json_of(0, "eval letters --data letters.txt");
    assert_near(number(score, "perplexity"), exp(number(score, "loss")), 1e-9);
    assert_refused(2, "ane-train sample", "predict letters letters.txt");
}

static void export_writes_onnx_and_spares_the_model(void **state) {
    (void)state;
    assert_string_equal(text(json_of(0, "export flowers --onnx flowers.onnx"), "onnx"),
                        "flowers.onnx");
    assert_int_equal(shell("grep -q 0.weight flowers.onnx").status, 0);
    assert_refused(2, "the model itself", "export flowers --onnx flowers/model.safetensors");
}

static void export_writes_several_formats_at_once(void **state) {
    (void)state;
    const cJSON *result = json_of(0, "export flowers --coreml Flowers.mlpackage --merged merged");
    assert_string_equal(text(result, "coreml"), "Flowers.mlpackage");
    assert_string_equal(text(result, "merged"), "merged");
    assert_contains(contents("Flowers.mlpackage/Manifest.json"), "model.mlmodel");
    assert_true(number(json_of(0, "eval merged/model.safetensors --data flowers.csv"), "loss") ==
                number(json_of(0, "eval flowers --data flowers.csv"), "loss"));
    assert_refused(2, "holds a run", "export flowers --merged flowers");
}

static ane_value *build_gated(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_value *gate = ane_sigmoid(graph, ane_linear(graph, "gate", x, 5, true));
    ane_value *hidden = ane_mul(graph, gate, ane_linear(graph, "value", x, 5, true));
    return ane_linear(graph, "head", hidden, 3, true);
}

static void a_model_built_in_code_needs_no_program(void **state) {
    (void)state;
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.build = build_gated;
    ane_data *data;
    ane_model *model;
    const ane_score *score;
    assert_ok(ane_data_open(temp_path("flowers.csv"), ANE_SPLIT_TRAIN, &data));
    assert_ok(ane_model_create(data, &config, &model));
    assert_ok(ane_model_evaluate(model, data, &score));
    assert_ok(ane_model_save(model, temp_path("gated.safetensors")));
    assert_near(
        number(json_of(0, "eval gated.safetensors --data flowers.csv --batch 7 --backend cpu"),
               "loss"),
        score->loss, 1e-5);
    ane_model_free(model);
    ane_data_free(data);
    const cJSON *answers = json_of(0, "predict gated.safetensors flowers.csv --backend sim");
    assert_int_equal(cJSON_GetArraySize(member(answers, "predictions")), 90);
    json_of(0, "export gated.safetensors --onnx gated.onnx --coreml Gated.mlpackage");
    assert_contains(
        shell("ane_train train --init gated.safetensors --data flowers.csv --steps 1").err,
        "--model must list the same layers");
}

static void the_report_stands_alone(void **state) {
    (void)state;
    const char *page = contents("digits/report.html");
    char accuracy[32];
    snprintf(accuracy, sizeof accuracy, "<b>%.2f%%</b>", 100 * number(digits, "test_accuracy"));
    assert_contains(page, accuracy);
    assert_contains(page, "Confusion matrix");
    assert_int_equal(occurrences(page, "<svg"), 2);
    assert_int_equal(occurrences(page, "src=\"data:image/bmp;base64,Qk"), 24);
    assert_int_equal(occurrences(page, "src="), 24);
    assert_int_equal(
        occurrences(page, "http:") + occurrences(page, "https:") + occurrences(page, "href"), 0);
    assert_int_equal(occurrences(page, "nan,") + occurrences(page, "\"nan"), 0);
}

static void a_users_text_stays_text(void **state) {
    (void)state;
    write_classes("<i>.csv", (const char *const[]){"<script>x</script>", "\"=1+\"\"2\"\",3\"",
                                                   "\033[2Jred\xc2\x9b"});
    json_of(0, "train --data '<i>.csv' --model mlp:8 --lr 0.03 --epochs 60 --out '<u>'");
    const char *page = contents("<u>/report.html");
    assert_int_equal(
        occurrences(page, "<script") + occurrences(page, "<i>") + occurrences(page, "<u>"), 0);
    assert_contains(page, "&#60;script&#62;x");
    command_result shown =
        shell("ane_train eval '<u>' --data '<i>.csv'; ane_train predict '<u>' '<i>.csv'");
    assert_null(strpbrk(shown.out, "\033\x9b"));
    assert_contains(shown.out, "\\x1b[2Jred\\u009b");
    assert_contains(shell("ane_train predict '<u>' '<i>.csv' --csv").out, ",\"'=1+\"\"2\"\",3\",");
    const cJSON *rows = member(json_of(0, "predict '<u>' '<i>.csv'"), "predictions");
    assert_string_equal(text(cJSON_GetArrayItem(rows, 2), "label"), "\033[2Jred\xc2\x9b");
    command_result broken = shell("ane_train train --data 'a\033\xff.csv' --json");
    assert_null(strpbrk(broken.out, "\033\xff"));
    assert_null(strpbrk(broken.err, "\033\xff"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eval_agrees_with_train),
        cmocka_unit_test(eval_counts_each_class),
        cmocka_unit_test(rows_are_predicted_though_another_file_fails),
        cmocka_unit_test(a_dark_digit_on_paper_is_read_and_shown),
        cmocka_unit_test(numbers_come_in_the_units_of_the_file),
        cmocka_unit_test(a_model_of_text_continues_a_prompt),
        cmocka_unit_test(export_writes_onnx_and_spares_the_model),
        cmocka_unit_test(export_writes_several_formats_at_once),
        cmocka_unit_test(a_model_built_in_code_needs_no_program),
        cmocka_unit_test(the_report_stands_alone),
        cmocka_unit_test(a_users_text_stays_text),
    };
    return cmocka_run_group_tests(tests, train_models, NULL);
}
