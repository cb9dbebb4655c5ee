// --config, and a run's config.json.
#include "tests/cli/command.h"

#define FLAGS \
    "--data flowers.csv --model mlp:8 --lr 0.01 --steps 7 --batch 16 --no-shuffle --seed 3"
#define CLEAN                                                                                    \
    "{\"data\": \"flowers.csv\", \"model\": \"mlp:8\", \"lr\": 0.01,\n\"steps\": 7, \"batch\": " \
    "16, "                                                                                       \
    "\"shuffle\": false, \"seed\": 3}\n"

static int train_by_flags(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    return shell("ane_train train " FLAGS " --backend cpu --out flags").status;
}

static void assert_trains_as_the_flags_do(const char *config) {
    json_of(0, "train --config %s --backend cpu --out configured --overwrite", config);
    assert_same_file("configured/model.safetensors", "flags/model.safetensors");
}

static void a_config_is_read_as_people_save_it(void **state) {
    (void)state;
    static const char *const forms[] = {
        CLEAN,
        "\xef\xbb\xbf" CLEAN,
        "\r\n{\r\n\t\"Data\" : \" flowers.csv \",\r\n\"MODEL\":\"mlp:8\",\"LR\":1E-2,\r\n"
        "\"steps \": 7.0, \"batch\": \"16\", \"Shuffle\": \"False\", \"seed\": \"3\"}\r\n\r\n",
        "// Tuned by hand.\n{\"data\": \"flowers.csv\", /* small */ \"model\": \"mlp:8\", "
        "\"--lr\": 0.01,"
        "\"steps\": 7, \"batch\": 16, \"no_shuffle\": true, \"seed\": 3, \"optimizer\": \"Adam\","
        "\"test\": null, \"freeze\": [],}",
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        write_text(temp_path("form.json"), forms[i]);
        assert_trains_as_the_flags_do("form.json");
    }
}

static void utf16_is_read_in_both_orders_with_or_without_a_mark(void **state) {
    (void)state;
    for (size_t form = 0; form < 4; form++) {
        size_t big_endian = form & 1, skipped = form & 2;
        uint8_t wide[2 * sizeof CLEAN] = {big_endian ? 0xfe : 0xff, big_endian ? 0xff : 0xfe};
        for (size_t i = 0; CLEAN[i]; i++) wide[2 + 2 * i + big_endian] = (uint8_t)CLEAN[i];
        write_file(temp_path("wide.json"), wide + skipped, sizeof wide - skipped);
        assert_trains_as_the_flags_do("wide.json");
    }
}

static void a_runs_config_repeats_the_run(void **state) {
    (void)state;
    assert_trains_as_the_flags_do("flags/config.json");
    assert_same_file("configured/config.json", "flags/config.json");
    assert_int_equal(number(parse(contents("flags/config.json")), "version"), 1);
}

static void flags_win_wherever_they_stand(void **state) {
    (void)state;
    write_text(temp_path("clean.json"), CLEAN);
    assert_int_equal(number(json_of(0, "train --steps 2 --config clean.json"), "steps"), 2);
    assert_int_equal(number(json_of(0, "train --config clean.json --epochs 2"), "steps"), 12);
}

static void data_may_lie_beside_the_config(void **state) {
    (void)state;
    write_text(temp_path("clean.json"), CLEAN);
    assert_int_equal(
        shell("mkdir away && cd away && ane_train train --config ../clean.json").status, 0);
}

static void errors_give_the_line_and_the_column(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\n  \"epoch\": 3}", "line 2, column 3: unknown key \"epoch\"; did you mean \"epochs\"?"},
        {"{\"learning_rate\": 1}", "did you mean \"lr\"?"},
        {"{\"weightdecay\": 1}", "did you mean \"weight_decay\"?"},
        {"{\"batch\": 1.5}", "line 1, column 11: \"batch\" must be a whole number"},
        {"{\"batch\": 1e12}", "\"batch\" must be at most"},
        {"{\"batch\": true}", "\"batch\" must be a whole number"},
        {"{\"batch\": [1]}", "line 1, column 11: expected a single value"},
        {"{\"steps\": \"many\"}", "\"steps\" must be a whole number"},
        {"{\"lr\": 0,01}", "line 1, column 8: a number cannot hold a comma"},
        {"{\"lr\": 1,\r\n\"LR\": 2}", "line 2, column 1: \"LR\" is set twice"},
        {"{\"lr\": 1\n\"batch\": 2}", "line 2, column 1: expected a comma or }"},
        {"{'lr': 1}", "straight double quotes"},
        {"{\"data\": \"C:\\data\"}", "backslash"},
        {"{\"lr\": 1", "but the file ends"},
        {"{} {}", "expected the end of the file"},
        {"[]", "expected a JSON object"},
        {"", "expected a JSON object"},
        {"{\"version\": 2}", "not version 2"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_text(temp_path("bad.json"), cases[i][0]);
        assert_refused(2, cases[i][1], "train --steps 1 --config bad.json");
    }
    assert_refused(1, "cannot open missing.json", "train --config missing.json");
}

static void a_seed_keeps_all_its_digits(void **state) {
    (void)state;
    write_text(temp_path("seed.json"), "{\"seed\": 18446744073709551615}");
    json_of(0, "train --data flowers.csv --steps 1 --config seed.json --out seeded");
    json_of(0, "train --out seeded --resume --steps 2");
    assert_string_equal(text(parse(contents("seeded/config.json")), "seed"),
                        "18446744073709551615");
}

static void a_decimal_comma_locale_changes_nothing(void **state) {
    (void)state;
    if (strcmp(shell("LC_ALL=de_DE.UTF-8 locale decimal_point").out, ",\n") != 0) skip();
    write_text(temp_path("clean.json"), CLEAN);
    command_result result = shell(
        "export LC_ALL=de_DE.UTF-8; "
        "ane_train train --config clean.json --backend cpu --out german");
    assert_int_equal(result.status, 0);
    assert_same_file("german/model.safetensors", "flags/model.safetensors");
    assert_same_file("german/config.json", "flags/config.json");
    assert_metrics("german", 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_config_is_read_as_people_save_it),
        cmocka_unit_test(utf16_is_read_in_both_orders_with_or_without_a_mark),
        cmocka_unit_test(a_runs_config_repeats_the_run),
        cmocka_unit_test(flags_win_wherever_they_stand),
        cmocka_unit_test(data_may_lie_beside_the_config),
        cmocka_unit_test(errors_give_the_line_and_the_column),
        cmocka_unit_test(a_seed_keeps_all_its_digits),
        cmocka_unit_test(a_decimal_comma_locale_changes_nothing),
    };
    return cmocka_run_group_tests(tests, train_by_flags, NULL);
}
