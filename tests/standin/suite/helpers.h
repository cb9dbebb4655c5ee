// What the tests that go through the stand-in share.
#pragma once

#include <cjson/cJSON.h>

#include "tests/standin/standin.h"
#include "tests/support/support.h"

#define STANDIN "'" BUILD_DIR "/tests/ane-train-standin'"

extern const ane_route both_routes[2];

// A cmocka set-up: a machine never seen before, with empty caches and an empty temporary folder.
int new_machine(void **state);
#define machine_test(test) cmocka_unit_test_setup(test, new_machine)

// The built-in digits, which live until the program ends.
const ane_data *digits(void);
// A small MLP on the stand-in.
ane_config small_config(ane_weights weights, ane_route route);
ane_trainer *new_trainer(const ane_config *config);
ane_session *session_of(ane_trainer *trainer);
// Returns the last loss.
float take_steps(ane_trainer *trainer, int steps);
// new_machine() sets this if ANE_TRAIN_THOROUGH asks for the tests at full size, which takes
// minutes.
extern bool full_size;

// How many files and folders match a pattern, which starts at the cache folder.
int count_cached(const char *pattern);
int count_temporary(void);
// No object, surface, loaded model, descriptor, temporary folder or staged weight file.
void assert_nothing_left(void);

// The JSON of a command that must end with `status`. It lives until the next call.
const cJSON *json_of(command_result result, int status);
const char *text_at(const cJSON *object, const char *key);  // "" for anything but a string.
double number_at(const cJSON *object, const char *key);
