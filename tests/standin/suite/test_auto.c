// The backend auto stays on the Neural Engine unless that cannot pay, and says what to expect.
#include "tests/standin/suite/helpers.h"

#define STEP STANDIN " train --json --steps 1 --threads 1 --batch 32 "

static void auto_says_what_to_expect(void **state) {
    (void)state;
    command_result result = run_command(STEP "--model mlp:256");
    const cJSON *json = json_of(result, 0);
    assert_string_equal(text_at(json, "backend"), "standin");
    assert_contains(text_at(json, "expectation"), "so the backend cpu should be faster");
    assert_contains(result.err, text_at(json, "expectation"));
    json = json_of(run_command(STANDIN " plan --json --batch 32 --model mlp:256"), 0);
    assert_string_equal(text_at(json, "auto_backend"), "ane");
}

static void auto_leaves_when_the_host_alone_is_slower(void **state) {
    (void)state;
    command_result result = run_command(STEP "--model cnn");
    const cJSON *json = json_of(result, 0);
    assert_string_equal(text_at(json, "backend"), "cpu");
    assert_contains(text_at(json, "fallback"), "the host's share alone");
    assert_contains(result.err, "the host's share alone");
    json = json_of(run_command(STANDIN " plan --json --batch 32 --model cnn"), 0);
    assert_string_equal(text_at(json, "auto_backend"), "cpu");
    assert_nothing_left();
}

static void the_backend_ane_is_not_overruled(void **state) {
    (void)state;
    ane_config config = small_config(ANE_WEIGHTS_INPUTS, ANE_ROUTE_AUTO);
    config.backend = ANE_BACKEND_ANE;
    config.model = "cnn";
    ane_trainer *trainer = new_trainer(&config);
    assert_string_equal(ane_session_describe(session_of(trainer))->backend, "standin");
    ane_trainer_free(trainer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(auto_says_what_to_expect),
        machine_test(auto_leaves_when_the_host_alone_is_slower),
        machine_test(the_backend_ane_is_not_overruled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
