// Files that release 1.0 wrote, and scripts written for it, still work.
#include "tests/cli/command.h"

#define RELEASED SOURCE_DIR "/tests/released/1.0"

static void its_models_give_the_same_answers(void **state) {
    (void)state;
    const cJSON *score = json_of(0, "eval '" RELEASED "/run' --data sample --backend cpu");
    assert_near(number(score, "accuracy"), 0.653, 0.002);
    assert_near(number(score, "loss"), 1.23813, 1e-4);

    write_text(temp_path("flat.csv"), "district,rooms\nsouth,3\n");
    const cJSON *answer =
        json_of(0, "predict '" RELEASED "/prices.safetensors' flat.csv --backend cpu");
    assert_near(member(member(answer, "predictions")->child, "values")->child->valuedouble, 360.5,
                0.01);

    answer = json_of(
        0, "sample '" RELEASED "/verse.safetensors' --prompt un --length 8 --temperature 0");
    assert_string_equal(text(answer, "text"), " café\nun");
}

static void its_run_resumes_and_its_config_repeats_it(void **state) {
    (void)state;
    assert_int_equal(shell("cp -R '" RELEASED "/run' old && chmod -R u+w old").status, 0);
    json_of(0, "train --out old --resume --steps 30");
    json_of(0, "train --config '" RELEASED "/run/config.json' --steps 30 --out new");
    assert_near(number(cJSON_GetArrayItem(assert_metrics("old", 30), 29), "loss"), 1.113786, 2e-3);
    assert_near(number(cJSON_GetArrayItem(assert_metrics("new", 30), 29), "loss"), 1.113786, 2e-2);
}

static void its_options_and_keys_are_all_there(void **state) {
    (void)state;
    char *options = read_file(RELEASED "/options.txt", NULL), *rest, command[32] = "", option[64];
    const char *help = NULL;
    for (char *line = strtok_r(options, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *space = strrchr(line, ' ');
        assert_non_null(space);
        *space = '\0';
        if (strcmp(line, command) != 0)
            help = shell("ane_train %s --help | sed 's/$/ /'", line).out;
        snprintf(command, sizeof command, "%s", line);
        snprintf(option, sizeof option, "\n  %s ", space + 1);
        assert_contains(help, option);
    }
    free(options);

    const cJSON *result = json_of(0, "train --steps 1");
    char *keys = read_file(RELEASED "/train-keys.txt", NULL);
    for (char *key = strtok_r(keys, "\n", &rest); key; key = strtok_r(NULL, "\n", &rest))
        member(result, key);
    free(keys);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_models_give_the_same_answers),
        cmocka_unit_test(its_run_resumes_and_its_config_repeats_it),
        cmocka_unit_test(its_options_and_keys_are_all_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
