// Files that a release wrote, and scripts written for it, still work.
#include "tests/cli/command.h"

#define RELEASED_1_0 SOURCE_DIR "/tests/released/1.0"
#define RELEASED_1_1 SOURCE_DIR "/tests/released/1.1"

static void the_models_of_1_0_give_the_same_answers(void **state) {
    (void)state;
    const cJSON *score = json_of(0, "eval '" RELEASED_1_0 "/run' --data sample --backend cpu");
    assert_near(number(score, "accuracy"), 0.653, 0.002);
    assert_near(number(score, "loss"), 1.23813, 1e-4);

    write_text(temp_path("flat.csv"), "district,rooms\nsouth,3\n");
    const cJSON *answer =
        json_of(0, "predict '" RELEASED_1_0 "/prices.safetensors' flat.csv --backend cpu");
    assert_near(member(member(answer, "predictions")->child, "values")->child->valuedouble, 360.5,
                0.01);

    answer = json_of(
        0, "sample '" RELEASED_1_0 "/verse.safetensors' --prompt un --length 8 --temperature 0");
    assert_string_equal(text(answer, "text"), " café\nun");
}

static void the_run_of_1_0_resumes_and_its_config_repeats_it(void **state) {
    (void)state;
    assert_int_equal(shell("cp -R '" RELEASED_1_0 "/run' old && chmod -R u+w old").status, 0);
    json_of(0, "train --out old --resume --steps 30");
    json_of(0, "train --config '" RELEASED_1_0 "/run/config.json' --steps 30 --out new");
    assert_near(number(cJSON_GetArrayItem(assert_metrics("old", 30), 29), "loss"), 1.113786, 2e-3);
    assert_near(number(cJSON_GetArrayItem(assert_metrics("new", 30), 29), "loss"), 1.113786, 2e-2);
}

// Each line of answers.tsv has a command, a key of its JSON, and the value that the release gave.
static void the_files_of_1_1_give_the_same_answers_and_resume(void **state) {
    (void)state;
    assert_int_equal(shell("cp -R '" RELEASED_1_1 "/.' . && chmod -R u+w .").status, 0);
    char *answers = read_file(RELEASED_1_1 "/answers.tsv", NULL), *rest;
    for (char *command = strtok_r(answers, "\t", &rest); command;
         command = strtok_r(NULL, "\t", &rest)) {
        const char *key = strtok_r(NULL, "\t", &rest), *value = strtok_r(NULL, "\n", &rest);
        assert_non_null(value);
        assert_near(number(json_of(0, "%s", command), key), strtod(value, NULL), 1e-3);
    }
    free(answers);
}

static void assert_options_exist(const char *path) {
    char *options = read_file(path, NULL), *rest, command[32] = "", option[64];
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
}

static void assert_keys_exist(const cJSON *result, const char *path) {
    char *keys = read_file(path, NULL), *rest;
    for (char *key = strtok_r(keys, "\n", &rest); key; key = strtok_r(NULL, "\n", &rest))
        member(result, key);
    free(keys);
}

static void options_and_keys_are_all_there(void **state) {
    (void)state;
    assert_options_exist(RELEASED_1_0 "/options.txt");
    assert_options_exist(RELEASED_1_1 "/options.txt");
    const cJSON *train = json_of(0, "train --steps 1");
    assert_keys_exist(train, RELEASED_1_0 "/train-keys.txt");
    assert_keys_exist(train, RELEASED_1_1 "/train-keys.txt");
    assert_keys_exist(json_of(0, "plan"), RELEASED_1_1 "/plan-keys.txt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_models_of_1_0_give_the_same_answers),
        cmocka_unit_test(the_run_of_1_0_resumes_and_its_config_repeats_it),
        cmocka_unit_test(the_files_of_1_1_give_the_same_answers_and_resume),
        cmocka_unit_test(options_and_keys_are_all_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
