// The parser, the help, and what is generated from the same tables.
#include "tests/cli/command.h"

static void wrong_usage_names_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "a command is missing"},
        {"trian", "did you mean `ane-train train`?"},
        {"train --epoch 3", "did you mean --epochs?"},
        {"train --learning-rate 1", "did you mean --lr?"},
        {"train --batch_size=3", "did you mean --batch?"},
        {"train -lr 1", "did you mean --lr?"},
        {"train --no-shufle", "did you mean --no-shuffle?"},
        {"train --zebra", "see `ane-train train --help`"},
        {"train --lr", "--lr needs a value"},
        {"train --out --resume", "--out needs a value"},
        {"train --lr 0,001", "write decimals with a point"},
        {"train --lr nan", "--lr must be a number"},
        {"train --lr -1", "--lr must be at least 0"},
        {"train --batch 1.5", "--batch must be a whole number"},
        {"train --batch 1e12", "--batch must be at most"},
        {"train --seed -1", "--seed must be a whole number from 0"},
        {"train --seed 18446744073709551616", "--seed must be a whole number from 0"},
        {"train --optimizer adma", "did you mean adam?"},
        {"train --epochs 1 --steps 1", "not both"},
        {"train --resume", "--resume needs --out"},
        {"train --patience 2", "--patience needs --validation"},
        {"train --validation 20", "a share below 1"},
        {"train table.csv", "did you mean --data table.csv?"},
        {"train --model linear:32,rleu,linear:10", "rleu"},
        {"train --model linear:7", "10"},
        {"predict run", "FILE is missing"},
        {"eval run", "--data is missing"},
        {"export run", "choose a format"},
        {"export run --onnx a.onnx --half", "--half applies only to --coreml"},
        {"completion tcsh", "bash, zsh or fish"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(2, cases[i][1], "%s", cases[i][0]);
}

static void help_goes_to_standard_output_and_shows_defaults(void **state) {
    (void)state;
    command_result help = shell("ane_train train --lr 5 --help");
    assert_int_equal(help.status, 0);
    assert_contains(help.out, "The learning rate (default: 0.001)");
    assert_contains(help.out, "--no-shuffle");
    assert_null(strstr(help.out, "carry-on"));
    assert_string_equal(shell("ane_train help train").out, help.out);
    assert_string_equal(shell("ane_train").out, "");
    assert_string_equal(text(json_of(0, "--version"), "version"), ane_version());
}

static void output_that_cannot_be_written_is_a_failure(void **state) {
    (void)state;
    command_result result = shell("ane_train man >&-");
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "cannot write to standard output");
}

static void completion_follows_the_tables(void **state) {
    (void)state;
    assert_contains(shell("ane_train complete -- tr").out, "train\tTrain a model\n");
    assert_contains(shell("ane_train complete -- mil ''").out, "emit\t");
    assert_contains(shell("ane_train complete -- train --").out, "--no-shuffle\t");
    assert_string_equal(shell("ane_train complete -- train --weights ''").out,
                        "inputs\nbaked\nmixed\n");
    assert_string_equal(shell("ane_train complete -- train --weights=b").out,
                        "inputs\nbaked\nmixed\n");
    assert_string_equal(shell("ane_train complete -- predict ''").out, ":files\n");
    assert_contains(shell("ane_train completion zsh").out, "#compdef ane-train");
    assert_contains(shell("ane_train completion fish").out, "complete -c ane-train");
}

static void bash_completes_words_and_files(void **state) {
    (void)state;
    write_text(temp_path("my table.csv"), "");
    write_text(temp_path("try.bash"),
               "eval \"$(\"$1\" completion bash)\"\n"
               "COMP_WORDS=(\"$@\")\n"
               "COMP_CWORD=$(($# - 1))\n"
               "_ane_train \"$1\"\n"
               "printf '%s;' \"${COMPREPLY[@]}\"\n");
    static const char *const cases[][2] = {
        {"pr", "predict;"},
        {"train --optimizer ad", "adam;adamw;"},
        {"train --backend = s", "sim;"},
        {"train --data m", "mnist;my table.csv;"},
        {"eval run --da", "--data;--dates;"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_string_equal(shell("bash try.bash " ANE_TRAIN " %s", cases[i][0]).out, cases[i][1]);
}

static void each_option_is_in_the_man_page_and_the_manual(void **state) {
    (void)state;
    const char *man = shell("ane_train man | sed 's/\\\\-/-/g'").out;
    const char *manual = shell("cat '" SOURCE_DIR "/docs/command.md'").out;
    char *options = shell(
                        "for c in train eval predict sample export compare; do "
                        "ane_train complete -- $c --; done | cut -f1")
                        .out;
    int count = 0;
    for (char *option = strtok(options, "\n"); option; option = strtok(NULL, "\n"), count++) {
        assert_contains(man, option);
        assert_contains(manual, option);
    }
    assert_true(count > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_usage_names_the_cause),
        cmocka_unit_test(help_goes_to_standard_output_and_shows_defaults),
        cmocka_unit_test(output_that_cannot_be_written_is_a_failure),
        cmocka_unit_test(completion_follows_the_tables),
        cmocka_unit_test(bash_completes_words_and_files),
        cmocka_unit_test(each_option_is_in_the_man_page_and_the_manual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
