// Running the command as a user would, in the test's temporary folder.
#pragma once

#include <cjson/cJSON.h>
#include <sys/types.h>

#include "tests/support/support.h"

#define TEST_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

// Runs a shell command in which `ane_train` is the command under test.
command_result shell(const char *format, ...) TEST_PRINTF(1);
// Runs the command with --json, checks its exit status and returns the object that it printed.
// Like everything that these functions return, it lives until the program ends.
const cJSON *json_of(int status, const char *arguments, ...) TEST_PRINTF(2);
const cJSON *parse(const char *json);
// Checks that the command gives this status, and a message with `part` both as text and as JSON.
void assert_refused(int status, const char *part, const char *arguments, ...) TEST_PRINTF(3);

// These fail the test if the key is missing or of another type.
const cJSON *member(const cJSON *object, const char *key);
double number(const cJSON *object, const char *key);
const char *text(const cJSON *object, const char *key);

const char *contents(const char *name);
bool exists(const char *name);
void assert_same_file(const char *a, const char *b);
// Checks that RUN/metrics.jsonl has each step from 1 to `steps` once, and returns its lines.
const cJSON *assert_metrics(const char *run, int steps);

// Starts the command, with its output in started.out and started.err.
pid_t start(const char *arguments, ...) TEST_PRINTF(1);
// Waits for the process, and returns its exit status, or 128 plus the signal.
int finish(pid_t process);
void wait_for_file(const char *name);

// Writes a table of 90 rows whose column "kind" has three separable classes with these names.
void write_classes(const char *name, const char *const classes[3]);
void write_flowers(const char *name);
// Writes a table of 90 rows in which price = 1000 + 50 * rooms - 20 * age.
void write_prices(const char *name);
