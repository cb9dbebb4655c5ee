// `ane-train mil`, as a user runs it.
#include <cjson/cJSON.h>

#include "tests/mil/text.h"

static command_result mil(const char *arguments) {
    return run_command("cd '%s' && " ANE_TRAIN " mil %s", temp_path(""), arguments);
}

static void expect(const char *arguments, int status, const char *words) {
    command_result result = mil(arguments);
    if (result.status != status)
        fail_msg("mil %s: status %d: %s", arguments, result.status, result.err);
    if (!strstr(result.out, words)) assert_contains(result.err, words);
}

static void check_gives_place_rule_and_remedy(void **state) {
    (void)state;
    write_text(temp_path("good.mil"), RELU);
    write_text(temp_path("bad.mil"), ON_ROW(ROW " y = log(x = x);"));
    write_text(temp_path("shaky.mil"), ON_ROW(ROW " y = sqrt(x = x);"));
    expect("check good.mil --strict", 0, "Estimated time");
    expect("check bad.mil", 1, "bad.mil:4:33: error: log lacks epsilon");
    expect("check bad.mil", 1, "[parameter]\n    remedy: ");
    expect("check shaky.mil", 0, "1 warning");
    expect("check shaky.mil --strict", 1, "1 warning");
    expect("check none.mil", 1, "none.mil");
}

static void check_gives_json_for_any_file(void **state) {
    (void)state;
    write_text(temp_path("cut.mil"), "program(1.3)\n[\x1b");
    cJSON *json = cJSON_Parse(mil("check cut.mil --json").out);
    assert_true(cJSON_IsFalse(cJSON_GetObjectItem(json, "parsed")));
    const cJSON *finding = cJSON_GetArrayItem(cJSON_GetObjectItem(json, "findings"), 0);
    assert_string_equal(cJSON_GetStringValue(cJSON_GetObjectItem(finding, "rule")), "syntax");
    assert_near(cJSON_GetNumberValue(cJSON_GetObjectItem(finding, "line")), 2, 0);
    cJSON_Delete(json);
}

static void run_takes_and_gives_arrays(void **state) {
    (void)state;
    write_text(temp_path("sub.mil"),
               PROGRAM(T(1, 2, 3) " b, " T(3) " a", T(1, 2, 3) " y = sub(x = b, y = a);", "y"));
    assert_ok(
        ane_array_save(temp_path("b.npy"), (const float[]){1, 2, 3, 4, 5, 6}, ANE_SHAPE(2, 3)));
    assert_ok(ane_array_save(temp_path("row.npy"), (const float[]){1, 1, 7e4f}, ANE_SHAPE(3)));
    expect("run sub.mil b.npy a=row.npy --backend sim --out results", 0, "1 value beyond fp16");
    ane_array *array;
    assert_ok(ane_array_load(temp_path("results/y.npy"), &array));
    const float expected[] = {0, 1, -INFINITY, 3, 4, -INFINITY};
    assert_int_equal(array->shape.rank, 3);
    assert_memory_equal(array->values, expected, sizeof expected);
    ane_array_free(array);

    expect("run sub.mil b.npy --fill -2 --backend sim --json", 0, "\"backend\"");
    expect("run sub.mil b.npy --backend sim", 2, "the input a has no file");
    expect("run sub.mil row.npy --backend sim", 2, "a [3], b [1, 2, 3]");
    expect("run sub.mil b.npy a=b.npy --backend sim", 1,
           "has the shape [2, 3], but the input a is [3]");
    expect("run sub.mil --fill 0 --backend sim --quirk single-input", 1, "0x1d");
}

static void convert_satisfies_an_old_compiler(void **state) {
    (void)state;
    write_text(temp_path("new.mil"), ON_ROW(ROW " y = add(x = x, y = fp16(1.5));"));
    expect("run new.mil --fill 1 --backend sim --quirk only-dialect-1.0", 1, "not supported");
    expect("convert new.mil --dialect 1.0 > old.mil", 0, "");
    expect("run old.mil --fill 1 --backend sim --quirk only-dialect-1.0", 0, "2.5");
}

static void expect_sound(const char *flags) {
    char arguments[1024];
    snprintf(arguments, sizeof arguments, "emit --out emitted --overwrite --json %s", flags);
    command_result result = mil(arguments);
    if (result.status) fail_msg("%s: %s", flags, result.err);
    cJSON *json = cJSON_Parse(result.out), *program;
    assert_true(cJSON_GetArraySize(cJSON_GetObjectItem(json, "programs")) > 0);
    cJSON_ArrayForEach(program, cJSON_GetObjectItem(json, "programs")) {
        const char *path = cJSON_GetStringValue(cJSON_GetObjectItem(program, "mil"));
        snprintf(arguments, sizeof arguments, "check %s --strict", path);
        expect(arguments, 0, "0 errors");
        snprintf(arguments, sizeof arguments, "run %s --fill 0.5 --backend sim", path);
        expect(arguments, 0, "o00");
        char *ports =
            read_file(temp_path(cJSON_GetStringValue(cJSON_GetObjectItem(program, "ports"))), NULL);
        assert_contains(ports, "i00");
        free(ports);
    }
    cJSON_Delete(json);
}

static void what_is_emitted_passes_and_runs(void **state) {
    (void)state;
    expect_sound("--model mlp:40 --batch 50");
    expect_sound("--model linear:32,gelu,linear:10 --weights baked");
    expect_sound("--model mlp:32 --quirk only-dialect-1.0 --weights baked");
    expect_sound("--model conv:4,relu,maxpool,flatten,linear:10 --batch 4");
    expect("emit --out emitted", 1, "--overwrite");
    expect("emit", 2, "--out");
    expect("emit --out other --backend cpu", 2, "emits no MIL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(check_gives_place_rule_and_remedy),
        cmocka_unit_test(check_gives_json_for_any_file),
        cmocka_unit_test(run_takes_and_gives_arrays),
        cmocka_unit_test(convert_satisfies_an_old_compiler),
        cmocka_unit_test(what_is_emitted_passes_and_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
