#include "tests/examples/run.h"

const char *run_example(const char *name, const char *arguments) {
    command_result result =
        run_command("cd '%s' && '%s/examples/%s' %s", temp_path(""), BUILD_DIR, name, arguments);
    if (result.status) fail_msg("%s gave %d: %s", name, result.status, result.err);
    return result.out;
}

double figure(const char *text, const char *label) {
    const char *last = NULL;
    for (; (text = strstr(text, label)); text++) last = text;
    assert_non_null(last);
    return strtod(last + strlen(label), NULL);
}
