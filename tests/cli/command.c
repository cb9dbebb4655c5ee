#include "tests/cli/command.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ane_train/base/text.h"

enum { LONGEST_COMMAND = 4096 };

#define FORMAT(buffer, format)                       \
    char buffer[LONGEST_COMMAND];                    \
    va_list list;                                    \
    va_start(list, format);                          \
    vsnprintf(buffer, sizeof(buffer), format, list); \
    va_end(list)

static const cJSON *keep(cJSON *json) {
    static cJSON *kept;
    if (!kept) kept = cJSON_CreateArray();
    cJSON_AddItemToArray(kept, json);
    return json;
}

command_result shell(const char *format, ...) {
    FORMAT(command, format);
    return run_command("cd '%s' || exit; ane_train() { " ANE_TRAIN " \"$@\"; }; %s", temp_path(""),
                       command);
}

const cJSON *parse(const char *json) {
    cJSON *parsed = cJSON_ParseWithOpts(json, NULL, true);
    if (!cJSON_IsObject(parsed)) fail_msg("not one JSON object: %s", json);
    return keep(parsed);
}

const cJSON *json_of(int status, const char *arguments, ...) {
    FORMAT(command, arguments);
    command_result result = shell("ane_train %s --json", command);
    if (result.status != status) fail_msg("%s gave %d: %s", command, result.status, result.err);
    return parse(result.out);
}

void assert_refused(int status, const char *part, const char *arguments, ...) {
    FORMAT(command, arguments);
    command_result result = shell("ane_train --json %s", command);
    if (result.status != status) fail_msg("%s gave %d: %s", command, result.status, result.err);
    assert_contains(result.err, part);
    assert_contains(text(parse(result.out), "error"), part);
}

const cJSON *member(const cJSON *object, const char *key) {
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    if (!item) fail_msg("no key \"%s\"", key);
    return item;
}

double number(const cJSON *object, const char *key) {
    if (!cJSON_IsNumber(member(object, key))) fail_msg("\"%s\" is not a number", key);
    return cJSON_GetNumberValue(member(object, key));
}

const char *text(const cJSON *object, const char *key) {
    if (!cJSON_IsString(member(object, key))) fail_msg("\"%s\" is not a string", key);
    return cJSON_GetStringValue(member(object, key));
}

const char *contents(const char *name) {
    char *file = read_file(temp_path(name), NULL);
    const cJSON *kept = keep(cJSON_CreateString(file));
    free(file);
    return cJSON_GetStringValue(kept);
}

bool exists(const char *name) {
    return access(temp_path(name), F_OK) == 0;
}

void assert_same_file(const char *a, const char *b) {
    if (shell("cmp '%s' '%s'", a, b).status != 0) fail_msg("%s and %s differ", a, b);
}

const cJSON *assert_metrics(const char *run, int steps) {
    char name[256];
    snprintf(name, sizeof name, "%s/metrics.jsonl", run);
    cJSON *lines = cJSON_CreateArray();
    keep(lines);
    int count = 0;
    for (const char *at = contents(name); *at; at++) {
        cJSON *line = cJSON_ParseWithLengthOpts(at, strcspn(at, "\n"), &at, false);
        assert_non_null(line);
        cJSON_AddItemToArray(lines, line);
        assert_int_equal(*at, '\n');
        assert_int_equal(number(line, "step"), ++count);
        assert_non_null(member(line, "loss"));
    }
    assert_int_equal(count, steps);
    return lines;
}

pid_t start(const char *arguments, ...) {
    FORMAT(flags, arguments);
    char *command = ane_format("cd '%s' && exec " ANE_TRAIN " %s >started.out 2>started.err",
                               temp_path(""), flags);
    pid_t process = fork();
    if (process == 0) {
        alarm(120);  // A failed test must not leave a run behind.
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    free(command);
    assert_true(process > 0);
    return process;
}

int finish(pid_t process) {
    int status = 0;
    assert_int_equal(waitpid(process, &status, 0), process);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void wait_for_file(const char *name) {
    const char *path = temp_path(name);
    for (int waited = 0; access(path, F_OK) != 0; waited++) {
        if (waited == 30000) fail_msg("%s never appeared", name);
        usleep(2000);
    }
}

enum { ROWS = 90 };

void write_classes(const char *name, const char *const classes[3]) {
    float noise[ROWS][2];
    fill_uniform(noise[0], 2 * ROWS, 1, 0.3f);
    ane_text table = {0};
    ane_text_printf(&table, "length,width,kind\n");
    for (int i = 0; i < ROWS; i++)
        ane_text_printf(&table, "%.3f,%.3f,%s\n", (float)(i % 3) + noise[i][0],
                        (float)(i % 3 == 1) + noise[i][1], classes[i % 3]);
    write_text(temp_path(name), table.data);
    ane_text_free(&table);
}

void write_flowers(const char *name) {
    write_classes(name, (const char *const[]){"aster", "daisy", "poppy"});
}

void write_prices(const char *name) {
    float values[ROWS][2];
    fill_uniform(values[0], 2 * ROWS, 2, 2);
    ane_text table = {0};
    ane_text_printf(&table, "rooms,age,price\n");
    for (int i = 0; i < ROWS; i++)
        ane_text_printf(&table, "%.4f,%.4f,%.2f\n", values[i][0], values[i][1],
                        1000 + 50 * values[i][0] - 20 * values[i][1]);
    write_text(temp_path(name), table.data);
    ane_text_free(&table);
}
